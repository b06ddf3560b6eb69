//! The committed files in a sink's folder, and how messages sum them up.

use anyhow::Result;
use itertools::Itertools;
use wasmill_core::message::{counted, excerpt};
use wasmill_core::sink::Start;
use wasmill_core::time::rfc3339;

use super::folder::Folder;
use super::part::Part;

/// Of more folders than twice this, a message names only so many at each end.
const NAMED_FOLDERS: usize = 6;

/// A file that a sink has committed.
pub struct Output {
    /// Its path within the folder.
    pub name: String,
    pub part: Part,
    /// The checkpoint that committed it.
    pub checkpoint: u64,
}

impl Output {
    /// Whether it would be mixed with this start's output, or repeated by it.
    pub fn is_in_the_way(&self, start: Start<'_>) -> bool {
        !self.is_of(start) || self.checkpoint > start.checkpoint
    }

    /// Whether it belongs to the run that this start goes on with.
    pub fn is_of(&self, start: Start<'_>) -> bool {
        !start.anew && self.part.run() == start.run
    }
}

/// The files whose names start with `part-`, in name order.
pub struct Listing {
    pub outputs: Vec<Output>,
    /// The paths of those that another program wrote.
    pub foreign: Vec<String>,
}

impl Listing {
    /// Those down to `depth` subfolders.
    pub fn of(folder: &dyn Folder, depth: usize) -> Result<Self> {
        let mut listing = Self { outputs: Vec::new(), foreign: Vec::new() };
        for path in folder.files(depth)?.into_iter().sorted_unstable() {
            let (subfolder, name) = path.rsplit_once('/').unwrap_or(("", &path));
            match Part::from_committed_name(name, subfolder) {
                Some((part, checkpoint)) => listing.outputs.push(Output { name: path, part, checkpoint }),
                None if name.starts_with("part-") => listing.foreign.push(path),
                None => {}
            }
        }
        Ok(listing)
    }
}

/// Such as `3 files in 2 folders (a, b), written from … to …`.
pub fn inventory(outputs: &[&Output]) -> String {
    let mut text = counted(outputs.len() as u64, "file");
    let folders =
        outputs.iter().map(|output| &*output.part.subfolder).sorted_unstable().dedup().collect_vec();
    if folders.iter().any(|folder| !folder.is_empty()) {
        let name =
            |folder: &&str| if folder.is_empty() { ".".to_owned() } else { excerpt(folder.as_bytes()) };
        let names = |folders: &[&str]| folders.iter().map(name).join(", ");
        let named = match folders.len() {
            count if count <= 2 * NAMED_FOLDERS => names(&folders),
            count => format!(
                "{}, …, {}",
                names(&folders[..NAMED_FOLDERS]),
                names(&folders[count - NAMED_FOLDERS..])
            ),
        };
        text += &format!(" in {} ({named})", counted(folders.len() as u64, "folder"));
    }
    let seconds = outputs.iter().filter_map(|output| output.part.started_at()).map(|time| time - time % 1000);
    match seconds.minmax().into_option() {
        Some((first, last)) if first == last => format!("{text}, written at {}", rfc3339(first)),
        Some((first, last)) => format!("{text}, written from {} to {}", rfc3339(first), rfc3339(last)),
        None => text,
    }
}
