//! What a node's figures have missed of the input, and the migration of its state when they change.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{Entry, Schema, Times, VisitEntry};
use crate::batch::RowKind;
use crate::time::{TimeDomain, Timestamp, is_usable};

/// The times up to which a node's figures lack input. An event time that is not known is the end of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WarmUp {
    /// What every figure has missed, for any key.
    pub all: Option<Times>,
    /// What single figures have missed, for any key.
    pub missed: BTreeMap<String, Times>,
    /// When figures were added. The cells that lack them are marked, so operators have no use for this.
    pub added: BTreeMap<String, Times>,
}

impl WarmUp {
    /// Whether no figure has ever lacked anything.
    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// What `figure` has missed, for any key.
    pub fn missed_by(&self, figure: &str) -> Option<Times> {
        self.all.into_iter().chain(self.missed.get(figure).copied()).reduce(Times::max)
    }

    /// Notes that every figure lacks input up to `until`.
    pub fn miss_all(&mut self, until: Times) {
        self.all = Some(self.all.map_or(until, |known| known.max(until)));
    }

    /// Notes that `figure` lacks input up to `until`.
    pub fn miss(&mut self, figure: &str, until: Times) {
        self.missed.entry(figure.to_owned()).and_modify(|known| *known = known.max(until)).or_insert(until);
    }
}

/// When a figure that lacks input is whole again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whole {
    /// In results of this time and later.
    From(TimeDomain, Timestamp),
    /// In sessions that start after this time.
    InSessionsAfter(TimeDomain, Timestamp),
    /// Once its key has had so many more records.
    AfterRecords(u64),
    /// Never, for a key that lacks any.
    Never,
}

impl Whole {
    /// From the time that `after` gives for the last that is `missed`, if that is known.
    pub fn after(domain: TimeDomain, missed: Times, after: impl FnOnce(Timestamp) -> Timestamp) -> Self {
        match missed.of(domain) {
            time if is_usable(time) => Self::From(domain, after(time)),
            time if time < 0 => Self::From(domain, time),
            _ => Self::Never,
        }
    }
}

/// How far a job was at a checkpoint.
#[derive(Clone, Copy, Debug)]
pub struct Reached {
    /// The highest watermark of the node's instances.
    pub watermark: Timestamp,
    /// The latest time of a record that had been read for the node.
    pub read: Timestamp,
}

/// An operator whose figures can change while it has state. They are those of [`Schema::figures`].
pub trait Aggregating: Debug + Send + Sync {
    /// When `figure` is whole, if it lacks input up to `missed`. With `is_marked`, the cells say which keys do.
    fn whole(&self, figure: &str, missed: Times, is_marked: bool) -> Whole;

    /// How state of the `stored` schema becomes that of `schema`. They differ in their figures alone.
    fn migration(&self, stored: &Schema, schema: &Schema, reached: Reached) -> Result<Migration>;
}

/// A change of a node's figures.
pub struct Migration {
    /// Each figure that the node has now.
    pub figures: Vec<Lineage>,
    /// What they lack beyond what the cells' marks show.
    pub warm_up: WarmUp,
    /// Brings what is stored into the new layout.
    pub rewrite: Box<dyn Rewrite>,
}

/// Where a figure's state comes from.
pub struct Lineage {
    /// The figure.
    pub name: String,
    /// The stored figures whose state answers it. A new figure has none.
    pub answered_by: Vec<String>,
    /// The fields that it reads.
    pub fields: Vec<String>,
}

/// Is given the kind of a row, its time less that of the row that it stands for, and its bytes.
pub type VisitRow<'a> = &'a mut dyn FnMut(RowKind, i64, &[u8]) -> Result<()>;

/// Turns what was stored under one layout into the same under another.
pub trait Rewrite: Send + Sync {
    /// Visits the entries that take the place of a stored one.
    fn entry(&self, entry: Entry<'_>, visit: VisitEntry<'_>) -> Result<()>;

    /// Visits the rows that take the place of a combiner's row which was in flight.
    fn partial_row(&self, _row: &[u8], _visit: VisitRow<'_>) -> Result<()> {
        bail!("the checkpoint holds a combined row for an operator that has no combiner")
    }
}
