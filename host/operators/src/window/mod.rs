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
mod results;
mod settings;
#[cfg(test)]
mod tests;
mod timing;

pub use describe::describe_cell;
pub use grid::{Bounds, Grid};

use wasmill_core::manifest::Table;
use wasmill_core::operator::{LoadWindowGuest, OperatorFactory, WindowRole};
use wasmill_core::plan::{Input, Results, Retractions, Routing, Shape, TimeUse};
use wasmill_core::time::TimeDomain;

use self::cells::Named;
use self::factory::{Computation, Factory};
use self::settings::{Kind, Settings};
use crate::aggregate::Aggregates;

/// What the schema says of a `component` in each role.
const FOLD: &str = "an incremental aggregate";
const FUNCTION: &str = "a window function";

/// Reads an operator of type `window`.
pub fn define(
    table: &Table<'_>,
    shape: &mut Shape,
    load_guest: LoadWindowGuest,
) -> Option<Box<dyn OperatorFactory>> {
    let mut input = Input::read(table, "input");
    let key: Vec<String> = table.optional("key").unwrap_or_default();
    let optimize = table.optional("optimize").unwrap_or(true);
    input.routing = Routing::Keyed(key.clone());
    let settings = Settings::read(table, key, optimize, &mut input);
    let computation = if table.has("component") {
        if table.has("aggregate") {
            table.problem("aggregate", "a window takes `aggregate` or `component`, not both");
        }
        load_guest(table, shape).map(Computation::Guest)
    } else {
        Aggregates::read(table, "aggregate", &mut input, optimize).map(Computation::Aggregates)
    };
    let fields = input.fields.clone();
    shape.inputs.push(input);
    shape.has_late = true;

    let settings = settings?;
    shape.summary = settings.summary();
    shape.retractions = if settings.changelog { Retractions::Emits } else { Retractions::Refuses };
    shape.time = match (&settings.kind, settings.timing.domain) {
        (Kind::Count { .. }, _) => TimeUse::Passes,
        (_, TimeDomain::Event) => TimeUse::Needs,
        (_, TimeDomain::Processing) => TimeUse::Drops,
    };
    settings.fix(&mut shape.schema);
    shape.results = Results::of_windows(settings.kind.grid().map(Grid::zone));
    shape.results.have_window = !matches!(settings.kind, Kind::Count { .. });

    let computation = computation?;
    let mut tables = tables_of(&settings);
    match &computation {
        Computation::Aggregates(aggregates) => {
            refuse_clashes(table, &settings, aggregates);
            for aggregate in aggregates.list() {
                shape.schema.fix(&format!("aggregate.{}", aggregate.name), aggregate);
                shape.results.set(&aggregate.name, aggregate.column_type());
            }
            tables.extend(aggregates.have_sets().then_some(cells::MEMBERS));
            if aggregates.have_sets() && settings.uses_panes() {
                tables.extend([cells::SLIDING_DISTINCT, cells::SLIDING_DISTINCT_MEMBERS]);
            }
        }
        Computation::Guest(guest) if guest.role() == WindowRole::Fold => shape.schema.fix("component", FOLD),
        Computation::Guest(_) => {
            if settings.changelog {
                table.problem("changelog", "a window function's rows cannot be retracted; use an aggregate");
            }
            shape.schema.fix("component", FUNCTION);
            tables.extend([cells::RECORDS, cells::ARRIVALS]);
        }
    }
    shape.schema.tables.extend(tables.into_iter().map(Named::info));
    Some(Box::new(Factory { settings, computation, fields }))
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
    tables.extend(settings.changelog.then_some(cells::RESULTS));
    tables
}

/// Reports each name that a result would have twice.
fn refuse_clashes(table: &Table<'_>, settings: &Settings, aggregates: &Aggregates) {
    let own = settings.own_fields();
    let keys = own.iter().enumerate().map(|(index, (name, _))| ("key", name, &own[..index]));
    let named = aggregates.list().iter().map(|aggregate| ("aggregate", &aggregate.name, &own[..]));
    for (key, name, before) in keys.chain(named) {
        if let Some((_, what)) = before.iter().find(|(taken, _)| taken == name) {
            table.problem(
                key,
                format!("a result would have `{name}` twice, since that is also {what}; rename it"),
            );
        }
    }
}
