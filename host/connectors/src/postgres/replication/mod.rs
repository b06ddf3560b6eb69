//! The `postgres` source with `follow`: a snapshot of tables, and then their changes by logical replication.
//!
//! A thread reads them (`follower`, `snapshot`, `stream`), and the source's one split hands them on (`pages`) to an
//! operator that the plan puts behind it (`copy`), which makes the changelog. The split's position is a place in the
//! server's log and a count of changes, so a checkpoint may fall inside a transaction. Inside a snapshot it has none,
//! and a restore takes a new one.

mod change;
mod connect;
mod copy;
mod follower;
mod forms;
mod layout;
mod pages;
mod pgoutput;
mod publication;
mod slot;
mod snapshot;
mod spec;
mod stream;
mod tables;
mod wire;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use tokio::sync::watch;
use wasmill_core::checkpoint::SplitState;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Emits, Marks, Retractions, Shape};
use wasmill_core::source::{SourceFactory, Split, SplitContext, match_splits};

use self::follower::Follower;
use self::pgoutput::Lsn;
use self::slot::Position;
use self::spec::{Metadata, Spec};
use super::catalog::{Place, Selection};
use crate::base::link::unusable;

/// The keys of a source that follows its tables.
#[derive(Setting)]
pub struct Settings {
    /// With `follow`: the replication slot, which is created if need be. Each source needs its own.
    slot: Option<String>,
    /// With `follow`: a publication that has the tables. Left out, the source creates `wasmill_SLOT`.
    publication: Option<String>,
    /// With `follow`: fields to add to each row.
    #[setting(table)]
    metadata: Metadata,
}

impl Settings {
    /// Their keys.
    pub const KEYS: [&str; 3] = ["slot", "publication", "metadata"];

    /// The source that follows the tables at `places`, which are of one server.
    pub fn define(
        self,
        (places, selection, order): (Vec<Place>, Selection, Vec<String>),
        table: &Table<'_>,
        shape: &mut Shape,
    ) -> Option<Box<dyn SourceFactory>> {
        let Self { slot, publication, metadata } = self;
        let slot = table.require("slot").then_some(slot).flatten()?;
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if !(1..64).contains(&slot.len()) || !slot.chars().all(is_allowed) {
            table.problem("slot", "expected up to 63 lower-case letters, digits and `_`");
        }
        if publication.as_ref().is_some_and(|name| name.is_empty() || name.contains('\0')) {
            table.problem("publication", "expected the name of a publication");
        }
        if !metadata.fields().all_unique()
            || metadata.fields().any(|name| name.is_empty() || name.contains('.'))
        {
            table.problem("metadata", "each field needs a name of its own, with no `.` in it");
        }
        if !places.iter().map(Place::name).all_unique() || places.len() > usize::from(u16::MAX) {
            table.problem("table", "each table may be named once, and there may be 65,535");
        }
        let endpoint = places.first()?.endpoint.clone();
        if endpoint.config.get_hosts().len() > 1 {
            table.problem(
                "url",
                "a slot is on one server, so a source that follows cannot have several hosts",
            );
        }
        let names = places.iter().map(Place::name).join(", ");
        let is_temporary = !table.job().at("checkpoint").has("dir");
        let spec = Spec {
            name: table.name().to_owned(),
            owns_publication: publication.is_none(),
            publication: publication.unwrap_or_else(|| format!("wasmill_{slot}")),
            endpoint,
            places,
            selection,
            order,
            metadata,
            slot,
            is_temporary,
        };
        shape.summary = format!("follows {names} of {}", spec.server());
        shape.schema.fix("table", names);
        shape.emits = Emits::Json;
        // A new snapshot finds other rows, and the changes of two slots meet in another order.
        shape.replays_differently = !is_temporary;
        // The retractions are those of the copy.
        let marks = table.has("changelog") && shape.marks == Marks::Data;
        (shape.marks, shape.retractions) = (Marks::Data, Retractions::Refuses);
        let (confirmed, is_checked) = (watch::Sender::new(Lsn::default()), AtomicBool::default());
        Some(Box::new(Replication { spec: Arc::new(spec), marks, confirmed, is_checked }))
    }
}

struct Replication {
    spec: Arc<Spec>,
    /// Whether retractions leave as marked records.
    marks: bool,
    confirmed: watch::Sender<Lsn>,
    /// Once the server has been reached, an outage is waited for.
    is_checked: AtomicBool,
}

fn decode(position: Option<&[u8]>) -> Result<Option<Position>> {
    position.map_or(Ok(None), postcard::from_bytes).context("its stored position is damaged")
}

impl SourceFactory for Replication {
    fn splits(&self) -> Result<Vec<String>> {
        Ok(vec!["changes".to_owned()])
    }

    fn resume(&self, name: &str, stored: Vec<SplitState>) -> Result<Vec<SplitState>> {
        let splits = match_splits(name, self.splits()?, stored)?;
        if !self.is_checked.swap(true, Relaxed) {
            let position = decode(splits[0].position.as_deref())?.filter(|_| !self.spec.is_temporary);
            follower::check(&self.spec, position)
                .map_err(|failure| unusable(failure, &self.spec.server()))?;
        }
        Ok(splits)
    }

    /// No split appears, but the source never ends.
    fn rediscover_every(&self) -> Option<Duration> {
        Some(Duration::from_secs(3600))
    }

    fn open(&self, _: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        let (outlet, inlet) = pages::open(&self.spec, decode(position)?, cx);
        let follower = Follower { spec: self.spec.clone(), outlet, confirmed: self.confirmed.subscribe() };
        let metrics = cx.metrics.clone();
        let thread = std::thread::Builder::new().name("replication".to_owned());
        thread.spawn(move || follower.run(metrics)).context("cannot start a thread")?;
        Ok(Box::new(inlet))
    }

    fn checkpointed(&self, _: &str, position: &[u8]) {
        if let Ok(Some(position)) = decode(Some(position)) {
            self.confirmed.send_replace(position.lsn);
        }
    }

    fn exclusive_input(&self) -> Option<String> {
        let Spec { slot, is_temporary, .. } = &*self.spec;
        (!is_temporary).then(|| format!("the slot `{slot}` of {}", self.spec.server()))
    }

    fn materializer(&self) -> Option<(Shape, Box<dyn OperatorFactory>)> {
        Some(copy::Factory::define(self.marks, self.spec.metadata.time.clone()))
    }
}
