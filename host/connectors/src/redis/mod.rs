//! The `redis` sink, and lookups in Redis. Both also work with Apache Ignite's connector.

mod lookup;
mod server;
mod sink;
mod template;

use wasmill_core::manifest::Table;
use wasmill_core::plan::Input;
use wasmill_core::retry::Failure;

use self::server::{Connection, Dialect, Endpoint};
use self::template::Template;
use crate::base::link::Server;

pub use sink::define;

/// How a value is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    /// As a string, from which a lookup gets the same value back.
    Json,
    /// As a string, in which text never has quotes. A lookup takes it for text.
    Text,
    /// As a hash, with a field for each member.
    Hash,
}

/// The keys of one server that a template gives.
pub struct Keyspace {
    endpoint: Endpoint,
    template: Template,
    format: Format,
}

impl Keyspace {
    pub fn from_manifest(table: &Table<'_>, input: &mut Input) -> Option<Self> {
        let endpoint = Endpoint::from_manifest(table);
        let format =
            table.choice("format", &[("json", Format::Json), ("text", Format::Text), ("hash", Format::Hash)]);
        let template = Template::parse(&table.required::<String>("key")?, input);
        let template = template.map_err(|error| table.problem("key", error)).ok()?;
        Some(Self { endpoint: endpoint?, template, format: format.unwrap_or(Format::Json) })
    }
}

impl Server for Keyspace {
    type Connection = Connection;

    fn describe(&self) -> String {
        self.endpoint.describe()
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let connection = self.endpoint.connect()?;
        if connection.dialect == Dialect::Ignite && self.format == Format::Hash {
            return Err(Failure::Fatal(anyhow::anyhow!("Ignite has no hashes; set `format = \"json\"`")));
        }
        Ok(connection)
    }
}
