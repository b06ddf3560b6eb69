//! The stretch of event time that `time.start` and `time.end` cut out of a stream.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::manifest::{FromManifest, Item, Json, Setting, Table, Value, schema};
use crate::time::{END_OF_TIME, NO_TIME, Timestamp, rfc3339};
use crate::timestamp::TimeFormat;

/// The times from `start` up to, and without, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    /// [`NO_TIME`] if it has none.
    pub start: Timestamp,
    /// [`END_OF_TIME`] if it has none.
    pub end: Timestamp,
}

impl Default for TimeRange {
    fn default() -> Self {
        Self::ALL
    }
}

impl TimeRange {
    /// The range that cuts nothing off.
    pub const ALL: Self = Self { start: NO_TIME, end: END_OF_TIME };

    /// Whether it cuts nothing off.
    #[inline]
    pub fn is_all(&self) -> bool {
        *self == Self::ALL
    }

    /// Whether it has an end.
    pub fn ends(self) -> bool {
        self.end != END_OF_TIME
    }

    /// Whether a record of this time is kept.
    #[inline]
    pub fn contains(self, time: Timestamp) -> bool {
        self.start <= time && (time < self.end || !self.ends())
    }

    /// Whether all of `other` lies within it.
    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// Whether a watermark says that no more of its records will come.
    pub fn is_over_at(self, watermark: Timestamp) -> bool {
        self.ends() && watermark >= self.end - 1
    }

    /// The times that both have.
    pub fn intersection(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The shortest range that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.start, self.end) {
            (NO_TIME, END_OF_TIME) => f.write_str("at any time"),
            (NO_TIME, end) => write!(f, "before {}", rfc3339(end)),
            (start, END_OF_TIME) => write!(f, "from {} on", rfc3339(start)),
            (start, end) => write!(f, "from {} until {}", rfc3339(start), rfc3339(end)),
        }
    }
}

/// The keys of `time` that give a range.
#[derive(Setting)]
pub(super) struct RangeKeys {
    /// Records before this time are left out.
    start: Option<Bound>,
    /// Records at this time or later are left out, and the source ends once its watermark is there.
    end: Option<Bound>,
    /// Whether a window that `start` or `end` cuts through gives a result.
    pub partial_windows: bool,
}

impl RangeKeys {
    /// The range in the table `time`, whose records have times of this `format`.
    pub fn range(&self, time: &Table<'_>, format: &TimeFormat) -> TimeRange {
        let read = |key: &str, bound: &Option<Bound>| {
            let Bound(json) = bound.as_ref()?;
            let parsed =
                [format.clone(), format.usual()].iter_mut().find_map(|it| it.parse(json.as_bytes()).ok());
            let expected = "expected a time such as \"2024-05-06\" or \"2024-05-06T09:00:00Z\", or one as `field` has it";
            time.report(key, parsed.ok_or(expected))
        };
        let start = read("start", &self.start).unwrap_or(NO_TIME);
        let end = read("end", &self.end).unwrap_or(END_OF_TIME);
        if end <= start {
            time.problem("end", "must be later than `start`; the end itself is not part of the range");
        }
        TimeRange { start, end }
    }
}

/// A time as JSON, since only the other keys of `time` say how to read it.
struct Bound(String);

impl FromManifest for Bound {
    fn schema() -> Json {
        schema::any_of([<String as FromManifest>::schema(), serde_json::json!({ "type": "integer" })])
    }

    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        match item.value {
            Value::Int(number) => Ok(Self(number.to_string())),
            _ => String::from_manifest(item, folder).map(|text| Self(Json::from(text).to_string())),
        }
    }
}
