//! A node's `time` in the manifest.

use std::time::Duration;

use crate::manifest::{NonNegative, Positive, Table, Value};
use crate::time::Millis;
use crate::timestamp::TimeFormat;

/// Far enough for a clock in the wrong zone, and near enough that a mistyped year is caught.
const DEFAULT_MAX_AHEAD: Millis = Millis(86_400_000);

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
}

impl TimeSpec {
    /// Reads the `time` of a source or operator, if it has one without mistakes.
    pub fn from_manifest(node: &Table<'_>, is_source: bool, has_guest: bool) -> Option<Self> {
        let mut spec = Self {
            field: None,
            max_delay: Some(Millis(0)),
            max_ahead: Some(DEFAULT_MAX_AHEAD),
            emit: Emit::Records(1),
            idle_timeout: None,
            follow_clock: false,
            max_drift: None,
        };
        match &node.item("time")?.value {
            Value::Text(kind) if kind == "ingestion" => return Some(spec),
            Value::Table(_) => {}
            _ => {
                let forms =
                    "expected a table such as { field = \"ts\", max_delay = \"5s\" }, or \"ingestion\"";
                node.problem(
                    "time",
                    format!("{forms}; for processing time, set `time = \"processing\"` in a `window`"),
                );
                return None;
            }
        }
        let time = node.table("time")?;
        let field = time.required("field");
        let format = TimeFormat::from_manifest(&time);
        spec.max_delay = time.optional("max_delay").map(|NonNegative(delay)| delay);
        match time.item("max_ahead").map(|item| &item.value) {
            None => {}
            Some(Value::Text(text)) if text == "off" => spec.max_ahead = None,
            Some(_) => spec.max_ahead = time.optional("max_ahead").map(|NonNegative(bound)| bound),
        }
        spec.emit = read_emit(&time, has_guest && !is_source).unwrap_or(Emit::Records(1));
        spec.idle_timeout =
            time.optional("idle_timeout").map(|Positive(timeout): Positive<Millis>| timeout.to_std());
        if is_source {
            spec.max_drift = time.optional("max_drift").map(|NonNegative(drift)| drift);
            spec.follow_clock = time.optional("follow_clock").unwrap_or(false);
            if spec.follow_clock && !time.has("idle_timeout") {
                time.problem("follow_clock", "needs an `idle_timeout`, after which a split counts as idle");
            }
        }
        spec.field = Some((field?, format));
        Some(spec)
    }

    /// How far the watermark stays behind the highest time, at the least.
    #[inline]
    pub fn delay(&self) -> Millis {
        self.max_delay.unwrap_or_default()
    }

    /// The paths that stamping reads: the time's, and then the marker's.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let marker = if let Emit::Marker(marker) = &self.emit { Some(marker.as_str()) } else { None };
        self.field.iter().map(|(path, _)| path.as_str()).chain(marker)
    }
}

fn read_emit(time: &Table<'_>, has_guest: bool) -> Option<Emit> {
    if let Value::Text(_) = time.item("watermark")?.value {
        let options = [("record", Emit::Records(1)), ("guest", Emit::Guest)];
        return time.choice("watermark", &options[..if has_guest { 2 } else { 1 }]);
    }
    let watermark = time.table("watermark")?;
    match (watermark.item("every").map(|item| &item.value), watermark.has("marker")) {
        (Some(Value::Int(_)), false) => {
            watermark.optional("every").map(|Positive::<usize>(n)| Emit::Records(n as u64))
        }
        (Some(_), false) => watermark.optional("every").map(|Positive(interval)| Emit::Interval(interval)),
        (None, true) => watermark.optional("marker").map(Emit::Marker),
        _ => {
            time.problem("watermark", "needs one of `every` and `marker`");
            None
        }
    }
}
