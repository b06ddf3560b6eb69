//! Writes decoded rows as JSON objects with typed fields, so that they need no scan.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Fields};
use wasmill_core::batch::{BadRecord, Batch, Checked, Field, Header, Origin};
use wasmill_core::limits::{BATCH_BYTES, MAX_RECORD_BYTES};
use wasmill_core::message::excerpt;
use wasmill_core::stored_type::StoredColumns;

use super::values::{Label, Values};
use crate::read::oversized;

/// A field that all the records of a file get.
pub struct Constant {
    /// Its name.
    pub name: String,
    /// Its JSON text.
    pub value: String,
    /// Whether it takes the place of a record's own field of that name. Otherwise it gives way.
    pub replaces: bool,
}

/// The form of a file's records.
pub struct Records {
    columns: StoredColumns,
    labels: Vec<Label>,
    /// What follows the columns in each record, with the fields in that text.
    end: (Vec<u8>, Vec<Field>),
    checked: Checked,
}

impl Records {
    pub fn new(columns: StoredColumns, constants: Vec<Constant>) -> Self {
        let mut names = Vec::from_iter(columns.iter().map(|(name, _)| name.clone()));
        let labels = names.iter().zip(0..).map(|(name, number)| Label::new(name, number)).collect();
        let (mut end, mut fields) = (Vec::new(), Vec::new());
        for Constant { name, value, .. } in constants {
            if !names.contains(&name) {
                Label::new(&name, names.len()).write(&mut end);
                fields.push(Field::of_json(value.as_bytes()).moved_by(end.len() as u32));
                end.extend(value.bytes());
                names.push(name);
            }
        }
        end.extend(names.is_empty().then_some(b'{'));
        Self { columns, labels, end: (end, fields), checked: Checked::Table(names.into()) }
    }

    /// Adds these `rows` of `arrays` to `batch`. `origin` is that of the first.
    pub fn write(&self, arrays: &RecordBatch, rows: Range<usize>, origin: Origin, batch: &mut Batch) {
        let mut columns = Vec::from_iter(
            self.columns
                .iter()
                .zip(arrays.columns())
                .map(|((_, kind), array)| Values::new(kind, array, rows.len())),
        );
        let before = batch.len();
        for (row, position) in rows.zip(origin.position..) {
            let origin = Origin { position, ..origin };
            let written = batch.try_push(
                Header::new(origin),
                #[inline(always)]
                |out, fields| self.write_row(&mut columns, row, out, fields),
            );
            if let Err(cause) = written {
                batch.bad.push(self.refusal(&mut columns, row, origin, cause));
            }
        }
        batch.note_checked(batch.len() - before, &self.checked);
    }

    #[inline(always)]
    fn write_row(
        &self,
        columns: &mut [Values<'_>],
        row: usize,
        out: &mut Vec<u8>,
        fields: &mut Vec<Field>,
    ) -> Result<(), String> {
        let start = out.len();
        for (number, (column, label)) in columns.iter_mut().zip(&self.labels).enumerate() {
            label.write(out);
            let at = (out.len() - start) as u32;
            let field = column.write(row, out).map_err(|fault| self.blame(number, fault))?;
            fields.push(field.moved_by(at));
        }
        if !self.end.0.is_empty() {
            fields.extend(self.end.1.iter().map(|field| field.moved_by((out.len() - start) as u32)));
            out.extend_from_slice(&self.end.0);
        }
        out.push(b'}');
        if out.len() - start <= MAX_RECORD_BYTES { Ok(()) } else { Err(oversized()) }
    }

    #[cold]
    fn blame(&self, column: usize, fault: &str) -> String {
        format!("the column `{}` {fault}", excerpt(self.columns[column].0.as_bytes()))
    }

    /// A bad record with those of a row's values that can be written.
    #[cold]
    fn refusal(&self, columns: &mut [Values<'_>], row: usize, origin: Origin, cause: String) -> BadRecord {
        let mut raw = Vec::new();
        for (column, label) in columns.iter_mut().zip(&self.labels) {
            label.write(&mut raw);
            let start = raw.len();
            if column.write(row, &mut raw).is_err() || raw.len() > BATCH_BYTES {
                raw.truncate(start);
                raw.extend_from_slice(b"null");
            }
        }
        raw.extend(self.end.0.iter().chain(b"}"));
        BadRecord { raw, origin, cause }
    }
}

/// As many of the first of these `rows` as fit a batch, and at least one.
pub fn fitting(arrays: &RecordBatch, mut rows: Range<usize>) -> Range<usize> {
    let fields = arrays.schema_ref().fields();
    while rows.len() > 1 && members_size(fields, arrays.columns(), &rows) > BATCH_BYTES {
        rows.end = rows.start + rows.len() / 2;
    }
    rows
}

fn members_size(fields: &Fields, arrays: &[ArrayRef], rows: &Range<usize>) -> usize {
    fields.iter().zip(arrays).map(|(field, array)| field.name().len() * rows.len() + size(array, rows)).sum()
}

/// About how long the JSON of these `rows` is.
fn size(array: &dyn Array, rows: &Range<usize>) -> usize {
    const USUAL_BYTES: usize = 8;
    let inner = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    USUAL_BYTES * rows.len()
        + match array.data_type() {
            // The lowest bits of a view are its length.
            DataType::BinaryView => {
                array.as_binary_view().views()[rows.clone()].iter().map(|&view| view as u32 as usize).sum()
            }
            DataType::FixedSizeBinary(length) => *length as usize * rows.len(),
            DataType::List(_) => {
                size(array.as_list::<i32>().values(), &inner(array.as_list::<i32>().value_offsets()))
            }
            DataType::Map(..) => size(array.as_map().entries(), &inner(array.as_map().value_offsets())),
            DataType::Struct(fields) => members_size(fields, array.as_struct().columns(), rows),
            _ => 0,
        }
}
