//! The present time, the parts of a time, and steps along the calendar.

use jiff::civil::{Date, DateTime};
use wasmill_operators::expr::Value::Int;
use wasmill_operators::expr::time::{DAY, MILLISECOND, SECOND};
use wasmill_operators::expr::{Fault, Kernel, Outcome, Typed, Value};

use super::arithmetic::plus_months;
use super::rules::Param::{Any, Integer, Temporal, Text};
use super::rules::{Args, Ruling, expected, rewritten};
use super::{Function, Site, alias, kernel, plain, prepared};
use crate::scalar::values::number::wrapped;
use crate::scalar::values::time::{self, interval_of};
use crate::scalar::values::{fail, int};
use crate::scalar::{Expr, Kind, Type};

pub const FUNCTIONS: &[Function] = &[
    plain("CURRENT_TIMESTAMP, NOW, CURRENT_ROW_TIMESTAMP", |a| a.take(&[], Type::TimestampLtz(3)), now)
        .varying(),
    plain("PROCTIME", |a| a.take(&[], Type::TimestampLtz(3)), now).varying(),
    plain("LOCALTIMESTAMP", |a| a.take(&[], Type::Timestamp(3)), now).varying(),
    plain("CURRENT_TIME, LOCALTIME", |a| a.take(&[], Type::Time(0)), now).varying(),
    plain("CURRENT_DATE", |a| a.take(&[], Type::Date), now).varying(),
    prepared("EXTRACT", extracted_type, 0, extractor).typed(part_of_day),
    alias("YEAR", |a| extracted(a, "YEAR")),
    alias("QUARTER", |a| extracted(a, "QUARTER")),
    alias("MONTH", |a| extracted(a, "MONTH")),
    alias("WEEK", |a| extracted(a, "WEEK")),
    alias("DAYOFYEAR", |a| extracted(a, "DOY")),
    alias("DAYOFMONTH", |a| extracted(a, "DAY")),
    alias("DAYOFWEEK", |a| extracted(a, "DOW")),
    alias("HOUR", |a| extracted(a, "HOUR")),
    alias("MINUTE", |a| extracted(a, "MINUTE")),
    alias("SECOND", |a| extracted(a, "SECOND")),
    alias("TIMESTAMPADD", added),
    plain("TIMESTAMPDIFF", |a| difference_type(a).map(|_| Type::Int), difference),
    plain("(-)", difference_type, difference),
    alias("OVERLAPS", overlaps),
];

fn now<'a>(site: &Site, _: &[Value<'a>]) -> Outcome<'a> {
    let is_instant = matches!(site.ty, Type::TimestampLtz(_));
    time::of_nanos(if is_instant { time::now() } else { time::to_clock(time::now(), &site.zone) }, &site.ty)
}

fn extracted(args: &mut Args, unit: &str) -> Ruling {
    rewritten("EXTRACT", vec![Expr::text(unit), args.check(&[Any])?.remove(0)])
}

fn extracted_type(args: &mut Args) -> Ruling {
    let is_interval = args.get(1).is_some_and(|arg| arg.ty.is_interval());
    args.take(&[Text, if is_interval { Any } else { Temporal }], Type::BigInt)
}

fn extractor(site: Site, unit: &str) -> Result<Kernel, String> {
    if site.args[1].is_interval() {
        return interval_extractor(&site.args[1], unit);
    }
    let part: fn(DateTime) -> i64 = match unit {
        "MILLENNIUM" => |at| (i64::from(at.year()) + 999) / 1000,
        "CENTURY" => |at| (i64::from(at.year()) + 99) / 100,
        "DECADE" => |at| i64::from(at.year()) / 10,
        "YEAR" => |at| at.year().into(),
        "ISOYEAR" => |at| at.date().iso_week_date().year().into(),
        "QUARTER" => |at| (i64::from(at.month()) + 2) / 3,
        "MONTH" => |at| at.month().into(),
        "WEEK" => |at| at.date().iso_week_date().week().into(),
        "DAY" => |at| at.day().into(),
        "DOY" | "DAYOFYEAR" => |at| at.day_of_year().into(),
        "DOW" | "DAYOFWEEK" => |at| at.weekday().to_sunday_one_offset().into(),
        "ISODOW" => |at| at.weekday().to_monday_one_offset().into(),
        "HOUR" => |at| at.hour().into(),
        "MINUTE" => |at| at.minute().into(),
        "SECOND" => |at| at.second().into(),
        "MILLISECOND" => |at| at.millisecond().into(),
        "MICROSECOND" => |at| i64::from(at.subsec_nanosecond()) / 1000,
        "NANOSECOND" => |at| at.subsec_nanosecond().into(),
        "EPOCH" => |at| (time::of_civil(at) / SECOND) as i64,
        _ => return Err(format!("{unit} is no part of a time")),
    };
    Ok(kernel(move |values| Ok(Int(part(time::civil(time::clock(&values[1], &site.args[1], &site.zone)?)?)))))
}

fn part_of_day(site: &Site) -> Option<Typed> {
    let (unit, count) = match site.keyword(0) {
        "HOUR" => (3_600_000, 24),
        "MINUTE" => (60_000, 60),
        "SECOND" => (1000, 60),
        _ => return None,
    };
    site.is_clock(1).then_some(Typed::TimePart(unit, count))
}

fn interval_extractor(ty: &Type, unit: &str) -> Result<Kernel, String> {
    let known = interval_of(if unit == "EPOCH" { "SECOND" } else { unit }).filter(|(_, of)| of == ty);
    let (length, _) = known.ok_or_else(|| format!("{unit} is no part of an {ty}"))?;
    let limit = match unit {
        "MONTH" => 12,
        "HOUR" => 24,
        "MINUTE" | "SECOND" => 60,
        "MILLISECOND" => 1000,
        _ => i64::MAX,
    };
    Ok(kernel(move |values| Ok(Int(int(&values[1])? / length % limit))))
}

