//! Between instants and what a time zone's clocks read, for any year.

use jiff::civil::Date;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use wasmill_core::time::Timestamp;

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

/// A time that date libraries can reckon with and that stands in for `time`, and how far before it that is.
///
/// They end at the year 9999. No zone had changes 400 years before 1970, and 400 years after it each
/// follows a yearly rule, so the years beyond can stand on those within.
fn within_range(time: i64) -> (i64, i64) {
    let shift = (time.div_euclid(CYCLE) - time.div_euclid(CYCLE).clamp(-2, 1)) * CYCLE;
    (time - shift, shift)
}

fn instant(millis: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default()
}

/// How far the zone's clocks are ahead of UTC at `time`.
pub fn offset_at(zone: &TimeZone, time: Timestamp) -> i64 {
    i64::from(zone.to_offset(instant(within_range(time).0.div_euclid(1000) * 1000)).seconds()) * 1000
}

/// The first instant at which the zone's clocks read `local` or later. It never falls as `local` rises.
pub fn first_instant(zone: &TimeZone, local: i64) -> Timestamp {
    let (within, shift) = within_range(local);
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
    first + shift
}

/// Keeps steps of an hour or less on a zone's clocks. A change of the clocks by whole steps moves
/// nothing, so an hour that comes twice is two windows. Only what is left of a change does.
#[derive(Clone, Debug)]
pub struct Alignment {
    pub zone: TimeZone,
    step: i64,
    /// The offset at the start of 2020, under which windows are numbered. Stored state depends on it.
    pub usual_offset: i64,
    /// From here on no step moves.
    pub steady_from: Timestamp,
}

impl Alignment {
    pub fn new(zone: TimeZone, step: i64) -> Self {
        let usual_offset = offset_at(&zone, month_start(50 * 12));
        let mut alignment = Self { zone, step, usual_offset, steady_from: Timestamp::MAX };
        // By 2100 each zone follows a yearly rule.
        let [winter, summer] = [130 * 12, 130 * 12 + 6].map(month_start);
        if [winter, summer].map(|time| alignment.drift(time)) == [0; 2] {
            let mut changes =
                alignment.zone.preceding(instant(winter)).map(|it| it.timestamp().as_millisecond());
            let last = changes.find(|change| alignment.drift(change - 1000) != 0);
            alignment.steady_from = last.map_or(Timestamp::MIN, |last| last + 3 * HOUR);
        }
        alignment
    }

    /// How much earlier than under the usual offset the steps come at `time`.
    fn drift(&self, time: Timestamp) -> i64 {
        (offset_at(&self.zone, time) - self.usual_offset) % self.step
    }

    /// The instant of what the usual offset would put at `usual`. It never falls as `usual` rises.
    pub fn place(&self, usual: Timestamp) -> Timestamp {
        if usual >= self.steady_from {
            return usual;
        }
        let (usual, shift) = within_range(usual);
        let mut from = (usual - self.step).div_euclid(1000) * 1000;
        loop {
            let first = from.max(usual - self.drift(from));
            match self.zone.following(instant(from)).next().map(|change| change.timestamp().as_millisecond())
            {
                Some(change) if change <= first => from = change,
                _ => return first + shift,
            }
        }
    }
}
