//! Follows the replication stream, and takes a new snapshot whenever the tables have changed in a way that it omits.
//!
//! The stream is read up to that snapshot's place first, so no change is passed over, and none is applied twice.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio_postgres::types::Oid;
use tracing::info;
use wasmill_core::retry::Failure;

use super::change::Change;
use super::layout::{Layout, table_id};
use super::pages::Outlet;
use super::pgoutput::{Event, Tuple, Value};
use super::slot::Position;
use super::snapshot::Snapshot;
use super::spec::Spec;
use super::tables::Catalog;
use super::wire::{Feed, Wire};
use crate::postgres::server::Session;

/// How often the catalog is read, since the stream says nothing of a table that is dropped, altered or unpublished.
const REVIEW_EVERY: Duration = Duration::from_secs(5);
/// Stands for the catalog's version once a change could not be applied.
const OUTDATED: u64 = 0;

/// A table as the stream last described it.
struct Relation {
    columns: Vec<(String, Oid)>,
    /// None, unless it is followed.
    layout: Option<Layout>,
}

/// One connection's reading of the stream.
pub struct Stream<'a> {
    spec: &'a Spec,
    session: &'a Session,
    outlet: &'a mut Outlet,
    position: Position,
    /// Within a transaction, how many of its changes have come on this connection.
    seen: Option<u64>,
    catalog: Catalog,
    reviewed: Instant,
    relations: HashMap<Oid, Relation>,
    /// A snapshot that waits for the stream to reach it.
    pending: Option<(Snapshot, Wire)>,
}

