//! Gives records their times, and the watermarks that they meet.

use super::{Disorder, Emit, Generator, TimeSpec};
use crate::batch::{Batch, Header};
use crate::json::{Scanner, missing_field};
use crate::message::excerpt;
use crate::time::{END_OF_TIME, NO_TIME, Timestamp, rfc3339};
use crate::timestamp::LocalTimes;

/// The event time of one ordered input: a split, or an operator's instance.
#[derive(Clone, Debug, Default)]
pub struct InputTime {
    /// The watermark that its records have earned.
    pub generator: Generator,
    /// Tells the two passes of a repeated hour apart.
    pub local_times: LocalTimes,
    /// What holds its watermark back.
    pub disorder: Disorder,
}

impl InputTime {
    /// Its watermark.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.generator.watermark.min(self.disorder.limit())
    }
}

/// The `time` of one instance of a node, set to the input that its next rows come from.
pub struct Stamping {
    /// What the manifest says.
    pub spec: TimeSpec,
    /// That input.
    pub input: InputTime,
    /// The watermark that was already passed on.
    pub floor: Timestamp,
    /// The lowest watermark of the instance's other inputs.
    pub ceiling: Timestamp,
    /// Whether a row was stamped since this was last cleared.
    pub has_stamped: bool,
    /// Where the inputs are a source's splits, whether all of them are idle.
    pub splits_are_idle: Option<bool>,
}

impl Stamping {
    /// For an instance with one input.
    pub fn new(spec: TimeSpec, input: InputTime) -> Self {
        Self { spec, input, floor: NO_TIME, ceiling: END_OF_TIME, has_stamped: false, splits_are_idle: None }
    }

    /// The watermark of the instance's output.
    #[inline]
    pub fn watermark(&self) -> Timestamp {
        self.input.watermark().min(self.ceiling).max(self.floor)
    }
}

/// Stamps the rows of one batch.
pub struct Stamper<'a> {
    /// Where they come from.
    pub stamping: &'a mut Stamping,
    /// Whether a row that has a time keeps it, as one does that its split has given a time.
    pub keeps_times: bool,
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
        let stamping = &mut *self.stamping;
        let input = &mut stamping.input;
        if stamping.spec.field.is_none() {
            // The wall clock may step back, and ingestion time must not.
            header.time = self.now.max(input.generator.watermark.max(stamping.floor).saturating_add(1));
        } else if self.keeps_times && header.time != NO_TIME {
            input.local_times.note(header.time);
        } else {
            header.time = time_of(&mut stamping.spec, &mut input.local_times, record, fields[0], self.now)?;
        }
        input.disorder.reach(header.order, input.generator.has_passed(header.time).then_some(header.time));
        header.watermark = stamping.watermark();
        stamping.input.generator.take(&stamping.spec, header.time, fields[1]);
        stamping.has_stamped = true;
        Ok(())
    }

    /// Takes a watermark from the operator's guest.
    pub fn take_from_guest(&mut self, watermark: Timestamp) {
        if self.stamping.spec.emit == Emit::Guest {
            self.stamping.input.generator.raise(watermark);
            self.stamping.has_stamped = true;
        }
    }
}

/// Reads times for a split that merges several inputs by them. The task then reads neither the records nor
/// their times again.
#[derive(Clone)]
pub struct RecordTimes {
    /// The source's `time`, which has a field.
    pub spec: TimeSpec,
    /// The scanner of the source's output, whose first column is that field.
    pub scanner: Scanner,
}

impl RecordTimes {
    /// Scans the rows of one input, and sets the time of each that has a usable one.
    pub fn read(&mut self, batch: &mut Batch, local_times: &mut LocalTimes, now: Timestamp) {
        self.scanner.scan_batch(batch);
        for index in 0..batch.len() {
            let row = batch.row(index);
            let text = batch.scanned(row).and_then(|spans| spans[0].of(row.value));
            let time = text.and_then(|_| time_of(&mut self.spec, local_times, row.value, text, now).ok());
            batch.header_mut(index).time = time.unwrap_or(NO_TIME);
        }
    }
}

/// The time in a record's field, whose JSON is `text`.
#[inline]
fn time_of(
    spec: &mut TimeSpec,
    local_times: &mut LocalTimes,
    record: &[u8],
    text: Option<&[u8]>,
    now: Timestamp,
) -> Result<Timestamp, String> {
    let jitter = spec.delay();
    let Some((path, format)) = &mut spec.field else { return Ok(now) };
    let text = text.ok_or_else(|| format!("no time: {}", missing_field(path, record)))?;
    let time = format
        .parse_next(text, local_times, jitter)
        .map_err(|why| format!("no time in `{path}` = {}: {why}", excerpt(text)))?;
    match spec.max_ahead {
        Some(bound) if time > now + bound.0 => Err(format!(
            "the time in `{path}`, {}, is more than {bound} ahead of the wall clock and would make the records \
             after it late; if it is right, raise `time.max_ahead` or set it to \"off\"",
            rfc3339(time)
        )),
        _ => Ok(time),
    }
}
