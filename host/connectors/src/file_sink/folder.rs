//! What a sink asks of the folder that it writes to.

use std::io::Read;

use anyhow::Result;

/// A checkpoint, and whether the files that were open at it count too. Only a restore commits those.
pub type Stage = (u64, bool);

/// Says that a run's files up to a checkpoint were all there to be committed, wherever a consumer
/// has moved them since. Not every file system keeps one, and a copy of a folder may have none.
pub struct Receipt {
    pub run: String,
    pub stage: Stage,
}

impl Receipt {
    pub fn encode(&self) -> String {
        format!("{} {} {}", self.run, self.stage.0, self.stage.1)
    }

    pub fn decode(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.split(' ');
        Some(Self {
            run: words.next()?.to_owned(),
            stage: (words.next()?.parse().ok()?, words.next()?.parse().ok()?),
        })
    }
}

/// All names are relative to the folder. Errors that may pass are marked so.
pub trait Folder: Send + Sync {
    /// Its absolute path or its URL.
    fn place(&self) -> &str;

    /// Keeps other jobs out until this is dropped, where there are locks. It changes no output.
    fn lock(&self) -> Result<()> {
        Ok(())
    }

    /// Makes the folder this job's. Where there are no locks, that takes it from any other.
    fn take_over(&self) -> Result<()>;

    /// Fails if another job has taken over. If not, that job had written nothing before this call.
    fn confirm_owner(&self) -> Result<()> {
        Ok(())
    }

    /// The length of a file, if it exists.
    fn length(&self, name: &str) -> Result<Option<u64>>;

    /// Opens a file for reading, if it exists.
    fn open(&self, name: &str) -> Result<Option<Box<dyn Read + '_>>>;

    /// Adds to a file, which must exist unless it `is_new`. A new one is for its owner alone.
    fn append(&self, name: &str, bytes: &[u8], is_new: bool) -> Result<()>;

    /// Makes a file's content durable. Only a local file can be added to afterwards.
    fn sync(&self, name: &str) -> Result<()>;

    /// Makes the names in a subfolder durable, if it exists.
    fn sync_names(&self, _subfolder: &str) -> Result<()> {
        Ok(())
    }

    /// Does so for every subfolder down to `depth`, whoever has changed it.
    fn sync_all_names(&self, _depth: usize) -> Result<()> {
        Ok(())
    }

    fn truncate(&self, name: &str, length: u64) -> Result<()>;

    /// Lets others read a file, as far as the umask does.
    fn share(&self, _name: &str) {}

    /// Renames a file, and makes the subfolder that it goes to.
    fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// Removes a file, if it exists.
    fn remove(&self, name: &str) -> Result<()>;

    /// Writes a small file whole, in the place of any of that name. Its name is durable once the folder's are synced.
    fn put(&self, name: &str, bytes: &[u8]) -> Result<()>;

    /// May remove a subfolder and those that lead to it, as far as they are empty.
    fn prune(&self, _subfolder: &str) {}

    /// The files down to `depth` subfolders, but for those in hidden ones or in another sink's.
    fn files(&self, depth: usize) -> Result<Vec<String>>;

    fn receipt(&self) -> Result<Option<Receipt>>;

    /// Having no receipt afterwards is safe, and having the old one is not.
    fn set_receipt(&self, receipt: &Receipt) -> Result<()>;
}
