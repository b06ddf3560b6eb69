//! Reads a record's time from one of its fields.

mod local_times;
mod year_first;

use std::ops::Range;
use std::path::Path;
use std::sync::Once;

use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use rust_decimal::Decimal;

pub use self::local_times::LocalTimes;
pub(crate) use self::year_first::{LastMinute, usual_millis};
use self::year_first::{Scan, unquoted_utc_millis};
pub use self::year_first::{clock_millis, utc_millis};
use crate::batch::FieldColumn;
use crate::json::{Json, parse_int};
use crate::manifest::{self, FromManifest, Item, Setting, Table};
use crate::message::{excerpt, suggestion};
use crate::time::{Millis, RECORD_TIMES, Timestamp};
use crate::warn;

const NANOS_PER_MILLI: i64 = 1_000_000;
/// Each unit, in nanoseconds.
const UNITS: [(&str, i64); 5] =
    [("s", 1000 * NANOS_PER_MILLI), ("ms", NANOS_PER_MILLI), ("us", 1000), ("µs", 1000), ("ns", 1)];
/// As seconds these are the years 1973 to 2286. As milliseconds they are all in early 1970.
const LIKELY_SECONDS: Range<u64> = 100_000_000..10_000_000_000;
/// As milliseconds these are the years 1979 to 2286, and as nothing else are they likely.
const LIKELY_MILLIS: Range<i64> = 300_000_000_000..10_000_000_000_000;
/// Dates and times that are written as digits alone, by their length.
const COMPACT: [(usize, &str); 5] =
    [(8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S"), (17, "%Y%m%d%H%M%S%3f")];
/// The days from 1954 to 2064, as a spreadsheet counts them.
const SPREADSHEET_DAYS: Range<i128> = 20_000..60_000;
/// The zones that RFC 2822 gives an offset. Any other would be taken as UTC.
const MAIL_ZONES: [&str; 12] =
    ["UT", "UTC", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];

/// Forms that have one reading, since the month is a word. The first is that of web servers' logs.
const NAMED_MONTHS: [&str; 8] = [
    "%d/%b/%Y:%T %z",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%d %b %Y %T",
    "%d %b %Y %R",
    "%d %B %Y %R",
];

/// A time as its text alone gives it.
#[derive(Clone, Copy)]
struct Reading {
    time: Timestamp,
    /// If the clocks show it twice, how much later the second time is.
    repeats_after: Option<i64>,
}

impl From<Timestamp> for Reading {
    #[inline]
    fn from(time: Timestamp) -> Self {
        Self { time, repeats_after: None }
    }
}

/// How a time field is written.
#[derive(Clone, Debug, Default, PartialEq, Setting)]
pub struct TimeFormat {
    /// The unit of an epoch number. Default `ms`.
    #[setting(name = "unit", via = Unit)]
    nanos_per_unit: Option<i64>,
    /// A strptime pattern with a whole date.
    #[setting(name = "format")]
    pattern: Option<String>,
    /// The zone of text with no offset. Default UTC.
    #[setting(name = "timezone")]
    zone: Option<TimeZone>,
}

/// See [`TimeFormat::usual_forms`].
#[derive(Clone, Copy, Default)]
pub struct Usual {
    millis: bool,
    utc_text: bool,
    last_minute: LastMinute,
}

impl Usual {
    /// What [`TimeFormat::parse`] gives for a row's field, if that is typed and has one of these forms.
    #[inline(always)]
    pub fn parse(&mut self, column: FieldColumn<'_>, row: usize) -> Option<Timestamp> {
        let field = column.get(row);
        match field.int() {
            Some(time) => (self.millis && LIKELY_MILLIS.contains(&time)).then_some(time),
            None if self.utc_text
                && let Some(time) = field.millis() =>
            {
                Some(time)
            }
            None if self.utc_text && field.is_plain_text() => {
                let [_, text @ .., _] = column.text(row) else { return None };
                usual_millis(text, &mut self.last_minute)
            }
            None => None,
        }
    }
}

struct Unit(i64);

impl FromManifest for Unit {
    fn schema() -> manifest::Json {
        manifest::schema::words(&UNITS.map(|(name, _)| name))
    }

    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        manifest::choose(item, UNITS).map(Self)
    }
}

impl From<Unit> for i64 {
    fn from(Unit(nanos): Unit) -> Self {
        nanos
    }
}

/// The zone of a name such as `Europe/Berlin`, or of an offset such as `+05:30`.
pub fn parse_zone(name: &str) -> Option<TimeZone> {
    let fixed = || Offset::from_seconds(Scan(name.as_bytes()).offset()?).ok().map(TimeZone::fixed);
    TimeZone::get(name).ok().filter(|zone| zone.iana_name().is_some()).or_else(fixed)
}

/// The end of a message that suggests the zone which `name` misspells, if there is one.
pub fn nearest_zone(name: &str) -> String {
    suggestion(name, jiff::tz::db().available().map(|known| known.to_string()))
}

impl FromManifest for TimeZone {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let name = String::from_manifest(item, folder)?;
        parse_zone(&name).ok_or_else(|| {
            format!("{name:?} is no time zone such as \"Europe/Berlin\" or \"+05:30\"{}", nearest_zone(&name))
        })
    }
}

