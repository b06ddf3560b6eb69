//! A schema as a file's footer has it. Text and JSON are bytes in the arrays, so their marks are set and read here.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_schema::{DataType as Arrow, TimeUnit};
use parquet::arrow::{ArrowSchemaConverter, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::write::schema::{DataType, Schema};

/// For each leaf of a schema in turn, whether it is JSON.
type Leaves<'a> = &'a mut dyn Iterator<Item = bool>;

fn mark_texts(node: &TypePtr, leaves: Leaves<'_>) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let marked = if node.is_group() {
        let fields =
            node.get_fields().iter().map(|field| mark_texts(field, leaves)).collect::<Result<_>>()?;
        let group = Type::group_type_builder(node.name()).with_fields(fields);
        let group = if info.has_repetition() { group.with_repetition(info.repetition()) } else { group };
        group.with_logical_type(info.logical_type_ref().cloned()).build()?
    } else if let (Some(is_json), Physical::BYTE_ARRAY) = (leaves.next(), node.get_physical_type()) {
        let mark = if is_json { LogicalType::Json } else { LogicalType::String };
        let leaf = Type::primitive_type_builder(node.name(), Physical::BYTE_ARRAY);
        leaf.with_repetition(Repetition::OPTIONAL).with_logical_type(Some(mark)).build()?
    } else {
        return Ok(node.clone());
    };
    Ok(Arc::new(marked))
}

/// The Parquet form of `schema`, whose arrays have the types in `arrow`.
pub fn describe(schema: &Schema, arrow: &arrow_schema::Schema) -> Result<SchemaDescriptor> {
    let mut leaves = schema.0.values().flat_map(DataType::leaves).map(|leaf| *leaf == DataType::Json);
    let plain = ArrowSchemaConverter::new().schema_root("record").convert(arrow)?;
    Ok(SchemaDescriptor::new(mark_texts(&plain.root_schema_ptr(), &mut leaves)?))
}

/// The schema of a file that a sink has written.
pub fn read_schema(file: &mut dyn Read) -> Result<Schema> {
    let mut copy = tempfile::tempfile()?;
    std::io::copy(file, &mut copy)?;
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&copy)?;
    let stored = metadata.file_metadata().schema_descr();
    let mut leaves = stored.columns().iter().map(|leaf| leaf.converted_type() == ConvertedType::JSON);
    fields_of(parquet_to_arrow_schema(stored, None)?.fields(), &mut leaves)
}

fn fields_of(fields: &arrow_schema::Fields, leaves: Leaves<'_>) -> Result<Schema> {
    let typed = fields.iter().map(|field| Ok((field.name().clone(), type_of(field.data_type(), leaves)?)));
    typed.collect::<Result<_>>().map(Schema)
}

fn type_of(arrow: &Arrow, leaves: Leaves<'_>) -> Result<DataType> {
    let is_json = !arrow.is_nested() && leaves.next() == Some(true);
    Ok(match arrow {
        Arrow::Null => DataType::Null,
        Arrow::Boolean => DataType::Boolean,
        Arrow::Int64 => DataType::Integer,
        &Arrow::Decimal128(precision, scale) => DataType::Decimal(precision, scale.try_into()?),
        Arrow::Float64 => DataType::Double,
        Arrow::Utf8 if is_json => DataType::Json,
        Arrow::Utf8 => DataType::Text,
        Arrow::Date32 => DataType::Date,
        Arrow::Timestamp(TimeUnit::Millisecond, _) => DataType::Timestamp(3),
        Arrow::Timestamp(TimeUnit::Microsecond, _) => DataType::Timestamp(6),
        Arrow::Timestamp(TimeUnit::Nanosecond, _) => DataType::Timestamp(9),
        Arrow::List(element) => DataType::List(Box::new(type_of(element.data_type(), leaves)?)),
        Arrow::Struct(fields) => DataType::Struct(fields_of(fields, leaves)?),
        other => bail!("it has a column of the type {other}, which no sink writes"),
    })
}
