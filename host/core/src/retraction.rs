//! The mark that a retraction gains where it is written as a record.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::batch::{Batch, Checked, Row, RowKind};
use crate::json::{Scanner, members, write_name};

/// The field that is `true` in the record of a tombstone, which deletes its key.
pub const TOMBSTONE: &str = "_tombstone";
/// The mark's field, whose value is `true`.
pub const FIELD: &str = "_retract";
/// How a marked record starts.
const START: &[u8] = br#"{"_retract":true"#;

/// Appends `record`, which is valid JSON, with the mark as its first field. An error appends nothing.
pub fn write_marked(record: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    let members = record.trim_ascii().strip_prefix(b"{").ok_or("a retraction must be a JSON object")?;
    let members = members.trim_ascii_start();
    out.extend_from_slice(START);
    out.extend((members != b"}").then_some(b','));
    out.extend_from_slice(members);
    Ok(())
}

/// Whether `record` starts as those of [`write_marked`] do.
pub fn is_marked(record: &[u8]) -> bool {
    record.starts_with(START)
}

/// What the mark's field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// True: the record is a retraction.
    Set,
    /// Null, as in the other rows of a table that has the column.
    Empty,
}

/// Whether any record of `batch` may have the mark's field. Only `false` is certain.
pub fn may_be_marked(batch: &Batch) -> bool {
    match batch.checked() {
        Some(Checked::Utf8) => false,
        Some(Checked::Table(columns)) => columns.iter().any(|name| name == FIELD),
        None => batch.buffers().any(may_hold_mark),
    }
}

/// Whether the mark's field may be anywhere in `text`.
pub fn may_hold_mark(text: &[u8]) -> bool {
    static NAME: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(FIELD));
    NAME.find(text).is_some()
}

/// The mark of `record`, wherever it stands among its fields. If it has one, `rest` is the record without it.
/// Text that is not JSON has none.
pub fn take_mark(record: &[u8], scanner: &mut Scanner, rest: &mut Vec<u8>) -> Option<Mark> {
    if !may_hold_mark(record) || scanner.scan(record).is_err() {
        return None;
    }
    let mut mark = None;
    rest.clear();
    rest.push(b'{');
    let visit = |name: Cow<'_, str>, value: &[u8]| match (&*name, value) {
        // A table's column may have been typed as text.
        (FIELD, b"true" | b"\"true\"") => mark = Some(Mark::Set),
        (FIELD, b"null") => mark = Some(Mark::Empty),
        _ => {
            write_name(&name, rest);
            rest.extend_from_slice(value);
        }
    };
    members(record, visit).ok()?;
    rest.push(b'}');
    mark
}

/// Whether `row` is a tombstone on its way to delete its key. It lacks all other fields of the row that it deletes.
#[inline]
pub fn is_tombstone(row: Row<'_>) -> bool {
    let mut is_set = false;
    row.header.kind == RowKind::Retract
        && members(row.value, |name, value| is_set |= name == TOMBSTONE && value == b"true").is_ok()
        && is_set
}
