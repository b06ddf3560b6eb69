//! Times in typed columns. They are staged as RFC 3339, whatever form their source gave them.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use wasmill_core::batch::Field;
use wasmill_core::column::{Column, ColumnType, MAX_PRECISION};
use wasmill_core::json::Scanner;
use wasmill_core::message::excerpt;
use wasmill_core::plan::Upstream;
use wasmill_core::time::{Timestamp, write_rfc3339};
use wasmill_core::timestamp::{TimeFormat, below_milli, instant, is_in_calendar, utc_millis};

use super::number::Number;

const NANOS_PER_MILLI: i128 = 1_000_000;

/// Whether `text` has digits where `form` has zeros, and is otherwise the same.
fn has_form(text: &[u8], form: &[u8]) -> bool {
    let fits =
        |(&byte, &wanted): (&u8, &u8)| if wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    text.len() == form.len() && text.iter().zip(form).all(fits)
}

fn leading_digits(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|byte| byte.is_ascii_digit()).count()]
}

/// The nanoseconds since 1970 of a JSON value, if it is RFC 3339 text with its offset.
pub fn nanos(value: &[u8]) -> Option<i128> {
    if let Some(millis) = utc_millis(value) {
        return Some(i128::from(millis) * NANOS_PER_MILLI);
    }
    let (start, rest) = value.split_at_checked(20)?;
    let fraction = rest.strip_prefix(b".").map(leading_digits);
    let offset = &rest[fraction.map_or(0, |digits| digits.len() + 1)..];

    let is_rfc_3339 = (has_form(start, b"\"0000-00-00T00:00:00")
        || has_form(start, b"\"0000-00-00 00:00:00"))
        && fraction.unwrap_or_default().len() <= 9
        && (offset == b"Z\"" || has_form(offset, b"+00:00\"") || has_form(offset, b"-00:00\""));
    is_rfc_3339.then(|| instant(&value[1..value.len() - 1]))?.filter(|&nanos| is_in_calendar(nanos))
}

/// The same in the unit with this many `digits` after the second, if 64 bits hold it exactly.
pub fn timestamp(value: &[u8], digits: u8) -> Option<i64> {
    if let Some(millis) = utc_millis(value) {
        return millis.checked_mul(10_i64.pow(u32::from(digits) - 3));
    }
    let unit = 10_i128.pow(9 - u32::from(digits));
    nanos(value).filter(|nanos| nanos % unit == 0).and_then(|nanos| (nanos / unit).try_into().ok())
}

/// The days since 1970 of a JSON value, if it is text such as `2024-03-01`.
pub fn date(value: &[u8]) -> Option<i32> {
    let text = has_form(value, b"\"0000-00-00\"").then(|| &value[1..11])?;
    let date: Date = str::from_utf8(text).ok()?.parse().ok()?;
    Some((date.duration_since(Date::constant(1970, 1, 1)).as_hours() / 24) as i32)
}

/// The nanoseconds past the millisecond `time` that `value` has, of which event time keeps none.
fn rest_of(value: &[u8], time: Timestamp) -> i128 {
    let text = value.strip_prefix(b"\"").map_or(value, |text| &text[..text.len() - 1]);
    let in_unit = |digits| Number::parse(text)?.scaled(MAX_PRECISION, digits);
    let mut counts = [9, 6, 3, 0].into_iter().filter_map(in_unit);
    if let Some(nanos) = counts.find(|nanos| nanos.div_euclid(NANOS_PER_MILLI) == time.into()) {
        return nanos.rem_euclid(NANOS_PER_MILLI);
    }
    let millis = [100, 10, 1].map(|unit| b'0' + (time.rem_euclid(1000) / unit % 10) as u8);
    let fractions = text.split(|byte| b".,".contains(byte)).skip(1).map(leading_digits);
    fractions.filter(|fraction| fraction.starts_with(&millis)).last().map_or(0, below_milli)
}

/// Rewrites the times and dates of records.
pub struct Times {
    columns: Vec<Column>,
    scanner: Scanner,
    reader: TimeParser,
    /// Where the record in hand has each of the columns.
    found: Vec<(Field, usize)>,
    record: Vec<u8>,
}

/// Reads times in the forms that their sources gave them.
pub struct TimeParser {
    /// The field that a row's event time was read from.
    event_time: Option<String>,
    /// For each `time` upstream, its form, and the usual forms in its zone.
    forms: Vec<[TimeFormat; 2]>,
    /// The zone in which a date starts.
    zone: TimeZone,
}

