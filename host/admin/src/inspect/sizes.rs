//! Measures the size of each state.

use anyhow::Result;
use serde::Serialize;

use super::{Inspector, Piece, Selection, states_of};

/// The size of one state of one node.
#[derive(Serialize)]
pub struct Size {
    /// The node's name.
    pub node: String,
    /// Its `type`.
    #[serde(rename = "type")]
    pub node_type: String,
    /// The state's name.
    pub state: String,
    /// What it holds.
    pub kind: String,
    /// How many values, elements, entries or timers it has.
    pub entries: u64,
    /// The size of their keys and values, before any compression.
    pub bytes: u64,
}

impl Inspector {
    /// The size of every state, the empty ones too, node by node.
    pub fn sizes(&self) -> Result<Vec<Size>> {
        let mut sizes = Vec::new();
        for (node, record) in &self.saved.checkpoint.nodes {
            sizes.extend(states_of(record).into_iter().map(|state| Size {
                node: node.clone(),
                node_type: record.kind.clone(),
                state: state.name,
                kind: state.kind,
                entries: 0,
                bytes: 0,
            }));
        }
        self.read(Selection::default(), &mut |item| {
            let bytes = match item.piece {
                Piece::Cell(cell, stored) => cell.key.bytes.len() + cell.sub.len() + stored.value.len(),
                Piece::OperatorState(entry) => entry.value.len(),
                Piece::Pending(work) => work.len(),
            };
            if let Some(size) =
                sizes.iter_mut().find(|size| size.node == item.node && size.state == item.state.name)
            {
                size.entries += u64::from(!item.is_bookkeeping());
                size.bytes += bytes as u64;
            }
            Ok(())
        })?;
        Ok(sizes)
    }
}
