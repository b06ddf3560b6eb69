//! Reads all followed tables as they were at one place in the log.
//!
//! Only the creation of a slot gives such a view. It has exactly the transactions that commit before the slot's start.

use std::time::{Duration, Instant};

use itertools::Itertools;
use tracing::info;
use wasmill_core::retry::Failure;

use super::change::Change;
use super::layout::Layout;
use super::pages::Outlet;
use super::pgoutput::{Lsn, malformed};
use super::spec::Spec;
use super::tables::{Catalog, Table};
use super::wire::{Wire, tuple};
use crate::postgres::catalog::{list, quoted};
use crate::postgres::server::Session;

/// How often a server that keeps the source waiting is asked whether it is still there.
const ASK_EVERY: Duration = Duration::from_secs(5);

/// A name that no other slot has.
pub fn temporary_name() -> String {
    format!("wasmill_{:016x}", fastrand::u64(..))
}

/// For commands that may take any time: they wait for other transactions, for locks, or for a sort.
fn patience<'a>(
    session: &'a Session,
    spec: &'a Spec,
    outlet: &'a Outlet,
    what: &'a str,
) -> impl FnMut() -> Result<(), Failure> {
    let (mut asked, mut has_told) = (Instant::now(), false);
    move || {
        if asked.elapsed() >= ASK_EVERY {
            session.query("SELECT", &[])?;
            asked = Instant::now();
            if !std::mem::replace(&mut has_told, true) {
                info!("source `{}` waits for {what}", spec.name);
            }
        }
        outlet.check_open()
    }
}

/// An open transaction on a replication connection.
pub struct Snapshot {
    /// It has the transactions that commit before this.
    pub lsn: Lsn,
    /// The version that the catalog had before it was taken.
    catalog: u64,
}

impl Snapshot {
    /// Takes one with the source's new `slot`, or else with a slot that is dropped at once.
    pub fn take(
        wire: &mut Wire,
        slot: Option<&str>,
        (session, spec, outlet): (&Session, &Spec, &Outlet),
    ) -> Result<Self, Failure> {
        let catalog = Catalog::read(session, spec)?.version;
        let name = slot.map_or_else(temporary_name, str::to_owned);
        let lifetime = if slot.is_none() || spec.is_temporary { "TEMPORARY" } else { "" };
        wire.ask("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ")?;
        let create =
            format!("CREATE_REPLICATION_SLOT {} {lifetime} LOGICAL pgoutput (SNAPSHOT 'use')", quoted(&name));
        let created = wire.run(&create, &mut patience(session, spec, outlet, "open transactions to end"))?;
        if slot.is_none() {
            wire.ask(&format!("DROP_REPLICATION_SLOT {name}"))?;
        }
        Ok(Self { lsn: created.get(1).ok_or_else(malformed)?.parse()?, catalog })
    }

    /// Hands on every row, and returns the catalog's version. It hands on nothing if a table has been altered or
    /// truncated since the snapshot was taken, which then shows it wrongly.
    pub fn copy(
        self,
        wire: &mut Wire,
        session: &Session,
        spec: &Spec,
        outlet: &mut Outlet,
    ) -> Result<Option<u64>, Failure> {
        for place in &spec.places {
            let lock = format!("SELECT FROM {} LIMIT 0", place.sql_name());
            wire.run(&lock, &mut patience(session, spec, outlet, "a lock on its tables"))?;
        }
        let catalog = Catalog::read(session, spec)?;
        // The rows of `pg_class` are the snapshot's, and the function's answer is the present one.
        let rewritten = format!(
            "SELECT 1 FROM pg_class WHERE oid = ANY ('{{{}}}') AND relfilenode <> pg_relation_filenode(oid)",
            catalog.tables.iter().flat_map(|table| &table.leaves).join(",")
        );
        let is_intact = catalog.version == self.catalog && wire.ask(&rewritten)?.is_empty();
        if is_intact {
            outlet.position = None;
            let snapshot = fastrand::u64(1..);
            for (number, table) in catalog.tables.iter().enumerate() {
                copy_table(wire, (number, table), snapshot, (session, spec, outlet))?;
            }
            outlet.add(0, &Change::Sweep { table: None, snapshot })?;
        }
        wire.ask("COMMIT")?;
        Ok(is_intact.then_some(catalog.version))
    }
}

fn copy_table(
    wire: &mut Wire,
    (number, table): (usize, &Table),
    snapshot: u64,
    (session, spec, outlet): (&Session, &Spec, &mut Outlet),
) -> Result<(), Failure> {
    let columns =
        Vec::from_iter(table.columns.iter().map(|column| (column.name.clone(), column.form.clone())));
    let mut layout = Layout::new(spec, number, &table.key, &columns);
    let names = list(columns.iter().map(|(name, _)| quoted(name)));
    let order = list(spec.order.iter().map(|name| quoted(name)));
    let by = if order.is_empty() { "" } else { "ORDER BY" };
    wire.send(&format!("SELECT {names} FROM {} {by} {order}", table.name))?;
    loop {
        let row = wire.next_row(&mut patience(session, spec, outlet, "the rows of its snapshot"))?;
        let Some(row) = row else { return Ok(()) };
        let tuple = tuple(&row)?;
        let id = layout.id(&tuple).ok_or_else(malformed)?;
        outlet.add_row(&mut layout, &Change::Found { id, snapshot }, &tuple)?;
    }
}