impl Times {
    /// `columns` are field paths of the type `time` or `date`.
    pub fn new(columns: Vec<Column>, upstream: &Upstream) -> Self {
        let reader = TimeParser::new(upstream);
        let scanner = Scanner::new(&Vec::from_iter(columns.iter().map(|column| &column.name)));
        Self { columns, scanner, reader, found: Vec::new(), record: Vec::new() }
    }

    /// The paths that it rewrites.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// `record` with its times in RFC 3339 and its dates as `2024-03-01`, or `None` if no column has
    /// any. `time` is its event time.
    pub fn rewrite(&mut self, record: &[u8], time: Timestamp) -> Result<Option<&[u8]>, String> {
        if self.columns.is_empty() {
            return Ok(None);
        }
        self.found.clear();
        self.found.extend(self.scanner.scan(record).unwrap_or_default().iter().copied().zip(0..));
        self.found.sort_unstable_by_key(|(span, _)| span.start);
        self.record.clear();
        let mut copied = 0;
        for &(span, number) in &self.found {
            let Some(value) = span.of(record).filter(|value| *value != b"null") else { continue };
            let column = &self.columns[number];
            self.record.extend_from_slice(&record[copied..span.start as usize]);
            copied = span.end as usize;
            self.reader.write(column, value, time, &mut self.record).map_err(|cause| {
                let name = &column.name;
                let kind = column.kind.name();
                let value = excerpt(value);
                format!("the column `{name}` is a {kind} and cannot hold {value}: {cause}; `columns` sets its type")
            })?;
        }
        self.record.extend_from_slice(&record[copied..]);
        Ok(Some(&self.record))
    }
}

impl TimeParser {
    pub fn new(upstream: &Upstream) -> Self {
        let mut forms: Vec<_> =
            upstream.time_formats.iter().map(|form| [form.clone(), form.usual()]).collect();
        forms.extend(forms.is_empty().then(Default::default));
        Self {
            event_time: upstream.event_time.clone(),
            forms,
            zone: upstream.zone.clone().unwrap_or(TimeZone::UTC),
        }
    }

    /// The nanoseconds since 1970 that a JSON value stands for, or why it is no time.
    pub fn instant(&mut self, value: &[u8]) -> Result<i128, String> {
        let parsed = |time| i128::from(time) * NANOS_PER_MILLI + rest_of(value, time);
        nanos(value).map_or_else(|| self.parse(value).map(parsed), Ok)
    }

    fn write(
        &mut self,
        column: &Column,
        value: &[u8],
        time: Timestamp,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let is_date = column.kind == ColumnType::Date;
        let is_ready = if is_date { date(value).is_some() } else { nanos(value).is_some() };
        if is_ready {
            out.extend_from_slice(value);
            return Ok(());
        }
        let time = if self.event_time.as_ref() == Some(&column.name) { time } else { self.parse(value)? };
        out.push(b'"');
        if is_date {
            let instant = jiff::Timestamp::from_millisecond(time).map_err(|error| error.to_string())?;
            let local = self.zone.to_datetime(instant);
            // Where the clocks skip midnight, a day starts later.
            let day_before = || self.zone.to_datetime(instant - jiff::SignedDuration::from_millis(1)).date();
            if local.time() != Time::MIN && day_before() == local.date() {
                return Err("it has a time of day".to_owned());
            }
            out.extend(local.date().to_string().bytes());
        } else if let rest @ 1.. = rest_of(value, time) {
            write_rfc3339(time - time.rem_euclid(1000), out);
            out.pop();
            out.extend(format!(".{:03}{rest:06}Z", time.rem_euclid(1000)).bytes());
        } else {
            write_rfc3339(time, out);
        }
        out.push(b'"');
        Ok(())
    }

    /// The time that `value` stands for, on which all the forms that can read it must agree.
    fn parse(&mut self, value: &[u8]) -> Result<Timestamp, String> {
        let mut outcome = Err(String::new());
        for [own, usual] in &mut self.forms {
            match (&outcome, own.parse(value).or_else(|cause| usual.parse(value).or(Err(cause)))) {
                (Ok(earlier), Ok(time)) if *earlier != time => {
                    return Err("the sink's sources read it differently".to_owned());
                }
                (Ok(_), _) => {}
                (Err(_), parsed) => outcome = parsed,
            }
        }
        outcome
    }
}
