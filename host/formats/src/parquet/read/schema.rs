//! The types of a file's columns, and which of them a pipeline reads.
//!
//! The library is given a schema whose leaves have only their physical types. Its own conversions would fail a whole
//! page for one string that is not UTF-8, and would wrap an INT96 around after the year 2262.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use wasmill_core::column::covers;
use wasmill_core::message::excerpt;
use wasmill_core::plan::Wanted;
use wasmill_core::retraction;
use wasmill_core::stored_type::{StoredColumns, StoredType};

use super::records::Constant;
use crate::parquet::footer::map_leaves;

type Leaves<'a> = &'a mut dyn Iterator<Item = StoredType>;

/// The plain form of `schema`, the arrays that it is decoded to, and what their values mean.
pub fn interpret(schema: &SchemaDescriptor) -> Result<(SchemaDescriptor, Schema, StoredColumns)> {
    let plain = SchemaDescriptor::new(map_leaves(&schema.root_schema_ptr(), &mut plain_leaf)?);
    let fields: Fields = parquet_to_arrow_schema(&plain, None)?.fields().iter().map(with_views).collect();
    let mut leaves = Vec::new();
    leaf_types(schema.root_schema(), false, &mut leaves);
    let columns = members(&fields, &mut leaves.into_iter())?;
    Ok((plain, Schema::new(fields), columns))
}

fn plain_leaf(leaf: &TypePtr) -> Result<TypePtr> {
    let (physical, length) = match **leaf {
        Type::PrimitiveType { physical_type: Physical::INT96, .. } => (Physical::FIXED_LEN_BYTE_ARRAY, 12),
        Type::PrimitiveType { physical_type, type_length, .. } => (physical_type, type_length),
        Type::GroupType { .. } => bail!("a group is no leaf"),
    };
    let plain = Type::primitive_type_builder(leaf.name(), physical).with_length(length);
    Ok(Arc::new(plain.with_repetition(leaf.get_basic_info().repetition()).build()?))
}

/// Views share their bytes with the page or the dictionary, so a long value that repeats takes no more memory.
fn with_views(field: &FieldRef) -> FieldRef {
    let kind = match field.data_type() {
        DataType::Binary => DataType::BinaryView,
        DataType::List(element) => DataType::List(with_views(element)),
        DataType::Map(entry, is_sorted) => DataType::Map(with_views(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        other => other.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}

fn leaf_types(node: &Type, is_in_variant: bool, leaves: &mut Vec<StoredType>) {
    let is_variant = matches!(node.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)));
    if node.is_group() {
        node.get_fields().iter().for_each(|field| leaf_types(field, is_in_variant || is_variant, leaves));
    } else {
        leaves.push(if is_in_variant { StoredType::Unsupported("VARIANT") } else { leaf_type(node) });
    }
}

/// Old files have only a converted type, and the library fills that in for new ones.
fn leaf_type(leaf: &Type) -> StoredType {
    let info = leaf.get_basic_info();
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 3,
        TimeUnit::MICROS => 6,
        TimeUnit::NANOS => 9,
    };
    match (info.logical_type_ref(), info.converted_type()) {
        (Some(LogicalType::Unknown), _) => StoredType::Null,
        (Some(LogicalType::Uuid), _) => StoredType::Uuid,
        (Some(LogicalType::Float16), _) => StoredType::Float,
        (Some(LogicalType::Time(time)), _) => StoredType::Time(digits(&time.unit)),
        (Some(LogicalType::Timestamp(time)), _) if time.is_adjusted_to_u_t_c => {
            StoredType::Instant(digits(&time.unit))
        }
        (Some(LogicalType::Timestamp(time)), _) => StoredType::Timestamp(digits(&time.unit)),
        (_, ConvertedType::UTF8 | ConvertedType::ENUM) => StoredType::Text,
        (_, ConvertedType::JSON) => StoredType::Json,
        (_, ConvertedType::DECIMAL) => match (leaf.get_precision().try_into(), leaf.get_scale().try_into()) {
            (Ok(precision), Ok(scale)) => StoredType::Decimal(precision, scale),
            _ => StoredType::Unsupported("DECIMAL of over 255 digits"),
        },
        (_, ConvertedType::DATE) => StoredType::Date,
        (_, ConvertedType::TIME_MILLIS) => StoredType::Time(3),
        (_, ConvertedType::TIME_MICROS) => StoredType::Time(6),
        (_, ConvertedType::TIMESTAMP_MILLIS) => StoredType::Instant(3),
        (_, ConvertedType::TIMESTAMP_MICROS) => StoredType::Instant(6),
        (_, ConvertedType::UINT_32) => StoredType::Unsigned(32),
        (_, ConvertedType::UINT_64) => StoredType::Unsigned(64),
        (_, ConvertedType::INTERVAL) => StoredType::Interval,
        _ => match leaf.get_physical_type() {
            Physical::BOOLEAN => StoredType::Boolean,
            Physical::INT32 | Physical::INT64 => StoredType::Integer,
            Physical::INT96 => StoredType::Instant(9),
            Physical::FLOAT => StoredType::Float,
            Physical::DOUBLE => StoredType::Double,
            Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY => StoredType::Bytes,
        },
    }
}

