//! The form of a staged file: each record after its length, in four bytes, little-endian.

use wasmill_core::batch::{BadRecord, Row};

/// A file is closed at this size, so that it can be checked in memory before any of it is sent.
pub const FILE_BYTES: usize = 4 << 20;

/// Encoded records.
#[derive(Default)]
pub(super) struct Records {
    pub bytes: Vec<u8>,
    pub count: u64,
}

impl Records {
    /// Adds a row, or sets it aside in `bad`. Returns the number of bytes added.
    pub fn push(
        &mut self,
        encode: impl FnOnce(Row<'_>, &mut Vec<u8>) -> Result<(), String>,
        row: Row<'_>,
        bad: &mut Vec<BadRecord>,
    ) -> usize {
        let start = self.bytes.len();
        self.bytes.extend([0; 4]);
        match encode(row, &mut self.bytes) {
            Ok(()) => {
                let length = (self.bytes.len() - start - 4) as u32;
                self.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
                self.count += 1;
            }
            Err(cause) => {
                self.bytes.truncate(start);
                bad.push(BadRecord { raw: row.value.to_vec(), origin: row.header.origin, cause });
            }
        }
        self.bytes.len() - start
    }
}