impl TimeFormat {
    /// Reports what is wrong with it in its table `time`.
    pub fn check(self, time: &Table<'_>) -> Option<Self> {
        if let Some(pattern) = &self.pattern {
            let sample =
                strtime::format(pattern, &jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC));
            if let Err(cause) =
                sample.map_err(|error| error.to_string()).and_then(|sample| self.by_pattern(pattern, &sample))
            {
                time.problem(
                    "format",
                    format!("expected a pattern with a whole date, such as \"%d/%m/%Y %H:%M\" ({cause})"),
                );
            } else if self.nanos_per_unit.is_some() {
                time.problem("unit", "it is for numbers, and `format` is for text; give one of them");
            }
        }
        Some(self)
    }

    /// The zone of text with no offset, if one was named.
    pub fn zone(&self) -> Option<&TimeZone> {
        self.zone.as_ref()
    }

    /// The forms that need no `unit` or `format`, in the same zone.
    pub fn usual(&self) -> Self {
        Self { zone: self.zone.clone(), ..Self::default() }
    }

    /// The time that a field's JSON text stands for, within [`RECORD_TIMES`], or why it is none.
    #[inline]
    pub fn parse(&mut self, field: &[u8]) -> Result<Timestamp, String> {
        self.read(field).map(|reading| reading.time)
    }

    /// Like [`TimeFormat::parse`], for the next record of an input that may be out of order by `jitter`.
    #[inline]
    pub(crate) fn parse_next(
        &self,
        field: &[u8],
        earlier: &mut LocalTimes,
        jitter: Millis,
    ) -> Result<Timestamp, String> {
        let Reading { time, repeats_after } = self.read(field)?;
        if self.zone.is_none() {
            return Ok(time);
        }
        let time = repeats_after.map_or(time, |shift| earlier.choose(time, shift, jitter));
        earlier.note(time);
        Ok(time)
    }

    /// Which of the commonest forms it reads with no regard to earlier times.
    pub fn usual_forms(&self) -> Usual {
        let utc_text = self.pattern.is_none() && self.zone.is_none();
        Usual {
            last_minute: LastMinute::default(),
            utc_text,
            millis: utc_text && self.nanos_per_unit.is_none_or(|nanos| nanos == NANOS_PER_MILLI),
        }
    }

    #[inline]
    fn read(&self, field: &[u8]) -> Result<Reading, String> {
        match parse_int(field).filter(|_| self.pattern.is_none()) {
            Some(count) => self.by_number(count.into()).map(Reading::from),
            None => self.read_other(field),
        }
    }

    fn read_other(&self, field: &[u8]) -> Result<Reading, String> {
        let reading = match (Json::parse(field), &self.pattern) {
            (Json::Text(text), None) => match Scan(text.as_bytes()).date_time() {
                Some((civil, offset)) => self.place(civil, offset),
                None => self.by_other_text(text.trim())?,
            },
            (Json::Int(_) | Json::Float(_), None) => self.by_other_text(&String::from_utf8_lossy(field))?,
            (Json::Text(text), Some(pattern)) => self.match_pattern(pattern, text.trim())?,
            (Json::Int(_) | Json::Float(_), Some(pattern)) => {
                self.match_pattern(pattern, &String::from_utf8_lossy(field))?
            }
            (Json::Null, _) => return Err("it is null".to_owned()),
            (Json::Bool(_) | Json::Nested(_), _) => return Err("it is neither text nor a number".to_owned()),
        };
        if RECORD_TIMES.contains(&reading.time) {
            Ok(reading)
        } else {
            Err("it is outside the years 0001 to 9999".to_owned())
        }
    }

    /// `count` is in the unit, or in milliseconds if there is none.
    #[inline]
    fn by_number(&self, count: i128) -> Result<Timestamp, String> {
        self.check_number(match self.nanos_per_unit {
            None | Some(NANOS_PER_MILLI) => count,
            Some(nanos) => count.saturating_mul(nanos.into()).div_euclid(NANOS_PER_MILLI.into()),
        })
    }

    #[inline]
    fn check_number(&self, millis: i128) -> Result<Timestamp, String> {
        match i64::try_from(millis) {
            Ok(time) if LIKELY_MILLIS.contains(&time) => Ok(time),
            _ => self.check_unlikely_number(millis),
        }
    }

    fn check_unlikely_number(&self, millis: i128) -> Result<Timestamp, String> {
        if let Some(pattern) = self.nanos_per_unit.is_none().then(|| compact_form(millis)).flatten() {
            return Err(format!(
                "it looks like a date; set `format` to {pattern:?} if it is one, or `unit` to what it counts"
            ));
        }
        let Some(time) = i64::try_from(millis).ok().filter(|time| RECORD_TIMES.contains(time)) else {
            return Err("it is outside the years 0001 to 9999; if it counts in another unit, set `unit` to \"s\", \"ms\", \
                        \"us\" or \"ns\""
                .to_owned());
        };
        if self.nanos_per_unit.is_none() && time.unsigned_abs() < LIKELY_SECONDS.end {
            if LIKELY_SECONDS.contains(&time.unsigned_abs()) {
                return Err(
                    "as milliseconds it would fall in early 1970; set `unit` to \"s\" if it counts seconds, \
                            or to \"ms\" if that is right"
                        .to_owned(),
                );
            }
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                warn!("the time {time} is taken as milliseconds, which is about 1 January 1970; `unit` or `format` in \
                     `time` says what it is");
            });
        }
        Ok(time)
    }

    #[cold]
    fn by_other_text(&self, text: &str) -> Result<Reading, String> {
        if let Ok(count) = Decimal::from_str_exact(text).or_else(|_| Decimal::from_scientific(text)) {
            let millis = count.checked_mul(Decimal::new(self.nanos_per_unit.unwrap_or(NANOS_PER_MILLI), 6));
            let millis = millis.map_or(i128::MAX, |millis| millis.floor().normalize().mantissa());
            if self.nanos_per_unit.is_none() && !count.fract().is_zero() && SPREADSHEET_DAYS.contains(&millis)
            {
                return Err(
                    "it looks like a spreadsheet's count of days; save the column as dates, or set `unit` \
                            to what it counts"
                        .to_owned(),
                );
            }
            return self.check_number(millis).map(Reading::from);
        }
        if let Some((civil, offset)) = Scan(text.as_bytes()).date_time() {
            return Ok(self.place(civil, offset));
        }
        if let Ok(time) = text.parse() {
            return Ok(millis_of(time).into());
        }
        if let Ok(zoned) = jiff::fmt::rfc2822::parse(text) {
            // A comment in brackets may follow the zone.
            let zone =
                text.split('(').next().and_then(|text| text.split_whitespace().last()).unwrap_or_default();
            if !zone.starts_with(['+', '-'])
                && !MAIL_ZONES.iter().any(|known| known.eq_ignore_ascii_case(zone))
            {
                let zone = excerpt(zone.as_bytes());
                return Err(format!(
                    "the zone {zone} is an abbreviation, which has no one offset; set `timezone`, and `format` to \
                     \"%a, %d %b %Y %T {zone}\""
                ));
            }
            return Ok(millis_of(zoned.timestamp()).into());
        }
        if let Some(time) = NAMED_MONTHS.iter().find_map(|pattern| self.by_pattern(pattern, text).ok()) {
            return Ok(time);
        }
        let leading_digits = text.bytes().take_while(u8::is_ascii_digit).count();
        Err(match text.as_bytes()[leading_digits..] {
            [mark @ (b'/' | b'.' | b'-'), b'0'..=b'9', ..] if matches!(leading_digits, 1 | 2) => {
                let mark = char::from(mark);
                format!("day and month are never guessed; set `format`, such as \"%d{mark}%m{mark}%Y %H:%M\" or \"%m{mark}%d{mark}%Y %H:%M\"")
            }
            _ => "it is not a valid time like 2024-03-01T09:30:00Z; for another form set `format`, such as \"%d %b %Y %H:%M\"".to_owned(),
        })
    }

    fn match_pattern(&self, pattern: &str, text: &str) -> Result<Reading, String> {
        self.by_pattern(pattern, text)
            .map_err(|cause| format!("it does not match the `format` {pattern:?}: {cause}"))
    }

    fn by_pattern(&self, pattern: &str, text: &str) -> Result<Reading, String> {
        let read = || -> Result<_, jiff::Error> {
            let parts = strtime::parse(pattern, text)?;
            if parts.year().is_some_and(|year| year < 1000 && !text.contains(&format!("{year:04}"))) {
                return Err(jiff::Error::from_args(format_args!(
                    "`%Y` is for years of four digits, and `%y` for two"
                )));
            }
            Ok(match (parts.timestamp(), parts.iana_time_zone()) {
                (Some(_), _) => millis_of(parts.to_timestamp()?).into(),
                (_, Some(_)) => millis_of(parts.to_zoned_datetime()?.timestamp()).into(),
                _ => self.place(parts.to_datetime()?, parts.offset().map(Offset::seconds)),
            })
        };
        read().map_err(|error| excerpt(error.to_string().as_bytes()))
    }

    /// The instant of a wall-clock time. One that a clock change repeats or skips has the earlier offset.
    #[inline]
    fn place(&self, civil: DateTime, offset_seconds: Option<i32>) -> Reading {
        let in_zone = |zone: &TimeZone| match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => {
                (offset.seconds(), None)
            }
            AmbiguousOffset::Fold { before, after } => {
                (before.seconds(), Some(i64::from(before.seconds() - after.seconds()) * 1000))
            }
        };
        let (offset_seconds, repeats_after) = offset_seconds
            .map(|given| (given, None))
            .or_else(|| self.zone.as_ref().map(in_zone))
            .unwrap_or_default();
        // The library's instants stop a day short of the end of 9999, and its dates do not.
        let days = civil.date().duration_since(Date::constant(1970, 1, 1)).as_secs();
        let seconds =
            i64::from(civil.hour()) * 3600 + i64::from(civil.minute()) * 60 + i64::from(civil.second());
        let time = (days + seconds - i64::from(offset_seconds)) * 1000 + i64::from(civil.millisecond());
        Reading { time, repeats_after }
    }
}

