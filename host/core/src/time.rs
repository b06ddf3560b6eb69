//! Timestamps and durations, both in milliseconds.

use serde::{Deserialize, Serialize};

/// Milliseconds since 1970-01-01T00:00:00Z.
pub type Timestamp = i64;

/// The time of a record that has none, and the watermark before any record.
pub const NO_TIME: Timestamp = i64::MIN;
/// The watermark at the end of input.
pub const END_OF_TIME: Timestamp = i64::MAX;

/// A record's time lies in the years 0001 to 9999, so adding a few [`Millis`] cannot overflow.
pub const RECORD_TIMES: std::ops::RangeInclusive<Timestamp> = -62_135_596_800_000..=253_402_300_799_999;

/// The earliest time of a record that is not late at `watermark`.
pub fn first_after(watermark: Timestamp) -> Timestamp {
    watermark.saturating_add(1).max(*RECORD_TIMES.start())
}

/// Whether any length of time can be added to it without overflow. A guest's timer may be further out.
#[inline]
pub fn is_usable(time: Timestamp) -> bool {
    time.unsigned_abs() < 1 << 56
}

/// `time`, or why its record is a bad one for an operator that reckons with it.
#[inline]
pub fn usable(time: Timestamp) -> Result<Timestamp, String> {
    if is_usable(time) { Ok(time) } else { Err("its time is too far from the present".to_owned()) }
}

const DAY: i64 = 86_400_000;
const UNITS: [(&str, i64); 5] = [("d", DAY), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];

/// The clock that a timer or an expiry follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TimeDomain {
    /// The watermark.
    Event,
    /// The wall clock.
    Processing,
}

/// A signed duration of at most 10,000 years.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millis(pub i64);

impl Millis {
    const LONGEST: i64 = 3_660_000 * DAY;

    /// Cut to its largest unit, or from a minute up to its two largest, for people to read.
    pub fn rounded(self) -> Self {
        let largest = UNITS.iter().position(|(_, scale)| self.0.abs() >= *scale).unwrap_or(UNITS.len() - 1);
        let (_, scale) = UNITS[if self.0.abs() >= 60_000 { largest + 1 } else { largest }];
        Self(self.0 - self.0 % scale)
    }

    /// The same length of time, with a negative one taken as zero.
    pub fn to_std(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.max(0).unsigned_abs())
    }
}

impl std::str::FromStr for Millis {
    type Err = String;

    /// Reads `250ms`, `-5s` or `1h30m`.
    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a duration; write it like 250ms, 10s, 30m, 1h or 7d");
        let (sign, mut rest) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let mut total: i64 = 0;
        loop {
            let (digits, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).ok_or_else(invalid)?);
            let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
            let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit.trim()).ok_or_else(invalid)?;
            let count: i64 = digits.parse().map_err(|_| invalid())?;
            total = total.saturating_add(count.saturating_mul(*scale));
            if total > Self::LONGEST {
                return Err(format!("{text:?} is longer than 10,000 years"));
            }
            if tail.is_empty() {
                return Ok(Self(sign * total));
            }
            rest = tail;
        }
    }
}

impl std::fmt::Display for Millis {
    /// Writes the form that `from_str` reads, with the largest units first.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            0 => return f.write_str("0s"),
            ..0 => f.write_str("-")?,
            _ => {}
        }
        let mut rest = self.0.unsigned_abs();
        for (name, scale) in UNITS.map(|(name, scale)| (name, scale.unsigned_abs())) {
            if rest >= scale {
                write!(f, "{}{name}", rest / scale)?;
                rest %= scale;
            }
        }
        Ok(())
    }
}

/// Appends `time` in RFC 3339, in UTC, with a fraction only where it has one.
///
/// A window around the year 9999 ends past what date libraries represent, so the date is worked out
/// within its 400-year cycle, in which the calendar repeats.
pub fn write_rfc3339(time: Timestamp, out: &mut Vec<u8>) {
    const CYCLE: i64 = 146_097 * DAY;
    let in_cycle = jiff::Timestamp::from_millisecond(time.rem_euclid(CYCLE)).unwrap_or_default();
    let civil = jiff::tz::Offset::UTC.to_datetime(in_cycle);
    let year = i64::from(civil.year()) + 400 * time.div_euclid(CYCLE);
    let pair = |n: i64| [n as u32 / 10 % 10, n as u32 % 10].map(|digit| b'0' + digit as u8);
    if (0..=9999).contains(&year) {
        out.extend_from_slice([pair(year / 100), pair(year)].as_flattened());
    } else {
        out.extend(format!("{year:+07}").bytes());
    }
    let mut text = *b"-00-00T00:00:00.000Z";
    let parts = [civil.month(), civil.day(), civil.hour(), civil.minute(), civil.second()];
    for (at, part) in (1..).step_by(3).zip(parts) {
        text[at..at + 2].copy_from_slice(&pair(part.into()));
    }
    let fraction = i64::from(civil.millisecond());
    if fraction == 0 {
        text[15] = b'Z';
        out.extend_from_slice(&text[..16]);
    } else {
        text[16] = pair(fraction / 100)[1];
        text[17..19].copy_from_slice(&pair(fraction));
        out.extend_from_slice(&text);
    }
}

/// `time` as [`write_rfc3339`] writes it.
pub fn rfc3339(time: Timestamp) -> String {
    let mut text = Vec::new();
    write_rfc3339(time, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_trip() {
        for (text, millis) in
            [("250ms", 250), ("-5s", -5000), ("1h30m", 5_400_000), ("7d", 7 * DAY), ("0s", 0)]
        {
            assert_eq!(text.parse(), Ok(Millis(millis)));
            assert_eq!(Millis(millis).to_string(), text);
        }
    }

    #[test]
    fn other_text_is_no_duration() {
        for text in ["", "10", "s", "1.5h", "1w", "--1s", "1h30", "99999999999999999999d", "9999999d"] {
            assert!(text.parse::<Millis>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_written_at_both_ends_of_the_calendar() {
        assert_eq!(rfc3339(1_357_035_300_000), "2013-01-01T10:15:00Z");
        assert_eq!(rfc3339(-1), "1969-12-31T23:59:59.999Z");
        assert_eq!(rfc3339(50), "1970-01-01T00:00:00.050Z");
        assert_eq!(rfc3339(*RECORD_TIMES.start()), "0001-01-01T00:00:00Z");
        assert_eq!(rfc3339(*RECORD_TIMES.end()), "9999-12-31T23:59:59.999Z");
        assert_eq!(rfc3339(RECORD_TIMES.end() + 1), "+010000-01-01T00:00:00Z");
    }
}
