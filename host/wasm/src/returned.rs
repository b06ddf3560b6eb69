//! Checks what a function has returned.

use wasmill_core::function::{FunctionKind, Parameter, Returned, Signature, ValueType};
use wasmill_core::json::{Json, is_json};
use wasmill_core::message::excerpt;
use wasmill_core::operator::Reject;
use wasmill_core::values::{Item, Kind, Values};
use wasmtime::component::{ComponentType, Lift};

use crate::column;
use crate::imports::wit::columns::Column;
use crate::settings::Limits;
use crate::trap::{plain_lines, too_large};

/// `functions.returned`.
#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Given {
    counts: Vec<u8>,
    columns: Vec<Column>,
    failures: Vec<(u32, String)>,
}

fn misuse(what: &str) -> Reject {
    Reject::Bad(format!("its function returned {what}"))
}

/// What a call for so many `rows` has returned. A row whose result is not of its type has failed.
pub fn checked(
    given: Given,
    signature: &Signature,
    rows: usize,
    limits: &Limits,
) -> Result<Returned, Reject> {
    let is_table = signature.kind == FunctionKind::Table;
    if given.columns.len() != signature.results.len()
        || given.counts.len() != if is_table { 4 * rows } else { 0 }
    {
        return Err(misuse("other `columns` or `counts` than its signature calls for"));
    }
    if !given.failures.is_sorted_by(|a, b| a.0 < b.0)
        || given.failures.iter().any(|(row, _)| *row as usize >= rows)
    {
        return Err(misuse("`failures` that are not rows in order"));
    }
    let mut ends = Vec::<u32>::new();
    for &count in given.counts.as_chunks().0 {
        let end = ends.last().unwrap_or(&0).checked_add(u32::from_le_bytes(count));
        ends.push(end.ok_or_else(|| misuse("too many rows"))?);
    }
    let made = ends.last().map_or(rows, |&end| end as usize);
    let columns =
        given.columns.into_iter().map(|it| column::checked(it, made)).collect::<Result<Vec<_>, _>>()?;
    if columns.iter().any(|column| column.parts().kind == Kind::Binary) {
        return Err(misuse("a binary column"));
    }
    let plain = |(row, cause): (u32, String)| (row, plain_lines(cause.as_bytes()));
    let mut failures: Vec<_> = given.failures.into_iter().map(plain).collect();
    for (column, result) in columns.iter().zip(&signature.results) {
        let wanted = (signature.kind != FunctionKind::Aggregate).then_some(result);
        for place in 0..if is_sure(column, wanted, limits) { 0 } else { made } {
            if let Err(cause) = check_value(column.get(place), wanted, limits) {
                let row = if is_table { ends.partition_point(|&end| end as usize <= place) } else { place };
                failures.push((row as u32, cause));
            }
        }
    }
    // The sort is stable, so a row keeps the function's own message.
    failures.sort_by_key(|&(row, _)| row);
    failures.dedup_by_key(|&mut (row, _)| row);
    Ok(Returned { rows, columns, ends, failures })
}

/// Whether all rows of a column are fit, as its kind shows.
#[inline]
fn is_sure(column: &Values, wanted: Option<&Parameter>, limits: &Limits) -> bool {
    let (value_type, is_nullable) =
        wanted.map_or((ValueType::Any, true), |it| (it.value_type, it.is_nullable));
    let fits = match column.parts().kind {
        Kind::Integer => matches!(value_type, ValueType::Integer | ValueType::Float | ValueType::Any),
        Kind::Text => {
            matches!(value_type, ValueType::Text | ValueType::Any) && column.byte_len() <= limits.value_bytes
        }
        _ => false,
    };
    fits && (is_nullable || column.parts().gaps.is_empty())
}

/// Says why `item` cannot be the result that is `wanted`, or with `None` an accumulator.
#[inline]
pub fn check_value(item: Item<'_>, wanted: Option<&Parameter>, limits: &Limits) -> Result<(), String> {
    let found = match item {
        Item::Text(bytes) | Item::Json(bytes) if bytes.len() > limits.value_bytes => {
            return Err(too_large(bytes, limits));
        }
        Item::Float(float) if !float.is_finite() => {
            return Err(format!("it gave {float}, which JSON cannot hold"));
        }
        Item::Json(text) if is_json(text) => match Json::parse(text.trim_ascii()) {
            Json::Null => None,
            Json::Bool(_) => Some(ValueType::Boolean),
            Json::Int(_) => Some(ValueType::Integer),
            Json::Float(float)
                if !float.is_finite() && wanted.is_some_and(|it| it.value_type != ValueType::Any) =>
            {
                return Err(format!("it gave {}, which is out of range", excerpt(text)));
            }
            Json::Float(_) => Some(ValueType::Float),
            Json::Text(_) => Some(ValueType::Text),
            Json::Nested(_) => Some(ValueType::Any),
        },
        Item::Json(bytes) | Item::Bytes(bytes) => {
            return Err(format!("it gave {}, which is not JSON", excerpt(bytes)));
        }
        Item::Missing | Item::Null => None,
        Item::Int(_) => Some(ValueType::Integer),
        Item::Float(_) => Some(ValueType::Float),
        Item::Text(_) => Some(ValueType::Text),
    };
    let Some(&Parameter { value_type, is_nullable, .. }) = wanted else { return Ok(()) };
    match (found, value_type) {
        (_, ValueType::Any) | (Some(ValueType::Integer), ValueType::Float) => Ok(()),
        _ if found.map_or(is_nullable, |found| found == value_type) => Ok(()),
        _ => {
            let mut json = Vec::new();
            item.write(&mut json);
            Err(format!("it gave {} for a result of type {value_type}", excerpt(&json)))
        }
    }
}

/// Adds the results of `later` rows to those of the `first`.
pub fn append(first: &mut Returned, later: Returned) {
    let rows = first.rows;
    if rows == 0 {
        *first = later;
        return;
    }
    first.rows += later.rows;
    let made = first.ends.last().copied().unwrap_or(0);
    first.ends.extend(later.ends.iter().map(|end| end + made));
    first.failures.extend(later.failures.into_iter().map(|(row, cause)| (row + rows as u32, cause)));
    for (column, later) in first.columns.iter_mut().zip(&later.columns) {
        (0..later.len()).for_each(|row| column.push(later.get(row)));
    }
}
