//! Joins of two keyed streams, over an interval around each record or in windows.

mod interval;
mod result;
#[cfg(test)]
mod tests;
mod windowed;

use self::interval::{IntervalJoin, UNMATCHED};
use self::windowed::{WindowJoin, Windows};
use crate::key::Key;
use crate::manifest::Table;
use crate::operator::OperatorFactory;
use crate::plan::{Input, Routing, Shape, TimeUse};
use crate::state::{self, Schema};
use crate::time::Millis;
use crate::transform::buffer::{self, Buffer};
use crate::transform::factory;

/// The names of the inputs and of their tables. A side is its index here, which is its rows' port.
const SIDES: [&str; 2] = ["left", "right"];
/// Each `kind`, and by side whether it gives a result for a record that has no match.
const KINDS: [(&str, [bool; 2]); 3] =
    [("inner", [false, false]), ("left", [true, false]), ("full", [true, true])];

/// What both kinds of join know of their sides.
#[derive(Clone, Copy)]
struct Sides {
    tables: [state::Table; 2],
    is_outer: [bool; 2],
}

impl Sides {
    fn buffer(self, side: usize, key: Key<'_>) -> Buffer<'_> {
        Buffer(self.tables[side], key)
    }
}

/// Reads an operator of type `join`.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
    read_inputs(table, shape);
    (shape.has_late, shape.time) = (true, TimeUse::Needs);
    shape.schema.tables.extend(SIDES.map(buffer::declare));
    let (kind, is_outer) = table.choice("kind", &KINDS.map(|kind| (kind.0, kind))).unwrap_or(KINDS[0]);
    shape.schema.fix("kind", kind);
    let sides = Sides { tables: SIDES.map(state::Table::ordered), is_outer };
    match (table.has("interval"), table.has("window")) {
        (true, false) => {
            let (lower, upper) = read_interval(&table.table("interval")?)?;
            shape.schema.fix("interval", format!("{{ lower = \"{lower}\", upper = \"{upper}\" }}"));
            shape.summary = format!("{kind}, from {lower} to {upper}");
            Some(factory(move |_| IntervalJoin::new(sides, lower, upper)))
        }
        (false, true) => {
            let windows = Windows::read(&table.table("window")?)?;
            shape.schema.fix("window", &windows);
            shape.summary = format!("{kind}, {}", windows.summary());
            Some(factory(move |_| WindowJoin::new(sides, windows.clone())))
        }
        _ => {
            table.problem(
                "interval",
                "a join needs either an `interval`, such as { lower = \"0s\", upper = \"1h\" }, or a `window`",
            );
            None
        }
    }
}

fn read_inputs(table: &Table<'_>, shape: &mut Shape) {
    let own_keys = SIDES.map(|side| format!("{side}_key"));
    let needs_shared = own_keys.iter().filter(|own| !table.has(own)).count() > 0;
    let shared: Option<Vec<String>> =
        if needs_shared { table.required("key") } else { table.optional("key") };
    let keys = own_keys.each_ref().map(|own| table.optional(own).or_else(|| shared.clone()));
    if let [Some(left), Some(right)] = &keys
        && left.len() != right.len()
    {
        let (at, counts) = (&own_keys[usize::from(table.has(&own_keys[1]))], (left.len(), right.len()));
        table.problem(at, format!("keys of {} and of {} fields can never match", counts.0, counts.1));
    }
    for (side, key) in SIDES.into_iter().zip(keys) {
        shape
            .inputs
            .push(Input { routing: Routing::Keyed(key.unwrap_or_default()), ..Input::read(table, side) });
    }
}

fn read_interval(interval: &Table<'_>) -> Option<(Millis, Millis)> {
    let (lower, upper) = (interval.required("lower"), interval.required("upper"));
    let (lower, upper) = (lower?, upper?);
    if lower > upper {
        interval.problem("lower", format!("{lower} is after `upper`, {upper}, so nothing could match"));
        return None;
    }
    Some((lower, upper))
}

/// A cell of a join, for people to read.
pub fn describe_cell(schema: &Schema, _table: &str, sub: &[u8], value: &[u8]) -> serde_json::Value {
    match value {
        [flag, record @ ..] if schema.settings.contains_key("interval") => {
            let mut described = buffer::describe(sub, record);
            if *flag == UNMATCHED {
                described["unmatched"] = true.into();
            }
            described
        }
        record => buffer::describe(sub, record),
    }
}
