//! Files that other programs have put in a bucket or in HDFS, as a source reads them.

use std::ops::Range;

use anyhow::Result;
use bytes::Bytes;

/// A file as it was at one time.
#[derive(Clone, Debug)]
pub struct RemoteFile {
    /// Its path from the store's root, with no slash at the start.
    pub path: String,
    /// Its size in bytes.
    pub len: u64,
    /// When it was last written.
    pub modified_ns: u64,
    /// What changes with its content, where the store has that.
    pub tag: Option<String>,
}

/// A whole bucket or file system. The errors that are worth another try are marked as retryable.
pub trait FileStore: Send + Sync {
    /// Whether a file can be seen while it is written. Otherwise it appears whole, and can only be replaced.
    fn can_append(&self) -> bool;

    /// The files under `folder`, in any order. It may leave out the subfolders whose paths `enters` refuses.
    fn list_files(&self, folder: &str, enters: &dyn Fn(&str) -> bool) -> Result<Vec<RemoteFile>>;

    /// The file at `path`, if there is one.
    fn find_file(&self, path: &str) -> Result<Option<RemoteFile>>;

    /// A part of `file`, unless that is gone, has become too short or has another tag.
    fn read_range(&self, file: &RemoteFile, range: Range<u64>) -> Result<Option<Bytes>>;
}
