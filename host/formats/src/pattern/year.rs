//! Finds the year of a classic syslog line, which has none: the latest that does not put it in the future.
//!
//! Times are counted in hours of a calendar whose months all have 31 days, which is enough to order them.

use std::collections::BTreeSet;

use jiff::tz::Offset;
use wasmill_core::clock::{Clock, SystemClock};

const MONTH: i64 = 31 * 24;
const YEAR: i64 = 12 * MONTH;
/// The zone of the log is not known here, and none is further ahead of UTC than this.
const FURTHEST_ZONE: Offset = Offset::constant(14);

/// The newest time that an input has had. Checkpoints store it.
pub type Newest = Option<i64>;

/// 1 for `Jan`.
pub fn month_number(name: &str) -> Option<i8> {
    let names = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
    names.iter().position(|known| *known == name).map(|index| index as i8 + 1)
}

/// An hour of some year.
#[derive(Clone, Copy, Debug)]
pub struct Date {
    pub month: i8,
    pub day: i8,
    hour: i8,
}

impl Date {
    /// Reads `Oct  1 13:55:36`, and also returns the time of day as it is written.
    pub fn parse(text: &str) -> Option<(Self, &str)> {
        let mut words = text.split_ascii_whitespace();
        let month = month_number(words.next()?)?;
        let day = words.next()?.parse().ok()?;
        let clock = words.next()?;
        let date = Self { month, day, hour: clock.get(..2)?.parse().ok()? };
        (date.is_in(2000) && date.hour < 24).then_some((date, clock))
    }

    fn is_in(self, year: i64) -> bool {
        jiff::civil::Date::new(year as i16, self.month, self.day).is_ok()
    }

    fn hours(self) -> i64 {
        i64::from(self.month - 1) * MONTH + i64::from(self.day - 1) * 24 + i64::from(self.hour)
    }
}

/// The latest time that any clock on earth shows.
fn now() -> i64 {
    let instant = jiff::Timestamp::from_millisecond(SystemClock::default().now()).unwrap_or_default();
    let now = FURTHEST_ZONE.to_datetime(instant);
    i64::from(now.year()) * YEAR + Date { month: now.month(), day: now.day(), hour: now.hour() }.hours()
}

/// The hours of the year that a sample has.
#[derive(Default)]
pub struct Dates(BTreeSet<i64>);

impl Dates {
    pub fn add(&mut self, date: Date) {
        self.0.insert(date.hours());
    }

    /// The latest time that a line may have, if there are lines. It is unbounded, unless the lines run on
    /// through today's date: they are then from an earlier year, and must all stay in it.
    pub fn horizon(&self) -> Option<i64> {
        (!self.0.is_empty()).then(|| self.horizon_at(now()))
    }

    fn horizon_at(&self, now: i64) -> i64 {
        let year = now / YEAR;
        let all = (year - 1..=year + 1).flat_map(|year| self.0.iter().map(move |hours| year * YEAR + hours));
        let times: Vec<_> = all.filter(|time| (now - YEAR..now + YEAR).contains(time)).collect();
        let pause = times.windows(2).rfind(|pair| pair[0] <= now && pair[1] - pair[0] > MONTH);
        // Half a month leaves room for lines that the sample lacks.
        pause.filter(|pair| pair[1] <= now).map_or(i64::MAX, |pair| pair[1] - MONTH / 2)
    }
}

/// Gives the lines of one input their years.
pub struct Calendar<'a> {
    /// `None` until the source's horizon is settled.
    latest: Option<i64>,
    newest: &'a mut Newest,
}

impl<'a> Calendar<'a> {
    pub fn new(horizon: Option<i64>, newest: &'a mut Newest) -> Self {
        Self { latest: horizon.map(|horizon| horizon.min(now())), newest }
    }

    /// The year of the next line. A line never leaps a year ahead of those before it, so the answer is
    /// the same whenever the input is resumed.
    pub fn year(&mut self, date: Date) -> Option<i64> {
        let latest = self.latest?.min(self.newest.map_or(i64::MAX, |newest| newest + YEAR - MONTH));
        let year = (0..=(latest - date.hours()) / YEAR).rev().find(|&year| date.is_in(year))?;
        // A leap day says nothing of how old the other lines are.
        *self.newest =
            (*self.newest).max(Some(year * YEAR + date.hours()).filter(|time| latest - time < YEAR));
        Some(year)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn date(day: &str) -> Date {
        Date::parse(&format!("{day} 12:00:00")).unwrap().0
    }

    fn years(days: &[&str], (year, today): (i64, &str), newest: &mut Newest) -> Vec<i64> {
        let now = year * YEAR + date(today).hours();
        let mut dates = Dates::default();
        days.iter().for_each(|day| dates.add(date(day)));
        let mut calendar = Calendar { latest: Some(dates.horizon_at(now).min(now)), newest };
        days.iter().map(|day| calendar.year(date(day)).unwrap()).collect()
    }

    #[test]
    fn lines_are_in_the_past_and_stay_together() {
        let new_year = ["Dec 30", "Dec 31", "Jan  1", "Jan  5"];
        for (today, expected) in [
            ((2025, "Jan  5"), [2024, 2024, 2025, 2025]),
            ((2025, "Aug  1"), [2024, 2024, 2025, 2025]),
            ((2025, "Dec 29"), [2024, 2024, 2025, 2025]),
            ((2025, "Dec 31"), [2024, 2024, 2025, 2025]),
            ((2026, "Jan  2"), [2024, 2024, 2025, 2025]),
            ((2026, "Jan  6"), [2025, 2025, 2026, 2026]),
        ] {
            assert_eq!(years(&new_year, today, &mut None), expected, "{today:?}");
        }
        assert_eq!(years(&["Feb 29", "Jun  1"], (2026, "Jul  1"), &mut None), [2024, 2026]);
    }

    #[test]
    fn an_input_that_is_resumed_after_its_anniversary_keeps_its_year() {
        let mut newest = None;
        assert_eq!(years(&["Mar  3"], (2025, "Mar  1"), &mut newest), [2024]);
        assert_eq!(years(&["Mar  4"], (2025, "Mar  9"), &mut newest), [2024]);
    }
}