impl<'a> Stream<'a> {
    /// Reads `feed`, which starts at `position`, until something fails.
    pub fn follow(
        mut feed: Feed,
        position: Position,
        (session, spec, outlet): (&'a Session, &'a Spec, &'a mut Outlet),
    ) -> Result<(), Failure> {
        let (catalog, reviewed) = (Catalog::read(session, spec)?, Instant::now());
        let (seen, relations, pending) = Default::default();
        let mut stream =
            Self { spec, session, outlet, position, seen, catalog, reviewed, relations, pending };
        loop {
            stream.refresh()?;
            while let Some(message) = feed.take()? {
                stream.handle(Event::parse(&message)?)?;
                stream.refresh()?;
            }
            stream.outlet.flush(stream.seen.is_none() && stream.pending.is_none())?;
            feed.receive(stream.position.lsn)?;
            if stream.reviewed.elapsed() >= REVIEW_EVERY {
                stream.review()?;
            }
        }
    }

    fn review(&mut self) -> Result<(), Failure> {
        let known = std::mem::replace(&mut self.catalog, Catalog::read(self.session, self.spec)?);
        self.reviewed = Instant::now();
        if known.version != self.catalog.version {
            for (oid, relation) in std::mem::take(&mut self.relations) {
                self.lay_out(oid, relation.columns)?;
            }
        }
        Ok(())
    }

    fn lay_out(&mut self, oid: Oid, columns: Vec<(String, Oid)>) -> Result<(), Failure> {
        let mut layout = None;
        if let Some(number) = self.catalog.tables.iter().position(|table| table.oid == oid) {
            let form =
                |(name, kind): &(String, Oid)| Ok((name.clone(), self.spec.form(self.session, *kind)?));
            let forms: Vec<_> = columns.iter().map(form).collect::<Result<_, Failure>>()?;
            layout = Some(Layout::new(self.spec, number, &self.catalog.tables[number].key, &forms));
        }
        self.relations.insert(oid, Relation { columns, layout });
        Ok(())
    }

    /// Takes a snapshot if one is needed, and hands it on once the stream has reached it.
    fn refresh(&mut self) -> Result<(), Failure> {
        let Self { spec, session, .. } = *self;
        if let Some((snapshot, mut wire)) = self.pending.take_if(|(it, _)| it.lsn <= self.position.lsn) {
            self.position.catalog = snapshot.copy(&mut wire, session, spec, self.outlet)?.unwrap_or(OUTDATED);
            self.outlet.position = Some(self.position);
            self.review()?;
        }
        if self.pending.is_none() && self.position.catalog != self.catalog.version {
            info!(
                "source `{}` reads its tables again, since their columns or partitions have changed",
                spec.name
            );
            self.outlet.flush(false)?;
            let mut wire = Wire::open(&spec.endpoint, session)?;
            self.pending = Some((Snapshot::take(&mut wire, None, (session, spec, self.outlet))?, wire));
        }
        Ok(())
    }

    fn handle(&mut self, event: Event<'_>) -> Result<(), Failure> {
        match event {
            Event::Keepalive(_) if self.seen.is_some() => {}
            Event::Keepalive(lsn) | Event::Commit(lsn) | Event::Begin(lsn, _) => {
                if lsn > self.position.lsn {
                    self.position = Position { lsn, changes: 0, ..self.position };
                }
                self.seen = matches!(event, Event::Begin(..)).then_some(0);
                if let Event::Begin(_, time) = event {
                    self.outlet.committed = time;
                }
            }
            Event::Relation(oid, columns) => self.describe(oid, columns)?,
            Event::Insert(oid, new) => self.change(oid, None, Some(new), false)?,
            Event::Update(oid, old, new) => self.change(oid, old, Some(new), true)?,
            Event::Delete(oid, old) => self.change(oid, Some(old), None, true)?,
            Event::Truncate(oids) => self.truncate(&oids)?,
            Event::Other => {}
        }
        self.outlet.position = Some(self.position);
        Ok(())
    }

    /// Counts a change of any table, and returns whether it is one that has not been read before.
    fn count(&mut self) -> bool {
        let seen = self.seen.insert(self.seen.unwrap_or(0) + 1);
        let is_new = *seen > self.position.changes;
        self.position.changes = self.position.changes.max(*seen);
        is_new
    }

    fn describe(&mut self, oid: Oid, columns: Vec<(String, Oid)>) -> Result<(), Failure> {
        let is_known = self.catalog.tables.iter().filter(|table| table.oid == oid).all(|table| {
            let given =
                columns.iter().filter(|(name, _)| self.spec.selects(name) || table.key.contains(name));
            given.map(|(name, kind)| (name, kind)).eq(table.columns.iter().map(|it| (&it.name, &it.kind)))
        });
        self.lay_out(oid, columns)?;
        if !is_known {
            self.position.catalog = OUTDATED;
            self.review()?;
        }
        Ok(())
    }

    /// An insert, an update or a delete. The last two say that the row `existed`.
    fn change<'m>(
        &mut self,
        oid: Oid,
        old: Option<Tuple<'m>>,
        mut new: Option<Tuple<'m>>,
        existed: bool,
    ) -> Result<(), Failure> {
        let is_new = self.count();
        let layout = self.relations.get_mut(&oid).and_then(|relation| relation.layout.as_mut());
        let Some(layout) = layout.filter(|_| is_new) else { return Ok(()) };
        for (new, old) in new.iter_mut().flatten().zip(old.iter().flatten()) {
            if *new == Value::Unchanged && *old != Value::Null {
                *new = *old;
            }
        }
        let new = new.as_ref().map(|tuple| layout.id(tuple).zip(Some(tuple)));
        let old = match &old {
            Some(tuple) => layout.id(tuple),
            None => new.flatten().map(|(id, _)| id).filter(|_| layout.has_key()),
        };
        self.outlet.position = Some(self.position);
        match (old, new) {
            (_, Some(Some((id, tuple)))) if !existed => {
                self.outlet.add_row(layout, &Change::Insert(id), tuple)
            }
            (Some(old), Some(Some((new, tuple)))) => self.outlet.add_row(
                layout,
                &Change::Update { old, new, unchanged: layout.unchanged(tuple) },
                tuple,
            ),
            (Some(old), None) => self.outlet.add(layout.table, &Change::Delete(old)),
            // It is from a time when the table had another key, so only a snapshot can show what it did.
            _ => {
                self.position.catalog = OUTDATED;
                Ok(())
            }
        }
    }

    fn truncate(&mut self, oids: &[Oid]) -> Result<(), Failure> {
        if !self.count() {
            return Ok(());
        }
        // The position moves only after the last table, and a table may be swept twice.
        for (number, _) in self.catalog.tables.iter().enumerate().filter(|(_, it)| oids.contains(&it.oid)) {
            let unknown = fastrand::u64(1..);
            self.outlet.add(number, &Change::Sweep { table: Some(table_id(number)), snapshot: unknown })?;
        }
        Ok(())
    }
}
