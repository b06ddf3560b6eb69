//! Coordinates a job's source tasks: shares their watermarks, and holds them until a broadcast has ended.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

use parking_lot::Mutex;
use wasmill_core::time::{NO_TIME, Timestamp};

struct TaskWatermarks {
    source: usize,
    /// The lowest watermark among its active splits, if it has any.
    slowest: Option<Timestamp>,
    /// The highest that any of its splits has reached.
    fastest: Timestamp,
    /// Set while it has a split that waits for the others to catch up.
    waiting: Option<Waker>,
}

/// The watermarks of every source task, for watermark alignment and idleness.
#[derive(Default)]
pub struct SourceWatermarks(Mutex<Vec<TaskWatermarks>>);

impl SourceWatermarks {
    /// Adds a task of node `source`, and returns its slot.
    pub(super) fn join(&self, source: usize) -> usize {
        let mut reports = self.0.lock();
        reports.push(TaskWatermarks { source, slowest: Some(NO_TIME), fastest: NO_TIME, waiting: None });
        reports.len() - 1
    }

    pub(super) fn report(&self, slot: usize, slowest: Option<Timestamp>, fastest: Timestamp) {
        let mut reports = self.0.lock();
        reports[slot].fastest = fastest;
        if std::mem::replace(&mut reports[slot].slowest, slowest) != slowest {
            reports.iter_mut().filter_map(|report| report.waiting.take()).for_each(Waker::wake);
        }
    }

    /// The lowest watermark among the active splits of `sources`. Any change of it wakes `waiting`.
    pub(super) fn slowest(&self, sources: &[usize], waiting: Option<(usize, &Waker)>) -> Option<Timestamp> {
        let mut reports = self.0.lock();
        if let Some((slot, waker)) = waiting {
            reports[slot].waiting = Some(waker.clone());
        }
        of_sources(&reports, sources).filter_map(|report| report.slowest).min()
    }

    /// The highest watermark among the splits of `sources`.
    pub(super) fn fastest(&self, sources: &[usize]) -> Timestamp {
        of_sources(&self.0.lock(), sources).map(|report| report.fastest).max().unwrap_or(NO_TIME)
    }
}

fn of_sources<'a>(all: &'a [TaskWatermarks], sources: &[usize]) -> impl Iterator<Item = &'a TaskWatermarks> {
    all.iter().filter(|report| sources.contains(&report.source))
}

/// Keeps sources waiting until every channel of a broadcast has ended.
#[derive(Default)]
pub struct Latch {
    holders: AtomicUsize,
    waiting: Mutex<Vec<Waker>>,
}

impl Latch {
    pub(super) fn hold(&self) {
        self.holders.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn release(&self) {
        if self.holders.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.waiting.lock().drain(..).for_each(Waker::wake);
        }
    }

    /// Registers `waker`, which is woken when the latch opens.
    pub(super) fn watch(&self, waker: Waker) {
        self.waiting.lock().push(waker);
    }

    pub(super) fn is_open(&self) -> bool {
        self.holders.load(Ordering::SeqCst) == 0
    }
}
