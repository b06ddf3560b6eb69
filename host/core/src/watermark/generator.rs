//! The watermark of one split, or of one instance of an operator that has a `time`.

use serde::{Deserialize, Serialize};

use super::{Emit, TimeSpec};
use crate::batch::{Header, RowKind};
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

/// The watermark that a record of this time allows.
#[inline(always)]
fn earned_by(time: Timestamp, delay: Millis) -> Timestamp {
    time - delay.0 - 1
}

impl Generator {
    /// Raises the watermark, short of the end of input.
    #[inline]
    pub fn raise(&mut self, watermark: Timestamp) {
        self.watermark = self.watermark.max(watermark.min(END_OF_TIME - 1));
    }

    /// The latest time that it has taken, with this `delay`. It is only known if every record earns a watermark.
    pub fn latest(&self, delay: Millis) -> Timestamp {
        let earned = self.watermark.max(self.earned);
        if earned == NO_TIME { NO_TIME } else { earned.saturating_add(delay.0 + 1) }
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
        let earned = earned_by(time, spec.delay());
        match spec.emit {
            Emit::Records(every) => self.count(earned, every),
            Emit::Interval(_) => self.earned = self.earned.max(earned),
            Emit::Marker(_) if !matches!(marker(), None | Some(b"false" | b"null")) => self.raise(earned),
            Emit::Marker(_) | Emit::Guest | Emit::Input => {}
        }
    }

    /// Where the watermark follows every record, it is a running maximum. Gives these `rows` the one that they meet,
    /// within these bounds, and takes their times. Returns the rows from the first that is no record on.
    #[inline(never)]
    pub(super) fn take_each<'r>(
        &mut self,
        spec: &TimeSpec,
        headers: &mut [Header],
        rows: &'r [u32],
        (floor, ceiling): (Timestamp, Timestamp),
    ) -> &'r [u32] {
        let mut own = *self;
        let delay = spec.delay();
        let mut taken = 0;
        while let Some(&index) = rows.get(taken)
            && let header = &mut headers[index as usize]
            && header.kind != RowKind::Watermark
        {
            header.watermark = own.watermark.min(ceiling).max(floor);
            own.count(earned_by(header.time, delay), 1);
            taken += 1;
        }
        *self = own;
        &rows[taken..]
    }

    /// Takes what a record has `earned`, and gives the watermark after `every` records.
    #[inline(always)]
    fn count(&mut self, earned: Timestamp, every: u64) {
        self.earned = self.earned.max(earned);
        self.records_since += 1;
        if self.records_since >= every {
            self.records_since = 0;
            self.catch_up();
        }
    }

    /// Gives the watermark that it has held back, since no record will come to prompt it.
    #[inline]
    pub fn catch_up(&mut self) {
        self.raise(self.earned);
    }

    /// Raises the watermark as a record of this moment would. Returns when to do so again.
    pub fn follow_clock(&mut self, spec: &TimeSpec, now: Timestamp) -> Timestamp {
        self.raise(earned_by(now, spec.delay()));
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
