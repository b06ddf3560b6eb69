//! Between instants and what a time zone's clocks read, for any year.

use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::time::Timestamp;

pub const HOUR: i64 = 3_600_000;
pub const DAY: i64 = 24 * HOUR;
/// The calendar repeats after 400 years.
const CYCLE: i64 = 146_097 * DAY;
const CYCLE_MONTHS: i64 = 4800;
/// The mean length of a month.
pub const MONTH: i64 = CYCLE / CYCLE_MONTHS;

/// The start of a month, counted from January 1970, on a clock that keeps UTC.
pub fn month_start(month: i64) -> Timestamp {
    let in_cycle = month.rem_euclid(CYCLE_MONTHS);
    let first = Date::new(1970 + (in_cycle / 12) as i16, 1 + (in_cycle % 12) as i8, 1).unwrap_or_default();
    first.duration_since(Date::constant(1970, 1, 1)).as_millis() as i64
        + month.div_euclid(CYCLE_MONTHS) * CYCLE
}

/// The first instant at which the zone's clocks read `local` or later. It never falls as `local` rises.
pub fn first_instant(zone: &TimeZone, local: i64) -> Timestamp {
    // Date libraries end at the year 9999. No zone had changes 400 years before 1970, and 400 years
    // after it each follows a yearly rule, so the years beyond can stand on those within.
    let shift = local.div_euclid(CYCLE) - local.div_euclid(CYCLE).clamp(-2, 1);
    let within = local - shift * CYCLE;
    let instant = |millis| jiff::Timestamp::from_millisecond(millis).unwrap_or_default();
    let under = |offset: Offset| within - i64::from(offset.seconds()) * 1000;
    let first = match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(instant(within))).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
            under(offset)
        }
        // The clocks skipped this reading, so it is the moment of the jump.
        AmbiguousOffset::Gap { before, after } => {
            let jump = zone.following(instant(under(after) - 1000)).next();
            jump.map_or(under(before), |jump| jump.timestamp().as_millisecond())
        }
    };
    first + shift * CYCLE
}

/// How far the zone's clocks were ahead of UTC at the start of 2020.
pub fn usual_offset(zone: &TimeZone) -> i64 {
    i64::from(zone.to_offset(jiff::Timestamp::constant(1_577_836_800, 0)).seconds()) * 1000
}
