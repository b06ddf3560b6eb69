//! Joins of two keyed streams, over an interval around each record or in windows.

mod interval;
mod key_types;
mod result;
#[cfg(test)]
mod tests;
mod windowed;

use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::json::NullKey;
use wasmill_core::manifest::Table;
use wasmill_core::operator::{Instance, Operator, OperatorFactory, Reject, RowByRow};
use wasmill_core::plan::{Input, Results, Routing, Shape, TimeUse};
use wasmill_core::state::{self, Schema};
use wasmill_core::time::Millis;

use self::interval::{IntervalJoin, UNMATCHED};
use self::key_types::KeyTypes;
use self::windowed::{WindowJoin, Windows};
use crate::buffer::{self};
use crate::window::Grid;

/// The names of the inputs and of their tables. A side is its index here, which is its rows' port.
const SIDES: [&str; 2] = ["left", "right"];
/// Each `kind`, and by side whether it gives a result for a record that has no match.
const KINDS: [(&str, [bool; 2]); 3] =
    [("inner", [false, false]), ("left", [true, false]), ("full", [true, true])];

/// By side, the key of a record whose own is null or missing. They differ, so that it matches nothing.
const NULL_KEYS: [&str; 2] = ["null", "[null]"];

/// What both kinds of join know of their sides.
#[derive(Clone)]
struct Sides {
    tables: [state::Table; 2],
    is_outer: [bool; 2],
    key_types: Arc<KeyTypes>,
}

impl Sides {
    /// Refuses a row that cannot be joined, and otherwise says whether its key is null.
    #[inline]
    fn check(&self, row: Row<'_>) -> Result<bool, Reject> {
        wasmill_core::time::usable(row.header.time).map_err(Reject::Bad)?;
        let is_null = row.key.has_bytes(NULL_KEYS[usize::from(row.header.port)].as_bytes());
        if !is_null {
            self.key_types.check(row).map_err(Reject::Bad)?;
        }
        Ok(is_null)
    }
}

/// Which records of a key match.
enum Matching {
    Interval(Millis, Millis),
    Windows(Windows),
}

struct Factory(Sides, Matching);

impl OperatorFactory for Factory {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        let Self(sides, matching) = self;
        let join = match matching {
            &Matching::Interval(lower, upper) => {
                RowByRow::boxed(IntervalJoin::new(sides.clone(), lower, upper))
            }
            Matching::Windows(windows) => RowByRow::boxed(WindowJoin::new(sides.clone(), windows.clone())),
        };
        sides.key_types.kept_by(join, &instance.operator_state)
    }
}

/// Reads an operator of type `join`.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
    let key_types = Arc::new(KeyTypes::new(read_inputs(table, shape)));
    shape.has_late = true;
    shape.time = TimeUse::Needs;
    shape.schema.tables.extend(SIDES.map(buffer::declare));
    let (kind, is_outer) = table.choice("kind", &KINDS.map(|kind| (kind.0, kind))).unwrap_or(KINDS[0]);
    shape.schema.fix("kind", kind);
    let sides = Sides { tables: SIDES.map(state::Table::ordered), is_outer, key_types };
    match (table.has("interval"), table.has("window")) {
        (true, false) => {
            let (lower, upper) = read_interval(&table.table("interval")?)?;
            shape.schema.fix("interval", format!("{{ lower = \"{lower}\", upper = \"{upper}\" }}"));
            shape.summary = format!("{kind}, from {lower} to {upper}");
            Some(Box::new(Factory(sides, Matching::Interval(lower, upper))))
        }
        (false, true) => {
            let windows = Windows::read(&table.table("window")?)?;
            match &windows {
                Windows::Grid(grid) => grid.fix(&mut shape.schema),
                sessions => shape.schema.fix("window", sessions),
            }
            shape.results = Results::of_windows(windows.grid().map(Grid::zone));
            shape.summary = format!("{kind}, {}", windows.summary());
            Some(Box::new(Factory(sides, Matching::Windows(windows))))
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

/// Adds both inputs to `shape`, and returns their keys.
fn read_inputs(table: &Table<'_>, shape: &mut Shape) -> [Vec<String>; 2] {
    let own_keys = SIDES.map(|side| format!("{side}_key"));
    let needs_shared = own_keys.iter().filter(|own| !table.has(own)).count() > 0;
    let shared: Option<Vec<String>> =
        if needs_shared { table.required("key") } else { table.optional("key") };
    let keys = own_keys.each_ref().map(|own| table.optional(own).or_else(|| shared.clone()));
    if let [Some(left), Some(right)] = &keys
        && left.len() != right.len()
    {
        let at = &own_keys[usize::from(table.has(&own_keys[1]))];
        let counts = (left.len(), right.len());
        table.problem(at, format!("keys of {} and of {} fields can never match", counts.0, counts.1));
    }
    let keys = keys.map(Option::unwrap_or_default);
    for (side, key) in keys.iter().enumerate() {
        let null_key = NullKey::Becomes(NULL_KEYS[side]);
        shape.inputs.push(Input {
            routing: Routing::Keyed(key.clone()),
            null_key,
            ..Input::read(table, SIDES[side])
        });
    }
    keys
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
