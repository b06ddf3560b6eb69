//! The watermark of one split, or of one instance of an operator that has a `time`.

use serde::{Deserialize, Serialize};

use super::{Emit, TimeSpec};
use crate::time::{END_OF_TIME, Millis, NO_TIME, Timestamp};

/// How often a watermark that follows the wall clock is raised while no records come.
const CLOCK_TICK: Millis = Millis(50);

/// What one ordered input has shown of event time so far. Checkpoints store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generator {
    /// The watermark that it has given.
    pub watermark: Timestamp,
    /// The watermark that it will give when it next may.
    earned: Timestamp,
    records_since: u64,
    #[serde(skip)]
    ticked_at: Timestamp,
}

impl Default for Generator {
    fn default() -> Self {
        Self { watermark: NO_TIME, earned: NO_TIME, records_since: 0, ticked_at: 0 }
    }
}

impl Generator {
    /// Raises the watermark, short of the end of input.
    #[inline]
    pub fn raise(&mut self, watermark: Timestamp) {
        self.watermark = self.watermark.max(watermark.min(END_OF_TIME - 1));
    }

    /// Whether a record of this time is, or at the next rise would be, behind the watermark.
    #[inline]
    pub(super) fn has_passed(&self, time: Timestamp) -> bool {
        time <= self.watermark.max(self.earned)
    }

    /// Takes a record's time. `marker` gives the JSON of its marker field.
    #[inline(always)]
    pub(super) fn take<'a>(
        &mut self,
        spec: &TimeSpec,
        time: Timestamp,
        marker: impl Fn() -> Option<&'a [u8]>,
    ) {
        let earned = time - spec.delay().0 - 1;
        match spec.emit {
            Emit::Records(every) => {
                self.earned = self.earned.max(earned);
                self.records_since += 1;
                if self.records_since >= every {
                    self.records_since = 0;
                    self.catch_up();
                }
            }
            Emit::Interval(_) => self.earned = self.earned.max(earned),
            Emit::Marker(_) if !matches!(marker(), None | Some(b"false" | b"null")) => self.raise(earned),
            Emit::Marker(_) | Emit::Guest => {}
        }
    }

    /// Gives the watermark that it has held back, since no record will come to prompt it.
    #[inline]
    pub fn catch_up(&mut self) {
        self.raise(self.earned);
    }

    /// Raises the watermark as a record of this moment would. Returns when to do so again.
    pub fn follow_clock(&mut self, spec: &TimeSpec, now: Timestamp) -> Timestamp {
        self.raise(now - spec.delay().0 - 1);
        now + CLOCK_TICK.0
    }

    /// Does what depends on the wall clock. Returns when to call again, if ever.
    pub fn tick(&mut self, spec: &TimeSpec, now: Timestamp) -> Option<Timestamp> {
        match spec.emit {
            _ if spec.field.is_none() => Some(self.follow_clock(spec, now)),
            Emit::Interval(Millis(interval)) if self.earned > self.watermark => {
                if (self.ticked_at..self.ticked_at + interval).contains(&now) {
                    return Some(self.ticked_at + interval);
                }
                self.ticked_at = now;
                self.catch_up();
                None
            }
            _ => None,
        }
    }
}
