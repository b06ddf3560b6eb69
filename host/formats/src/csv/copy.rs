//! Makes a record of a row in one pass, if the row has a sound cell for each column and is no header.
//!
//! Most cells are copied a block at a time. Any other row is left to `rows`, which splits it first.

use wasmill_core::batch;
use wasmill_core::json::simd::{Instructions, LANES, Lanes, Work, baseline};

use super::split::Splitter;
use crate::read::columns::{Columns, Copied, Field, Marks, ROOM, RecordBuilder, WINDOW};

/// The room for a record at first, and at most.
const RECORD_BYTES: (usize, usize) = (1 << 10, 256 << 10);

/// Copies the rows under one header.
pub struct Copier {
    columns: Vec<Column>,
    splitter: Splitter,
    /// The first two names of the header. A row with either in any cell may be the header again.
    names: [Vec<u8>; 2],
    /// Their [looks](look_of).
    looks: [usize; 2],
    /// The last record is at its start.
    record: Vec<u8>,
    /// Where that has the value of each column.
    values: Vec<batch::Field>,
    /// The member of a cell that is not copied.
    member: Vec<u8>,
    instructions: Instructions,
}

struct Column {
    copied: Copied,
    /// The byte that follows its cell.
    end: u8,
    /// Whether it has no name, and so is left out where it is empty.
    is_unnamed: bool,
}

/// How far a row is.
#[derive(Clone, Copy, Default)]
struct Place {
    column: usize,
    read: usize,
    written: usize,
}

/// The length and, but for its case, the first byte of a cell or a name.
#[inline(always)]
fn look_of(first: u8, len: usize) -> usize {
    len << 8 | usize::from(first | 0x20)
}

impl Copier {
    /// `header` is that of the input, if it may come again.
    pub fn new(
        (fields, unnamed): (&[Field], &[bool]),
        header: &[String],
        splitter: Splitter,
        (columns, marks): (&Columns, Marks),
    ) -> Self {
        let column = |(number, (field, &is_unnamed)): (usize, (&Field, &bool))| {
            let copied = field.copied(columns, marks);
            let end = if number + 1 == fields.len() { splitter.newline } else { splitter.delimiter };
            Column { copied: if is_unnamed { copied.without_nulls() } else { copied }, end, is_unnamed }
        };
        let names: [_; 2] = header.first_chunk().cloned().unwrap_or_default().map(String::into_bytes);
        Self {
            columns: fields.iter().zip(unnamed).enumerate().map(column).collect(),
            splitter,
            looks: names.each_ref().map(|name| name.first().map_or(0, |&first| look_of(first, name.len()))),
            names,
            record: vec![0; RECORD_BYTES.0],
            values: vec![batch::Field::default(); fields.len()],
            member: Vec::new(),
            instructions: Instructions::widest(),
        }
    }

    /// Makes room for records somewhat longer than one of `len` bytes.
    pub fn make_room(&mut self, len: usize) {
        self.record.resize((2 * len + ROOM).clamp(self.record.len(), RECORD_BYTES.1), 0);
    }

    /// Takes the row at the start of `text`, which is UTF-8. Returns its length with its line's end, its record, and
    /// where that has its values.
    #[inline]
    pub fn copy(
        &mut self,
        text: &[u8],
        (fields, columns, marks): (&mut [Field], &Columns, Marks),
    ) -> Option<(usize, &[u8], &[batch::Field])> {
        let text = &text[..text.len().min(self.record.len())];
        let mut place = Place::default();
        loop {
            place = self.instructions.run(PlainCells { copier: self, text, place });
            let Some(field) = fields.get_mut(place.column) else { break };
            place = self.take_any_cell(text, place, (field, columns, marks))?;
        }
        // Each member starts with a comma.
        self.record[0] = b'{';
        *self.record.get_mut(place.written)? = b'}';
        // A row of empty cells makes no record.
        let has_value = |value: &batch::Field| {
            value.of(&self.record).is_some_and(|text| !matches!(text, b"null" | b"\"\""))
        };
        self.values
            .iter()
            .any(has_value)
            .then(|| (place.read, &self.record[..=place.written], &self.values[..]))
    }

    /// Takes a cell of one line, unless it is at fault.
    #[inline(never)]
    fn take_any_cell(
        &mut self,
        text: &[u8],
        Place { column: number, read, written }: Place,
        (field, columns, marks): (&mut Field, &Columns, Marks),
    ) -> Option<Place> {
        let column = &self.columns[number];
        let (cell, end) = self.splitter.cell(text, read, false).ok()?;
        let bytes = cell.bytes(text);
        if *text.get(end)? != column.end
            || (!cell.is_plain() && bytes.contains(&self.splitter.newline))
            // The first value of a column is left to `rows`, which then makes another copier.
            || (!bytes.is_empty() && (!field.is_typed() || self.names.iter().any(|it| it.eq_ignore_ascii_case(bytes))))
        {
            return None;
        }
        let out = self.record.get_mut(written..)?;
        let mut copy = || {
            let from = (cell.bytes_from(text).first_chunk().filter(|_| cell.is_plain())?, bytes.len());
            column.copied.copy(from, (out.first_chunk_mut()?, written as u32), &baseline())
        };
        let value = match copy() {
            Some(value) => value,
            None if bytes.is_empty() && column.is_unnamed => batch::Field::default(),
            None => {
                let member = &mut RecordBuilder::new(columns, marks, None, &mut self.member);
                let value = field.write(Some(&cell.text(text)), member).ok()?;
                out.get_mut(..self.member.len())?.copy_from_slice(&self.member);
                value.moved_by(written as u32)
            }
        };
        self.values[number] = value;
        Some(Place { column: number + 1, read: end + 1, written: written.max(value.end as usize) })
    }
}

/// Takes cells for as long as they are short, need no escapes, have no space around them and can be copied.
struct PlainCells<'a> {
    copier: &'a mut Copier,
    text: &'a [u8],
    place: Place,
}

impl Work for PlainCells<'_> {
    type Outcome = Place;

    #[inline(always)]
    fn run(self, lanes: &impl Lanes) -> Place {
        let Self { copier: Copier { columns, splitter, looks, record, values, .. }, text, mut place } = self;
        let (delimiter, looks, record) = (splitter.delimiter, *looks, &mut record[..]);
        for (column, value) in columns[place.column..].iter().zip(&mut values[place.column..]) {
            let Some(window) = text[place.read..].first_chunk::<WINDOW>() else { break };
            let Some(out) = record[place.written..].first_chunk_mut() else { break };
            let ([low, high], _) = window.as_chunks() else { break };
            let len = match lanes.stops(low, delimiter) {
                0 => LANES + lanes.stops(high, delimiter).trailing_zeros() as usize,
                stops => stops.trailing_zeros() as usize,
            };
            let look = look_of(window[0], len);
            if window.get(len) != Some(&column.end)
                || look == looks[0]
                || look == looks[1]
                || window[0] == b' '
                || window[len.saturating_sub(1)] == b' '
            {
                break;
            }
            let Some(copied) = column.copied.copy((window, len), (out, place.written as u32), lanes) else {
                break;
            };
            *value = copied;
            place =
                Place { column: place.column + 1, read: place.read + len + 1, written: copied.end as usize };
        }
        place
    }
}
