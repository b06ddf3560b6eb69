//! The `redis` sink, and lookups in Redis. Both also work with Apache Ignite's connector.

mod lookup;
mod server;
mod sink;
mod sorted_set;
mod template;

use wasmill_core::manifest::{Setting, Table};
use wasmill_core::plan::Input;
use wasmill_core::retry::Failure;

use self::server::{Connection, Dialect, Endpoint};
use self::template::Template;
use crate::base::link::Server;
use crate::base::remote::Login;

pub use sink::Settings;

/// How a value is stored.
#[derive(Clone, Copy, PartialEq, Eq, Setting)]
enum Format {
    /// As a string, from which a lookup gets the same value back.
    Json,
    /// As a string, in which text never has quotes. A lookup takes it for text.
    Text,
    /// As a hash, with a field for each member.
    Hash,
}

/// The keys of one server that a template gives.
pub(crate) struct Keyspace {
    endpoint: Endpoint,
    template: Template,
    format: Format,
}

#[derive(Setting)]
pub(crate) struct KeyspaceSettings {
    #[setting(flatten)]
    login: Login,
    /// Whether a value in Redis is JSON, bare text or a hash.
    #[setting(default = "json")]
    format: Format,
    /// Text with field paths in braces, such as `card:{card}`.
    #[setting(required)]
    key: Option<String>,
}

impl KeyspaceSettings {
    /// Has `input` give the key's fields.
    pub fn open(self, table: &Table<'_>, input: &mut Input) -> Option<Keyspace> {
        let endpoint = Endpoint::new(self.login, table);
        let template = table.report("key", Template::parse(&self.key?, input))?;
        Some(Keyspace { endpoint: endpoint?, template, format: self.format })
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
