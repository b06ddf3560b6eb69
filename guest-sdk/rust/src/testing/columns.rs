//! Makes columns as the host does.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::column::{Column, Kind, gap};
use crate::error::Result;
use crate::input::Raw;

/// A column of packed values or map keys.
pub(super) fn binary(rows: impl Iterator<Item = Option<impl AsRef<[u8]>>>) -> Column {
    let mut column = Column::default();
    for row in rows {
        column.gaps.push(if row.is_some() { 0 } else { gap::MISSING });
        column.data.extend(row.as_ref().map_or(&[][..], AsRef::as_ref));
        column.ends.extend((column.data.len() as u32).to_le_bytes());
    }
    column
}

/// A column for each of these fields. With no field the records are not read, and need not be JSON.
pub(super) fn select(fields: &[&str], records: &[&[u8]]) -> Result<Vec<Column>> {
    let column = |path: &&str| {
        let found = records.iter().map(|record| Ok(field(Raw(record).parse()?, path).map(RawValue::get)));
        Ok(typed(&found.collect::<Result<Vec<_>>>()?))
    };
    fields.iter().map(column).collect()
}

/// What `path` leads to. A member's name may have dots itself, and of several matches the last counts.
fn field<'a>(object: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(object.get()).ok()?;
    let matches = members.into_iter().filter_map(|(name, value)| match path.strip_prefix(&name)? {
        "" => Some(value),
        rest => field(value, rest.strip_prefix('.')?),
    });
    // Each is a slice of the one record, so their addresses give their order.
    matches.max_by_key(|value| value.get().as_ptr())
}

fn kind_of(json: &str) -> Kind {
    match json.parse::<f64>() {
        Ok(_) if json != "-0" && json.parse::<i64>().is_ok() => Kind::Integer,
        Ok(number) if number.is_finite() && json.contains(['.', 'e', 'E']) => Kind::Float,
        _ if json.starts_with('"') && !json.contains('\\') => Kind::Text,
        _ => Kind::Json,
    }
}

/// A column of these JSON texts, which has their kind if they agree on one.
pub(crate) fn typed(rows: &[Option<&str>]) -> Column {
    let kinds = rows.iter().flatten().filter(|&&json| json != "null").map(|json| kind_of(json));
    let kind = kinds.reduce(|a, b| if a == b { a } else { Kind::Json }).unwrap_or(Kind::Integer);
    let mut column = Column { kind, ..Column::default() };
    for (row, &json) in rows.iter().enumerate() {
        column.push_text(json.map(|json| if kind == Kind::Text { json.trim_matches('"') } else { json }));
        if json == Some("null") {
            column.gaps[row] = gap::NULL;
        }
        let number = json.unwrap_or_default();
        match kind {
            Kind::Integer => column.data.extend(number.parse().unwrap_or(0_i64).to_le_bytes()),
            Kind::Float => column.data.extend(number.parse().unwrap_or(0_f64).to_le_bytes()),
            _ => {}
        }
    }
    column
}
