//! What the manifest says of a source that follows its tables.

use std::sync::Arc;

use anyhow::anyhow;
use wasmill_core::manifest::Setting;
use wasmill_core::retry::Failure;

use crate::postgres::catalog::{Place, Selection};
use crate::postgres::server::Endpoint;

/// A failure that no retry mends.
pub fn refusal(why: String) -> Failure {
    Failure::Fatal(anyhow!(why))
}

/// The fields that are added to each row.
#[derive(Default, Hash, Setting)]
pub struct Metadata {
    /// Gets the name of the row's table, as `table` has it.
    pub table: Option<String>,
    /// Gets the time of the row's commit.
    pub time: Option<String>,
}

impl Metadata {
    /// Their names.
    pub fn fields(&self) -> impl Iterator<Item = &String> {
        self.table.iter().chain(&self.time)
    }
}

/// The source's settings, once they are checked.
pub struct Spec {
    /// The source's name.
    pub name: String,
    pub endpoint: Arc<Endpoint>,
    pub places: Vec<Place>,
    pub selection: Selection,
    /// The columns that a snapshot is sorted by.
    pub order: Vec<String>,
    pub metadata: Metadata,
    pub slot: String,
    /// Whether the slot lasts only as long as a connection, since no checkpoint outlasts the job.
    pub is_temporary: bool,
    pub publication: String,
    /// Whether the source may create the publication, and add tables to it.
    pub owns_publication: bool,
}

impl Spec {
    /// Names the server in messages.
    pub fn server(&self) -> String {
        format!("PostgreSQL at {}", self.endpoint.address())
    }

    /// Whether the records have this column.
    pub fn selects(&self, column: &String) -> bool {
        self.selection.columns.is_empty() || self.selection.columns.contains(column)
    }

    /// The refusal to go on from a position, after which changes may be missing for this reason.
    pub fn gap(&self, why: &str) -> Failure {
        refusal(format!(
            "{why}, so changes may be missing; `--drop-state {}` takes a new snapshot and emits what differs from \
             the rows so far, and `--fresh` starts the whole job over",
            self.name
        ))
    }
}
