//! The checkpointed positions of a split's files.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wasmill_core::batch::{Batch, Header, Origin};
use wasmill_core::time::{END_OF_TIME, Timestamp};
use wasmill_core::timestamp::LocalTimes;
use wasmill_formats::read::Progress;

use super::entry::{Entry, FileStatus, Waiting};
use super::files::Files;
use super::stamp::Stamp;

/// The first byte of a position.
const VERSION: u8 = 2;

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The types that the source has settled on for its columns.
    columns: Vec<u8>,
    files: Vec<StoredFile>,
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    name: String,
    rotated_from: Option<String>,
    watched_since_ns: u64,
    is_copy: bool,
    stamp: Stamp,
    drained: bool,
    progress: Progress,
    /// The time, the line and the text of each record that was read and not handed on.
    waiting: Vec<(Timestamp, u64, Vec<u8>)>,
    local_times: LocalTimes,
}

/// Follows [`Stored`], unless an earlier release wrote that.
#[derive(Default, Serialize, Deserialize)]
struct Past {
    lost: Option<(Timestamp, String)>,
    /// [`Entry::latest`] of each file.
    latest: Vec<Timestamp>,
}

/// What a position holds.
pub struct Position {
    pub entries: Vec<Entry>,
    pub columns: Vec<u8>,
    pub lost: Option<(Timestamp, String)>,
}

/// A file in version 1: its name, the one it was rotated from, its id, size and time, and how far it was read.
type FileV1 = (String, Option<String>, ((u64, u64), u64, u64), bool, Progress);

/// The position of a split that has these files. One that is only listed counts if it is followed, since it may
/// be rotated out of the list.
pub fn encode(entries: &[Entry], source: &Files) -> Result<Vec<u8>> {
    let store = |entry: &Entry| {
        let waiting = entry.waiting.batch.rows().skip(entry.waiting.next);
        StoredFile {
            name: entry.name.clone(),
            rotated_from: entry.rotated_from.clone(),
            watched_since_ns: entry.watched_since_ns,
            is_copy: entry.status == FileStatus::Copy,
            stamp: entry.stamp,
            drained: entry.drained,
            progress: entry.progress().clone(),
            waiting: waiting
                .map(|row| (row.header.time, row.header.origin.position, row.value.into()))
                .collect(),
            local_times: entry.local_times,
        }
    };
    let entries = entries.iter().filter(|entry| source.follow || entry.status != FileStatus::Listed);
    let stored = Stored { columns: source.settings.stored(), files: entries.clone().map(store).collect() };
    let past = Past { lost: source.lost.lock().clone(), latest: entries.map(|entry| entry.latest).collect() };
    Ok(postcard::to_extend(&(stored, past), vec![VERSION])?)
}

/// The content of a position, if it is one of a file source.
pub fn decode(position: &[u8]) -> Option<Position> {
    let (Stored { columns, files }, rest) = match position.split_first()? {
        (&VERSION, stored) => postcard::take_from_bytes(stored).ok()?,
        (1, stored) => {
            let files: Vec<FileV1> = postcard::from_bytes(stored).ok()?;
            (
                Stored { columns: Vec::new(), files: files.into_iter().map(StoredFile::from).collect() },
                &[][..],
            )
        }
        _ => return None,
    };
    let Past { lost, latest } =
        if rest.is_empty() { Past::default() } else { postcard::from_bytes(rest).ok()? };
    let latest = latest.into_iter().chain(std::iter::repeat(END_OF_TIME));
    let entries =
        files.into_iter().zip(latest).map(|(file, latest)| Entry { latest, ..file.into() }).collect();
    Some(Position { entries, columns, lost })
}

impl From<FileV1> for StoredFile {
    fn from((name, rotated_from, (id, len, modified_ns), drained, progress): FileV1) -> Self {
        let stamp = Stamp { id, len, modified_ns, changed_ns: None, device: 0 };
        Self {
            name,
            rotated_from,
            watched_since_ns: modified_ns,
            is_copy: false,
            stamp,
            drained,
            progress,
            waiting: Vec::new(),
            local_times: LocalTimes::default(),
        }
    }
}

impl From<StoredFile> for Entry {
    fn from(stored: StoredFile) -> Self {
        let mut batch = Batch::default();
        for (time, position, record) in stored.waiting {
            batch.push(Header { time, ..Header::new(Origin { place: 0, position }) }, &record);
        }
        Self {
            rotated_from: stored.rotated_from,
            drained: stored.drained,
            progress: stored.progress,
            watched_since_ns: stored.watched_since_ns,
            status: if stored.is_copy { FileStatus::Copy } else { FileStatus::Known },
            waiting: Waiting { batch, next: 0 },
            local_times: stored.local_times,
            ..Self::new(stored.name, stored.stamp)
        }
    }
}
