//! What the source tells its [copy](super::copy) of the tables: a record, with a change as its first field.
//!
//! The source's task thus finds a row's time where the manifest says. A checkpoint may hold such records, so their
//! form can never change.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

const START: &[u8] = b"{\"_change\":\"";

/// The place of a table in the source's list.
pub type TableId = [u8; 2];

/// Tells rows apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowId {
    pub table: TableId,
    /// Of the row's key, or of all its values if the table has none.
    pub hash: [u8; 16],
    /// Without a key, several rows may have one id.
    pub is_key: bool,
}

/// What happens to the rows.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Insert(RowId),
    /// The fields that are `unchanged` are null in the record, and keep their old values.
    Update {
        old: RowId,
        new: RowId,
        unchanged: Vec<String>,
    },
    Delete(RowId),
    /// A snapshot has the record.
    Found {
        id: RowId,
        snapshot: u64,
    },
    /// The rows that this snapshot has not found are gone, from one table or from all.
    Sweep {
        table: Option<TableId>,
        snapshot: u64,
    },
}

impl Change {
    /// Whether its record is a row.
    pub fn has_row(&self) -> bool {
        !matches!(self, Self::Delete(_) | Self::Sweep { .. })
    }

    /// Appends an object with the change, and then `members`, each of which starts with a comma.
    pub fn write(&self, members: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let bytes = postcard::to_extend(self, SmallVec::<[u8; 64]>::new())?;
        out.extend(START);
        let start = out.len();
        out.resize(start + bytes.len().div_ceil(3) * 4, 0);
        BASE64_STANDARD.encode_slice(bytes, &mut out[start..])?;
        out.push(b'"');
        out.extend(members);
        out.push(b'}');
        Ok(())
    }

    /// Undoes [`Change::write`]. `record` becomes the object without the change.
    pub fn read(written: &[u8], record: &mut Vec<u8>) -> Result<Self> {
        let parts =
            written.strip_prefix(START).and_then(|rest| Some(rest.split_at(memchr::memchr(b'"', rest)?)));
        let (encoded, rest) = parts.context("the record holds no change")?;
        record.clear();
        BASE64_STANDARD.decode_vec(encoded, record)?;
        let change = postcard::from_bytes(record)?;
        record.clear();
        record.push(b'{');
        record.extend(rest.strip_prefix(b"\",").unwrap_or(b"}"));
        Ok(change)
    }
}
