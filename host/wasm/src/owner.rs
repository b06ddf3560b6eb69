//! On whose behalf a state is used.

use wasmill_core::key::Key;
use wasmill_core::state::{Cell, Stamp, Times};
use wasmill_core::time::{NO_TIME, TimeDomain, Timestamp};

use crate::declared::StateSpec;

/// Whose cells are used, and when.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub key: Key<'a>,
    /// The time of the record or timer.
    pub time: Timestamp,
    pub now: Times,
}

impl<'a> Owner<'a> {
    /// The owner of the states that are not keyed.
    pub const INSTANCE: Owner<'static> =
        Owner { key: Key::NONE, time: NO_TIME, now: Times { event: NO_TIME, processing: NO_TIME } };

    /// The stamp of a value that it writes.
    #[inline]
    pub fn stamp(&self, spec: &StateSpec) -> Stamp {
        spec.stamp(|domain| match domain {
            TimeDomain::Event => self.time.max(self.now.event),
            TimeDomain::Processing => self.now.processing,
        })
    }

    /// The address of a cell of this key, or of the instance if the state is not keyed.
    #[inline]
    pub fn cell(&self, spec: &StateSpec, sub: &'a [u8]) -> Cell<'a> {
        spec.table.cell(if spec.kind.is_keyed() { self.key } else { Key::NONE }, sub)
    }
}
