//! Reads a table of `kafka` or `upsert-kafka`.

use itertools::Itertools;
use wasmill_core::plan::Role;
use wasmill_core::time::{RECORD_TIMES, rfc3339};

use super::{KEY, Layout, client, is_upsert, metadata_field};
use crate::error::{At, Result};
use crate::graph::{Node, Setting};
use crate::scalar::{Decoding, Type};
use crate::script::count;
use crate::tables::connectors::{Changes, Field, Found, Source};
use crate::tables::formats::Kind;
use crate::tables::{Column, Table};

pub fn read(table: &Table) -> Result<Source> {
    let (properties, layout) = (&table.properties, Layout::of(table)?);
    let topic = properties.required("topic")?;
    let mut node = client::node(table, Role::Source)?
        .with("topic", topic.value.split(';').map(|name| topic.written(name.trim())).collect_vec())
        .with("start", start(table)?)
        // As in Flink, a job with no checkpoints to resume from begins at its start mode each time.
        .with("may_start_anew", Setting::Fixed(String::new()));
    properties.get("properties.group.id").into_iter().for_each(|group| node.set("group", group));
    let is_bounded =
        properties.word("scan.bounded.mode", &[("unbounded", false), ("latest-offset", true)])?;
    if is_bounded {
        node.set("stop", "latest");
    }

    let mut found = layout.value_format.read(&mut node, &layout.value)?;
    let key = read_key(&layout, is_upsert(table), &mut node, &mut found)?;
    for column in &table.columns {
        if let Some(key) = column.metadata_key().and_then(|key| key.strip_prefix("value.")) {
            found.insert(column.name.clone(), layout.value_format.metadata(key, column, &mut node)?);
        } else if let Some(key) = column.metadata_key() {
            node.set(&format!("metadata.{key}"), metadata_field(key));
            found.insert(column.name.clone(), metadata(key, column)?);
        }
    }
    node.set("on_tombstone", if is_upsert(table) { "keep" } else { "skip" });
    let changes = if is_upsert(table) {
        Changes::Upserts(key)
    } else {
        layout.value_format.changes(table, &mut node)?
    };
    Ok(Source { node, found, changes, is_bounded, is_lenient: layout.value_format.decoding()?.is_lenient() })
}

fn start(table: &Table) -> Result<String> {
    let properties = &table.properties;
    let modes = [
        ("group-offsets", Some("group")),
        ("earliest-offset", Some("earliest")),
        ("latest-offset", Some("latest")),
        ("timestamp", None),
    ];
    match if is_upsert(table) { Some("earliest") } else { properties.word("scan.startup.mode", &modes)? } {
        Some("group") => {
            properties.required("properties.group.id").map_err(|mut error| {
                error.message += ", or a `scan.startup.mode` such as 'earliest-offset'";
                error
            })?;
            properties.word("properties.auto.offset.reset", &[("earliest", "group")]).map(String::from)
        }
        Some(start) => Ok(start.to_owned()),
        None => {
            let millis = properties.required("scan.startup.timestamp-millis")?;
            let time = count(&millis.value).ok().filter(|time| RECORD_TIMES.contains(time));
            time.map(rfc3339).ok_or_else(|| millis.mistake("expected the milliseconds since 1970"))
        }
    }
}

/// Finds the columns that only the key holds, and gives the paths of all the key's columns.
fn read_key(layout: &Layout<'_>, is_needed: bool, node: &mut Node, found: &mut Found) -> Result<Vec<String>> {
    let is_needed = is_needed || layout.key.iter().any(|(column, _)| !found.contains_key(&column.name));
    let Some(format) = layout.key_format.as_ref().filter(|_| is_needed) else { return Ok(Vec::new()) };
    node.set("metadata.key", KEY);
    match format.kind {
        Kind::Json => node.set("key_format", "json"),
        _ if format.is_binary() => format.set_schema(node, "key_", &layout.key)?,
        _ => {}
    }
    let paths = layout.key_paths(format);
    for ((column, _), path) in layout.key.iter().zip(&paths) {
        found.entry(column.name.clone()).or_insert(Field::new(path, &column.ty, format.decoding()?));
    }
    Ok(paths)
}

fn metadata(key: &str, column: &Column) -> Result<Field> {
    let ty = match key {
        "partition" => Type::Int,
        "offset" => Type::BigInt,
        "timestamp" if matches!(column.ty, Type::TimestampLtz(_)) => column.ty.clone(),
        "timestamp" => Type::TimestampLtz(3),
        "headers" => Type::Map(Box::new(Type::STRING), Box::new(Type::STRING)),
        _ => Type::STRING,
    };
    let Field { value, path } = Field::new(&metadata_field(key), &ty, Decoding::default());
    Ok(Field { value: value.cast(&column.ty).at(column.span)?, path: path.filter(|_| ty == column.ty) })
}
