//! Keeps one row for each key, and deletes the row of a retraction.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::anyhow;
use wasmill_core::batch::{Row, RowKind};
use wasmill_core::json::write_canonical;
use wasmill_core::plan::Upstream;
use wasmill_core::retry::Failure;

use super::blame::blame;
use super::catalog::list;
use super::mapping::{Destination, Mapping, Values, given};
use super::server::Session;
use crate::base::idempotent::KeyedStore;
use crate::base::link::Server;

/// What all of a request's rows do to one key.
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

    fn last(&self) -> Option<&Values<'a>> {
        self.set.as_ref().or(self.retracted.as_ref())
    }

    /// The row to delete. One whose retracted values are all replaced is updated where it stands. A
    /// tombstone has values only for its `key`, and retracts every column.
    fn deletion(&self, key: &[usize]) -> Option<&Values<'a>> {
        let replaces = |set: &Values<'_>, old: &Values<'_>| {
            let is_tombstone =
                (0..old.len()).all(|at| key.contains(&at) || old[at].is_none_or(|it| it == b"null"));
            set.iter().zip(old).all(|(new, old)| new.is_some() || (old.is_none() && !is_tombstone))
        };
        self.retracted.as_ref().filter(|old| !self.set.as_ref().is_some_and(|set| replaces(set, old)))
    }
}

/// The condition that the table's row `t` has the key of the given row `r`.
fn same_key(mapping: &Mapping) -> String {
    let equal = |&number: &usize| format!("t.{} = r.c{number}", mapping.column_name(number));
    mapping.key.iter().map(equal).collect::<Vec<_>>().join(" AND ")
}

/// The key's columns in the given row `r`.
fn given_key(mapping: &Mapping) -> String {
    list(mapping.key.iter().map(|number| format!("r.c{number}")))
}

fn deletion(mapping: &Mapping) -> String {
    let rows = mapping.unpacking(&mapping.key);
    format!("DELETE FROM {} t USING {rows} WHERE {}", mapping.relation.name, same_key(mapping))
}

/// `ON CONFLICT` works out a new row's defaults before it finds the old row. Where that would use up a
/// value of a sequence, the rows that exist are updated first, and only the others are inserted.
fn updates_first(mapping: &Mapping, numbers: &[usize]) -> bool {
    mapping.left_out(numbers).any(|column| column.is_serial)
}

fn upsertion(mapping: &Mapping, numbers: &[usize]) -> String {
    let others = || numbers.iter().copied().filter(|number| !mapping.key.contains(number));
    let updates = list(others().map(|number| format!("{0} = excluded.{0}", mapping.column_name(number))));
    let action = if updates.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {updates}") };
    let key = list(mapping.key.iter().map(|&number| mapping.column_name(number)));
    let insertion = mapping.insertion(numbers);
    let on_conflict = format!("ON CONFLICT ({key}) DO {action}");
    if !updates_first(mapping, numbers) {
        return format!("{insertion} {on_conflict}");
    }
    let table = &mapping.relation.name;
    let rows = mapping.unpacking(numbers);
    let same_key = same_key(mapping);
    let given_key = given_key(mapping);
    let existing = if updates.is_empty() {
        format!("SELECT {given_key} FROM {table} t, {rows} WHERE {same_key}")
    } else {
        let updates = list(others().map(|number| format!("{} = r.c{number}", mapping.column_name(number))));
        format!("UPDATE {table} t SET {updates} FROM {rows} WHERE {same_key} RETURNING {given_key}")
    };
    format!(
        "WITH existing AS ({existing}) {insertion} WHERE ({given_key}) NOT IN (TABLE existing) {on_conflict}"
    )
}

/// Finds keys such as `2` and `"2"`, or one time in two zones, which are equal only to the server.
/// Refusing a request that has such a pair halves it, which keeps their order.
fn repeated_keys(mapping: &Mapping) -> String {
    let rows = mapping.unpacking(&mapping.key);
    format!("SELECT FROM {rows} GROUP BY {} HAVING count(*) > 1", given_key(mapping))
}

impl Server for Destination {
    type Connection = (Session, Arc<Mapping>);

    fn describe(&self) -> String {
        self.place.describe()
    }

    fn connect(&self) -> Result<Self::Connection, Failure> {
        let (session, mapping) = self.open()?;
        // Planning it shows a missing index or privilege.
        session.read(&format!("EXPLAIN {}", upsertion(&mapping, &mapping.key)), &["[]"])?;
        Ok((session, mapping))
    }
}

impl KeyedStore for Destination {
    /// A row is read again for each request, since a new connection may find other columns.
    type Change<'a> = ();

    fn expect(&self, upstream: &Upstream) {
        self.note_upstream(upstream);
    }

    fn change(&self, row: Row<'_>) -> Result<(), String> {
        self.check_record(row)
    }

    fn apply(
        &self,
        (session, mapping): &mut Self::Connection,
        rows: &[(Row<'_>, ())],
    ) -> Result<(), Failure> {
        // In the order of their keys, so that two writers seldom deadlock.
        let mut effects = BTreeMap::<Vec<u8>, Effect<'_>>::new();
        for (row, ()) in rows {
            let values = mapping.read(row.value)?;
            let mut key = Vec::new();
            for value in mapping.key.iter().filter_map(|&number| values[number]) {
                write_canonical(value, &mut key);
                key.push(b',');
            }
            effects.entry(key).or_default().add(row.header.kind, values);
        }
        let mut by_columns = BTreeMap::<Vec<usize>, Vec<&Values<'_>>>::new();
        for values in effects.values().filter_map(|effect| effect.set.as_ref()) {
            by_columns.entry(given(values)).or_default().push(values);
        }
        let deleted: Vec<_> = effects.values().filter_map(|effect| effect.deletion(&mapping.key)).collect();
        let mut statements = Vec::new();
        // A lone `ON CONFLICT` refuses a repeated key by itself.
        if by_columns.len() + usize::from(!deleted.is_empty()) > 1
            || by_columns.keys().any(|numbers| updates_first(mapping, numbers))
        {
            let rows = effects.values().filter_map(Effect::last);
            statements.push((repeated_keys(mapping), mapping.pack(&mapping.key, rows)));
        }
        if !deleted.is_empty() {
            statements.push((deletion(mapping), mapping.pack(&mapping.key, deleted)));
        }
        for (numbers, rows) in by_columns {
            statements.push((upsertion(mapping, &numbers), mapping.pack(&numbers, rows)));
        }
        // Only the search for repeated keys gives rows.
        let outcome = session.commit(&statements, |answers| match answers.iter().all(Vec::is_empty) {
            true => Ok(()),
            false => Err(Failure::Refused(anyhow!("two records have the same key"))),
        });
        outcome.map_err(|failure| match rows {
            [(row, ())] => blame(session, mapping, row.value, failure),
            _ => failure,
        })
    }
}
