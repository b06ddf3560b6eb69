//! The log as checkpoint files.
//!
//! A file is `WMLOG` and the format's version in three bytes; the number of key groups in it (u32);
//! for each its number (u16) and the size of its records (u64); and then the records, group by
//! group, each group's in the order of writing. Integers are little-endian.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::log::Log;
use super::record::Record;
use crate::state::{Format, Restore, Snapshot, SnapshotFile, StoredSnapshot, VisitEntry};

const MAGIC: &[u8; 8] = b"WMLOG\0\0\x01";
/// Bounds the memory that writing or reading one file takes.
const FILE_BYTES: usize = 16 << 20;
/// With this many files, a new one takes in the small ones before it.
const MANY_FILES: usize = 16;

/// Frozen segments that are stored together.
struct Run {
    name: String,
    /// The number after that of its last segment.
    end: u64,
    /// It keeps these until the last is cleaned out of the log, since its name stands for them all.
    segments: Vec<Arc<Vec<u8>>>,
    size: usize,
}

/// Decides which segments go into which file.
pub struct Files {
    prefix: String,
    runs: VecDeque<Run>,
    named: u64,
}

impl Files {
    pub fn new(prefix: String) -> Self {
        Self { prefix, runs: VecDeque::new(), named: 0 }
    }

    /// Forgets the files whose segments have all left the log.
    pub fn forget_before(&mut self, first: u64) {
        while self.runs.pop_front_if(|run| run.end <= first).is_some() {}
    }

    /// Freezes the log, and lists the files that hold it.
    pub fn snapshot(&mut self, log: &mut Log) -> Snapshot {
        let numbers = log.numbers();
        let mut start = self.runs.back().map_or(numbers.start, |run| run.end);
        let mut size: usize = (start..numbers.end).map(|number| log.segment(number).len()).sum();
        if size > 0 && self.runs.len() >= MANY_FILES {
            while let Some(small) =
                self.runs.pop_back_if(|run| run.size <= 2 * size && run.size + size <= FILE_BYTES)
            {
                start = (small.end - small.segments.len() as u64).max(numbers.start);
                size += small.size;
            }
        }
        while start < numbers.end {
            self.named += 1;
            let mut run = Run {
                name: format!("{}{}.log", self.prefix, self.named),
                end: start,
                segments: Vec::new(),
                size: 0,
            };
            while run.end < numbers.end && run.size < FILE_BYTES {
                run.size += log.segment(run.end).len();
                run.segments.push(log.freeze(run.end));
                run.end += 1;
            }
            start = run.end;
            self.runs.push_back(run);
        }
        let file = |run: &Run| {
            let segments = run.segments.clone();
            SnapshotFile { name: run.name.clone(), write: Box::new(move |out| write(&segments, out)) }
        };
        let files = self.runs.iter().map(file).collect();
        Snapshot::new(Format::Log, || Ok(files))
    }
}

fn write(segments: &[Arc<Vec<u8>>], out: &mut dyn Write) -> Result<()> {
    let records = || {
        segments
            .iter()
            .flat_map(|segment| Record::all(segment))
            .map(|(_, record)| record)
            .filter(|it| !it.is_void())
    };
    // Growing a buffer for each group would copy the records several times more.
    let mut sizes = Vec::new();
    for record in records() {
        let group = usize::from(record.group());
        sizes.resize(sizes.len().max(group + 1), 0);
        sizes[group] += record.size();
    }
    let mut by_group = Vec::from_iter(sizes.into_iter().map(Vec::with_capacity));
    for record in records() {
        let group = usize::from(record.group());
        record.write_tight(&mut by_group[group]);
    }
    let groups: BTreeMap<_, _> =
        (0..=u16::MAX).zip(by_group).filter(|(_, records)| !records.is_empty()).collect();
    let mut head = [&MAGIC[..], &(groups.len() as u32).to_le_bytes()].concat();
    for (group, records) in &groups {
        head.extend(group.to_le_bytes());
        head.extend((records.len() as u64).to_le_bytes());
    }
    out.write_all(&head)?;
    Ok(groups.values().try_for_each(|records| out.write_all(records))?)
}

/// Replays the entries of a snapshot in the log format that are in the key groups of `restore`.
pub fn read_entries(snapshot: &StoredSnapshot, restore: &Restore<'_>, visit: VisitEntry<'_>) -> Result<()> {
    for file in &snapshot.files {
        let bytes = file.read(restore.storage)?;
        let unreadable = || {
            format!("{} is not a state file that this version can read", restore.storage.locate(&file.name))
        };
        for records in blocks(&bytes, &restore.groups).with_context(unreadable)? {
            let mut size = 0;
            for (_, record) in Record::all(records) {
                size += record.size();
                visit(record.entry())?;
            }
            ensure!(size == records.len(), unreadable());
        }
    }
    Ok(())
}

/// The records of each of `groups` that a file has.
fn blocks<'a>(file: &'a [u8], groups: &Range<u16>) -> Option<Vec<&'a [u8]>> {
    let (count, rest) = file.strip_prefix(MAGIC)?.split_first_chunk()?;
    let (index, mut rest) = rest.split_at_checked((u32::from_le_bytes(*count) as usize).checked_mul(10)?)?;
    let mut wanted = Vec::new();
    for [low, high, size @ ..] in index.as_chunks::<10>().0 {
        let records = rest.split_off(..usize::try_from(u64::from_le_bytes(*size)).ok()?)?;
        if groups.contains(&u16::from_le_bytes([*low, *high])) {
            wanted.push(records);
        }
    }
    rest.is_empty().then_some(wanted)
}
