//! The `postgres` sink, which appends or upserts, and lookups in PostgreSQL.
//!
//! Rows travel as one JSON parameter, which the server unpacks into the columns' own types. The text
//! of a statement holds only quoted names, and type names and defaults that the server gave.

mod append;
mod blame;
mod catalog;
mod lookup;
mod mapping;
mod parameters;
mod server;
mod tls;
mod upsert;
mod values;

use wasmill_core::manifest::Table;
use wasmill_core::plan::{Deletes, Retractions, Shape};
use wasmill_core::sink::SinkFactory;

use self::mapping::Destination;
use crate::base::link::Server;
use crate::base::{idempotent, staged};

pub use lookup::Rows;

/// Reads a `postgres` sink's table.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
    shape.inputs.first_mut()?.require_json();
    let destination = Destination::from_manifest(table);
    if table.has("key") {
        for key in ["delivery", "on_refusal", "max_staged", "marker_table"] {
            if table.has(key) {
                table.problem(key, "is only for a sink that appends; one with a `key` writes at once");
            }
        }
        shape.inputs[0].deletes = Deletes::ByKey;
        let destination = destination?;
        shape.summary = format!("upserts into {}", destination.describe());
        return Some(idempotent::sink(destination));
    }
    shape.retractions = Retractions::Refuses;
    let settings = staged::Settings::from_manifest(table);
    let markers = table.optional("marker_table").unwrap_or_else(|| "wasmill_markers".to_owned());
    let destination = destination?;
    shape.summary = format!("appends to {}", destination.describe());
    Some(staged::sink(append::Append::new(destination, markers), settings))
}
