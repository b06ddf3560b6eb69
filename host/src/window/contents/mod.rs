//! What a window keeps of its records, and what it makes of that: one of three ways.
//!
//! A window is made of parts, each small enough for one cell. What grows with the records goes to the
//! part's annex instead: cells of their own, under a number that the part's owner chooses.

mod annex;
mod builtin;
mod guest;

use std::ops::Range;

use anyhow::Result;

pub use builtin::{Builtin, Totals};
pub use guest::{Folding, Recording};

use super::cache::Storable;
use super::results::{Results, Window};
use crate::batch::Row;
use crate::key::Key;
use crate::operator::{Context, Reject};
use crate::state::State;

/// How the records of a window become its result.
pub trait Contents: Send + 'static {
    /// What one cell keeps of some records.
    type Part: Storable;

    /// Whether `add` may still find a record bad. Then it leaves the part as it was, and has no annex.
    const MAY_REFUSE: bool = false;

    /// A part with no records.
    fn part(&self) -> Self::Part;

    /// Whether parts have annexes. If not, a part may be copied and merged freely.
    fn has_annexes(&self) -> bool;

    /// Checks the row that is to be added next.
    fn read(&mut self, _row: Row<'_>) -> Result<(), String> {
        Ok(())
    }

    /// Adds the row that was just read.
    fn add(
        &mut self,
        part: &mut Self::Part,
        row: Row<'_>,
        annex: i64,
        state: &mut dyn State,
    ) -> Result<(), Reject>;

    /// Adds a later part of the same window. The annexes stay where they are.
    fn merge(&mut self, part: &mut Self::Part, later: &Self::Part) -> Result<(), Reject>;

    /// Emits the result of a window, all of whose records are in `part`. `results` has begun it.
    fn fire(
        &mut self,
        part: &mut Self::Part,
        window: &Window<'_>,
        results: &mut Results,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject>;

    /// Deletes annexes.
    fn discard(&mut self, _key: Key<'_>, _annexes: Range<i64>, _state: &mut dyn State) -> Result<()> {
        Ok(())
    }
}
