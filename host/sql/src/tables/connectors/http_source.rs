//! Reads a table of `http` that has `listen`: the `http` source. Flink has none, so the options are the source's keys.

use wasmill_core::plan::Role;

use super::{Source, Table};
use crate::error::Result;
use crate::graph::{Node, Setting};
use crate::script::{count, parse_duration};
use crate::tables::formats::{Format, Kind};
use crate::tables::properties::parse_size;

type Parse = fn(&str) -> Result<Setting, String>;

const SIZE: Parse = |text| parse_size(text).map(Setting::from);
const COUNT: Parse = |text| count(text).map(Setting::from);
/// The options that need parsing. Each sets the key of its name, with `_` for `-`.
const PARSED: [(&str, Parse); 7] = [
    ("hosts", |text| Ok(Vec::from_iter(text.split(';').map(str::trim)).into())),
    ("max-body", SIZE),
    ("max-buffered", SIZE),
    ("max-rate", COUNT),
    ("max-connections", COUNT),
    ("max-keys", COUNT),
    ("timeout", |text| parse_duration(text).map(Setting::from)),
];

impl Table {
    /// Whether records are posted to it, if it is a table of `http`.
    pub(in crate::tables) fn listens(&self) -> bool {
        self.properties.get("listen").is_some()
    }
}

pub fn options(table: &Table) -> Result<Vec<String>> {
    let own = ["listen", "token", "changelog"].into_iter().chain(PARSED.map(|(option, _)| option));
    Ok(own.map(String::from).chain(format(table)?.options()).collect())
}

fn format(table: &Table) -> Result<Format<'_>> {
    let kinds = [Kind::Json, Kind::Csv, Kind::Raw, Kind::Avro, Kind::Protobuf, Kind::Debezium];
    Format::new(&table.properties, "format", &kinds)
}

pub fn read(table: &Table) -> Result<Source> {
    let properties = &table.properties;
    let listen = properties.required("listen").map_err(|mut error| {
        error.message += " to be scanned; a service at `url` is only looked up, with FOR SYSTEM_TIME AS OF";
        error
    })?;
    let mut node = Node::new(Role::Source, "http", table.name.span).with("listen", listen);
    properties.get("token").into_iter().for_each(|token| node.set("token", token));
    for (option, parse) in PARSED {
        properties.parse(option, parse)?.into_iter().for_each(|it| node.set(&option.replace('-', "_"), it));
    }
    let format = format(table)?;
    let found = format.read(&mut node, &table.physical())?;
    let changes = format.changes(table, &mut node)?;
    Ok(Source { node, found, changes, is_bounded: false, is_lenient: format.decoding()?.is_lenient() })
}
