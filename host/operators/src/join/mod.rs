//! Joins of two keyed streams. Each way of matching their records has a module: `interval`, `windowed`, `temporal`
//! and `unbounded`.

mod condition;
mod interval;
mod key_types;
mod result;
mod sides;
mod temporal;
#[cfg(test)]
mod tests;
mod unbounded;
mod windowed;
mod windows;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use wasmill_core::json::NullKey;
use wasmill_core::manifest::{MaybeEmpty, Positive, Setting, Table};
use wasmill_core::message::excerpt;
use wasmill_core::operator::{Instance, Operator, OperatorFactory, WithTimers};
use wasmill_core::plan::{
    Emits, GraphContext, Input, Results, Retractions, Routing, Shape, Streams, TimeUse,
};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::state::{self, TableInfo};
use wasmill_core::time::Millis;

use self::condition::Condition;
use self::interval::{IntervalJoin, UNMATCHED};
use self::key_types::KeyTypes;
use self::sides::{Kind, LEFT, NULL_KEYS, RIGHT, SIDES, Sides};
use self::temporal::TemporalJoin;
use self::unbounded::{PAUSED, UnboundedJoin};
use self::windowed::WindowJoin;
use self::windows::{WindowType, Windows};
use crate::buffer;
use crate::expr::Formula;
use crate::key_state::Ttl;
use crate::window::Grid;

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
    key: Option<MaybeEmpty<String>>,
    /// The left side's key, in place of `key`.
    left_key: Option<MaybeEmpty<String>>,
    /// The right side's key, in place of `key`.
    right_key: Option<MaybeEmpty<String>>,
    /// Whether a null in a key equals another.
    nulls_match: bool,
    /// A CEL expression over `left` and `right`. Records match only if it holds.
    #[setting(name = "where")]
    condition: Option<Formula>,
    /// Which results are given.
    #[setting(default = "inner")]
    kind: Kind,
    /// Records match if their times are this close.
    #[setting(check = Interval)]
    interval: Option<(Millis, Millis)>,
    /// Records match if they share a window.
    #[setting(check = WindowType)]
    window: Option<Windows>,
    /// A left record matches the right side's version of its key at its time.
    temporal: bool,
    /// Records match whenever they come.
    unbounded: bool,
    /// How long after it was last written an unbounded join forgets a record, by the wall clock.
    #[setting(via = Positive<Millis>)]
    ttl: Option<Millis>,
    /// The sides of an unbounded inner join whose records seldom repeat. It stores those of a key together, which is
    /// quicker, and does not count equal ones as one.
    packed: Vec<Side>,
}

#[derive(Clone, Copy, PartialEq, Setting)]
enum Side {
    Left,
    Right,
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

/// Which records of a key match.
enum Matching {
    Interval(Millis, Millis),
    Windows(Windows),
    Temporal,
    Unbounded { ttl: Option<Millis>, packed: [bool; 2] },
}

impl Settings {
    /// The paths of each side's key.
    fn key_paths(&self, table: &Table<'_>) -> [Vec<String>; 2] {
        if !table.has("left_key") || !table.has("right_key") {
            table.require("key");
        }
        let keys = [&self.left_key, &self.right_key].map(|own| own.as_ref().or(self.key.as_ref()));
        if let [Some(left), Some(right)] = keys.map(|key| key.map(|key| key.0.len()))
            && left != right
        {
            let at = if table.has("right_key") { "right_key" } else { "left_key" };
            table.problem(at, format!("keys of {left} and of {right} fields can never match"));
        }
        keys.map(|key| key.cloned().unwrap_or_default().0)
    }

