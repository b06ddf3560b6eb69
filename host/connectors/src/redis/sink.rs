//! Keeps the latest record of each key, and deletes the key of a retraction.

use std::borrow::Cow;

use anyhow::anyhow;
use foldhash::HashSet;
use redis::{Cmd, cmd};
use wasmill_core::batch::{Row, RowKind};
use wasmill_core::json::{Json, Scanner, members, missing_field};
use wasmill_core::manifest::{Positive, Setting, Table};
use wasmill_core::message::grouped;
use wasmill_core::plan::{Deletes, Shape};
use wasmill_core::registry::Define;
use wasmill_core::retry::Failure;
use wasmill_core::sink::SinkFactory;
use wasmill_core::time::Millis;

use super::server::{Connection, Dialect};
use super::sorted_set::SortedSets;
use super::template::Template;
use super::{Format, Keyspace, KeyspaceSettings};
use crate::base::idempotent::KeyedStore;
use crate::base::link::Server;
use crate::base::{keyed, staged};

struct Store {
    keyspace: Keyspace,
    /// The path and number of the field that is stored in place of the record.
    value: Option<(String, usize)>,
    ttl: Option<Millis>,
}

/// Keeps one value for each key in Redis, or one score for each member of a sorted set.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    keyspace: KeyspaceSettings,
    /// A field to store in place of the whole record.
    value: Option<String>,
    /// How long a key lives after its last write. Left out, for ever.
    #[setting(via = Positive<Millis>)]
    ttl: Option<Millis>,
    /// Makes each key a sorted set, of which a record is this member: text with field paths in braces.
    member: Option<String>,
    /// The field that holds the member's score.
    score: Option<String>,
    #[setting(flatten)]
    staging: staged::Settings,
}

impl Define for Settings {
    type Factory = dyn SinkFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
        let input = shape.inputs.first_mut()?;
        input.require_json();
        input.deletes = Deletes::ByKey;
        let Self { keyspace, value, ttl, member, score, staging } = self;
        let keyspace = keyspace.open(table, input)?;
        shape.summary = keyspace.describe();
        let [value, score] = [value, score].map(|path| path.map(|path| (path.clone(), input.field(&path))));
        if !table.has("member") && !table.has("score") {
            return Some(keyed::sink(Store { keyspace, value, ttl }, staging, input, table));
        }
        for key in ["value", "format"].into_iter().filter(|key| table.has(key)) {
            table.problem(key, "has no use in a sorted set, which holds only a `member` and its `score`");
        }
        let _ = [table.require("member"), table.require("score")];
        let member = table.report("member", Template::parse(&member?, input))?;
        Some(keyed::sink(SortedSets { keyspace, member, score: score?, ttl }, staging, input, table))
    }
}

/// Text without its quotes, which is how other clients expect it, and any other value as JSON.
fn unquoted(value: &[u8]) -> Cow<'_, [u8]> {
    match Json::parse(value) {
        Json::Text(text) => text.into_owned().into_bytes().into(),
        _ => value.into(),
    }
}

/// Replaces a hash atomically. Its arguments are the ttl or 0, and then names and values in turn.
const REPLACE_HASH: &str = "redis.call('DEL', KEYS[1]) \
    for at = 2, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[at], ARGV[at + 1]) end \
    if ARGV[1] ~= '0' then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end";

impl Store {
    fn set_string(&self, key: &[u8], value: &[u8], scanner: &mut Scanner) -> Cmd {
        let bare = unquoted(value);
        // Without its quotes, text such as "10001" would be read back as another value.
        let needs_quotes =
            self.keyspace.format == Format::Json && value.starts_with(b"\"") && scanner.scan(&bare).is_ok();
        let mut set = cmd("SET");
        set.arg(key).arg(if needs_quotes { value } else { &bare }).arg(self.ttl.map(|ttl| ("PX", ttl.0)));
        set
    }

    /// Readers never see the key missing, or with some old fields.
    fn set_hash(&self, key: &[u8], value: &[u8], dialect: Dialect, commands: &mut Vec<Cmd>) {
        let ttl = self.ttl.map(|ttl| ttl.0);
        let with_fields = |command: &mut Cmd| {
            // `change` has seen that it is an object.
            let _ = members(value, |name, value| {
                if value != b"null" {
                    command.arg(&*name).arg(&*unquoted(value));
                }
            });
            std::mem::take(command)
        };
        if dialect == Dialect::Proxy {
            return commands
                .push(with_fields(cmd("EVAL").arg(REPLACE_HASH).arg(1).arg(key).arg(ttl.unwrap_or(0))));
        }
        commands.extend([cmd("MULTI"), cmd("DEL").arg(key).clone()]);
        commands.extend(Some(with_fields(cmd("HSET").arg(key))).filter(|set| set.args_iter().len() > 2));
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
        let mut seen = HashSet::default();
        let mut commands = Vec::new();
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
        let mut scanner = Scanner::new::<&str>(&[]);
        for (key, value) in latest.into_iter().rev() {
            match value {
                Some(value) if self.keyspace.format == Format::Hash => {
                    self.set_hash(key, value, connection.dialect, &mut commands);
                }
                Some(value) => commands.push(self.set_string(key, value, &mut scanner)),
                None => commands.push(cmd("DEL").arg(&key[..]).clone()),
            }
        }
        connection.run(&commands).map(drop)
    }
}
