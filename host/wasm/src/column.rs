//! Columns as the WIT has them.

use wasmill_core::operator::Reject;
use wasmill_core::values::{Kind, Parts, Values};
use wasmtime::component::{ComponentType, Lower};

use crate::imports::wit::columns::{Column, ColumnKind};

const KINDS: [(Kind, ColumnKind); 5] = [
    (Kind::Integer, ColumnKind::Integer),
    (Kind::Float, ColumnKind::Float),
    (Kind::Text, ColumnKind::Text),
    (Kind::Json, ColumnKind::Json),
    (Kind::Binary, ColumnKind::Binary),
];

/// A `column` that is an argument of a call.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Lent<'a> {
    kind: ColumnKind,
    gaps: &'a [u8],
    data: &'a [u8],
    text: &'a str,
    ends: &'a [u8],
}

fn not_text<E>(_: E) -> Reject {
    Reject::Bad("a value that it is to get is not UTF-8".to_owned())
}

/// A column for the length of a call.
pub fn lent(values: &Values) -> Result<Lent<'_>, Reject> {
    let Parts { kind, gaps, data, text, ends } = values.parts();
    Ok(Lent {
        kind: KINDS[*kind as usize].1,
        gaps,
        data,
        text: str::from_utf8(text).map_err(not_text)?,
        ends,
    })
}

/// A column for an import to return.
pub fn owned(values: Values) -> Result<Column, Reject> {
    let Parts { kind, gaps, data, text, ends } = values.into_parts();
    Ok(Column {
        kind: KINDS[kind as usize].1,
        gaps,
        data,
        text: String::from_utf8(text).map_err(not_text)?,
        ends,
    })
}

/// A guest's column, which must have so many `rows`.
pub fn checked(Column { kind, gaps, data, text, ends }: Column, rows: usize) -> Result<Values, Reject> {
    let parts = Parts { kind: KINDS[kind as usize].0, gaps, data, text: text.into_bytes(), ends };
    Values::checked(parts, rows)
        .map_err(|why| Reject::Bad(format!("it gave a column of {rows} rows, but {why}")))
}
