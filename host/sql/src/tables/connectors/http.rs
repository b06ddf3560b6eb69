//! `http`: the `webhook` sink, and the lookup in a service. The options have the names of Flink's HTTP connector.
//! A table with `listen` is read by `http_source`.

use wasmill_core::plan::Role;
use wasmill_core::time::Millis;

use super::{Connector, Field, Found, Sink, Table, Written, http_source};
use crate::error::{At, Error, Result};
use crate::graph::{self, Node};
use crate::scalar::{Decoding, Expr, Type};
use crate::script::parse_duration;
use crate::tables::formats::{Format, Kind};
use crate::tables::{Column, names};

pub const HTTP: Connector = Connector {
    options: &[
        "url",
        "format",
        "lookup-method",
        "asyncPolling=true",
        "http.source.lookup.header.*",
        "http.source.lookup.request.timeout",
        "lookup.cache",
        "lookup.partial-cache.expire-after-write",
        "lookup.partial-cache.cache-missing-key",
        "insert-method",
        "http.sink.header.*",
        "http.sink.request.timeout",
        "http.sink.request.batch.size",
        "sink.requests.max-inflight",
    ],
    more_options: |table| match table.listens() {
        true => http_source::options(table),
        false => Ok(format(table)?.options().collect()),
    },
    read: Some(http_source::read),
    write: Some(write),
    look_up: Some(look_up),
    may_ignore_keys: true,
    ..Connector::named("http")
};

fn format(table: &Table) -> Result<Format<'_>> {
    Format::new(&table.properties, "format", &[Kind::Json])
}

/// Sets the keys that lead to the server, from the options that start with `prefix`.
fn connect(table: &Table, node: &mut Node, prefix: &str) -> Result<()> {
    let properties = &table.properties;
    node.set("url", properties.required("url")?);
    let start = format!("{prefix}.header.");
    node.set("headers", graph::table(properties.under(&start).map(|(name, value)| (name, value.into()))));
    if let Some(timeout) = properties.parse(&format!("{prefix}.request.timeout"), parse_timeout)? {
        node.set("timeout", timeout);
    }
    Ok(())
}

/// A number with no unit counts seconds in these options.
fn parse_timeout(text: &str) -> Result<Millis, String> {
    text.parse::<u32>().map_or_else(|_| parse_duration(text), |seconds| Ok(Millis(1000 * i64::from(seconds))))
}

/// The columns that `url` has in braces.
fn columns_in_url(table: &Table) -> Result<Vec<&Column>> {
    // A variable of the environment is no column.
    let url = table.properties.required("url")?.value.replace("${", "");
    Ok(table.physical().into_iter().filter(|column| url.contains(&format!("{{{}}}", column.name))).collect())
}

fn write(table: &Table, rows: &Written<'_>) -> Result<Sink> {
    let mut node = Node::new(Role::Sink, "webhook", table.name.span);
    connect(table, &mut node, "http.sink")?;
    let properties = &table.properties;
    let method = properties.word("insert-method", &["POST", "PUT", "PATCH"].map(|word| (word, word)))?;
    node.set("method", method);
    for (option, key) in
        [("http.sink.request.batch.size", "batch_size"), ("sink.requests.max-inflight", "max_in_flight")]
    {
        let parse = |text: &str| text.parse::<i64>().map_err(|_| format!("'{text}' is not a whole number"));
        properties.parse(option, parse)?.into_iter().for_each(|count| node.set(key, count));
    }

    let in_url = names(&columns_in_url(table)?);
    let primary_key = names(&table.columns_at(&table.key));
    let mut upsert_key = Vec::new();
    if !primary_key.is_empty() && primary_key.iter().all(|name| in_url.contains(name)) {
        node.set("on_retraction", "delete");
        upsert_key = in_url;
    } else if rows.updates && method == "PUT" && !in_url.is_empty() {
        let needs = "needs a PRIMARY KEY whose columns are all in `url`";
        return Err(Error::new(
            table.name.span,
            format!("the rows are updated, so `{}` {needs}", table.name.value),
        ));
    } else if let Some(key) =
        [Some(primary_key), rows.key.clone()].into_iter().flatten().find(|it| !it.is_empty())
    {
        node.set("key", key);
    }
    let encoding = format(table)?.encoding()?;
    let field = |column: &Column| (column.name.clone(), rows.value(column).encode(encoding));
    Ok(Sink { node, fields: table.physical().into_iter().map(field).collect(), upsert_key })
}

fn look_up(table: &Table, node: &mut Node, keys: &[(usize, String)], into: &str) -> Result<Found> {
    connect(table, node, "http.source.lookup")?;
    let method = table.properties.word("lookup-method", &["GET", "POST", "PUT"].map(|word| (word, word)))?;
    node.set("method", method);
    table.set_cache(node)?;

    let mut keys = table.key_columns(keys)?;
    let in_url = names(&columns_in_url(table)?);
    if let Some(name) = in_url.iter().find(|name| keys.iter().all(|(column, _)| column.name != **name)) {
        let cause =
            format!("it has `{name}`, so the join needs that to be equal to something of the left side");
        return Err(table.properties.required("url")?.mistake(&cause));
    }
    // A URL that names columns says all that a GET takes. The join compares the others.
    keys.retain(|(column, _)| method != "GET" || in_url.is_empty() || in_url.contains(&column.name));
    node.set("key", graph::table(keys.iter().map(|(column, field)| (&*column.name, (*field).into()))));

    let columns = table.physical();
    let row = Type::Row(columns.iter().map(|column| (column.name.clone(), column.ty.clone())).collect());
    let decoding = format(table)?.decoding()?;
    let field = |column: &&Column| {
        let value = match keys.iter().find(|(key, _)| key.name == column.name) {
            Some((_, field)) => key_of_answer(column, field, into, decoding),
            None => Expr::decode(into, &row, decoding).member(&column.name),
        };
        Ok((column.name.clone(), Field { value: value.at(column.span)?, path: None }))
    };
    columns.iter().map(field).collect()
}

/// A column of the key. An answer need not repeat it, and then has the value that was asked for, from `field`.
fn key_of_answer(column: &Column, field: &str, into: &str, decoding: Decoding) -> Result<Expr, String> {
    let row = Type::Row(vec![(column.name.clone(), column.ty.clone())]);
    let is_miss = Expr::call("IS NULL", vec![Expr::field(into, row.clone())])?;
    let unless_miss =
        |value: Expr| Expr::call("CASE", vec![is_miss.clone(), Expr::null(value.ty.clone()), value]);
    // Read through a `CASE`, the member is no field that the job expects, and would warn of.
    let repeated = unless_miss(Expr::decode(into, &row, decoding))?.member(&column.name)?;
    Expr::call("COALESCE", vec![repeated, unless_miss(Expr::field(field, column.ty.clone()))?])
}
