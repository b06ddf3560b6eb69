//! Joins of two keyed streams, over an interval around each record or in windows.

mod interval;
mod key_types;
mod result;
#[cfg(test)]
mod tests;
mod windowed;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use wasmill_core::batch::{Batch, Row};
use wasmill_core::json::NullKey;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::operator::{Instance, Operator, OperatorFactory, Reject, WithTimers};
use wasmill_core::plan::{Emits, Input, Results, Routing, Shape, Streams, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state;
use wasmill_core::time::Millis;

use self::interval::{IntervalJoin, UNMATCHED};
use self::key_types::KeyTypes;
use self::windowed::{WindowJoin, WindowType, Windows};
use crate::buffer;
use crate::window::Grid;

/// The names of the inputs and of their tables. A side is its index here, which is its rows' port.
const SIDES: [&str; 2] = ["left", "right"];
/// By side, the key of a record whose own is null or missing. They differ, so that it matches nothing.
const NULL_KEYS: [&str; 2] = ["null", "[null]"];

/// What both kinds of join know of their sides.
#[derive(Clone)]
struct Sides {
    tables: [state::Table; 2],
    /// By side, whether it gives a result for a record that has no match.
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

    /// A cell of each row's key in the table of its own side, or with a `flip` of 1 in that of the other.
    fn cells<'a>(
        &self,
        batch: &'a Batch,
        rows: Range<usize>,
        flip: u16,
    ) -> impl Iterator<Item = state::Cell<'a>> {
        rows.map(move |index| {
            self.tables[usize::from(batch.headers()[index].port ^ flip)].cell(batch.key(index), &[])
        })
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
                WithTimers::boxed(IntervalJoin::new(sides.clone(), lower, upper))
            }
            Matching::Windows(windows) => WithTimers::boxed(WindowJoin::new(sides.clone(), windows.clone())),
        };
        sides.key_types.kept_by(join, &instance.operator_state)
    }
}

/// Pairs the records of two streams.
#[derive(Setting)]
pub struct Settings {
    /// The streams of the left side.
    #[setting(required)]
    left: Streams,
    /// The streams of the right side.
    #[setting(required)]
    right: Streams,
    /// A field path, or a list of them. Records match only if these are equal.
    key: Option<Vec<String>>,
    /// The left side's key, in place of `key`.
    left_key: Option<Vec<String>>,
    /// The right side's key, in place of `key`.
    right_key: Option<Vec<String>>,
    /// Which unmatched records are kept.
    #[setting(default = "inner")]
    kind: Kind,
    /// Records match if their times are this close.
    #[setting(check = Interval)]
    interval: Option<(Millis, Millis)>,
    /// Records match if they share a window.
    #[setting(check = WindowType)]
    window: Option<Windows>,
}

#[derive(PartialEq, Setting)]
enum Kind {
    Inner,
    Left,
    Full,
}

#[derive(Setting)]
struct Interval {
    /// The least that the right time may be after the left.
    #[setting(required)]
    lower: Option<Millis>,
    /// The most that the right time may be after the left.
    #[setting(required)]
    upper: Option<Millis>,
}

impl Interval {
    fn check(self, interval: &Table<'_>) -> Option<(Millis, Millis)> {
        let (lower, upper) = self.lower.zip(self.upper)?;
        if lower > upper {
            interval.problem("lower", format!("{lower} is after `upper`, {upper}, so nothing could match"));
        }
        (lower <= upper).then_some((lower, upper))
    }
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { left, right, key, left_key, right_key, kind, interval, window } = self;
        if !table.has("left_key") || !table.has("right_key") {
            table.require("key");
        }
        let keys = [left_key, right_key].map(|own| own.or_else(|| key.clone()).unwrap_or_default());
        if let [left @ (1..), right @ (1..)] = keys.each_ref().map(Vec::len)
            && left != right
        {
            let at = if table.has("right_key") { "right_key" } else { "left_key" };
            table.problem(at, format!("keys of {left} and of {right} fields can never match"));
        }
        for (side, streams) in [left, right].into_iter().enumerate() {
            let input = Input::of(streams, Routing::Keyed(keys[side].clone()));
            shape.inputs.push(Input { null_key: NullKey::Becomes(NULL_KEYS[side]), ..input });
        }
        shape.emits = Emits::AsInput;
        shape.has_late = true;
        shape.time = TimeUse::Needs;
        shape.schema.tables.extend(SIDES.map(buffer::declare));
        shape.schema.fix("kind", &kind);
        if table.has("interval") == table.has("window") {
            table.problem(
                "interval",
                "a join needs either an `interval`, such as { lower = \"0s\", upper = \"1h\" }, or a `window`",
            );
            return None;
        }
        let matching = if let Some((lower, upper)) = interval {
            shape.schema.fix("interval", format!("{{ lower = \"{lower}\", upper = \"{upper}\" }}"));
            shape.summary = format!("{kind}, from {lower} to {upper}");
            Matching::Interval(lower, upper)
        } else {
            let windows = window?;
            match &windows {
                Windows::Grid(grid) => grid.fix(&mut shape.schema),
                sessions => shape.schema.fix("window", sessions),
            }
            shape.results = Results::of_windows(windows.grid().map(Grid::zone));
            shape.summary = format!("{kind}, {}", windows.summary());
            Matching::Windows(windows)
        };
        let is_outer = [kind != Kind::Inner, kind == Kind::Full];
        let key_types = Arc::new(KeyTypes::new(keys));
        Some(Box::new(Factory(
            Sides { tables: SIDES.map(state::Table::ordered), is_outer, key_types },
            matching,
        )))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        Some(Described::from(match cell.value {
            [flag, record @ ..] if cell.schema.settings.contains_key("interval") => {
                let mut described = buffer::describe(cell.sub, record);
                if *flag == UNMATCHED {
                    described["unmatched"] = true.into();
                }
                described
            }
            record => buffer::describe(cell.sub, record),
        }))
    }
}
