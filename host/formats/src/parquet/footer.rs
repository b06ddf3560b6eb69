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

/// A tree like that of `node`, with what `change` makes of each leaf in turn.
pub fn map_leaves(node: &TypePtr, change: &mut dyn FnMut(&TypePtr) -> Result<TypePtr>) -> Result<TypePtr> {
    if !node.is_group() {
        return change(node);
    }
    let fields = node.get_fields().iter().map(|field| map_leaves(field, change)).collect::<Result<_>>()?;
    Ok(Arc::new(Type::GroupType { basic_info: node.get_basic_info().clone(), fields }))
}

fn mark_text(leaf: &TypePtr, leaves: Leaves<'_>) -> Result<TypePtr> {
    let (Some(is_json), Physical::BYTE_ARRAY) = (leaves.next(), leaf.get_physical_type()) else {
        return Ok(leaf.clone());
    };
    let mark = if is_json { LogicalType::Json } else { LogicalType::String };
    let marked = Type::primitive_type_builder(leaf.name(), Physical::BYTE_ARRAY);
    Ok(Arc::new(marked.with_repetition(Repetition::OPTIONAL).with_logical_type(Some(mark)).build()?))
}

/// The Parquet form of `schema`, whose arrays have the types in `arrow`.
pub fn describe(schema: &Schema, arrow: &arrow_schema::Schema) -> Result<SchemaDescriptor> {
    let mut leaves = schema.0.values().flat_map(DataType::leaves).map(|leaf| *leaf == DataType::Json);
    let plain = ArrowSchemaConverter::new().schema_root("record").convert(arrow)?;
    Ok(SchemaDescriptor::new(map_leaves(&plain.root_schema_ptr(), &mut |leaf| mark_text(leaf, &mut leaves))?))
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
