//! Keeps the latest record of each key, and deletes the key of a retraction.

use std::borrow::Cow;

use anyhow::anyhow;
use foldhash::HashSet;
use redis::{Cmd, cmd};

use super::server::Connection;
use super::{Format, Keyspace};
use crate::batch::{Row, RowKind};
use crate::connectors::Failure;
use crate::connectors::idempotent::{self, KeyedStore};
use crate::connectors::link::Server;
use crate::json::{Json, members, missing_field};
use crate::log::grouped;
use crate::manifest::{Positive, Table};
use crate::plan::{Deletes, Shape};
use crate::sink::SinkFactory;
use crate::time::Millis;

struct Store {
    keyspace: Keyspace,
    /// The path and number of the field that is stored in place of the record.
    value: Option<(String, usize)>,
    ttl: Option<Millis>,
}

/// Reads a `redis` sink's table.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
    let input = shape.inputs.first_mut()?;
    input.require_json();
    input.deletes = Deletes::ByKey;
    let keyspace = Keyspace::from_manifest(table, input);
    let value = table.optional::<String>("value").map(|path| (path.clone(), input.field(&path)));
    let ttl = table.optional("ttl").map(|Positive(ttl)| ttl);
    let keyspace = keyspace?;
    shape.summary = keyspace.describe();
    Some(idempotent::sink(Store { keyspace, value, ttl }))
}

/// Text without its quotes, which is how other clients expect it, and any other value as JSON.
fn unquoted(value: &[u8]) -> Cow<'_, [u8]> {
    match Json::parse(value) {
        Json::Text(text) => text.into_owned().into_bytes().into(),
        _ => value.into(),
    }
}

impl Store {
    fn set(&self, key: &[u8], value: &[u8], commands: &mut Vec<Cmd>) {
        let ttl = self.ttl.map(|ttl| ttl.0);
        if self.keyspace.format == Format::Json {
            let mut set = cmd("SET");
            set.arg(key).arg(&*unquoted(value)).arg(ttl.map(|ttl| ("PX", ttl)));
            return commands.push(set);
        }
        let mut fields = cmd("HSET");
        fields.arg(key);
        // `change` has seen that it is an object.
        let _ = members(value, |name, value| {
            if value != b"null" {
                fields.arg(&*name).arg(&*unquoted(value));
            }
        });
        // Readers never see the key missing, or with some old fields.
        commands.extend([cmd("MULTI"), cmd("DEL").arg(key).clone()]);
        commands.extend(Some(fields).filter(|fields| fields.args_iter().len() > 2));
        commands.extend(ttl.map(|ttl| cmd("PEXPIRE").arg(key).arg(ttl).clone()));
        commands.push(cmd("EXEC"));
    }
}

impl Server for Store {
    type Connection = Connection;

    fn describe(&self) -> String {
        self.keyspace.describe()
    }

    fn connect(&self) -> Result<Connection, Failure> {
        self.keyspace.connect()
    }
}

impl KeyedStore for Store {
    /// A key, and its new value unless it is deleted.
    type Change<'a> = (Vec<u8>, Option<&'a [u8]>);

    fn change<'a>(&self, row: Row<'a>) -> Result<Self::Change<'a>, String> {
        let key = self.keyspace.template.key(row)?.map_err(|path| format!("no key: `{path}` is null"))?;
        if row.header.kind == RowKind::Retract {
            return Ok((key, None));
        }
        let value = match &self.value {
            Some((path, number)) => {
                row.field(*number).ok_or_else(|| format!("`value`: {}", missing_field(path, row.value)))?
            }
            None => row.value.trim_ascii(),
        };
        if self.keyspace.format == Format::Hash && !value.starts_with(b"{") {
            return Err("only an object can be stored as a hash; set `format = \"json\"`".to_owned());
        }
        Ok((key, Some(value)))
    }

    fn apply<'a>(
        &self,
        connection: &mut Connection,
        changes: &[(Row<'a>, Self::Change<'a>)],
    ) -> Result<(), Failure> {
        let (mut seen, mut commands) = (HashSet::default(), Vec::new());
        let mut latest = Vec::new();
        for (_, (key, value)) in changes.iter().rev() {
            let size = key.len() + value.map_or(0, <[u8]>::len);
            if size > connection.max_value_bytes {
                return Err(Failure::Refused(anyhow!(
                    "{} bytes are more than its `proto-max-bulk-len` or `client-query-buffer-limit` allows",
                    grouped(size as u64)
                )));
            }
            latest.extend(seen.insert(key).then_some((key, value)));
        }
        for (key, value) in latest.into_iter().rev() {
            match value {
                Some(value) => self.set(key, value, &mut commands),
                None => commands.push(cmd("DEL").arg(&key[..]).clone()),
            }
        }
        connection.run(&commands).map(drop)
    }
}
