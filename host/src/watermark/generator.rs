//! The watermark of one split, or of one instance of an operator that has a `time`.

use serde::{Deserialize, Serialize};

use super::{Emit, TimeSpec};
use crate::batch::Header;
use crate::json::missing_field;
use crate::log::excerpt;
use crate::time::{END_OF_TIME, Millis, NO_TIME, Timestamp, rfc3339};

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
    pub fn raise(&mut self, watermark: Timestamp) {
        self.watermark = self.watermark.max(watermark.min(END_OF_TIME - 1));
    }

    /// Gives the watermark that it has held back, since no record will come to prompt it.
    pub fn catch_up(&mut self) {
        self.raise(self.earned);
    }

    /// Raises the watermark as a record of this moment would. Returns when to do so again.
    pub fn follow_clock(&mut self, spec: &TimeSpec, now: Timestamp) -> Timestamp {
        self.raise(now - spec.max_delay.0 - 1);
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

/// Stamps the rows of one batch with their times and the watermarks that they meet.
pub struct Stamper<'a> {
    /// How.
    pub spec: &'a mut TimeSpec,
    /// The input that the rows come from.
    pub generator: &'a mut Generator,
    /// The watermark that was already passed on.
    pub floor: Timestamp,
    /// The lowest watermark of the task's other inputs.
    pub ceiling: Timestamp,
    /// The wall clock.
    pub now: Timestamp,
}

impl Stamper<'_> {
    /// Stamps a record. `fields` has the JSON text of [`TimeSpec::fields`]. A record that is refused
    /// leaves the watermark alone.
    #[inline]
    pub fn stamp(
        &mut self,
        header: &mut Header,
        record: &[u8],
        fields: [Option<&[u8]>; 2],
    ) -> Result<(), String> {
        header.time = self.time_of(record, fields[0])?;
        header.watermark = self.generator.watermark.min(self.ceiling).max(self.floor);
        let (generator, earned) = (&mut *self.generator, header.time - self.spec.max_delay.0 - 1);
        match self.spec.emit {
            Emit::Records(every) => {
                generator.earned = generator.earned.max(earned);
                generator.records_since += 1;
                if generator.records_since >= every {
                    generator.records_since = 0;
                    generator.catch_up();
                }
            }
            Emit::Interval(_) => generator.earned = generator.earned.max(earned),
            Emit::Marker(_) if !matches!(fields[1], None | Some(b"false" | b"null")) => {
                generator.raise(earned)
            }
            Emit::Marker(_) | Emit::Guest => {}
        }
        Ok(())
    }

    /// Takes a watermark from the operator's guest.
    pub fn take_from_guest(&mut self, watermark: Timestamp) {
        if self.spec.emit == Emit::Guest {
            self.generator.raise(watermark);
        }
    }

    #[inline]
    fn time_of(&mut self, record: &[u8], text: Option<&[u8]>) -> Result<Timestamp, String> {
        let Some((path, format)) = &mut self.spec.field else {
            // The wall clock may step back, and ingestion time must not.
            return Ok(self.now.max(self.generator.watermark.max(self.floor).saturating_add(1)));
        };
        let text = text.ok_or_else(|| format!("no time: {}", missing_field(path, record)))?;
        let time =
            format.parse(text).map_err(|why| format!("no time in `{path}` = {}: {why}", excerpt(text)))?;
        match self.spec.max_ahead {
            Some(bound) if time > self.now + bound.0 => Err(format!(
                "the time in `{path}`, {}, is more than {bound} ahead of the wall clock and would make the records \
                 after it late; if it is right, raise `time.max_ahead` or set it to \"off\"",
                rfc3339(time)
            )),
            _ => Ok(time),
        }
    }
}
