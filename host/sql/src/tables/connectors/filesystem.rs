//! `filesystem`: the file source and the file sink.

use wasmill_core::plan::Role;
use wasmill_core::time::Millis;

use super::{Connector, Field, Sink, Source, Table, Written};
use crate::error::{At, Error, Result};
use crate::graph::Node;
use crate::scalar::{Decoding, Expr, Type};
use crate::script::{local_path, parse_duration};
use crate::tables::formats::{Format, Kind};
use crate::tables::properties::parse_size;
use crate::tables::{Column, names};

pub const FILESYSTEM: Connector = Connector {
    options: &[
        "path",
        "format",
        "changelog",
        "source.monitor-interval",
        "sink.rolling-policy.file-size",
        "sink.rolling-policy.rollover-interval",
    ],
    more_options: |table| Ok(format(table)?.options().collect()),
    metadata: &["file.name", "file.path"],
    has_partitions: true,
    read: Some(read),
    write: Some(write),
    ..Connector::named("filesystem")
};

/// The field that holds the columns of `PARTITIONED BY` beside the others.
const PARTITIONS: &str = "_partitions";

fn format(table: &Table) -> Result<Format<'_>> {
    let kinds = [Kind::Json, Kind::Csv, Kind::Raw, Kind::Parquet, Kind::Avro, Kind::Protobuf, Kind::Debezium];
    Format::new(&table.properties, "format", &kinds)
}

fn node(table: &Table, role: Role) -> Result<Node> {
    let path = table.properties.required("path")?;
    Ok(Node::new(role, "file", table.name.span).with("path", path.written(local_path(&path.value))))
}

/// The columns that the files hold. The others are in the names of their folders.
fn in_files(table: &Table) -> Vec<&Column> {
    let partitions = names(&table.columns_at(&table.partitions));
    table.physical().into_iter().filter(|column| !partitions.contains(&column.name)).collect()
}

fn read(table: &Table) -> Result<Source> {
    let (format, mut node) = (format(table)?, node(table, Role::Source)?);
    let mut found = format.read(&mut node, &in_files(table))?;
    for column in table.columns_at(&table.partitions) {
        // The source makes fields of a Parquet file's folders by itself.
        let mut path = column.name.clone();
        if format.kind != Kind::Parquet {
            node.set("metadata.partitions", PARTITIONS);
            path = format!("{PARTITIONS}.{path}");
        }
        found.insert(column.name.clone(), Field::new(&path, &column.ty, format.decoding()?));
    }
    for column in &table.columns {
        if let Some(key) = column.metadata_key().and_then(|key| key.strip_prefix("file.")) {
            let field = format!("_file_{key}");
            found.insert(column.name.clone(), Field::new(&field, &column.ty, Decoding::default()));
            node.set(&format!("metadata.{key}"), field);
        }
    }
    let interval = table.properties.parse("source.monitor-interval", parse_duration)?;
    let follows = interval.is_some();
    if let Some(interval) = interval {
        node.set("follow", true);
        node.set("list_interval", interval.max(Millis(1)));
    }
    let changes = format.changes(table, &mut node)?;
    Ok(Source { node, found, changes, is_bounded: !follows, is_lenient: format.decoding()?.is_lenient() })
}

fn write(table: &Table, rows: &Written<'_>) -> Result<Sink> {
    let mut node = node(table, Role::Sink)?;
    if let Some(column) = table.written().find(|column| column.metadata_key().is_some()) {
        return Err(Error::new(column.span, "a file's metadata is only read; make the column VIRTUAL"));
    }
    let mut fields = format(table)?.write(&mut node, &in_files(table), rows, rows.updates)?;
    if let Some(size) = table.properties.parse("sink.rolling-policy.file-size", parse_size)? {
        node.set("roll.size", size);
    }
    if let Some(age) = table.properties.parse("sink.rolling-policy.rollover-interval", parse_duration)? {
        node.set("roll.age", age);
    }
    let mut folders = Vec::new();
    for (number, column) in table.columns_at(&table.partitions).into_iter().enumerate() {
        let field = format!("{PARTITIONS}_{number}");
        folders.push(format!("{}={{{field}}}", column.name));
        fields.push((field, folder_name(rows.value(column)).at(column.span)?));
    }
    if !folders.is_empty() {
        node.set("folders", folders.join("/"));
        node.set(
            "omit",
            Vec::from_iter(fields[fields.len() - folders.len()..].iter().map(|(name, _)| &**name)),
        );
    }
    Ok(Sink { node, fields, upsert_key: Vec::new() })
}

fn folder_name(value: Expr) -> Result<Expr, String> {
    let text = Expr::call("NULLIF", vec![value.cast(&Type::STRING)?, Expr::text("")])?;
    Expr::call("COALESCE", vec![text, Expr::text("__DEFAULT_PARTITION__")])
}
