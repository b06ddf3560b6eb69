//! How keyed state is addressed.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::key::{Key, are_same};
use crate::time::{TimeDomain, Timestamp};

/// One named state of an operator. The id comes from the name, so it is the same in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Table(pub u32);

impl Table {
    const ORDERED: u32 = 1;
    /// Set in the id of every named table, which leaves the ids without it to the timers.
    const NAMED: u32 = 1 << 31;

    /// A table whose cells are reached only by their full address. It is the faster kind.
    pub fn point(name: &str) -> Self {
        Self((xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32 | Self::NAMED) & !Self::ORDERED)
    }

    /// A table in which a key's cells can also be scanned, in the byte order of their `sub`.
    pub fn ordered(name: &str) -> Self {
        Self(Self::point(name).0 | Self::ORDERED)
    }

    /// The table that holds a domain's timers in a checkpoint; see [`Timer::sub`].
    pub const fn timers(domain: TimeDomain) -> Self {
        Self(2 * domain as u32)
    }

    /// The domain whose timers this table holds, if it holds timers.
    pub fn timer_domain(self) -> Option<TimeDomain> {
        [TimeDomain::Event, TimeDomain::Processing].into_iter().find(|&domain| Self::timers(domain) == self)
    }

    /// Whether its cells can be scanned.
    #[inline]
    pub fn is_ordered(self) -> bool {
        self.0 & Self::ORDERED != 0
    }

    /// The address of one of its cells.
    #[inline]
    pub fn cell<'a>(self, key: Key<'a>, sub: &'a [u8]) -> Cell<'a> {
        Cell { table: self, key, sub }
    }
}

/// The address of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    /// The state that it is part of.
    pub table: Table,
    /// The key that owns it, which decides its key group.
    pub key: Key<'a>,
    /// Tells a key's cells apart: a window, a map's key, a list's index. Under 64 KiB.
    pub sub: &'a [u8],
}

impl Cell<'_> {
    /// Whether both are the same cell. It is quicker than `==` for short keys and for no `sub`.
    #[inline(always)]
    pub(super) fn is(self, other: Cell<'_>) -> bool {
        (self.table, self.key.hash) == (other.table, other.key.hash)
            && self.key.has_bytes(other.key.bytes)
            && are_same(self.sub, other.sub)
    }
}

/// The moment from which a value is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    /// The clock that it follows.
    pub domain: TimeDomain,
    /// The value is expired once that clock reads this or more.
    pub time: Timestamp,
}

/// What is kept beside a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The version of the value's encoding, so that it can be migrated when it is next read.
    pub version: u16,
    /// When the value expires, if ever.
    pub expiry: Option<Expiry>,
    /// Whether the host encoded the value, which a guest gave as JSON data. Other bytes are their writer's own.
    pub is_packed: bool,
}

/// A value and its stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored<'a> {
    /// The operator's own encoding.
    pub value: &'a [u8],
    /// Its version and expiry.
    pub stamp: Stamp,
}

impl<'a> Stored<'a> {
    /// A value of version 0 that never expires.
    #[inline]
    pub fn plain(value: &'a [u8]) -> Self {
        Self { value, stamp: Stamp::default() }
    }
}

/// A cell or timer as any backend's snapshot yields it. A later entry replaces an earlier one.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// Its address.
    pub cell: Cell<'a>,
    /// `None` if it was deleted.
    pub stored: Option<Stored<'a>>,
}

/// A timer. Timers fire in the order of this type.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timer {
    /// When it is due.
    pub time: Timestamp,
    /// The canonical bytes of its key.
    pub key: SmallVec<[u8; 24]>,
    /// Tells apart a key's timers of one time, such as those of two windows.
    pub namespace: SmallVec<[u8; 16]>,
}

impl Timer {
    /// A timer for `key`.
    #[inline]
    pub fn new(time: Timestamp, key: Key<'_>, namespace: &[u8]) -> Self {
        Self { time, key: SmallVec::from_slice(key.bytes), namespace: SmallVec::from_slice(namespace) }
    }

    /// Its key, hashed.
    #[inline]
    pub fn key(&self) -> Key<'_> {
        Key::new(&self.key)
    }

    /// As an [`Entry`] a timer is an empty cell of [`Table::timers`] with this `sub`: its time in
    /// big-endian bytes, and then its namespace.
    #[inline]
    pub fn sub(&self) -> SmallVec<[u8; 32]> {
        let mut sub = SmallVec::from_elem(0, 8 + self.namespace.len());
        sub[..8].copy_from_slice(&self.time.to_be_bytes());
        sub[8..].copy_from_slice(&self.namespace);
        sub
    }

    /// The timer that `cell` stands for, with its domain, if it stands for one.
    pub fn from_cell(cell: Cell<'_>) -> Option<(TimeDomain, Self)> {
        let domain = cell.table.timer_domain()?;
        let (time, namespace) = cell.sub.split_first_chunk()?;
        Some((domain, Self::new(Timestamp::from_be_bytes(*time), cell.key, namespace)))
    }
}
