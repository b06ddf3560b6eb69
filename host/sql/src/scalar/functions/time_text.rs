//! Times to and from text and counts of seconds.

use jiff::tz::TimeZone;
use wasmill_core::timestamp::{nearest_zone, parse_zone};
use wasmill_operators::expr::Value::{Int, Null};
use wasmill_operators::expr::time::SECOND;
use wasmill_operators::expr::{Fault, Kernel, Number, Outcome, Rounding, Typed, Value};

use super::rules::Param::{self, Integer, Numeric, Optional, Temporal, Text};
use super::rules::{Args, Refusal, Ruling, rewritten};
use super::time_pattern::{Pattern, Style};
use super::{Function, Site, kernel, plain, prepared};
use crate::scalar::values::{int, number, time};
use crate::scalar::{Expr, Type};

const USUAL: &str = "yyyy-MM-dd HH:mm:ss";

pub const FUNCTIONS: &[Function] = &[
    prepared("DATE_FORMAT", formatted_type, 1, date_format).typed(typed_format),
    prepared("TO_DATE", date_type, 1, to_date),
    prepared("TO_TIMESTAMP", |a| with_pattern(a, &[Text, Text], Type::Timestamp(3)), 1, to_timestamp),
    prepared("TO_TIMESTAMP_LTZ", instant_type, 1, to_timestamp),
    plain("$FROM_EPOCH", epoch_type, from_epoch),
    plain("$NOW_IN_SECONDS", |_| Ok(Type::BigInt), |_, _| Ok(Int((time::now() / SECOND) as i64))).varying(),
    prepared("UNIX_TIMESTAMP", seconds_type, 1, unix_timestamp),
    prepared("FROM_UNIXTIME", |a| with_pattern(a, &[Numeric, Text], Type::STRING), 1, from_unixtime),
    prepared("CONVERT_TZ", |a| a.take(&[Text, Text, Text], Type::STRING), 1, convert_zone),
];

/// The rule of a function whose second argument is a pattern that may be left out.
fn with_pattern(args: &mut Args, params: &[Param], ty: Type) -> Ruling {
    if args.len() == 1 {
        args.push(Expr::text(USUAL));
    }
    args.take(params, ty)
}

/// A zone by one of Java's names, such as `Asia/Tokyo`, `GMT-08:00` or `UTC+8`.
fn zone(name: &str) -> Result<TimeZone, String> {
    let offset =
        name.strip_prefix("GMT").or(name.strip_prefix("UTC")).filter(|offset| offset.starts_with(['+', '-']));
    let spelling = offset.map_or(name.to_owned(), |offset| {
        let (hours, minutes) = offset[1..].split_once(':').unwrap_or((&offset[1..], "00"));
        if hours.len() > 2 { offset.to_owned() } else { format!("{}{hours:0>2}:{minutes}", &offset[..1]) }
    });
    parse_zone(&spelling).ok_or_else(|| format!("'{name}' is no time zone{}", nearest_zone(name)))
}

fn formatted_type(args: &mut Args) -> Ruling {
    let is_text = args.first().is_some_and(|arg| arg.ty.is_text());
    args.take(&[if is_text { Text } else { Temporal }, Text], Type::STRING)
}

fn date_format(site: Site, pattern: &str) -> Result<Kernel, String> {
    if site.args[0].is_text() {
        return reformat(TimeZone::UTC, Pattern::new(pattern, Style::Lenient)?, |_| Ok(TimeZone::UTC));
    }
    let pattern = Pattern::new(pattern, Style::Strict)?;
    let zone = if matches!(site.args[0], Type::TimestampLtz(_)) { site.zone } else { TimeZone::UTC };
    Ok(kernel(move |values| pattern.format(time::nanos(&values[0], &site.args[0])?, &zone)))
}

fn typed_format(site: &Site) -> Option<Typed> {
    let pattern = site.keywords[1].as_deref().filter(|_| site.is_clock(0))?;
    Pattern::new(pattern, Style::Strict).ok()?.as_digits().map(Typed::TimePattern)
}

fn convert_zone(_: Site, from: &str) -> Result<Kernel, String> {
    reformat(zone(from)?, Pattern::new(USUAL, Style::Lenient)?, |values| Ok(zone(values[2].text()?)?))
}

