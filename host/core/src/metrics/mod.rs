//! Figures about a running job. The instances of a node share one set, and add to it once a batch.

mod backlog;
mod samples;
mod time;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub use self::backlog::{Backlog, BacklogPart, BacklogParts};
pub use self::samples::{Incident, Incidents, KeyCounts, Sample, Taps};
pub use self::time::{Lap, Stopwatch, Watermarks};
use crate::clock::Clock;

/// A figure that only grows.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds to it.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    /// Its value.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Counts for a [`Counter`] that instances share, and adds to it only once a call.
pub struct Tally {
    /// What has been counted since then.
    pub pending: u64,
    counter: Arc<Counter>,
}

impl Tally {
    /// A tally for the node's own counter of this name.
    pub fn new(metrics: &NodeMetrics, name: &str) -> Self {
        Self { pending: 0, counter: metrics.counter(name) }
    }

    /// Adds what is pending to the counter.
    #[inline]
    pub fn publish(&mut self) {
        if self.pending > 0 {
            self.counter.add(std::mem::take(&mut self.pending));
        }
    }
}

/// A figure that is set.
#[derive(Debug, Default)]
pub struct Gauge(AtomicU64);

impl Gauge {
    /// Sets it.
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Relaxed);
    }

    /// Its value.
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }
}

/// The figures of one source, operator or sink, since the process started.
#[derive(Debug, Default)]
pub struct NodeMetrics {
    /// Whether they are of a first pass or a side job, whose guests leave no trace in the log or on disk.
    pub is_first_pass: bool,
    /// How many traces watch it. No combiner merges its records meanwhile.
    pub traces: AtomicI64,
    /// Rows that it was given.
    pub records_in: Counter,
    /// Rows on its main output and its guest's side outputs.
    pub records_out: Counter,
    /// Records that came too late.
    pub late: Counter,
    /// Records that could not be processed.
    pub bad: Counter,
    /// The size of the rows that it was given, with their keys.
    pub bytes_in: Counter,
    /// The size of the rows on all its outputs but `errors`.
    pub bytes_out: Counter,
    /// The time that its instances were at work, or waited for their server.
    pub busy: Arc<Stopwatch>,
    /// The time that they waited for room downstream.
    pub blocked: Arc<Stopwatch>,
    /// The time for which a sink has paused the job's sources.
    pub pausing: Arc<Stopwatch>,
    /// What it has yet to read or deliver.
    pub backlog: BacklogParts,
    /// The part of `busy` that went to calls of its guest.
    pub in_guest: Arc<Stopwatch>,
    /// The bytes of memory that its guest's instances have.
    pub guest_memory: AtomicI64,
    /// Where its instances are in event time.
    pub watermarks: Watermarks,
    /// Samples of its outputs.
    pub taps: Taps,
    /// Which keys its input has.
    pub keys: KeyCounts,
    /// Its latest bad records.
    pub incidents: Incidents,
    worst_lateness_ms: AtomicI64,
    /// For each field that it reads: `None` once a record had it, and until then one that did not.
    lacking: Mutex<BTreeMap<String, Option<Vec<u8>>>>,
    counters: Mutex<BTreeMap<String, Arc<Counter>>>,
    gauges: Mutex<BTreeMap<String, Arc<Gauge>>>,
}

impl NodeMetrics {
    /// The figures of a first pass, which nobody sees.
    pub fn of_first_pass() -> Self {
        Self { is_first_pass: true, ..Self::default() }
    }

    /// Figures whose times follow `clock`. In the default ones no time passes.
    pub fn timed_by(clock: &Arc<dyn Clock>) -> Self {
        let [busy, blocked, pausing, in_guest] = [(); 4].map(|()| Stopwatch::new(clock));
        Self { busy, blocked, pausing, in_guest, ..Self::default() }
    }

    /// Counts a late record that was `behind_ms` behind the watermark.
    pub(crate) fn count_late(&self, behind_ms: i64) {
        self.late.add(1);
        self.worst_lateness_ms.fetch_max(behind_ms, Relaxed);
    }

    /// The furthest that a late record was behind the watermark.
    pub fn worst_lateness_ms(&self) -> i64 {
        self.worst_lateness_ms.load(Relaxed)
    }

    /// Notes that one of the node's records has a field that it reads.
    pub fn saw_field(&self, path: &str) {
        self.lacking.lock().insert(path.to_owned(), None);
    }

    /// Notes that `record` lacks a field that the node reads.
    pub fn missed_field(&self, path: &str, record: &[u8]) {
        self.lacking.lock().entry(path.to_owned()).or_insert_with(|| Some(record.to_vec()));
    }

    /// The fields that it reads but no record had, each with one of those records.
    pub fn fields_never_seen(&self) -> Vec<(String, Vec<u8>)> {
        let lacking = self.lacking.lock();
        lacking.iter().filter_map(|(path, record)| Some((path.clone(), record.clone()?))).collect()
    }

    /// The node's own counter of this name, which the summary shows.
    pub fn counter(&self, name: &str) -> Arc<Counter> {
        self.counters.lock().entry(name.to_owned()).or_default().clone()
    }

    /// The node's own gauge of this name, which the summary shows.
    pub fn gauge(&self, name: &str) -> Arc<Gauge> {
        self.gauges.lock().entry(name.to_owned()).or_default().clone()
    }

    /// The node's own counters, by name.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        self.counters.lock().iter().map(|(name, counter)| (name.clone(), counter.get())).collect()
    }

    /// The node's own gauges, by name.
    pub fn gauges(&self) -> BTreeMap<String, f64> {
        self.gauges.lock().iter().map(|(name, gauge)| (name.clone(), gauge.get())).collect()
    }

    /// The node's own counters and gauges, by name.
    pub fn named(&self) -> Vec<(String, f64)> {
        self.counters().into_iter().map(|(name, count)| (name, count as f64)).chain(self.gauges()).collect()
    }
}