fn unit_at(args: &Args, index: usize) -> Ruling<(i64, Type)> {
    let unit = args.keyword(index);
    Ok(interval_of(&unit).ok_or_else(|| format!("the unit `{unit}` is not supported here"))?)
}

/// The rule of `FLOOR(t TO unit)` and `CEIL(t TO unit)`.
pub fn truncated_type(args: &mut Args) -> Ruling {
    let ty = args.keep(&[Temporal, Text])?;
    unit_at(args, 1).map(|_| ty)
}

/// As in Flink, a week starts on Sunday, and the time of day has no bearing on a unit longer than a day.
pub fn truncated<'a>(site: &Site, value: &Value<'a>, unit: &str, is_up: bool) -> Outcome<'a> {
    let clock = time::clock(value, &site.ty, &site.zone)?;
    let day = clock - clock.rem_euclid(DAY);
    let rounded = match interval_of(unit).ok_or(Fault::Mismatch)? {
        (months, Type::Months) => {
            let at = time::civil(clock)?;
            // A century starts with its year 1, and a decade with its year 0.
            let origin = if months > 120 { 12 } else { 0 };
            let count =
                (i64::from(at.year()) * 12 + i64::from(at.month()) - 1 - origin) / months * months + origin;
            let start = time::of_civil(
                Date::new((count / 12) as i16, (count % 12 + 1) as i8, 1).map_err(|_| Fault::Mismatch)?,
            );
            if is_up && start < day { plus_months(start, months)? } else { start }
        }
        (millis, _) => {
            let length = i128::from(millis) * MILLISECOND;
            let (from, origin) =
                if length > DAY { (day, 3 * DAY) } else { (clock - clock.rem_euclid(MILLISECOND), 0) };
            let start = from - (from - origin).rem_euclid(length);
            if is_up && start < from { start + length } else { start }
        }
    };
    time::of_clock(rounded, &site.ty, &site.zone)
}

fn added(args: &mut Args) -> Ruling {
    let (length, interval) = unit_at(args.check(&[Text, Integer, Temporal])?, 0)?;
    let is_short = interval == Type::Millis && i128::from(length) * MILLISECOND < DAY;
    match args.ty(2) {
        Type::Date if is_short => args.cast(2, &Type::Timestamp(6))?,
        Type::Timestamp(..3) if is_short && length == 1 => args.cast(2, &Type::Timestamp(3))?,
        _ => {}
    }
    let unit = Expr::interval(length, interval.clone());
    let (time, product) = (args.remove(2), Expr::call("*", vec![args.remove(1), unit])?);
    // A constant step is a literal, as one that is written as an INTERVAL is.
    rewritten("+", vec![time, product.as_i64().map_or(product, |length| Expr::interval(length, interval))])
}

/// Gives the type of an interval of the unit.
fn difference_type(args: &mut Args) -> Ruling {
    let (_, interval) = unit_at(args.check(&[Text, Temporal, Temporal])?, 0)?;
    args.unify(1..3).map(|_| interval)
}

/// The whole units from the second argument to the third.
fn difference<'a>(site: &Site, values: &[Value<'a>]) -> Outcome<'a> {
    let (from, to) = (time::nanos(&values[1], &site.args[1])?, time::nanos(&values[2], &site.args[2])?);
    let count = match interval_of(values[0].text()?) {
        Some((length, Type::Months)) => months_between(from, to)? / length,
        Some((length, _)) => (to.div_euclid(MILLISECOND) - from.div_euclid(MILLISECOND)) as i64 / length,
        None => return fail("it has no unit"),
    };
    Ok(Int(wrapped(count, &site.ty)))
}

/// As in Flink, the dates decide, less a month if they are whole months apart and `to` is earlier in its day.
fn months_between(from: i128, to: i128) -> Result<i64, Fault> {
    let [first, last] = [from, to].map(|nanos| nanos - nanos.rem_euclid(DAY));
    let months = if first <= last { whole_months(first, last)? } else { -whole_months(last, first)? };
    Ok(months - i64::from(plus_months(first, months)? == last && to - last < from - first))
}

fn whole_months(earlier: i128, later: i128) -> Result<i64, Fault> {
    let month = |nanos| time::civil(nanos).map(|at| i64::from(at.year()) * 12 + i64::from(at.month()));
    let months = month(later)? - month(earlier)?;
    Ok(months - i64::from(plus_months(earlier, months)? > later))
}

/// A period is a start with an end or a length. It includes both its ends, which may be in either order.
fn overlaps(args: &mut Args) -> Ruling {
    let ends = |period: &Expr| match &period.kind {
        Kind::Call("ROW", parts) if parts.len() == 2 && parts[0].ty.is_temporal() => {
            period.repeated()?;
            let end =
                if parts[1].ty.is_interval() { Expr::call("+", parts.clone())? } else { parts[1].clone() };
            let both = vec![parts[0].clone(), end];
            Ok((Expr::call("LEAST", both.clone())?, Expr::call("GREATEST", both)?))
        }
        _ => expected("two periods, as in `(start, end) OVERLAPS (start, length)`"),
    };
    args.check(&[Any, Any])?;
    let ((start, end), (other_start, other_end)) = (ends(&args[0])?, ends(&args[1])?);
    rewritten(
        "AND",
        vec![Expr::call("<=", vec![start, other_end])?, Expr::call("<=", vec![other_start, end])?],
    )
}