/// The kernel that reads text of the usual form in one zone, and writes it in another.
fn reformat(
    from: TimeZone,
    pattern: Pattern,
    to: fn(&[Value<'_>]) -> Result<TimeZone, Fault>,
) -> Result<Kernel, String> {
    let usual = Pattern::new(USUAL, Style::Lenient)?;
    Ok(kernel(move |values| match usual.instant(values[0].text()?, &from) {
        Some(instant) => pattern.format(instant, &to(values)?),
        None => Ok(Null),
    }))
}

fn date_type(args: &mut Args) -> Ruling {
    if args.check(&[Text, Optional(&Text)])?.len() == 1 {
        return Err(Refusal::Rewritten(args.remove(0).try_cast(&Type::Date)?));
    }
    Ok(Type::Date)
}

fn to_date(site: Site, pattern: &str) -> Result<Kernel, String> {
    let pattern = Pattern::new(pattern, Style::Lenient)?;
    Ok(kernel(move |values| Ok(or_null(pattern.instant(values[0].text()?, &TimeZone::UTC), &site.ty))))
}

fn or_null<'a>(nanos: Option<i128>, ty: &Type) -> Value<'a> {
    nanos.and_then(|nanos| time::of_nanos(nanos, ty).ok()).unwrap_or(Null)
}

/// As in Flink, an offset in the text is ignored, and text of the usual form is taken whatever the pattern.
fn to_timestamp(site: Site, pattern: &str) -> Result<Kernel, String> {
    let pattern = Pattern::new(pattern, Style::Strict)?;
    Ok(kernel(move |values| {
        let text = values[0].text()?;
        let clock = pattern.parse(text).map(|(clock, _)| clock).or_else(|| time::parse_sql_timestamp(text));
        let zone = values.get(2).map_or(Ok(TimeZone::UTC), |name| Ok::<_, Fault>(zone(name.text()?)?))?;
        Ok(or_null(clock.and_then(|clock| time::to_instant(clock, &zone).ok()), &site.ty))
    }))
}

fn instant_type(args: &mut Args) -> Ruling {
    if args.first().is_some_and(|arg| arg.ty.is_numeric()) {
        return rewritten("$FROM_EPOCH", std::mem::take(args.check(&[Numeric, Optional(&Integer)])?));
    }
    let digits = args.keyword(1).bytes().rev().take_while(|&letter| letter == b'S').count().clamp(3, 9);
    with_pattern(args, &[Text, Text, Optional(&Text)], Type::TimestampLtz(digits as u8))
}

fn epoch_type(args: &mut Args) -> Ruling {
    Ok(Type::TimestampLtz(args.get(1).and_then(Expr::as_i64).unwrap_or(3).clamp(3, 9) as u8))
}

/// The second argument is the digits of a second that the count has. As in Flink, a decimal loses its fraction.
fn from_epoch<'a>(site: &Site, values: &[Value<'a>]) -> Outcome<'a> {
    let digits @ 0..=9 = values.get(1).map_or(Ok(3), int)? else {
        return Err("the precision of TO_TIMESTAMP_LTZ must be from 0 to 9".to_owned().into());
    };
    let unit = 10_i64.pow(9 - digits as u32);
    let count = match &values[0] {
        &Int(count) => return Ok(or_null(Some(i128::from(count) * i128::from(unit)), &site.ty)),
        float if site.args[0].is_float() => Number::from_f64(number::widened(float, &site.args[0])?),
        decimal => Some(decimal.number()?.rounded(0, Rounding::Down)),
    };
    let nanos = count.and_then(|count| count.times(&unit.into()).to_i128(Rounding::Down));
    Ok(or_null(nanos.filter(|&nanos| wasmill_core::timestamp::is_in_calendar(nanos)), &site.ty))
}

fn seconds_type(args: &mut Args) -> Ruling {
    if args.is_empty() {
        return rewritten("$NOW_IN_SECONDS", Vec::new());
    }
    with_pattern(args, &[Text, Text], Type::BigInt)
}

/// As in Flink, text that does not match gives the least `BIGINT`.
fn unix_timestamp(site: Site, pattern: &str) -> Result<Kernel, String> {
    let pattern = Pattern::new(pattern, Style::Lenient)?;
    Ok(kernel(move |values| {
        Ok(Int(pattern
            .instant(values[0].text()?, &site.zone)
            .map_or(i64::MIN, |nanos| (nanos / SECOND) as i64)))
    }))
}

fn from_unixtime(site: Site, pattern: &str) -> Result<Kernel, String> {
    let pattern = Pattern::new(pattern, Style::Lenient)?;
    Ok(kernel(move |values| {
        pattern.format(i128::from(number::widened(&values[0], &site.args[0])? as i64) * SECOND, &site.zone)
    }))
}
