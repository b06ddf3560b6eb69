//! One field of every row of a batch, for work that goes a column at a time.

use super::{Batch, Buffers, Field, Header, View};
use crate::plan::MAIN;
use crate::timestamp::{LastMinute, usual_millis};

/// The field of one number, which each row that is asked for must have.
#[derive(Clone, Copy)]
pub struct FieldColumn<'a> {
    views: &'a [View],
    /// From the first row's on.
    fields: &'a [Field],
    buffers: &'a Buffers,
}

impl<'a> FieldColumn<'a> {
    #[inline(always)]
    fn new(views: &'a [View], fields: &'a [Field], buffers: &'a Buffers, number: usize) -> Self {
        Self { views, fields: fields.get(number..).unwrap_or_default(), buffers }
    }

    /// The field of row number `row`.
    #[inline(always)]
    pub fn get(self, row: usize) -> Field {
        self.fields[self.views[row].first_field as usize]
    }

    /// The bytes from that field's JSON text on, for reading in blocks, and the text's length.
    #[inline(always)]
    pub fn bytes_from(self, row: usize) -> (&'a [u8], usize) {
        let view = self.views[row];
        let field = self.fields[view.first_field as usize];
        let start = view.start as usize + field.start as usize;
        let bytes = self.buffers.get(view.buffer).get(start..).unwrap_or_default();
        (bytes, (field.end - field.start) as usize)
    }

    /// That field's JSON text, which is empty if it is missing.
    #[inline(always)]
    pub fn text(self, row: usize) -> &'a [u8] {
        let (bytes, len) = self.bytes_from(row);
        &bytes[..len]
    }
}

impl Batch {
    /// Field number `number` of its rows.
    #[inline(always)]
    pub fn column(&self, number: usize) -> FieldColumn<'_> {
        FieldColumn::new(&self.views, &self.fields, &self.buffers, number)
    }

    /// The same, beside the headers to change.
    #[inline(always)]
    pub fn column_and_headers(&mut self, number: usize) -> (FieldColumn<'_>, &mut [Header]) {
        (FieldColumn::new(&self.views, &self.fields, &self.buffers, number), &mut self.headers)
    }

    /// Types the first field of each row as a time, for as long as it is text of the usual form. Later readers, which
    /// may be on another core, then need not look at the record.
    pub(crate) fn type_times(&mut self) {
        let mut last = LastMinute::default();
        for (view, header) in self.views.iter().zip(&self.headers) {
            if header.port != MAIN {
                continue;
            }
            let field = &mut self.fields[view.first_field as usize];
            if field.millis().is_some() {
                continue;
            }
            let record = &self.buffers.get(view.buffer)[view.start as usize..];
            let text =
                field.is_plain_text().then(|| &record[field.start as usize + 1..field.end as usize - 1]);
            let Some(millis) = text.and_then(|text| usual_millis(text, &mut last)) else { return };
            *field = Field::time_text(field.start, field.end, millis);
        }
    }
}
