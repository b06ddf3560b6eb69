//! The states, metrics and other properties that a guest declares when it is opened.

use wasmill_core::function::Signature;
use wasmill_core::state::{Expiry, Stamp, Table, TableInfo};
use wasmill_core::time::{TimeDomain, Timestamp};

pub use super::imports::wit::setup::{Role, StateKind};

/// The name and kind under which a guest's own memory is stored.
pub const MEMORY_NAME: &str = "@memory";
pub const MEMORY_KIND: &str = "snapshot";

/// Every instance of a component must declare the same.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Declared {
    pub states: Vec<StateSpec>,
    /// The side outputs, whose ids count from 1.
    pub outputs: Vec<String>,
    pub metrics: Vec<MetricSpec>,
    /// The only fields that it wants of a record.
    pub fields: Option<Vec<String>>,
    pub role: Option<Role>,
    pub keeps_memory: bool,
    pub interface: Interface,
    /// Whether its state values cross in packed form.
    pub uses_packed: bool,
    pub takes_broadcast: bool,
    /// What a component that was started for its functions has, and then all else is empty.
    pub functions: Vec<Signature>,
}

/// How an operator is called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Interface {
    #[default]
    Record,
    Batch,
    /// Its state values are JSON data, so they are stored packed.
    Column,
}

/// One of a guest's states.
#[derive(Debug, PartialEq, Eq)]
pub struct StateSpec {
    pub name: String,
    pub kind: StateKind,
    pub table: Table,
    /// The clock, and the milliseconds that a value lasts.
    pub ttl: Option<(TimeDomain, i64)>,
    pub version: u16,
    pub oldest: u16,
}

/// One of a guest's figures.
#[derive(Debug, PartialEq, Eq)]
pub struct MetricSpec {
    pub name: String,
    pub is_gauge: bool,
}

/// The interface through which a state is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Value,
    List,
    Map,
}

impl StateKind {
    /// Its name in the WIT, which is also what a checkpoint stores.
    pub fn name(self) -> &'static str {
        match self {
            Self::Value => "value",
            Self::List => "list",
            Self::Map => "map",
            Self::Reducing => "reducing",
            Self::Aggregating => "aggregating",
            Self::SplitList => "split-list",
            Self::UnionList => "union-list",
            Self::Broadcast => "broadcast",
        }
    }

    #[inline]
    pub(super) fn access(self) -> Access {
        match self {
            Self::Value | Self::Reducing | Self::Aggregating => Access::Value,
            Self::List | Self::SplitList | Self::UnionList => Access::List,
            Self::Map | Self::Broadcast => Access::Map,
        }
    }

    /// Whether each key has its own, and not each instance.
    #[inline]
    pub fn is_keyed(self) -> bool {
        !matches!(self, Self::SplitList | Self::UnionList | Self::Broadcast)
    }
}

impl StateSpec {
    pub fn new(name: String, kind: StateKind) -> Self {
        let table = if kind.access() == Access::Value { Table::point(&name) } else { Table::ordered(&name) };
        Self { name, kind, table, ttl: None, version: 0, oldest: 0 }
    }

    /// The stamp of a value that is written when the clock of each domain reads `now`.
    #[inline]
    pub fn stamp(&self, now: impl Fn(TimeDomain) -> Timestamp) -> Stamp {
        let expiry = self.ttl.map(|(domain, ttl)| Expiry { domain, time: now(domain).saturating_add(ttl) });
        Stamp { version: self.version, expiry, is_packed: false }
    }
}

impl Declared {
    /// The states as a checkpoint describes them.
    pub fn tables(&self) -> Vec<TableInfo> {
        let states = self.states.iter().map(|state| TableInfo {
            version: state.version,
            oldest: state.oldest,
            ..TableInfo::new(&state.name, state.kind.name(), state.kind.is_keyed().then_some(state.table))
        });
        states.chain(self.keeps_memory.then(|| TableInfo::new(MEMORY_NAME, MEMORY_KIND, None))).collect()
    }

    /// Whether what a key reads depends on the watermark.
    pub fn expires_in_event_time(&self) -> bool {
        self.states.iter().any(|state| matches!(state.ttl, Some((TimeDomain::Event, _))))
    }
}
