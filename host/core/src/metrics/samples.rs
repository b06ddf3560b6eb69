//! Samples a node's records on request. Until a request comes, each sampler costs one load per batch.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::batch::{Batch, RowKind};
use crate::time::Timestamp;

/// How many rows of a stream are kept.
const SAMPLE_ROWS: usize = 20;
/// How much of a row is kept.
const SAMPLE_BYTES: usize = 4096;
/// How long an output is looked at after the last request.
const SAMPLING_MS: i64 = 30_000;
/// How many rows' keys one request counts.
const COUNTED_ROWS: usize = 8192;

/// The start of a record that an output had.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Its first bytes.
    pub start: Vec<u8>,
    /// Its whole length.
    pub length: usize,
    /// Whether it withdraws an earlier record.
    pub is_retraction: bool,
}

#[derive(Debug, Default)]
struct Tap {
    rows: VecDeque<Sample>,
    wanted: usize,
    until: Timestamp,
}

/// Samples of a node's outputs.
#[derive(Debug, Default)]
pub struct Taps {
    is_open: AtomicBool,
    by_port: Mutex<BTreeMap<u16, Tap>>,
}

impl Taps {
    /// Has the next rows of `port` kept, in place of the oldest.
    pub fn open(&self, port: u16, now: Timestamp) {
        let mut taps = self.by_port.lock();
        let tap = taps.entry(port).or_default();
        tap.wanted = SAMPLE_ROWS;
        tap.until = now + SAMPLING_MS;
        self.is_open.store(true, Relaxed);
    }

    /// The rows that were kept, oldest first, and whether they are all from after the last `open`.
    pub fn read(&self, port: u16) -> (Vec<Sample>, bool) {
        let taps = self.by_port.lock();
        taps.get(&port).map(|tap| (tap.rows.iter().cloned().collect(), tap.wanted == 0)).unwrap_or_default()
    }

    /// Takes what is wanted of a node's output.
    #[inline]
    pub fn offer(&self, batch: &Batch, now: Timestamp) {
        if self.is_open.load(Relaxed) {
            self.take(batch, now);
        }
    }

    #[cold]
    fn take(&self, batch: &Batch, now: Timestamp) {
        let mut taps = self.by_port.lock();
        for (&port, tap) in taps.iter_mut() {
            let rows = batch.rows().filter(|row| row.header.port == port);
            for row in rows.filter(|row| row.header.kind != RowKind::Watermark).take(tap.wanted) {
                tap.wanted -= 1;
                tap.rows.drain(..tap.rows.len().saturating_sub(SAMPLE_ROWS - 1));
                tap.rows.push_back(Sample {
                    start: row.value[..row.value.len().min(SAMPLE_BYTES)].to_vec(),
                    length: row.value.len(),
                    is_retraction: row.header.kind == RowKind::Retract,
                });
            }
        }
        self.is_open.store(taps.values().any(|tap| tap.wanted > 0 && now < tap.until), Relaxed);
    }
}

/// Counts the keys of a stretch of a node's input.
#[derive(Debug, Default)]
pub struct KeyCounts {
    wanted: AtomicUsize,
    /// The count under way, and the last whole one.
    counts: Mutex<[HashMap<Vec<u8>, usize>; 2]>,
    /// Whether a combiner hides how many rows a key has, so that its senders do the counting.
    pub is_combined: AtomicBool,
}

impl KeyCounts {
    /// Starts a count, unless one is under way.
    pub fn open(&self) {
        let _ = self.wanted.compare_exchange(0, COUNTED_ROWS, Relaxed, Relaxed);
    }

    /// The rows of each key, and whether no count is under way. One that is takes in the last.
    pub fn read(&self) -> (HashMap<Vec<u8>, usize>, bool) {
        let [present, mut all] = self.counts.lock().clone();
        present.into_iter().for_each(|(key, count)| *all.entry(key).or_default() += count);
        (all, self.wanted.load(Relaxed) == 0)
    }

    /// Whether someone is waiting for keys.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.wanted.load(Relaxed) > 0
    }

    /// Counts what is wanted of a node's input.
    #[inline]
    pub fn offer(&self, batch: &Batch) {
        if self.is_wanted() {
            self.count(batch);
        }
    }

    #[cold]
    fn count(&self, batch: &Batch) {
        let mut counts = self.counts.lock();
        let wanted = self.wanted.load(Relaxed);
        if wanted == 0 {
            return;
        }
        // A broadcast's rows have no key.
        let keys = batch.rows().map(|row| row.key.bytes).filter(|key| !key.is_empty()).take(wanted);
        let mut left = wanted;
        for key in keys {
            *counts[0].entry(key[..key.len().min(SAMPLE_BYTES)].to_vec()).or_default() += 1;
            left -= 1;
        }
        if left == 0 {
            counts[1] = std::mem::take(&mut counts[0]);
        }
        self.wanted.store(left, Relaxed);
    }
}

/// A record that a node could not process.
#[derive(Clone, Debug)]
pub struct Incident {
    /// When, by the wall clock.
    pub at: Timestamp,
    /// Why, with the guest's stack if there is one.
    pub cause: String,
    /// The start of the record, as text.
    pub record: String,
    /// The record's whole length.
    pub bytes: usize,
    /// The file or partition that it was read from, and its line or offset there.
    pub place: Option<String>,
}

/// A node's latest bad records.
#[derive(Debug, Default)]
pub struct Incidents(Mutex<VecDeque<Incident>>);

impl Incidents {
    /// How many are kept.
    pub const KEPT: usize = 5;

    /// Adds one, in place of the oldest.
    pub fn add(&self, incident: Incident) {
        let mut kept = self.0.lock();
        kept.truncate(Self::KEPT - 1);
        kept.push_front(incident);
    }

    /// The newest first.
    pub fn recent(&self) -> Vec<Incident> {
        self.0.lock().iter().cloned().collect()
    }
}
