//! What an entry of the log holds: the items of the requests that were stored together, one after another.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wasmill_core::batch::RowKind;

/// What an item's bytes are. The log stores the variant's number, so a new one goes last.
#[derive(Serialize, Deserialize)]
pub enum Item {
    /// A record.
    Row(RowKind),
    /// A bad record, with its cause.
    Bad(String),
    /// The receipt of a request that has an idempotency key.
    Receipt,
}

impl Item {
    /// Appends it to `entry`, with its `bytes`.
    pub fn write(&self, bytes: &[u8], entry: &mut Vec<u8>) {
        postcard::to_io(&(self, bytes.len()), &mut *entry).expect("a vector takes any bytes");
        entry.extend_from_slice(bytes);
    }

    /// Takes the first of `items`, with its bytes.
    pub fn take<'a>(items: &mut &'a [u8]) -> Result<(Self, &'a [u8])> {
        let (item, rest) = postcard::take_from_bytes(items)
            .context("the log holds a record that this version cannot read")?;
        *items = rest;
        Ok(item)
    }
}