fn members(fields: &Fields, leaves: Leaves<'_>) -> Result<StoredColumns> {
    fields.iter().map(|field| Ok((field.name().clone(), stored_type(field, leaves)?))).collect()
}

fn stored_type(field: &Field, leaves: Leaves<'_>) -> Result<StoredType> {
    Ok(match field.data_type() {
        DataType::List(element) => StoredType::List(Box::new(stored_type(element, leaves)?)),
        DataType::Map(entry, _) if let DataType::Struct(parts) = entry.data_type() => {
            StoredType::Map(Box::new([stored_type(&parts[0], leaves)?, stored_type(&parts[1], leaves)?]))
        }
        DataType::Struct(fields) => StoredType::Struct(members(fields, leaves)?),
        _ => leaves.next().context("a column has no type")?,
    })
}

/// What is read of `columns`, and the numbers of its leaves.
pub fn project(
    columns: &StoredColumns,
    wanted: &Wanted,
    constants: &[Constant],
) -> Result<(StoredColumns, Vec<usize>)> {
    let names = || columns.iter().map(|(name, _)| name).chain(constants.iter().map(|it| &it.name));
    let is_there = |path: &str| names().any(|name| covers(name, path));
    // The message about a missing field lists those that there are.
    let lacks_one = wanted.only.iter().flatten().any(|(path, &is_expected)| is_expected && !is_there(path));
    let is_read = |path: &str| lacks_one || wanted.reads(path) || path == retraction::FIELD;
    let mut selection = Selection { is_read: &is_read, leaves: Vec::new(), next_leaf: 0 };
    let mut read = StoredColumns::new();
    for (name, kind) in columns {
        let is_replaced = constants.iter().any(|it| it.replaces && it.name == *name);
        let part = selection.select(name, kind, (is_replaced || !is_read(name)).then_some(false))?;
        read.extend(part.map(|part| (name.clone(), part)));
    }
    let mut seen = HashSet::new();
    if let Some((name, _)) = read.iter().find(|(name, _)| !seen.insert(name)) {
        bail!("it has two columns named `{}`", excerpt(name.as_bytes()));
    }
    Ok((read, selection.leaves))
}

struct Selection<'a> {
    is_read: &'a dyn Fn(&str) -> bool,
    leaves: Vec<usize>,
    next_leaf: usize,
}

impl Selection<'_> {
    /// The part that is read of the value at `path`. `all` says that all of it is, or none. Otherwise some is.
    fn select(&mut self, path: &str, kind: &StoredType, all: Option<bool>) -> Result<Option<StoredType>> {
        let whole = all.or(Some(true));
        Ok(match kind {
            StoredType::Struct(members) => {
                let paths = Vec::from_iter(members.iter().map(|(name, _)| format!("{path}.{name}")));
                // A member that it lacks is still null where the struct is.
                let all = all.or(whole.filter(|_| !paths.iter().any(|path| (self.is_read)(path))));
                let mut read = StoredColumns::new();
                for ((name, kind), path) in members.iter().zip(&paths) {
                    let part = self.select(path, kind, all.or((!(self.is_read)(path)).then_some(false)))?;
                    read.extend(part.map(|part| (name.clone(), part)));
                }
                (!read.is_empty()).then_some(StoredType::Struct(read))
            }
            StoredType::List(element) => {
                self.select(path, element, whole)?.map(|it| StoredType::List(it.into()))
            }
            StoredType::Map(entry) => {
                let parts = self.select(path, &entry[0], whole)?.zip(self.select(path, &entry[1], whole)?);
                parts.map(|parts| StoredType::Map(Box::new(parts.into())))
            }
            leaf => {
                let is_read = all != Some(false);
                let name = excerpt(path.as_bytes());
                ensure!(
                    !is_read || !matches!(leaf, StoredType::Unsupported(_)),
                    "its column `{name}` is a {leaf}"
                );
                self.leaves.extend(is_read.then_some(self.next_leaf));
                self.next_leaf += 1;
                is_read.then(|| leaf.clone())
            }
        })
    }
}
