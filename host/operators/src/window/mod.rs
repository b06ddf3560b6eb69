//! Windows, with Flink's results.
//!
//! `kinds` decides which windows a record joins and when they fire, `contents` what they keep of it,
//! and `results` how that is written. Any kind works with any contents.

mod cache;
mod calendar;
mod cells;
mod combiner;
mod contents;
mod describe;
mod factory;
mod grid;
mod kinds;
mod migration;
mod results;
mod settings;
#[cfg(test)]
mod tests;
mod timing;

use std::sync::Arc;

pub(crate) use cache::{Cache, Storable, Values, hash_of};
pub(crate) use cells::Named;
pub(crate) use combiner::Local;
pub(crate) use describe::describe_view;
pub(crate) use grid::{Bounds, Grid, Sliding, Tumbling};
pub(crate) use results::KeyFields;

use wasmill_core::json::NullKey;
use wasmill_core::manifest::{self, Setting, Table, ValueOr};
use wasmill_core::operator::{LoadWindowGuest, OperatorFactory, WindowRole};
use wasmill_core::plan::{Emits, Input, Recall, Results, Retractions, Routing, Sees, Shape, TimeUse};
use wasmill_core::registry::{Define, Described, StoredCell};
use wasmill_core::time::{Millis, TimeDomain};

use self::factory::{Computation, Factory};
use self::settings::{Kind, Settings, Windowing};
use crate::aggregate::{AggregateTable, Aggregates};

/// What the schema says of a `component` in each role.
const FOLD: &str = "an incremental aggregate";
const FUNCTION: &str = "a window function";

/// Aggregates the records of each key and window.
///
/// `G` are the keys of a guest, which this crate cannot load.
#[derive(Setting)]
pub struct Window<G: LoadWindowGuest> {
    #[setting(flatten)]
    input: Input,
    #[setting(flatten)]
    windowing: Windowing,
    /// The fields of a result. Give this or `component`.
    aggregate: Option<manifest::Named<ValueOr<String, AggregateTable>>>,
    #[setting(flatten, when = table.has("component"))]
    guest: Option<G>,
}

impl<G: LoadWindowGuest> Define for Window<G> {
    type Factory = dyn OperatorFactory;
    const HAS_EXPRESSIONS: bool = true;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let Self { mut input, windowing, aggregate, guest } = self;
        let optimize = windowing.optimize;
        input.routing = Routing::Keyed(windowing.key.clone());
        let settings = Settings::new(windowing, table, &mut input);
        let computation = if let Some(guest) = guest {
            if table.has("aggregate") {
                table.problem("aggregate", "a window takes `aggregate` or `component`, not both");
            }
            guest.load(table, shape).map(Computation::Guest)
        } else {
            // As in SQL, null keys are one group.
            input.null_key = NullKey::Grouped;
            table.require("aggregate");
            aggregate
                .and_then(|it| Aggregates::compile(it, table, &mut input, optimize))
                .map(Computation::Aggregates)
        };
        let fields = input.fields.clone();
        shape.inputs.push(input);
        shape.has_late = true;

        let settings = settings?;
        shape.summary = settings.summary();
        shape.retractions = match (settings.can_retract() && !table.has("component"), settings.changelog) {
            (true, true) => Retractions::Updates,
            (true, false) => Retractions::Absorbs,
            (false, true) => Retractions::Emits,
            (false, false) => Retractions::Refuses,
        };
        shape.takes_plain_state = true;
        shape.time = match (&settings.kind, settings.timing.domain) {
            (Kind::Count { .. }, _) => TimeUse::Passes,
            (_, TimeDomain::Event) => TimeUse::Needs,
            (_, TimeDomain::Processing) => TimeUse::Drops,
        };
        shape.recall = match (settings.kind.grid(), settings.timing.domain) {
            (_, TimeDomain::Processing) => Recall::WallClock,
            (Some(grid), _) => Recall::Span(Millis(grid.longest().saturating_add(settings.timing.lateness))),
            (None, _) => Recall::Everything,
        };
        settings.fix(&mut shape.schema);
        shape.aggregating = Some(Arc::new(settings.clone()));
        shape.results = Results::of_windows(settings.kind.grid().map(Grid::zone));
        shape.results.have_window = !matches!(settings.kind, Kind::Count { .. });

        let computation = computation?;
        let is_function = matches!(&computation, Computation::Guest(it) if it.role() == WindowRole::Function);
        shape.replaces_results = settings.fires_again() && !is_function && !table.has("changelog");
        let mut tables = tables_of(&settings);
        tables.extend((settings.changelog || settings.fires_again()).then_some(cells::RESULTS));
        let mut views = Vec::new();
        match &computation {
            Computation::Aggregates(aggregates) => {
                shape.emits = Emits::Json;
                shape.sees = Sees::Fields;
                refuse_clashes(table, &settings.own_fields(), aggregates);
                aggregates.record_in(shape);
                views = aggregates.view_tables("windows");
                if aggregates.have_sets() && settings.uses_panes() {
                    tables.extend([cells::SLIDING_DISTINCT, cells::SLIDING_DISTINCT_MEMBERS]);
                }
            }
            Computation::Guest(guest) if guest.role() == WindowRole::Fold => {
                shape.schema.fix("component", FOLD)
            }
            Computation::Guest(_) => {
                if settings.changelog {
                    table.problem(
                        "changelog",
                        "a window function's rows cannot be retracted; use an aggregate",
                    );
                }
                shape.schema.fix("component", FUNCTION);
                tables.extend([cells::RECORDS, cells::ARRIVALS]);
            }
        }
        shape.schema.tables.extend(tables.into_iter().map(Named::info).chain(views));
        let (graph_context, changelog_port) = (shape.graph_context.clone(), shape.changelog_port.clone());
        Some(Box::new(Factory { settings, computation, fields, graph_context, changelog_port }))
    }

    fn describe_cell(cell: StoredCell<'_>) -> Option<Described> {
        Some(describe::describe_cell(cell.schema, &cell.table.name, cell.sub, cell.value).into())
    }
}

/// The tables that the windows use, whatever they compute.
fn tables_of(settings: &Settings) -> Vec<Named> {
    let mut tables = match settings.kind {
        Kind::Grid(_) if settings.uses_panes() => Vec::new(),
        Kind::Grid(_) => vec![cells::WINDOWS],
        Kind::Session(_) => vec![cells::SESSIONS, cells::EARLIER_SESSIONS],
        Kind::Count { .. } => vec![cells::COUNTS],
    };
    if settings.uses_panes() {
        tables.extend([cells::PANES, cells::SUFFIXES, cells::PIVOTS, cells::BLOCKS]);
    }
    tables
}

/// Reports each name that a result would have twice. `own` are its fields that are no aggregates.
pub(crate) fn refuse_clashes(table: &Table<'_>, own: &[(String, &str)], aggregates: &Aggregates) {
    let keys = own.iter().enumerate().map(|(index, (name, _))| ("key", name, &own[..index]));
    let named = aggregates.list().iter().map(|aggregate| ("aggregate", &aggregate.name, own));
    for (key, name, before) in keys.chain(named) {
        if let Some((_, what)) = before.iter().find(|(taken, _)| taken == name) {
            table.problem(
                key,
                format!("a result would have `{name}` twice, since that is also {what}; rename it"),
            );
        }
    }
}
