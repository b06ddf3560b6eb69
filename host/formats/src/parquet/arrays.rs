//! Makes Arrow arrays of JSON values that are known to fit their types.

use std::sync::Arc;

use anyhow::{Context, Result};
use arrow_array::types::{
    ArrowTimestampType, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
};
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, ListArray, NullArray,
    PrimitiveArray, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use wasmill_core::json::{Json, elements, members};

use crate::write::number::{integer, nearest_decimal};
use crate::write::schema::{DataType, Schema};
use crate::write::times::{date, timestamp};

/// The JSON text of a value, unless it is missing or null.
type Value<'a> = Option<&'a [u8]>;

fn present(text: &[u8]) -> Value<'_> {
    (text != b"null").then_some(text)
}

fn convert<'a, T, A: FromIterator<Option<T>>>(
    values: &[Value<'a>],
    convert: impl Fn(&'a [u8]) -> Option<T>,
) -> Result<A> {
    let one = |value: &Value<'a>| value.map(|text| convert(text).context("a value does not fit")).transpose();
    values.iter().map(one).collect()
}

fn timestamps<T: ArrowTimestampType>(values: &[Value<'_>], digits: u8) -> Result<ArrayRef> {
    let counts: Int64Array = convert(values, |text| timestamp(text, digits))?;
    let times: PrimitiveArray<T> = counts.reinterpret_cast();
    Ok(Arc::new(times.with_timezone("UTC")))
}

fn array(kind: &DataType, values: &[Value<'_>]) -> Result<ArrayRef> {
    let nulls = || Some(NullBuffer::from_iter(values.iter().map(Option::is_some)));
    Ok(match kind {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Boolean => Arc::new(convert::<_, BooleanArray>(values, |text| Some(text == b"true"))?),
        DataType::Integer => Arc::new(convert::<_, Int64Array>(values, integer)?),
        &DataType::Decimal(precision, scale) => {
            let array: Decimal128Array = convert(values, |text| nearest_decimal(text, precision, scale))?;
            Arc::new(array.with_precision_and_scale(precision, scale as i8)?)
        }
        DataType::Double => {
            Arc::new(convert::<f64, Float64Array>(values, |text| str::from_utf8(text).ok()?.parse().ok())?)
        }
        DataType::Text | DataType::Unknown => Arc::new(convert::<_, StringArray>(values, |text| {
            Some(if let Json::Text(text) = Json::parse(text) { text } else { String::from_utf8_lossy(text) })
        })?),
        DataType::Json => Arc::new(convert::<_, StringArray>(values, |text| str::from_utf8(text).ok())?),
        DataType::Date => Arc::new(convert::<_, Date32Array>(values, date)?),
        DataType::Timestamp(3) => timestamps::<TimestampMillisecondType>(values, 3)?,
        DataType::Timestamp(6) => timestamps::<TimestampMicrosecondType>(values, 6)?,
        DataType::Timestamp(_) => timestamps::<TimestampNanosecondType>(values, 9)?,
        DataType::List(element) => {
            let mut all = Vec::new();
            let mut offsets = vec![0];
            for list in values {
                list.iter().try_for_each(|list| elements(list, |text| all.push(present(text))))?;
                offsets.push(all.len().try_into()?);
            }
            let all = array(element, &all)?;
            let field = Field::new("element", all.data_type().clone(), true);
            Arc::new(ListArray::try_new(field.into(), OffsetBuffer::new(offsets.into()), all, nulls())?)
        }
        DataType::Struct(fields) => {
            let mut columns = vec![vec![None; values.len()]; fields.0.len()];
            for (row, object) in values.iter().enumerate() {
                let Some(object) = object else { continue };
                members(object, |name, text| {
                    fields
                        .0
                        .get_index_of(&*name)
                        .into_iter()
                        .for_each(|number| columns[number][row] = present(text));
                })?;
            }
            Arc::new(structs(fields, &columns, nulls())?)
        }
    })
}

/// `columns` has the values of each of `fields`.
pub fn structs(
    fields: &Schema,
    columns: &[Vec<Value<'_>>],
    nulls: Option<NullBuffer>,
) -> Result<StructArray> {
    let mut described = Vec::new();
    let mut arrays = Vec::new();
    for ((name, kind), values) in fields.0.iter().zip(columns) {
        let array = array(kind, values).with_context(|| format!("column `{name}`"))?;
        described.push(Field::new(name, array.data_type().clone(), true));
        arrays.push(array);
    }
    Ok(StructArray::try_new(described.into(), arrays, nulls)?)
}
