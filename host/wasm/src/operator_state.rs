//! Converts a guest's list state, broadcast state and saved memory to and from operator state.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wasmill_core::state::{OperatorStateEntry, Redistribution, Stamp, Stored};

use crate::cells::{Cells, Value};
use crate::declared::{MEMORY_NAME, StateKind};
use crate::exports::MemoryEntry;
use crate::owner::Owner;

/// The value of a state entry: a list's element, or an entry of a broadcast map. Checkpoints hold it.
#[derive(Serialize, Deserialize)]
pub struct Element<'a> {
    pub version: u16,
    /// Empty in a list.
    pub map_key: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Element<'a> {
    pub fn encode(&self) -> postcard::Result<Vec<u8>> {
        postcard::to_stdvec(self)
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// The elements of the states that are not keyed.
pub fn save_states(cells: &mut Cells) -> Result<Vec<OperatorStateEntry>> {
    let mut operator_state = Vec::new();
    for (id, spec) in cells.declared.clone().states.iter().enumerate() {
        let redistribution = match spec.kind {
            StateKind::SplitList => Redistribution::Split,
            StateKind::UnionList => Redistribution::Union,
            StateKind::Broadcast => Redistribution::Copy,
            _ => continue,
        };
        let is_map = spec.kind == StateKind::Broadcast;
        cells.visit_stored(id, &Owner::INSTANCE, &mut |sub, stored| {
            // A list's counter is made anew by a restore.
            if is_map || !sub.is_empty() {
                let value = &Value::of(stored).unpacked();
                let element =
                    Element { version: stored.stamp.version, map_key: if is_map { sub } else { &[] }, value };
                operator_state.push(element.encode().map(|value| OperatorStateEntry {
                    name: spec.name.clone(),
                    redistribution: redistribution.clone(),
                    value,
                }));
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(operator_state.into_iter().collect::<postcard::Result<_>>()?)
}

/// Fills the states that are not keyed, and returns the pieces of the guest's own memory.
pub fn restore(cells: &mut Cells, operator_state: Vec<OperatorStateEntry>) -> Result<Vec<MemoryEntry>> {
    let declared = cells.declared.clone();
    let mut memory = Vec::new();
    for entry in operator_state {
        if entry.name == MEMORY_NAME {
            let key = match entry.redistribution {
                Redistribution::ByKey(key) => Some(String::from_utf8(key)?),
                _ => None,
            };
            memory.push(MemoryEntry { key, value: entry.value });
        } else if let Some(id) = declared.states.iter().position(|spec| spec.name == entry.name) {
            let Element { version, map_key, value } = Element::decode(&entry.value)
                .with_context(|| format!("the stored state `{}` is damaged", entry.name))?;
            let spec = &declared.states[id];
            if spec.kind == StateKind::Broadcast {
                let stored = Stored { value, stamp: Stamp { version, ..Stamp::default() } };
                cells.stores.instance.write(Owner::INSTANCE.cell(spec, map_key), Some(stored))?;
            } else {
                cells.append(id, &Owner::INSTANCE, value, Some(version))?;
            }
        }
    }
    Ok(memory)
}

/// A piece of the guest's own memory as a state entry.
pub fn of_memory(entry: MemoryEntry) -> OperatorStateEntry {
    let redistribution =
        entry.key.map_or(Redistribution::Split, |key| Redistribution::ByKey(key.into_bytes()));
    OperatorStateEntry { name: MEMORY_NAME.to_owned(), redistribution, value: entry.value }
}
