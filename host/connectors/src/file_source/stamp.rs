//! What tells one file from another, and one version of a file from the next.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A file that has been left alone for this long is taken to be complete, if it has a successor.
const SETTLED: Duration = Duration::from_secs(5);

/// What the file system says of a file. While it stays the same, so does the content.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    /// The inode, and the time of birth, since inodes are used again. A rename keeps both.
    pub id: (u64, u64),
    pub len: u64,
    pub modified_ns: u64,
    /// When the inode last changed, which unlike `modified_ns` no program can set.
    pub changed_ns: Option<i64>,
    /// It may be another after a reboot, so it only tells apart files that are seen together.
    #[serde(skip)]
    pub device: u64,
}

fn nanos(time: io::Result<SystemTime>) -> u64 {
    time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).map_or(0, |since| since.as_nanos() as u64)
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self {
            id: (file.ino(), nanos(file.created())),
            len: file.len(),
            modified_ns: nanos(file.modified()),
            changed_ns: Some(file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec())),
            device: file.dev(),
        }
    }

    /// What a file has in common with its links.
    pub fn inode(&self) -> (u64, (u64, u64)) {
        (self.device, self.id)
    }

    /// Whether nothing has been written to the file since it had the stamp `earlier`.
    pub fn has_text_of(&self, earlier: &Self) -> bool {
        (self.id, self.len, self.modified_ns) == (earlier.id, earlier.len, earlier.modified_ns)
            && (earlier.changed_ns.is_none() || self.changed_ns == earlier.changed_ns)
    }

    /// Whether nobody seems to be writing it.
    pub fn has_settled(&self) -> bool {
        self.age() >= SETTLED
    }

    /// The time since the file was last written.
    pub fn age(&self) -> Duration {
        (UNIX_EPOCH + Duration::from_nanos(self.modified_ns)).elapsed().unwrap_or_default()
    }
}
