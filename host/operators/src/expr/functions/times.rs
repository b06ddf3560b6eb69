//! Functions that make timestamps and durations, and read their parts.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use wasmill_core::manifest::{Document, Keys};
use wasmill_core::message::alternatives;
use wasmill_core::plan::TimeForms;
use wasmill_core::timestamp::{TimeFormat, parse_zone};

use super::{Function, Prepared, plain, prepared};
use crate::expr::fraction::Rounding;
use crate::expr::time::{self, HOUR, MILLISECOND, MINUTE, SECOND};
use crate::expr::value::Value::{self, Duration, Int, Null, Text, Timestamp};
use crate::expr::value::{Fault, Outcome};

/// As in CEL, all parts count from 0 but the year and `getDate`, and a week starts on Sunday.
pub const FUNCTIONS: &[Function] = &[
    prepared("timestamp", 1..=2, timestamp),
    plain("duration", 1..=1, duration),
    prepared(".getFullYear", 1..=2, |zone| part(zone, None, DateTime::year)),
    prepared(".getMonth", 1..=2, |zone| part(zone, None, |at| (at.month() - 1).into())),
    prepared(".getDate", 1..=2, |zone| part(zone, None, |at| at.day().into())),
    prepared(".getDayOfMonth", 1..=2, |zone| part(zone, None, |at| (at.day() - 1).into())),
    prepared(".getDayOfWeek", 1..=2, |zone| {
        part(zone, None, |at| at.weekday().to_sunday_zero_offset().into())
    }),
    prepared(".getDayOfYear", 1..=2, |zone| part(zone, None, |at| at.day_of_year() - 1)),
    prepared(".getHours", 1..=2, |zone| part(zone, Some(|nanos| nanos / HOUR), |at| at.hour().into())),
    prepared(".getMinutes", 1..=2, |zone| part(zone, Some(|nanos| nanos / MINUTE), |at| at.minute().into())),
    prepared(".getSeconds", 1..=2, |zone| part(zone, Some(|nanos| nanos / SECOND), |at| at.second().into())),
    prepared(".getMilliseconds", 1..=2, |zone| {
        part(zone, Some(|nanos| nanos / MILLISECOND), DateTime::millisecond)
    }),
];

/// The keys of a source's `time` that say how a time is written.
const FORM_KEYS: [&str; 3] = ["format", "timezone", "unit"];

/// `settings` is a zone, or an object with [`FORM_KEYS`].
fn timestamp(settings: &Value<'_>) -> Result<Prepared, Fault> {
    let settings = match settings {
        Null => Default::default(),
        Text(_) => [("timezone".into(), settings.clone())].into(),
        other => other.members()?,
    };
    let mut table = toml::Table::new();
    for (key, value) in &settings {
        if !FORM_KEYS.contains(&&**key) {
            return Err(format!("`timestamp` has no setting `{key}`{}", alternatives(key, &FORM_KEYS)).into());
        }
        table.insert(key.to_string(), value.text()?.into());
    }
    let form =
        read_form(&table).map_err(|problem| problem.to_string().lines().take(1).collect::<String>())?;
    let unit = table.get("unit").and_then(|name| time::unit(name.as_str()?));
    let has_pattern = table.contains_key("format");
    Ok(Box::new(move |args| {
        let count = match &args[0] {
            Timestamp(time) => return Ok(Timestamp(*time)),
            Text(text) => return Ok(Timestamp(time::parse_timestamp(text, &form)?)),
            other => other.number()?,
        };
        // CEL counts seconds where a source would ask for a unit. Eight digits may be a date.
        let magnitude = count.to_i128(Rounding::Down).map(i128::abs);
        let is_seconds =
            !has_pattern && matches!(magnitude, Some(..10_000_000 | 100_000_000..10_000_000_000));
        match unit.or(is_seconds.then_some(SECOND)) {
            Some(unit) => Value::of_timestamp(time::scaled(&count, unit)),
            None => {
                let millis = form.clone().parse(count.to_string().as_bytes());
                let millis = millis.map_err(|cause| format!("{count} is no timestamp: {cause}"))?;
                Ok(Timestamp(i128::from(millis) * MILLISECOND))
            }
        }
    }))
}

/// `timestamp` of the field `path`, which is written in the form of its records' `time`, or else in its zone.
pub fn timestamp_of_field(path: String, forms: Arc<OnceLock<TimeForms>>, usual: Prepared) -> Prepared {
    Box::new(move |args| {
        let Some(forms) = forms.get() else { return usual(args) };
        let own = forms.event_time.as_ref().filter(|(field, _)| *field == path).map(|(_, form)| form);
        match (&args[0], own) {
            (Text(text), _) => Ok(Timestamp(time::parse_timestamp(text, own.unwrap_or(&forms.others))?)),
            (count, Some(form)) if count.is_number() => {
                let millis = form.clone().parse(count.number()?.to_string().as_bytes())?;
                Ok(Timestamp(i128::from(millis) * MILLISECOND))
            }
            _ => usual(args),
        }
    })
}

/// Reads the settings as a source does.
fn read_form(settings: &toml::Table) -> anyhow::Result<TimeFormat> {
    let document = Document::parse(Path::new(""), &settings.to_string(), &[])?;
    let root = document.root();
    let form = TimeFormat::from_table(&root).check(&root).unwrap_or_default();
    drop(root);
    document.problems.check().map(|()| form)
}

fn duration<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    if let Duration(length) = args[0] {
        return Ok(Duration(length));
    }
    let text = args[0].text()?;
    let invalid = || format!("{text:?} is not a duration; write it like 250ms, 1.5s, 1h30m or 7d");
    Value::of_duration(Some(time::parse_duration(text).ok_or_else(invalid)?))
}

/// The zone that text names. Null stands for UTC.
pub fn zone_of(name: &Value<'_>) -> Result<TimeZone, Fault> {
    if name.is_null() {
        return Ok(TimeZone::UTC);
    }
    let name = name.text()?;
    parse_zone(name)
        .ok_or_else(|| format!("{name:?} is no time zone such as \"Europe/Berlin\" or \"+05:30\"").into())
}

fn on_clocks(time: i128, zone: &TimeZone) -> Result<(DateTime, Offset), Fault> {
    let offset = time::offset_at(time, zone);
    let civil =
        time::civil(time, offset).ok_or_else(|| "in that zone it is past the year 9999".to_owned())?;
    Ok((civil, offset))
}

fn part(
    zone: &Value<'_>,
    of_duration: Option<fn(i128) -> i128>,
    of_time: fn(DateTime) -> i16,
) -> Result<Prepared, Fault> {
    let zone = zone_of(zone)?;
    Ok(Box::new(move |args| match (args, of_duration) {
        ([Duration(length)], Some(part)) => Ok(Int(part(*length) as i64)),
        _ => Ok(Int(of_time(on_clocks(args[0].timestamp()?, &zone)?.0).into())),
    }))
}

/// A timestamp as text, by a pattern such as `%Y-%m-%d`.
pub fn format<'a>(time: i128, pattern: &str, zone: &TimeZone) -> Outcome<'a> {
    let (civil, offset) = on_clocks(time, zone)?;
    let mut parts = BrokenDownTime::from(civil);
    parts.set_offset(Some(offset));
    Ok(Value::of_text(parts.to_string(pattern).map_err(|error| format!("the pattern {pattern:?}: {error}"))?))
}
