//! Places a local time in the hour that is passed twice when the clocks go back, by the times before it.

use serde::{Deserialize, Serialize};

use crate::time::{Millis, Timestamp};

/// A step against the input's direction of up to this much is disorder, not the change of the clocks.
const LEAST_JITTER: i64 = 60_000;
/// The input has turned round once its times have moved this far.
const TURN: i64 = 600_000;

/// The course of one input's times so far. Checkpoints store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalTimes {
    last: Timestamp,
    /// How many records in a row have had that time. It is 0 before the first.
    repeats: u32,
    /// The same for the time before it, and how far apart the two are.
    earlier_repeats: u32,
    step: i64,
    /// The time at which the direction was last judged.
    anchor: Timestamp,
    is_newest_first: bool,
}

impl LocalTimes {
    /// Takes the next record's time.
    #[inline]
    pub fn note(&mut self, time: Timestamp) {
        if self.repeats == 0 {
            *self = Self { last: time, anchor: time, ..Self::default() };
        } else if time != self.last {
            self.step = (time - self.last).abs();
            self.earlier_repeats = std::mem::take(&mut self.repeats);
            self.last = time;
            if (time - self.anchor).abs() >= TURN {
                self.is_newest_first = time < self.anchor;
                self.anchor = time;
            }
        }
        self.repeats = self.repeats.saturating_add(1);
    }

    /// Chooses between `earlier` and the instant `shift` after it, which show the same on the clock. An input
    /// that is in order, or in reverse, goes on to its second pass where its times step back by more than
    /// `jitter`. With no time nearby to go by, it is the earlier one.
    #[cold]
    pub(super) fn choose(&self, earlier: Timestamp, shift: i64, Millis(jitter): Millis) -> Timestamp {
        if self.repeats == 0 || (self.last - earlier).abs() > 3 * shift {
            return earlier;
        }
        let later = earlier + shift;
        let (first, second, back) = match self.is_newest_first {
            false => (earlier, later, self.last - earlier),
            true => (later, earlier, later - self.last),
        };
        // Hourly readings never step back: the hour just has twice as many of them.
        let is_one_too_many = back == 0 && self.step == shift && self.repeats >= self.earlier_repeats;
        if back > jitter.max(LEAST_JITTER).min(shift / 2 - 1) || is_one_too_many { second } else { first }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;

    /// Asserts that these minutes are told from a clock which goes back an hour at minute 60.
    #[track_caller]
    fn assert_recovered(minutes: impl IntoIterator<Item = i64>, jitter: i64) {
        let mut local_times = LocalTimes::default();
        for minute in minutes {
            let time = match minute {
                0..120 => local_times.choose(minute % 60 * MINUTE, 60 * MINUTE, Millis(jitter * MINUTE)),
                _ => minute * MINUTE,
            };
            assert_eq!(time / MINUTE, minute);
            local_times.note(time);
        }
    }

    #[test]
    fn regular_readings_are_placed_in_either_direction() {
        for step in [1, 5, 15, 30, 60] {
            for meters in [1, 3] {
                let minutes = || (-180 / step..240 / step).flat_map(|n| vec![n * step; meters]);
                assert_recovered(minutes(), 0);
                assert_recovered(minutes(), 600);
                assert_recovered(minutes().rev(), 0);
                assert_recovered(minutes().chain(minutes()), 0);
            }
        }
    }

    #[test]
    fn a_straggler_stays_in_its_own_pass() {
        assert_recovered([-20, 10, 7, 30, 58, 61, 59, 62, 90, 87, 121, 119], 5);
    }
}