/// The pattern by which a number's digits are a date in the years 1900 to 2099, if there is one.
fn compact_form(number: i128) -> Option<&'static str> {
    let digits = (number >= 19_000_000).then(|| number.to_string())?;
    let (_, pattern) = COMPACT.iter().find(|(length, _)| *length == digits.len())?;
    let is_recent = digits.starts_with("19") || digits.starts_with("20");
    (is_recent && strtime::parse(pattern, &digits).and_then(|parts| parts.to_date()).is_ok())
        .then_some(pattern)
}

/// The nanoseconds since 1970 of text in RFC 3339, with its offset.
#[inline]
pub fn instant(text: &[u8]) -> Option<i128> {
    if text.len() < 20 || text[4] != b'-' || text[13] != b':' {
        return None;
    } else if let Some(millis) = unquoted_utc_millis(text, &mut LastMinute::default()) {
        return Some(i128::from(millis) * i128::from(NANOS_PER_MILLI));
    }
    let pieces = Pieces::parse(text).ok()?;
    let civil =
        pieces.date().to_datetime(pieces.time()?).duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
    Some((civil - pieces.to_numeric_offset()?.duration_since(Offset::UTC)).as_nanos())
}

/// Whether nanoseconds since 1970 lie within [`RECORD_TIMES`].
#[inline]
pub fn is_in_calendar(nanos: i128) -> bool {
    let [start, end] = [*RECORD_TIMES.start(), RECORD_TIMES.end() + 1].map(i128::from);
    (start * 1_000_000..end * 1_000_000).contains(&nanos)
}

