//! Times, timers and durations.

use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error};

/// Milliseconds since 1970-01-01T00:00:00Z.
pub type Timestamp = i64;

/// A record's time when it has none, and the watermark before the first.
pub(crate) const NO_TIME: Timestamp = Timestamp::MIN;

/// A timer of one key. A key has at most one of each value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// It fires when the watermark reaches this time.
    Event(Timestamp),
    /// It fires when the wall clock reaches this time.
    Processing(Timestamp),
}

impl Timer {
    /// The time that it is set for.
    pub fn time(self) -> Timestamp {
        let (Self::Event(time) | Self::Processing(time)) = self;
        time
    }
}

/// A duration in a config, written as in the manifest: `"250ms"`, `"10s"`, `"1h30m"`, `"7d"`.
/// When read from one it is never negative, and at most 10,000 years.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Millis(pub i64);

impl Millis {
    const LONGEST: i64 = 3_660_000 * 86_400_000;

    fn parse(mut text: &str) -> Option<Self> {
        let mut total: i64 = 0;
        loop {
            let (count, tail) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
            let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
            let unit = match unit.trim() {
                "ms" => 1,
                "s" => 1_000,
                "m" => 60_000,
                "h" => 3_600_000,
                "d" => 86_400_000,
                _ => return None,
            };
            total = total.saturating_add(count.parse::<i64>().ok()?.saturating_mul(unit));
            if tail.is_empty() {
                return (total <= Self::LONGEST).then_some(Self(total));
            }
            text = tail;
        }
    }
}

impl<'de> Deserialize<'de> for Millis {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| {
            D::Error::custom(format!("{text:?} is not a duration such as 250ms, 10s, 30m, 1h or 7d"))
        })
    }
}

impl From<Millis> for Duration {
    fn from(millis: Millis) -> Self {
        Self::from_millis(millis.0.try_into().unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_the_parts_the_spaces_and_the_limit_of_the_manifest() {
        for text in ["1h30m", "30m1h", "1 h 30m\u{a0}", "01h1799s1000ms"] {
            assert_eq!(Millis::parse(text), Some(Millis(5_400_000)), "{text}");
        }
        assert_eq!(Millis::parse("3660000d"), Some(Millis(Millis::LONGEST)));
        for text in ["1h30", " 1h", "1m s", "1 1s", "3660000d1ms"] {
            assert_eq!(Millis::parse(text), None, "{text}");
        }
    }

    #[test]
    fn durations_need_a_count_and_a_unit() {
        assert_eq!(Millis::parse("250ms"), Some(Millis(250)));
        assert_eq!(Millis::parse("24h"), Some(Millis(86_400_000)));
        for text in ["", "5", "h", "-1s", "1.5h", "1w", "999999999999999d"] {
            assert_eq!(Millis::parse(text), None, "{text}");
        }
    }
}
