//! The lines of a trace: JSON objects that say what happened in `event`.

use std::fmt::Write;

use serde_json::{Map, Value};
use wasmill_core::batch::{Origin, Row, RowKind};
use wasmill_core::json::as_json;
use wasmill_core::plan::Node;
use wasmill_core::source::Places;
use wasmill_core::state::Timer;
use wasmill_core::time::TimeDomain;

use crate::inspect::time;

/// One line. Its fields stay in the order in which they are given.
pub struct Event(Vec<(&'static str, Value)>);

impl Event {
    fn new(event: &str) -> Self {
        Self(vec![("event", event.into())])
    }

    /// Leaves a null out.
    fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.0.extend(Some((name, value.into())).filter(|(_, value)| !value.is_null()));
        self
    }

    pub fn input(row: Row<'_>, node: &Node, places: &Places) -> Self {
        let (event, record) = match row.header.kind {
            RowKind::Retract => ("retraction", as_json(row.value)),
            RowKind::Partial => ("combined-records", Value::Null),
            RowKind::Insert | RowKind::Watermark => ("record", as_json(row.value)),
        };
        let streams = node.shape.inputs[usize::from(row.header.port)].streams.iter().map(|it| &*it.0);
        let input = (node.shape.inputs.len() > 1).then(|| Vec::from_iter(streams).join(", "));
        let event = Self::new(event).with("time", time(row.header.time));
        let event = event.with("watermark", time(row.header.watermark)).with("input", input);
        event.at(row.header.origin, places).with("record", record)
    }

    fn at(self, origin: Origin, places: &Places) -> Self {
        let Some((name, [place, unit])) = places.describe(origin) else { return self };
        self.with(place, &*name).with(unit, origin.position)
    }

    pub fn timer(event: &str, domain: TimeDomain, timer: &Timer) -> Self {
        let clock = if domain == TimeDomain::Event { "event" } else { "processing" };
        Self::new(event).with("time", time(timer.time)).with("clock", clock)
    }

    /// `old` and `new` are lines of `wasmill state`, of which one may be missing.
    pub fn state(event: &str, old: Option<&Value>, new: Option<&Value>) -> Self {
        let field = |line: Option<&Value>, name: &str| line.map_or(Value::Null, |line| line[name].clone());
        let event = Self::new(event).with("state", field(new.or(old), "state"));
        let event = event.with("entry", field(new.or(old), "entry")).with("old", field(old, "value"));
        event.with("value", field(new, "value")).with("expires", field(new, "expires"))
    }

    pub fn output(row: Row<'_>, node: &Node) -> Self {
        let stream =
            node.outputs().into_iter().find(|(port, _)| *port == row.header.port).map(|(_, name)| name);
        let name = if row.header.kind == RowKind::Retract { "retract" } else { "record" };
        Self::new("output")
            .with("time", time(row.header.time))
            .with("stream", stream)
            .with(name, as_json(row.value))
    }

    pub fn error(cause: &str) -> Self {
        Self::new("error").with("error", cause)
    }

    /// Its JSON text, in which no character can steer a terminal or reverse the text shown.
    pub fn line(&self, key: &[u8]) -> String {
        let key = if key.is_empty() { Value::Null } else { as_json(key) };
        let fields = self.0[..1].iter().cloned().chain([("key", key)]).chain(self.0[1..].iter().cloned());
        let object = Value::from(Map::from_iter(fields.map(|(name, value)| (name.to_owned(), value))));
        let mut line = String::new();
        for c in object.to_string().chars() {
            let is_layout = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match c.is_control() || is_layout {
                true => _ = write!(line, "\\u{:04x}", u32::from(c)),
                false => line.push(c),
            }
        }
        line
    }
}
