//! Decides when a guest has failed too often for the job to go on.

use std::collections::VecDeque;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use wasmill_core::error::ErrorClass;
use wasmill_core::message::grouped;
use wasmill_core::state::Timer;
use wasmill_core::time::{NO_TIME, TimeDomain, Timestamp};

/// The error rate is not judged on this many events or fewer.
const GRACE_EVENTS: u64 = 1000;
/// At this many events both counts are halved, so that a long good past does not hide the present.
const REMEMBERED_EVENTS: u64 = 100_000;
const REMEMBERED_TRAPS: usize = 1024;
/// How often in a row a key's timers may fire without moving on in time.
const MOST_REPEATS: u32 = 1000;

/// The failures of all instances of an operator, across restarts.
#[derive(Default)]
pub struct Failures {
    /// Recent events, and how many of them failed.
    counts: Mutex<(u64, u64)>,
    /// The fingerprints of the events on which a guest lost its memory.
    traps: Mutex<VecDeque<u64>>,
}

impl Failures {
    /// Counts events that were handled.
    pub fn count_good(&self, events: u64) {
        let mut counts = self.counts.lock();
        counts.0 += events;
        while counts.0 > REMEMBERED_EVENTS {
            *counts = (counts.0 / 2, counts.1 / 2);
        }
    }

    /// Counts one that failed for this `cause`, and stops the job if more than `most` of all do.
    pub fn count_bad(&self, most: f64, cause: impl FnOnce() -> String) -> Result<()> {
        let mut counts = self.counts.lock();
        *counts = (counts.0 + 1, counts.1 + 1);
        let (events, bad) = *counts;
        ensure!(
            events <= GRACE_EVENTS || bad as f64 <= most * events as f64,
            "the guest failed on {} of the last {} records and timers, and `limits.error_rate` is {most}; \
             the last cause: {}",
            grouped(bad),
            grouped(events),
            cause()
        );
        Ok(())
    }

    /// The error for a trap that cost a guest its memory. `report` gives the cause.
    pub fn lost_memory(&self, fingerprint: u64, report: &str) -> anyhow::Error {
        let mut traps = self.traps.lock();
        if traps.contains(&fingerprint) {
            return anyhow!(
                "a guest that keeps its own memory failed twice on one record or timer: {report}"
            );
        }
        traps.truncate(REMEMBERED_TRAPS);
        traps.push_front(fingerprint);
        ErrorClass::Retryable.mark(anyhow!("the guest lost its memory when it failed: {report}"))
    }
}

/// Notices a key whose timers set timers that are already due, which would never end.
pub struct TimerLoop {
    key: Vec<u8>,
    /// By domain, the latest timer of that key that has fired since any other event.
    latest: [Timestamp; 2],
    repeats: u32,
}

impl Default for TimerLoop {
    fn default() -> Self {
        Self { key: Vec::new(), latest: [NO_TIME; 2], repeats: 0 }
    }
}

impl TimerLoop {
    fn is_repeat(&self, domain: TimeDomain, timer: &Timer) -> bool {
        timer.key[..] == self.key && timer.time <= self.latest[domain as usize]
    }

    /// Why the timer must not fire, if it must not.
    pub fn objection(&self, domain: TimeDomain, timer: &Timer) -> Option<String> {
        (self.repeats >= MOST_REPEATS && self.is_repeat(domain, timer)).then(|| {
            format!("the key's timers have set a timer that was already due {MOST_REPEATS} times in a row")
        })
    }

    /// Notes a timer that has fired or failed.
    pub fn note(&mut self, domain: TimeDomain, timer: &Timer) {
        if self.is_repeat(domain, timer) {
            self.repeats = self.repeats.saturating_add(1);
            return;
        }
        if timer.key[..] != self.key {
            self.latest = [NO_TIME; 2];
            timer.key[..].clone_into(&mut self.key);
        }
        self.latest[domain as usize] = timer.time;
        self.repeats = 0;
    }

    /// Notes a call with a record, which shows that the operator gets on.
    pub fn note_record(&mut self) {
        self.latest = [NO_TIME; 2];
        self.repeats = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_good_past_does_not_hide_that_everything_fails() {
        let failures = Failures::default();
        failures.count_good(1_000_000_000);
        let stops = |_| {
            failures.count_good(0);
            failures.count_bad(0.9, String::new).is_err()
        };
        assert!(matches!((0..1_000_000).position(stops), Some(100_000..300_000)));
    }
}
