//! Makes Arrow arrays of [packed](crate::write::packed) values.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::types::{
    ArrowPrimitiveType, ArrowTimestampType, Date32Type, Decimal128Type, Float64Type, Int64Type,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
};
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, ListArray, NullArray, PrimitiveArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field;

use crate::write::packed::entries;
use crate::write::schema::{DataType, Schema};

/// The bytes of a value, unless it is missing or null.
type Value<'a> = Option<&'a [u8]>;

fn nulls(values: &[Value<'_>]) -> Option<NullBuffer> {
    values.contains(&None).then(|| values.iter().map(Option::is_some).collect())
}

fn numbers<T: ArrowPrimitiveType, const N: usize>(
    values: &[Value<'_>],
    read: impl Fn([u8; N]) -> T::Native,
) -> PrimitiveArray<T> {
    let number = |value: &Value<'_>| read(value.and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N]));
    PrimitiveArray::new(values.iter().map(number).collect(), nulls(values))
}

fn timestamps<T: ArrowTimestampType>(values: &[Value<'_>]) -> ArrayRef {
    Arc::new(numbers::<T, 8>(values, i64::from_le_bytes).with_timezone("UTC"))
}

/// Records are valid JSON, so the bytes are UTF-8. The footer says so, which spares Arrow a second check.
fn texts(values: &[Value<'_>]) -> Result<BinaryArray> {
    let offsets = OffsetBuffer::try_from_lengths(values.iter().map(|value| value.map_or(0, <[u8]>::len)))?;
    let mut bytes = Vec::with_capacity(offsets[values.len()] as usize);
    values.iter().flatten().for_each(|text| bytes.extend_from_slice(text));
    Ok(BinaryArray::try_new(offsets, bytes.into(), nulls(values))?)
}

fn array(kind: &DataType, values: &[Value<'_>]) -> Result<ArrayRef> {
    Ok(match kind {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => {
            Arc::new(BooleanArray::from_iter(values.iter().map(|it| it.map(|it| it == [1]))))
        }
        DataType::Integer => Arc::new(numbers::<Int64Type, 8>(values, i64::from_le_bytes)),
        &DataType::Decimal(precision, scale) => {
            let array = numbers::<Decimal128Type, 16>(values, i128::from_le_bytes);
            Arc::new(array.with_precision_and_scale(precision, scale as i8)?)
        }
        DataType::Double => Arc::new(numbers::<Float64Type, 8>(values, f64::from_le_bytes)),
        DataType::Text | DataType::Unknown | DataType::Json => Arc::new(texts(values)?),
        DataType::Date => Arc::new(numbers::<Date32Type, 4>(values, i32::from_le_bytes)),
        DataType::Timestamp(3) => timestamps::<TimestampMillisecondType>(values),
        DataType::Timestamp(6) => timestamps::<TimestampMicrosecondType>(values),
        DataType::Timestamp(_) => timestamps::<TimestampNanosecondType>(values),
        DataType::List(element) => {
            let mut all = Vec::new();
            let mut offsets = vec![0];
            for list in values {
                all.extend(entries(list.unwrap_or_default()).map(|(_, value)| value));
                offsets.push(all.len().try_into()?);
            }
            let all = array(element, &all)?;
            let field = Field::new("element", all.data_type().clone(), true);
            Arc::new(ListArray::try_new(field.into(), OffsetBuffer::new(offsets.into()), all, nulls(values))?)
        }
        DataType::Struct(fields) => Arc::new(structs(fields, values, nulls(values))?),
    })
}

/// The array of structs that have these `fields`.
pub fn structs(fields: &Schema, values: &[Value<'_>], nulls: Option<NullBuffer>) -> Result<StructArray> {
    let mut columns = vec![vec![None; values.len()]; fields.0.len()];
    for (row, members) in values.iter().enumerate() {
        entries(members.unwrap_or_default()).for_each(|(number, value)| columns[number][row] = value);
    }
    let mut described = Vec::new();
    let mut arrays = Vec::new();
    for ((name, kind), values) in fields.0.iter().zip(columns) {
        let array = array(kind, &values).with_context(|| format!("column `{name}`"))?;
        described.push(Field::new(name, array.data_type().clone(), true));
        arrays.push(array);
    }
    Ok(StructArray::try_new(described.into(), arrays, nulls)?)
}
