//! Gives records their times, and the watermarks that they meet.

use super::{Disorder, Emit, Generator, TimeSpec};
use crate::batch::{Batch, Row, RowKind};
use crate::json::{Scanner, missing_field};
use crate::message::excerpt;
use crate::plan::MAIN;
use crate::time::{END_OF_TIME, NO_TIME, Timestamp, rfc3339};
use crate::timestamp::{LocalTimes, Usual};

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
    /// How many records were outside the range of its `time` since this was last cleared.
    pub out_of_range: u64,
}

impl Stamping {
    /// For an instance with one input.
    pub fn new(spec: TimeSpec, input: InputTime) -> Self {
        Self {
            spec,
            input,
            floor: NO_TIME,
            ceiling: END_OF_TIME,
            has_stamped: false,
            splits_are_idle: None,
            out_of_range: 0,
        }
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
    /// Stamps these `rows` of a batch, whose first fields are [`TimeSpec::fields`], and takes a guest's watermarks.
    /// `refuse` gets each record that has no usable time. `rows` keeps the stamped records that are in range.
    pub fn stamp_rows(
        &mut self,
        batch: &mut Batch,
        rows: &mut Vec<u32>,
        refuse: impl FnMut(Row<'_>, String),
    ) {
        self.stamp(batch, rows, refuse);
        let Stamping { spec, out_of_range, .. } = &mut *self.stamping;
        // The records outside have moved the watermark, so those inside meet the one that a whole run gives them.
        if !spec.range.is_all() {
            let stamped = rows.len();
            rows.retain(|&index| spec.range.contains(batch.headers()[index as usize].time));
            *out_of_range += (stamped - rows.len()) as u64;
        }
    }

    fn stamp(&mut self, batch: &mut Batch, rows: &mut Vec<u32>, mut refuse: impl FnMut(Row<'_>, String)) {
        let Stamping { spec, input, floor, ceiling, has_stamped, .. } = &mut *self.stamping;
        let follows_input = spec.follows_input();
        if spec.field.is_some() {
            let mut reader = TimeReader::new(spec, &mut input.local_times, self.now);
            reader.keeps_times = self.keeps_times;
            let mut refused = Vec::new();
            let mut rest = &rows[..];
            while let [index, later @ ..] = reader.read_usual(batch, rest) {
                rest = later;
                let row = batch.row(*index as usize);
                if follows_input && matches!(row.field(0), Some(b"null")) {
                    continue;
                } else if self.keeps_times && row.header.time != NO_TIME {
                    reader.local_times.note(row.header.time);
                } else if row.header.kind != RowKind::Watermark {
                    match reader.read(batch, *index as usize) {
                        Ok(time) => batch.headers_mut()[*index as usize].time = time,
                        Err(cause) => {
                            refuse(row, cause);
                            refused.push(*index);
                        }
                    }
                }
            }
            if !refused.is_empty() {
                rows.retain(|index| refused.binary_search(index).is_err());
            }
        }
        if follows_input {
            let headers = batch.headers_mut();
            rows.retain(|&index| {
                let header = &mut headers[index as usize];
                header.watermark = spec.behind(header.watermark);
                header.kind != RowKind::Watermark
            });
            return;
        }
        // A copy can stay in registers.
        let mut generator = input.generator;
        let marker_column = spec.fields().count().saturating_sub(1);
        let mut guests = 0;
        let mut rest = &rows[..];
        if spec.field.is_some()
            && spec.emit == Emit::Records(1)
            && input.disorder.is_none()
            && !spec.range.ends()
        {
            rest = generator.take_each(spec, batch.headers_mut(), rest, (*floor, *ceiling));
        }
        for &index in rest {
            let index = index as usize;
            let header = &mut batch.headers_mut()[index];
            if header.kind == RowKind::Watermark {
                guests += 1;
                generator.raise(if spec.emit == Emit::Guest { header.time } else { NO_TIME });
                continue;
            }
            if spec.field.is_none() {
                // The wall clock may step back, and ingestion time must not.
                header.time = self.now.max(generator.watermark.max(*floor).saturating_add(1));
            }
            // The watermark stops at the range's end, where a later run may take over.
            let time = header.time.min(spec.range.end.saturating_add(spec.delay().0));
            let is_behind = generator.has_passed(time) && spec.range.contains(time);
            input.disorder.reach(header.order, is_behind.then_some(time));
            header.watermark = generator.watermark.min(input.disorder.limit()).min(*ceiling).max(*floor);
            generator.take(spec, time, || batch.row(index).field(marker_column));
        }
        input.generator = generator;
        *has_stamped |= rows.len() > guests || (guests > 0 && spec.emit == Emit::Guest);
        if guests > 0 {
            rows.retain(|&index| batch.headers()[index as usize].kind != RowKind::Watermark);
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
        self.scanner.scan_batch(batch, MAIN);
        let mut reader = TimeReader::new(&mut self.spec, local_times, now);
        for index in 0..batch.len() {
            let time = (!batch.field(index, 0).is_missing()).then(|| reader.read(batch, index).ok());
            batch.headers_mut()[index].time = time.flatten().unwrap_or(NO_TIME);
        }
    }
}

/// Reads the times of one input's rows, which are in their first field.
struct TimeReader<'a> {
    spec: &'a mut TimeSpec,
    local_times: &'a mut LocalTimes,
    now: Timestamp,
    usual: Usual,
    latest: Timestamp,
    /// See [`Stamper::keeps_times`].
    keeps_times: bool,
}

impl<'a> TimeReader<'a> {
    fn new(spec: &'a mut TimeSpec, local_times: &'a mut LocalTimes, now: Timestamp) -> Self {
        let usual = spec.field.as_ref().map(|(_, format)| format.usual_forms()).unwrap_or_default();
        let latest = spec.max_ahead.map_or(END_OF_TIME, |bound| now + bound.0);
        Self { spec, local_times, now, usual, latest, keeps_times: false }
    }

    /// Sets the times of these `rows` for as long as they are records whose time has a usual form. Returns the rest.
    #[inline(never)]
    fn read_usual<'r>(&mut self, batch: &mut Batch, rows: &'r [u32]) -> &'r [u32] {
        let Self { mut usual, latest, keeps_times, .. } = *self;
        let (column, headers) = batch.column_and_headers(0);
        let mut read = 0;
        while let Some(&index) = rows.get(read)
            && let header = &mut headers[index as usize]
            && header.kind != RowKind::Watermark
            && !(keeps_times && header.time != NO_TIME)
            && let Some(time) = usual.parse(column, index as usize).filter(|&time| time <= latest)
        {
            header.time = time;
            read += 1;
        }
        self.usual = usual;
        &rows[read..]
    }

    #[inline]
    fn read(&mut self, batch: &Batch, index: usize) -> Result<Timestamp, String> {
        match self.usual.parse(batch.column(0), index) {
            Some(time) if time <= self.latest => Ok(time),
            _ => time_of(self.spec, self.local_times, batch.row(index), self.now),
        }
    }
}

#[inline(never)]
fn time_of(
    spec: &mut TimeSpec,
    local_times: &mut LocalTimes,
    row: Row<'_>,
    now: Timestamp,
) -> Result<Timestamp, String> {
    let jitter = spec.delay();
    let Some((path, format)) = &mut spec.field else { return Ok(now) };
    let text = row.field(0).ok_or_else(|| format!("no time: {}", missing_field(path, row.value)))?;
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
