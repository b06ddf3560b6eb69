//! Keeps one row for each key, and deletes the row of a retraction.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::anyhow;

use super::catalog::list;
use super::mapping::{Destination, Mapping, Values};
use super::server::Session;
use crate::batch::{Row, RowKind};
use crate::connectors::Failure;
use crate::connectors::idempotent::KeyedStore;
use crate::connectors::link::Server;
use crate::json::write_canonical;

/// What all of a batch's rows do to one key.
#[derive(Default)]
struct Effect<'a> {
    /// The last retraction.
    retracted: Option<Values<'a>>,
    /// The latest value of each column since then.
    set: Option<Values<'a>>,
}

impl<'a> Effect<'a> {
    fn add(&mut self, kind: RowKind, values: Values<'a>) {
        match &mut self.set {
            _ if kind == RowKind::Retract => *self = Self { retracted: Some(values), set: None },
            Some(set) => set.iter_mut().zip(values).for_each(|(old, new)| *old = new.or(*old)),
            unset => *unset = Some(values),
        }
    }

    /// The row to delete. One whose retracted values are all replaced is updated where it stands.
    /// A tombstone has only its `key`, and retracts every value.
    fn deletion(&self, key: &[usize]) -> Option<&Values<'a>> {
        let replaces = |set: &Values<'_>, old: &Values<'_>| {
            let is_tombstone =
                (0..old.len()).all(|at| key.contains(&at) || old[at].is_none_or(|it| it == b"null"));
            set.iter().zip(old).all(|(new, old)| new.is_some() || (old.is_none() && !is_tombstone))
        };
        self.retracted.as_ref().filter(|old| !self.set.as_ref().is_some_and(|set| replaces(set, old)))
    }
}

fn deletion(mapping: &Mapping) -> String {
    let equal = |&number: &usize| format!("t.{} = r.c{number}", mapping.column_name(number));
    let condition = mapping.key.iter().map(equal).collect::<Vec<_>>().join(" AND ");
    format!(
        "DELETE FROM {} t USING {} WHERE {condition}",
        mapping.relation.name,
        mapping.unpacking(&mapping.key)
    )
}

fn upsertion(mapping: &Mapping, numbers: &[usize]) -> String {
    let others = numbers.iter().filter(|number| !mapping.key.contains(number));
    let updates = list(others.map(|&number| format!("{0} = excluded.{0}", mapping.column_name(number))));
    let action = if updates.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {updates}") };
    let key = list(mapping.key.iter().map(|&number| mapping.column_name(number)));
    format!("{} ON CONFLICT ({key}) DO {action}", mapping.insertion(numbers))
}

/// Keys such as `2` and `"2"`, or one time in two zones, are equal only to the server. Refusing a batch
/// that has such a pair halves it, which keeps their order. A single statement refuses it by itself.
fn require_distinct_keys<'a>(
    session: &Session,
    mapping: &Mapping,
    rows: impl Iterator<Item = &'a Values<'a>>,
) -> Result<(), Failure> {
    let key = list(mapping.key.iter().map(|number| format!("c{number}")));
    let repeats =
        format!("SELECT FROM {} GROUP BY {key} HAVING count(*) > 1", mapping.unpacking(&mapping.key));
    match session.query(&repeats, &[&mapping.pack(&mapping.key, rows)])?[..] {
        [] => Ok(()),
        _ => Err(Failure::Refused(anyhow!("two records have the same key"))),
    }
}

impl Server for Destination {
    type Connection = (Session, Arc<Mapping>);

    fn describe(&self) -> String {
        self.place().describe()
    }

    fn connect(&self) -> Result<Self::Connection, Failure> {
        let (session, mapping) = self.open()?;
        // Planning it shows a missing index or privilege.
        session.transaction(|| {
            session.query(&format!("EXPLAIN {}", upsertion(&mapping, &mapping.key)), &["[]"])
        })?;
        Ok((session, mapping))
    }
}

impl KeyedStore for Destination {
    /// A row is read again for each request, since a new connection may find other columns.
    type Change<'a> = ();

    fn change(&self, row: Row<'_>) -> Result<(), String> {
        self.check_record(row.value, row.header.kind == RowKind::Retract)
    }

    fn apply(
        &self,
        (session, mapping): &mut Self::Connection,
        rows: &[(Row<'_>, ())],
    ) -> Result<(), Failure> {
        // In the order of their keys, so that two writers seldom deadlock.
        let mut effects = BTreeMap::<Vec<u8>, Effect<'_>>::new();
        for (row, ()) in rows {
            let (values, mut key) = (mapping.read(row.value)?, Vec::new());
            for value in mapping.key.iter().filter_map(|&number| values[number]) {
                write_canonical(value, &mut key);
                key.push(b',');
            }
            effects.entry(key).or_default().add(row.header.kind, values);
        }
        let mut by_columns = BTreeMap::<Vec<usize>, Vec<&Values<'_>>>::new();
        for values in effects.values().filter_map(|effect| effect.set.as_ref()) {
            let numbers = (0..values.len()).filter(|&number| values[number].is_some());
            by_columns.entry(numbers.collect()).or_default().push(values);
        }
        let deleted: Vec<_> = effects.values().filter_map(|effect| effect.deletion(&mapping.key)).collect();
        session.transaction(|| {
            if by_columns.len() + usize::from(!deleted.is_empty()) > 1 {
                let rows =
                    effects.values().filter_map(|effect| effect.set.as_ref().or(effect.retracted.as_ref()));
                require_distinct_keys(session, mapping, rows)?;
            }
            if !deleted.is_empty() {
                session.query(&deletion(mapping), &[&mapping.pack(&mapping.key, deleted)])?;
            }
            by_columns.into_iter().try_for_each(|(numbers, rows)| {
                session.query(&upsertion(mapping, &numbers), &[&mapping.pack(&numbers, rows)]).map(drop)
            })
        })
    }
}
