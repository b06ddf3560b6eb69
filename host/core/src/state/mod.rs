//! Working state: what operators read and write, and the forms in which a checkpoint takes it.
//!
//! Keyed state is a set of cells and timers behind the [`State`] trait. Operator state belongs to an
//! instance and not to a key. Each checkpoint stores all of it, as a list of [`OperatorStateEntry`].

mod backend;
mod cell;
mod held_timers;
mod held_values;
mod keyed;
pub mod memory;
mod operator_state;
mod rocks;
mod runs;
mod schema;
mod snapshot;
#[cfg(test)]
mod tests;
mod warm_up;

pub use backend::{Backend, StateSettings, WorkingState};
pub use cell::{Cell, Entry, Expiry, Stamp, Stored, Table, Timer};
pub use held_timers::HeldTimers;
pub use held_values::HeldValues;
pub use keyed::{State, Times, Visit, VisitValue, merge_scan};
pub use operator_state::{OperatorStateEntry, Redistribution, redistribute};
pub use schema::{Schema, TableInfo};
pub use snapshot::{
    Format, Restore, Snapshot, SnapshotFile, StoredFile, StoredSnapshot, VisitEntry, WriteFile,
};
pub use warm_up::{Aggregating, Lineage, Migration, Reached, Rewrite, VisitRow, WarmUp, Whole};
