//! The order of one domain's timers, each of which is a record in the log.
//!
//! A tree of whole timers is several times the size, and waiting for memory is most of what a timer costs.

use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};

use super::log::{Log, Place};
use crate::state::Timer;
use crate::state::cell::rank;
use crate::time::Timestamp;

/// A run is split in two when it gets this long.
const LONGEST_RUN: usize = 64;

/// Enough of a timer to order it among nearly all others without reading the log.
#[derive(Clone, Copy)]
struct Entry {
    time: Timestamp,
    key_start: u128,
    place: Place,
}

type Run = VecDeque<Entry>;

/// Where in `run` a timer is, or would go.
#[inline]
fn search(run: &Run, timer: &Timer, key_start: u128, log: &Log) -> Result<usize, usize> {
    let first = run.partition_point(|entry| entry.time < timer.time);
    if run.get(first).is_none_or(|entry| entry.time != timer.time) {
        return Err(first);
    }
    run.binary_search_by(|entry| match (entry.time, entry.key_start).cmp(&(timer.time, key_start)) {
        Ordering::Equal => log.record(entry.place).timer().cmp(timer),
        order => order,
    })
}

#[derive(Default)]
pub struct Timers {
    /// It is empty only if there is no timer.
    first: Run,
    /// The other runs, each under a timer that is after those of the run before and not after its own.
    later: BTreeMap<Timer, Run>,
}

impl Timers {
    #[inline]
    pub fn first_time(&self) -> Option<Timestamp> {
        self.first.front().map(|entry| entry.time)
    }

    /// The time and place of each, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Timestamp, Place)> {
        self.first.iter().chain(self.later.values().flatten()).map(|entry| (entry.time, entry.place))
    }

    /// The run that `timer` belongs in, and what that is under unless it is the first.
    #[inline]
    fn run_of(&mut self, timer: &Timer) -> (Option<&Timer>, &mut Run) {
        let later = self.later.range_mut(..=timer).next_back();
        later.map_or((None, &mut self.first), |(start, run)| (Some(start), run))
    }

    /// Adds a timer, unless it exists. `write` puts it in the log.
    #[inline]
    pub fn insert<E>(
        &mut self,
        timer: &Timer,
        log: &mut Log,
        write: impl FnOnce(&mut Log) -> Result<Place, E>,
    ) -> Result<(), E> {
        let (_, run) = self.run_of(timer);
        let key_start = rank(&timer.key);
        let Err(at) = search(run, timer, key_start, log) else { return Ok(()) };
        run.insert(at, Entry { time: timer.time, key_start, place: write(log)? });
        if run.len() == LONGEST_RUN {
            let mut upper = Run::with_capacity(LONGEST_RUN);
            upper.extend(run.drain(LONGEST_RUN / 2..));
            self.later.insert(log.record(upper[0].place).timer(), upper);
        }
        Ok(())
    }

    /// Notes that a timer's record has a copy at `place`, which stands for it from now on.
    pub fn relocate(&mut self, timer: &Timer, place: Place, log: &Log) {
        let (_, run) = self.run_of(timer);
        if let Ok(at) = search(run, timer, rank(&timer.key), log) {
            run[at].place = place;
        }
    }

    pub fn remove(&mut self, timer: &Timer, log: &Log) -> Option<Place> {
        let (start, run) = self.run_of(timer);
        let place = run.remove(search(run, timer, rank(&timer.key), log).ok()?)?.place;
        if !run.is_empty() {
            if run.capacity() > 4 * run.len() {
                run.shrink_to(2 * run.len());
            }
        } else if let Some(start) = start.cloned() {
            self.later.remove(&start);
        } else {
            self.next_run();
        }
        Some(place)
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Place> {
        let place = self.first.pop_front()?.place;
        if self.first.is_empty() {
            self.next_run();
        }
        Some(place)
    }

    fn next_run(&mut self) {
        if let Some((_, run)) = self.later.pop_first() {
            self.first = run;
        }
    }
}
