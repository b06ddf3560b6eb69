//! Makes a column of keys from fields whose text is already in the canonical form, as nearly all are.

use wasmill_core::batch::{Batch, FieldColumn, Keys};
use wasmill_core::json::{is_key, write_canonical_key};
use wasmill_core::key::Key;
use wasmill_core::limits::MAX_KEY_BYTES;
use wasmill_core::prefetch::prefetch_start;

/// Keys are prefetched this many rows ahead, since another core may have read their records.
const AHEAD: usize = 32;

/// The bytes from a row's field on and its length, if that is a key as it stands.
#[inline(always)]
fn plain_key(column: FieldColumn<'_>, row: usize) -> Option<(&[u8], usize)> {
    let field = column.get(row);
    let (text, len) = column.bytes_from(row);
    let is_typed = field.is_plain_text() && len <= MAX_KEY_BYTES || field.int().is_some();
    (is_typed || len > 0 && is_key(&text[..len])).then_some((text, len))
}

/// Gives `rows` their keys for as long as those need no rewriting, and returns the rest.
#[inline(never)]
pub fn set_plain_keys<'r>(column: FieldColumn<'_>, rows: &'r [u32], keys: &mut Keys) -> &'r [u32] {
    for (at, &row) in rows.iter().enumerate() {
        if let Some(&later) = rows.get(at + AHEAD) {
            prefetch_start(column.bytes_from(later as usize).0);
        }
        let Some((text, len)) = plain_key(column, row as usize) else { return &rows[at..] };
        keys.set(row as usize, Key::new(&text[..len]), text);
    }
    &[]
}

/// The same for keys of several `columns`, which are put together in `written`.
#[inline(never)]
pub fn set_plain_compound_keys<'r>(
    batch: &Batch,
    columns: &[usize],
    rows: &'r [u32],
    keys: &mut Keys,
    written: &mut Vec<u8>,
) -> &'r [u32] {
    for (at, &row) in rows.iter().enumerate() {
        if let Some(&later) = rows.get(at + AHEAD) {
            columns
                .iter()
                .for_each(|&column| prefetch_start(batch.column(column).bytes_from(later as usize).0));
        }
        let parts = columns.iter().map(|&column| plain_key(batch.column(column), row as usize));
        let Some(len) = write_canonical_key(parts, written) else { return &rows[at..] };
        keys.set(row as usize, Key::new(&written[..len]), written);
    }
    &[]
}
