//! `kafka` and `upsert-kafka`: their options, and which columns a message's key and value hold.

mod client;
mod jaas;
mod sink;
mod source;

use itertools::Itertools;
use wasmill_core::message::alternatives;

use super::Connector;
use crate::error::{Error, Result};
use crate::tables::formats::{Format, Kind};
use crate::tables::{Column, Table, names};

pub const KAFKA: Connector = Connector {
    options: &[
        "format",
        "changelog",
        "key.fields",
        "scan.startup.mode",
        "scan.startup.timestamp-millis",
        "sink.partitioner=default",
    ],
    more_options,
    metadata: &[
        "topic",
        "partition",
        "offset",
        "timestamp",
        "headers",
        "value.ingestion-timestamp",
        "value.source.timestamp",
        "value.source.database",
        "value.source.schema",
        "value.source.table",
        "value.source.properties",
    ],
    read: Some(source::read),
    write: Some(sink::write),
    ..Connector::named("kafka")
};

pub const UPSERT_KAFKA: Connector = Connector { name: "upsert-kafka", options: &[], ..KAFKA };

/// The field that holds a message's key beside the columns of its value.
const KEY: &str = "_kafka_key";

/// The field that holds the metadata `key` there.
fn metadata_field(key: &str) -> String {
    format!("_kafka_{key}")
}

fn more_options(table: &Table) -> Result<Vec<String>> {
    let shared = [
        "topic",
        "properties.*",
        "key.format",
        "key.fields-prefix",
        "value.format",
        "value.fields-include",
        "scan.bounded.mode",
        "sink.delivery-guarantee",
        "sink.transactional-id-prefix",
    ];
    let (key, value) = formats(table)?;
    let of_formats = key.iter().chain([&value]).flat_map(Format::options);
    Ok(shared.map(String::from).into_iter().chain(of_formats).collect())
}

fn is_upsert(table: &Table) -> bool {
    table.properties.get("connector").is_some_and(|connector| connector.value == UPSERT_KAFKA.name)
}

/// The formats of keys, if there is one, and of values.
fn formats(table: &Table) -> Result<(Option<Format<'_>>, Format<'_>)> {
    let properties = &table.properties;
    let value = match (properties.get("format"), properties.get("value.format")) {
        (Some(_), Some(again)) => return Err(again.mistake("the table has `format` too")),
        (None, given) if given.is_some() || is_upsert(table) => "value.format",
        _ => "format",
    };
    let has_key = is_upsert(table) || properties.under("key.").next().is_some();
    let of_keys = [Kind::Json, Kind::Raw, Kind::Avro, Kind::AvroConfluent, Kind::Protobuf];
    // An event says by itself what it changes, which `upsert-kafka` leaves to the key.
    let of_values =
        of_keys.into_iter().chain([Kind::Csv]).chain((!is_upsert(table)).then_some(Kind::Debezium));
    let key = has_key.then(|| Format::new(properties, "key.format", &of_keys));
    Ok((key.transpose()?, Format::new(properties, value, &of_values.collect_vec())?))
}

/// What a table's messages hold.
struct Layout<'a> {
    key_format: Option<Format<'a>>,
    /// The columns of the key, each with the name that it has there.
    key: Vec<(&'a Column, &'a str)>,
    value_format: Format<'a>,
    value: Vec<&'a Column>,
}

impl<'a> Layout<'a> {
    /// Where a record has each column of a key in this `format`.
    fn key_paths(&self, format: &Format<'_>) -> Vec<String> {
        let path = |name| if format.kind == Kind::Raw { KEY.to_owned() } else { format!("{KEY}.{name}") };
        self.key.iter().map(|(_, name)| path(name)).collect()
    }

    fn of(table: &'a Table) -> Result<Self> {
        let (properties, mut value) = (&table.properties, table.physical());
        let (key_format, value_format) = formats(table)?;
        let key = if key_format.is_some() { key_columns(table)? } else { Vec::new() };
        let omits_key = properties.word("value.fields-include", &[("ALL", false), ("EXCEPT_KEY", true)])?;
        value.retain(|column| !omits_key || key.iter().all(|it| it.name != column.name));

        let prefix = properties.get("key.fields-prefix");
        let unprefixed = |column: &'a Column| match prefix {
            None => Ok((column, column.name.as_str())),
            Some(prefix) if !omits_key => {
                Err(prefix.mistake("it needs 'value.fields-include' = 'EXCEPT_KEY'"))
            }
            Some(prefix) => match column.name.strip_prefix(&prefix.value) {
                Some(name) => Ok((column, name)),
                None => Err(prefix.mistake(&format!("the key's column `{}` does not start so", column.name))),
            },
        };
        if let Some(raw) = key_format.as_ref().filter(|format| format.kind == Kind::Raw) {
            raw.raw_column(&key)?;
            raw.require_utf8()?;
        }
        if let Some(binary) =
            key_format.as_ref().filter(|format| format.is_binary() && value_format.is_binary())
        {
            let url = |format: &Format<'_>| format.registry().map(|url| url.map(|url| url.value.clone()));
            if url(binary)? != url(&value_format)? {
                return Err(Error::new(
                    binary.span,
                    "keys and values need the same schema registry, or none",
                ));
            }
        }
        Ok(Self { key_format, key: key.into_iter().map(unprefixed).try_collect()?, value_format, value })
    }
}

fn key_columns(table: &Table) -> Result<Vec<&Column>> {
    if is_upsert(table) {
        let missing = || Error::new(table.name.span, "a table of `upsert-kafka` needs a PRIMARY KEY");
        return Some(table.columns_at(&table.key)).filter(|key| !key.is_empty()).ok_or_else(missing);
    }
    let (fields, physical) = (table.properties.required("key.fields")?, table.physical());
    let find = |name: &str| {
        let unknown =
            || format!("the table stores no column `{name}`{}", alternatives(name, &names(&physical)));
        physical.iter().copied().find(|column| column.name == name).ok_or_else(|| fields.mistake(&unknown()))
    };
    fields.value.split(';').map(str::trim).map(find).collect()
}
