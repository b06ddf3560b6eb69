//! The settings of the `postgres` source, which scans a table or follows tables.

use std::sync::Arc;

use wasmill_core::manifest::{Setting, Table};
use wasmill_core::plan::Shape;
use wasmill_core::registry::Define;
use wasmill_core::source::SourceFactory;

use super::catalog::{Place, Selection};
use super::server::Endpoint;
use super::{replication, scan};
use crate::base::remote::Login;

/// Reads a table or a view of PostgreSQL, or follows the changes of tables.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    login: Login,
    /// With this, `table` is taken whole, dots and all.
    schema: Option<String>,
    /// A table such as `orders` or `sales.orders`, or with `follow` a list of them.
    #[setting(required)]
    table: Vec<String>,
    #[setting(flatten)]
    selection: Selection,
    /// The columns that the rows are sorted by: all of them, or with `follow` those of a snapshot.
    order: Vec<String>,
    /// Takes a snapshot, and then follows logical replication as a changelog.
    follow: bool,
    #[setting(flatten)]
    replication: replication::Settings,
}

impl Define for Settings {
    type Factory = dyn SourceFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SourceFactory>> {
        let Self { login, schema, table: names, selection, order, follow, replication } = self;
        for key in replication::Settings::KEYS.into_iter().filter(|key| !follow && table.has(key)) {
            table.problem(key, "needs `follow = true`");
        }
        if !follow && names.len() > 1 {
            table.problem("table", "only a source with `follow = true` reads several tables");
        }
        let endpoint = Endpoint::new(login, table).map(Arc::new);
        let places =
            names.into_iter().filter_map(|name| Place::new(endpoint.clone(), schema.clone(), name, table));
        let mut places = Vec::from_iter(places);
        if follow {
            return replication.define((places, selection, order), table, shape);
        }
        Some(scan::source(table.name(), (places.pop()?, selection, order), shape))
    }
}
