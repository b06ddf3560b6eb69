//! `jdbc` for PostgreSQL: the `postgres` source and sink, and the lookup.

use wasmill_core::plan::Role;

use super::{Changes, Connector, Field, Found, Sink, Source, Table, Written};
use crate::error::{Error, Result};
use crate::graph::{self, Node};
use crate::scalar::{Decoding, Encoding};
use crate::script::parse_duration;
use crate::tables::{Column, names};

pub const JDBC: Connector = Connector {
    options: &[
        "url",
        "table-name",
        "username",
        "password",
        "driver=org.postgresql.Driver",
        "connection.max-retry-timeout",
        "lookup.cache",
        "lookup.cache.ttl",
        "lookup.cache.caching-missing-key",
        "lookup.partial-cache.expire-after-write",
        "lookup.partial-cache.cache-missing-key",
    ],
    read: Some(read),
    write: Some(write),
    look_up: Some(look_up),
    ..Connector::named("jdbc")
};

fn connect(table: &Table, node: &mut Node) -> Result<()> {
    let properties = &table.properties;
    let url = properties.required("url")?;
    let address = url.value.strip_prefix("jdbc:").filter(|address| address.starts_with("postgresql://"));
    let mut address = address
        .ok_or_else(|| url.mistake("only PostgreSQL is supported, as in 'jdbc:postgresql://HOST/DATABASE'"))?
        .to_owned();
    if let Some(user) = properties.get("username") {
        address += if address.contains('?') { "&" } else { "?" };
        address += &parameter("user", &user.value);
    }
    node.set("url", url.written(&address));
    properties.get("password").into_iter().for_each(|password| node.set("password", password));
    if let Some(timeout) = properties.parse("connection.max-retry-timeout", parse_duration)? {
        node.set("timeout", timeout);
    }
    let name = properties.required("table-name")?;
    node.set("table", name.written(&folded(&name.value)));
    Ok(())
}

/// A parameter of a PostgreSQL URL.
pub fn parameter(name: &str, value: &str) -> String {
    format!("{name}={}", value.replace('%', "%25").replace('&', "%26").replace('@', "%40"))
}

/// A name as the server takes it: in lower case, but for what is in double quotes.
fn folded(name: &str) -> String {
    let part =
        |(at, part): (usize, &str)| if at % 2 == 0 { part.to_ascii_lowercase() } else { part.to_owned() };
    name.split('"').enumerate().map(part).collect()
}

fn folded_names(columns: &[&Column]) -> Vec<String> {
    names(columns).iter().map(|name| folded(name)).collect()
}

fn write(table: &Table, rows: &Written<'_>) -> Result<Sink> {
    let mut node = Node::new(Role::Sink, "postgres", table.name.span);
    connect(table, &mut node)?;
    let columns = table.physical();
    node.set("columns", folded_names(&columns));
    let upsert_key = folded_names(&table.columns_at(&table.key));
    if !upsert_key.is_empty() {
        node.set("key", upsert_key.clone());
    } else if rows.updates {
        let message = format!("the rows are updated, so `{}` needs a PRIMARY KEY", table.name.value);
        return Err(Error::new(table.name.span, message));
    }
    let fields = columns.iter().map(|it| (folded(&it.name), rows.value(it).encode(Encoding::Iso))).collect();
    Ok(Sink { node, fields, upsert_key })
}

/// Has `node` fetch the table's columns, and put them in fields that start with `prefix`.
fn select(table: &Table, node: &mut Node, prefix: &str) -> Result<Found> {
    connect(table, node)?;
    let columns = table.physical();
    node.set("columns", folded_names(&columns));
    node.set("base64", true);
    let field =
        |it: &Column| Field::new(&format!("{prefix}{}", folded(&it.name)), &it.ty, Decoding::default());
    Ok(columns.iter().map(|column| (column.name.clone(), field(column))).collect())
}

fn read(table: &Table) -> Result<Source> {
    let mut node = Node::new(Role::Source, "postgres", table.name.span);
    let found = select(table, &mut node, "")?;
    let time = table.watermark.map(|(at, _)| at).filter(|&at| table.columns[at].is_written());
    let order = Vec::from_iter(time.into_iter().chain(table.key.iter().copied()));
    if !order.is_empty() {
        node.set("order", folded_names(&table.columns_at(&order)));
    }
    Ok(Source { node, found, changes: Changes::Inserts, is_bounded: true, is_lenient: false })
}

fn look_up(table: &Table, node: &mut Node, keys: &[(usize, String)], into: &str) -> Result<Found> {
    let key =
        table.key_columns(keys)?.into_iter().map(|(column, field)| (folded(&column.name), field.into()));
    node.set("key", graph::table(key));
    table.set_cache(node)?;
    select(table, node, &format!("{into}."))
}
