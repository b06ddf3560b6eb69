//! Handles tombstones: messages that have no value.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use rdkafka::Message;
use wasmill_core::batch::RowKind;
use wasmill_core::manifest::Table;
use wasmill_core::plan::{Deletes, GraphContext, Shape};
use wasmill_core::retraction;

use super::headers::last_header;

pub(super) struct Tombstones {
    source: String,
    /// What `on_tombstone` says.
    are_kept: Option<bool>,
    has_key_field: bool,
    graph_context: Arc<OnceLock<GraphContext>>,
}

impl Tombstones {
    pub fn from_manifest(table: &Table<'_>, shape: &Shape, has_key_field: bool) -> Self {
        let are_kept = table.choice("on_tombstone", &[("skip", false), ("keep", true)]);
        if are_kept == Some(true) && !has_key_field {
            table.problem(
                "on_tombstone",
                "a tombstone is only a key; give that a field with `metadata = { key = \"…\" }`",
            );
        }
        Self {
            source: table.name().to_owned(),
            are_kept,
            has_key_field,
            graph_context: shape.graph_context.clone(),
        }
    }

    /// The kind of row that the tombstone becomes, unless it is skipped. With no `on_tombstone`, it is skipped
    /// only where no delete is lost by that.
    pub fn kind_of(&self, message: &impl Message) -> Result<Option<RowKind>> {
        if let Some(are_kept) = self.are_kept {
            return Ok(are_kept.then_some(RowKind::Insert));
        }
        let GraphContext { all_delete, some_delete, .. } =
            self.graph_context.get().copied().unwrap_or_default();
        let why = match all_delete {
            Deletes::ByKey if !self.has_key_field => "the sink needs its key in a field to delete by it",
            Deletes::ByKey | Deletes::ByEnvelope => return Ok(Some(RowKind::Retract)),
            Deletes::No if some_delete != Deletes::No => {
                "only some of the nodes that it reaches can delete a key"
            }
            Deletes::No if last_header(message, retraction::FIELD).is_some() => {
                "it retracts a row of a changelog, which the nodes that it reaches cannot do by a key alone"
            }
            Deletes::No => return Ok(None),
        };
        bail!(
            "the message at {}/{}, offset {} is a tombstone, and {why}. In `sources.{}`, set `metadata = {{ key = \
             \"…\" }}` and `on_tombstone = \"keep\"` to pass tombstones on, or `on_tombstone = \"skip\"` to ignore them",
            message.topic(),
            message.partition(),
            message.offset(),
            self.source
        )
    }
}
