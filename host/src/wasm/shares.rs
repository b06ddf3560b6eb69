//! What an instance keeps outside its keyed state, in the form that a checkpoint takes.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::cells::{Cells, Owner};
use super::declared::{MEMORY_NAME, StateKind};
use super::exports::MemoryEntry;
use crate::state::{Deal, Share, Stamp, Stored};

/// The value of a share: a list's element, or an entry of a broadcast map. Checkpoints hold it.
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
pub fn save_states(cells: &mut Cells) -> Result<Vec<Share>> {
    let mut shares = Vec::new();
    for (id, spec) in cells.declared.clone().states.iter().enumerate() {
        let deal = match spec.kind {
            StateKind::SplitList => Deal::Split,
            StateKind::UnionList => Deal::Union,
            StateKind::Broadcast => Deal::Copy,
            _ => continue,
        };
        let is_map = spec.kind == StateKind::Broadcast;
        cells.visit_stored(id, &Owner::INSTANCE, &mut |sub, Stored { value, stamp }| {
            // A list's counter is made anew by a restore.
            if is_map || !sub.is_empty() {
                let element =
                    Element { version: stamp.version, map_key: if is_map { sub } else { &[] }, value };
                shares.push(element.encode().map(|value| Share {
                    name: spec.name.clone(),
                    deal: deal.clone(),
                    value,
                }));
            }
            ControlFlow::Continue(())
        })?;
    }
    Ok(shares.into_iter().collect::<postcard::Result<_>>()?)
}

/// Fills the states that are not keyed, and returns the pieces of the guest's own memory.
pub fn restore(cells: &mut Cells, shares: Vec<Share>) -> Result<Vec<MemoryEntry>> {
    let (declared, mut memory) = (cells.declared.clone(), Vec::new());
    for share in shares {
        if share.name == MEMORY_NAME {
            let key = if let Deal::ByKey(key) = share.deal { Some(String::from_utf8(key)?) } else { None };
            memory.push(MemoryEntry { key, value: share.value });
        } else if let Some(id) = declared.states.iter().position(|spec| spec.name == share.name) {
            let Element { version, map_key, value } = Element::decode(&share.value)
                .with_context(|| format!("the stored state `{}` is damaged", share.name))?;
            let spec = &declared.states[id];
            if spec.kind == StateKind::Broadcast {
                let stored = Stored { value, stamp: Stamp { version, expiry: None } };
                cells.stores.instance.write(Owner::INSTANCE.cell(spec, map_key), Some(stored))?;
            } else {
                cells.append(id, &Owner::INSTANCE, value, Some(version))?;
            }
        }
    }
    Ok(memory)
}

/// A piece of the guest's own memory as a share.
pub fn of_memory(entry: MemoryEntry) -> Share {
    let deal = entry.key.map_or(Deal::Split, |key| Deal::ByKey(key.into_bytes()));
    Share { name: MEMORY_NAME.to_owned(), deal, value: entry.value }
}
