//! `postgres-cdc`: the `postgres` source with `follow`, under the options of Flink CDC.

use wasmill_core::plan::Role;

use super::{Changes, Connector, Field, Found, Source, Table};
use crate::error::{At, Result};
use crate::graph::Node;
use crate::scalar::{Decoding, Expr, Type};
use crate::script::{parse_duration, parse_flag};
use crate::tables::{Column, names};

/// The field that holds the metadata `op_ts`.
const COMMIT_TIME: &str = "_op_ts";

pub const POSTGRES_CDC: Connector = Connector {
    options: &[
        "hostname",
        "port",
        "username",
        "password",
        "database-name",
        "schema-name",
        "table-name",
        "slot.name",
        "connect.timeout",
        "changelog-mode",
        "decoding.plugin.name=pgoutput",
        "scan.startup.mode=initial",
        "scan.incremental.snapshot.enabled",
        "debezium.publication.name",
        "debezium.database.sslmode",
        "debezium.database.sslrootcert",
    ],
    metadata: &["database_name", "schema_name", "table_name", "op_ts"],
    read: Some(read),
    ..Connector::named("postgres-cdc")
};

fn read(table: &Table) -> Result<Source> {
    let (properties, columns) = (&table.properties, table.physical());
    let mut node = Node::new(Role::Source, "postgres", table.name.span)
        .with("url", properties.required("hostname")?.written(&url(table)?))
        .with("follow", true)
        .with("slot", properties.required("slot.name")?)
        .with("columns", names(&columns))
        .with("base64", true);
    for (option, key) in [("schema-name", "schema"), ("table-name", "table")] {
        let name = properties.required(option)?;
        if name.value.contains(['*', '|', '[', '+', '\\']) {
            return Err(name.mistake("a regular expression is not supported; declare each table"));
        }
        node.set(key, name);
    }
    for (option, key) in [("password", "password"), ("debezium.publication.name", "publication")] {
        properties.get(option).into_iter().for_each(|value| node.set(key, value));
    }
    properties.parse("connect.timeout", parse_duration)?.into_iter().for_each(|it| node.set("timeout", it));
    // Flink's choices here give the same rows, and differ in what they need of the server.
    properties.word("changelog-mode", &[("all", ()), ("upsert", ())])?;
    properties.parse("scan.incremental.snapshot.enabled", parse_flag)?;
    let field = |it: &&Column| (it.name.clone(), Field::new(&it.name, &it.ty, Decoding::default()));
    let mut found: Found = columns.iter().map(field).collect();
    if let Some((at, _)) = table.watermark.filter(|(at, _)| found.contains_key(&table.columns[*at].name)) {
        node.set("order", table.columns[at].name.as_str());
    }
    for column in &table.columns {
        if let Some(key) = column.metadata_key() {
            found.insert(column.name.clone(), metadata(table, key, column, &mut node)?);
        }
    }
    Ok(Source { node, found, changes: Changes::Retractions, is_bounded: false, is_lenient: false })
}

/// Each part is a parameter, where only `%` and `&` have a meaning.
fn url(table: &Table) -> Result<String> {
    let properties = &table.properties;
    let parts = [
        ("host", Some(properties.required("hostname")?)),
        ("user", Some(properties.required("username")?)),
        ("dbname", Some(properties.required("database-name")?)),
        ("port", properties.get("port")),
        ("sslmode", properties.get("debezium.database.sslmode")),
        ("sslrootcert", properties.get("debezium.database.sslrootcert")),
    ];
    let given =
        parts.into_iter().filter_map(|(name, option)| Some(super::jdbc::parameter(name, &option?.value)));
    Ok(format!("postgres://?{}", Vec::from_iter(given).join("&")))
}

fn metadata(table: &Table, key: &str, column: &Column, node: &mut Node) -> Result<Field> {
    if key != "op_ts" {
        let name = Expr::text(&table.properties.required(&key.replace('_', "-"))?.value);
        return Ok(Field { value: name.cast(&column.ty).at(column.span)?, path: None });
    }
    node.set("metadata.time", COMMIT_TIME);
    let ty = if column.ty.is_timestamp() { column.ty.clone() } else { Type::TimestampLtz(3) };
    let Field { value, path } = Field::new(COMMIT_TIME, &ty, Decoding::default());
    Ok(Field { value: value.cast(&column.ty).at(column.span)?, path: path.filter(|_| ty == column.ty) })
}
