//! The thread that connects, starts from a snapshot or a position, and connects again after an outage.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::watch;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::retry::{Failure, repeat};
use wasmill_core::sink::{JobControl, SinkContext};
use wasmill_core::warn;

use super::pages::Outlet;
use super::pgoutput::Lsn;
use super::publication;
use super::slot::{Position, Slot, check_server};
use super::snapshot::{Snapshot, temporary_name};
use super::spec::{Spec, refusal};
use super::stream::Stream;
use super::tables::{Catalog, Table};
use super::wire::Wire;
use crate::base::link::unusable;
use crate::base::outage::Outage;
use crate::postgres::catalog::quoted;
use crate::postgres::server::Session;

/// Refuses a start from `position` for all that can be seen beforehand. It changes nothing on the server.
pub fn check(spec: &Spec, position: Option<Position>) -> Result<(), Failure> {
    let session = spec.endpoint.connect()?;
    check_server(&session, position.is_none() && Slot::find(&session, spec)?.is_none())?;
    let opened = Wire::open(&spec.endpoint, &session);
    let mut wire = opened.map_err(|failure| failure.context("cannot connect for replication".to_owned()))?;
    if let Some(position) = position {
        position.check(&session, spec, wire.identify()?)?;
        return Catalog::read(&session, spec).map(drop);
    }
    spec.each_table(|place| Table::read(&session, place, spec))?;
    // A job that was just killed may still hold the slot.
    let user = || Ok(Slot::find(&session, spec)?.and_then(|slot| slot.confirmed.and(slot.user)));
    match repeat(spec.endpoint.timeout.0, user, |user: &Result<_, Failure>| matches!(user, Ok(Some(_))))? {
        Some(process) => Err(refusal(format!(
            "the slot `{}` is in use by the server's process {process}; each source needs a `slot` of its own",
            spec.slot
        ))),
        None => Ok(()),
    }
}

/// A source's thread cannot hurry or pause its job, and ends with its split.
struct Detached;

impl JobControl for Detached {
    fn hurry(&self) {}

    fn pause_sources(&self, _: bool) {}

    fn wait(&self, time: Duration) -> bool {
        std::thread::sleep(time);
        true
    }
}

/// Reads for one attempt of the job.
pub struct Follower {
    pub spec: Arc<Spec>,
    pub outlet: Outlet,
    /// The position of the last complete checkpoint.
    pub confirmed: watch::Receiver<Lsn>,
}

impl Follower {
    /// Runs until the task ends, or a failure does not pass.
    pub fn run(mut self, metrics: Arc<NodeMetrics>) {
        let cx = SinkContext { name: self.spec.name.clone(), metrics, job: Box::new(Detached) };
        let mut outage = Outage::new("source", Arc::new(cx), self.spec.server());
        loop {
            match self.connect(&mut outage).or_else(|failure| self.outlet.flush(false).and(Err(failure))) {
                Err(Failure::Away(error)) => {
                    drop(outage.wait_out(error, || self.outlet.check_open().is_err()))
                }
                Err(failure) => return self.outlet.fail(unusable(failure, &self.spec.server())),
                Ok(()) => {}
            }
        }
    }

    fn connect(&mut self, outage: &mut Outage) -> Result<(), Failure> {
        self.outlet.check_open()?;
        let spec = &*self.spec.clone();
        let session = &spec.endpoint.connect()?;
        let mut wire = Wire::open(&spec.endpoint, session)?;
        let slot = if spec.is_temporary { temporary_name() } else { spec.slot.clone() };
        if spec.is_temporary && self.outlet.position.take().is_some() {
            warn!(
                "source `{}` has no slot that lasts without `checkpoint.dir`, so it takes a new snapshot and emits \
                 what differs",
                spec.name
            );
        }
        let position = match self.outlet.position {
            Some(position) => position,
            None => self.start(&mut wire, session, &slot)?,
        };
        self.outlet.position = Some(position);
        let server = wire.identify()?;
        let feed =
            wire.stream(&quoted(&slot), &quoted(&spec.publication), position.lsn, self.confirmed.clone());
        // The server starts later than it is asked to in silence, and only now can nobody else move the slot.
        if !spec.is_temporary {
            position.check(session, spec, server)?;
        }
        let feed = feed?;
        outage.note_answer();
        Stream::follow(feed, position, (session, spec, &mut self.outlet))
    }

    /// Hands on a snapshot, and returns its position.
    fn start(&mut self, wire: &mut Wire, session: &Session, slot: &str) -> Result<Position, Failure> {
        let Self { spec, outlet, .. } = self;
        let tables = spec.each_table(|place| Table::read(session, place, spec))?;
        if spec.owns_publication {
            publication::include(session, spec, tables.iter().map(|table| (table.oid, &*table.name)))?;
        }
        let mut new_slot = match Slot::find(session, spec)? {
            Some(Slot { is_lost: true, .. }) => {
                wire.ask(&format!("DROP_REPLICATION_SLOT {}", quoted(slot)))?;
                Some(slot)
            }
            Some(Slot { confirmed: None, .. }) => {
                return Err(Failure::Away(anyhow!(
                    "an earlier connection is still creating the slot `{slot}`"
                )));
            }
            Some(_) => None,
            None => Some(slot),
        };
        let (system, _) = wire.identify()?;
        loop {
            let snapshot = Snapshot::take(wire, new_slot.take(), (session, spec, outlet))?;
            let lsn = snapshot.lsn;
            if let Some(catalog) = snapshot.copy(wire, session, spec, outlet)? {
                return Ok(Position { system, catalog, lsn, changes: 0 });
            }
        }
    }
}
