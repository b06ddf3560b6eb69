//! Makes a record of a row in one pass, if the row has a sound cell for each column and is no header.
//!
//! Most cells are copied a block at a time. Any other row is left to `rows`, which splits it first.

use wasmill_core::batch;

use super::split::{Cell, Splitter};
use crate::read::columns::{Columns, Copied, Field, Marks, ROOM, RecordBuilder};

/// The room for a record at first, and at most.
const RECORD_BYTES: (usize, usize) = (1 << 10, 256 << 10);

/// Copies the rows under one header.
pub struct Copier {
    /// By column, how its cells are copied.
    columns: Vec<Copied>,
    /// By column, whether it has no name, and so is left out where it is empty.
    unnamed: Vec<bool>,
    /// The first two names of the header. A row with either in any cell may be the header again.
    names: [Vec<u8>; 2],
    /// The last record is at its start.
    record: Vec<u8>,
    /// Where that has the value of each column.
    values: Vec<batch::Field>,
    /// The member of a cell that is not copied.
    member: Vec<u8>,
}

/// The length and, but for its case, the first byte of a cell or a name.
#[inline(always)]
fn look_of(text: &[u8], len: usize) -> usize {
    len << 8 | usize::from(text.first().map_or(0, |first| first | 0x20))
}

impl Copier {
    /// `header` is that of the input, if it may come again.
    pub fn new(
        fields: &[Field],
        unnamed: &[bool],
        header: &[String],
        (columns, marks): (&Columns, Marks),
    ) -> Self {
        Self {
            columns: fields.iter().map(|field| field.copied(columns, marks)).collect(),
            names: header.first_chunk().cloned().unwrap_or_default().map(String::into_bytes),
            record: vec![0; RECORD_BYTES.0],
            values: vec![batch::Field::default(); fields.len()],
            member: Vec::new(),
            unnamed: unnamed.to_vec(),
        }
    }

    /// Makes room for records somewhat longer than one of `len` bytes.
    pub fn make_room(&mut self, len: usize) {
        self.record.resize((2 * len + ROOM).clamp(self.record.len(), RECORD_BYTES.1), 0);
    }

    /// Takes the row at the start of `text`, which is UTF-8. Returns its length with its line's end, its record, and
    /// where that has its values.
    #[inline(never)]
    pub fn copy(
        &mut self,
        text: &[u8],
        splitter: Splitter,
        (fields, columns, marks): (&mut [Field], &Columns, Marks),
    ) -> Option<(usize, &[u8], &[batch::Field])> {
        let text = &text[..text.len().min(self.record.len())];
        let looks = self.names.each_ref().map(|name| look_of(name, name.len()));
        let record = &mut self.record[..];
        let last = self.columns.len().checked_sub(1)?;
        let mut at = 0;
        let mut written = 0;
        let mut cell_bytes = 0;
        for (number, (column, value)) in self.columns.iter().zip(&mut self.values).enumerate() {
            let (cell, end) = splitter.cell(text, at, false).ok()?;
            if *text.get(end)? != if number == last { splitter.newline } else { splitter.delimiter } {
                return None;
            }
            at = end + 1;
            let (from, len) = cell.bytes_from(text);
            cell_bytes += len;
            if looks.contains(&look_of(from, len))
                && self.names.iter().any(|name| len > 0 && name.eq_ignore_ascii_case(&from[..len]))
            {
                return None;
            }
            let out = record.get_mut(written..)?.first_chunk_mut::<ROOM>()?;
            *value = match cell.is_plain().then(|| column.copy((from, len), out, written)).flatten() {
                Some(value) => value,
                None if len == 0 && self.unnamed[number] => batch::Field::default(),
                None => {
                    // The first value of a column is left to `rows`, which then makes another copier.
                    (len == 0 || fields[number].is_typed()).then_some(())?;
                    let member = RecordBuilder::new(columns, marks, None, &mut self.member);
                    let value = write(&mut fields[number], (cell, text), splitter.newline, member)?;
                    record.get_mut(written..written + self.member.len())?.copy_from_slice(&self.member);
                    value.moved_by(written as u32)
                }
            };
            written = written.max(value.end as usize);
        }
        // Each member starts with a comma.
        record[0] = b'{';
        *record.get_mut(written)? = b'}';
        (cell_bytes > 0).then(|| (at, &record[..=written], &self.values[..]))
    }
}

/// Writes the member for a cell of one line that cannot be copied, unless it is at fault.
#[inline(never)]
fn write(
    field: &mut Field,
    (cell, text): (Cell, &[u8]),
    newline: u8,
    mut member: RecordBuilder<'_>,
) -> Option<batch::Field> {
    if !cell.is_plain() && cell.bytes(text).contains(&newline) {
        return None;
    }
    field.write(Some(&cell.text(text)), &mut member).ok()
}
