//! Inserts each record once, by moving a marker in the same transaction.
//!
//! The marker's row also names the one connection that may move it. Taking it over waits for the row's
//! lock, and so for the outcome of any transaction that an earlier connection left in doubt.

use std::sync::Arc;

use anyhow::anyhow;
use wasmill_core::plan::Upstream;
use wasmill_core::retry::Failure;

use super::blame::blame;
use super::catalog::quoted;
use super::mapping::{Destination, Mapping, Values};
use super::server::Session;
use crate::base::staged::{Chunk, Connection, LogName, RowEncoder, Target};

/// Any number will do that other users of the database are unlikely to lock.
const CREATION_LOCK: i64 = 0x0077_6173_6d69_6c6c;

pub struct Append {
    pub destination: Destination,
    pub marker_table: String,
}

impl Target for Append {
    fn describe(&self) -> String {
        self.destination.place.describe()
    }

    fn expect(&self, upstream: &Upstream) {
        self.destination.note_upstream(upstream);
    }

    /// The whole record is staged, so that it can be sent after the table or `columns` is mended.
    fn encoder(self: Arc<Self>) -> RowEncoder {
        Box::new(move |row, out| {
            self.destination.check_record(row).map(|()| out.extend_from_slice(row.value))
        })
    }

    fn connect(&self, log: Option<&LogName>) -> Result<Box<dyn Connection>, Failure> {
        let (session, mapping) = self.destination.open()?;
        // Planning it shows a missing privilege.
        session.transaction(|| session.query(&format!("EXPLAIN {}", mapping.insertion(&[0])), &["[]"]))?;
        let marker = log.map(|log| Marker {
            table: format!("{}.{}", quoted(&mapping.relation.schema), quoted(&self.marker_table)),
            log: log.clone(),
            owner: format!("{:032x}", fastrand::u128(..)),
        });
        marker.iter().try_for_each(|marker| marker.create_table(&session))?;
        Ok(Box::new(Inserter { session, mapping, marker }))
    }

    fn chunk_records(&self) -> usize {
        5000
    }
}

struct Marker {
    /// As SQL.
    table: String,
    log: LogName,
    /// Names this connection.
    owner: String,
}

impl Marker {
    fn create_table(&self, session: &Session) -> Result<(), Failure> {
        // `IF NOT EXISTS` alone needs the right to create, and fails if two jobs start at once.
        if session.query("SELECT WHERE to_regclass($1) IS NULL", &[&self.table])?.is_empty() {
            return Ok(());
        }
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {} (run text, sink text, owner text NOT NULL, records bigint, \
             updated timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (run, sink))",
            self.table
        );
        let created = session.transaction(|| {
            session.query(&format!("SELECT pg_advisory_xact_lock({CREATION_LOCK})"), &[])?;
            session.query(&create, &[]).map(drop)
        });
        created.map_err(|failure| match failure {
            Failure::Fatal(error) => Failure::Fatal(anyhow!(
                "cannot create the table of markers: {error:#}\n  Have its owner run this, and grant SELECT, INSERT \
                 and UPDATE on it: {create}"
            )),
            other => other,
        })
    }

    fn take_over(&self, session: &Session) -> Result<(), Failure> {
        let statement = format!(
            "INSERT INTO {} (run, sink, owner) VALUES ($1, $2, $3) \
             ON CONFLICT (run, sink) DO UPDATE SET owner = excluded.owner",
            self.table
        );
        session.transaction(|| {
            session.query(&statement, &[&self.log.run, &self.log.sink, &self.owner]).map(drop)
        })
    }

    fn read(&self, session: &Session) -> Result<Option<u64>, Failure> {
        let statement = format!("SELECT records::bigint FROM {} WHERE run = $1 AND sink = $2", self.table);
        let rows = session.query(&statement, &[&self.log.run, &self.log.sink])?;
        Ok(rows.first().and_then(|row| row.get::<_, Option<i64>>(0)?.try_into().ok()))
    }

    fn set(&self, session: &Session, records: u64) -> Result<(), Failure> {
        let statement = format!(
            "UPDATE {} SET records = $4::bigint, updated = now() WHERE run = $1 AND sink = $2 AND owner = $3 \
             RETURNING 1",
            self.table
        );
        let values = [&*self.log.run, &self.log.sink, &self.owner, &records.to_string()];
        if session.query(&statement, &values)?.is_empty() {
            return Err(Failure::Fatal(anyhow!(
                "this job's marker in {} is gone, or another job from the same checkpoint has taken it over",
                self.table
            )));
        }
        Ok(())
    }
}

struct Inserter {
    session: Session,
    mapping: Arc<Mapping>,
    marker: Option<Marker>,
}

impl Inserter {
    /// Inserts rows in order. A statement ends only where rows differ in the defaults that they need.
    fn insert(&self, rows: &[Values<'_>]) -> Result<(), Failure> {
        let mapping = &self.mapping;
        let columns = &mapping.relation.columns;
        let takes_default =
            |row: &Values<'_>, number: usize| row[number].is_none() && columns[number].has_default;
        let are_alike = |a: &Values<'_>, b: &Values<'_>| {
            (0..columns.len()).all(|number| takes_default(a, number) == takes_default(b, number))
        };
        for rows in rows.chunk_by(are_alike) {
            let is_given = |&number: &usize| rows.iter().any(|row| row[number].is_some());
            let numbers: Vec<_> = (0..columns.len()).filter(is_given).collect();
            if numbers.is_empty() {
                return Err(Failure::Refused(anyhow!("none of its fields has a column")));
            }
            self.session.query(&mapping.insertion(&numbers), &[&mapping.pack(&numbers, rows)])?;
        }
        Ok(())
    }
}

impl Connection for Inserter {
    fn fence(&mut self) -> Result<(), Failure> {
        self.marker.iter().try_for_each(|marker| marker.take_over(&self.session))
    }

    fn marker(&mut self) -> Result<Option<u64>, Failure> {
        self.marker.as_ref().map_or(Ok(None), |marker| marker.read(&self.session))
    }

    fn send(&mut self, chunk: &Chunk<'_>) -> Result<(), Failure> {
        let rows: Vec<_> =
            chunk.records.iter().map(|record| self.mapping.read(record)).collect::<Result<_, _>>()?;
        let sent = self.session.transaction(|| {
            if let Some((marker, records)) = self.marker.as_ref().zip(chunk.marker) {
                marker.set(&self.session, records)?;
            }
            self.insert(&rows)
        });
        sent.map_err(|failure| match chunk.records {
            [record] => blame(&self.session, &self.mapping, record, failure),
            _ => failure,
        })
    }
}
