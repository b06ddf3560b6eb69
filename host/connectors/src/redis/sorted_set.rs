//! Keeps each record's member in a sorted set, with its latest score, and removes the member of a retraction.

use anyhow::anyhow;
use foldhash::HashSet;
use itertools::Itertools;
use redis::cmd;
use wasmill_core::batch::{Row, RowKind};
use wasmill_core::json::{Json, missing_field};
use wasmill_core::retry::Failure;
use wasmill_core::time::Millis;

use super::Keyspace;
use super::server::{Connection, Dialect};
use super::template::Template;
use crate::base::idempotent::KeyedStore;
use crate::base::link::Server;

/// The sets that the records' keys name.
pub struct SortedSets {
    pub keyspace: Keyspace,
    pub member: Template,
    /// The path and the number of the score's field.
    pub score: (String, usize),
    pub ttl: Option<Millis>,
}

impl Server for SortedSets {
    type Connection = Connection;

    fn describe(&self) -> String {
        self.keyspace.describe()
    }

    fn connect(&self) -> Result<Connection, Failure> {
        match self.keyspace.connect()? {
            connection if connection.dialect == Dialect::Ignite => {
                Err(anyhow!("Ignite has no sorted sets").into())
            }
            connection => Ok(connection),
        }
    }
}

impl SortedSets {
    fn score(&self, row: Row<'_>) -> Result<f64, String> {
        let (path, number) = &self.score;
        let json =
            row.field(*number).ok_or_else(|| format!("no score: {}", missing_field(path, row.value)))?;
        let score = match Json::parse(json) {
            Json::Text(text) => text.parse().ok(),
            _ => std::str::from_utf8(json).ok().and_then(|text| text.parse().ok()),
        };
        score
            .filter(|score: &f64| !score.is_nan())
            .ok_or_else(|| format!("no score: `{path}` is not a number"))
    }
}

impl KeyedStore for SortedSets {
    /// A set, a member, and its new score unless it is removed.
    type Change<'a> = (Vec<u8>, Vec<u8>, Option<f64>);

    fn change<'a>(&self, row: Row<'a>) -> Result<Self::Change<'a>, String> {
        let set = self.keyspace.template.key(row)?.map_err(|path| format!("no key: `{path}` is null"))?;
        let member = self.member.key(row)?.map_err(|path| format!("no member: `{path}` is null"))?;
        Ok((set, member, (row.header.kind != RowKind::Retract).then(|| self.score(row)).transpose()?))
    }

    fn apply<'a>(
        &self,
        connection: &mut Connection,
        changes: &[(Row<'a>, Self::Change<'a>)],
    ) -> Result<(), Failure> {
        let mut seen = HashSet::default();
        let latest = changes.iter().rev().map(|(_, change)| change);
        let sets = latest.filter(|(set, member, _)| seen.insert((set, member))).into_group_map_by(|it| &it.0);
        let mut commands = Vec::new();
        for (set, changes) in sets {
            let (mut add, mut remove) = (cmd("ZADD").arg(set).clone(), cmd("ZREM").arg(set).clone());
            for (_, member, score) in changes {
                match score {
                    Some(score) => add.arg(score).arg(member),
                    None => remove.arg(member),
                };
            }
            commands.extend([add, remove].into_iter().filter(|command| command.args_iter().len() > 2));
            commands.extend(self.ttl.map(|ttl| cmd("PEXPIRE").arg(set).arg(ttl.0).clone()));
        }
        connection.run(&commands).map(drop)
    }
}
