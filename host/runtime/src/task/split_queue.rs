//! Chooses the split that a task reads next, in a time that does not grow with the number of splits.

use std::collections::BTreeSet;
use std::time::Duration;

use wasmill_core::time::Timestamp;

/// Bounds the files that are open, and their buffers, when a source has thousands of splits.
const MOST_BUSY: usize = 128;
/// While some splits have records, how often those that have none are tried, and how much each adds to that.
const RETRY: Duration = Duration::from_millis(2);
const RETRY_PER_SPLIT: Duration = Duration::from_micros(50);

/// A split's watermark, a number that gives equals their turns, and its slot.
type Place = (Timestamp, u64, usize);

/// Every split that has not ended is in one of its sets, but for the one that is being read.
#[derive(Default)]
pub(super) struct SplitQueue {
    unopened: BTreeSet<Place>,
    /// Those that had more at their last read.
    busy: BTreeSet<Place>,
    /// Those that had nothing, and are to be tried again.
    woken: BTreeSet<Place>,
    resting: Vec<Place>,
    /// When the first resting split asked to be read again.
    due: Option<Duration>,
    woken_at: Duration,
    turn: u64,
}

impl SplitQueue {
    fn place(&mut self, slot: usize, watermark: Timestamp) -> Place {
        self.turn += 1;
        (watermark, self.turn, slot)
    }

    pub fn add_unopened(&mut self, slot: usize, watermark: Timestamp) {
        let place = self.place(slot, watermark);
        self.unopened.insert(place);
    }

    pub fn add_busy(&mut self, slot: usize, watermark: Timestamp) {
        let place = self.place(slot, watermark);
        self.busy.insert(place);
    }

    /// Adds a split that has nothing until it wakes the task, or until `due`.
    pub fn add_resting(&mut self, slot: usize, watermark: Timestamp, due: Option<Duration>) {
        let place = self.place(slot, watermark);
        self.resting.push(place);
        self.due = self.due.into_iter().chain(due).min();
    }

    /// Has every resting split tried again, since any of them may be what woke the task.
    pub fn wake(&mut self, elapsed: Duration) {
        self.woken.extend(self.resting.drain(..));
        self.woken_at = elapsed;
        self.due = None;
    }

    /// When a resting split is next to be read.
    pub fn due(&self) -> Option<Duration> {
        self.due
    }

    /// Takes the split that is furthest behind, of those that may have records and are not past `limit`.
    pub fn take(&mut self, limit: Option<Timestamp>, elapsed: Duration) -> Option<usize> {
        let is_working = !self.busy.is_empty() || !self.unopened.is_empty();
        if is_working && elapsed >= self.woken_at + RETRY + RETRY_PER_SPLIT * self.resting.len() as u32 {
            self.wake(elapsed);
        }
        let first_near = |set: &BTreeSet<Place>| {
            set.first().copied().filter(|&(watermark, ..)| limit.is_none_or(|limit| watermark <= limit))
        };
        let may_open = self.busy.len() < MOST_BUSY || first_near(&self.busy).is_none();
        let sets =
            [&mut self.busy, &mut self.woken].into_iter().chain(may_open.then_some(&mut self.unopened));
        let (_, set) =
            sets.filter_map(|set| Some((first_near(set)?, set))).min_by_key(|(first, _)| *first)?;
        set.pop_first().map(|(.., slot)| slot)
    }
}
