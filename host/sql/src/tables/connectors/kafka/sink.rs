//! Writes a table of `kafka` or `upsert-kafka`.

use wasmill_core::plan::Role;

use super::{KEY, Layout, client, is_upsert, metadata_field};
use crate::error::{At, Error, Result};
use crate::scalar::{Expr, Type};
use crate::tables::Table;
use crate::tables::connectors::Sink;
use crate::tables::formats::{Format, Kind};
use crate::tables::write::Written;

pub fn write(table: &Table, rows: &Written<'_>) -> Result<Sink> {
    let (properties, layout) = (&table.properties, Layout::of(table)?);
    let guarantees = [("at-least-once", "immediate"), ("exactly-once", "checkpoint"), ("none", "immediate")];
    let mut node = client::node(table, Role::Sink)?
        .with("topic", properties.required("topic")?)
        .with("delivery", properties.word("sink.delivery-guarantee", &guarantees)?);
    if let Some(prefix) = properties.get("sink.transactional-id-prefix") {
        node.set("transaction_prefix", prefix);
    }
    let has_marks = rows.updates && !is_upsert(table);
    let mut fields = layout.value_format.write(&mut node, &layout.value, rows, has_marks)?;

    let value_length = fields.len();
    if let Some(format) = &layout.key_format {
        node.set("key", KEY);
        fields.push((KEY.to_owned(), key(format, &layout, rows)?));
        if format.is_binary() {
            format.set_schema(&mut node, "key_", &layout.key)?;
        }
    }
    for column in table.written() {
        let (setting, ty) = match column.metadata_key() {
            None => continue,
            Some("headers") => ("headers", Type::Map(Box::new(Type::STRING), Box::new(Type::STRING))),
            Some("timestamp") => ("timestamp_field", Type::TimestampLtz(3)),
            Some(key) => {
                return Err(Error::new(column.span, format!("`{key}` is only read; make it VIRTUAL")));
            }
        };
        node.set(setting, metadata_field(setting));
        fields.push((metadata_field(setting), rows.value(column).cast(&ty).at(column.span)?));
    }
    if fields.len() > value_length {
        node.set("omit", Vec::from_iter(fields[value_length..].iter().map(|(name, _)| name.as_str())));
    }
    if is_upsert(table) {
        node.set("tombstones", true);
    }
    let upsert_key =
        layout.key_format.iter().filter(|_| is_upsert(table)).flat_map(|format| layout.key_paths(format));
    Ok(Sink { node, fields, upsert_key: upsert_key.collect() })
}

/// What is sent as the key: text as it is, and a row as JSON or by its schema.
fn key(format: &Format<'_>, layout: &Layout<'_>, rows: &Written<'_>) -> Result<Expr> {
    let mut values: Vec<_> = layout.key.iter().map(|(column, _)| rows.value(column)).collect();
    match format.kind {
        Kind::Raw => Ok(values.remove(0)),
        _ => {
            let ty =
                Type::Row(layout.key.iter().map(|(it, name)| (name.to_string(), it.ty.clone())).collect());
            let row = Expr::call("ROW", values).and_then(|row| row.cast(&ty)).at(format.span)?;
            Ok(if format.is_binary() { row } else { row.encode(format.encoding()?) })
        }
    }
}
