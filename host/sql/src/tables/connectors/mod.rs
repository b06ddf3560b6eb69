//! Flink's connectors. Each turns a table's options into the keys of a source, a sink or a lookup.

mod datagen;
mod filesystem;
mod http;
mod http_source;
mod jdbc;
mod kafka;
mod lookup;
mod postgres_cdc;
mod print;

use indexmap::IndexMap;
use itertools::Itertools;
use wasmill_core::message::alternatives;

use super::Table;
use super::scan::RANGE_OPTIONS;
use super::write::Written;
use crate::error::{Error, Result};
use crate::graph::Node;
use crate::scalar::{Decoding, Expr, Type};
use crate::script::{Property, parse_flag};

const CONNECTORS: [&Connector; 9] = [
    &filesystem::FILESYSTEM,
    &kafka::KAFKA,
    &kafka::UPSERT_KAFKA,
    &jdbc::JDBC,
    &http::HTTP,
    &postgres_cdc::POSTGRES_CDC,
    &datagen::DATAGEN,
    &print::PRINT,
    &print::BLACKHOLE,
];

pub struct Connector {
    name: &'static str,
    /// As [`super::Properties::check`] takes them.
    options: &'static [&'static str],
    /// Those that depend on the table's formats or columns.
    more_options: fn(&Table) -> Result<Vec<String>>,
    /// The keys of its `METADATA` columns.
    metadata: &'static [&'static str],
    has_partitions: bool,
    pub read: Option<fn(&Table) -> Result<Source>>,
    pub write: Option<fn(&Table, &Written<'_>) -> Result<Sink>>,
    pub look_up: Option<LookUp>,
    /// Whether a lookup may find a row that has another key, so that the join must compare the keys itself.
    pub may_ignore_keys: bool,
}

/// Completes the node of [`Table::lookup`], given its `keys` and its `into`.
type LookUp = fn(&Table, &mut Node, &[(usize, String)], &str) -> Result<Found>;

impl Connector {
    /// One that can do nothing.
    const fn named(name: &'static str) -> Self {
        Self {
            name,
            options: &[],
            more_options: |_| Ok(Vec::new()),
            metadata: &[],
            has_partitions: false,
            read: None,
            write: None,
            look_up: None,
            may_ignore_keys: false,
        }
    }
}

pub struct Source {
    pub node: Node,
    pub found: Found,
    pub changes: Changes,
    pub is_bounded: bool,
    /// Whether its bad records are dropped.
    pub is_lenient: bool,
}

#[derive(PartialEq, Eq)]
pub enum Changes {
    Inserts,
    Retractions,
    /// Rows and tombstones, with the fields of their key.
    Upserts(Vec<String>),
}

/// How each column that is not computed is read, by its name.
pub type Found = IndexMap<String, Field>;

pub struct Field {
    pub value: Expr,
    /// Where the value is, unless it is worked out from another.
    pub path: Option<String>,
}

impl Field {
    pub fn new(path: &str, ty: &Type, decoding: Decoding) -> Self {
        Self { value: Expr::decode(path, ty, decoding), path: Some(path.to_owned()) }
    }
}

/// The fields of the record that a sink is given.
pub type Fields = Vec<(String, Expr)>;

pub struct Sink {
    /// It has no `input` yet.
    pub node: Node,
    pub fields: Fields,
    /// The fields of the key that it keeps one row for, if it does.
    pub upsert_key: Vec<String>,
}

impl Table {
    /// The table's connector, once all that the table asks of it is known to be supported.
    pub(super) fn connector(&self) -> Result<&'static Connector> {
        let Property { value: name, span, .. } = self.properties.required("connector")?;
        let connector = CONNECTORS.into_iter().find(|it| it.name == name).ok_or_else(|| {
            let hint = alternatives(name, &CONNECTORS.map(|it| it.name));
            Error::new(*span, format!("the connector `{name}` is not supported{hint}"))
        })?;
        let mut known = (connector.more_options)(self)?;
        known.extend(connector.options.iter().chain(&["connector"]).map(|option| option.to_string()));
        if connector.read.is_some() {
            known.extend(
                ["scan.watermark.idle-timeout", "scan.watermark.emit.strategy=on-event"].map(String::from),
            );
            known.extend(RANGE_OPTIONS.map(String::from));
        }
        self.properties.check(&known)?;

        let metadata = self.columns.iter().filter_map(|column| Some((column.span, column.metadata_key()?)));
        if let Some((span, key)) = metadata.clone().find(|(_, key)| !connector.metadata.contains(key)) {
            let hint = alternatives(key, connector.metadata);
            return Err(Error::new(span, format!("the metadata `{key}` of `{name}` is not supported{hint}")));
        }
        if let Some((span, key)) = metadata.duplicates_by(|(_, key)| *key).next() {
            return Err(Error::new(span, format!("another column already has the metadata `{key}`")));
        }
        match self.definition.partitioned_by.first().filter(|_| !connector.has_partitions) {
            Some(column) => Err(Error::new(column.span, format!("a table of `{name}` has no partitions"))),
            None if self.physical().is_empty() => {
                Err(Error::new(self.name.span, "the table stores no column"))
            }
            None => Ok(connector),
        }
    }

    pub(super) fn cannot(&self, what: &str, connector: &Connector) -> Error {
        let span = self.properties.get("connector").map_or(self.name.span, |it| it.span);
        Error::new(
            span,
            format!("`{}` is a table of `{}`, which cannot {what}", self.name.value, connector.name),
        )
    }

    /// Applies the option `changelog`, which says whether the source's records may be marked as retractions.
    pub(super) fn changes(&self, source: &mut Node) -> Result<Changes> {
        let is_changelog = self.properties.parse("changelog", parse_flag)?;
        is_changelog.into_iter().for_each(|is_changelog| source.set("changelog", is_changelog));
        Ok(if is_changelog == Some(true) { Changes::Retractions } else { Changes::Inserts })
    }
}
