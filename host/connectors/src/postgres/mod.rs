//! The `postgres` sink, which appends or upserts, its source, and lookups in PostgreSQL.
//!
//! Rows travel as one JSON parameter, which the server unpacks into the columns' own types. The text
//! of a statement holds only quoted names, and type names and defaults that the server gave.

mod append;
mod blame;
mod catalog;
mod lookup;
mod mapping;
mod parameters;
mod replication;
mod scan;
mod server;
pub mod source;
mod tls;
mod upsert;
mod values;

use wasmill_core::manifest::{Setting, Table};
use wasmill_core::plan::{Deletes, Retractions, Shape};
use wasmill_core::registry::Define;
use wasmill_core::sink::SinkFactory;

use self::append::Append;
pub(crate) use self::catalog::ColumnPaths;
use self::catalog::{Place, PlaceSettings};
pub(crate) use self::lookup::RowsSettings;
use self::mapping::Destination;
use crate::base::{keyed, staged};

/// Appends or upserts rows in PostgreSQL.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten, check = PlaceSettings)]
    place: Option<Place>,
    /// The only columns to write, or each with its field path.
    columns: Option<ColumnPaths>,
    /// The columns of a unique index. With them the sink upserts, and else appends.
    key: Vec<String>,
    #[setting(flatten)]
    staging: staged::Settings,
    /// Where an appending sink notes its progress.
    #[setting(default = "wasmill_markers", when = !table.has("key"))]
    marker_table: String,
}

impl Define for Settings {
    type Factory = dyn SinkFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
        let Self { place, columns, key, staging, marker_table } = self;
        let input = shape.inputs.first_mut()?;
        input.require_json();
        if let Some(ColumnPaths(pairs)) = &columns
            && let Some(name) = key.iter().find(|name| pairs.iter().all(|(column, _)| column != *name))
        {
            table.problem("key", format!("the column `{name}` is not among `columns`"));
        }
        let destination = place.map(|place| Destination::new(place, table.name(), columns, key));
        if !table.has("key") {
            shape.retractions = Retractions::Refuses;
            let destination = destination?;
            shape.summary = format!("appends to {}", destination.place.describe());
            return Some(staged::sink(Append { destination, marker_table }, staging));
        }
        if table.has("marker_table") {
            table
                .problem("marker_table", "is only for a sink that appends; one with a `key` needs no marker");
        }
        input.deletes = Deletes::ByKey;
        let destination = destination?;
        shape.summary = format!("upserts into {}", destination.place.describe());
        Some(keyed::sink(destination, staging, input, table))
    }
}
