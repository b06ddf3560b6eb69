//! The log's objects, in a subfolder of `checkpoint.dir`.
//!
//! Entries are numbered, and each is created whole and only if it does not exist. So a crash leaves no torn entry, and
//! a job that takes the next number fences out its predecessor. An empty object's name says where the log starts.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use wasmill_core::bail_usage;
use wasmill_core::storage::Storage;

/// What is escaped of a source's name, in that of its subfolder.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// The first entry that is needed of a log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Start {
    pub entry: u64,
    /// The log's id, which tells it from one that was made anew.
    pub log: u64,
}

impl Start {
    fn name(self) -> String {
        format!("start-{:016}-{:016x}", self.entry, self.log)
    }

    fn parse(name: &str) -> Option<Self> {
        let (entry, log) = name.strip_prefix("start-")?.split_once('-')?;
        Some(Self { entry: entry.parse().ok()?, log: u64::from_str_radix(log, 16).ok()? })
    }
}

fn entry_name(number: u64) -> String {
    format!("entry-{number:016}")
}

fn entry_number(name: &str) -> Option<u64> {
    name.strip_prefix("entry-")?.parse().ok()
}

/// An entry as it was read back.
pub struct Stored {
    pub items: Bytes,
    /// Whether this process wrote it.
    pub is_own: bool,
}

/// The log of one source.
pub struct Store {
    pub source: String,
    storage: Arc<dyn Storage>,
    /// Follows the items of each entry that this process writes, before the checksum.
    writer: [u8; 8],
}

impl Store {
    /// Touches nothing. Its error follows the source's name.
    pub fn of(source: &str, checkpoints: Option<&dyn Storage>) -> Result<Self> {
        let needs = "answers a request only once its records are stored in `checkpoint.dir`";
        let checkpoints =
            checkpoints.with_context(|| format!("{needs}; set that to a folder or an s3:// URL"))?;
        let storage = checkpoints.within(&format!("http-{}", utf8_percent_encode(source, ESCAPED)));
        let storage = storage.with_context(|| format!("{needs}, which must be a folder or an s3:// URL"))?;
        Ok(Self { source: source.to_owned(), storage, writer: fastrand::u64(..).to_le_bytes() })
    }

    pub fn place(&self) -> String {
        self.storage.locate("")
    }

    /// Where a job starts to read. It is refused unless the log has every entry from its checkpoint's `wanted` on.
    pub fn find(&self, wanted: Option<Start>) -> Result<Start> {
        let names = self.storage.list()?;
        let kept = names.iter().filter_map(|name| Start::parse(name)).max();
        let (place, way_out) = (self.place(), format!("`--drop-state {}`", self.source));
        let start = match (wanted, kept) {
            (None, kept) => kept.unwrap_or_else(|| Start { entry: 0, log: fastrand::u64(..) }),
            (Some(wanted), Some(kept)) if wanted.log == kept.log && wanted.entry >= kept.entry => wanted,
            (Some(wanted), Some(kept)) if wanted.log == kept.log => bail_usage!(
                "the job went on after this checkpoint, and {place} no longer has the records that it read then; \
                 resume from the newest checkpoint, or go on without them with {way_out}"
            ),
            (Some(_), _) => bail_usage!(
                "{place} is not the log that this checkpoint was taken with, which may hold records that were \
                 acknowledged after it; move that log there, or go on without it with {way_out}"
            ),
        };
        let first = kept.map_or(0, |kept| kept.entry);
        let mut numbers = Vec::from_iter(names.iter().filter_map(|name| entry_number(name)));
        numbers.sort_unstable();
        let end = numbers.last().map_or(first, |last| first.max(last + 1));
        match (start.entry..end).find(|number| numbers.binary_search(number).is_err()) {
            None if start.entry <= end => Ok(start),
            gap => Err(self.damage(gap.unwrap_or(end), "missing")),
        }
    }

    fn damage(&self, number: u64, state: &str) -> anyhow::Error {
        anyhow!(
            "{} is {state}, and with it records that were acknowledged; put it back from a copy, or give up all that \
             the log holds by removing {} and starting with `--drop-state {}`",
            self.storage.locate(&entry_name(number)),
            self.place(),
            self.source
        )
    }

    /// Makes durable what a write that failed, or a process that died, has left.
    pub fn sync(&self) -> Result<()> {
        self.storage.sync()
    }

    /// Reads an entry, unless it does not exist.
    pub fn read(&self, number: u64) -> Result<Option<Stored>> {
        let name = entry_name(number);
        let Some(mut object) = self.storage.open(&name)? else { return Ok(None) };
        let mut bytes = Vec::new();
        object
            .read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {}", self.storage.locate(&name)))?;
        let checked =
            bytes.split_last_chunk().filter(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() == **sum);
        let (items, writer) = checked
            .and_then(|(rest, _)| rest.split_last_chunk())
            .ok_or_else(|| self.damage(number, "damaged"))?;
        Ok(Some(Stored { items: Bytes::copy_from_slice(items), is_own: *writer == self.writer }))
    }

    /// Stores an entry durably and returns its items, unless its number is taken. After an error it may exist or not.
    pub fn create(&self, number: u64, mut items: Vec<u8>) -> Result<Option<Bytes>> {
        let length = items.len();
        items.extend(self.writer);
        items.extend(crc32fast::hash(&items).to_le_bytes());
        let is_created = self.storage.publish(&entry_name(number), &items)?;
        items.truncate(length);
        Ok(is_created.then(|| items.into_boxed_slice().into()))
    }

    /// Says durably that the log starts at `start`.
    pub fn mark(&self, start: Start) -> Result<()> {
        self.storage.put(&start.name(), &mut |_| Ok(()))?;
        self.storage.sync()
    }

    /// Removes all that comes before `start`, but for the entry `fence`.
    pub fn remove_before(&self, start: Start, fence: u64) -> Result<()> {
        let is_dead = |name: &&String| {
            entry_number(name).is_some_and(|number| number < start.entry && number != fence)
                || Start::parse(name).is_some_and(|earlier| earlier < start)
        };
        self.storage.list()?.iter().filter(is_dead).try_for_each(|name| self.storage.delete(name))
    }
}
