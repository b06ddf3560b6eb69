//! Parquet, with one row group for each run of records.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::schema::{Cells, integer};
use super::{Encoder, lines};
use crate::format::TimeFormat;
use crate::format::column::{Column, ColumnType};
use crate::json::Json;

pub struct File {
    cells: Cells,
    writer: SerializedFileWriter<Vec<u8>>,
}

fn field(column: &Column) -> Result<Arc<Type>> {
    let (physical, logical) = match column.kind {
        // It has had only nulls, and readers merge this type with any other.
        ColumnType::Any => (Physical::INT32, Some(LogicalType::Unknown)),
        ColumnType::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        ColumnType::Integer => (Physical::INT64, None),
        ColumnType::Number => (Physical::DOUBLE, None),
        ColumnType::Boolean => (Physical::BOOLEAN, None),
        ColumnType::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
        ColumnType::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
    };
    let field = Type::primitive_type_builder(&column.name, physical).with_repetition(Repetition::OPTIONAL);
    Ok(Arc::new(field.with_logical_type(logical).build()?))
}

impl File {
    pub fn new(cells: Cells) -> Result<Self> {
        let fields = cells.columns.iter().map(field).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("record").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        Ok(Self { cells, writer: SerializedFileWriter::new(Vec::new(), schema.into(), properties.into())? })
    }
}

/// A column's values in a row group: the number of each row that has one, and its JSON text.
type Values<'a> = Vec<(usize, &'a [u8])>;

impl Encoder for File {
    fn encode(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        let mut columns = vec![Values::new(); self.cells.columns.len()];
        let mut rows = 0;
        for record in lines(staged) {
            self.cells
                .split(record, |number, _, value| columns[number].extend(value.map(|text| (rows, text))));
            rows += 1;
        }
        let mut group = self.writer.next_row_group()?;
        for (column, values) in self.cells.columns.iter().zip(columns) {
            let mut writer = group.next_column()?.context("the file lacks a column")?;
            write_column(writer.untyped(), column.kind, &values, rows)
                .with_context(|| format!("column `{}`", column.name))?;
            writer.close()?;
        }
        group.close()?;
        self.writer.flush()?;
        *staged = std::mem::take(self.writer.inner_mut());
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}

fn write_column(
    writer: &mut ColumnWriter<'_>,
    kind: ColumnType,
    values: &Values<'_>,
    rows: usize,
) -> Result<()> {
    fn convert<T>(values: &Values<'_>, mut value: impl FnMut(&[u8]) -> Option<T>) -> Result<Vec<T>> {
        values
            .iter()
            .map(|(_, text)| value(text).ok_or_else(|| anyhow!("a value does not fit its type")))
            .collect()
    }
    let mut present = vec![0; rows];
    values.iter().for_each(|&(row, _)| present[row] = 1);
    let present = Some(&present[..]);
    match writer {
        ColumnWriter::BoolColumnWriter(out) => {
            out.write_batch(&convert(values, |text| Some(text == b"true"))?, present, None)
        }
        ColumnWriter::Int64ColumnWriter(out) if kind == ColumnType::Time => {
            let mut time = TimeFormat::default();
            out.write_batch(&convert(values, |text| time.parse(text).ok())?, present, None)
        }
        ColumnWriter::Int64ColumnWriter(out) => out.write_batch(&convert(values, integer)?, present, None),
        ColumnWriter::DoubleColumnWriter(out) => {
            out.write_batch(&convert(values, |text| str::from_utf8(text).ok()?.parse().ok())?, present, None)
        }
        ColumnWriter::ByteArrayColumnWriter(out) => {
            let bytes = |text: &[u8]| match Json::parse(text) {
                Json::Text(text) if kind == ColumnType::Text => Some(ByteArray::from(&*text)),
                _ => Some(ByteArray::from(text)),
            };
            out.write_batch(&convert(values, bytes)?, present, None)
        }
        ColumnWriter::Int32ColumnWriter(out) => out.write_batch(&convert(values, |_| None)?, present, None),
        _ => unreachable!("`field` gives no other type"),
    }?;
    Ok(())
}
