//! A node's `time` in the manifest.

use std::path::Path;
use std::time::Duration;

use super::range::{RangeKeys, TimeRange};
use crate::manifest::schema::{any_of, words};
use crate::manifest::{
    Every, FromManifest, Item, Json, Key, Keys, NonNegative, Positive, Setting, Table, Value, ValueOr,
};
use crate::time::{END_OF_TIME, Millis, Timestamp};
use crate::timestamp::TimeFormat;

/// When a watermark is raised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Emit {
    /// After this many records.
    Records(u64),
    /// At most once in this much wall-clock time.
    Interval(Millis),
    /// By a record in which this field is present and neither `false` nor `null`.
    Marker(String),
    /// By the operator's guest.
    Guest,
    /// With the operator's own watermark, whatever its records' times are.
    Input,
}

/// How a stream gets its times and watermarks.
#[derive(Clone, Debug)]
pub struct TimeSpec {
    /// The field that holds the time, and its form. `None` for ingestion time.
    pub field: Option<(String, TimeFormat)>,
    /// How far the watermark stays behind the highest time. With `None` no record may be dropped as late.
    pub max_delay: Option<Millis>,
    /// How far ahead of the wall clock a record may be.
    pub max_ahead: Option<Millis>,
    /// When the watermark is raised.
    pub emit: Emit,
    /// How long a split may have nothing before it stops holding the watermark back.
    pub idle_timeout: Option<Duration>,
    /// Whether the watermark follows the wall clock while every split is idle.
    pub follow_clock: bool,
    /// How far a split may run ahead of the slowest one that it meets.
    pub max_drift: Option<Millis>,
    /// The records outside it are left out.
    pub range: TimeRange,
    /// Whether a window that `range` cuts through gives a result.
    pub partial_windows: bool,
}

/// The key `time` of a node. `WORDS` is how many of the named watermarks it may have, and `More` are further keys.
#[derive(Setting)]
struct Node<const WORDS: usize, More: Keys> {
    /// How records get their times.
    time: Option<ValueOr<Ingestion, Time<WORDS, More>>>,
}

#[derive(Setting)]
struct Time<const WORDS: usize, More: Keys> {
    /// The path of the field that holds the time.
    #[setting(required)]
    field: Option<String>,
    #[setting(flatten, check = TimeFormat)]
    format: TimeFormat,
    /// How far out of order records may be. Left out, none is dropped as late.
    #[setting(via = NonNegative<Millis>)]
    max_delay: Option<Millis>,
    /// A record further ahead of the wall clock is bad.
    ///
    /// A day is far enough for a clock in the wrong zone, and near enough that a mistyped year is caught.
    #[setting(default = "1d")]
    max_ahead: MaxAhead,
    /// When the watermark rises. Default `record`.
    watermark: Option<Watermark<WORDS>>,
    /// A split with no records for this long stops holding the watermark back.
    #[setting(via = Positive<Millis>)]
    idle_timeout: Option<Duration>,
    #[setting(flatten)]
    range: RangeKeys,
    #[setting(flatten)]
    more: More,
}

#[derive(Default, Setting)]
struct Splits {
    /// A split is not read while it is this far ahead of the slowest.
    #[setting(via = NonNegative<Millis>)]
    max_drift: Option<Millis>,
    /// While every split is idle, the watermark follows the wall clock.
    follow_clock: bool,
}

impl From<()> for Splits {
    fn from((): ()) -> Self {
        Self::default()
    }
}

struct Ingestion;

impl FromManifest for Ingestion {
    fn schema() -> Json {
        words(&["ingestion"])
    }

    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        let forms = "expected a table such as { field = \"ts\", max_delay = \"5s\" }, or \"ingestion\"";
        match &item.value {
            Value::Text(word) if word == "ingestion" => Ok(Self),
            _ => Err(format!("{forms}; for processing time, set `time = \"processing\"` in a `window`")),
        }
    }
}

struct MaxAhead(Option<Millis>);

impl FromManifest for MaxAhead {
    fn schema() -> Json {
        any_of([<Millis as FromManifest>::schema(), words(&["off"])])
    }

    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        match &item.value {
            Value::Text(word) if word == "off" => Ok(Self(None)),
            _ => NonNegative::from_manifest(item, folder).map(|NonNegative(bound)| Self(Some(bound))),
        }
    }
}

/// The watermarks that have names. Each kind of node may have the first few.
const NAMED: [(&str, Emit); 3] =
    [("record", Emit::Records(1)), ("input", Emit::Input), ("guest", Emit::Guest)];