/// The nanoseconds past the millisecond in text that starts with the digits of a second's fraction.
pub fn below_milli(fraction: &[u8]) -> i128 {
    let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit()).chain(std::iter::repeat(&b'0'));
    digits.skip(3).take(6).fold(0, |nanos, digit| nanos * 10 + i128::from(digit - b'0'))
}

fn millis_of(time: jiff::Timestamp) -> Timestamp {
    time.as_nanosecond().div_euclid(NANOS_PER_MILLI.into()) as i64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::rfc3339;

    #[test]
    fn rfc_3339_reads_as_the_library_reads_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let time = rng.i64(RECORD_TIMES.start() + 90_000_000..RECORD_TIMES.end() - 200_000_000);
            let instant =
                jiff::Timestamp::from_nanosecond(i128::from(time) * 1_000_000 + rng.i128(0..1_000_000))
                    .unwrap();
            let text = instant.display_with_offset(Offset::from_seconds(rng.i32(-48..56) * 900).unwrap());
            assert_eq!(TimeFormat::default().parse(format!("\"{text}\"").as_bytes()), Ok(time), "{text}");
        }
    }

    #[test]
    fn numbers_are_exact_and_round_down() {
        for (nanos, field, expected) in [
            (1_000_000_000, "1700000000.123", "2023-11-14T22:13:20.123Z"),
            (1_000_000_000, "1.7e9", "2023-11-14T22:13:20Z"),
            (1_000_000_000, "\"-0.0005\"", "1969-12-31T23:59:59.999Z"),
            (1000, "-1", "1969-12-31T23:59:59.999Z"),
            (1, "9223372036854775807", "2262-04-11T23:47:16.854Z"),
            (1, "18446744073709551615", "2554-07-21T23:34:33.709Z"),
        ] {
            let mut form = TimeFormat { nanos_per_unit: Some(nanos), ..TimeFormat::default() };
            assert_eq!(rfc3339(form.parse(field.as_bytes()).unwrap()), expected);
        }
    }

    #[test]
    fn what_is_nearly_a_time_is_refused() {
        for text in [
            "2024-02-30",
            "2024-01-01 25:00",
            "2024-01-01 10",
            "2024-01-01 10:00 PM",
            "2024-01-01T10:00:00+1",
            "2024-01-01 10:00 EST",
            "0000-01-01",
            "1e400",
            "",
        ] {
            assert!(TimeFormat::default().parse(format!("\"{text}\"").as_bytes()).is_err(), "{text}");
        }
    }
}