    fn matching(&self, table: &Table<'_>) -> Option<Matching> {
        if table.has("ttl") && !self.unbounded {
            table.problem("ttl", "is only for a join with `unbounded = true`");
        }
        if table.has("packed") && !(self.unbounded && self.kind == Kind::Inner) {
            table.problem("packed", "is only for an inner join with `unbounded = true`");
        }
        if self.temporal && !matches!(self.kind, Kind::Inner | Kind::Left) {
            table.problem("kind", "a temporal join is \"inner\" or \"left\"");
        }
        match [table.has("interval"), table.has("window"), self.temporal, self.unbounded] {
            [true, false, false, false] => {
                self.interval.map(|(lower, upper)| Matching::Interval(lower, upper))
            }
            [false, true, false, false] => self.window.clone().map(Matching::Windows),
            [false, false, true, false] => Some(Matching::Temporal),
            [false, false, false, true] => Some(Matching::Unbounded {
                ttl: self.ttl,
                packed: [Side::Left, Side::Right].map(|side| self.packed.contains(&side)),
            }),
            _ => {
                let ways = "a join needs exactly one of an `interval`, such as { lower = \"0s\", upper = \"1h\" }, \
                            a `window`, `temporal = true` and `unbounded = true`";
                table.problem("interval", ways);
                None
            }
        }
    }
}

impl Matching {
    /// Fills in what follows from it for a join of this `kind`, and returns a few words for the printed graph.
    fn declare(&self, kind: Kind, condition: &Condition, shape: &mut Shape) -> String {
        match self {
            Self::Interval(lower, upper) => {
                shape.schema.fix("interval", format!("{{ lower = \"{lower}\", upper = \"{upper}\" }}"));
                format!("from {lower} to {upper}")
            }
            Self::Windows(windows) => {
                match windows {
                    Windows::Grid(grid) => {
                        grid.fix(&mut shape.schema);
                        shape.retractions = Retractions::Absorbs;
                        shape.takes_plain_state = true;
                    }
                    sessions => shape.schema.fix("window", sessions),
                }
                shape.results = Results::of_windows(windows.grid().map(Grid::zone));
                windows.summary()
            }
            Self::Temporal => {
                shape.schema.fix("temporal", true);
                shape.inputs[RIGHT].takes_versions = true;
                shape.has_late = false;
                shape.retractions = Retractions::Follows;
                shape.is_unbounded = true;
                "temporal".to_owned()
            }
            Self::Unbounded { ttl, .. } => {
                shape.schema.fix("unbounded", true);
                // The stored counts of matches, of which an inner join has none, are of this condition.
                if let Some(text) = condition.text().filter(|_| kind.tracks(LEFT) || kind.tracks(RIGHT)) {
                    shape.schema.fix("where", text);
                }
                shape.schema.tables.push(TableInfo::new(
                    PAUSED,
                    "records",
                    Some(state::Table::point(PAUSED)),
                ));
                shape.has_late = false;
                shape.time = TimeUse::Drops;
                shape.retractions =
                    if kind.gives_alone(LEFT, false) { Retractions::Updates } else { Retractions::Follows };
                shape.is_unbounded = ttl.is_none();
                ttl.map_or("unbounded".to_owned(), |ttl| format!("kept for {ttl}"))
            }
        }
    }
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let (keys, matching) = (self.key_paths(table), self.matching(table));
        let Self { left, right, nulls_match, condition, kind, .. } = self;
        for (side, streams) in [left, right].into_iter().enumerate() {
            let mut input = Input::of(streams, Routing::Keyed(keys[side].clone()));
            input.null_key = if nulls_match { NullKey::Grouped } else { NullKey::Becomes(NULL_KEYS[side]) };
            input.functions = table.functions();
            if keys[side].is_empty() {
                input.require_json();
            }
            shape.inputs.push(input);
        }
        shape.emits = Emits::AsInput;
        shape.has_late = true;
        shape.time = TimeUse::Needs;
        shape.schema.tables.extend(SIDES.map(buffer::declare));
        shape.schema.fix("kind", kind);
        if nulls_match {
            shape.schema.fix("nulls_match", true);
        }
        let condition =
            condition.and_then(|it| table.report("where", Condition::compile(&it, &mut shape.inputs)));
        let (matching, condition) = (matching?, condition.unwrap_or_default());
        shape.summary = format!("{kind}, {}", matching.declare(kind, &condition, shape));
        shape.summary.extend(condition.text().map(|text| format!(", where {}", excerpt(text.as_bytes()))));
        let key_types = Arc::new(KeyTypes::new(keys));
        let sides = Sides { tables: SIDES.map(state::Table::ordered), kind, nulls_match, key_types };
        Some(Box::new(Factory { sides, condition, matching, graph_context: shape.graph_context.clone() }))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        let has = |setting| cell.schema.settings.contains_key(setting);
        let StoredCell { sub, value, .. } = cell;
        Some(Described::from(match value {
            _ if cell.table.name == PAUSED => unbounded::describe_probe(value)?,
            _ if has("unbounded") => unbounded::describe_record(value)?,
            _ if has("temporal") && cell.table.name == SIDES[LEFT] => buffer::describe_change(sub, value),
            _ if has("temporal") => temporal::describe_version(sub, value)?,
            [flag, record @ ..] if has("interval") => {
                let mut described = buffer::describe(sub, record);
                if *flag == UNMATCHED {
                    described["unmatched"] = true.into();
                }
                described
            }
            record => buffer::describe(sub, record),
        }))
    }
}

struct Factory {
    sides: Sides,
    condition: Condition,
    matching: Matching,
    graph_context: Arc<OnceLock<GraphContext>>,
}

impl OperatorFactory for Factory {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        let (sides, condition) = (self.sides.clone(), self.condition.clone());
        let GraphContext { has_retractions, dates_changes, .. } =
            self.graph_context.get().copied().unwrap_or_default();
        let join = match &self.matching {
            &Matching::Interval(lower, upper) => {
                WithTimers::boxed(IntervalJoin::new(sides, condition, lower, upper))
            }
            Matching::Windows(windows) => {
                WithTimers::boxed(WindowJoin::new(sides, condition, windows.clone()))
            }
            Matching::Temporal => WithTimers::boxed(TemporalJoin::new(sides, condition, dates_changes)),
            &Matching::Unbounded { ttl, packed } => WithTimers::boxed(UnboundedJoin::new(
                sides,
                condition,
                Ttl { length: ttl },
                has_retractions,
                packed,
            )),
        };
        let is_unbounded = matches!(self.matching, Matching::Temporal | Matching::Unbounded { .. });
        self.sides.key_types.kept_by(join, is_unbounded, &instance.operator_state)
    }
}