const OF_SOURCE: usize = 1;
const OF_OPERATOR: usize = 2;
const OF_GUEST: usize = 3;

struct Watermark<const WORDS: usize>(Emit);

#[derive(Setting)]
struct Periodic {
    /// A number of records, or an interval of the wall clock.
    every: Option<Every>,
    /// After a record in which this field is present, and neither false nor null.
    marker: Option<String>,
}

impl<const WORDS: usize> Setting for Watermark<WORDS> {
    fn schema() -> Json {
        any_of([words(&NAMED.map(|(word, _)| word)[..WORDS]), Periodic::schema()])
    }

    fn read(time: &Table<'_>, key: &str) -> Option<Self> {
        if let Value::Text(_) = time.item(key)?.value {
            return time.choice(key, &NAMED[..WORDS]).map(Self);
        }
        let Periodic { every, marker } = time.optional(key)?;
        if time.at(key).has("every") == time.at(key).has("marker") {
            time.problem(key, "needs one of `every` and `marker`");
        }
        Some(Self(match every {
            Some(Every::Records(count)) => Emit::Records(count),
            Some(Every::Interval(interval)) => Emit::Interval(interval),
            None => Emit::Marker(marker?),
        }))
    }
}

impl<const WORDS: usize, More: Keys + Into<Splits>> Node<WORDS, More> {
    fn spec(node: &Table<'_>) -> Option<TimeSpec> {
        let ValueOr::Table(time) = Self::from_table(node).time? else { return Some(TimeSpec::INGESTION) };
        let Splits { max_drift, follow_clock } = time.more.into();
        let table = node.at("time");
        if follow_clock && !table.has("idle_timeout") {
            table.problem("follow_clock", "needs an `idle_timeout`, after which a split counts as idle");
        }
        let emit = time.watermark.map_or(Emit::Records(1), |watermark| watermark.0);
        let follows_input = emit == Emit::Input;
        if follows_input && table.has("idle_timeout") {
            table.problem(
                "idle_timeout",
                "has no use with `watermark = \"input\"`, which is idle when the input is",
            );
        }
        Some(TimeSpec {
            range: time.range.range(&table, &time.format),
            partial_windows: time.range.partial_windows,
            field: Some((time.field?, time.format)),
            max_delay: time.max_delay.or(follows_input.then_some(Millis(0))),
            max_ahead: time.max_ahead.0.filter(|_| !follows_input),
            emit,
            idle_timeout: time.idle_timeout,
            follow_clock,
            max_drift,
        })
    }
}

impl TimeSpec {
    const INGESTION: Self = Self {
        field: None,
        max_delay: Some(Millis(0)),
        max_ahead: Some(Millis(86_400_000)),
        emit: Emit::Records(1),
        idle_timeout: None,
        follow_clock: false,
        max_drift: None,
        range: TimeRange::ALL,
        partial_windows: false,
    };

    /// The key `time` of a source or operator, for the schema.
    pub fn keys(is_source: bool) -> Vec<Key> {
        if is_source { Node::<OF_SOURCE, Splits>::keys() } else { Node::<OF_GUEST, ()>::keys() }
    }

    /// Reads the `time` of a source or operator, if it has one without mistakes.
    pub fn from_manifest(node: &Table<'_>, is_source: bool, has_guest: bool) -> Option<Self> {
        match (is_source, has_guest) {
            (true, _) => Node::<OF_SOURCE, Splits>::spec(node),
            (false, true) => Node::<OF_GUEST, ()>::spec(node),
            (false, false) => Node::<OF_OPERATOR, ()>::spec(node),
        }
    }

    /// How far the watermark stays behind the highest time, at the least.
    #[inline]
    pub fn delay(&self) -> Millis {
        self.max_delay.unwrap_or_default()
    }

    /// Whether its watermark is the operator's own less `max_delay`, and not one made from the records.
    #[inline]
    pub fn follows_input(&self) -> bool {
        self.emit == Emit::Input
    }

    /// If so, the watermark that it gives for the operator's `own`.
    #[inline]
    pub fn behind(&self, own: Timestamp) -> Timestamp {
        if own == END_OF_TIME { own } else { own.saturating_sub(self.delay().0) }
    }

    /// The paths that stamping reads: the time's, and then the marker's.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let marker = if let Emit::Marker(marker) = &self.emit { Some(marker.as_str()) } else { None };
        self.field.iter().map(|(path, _)| path.as_str()).chain(marker)
    }
}
