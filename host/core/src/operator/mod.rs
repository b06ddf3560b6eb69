//! The traits that an operator implements, and that a task calls.

mod adapted;
pub mod edit;
mod harness;
mod output;
mod rows;
mod stateless;
mod turn;
mod window_guest;
mod window_start;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

pub use adapted::{Adapted, Component, hash_of};
pub use harness::Harness;
pub use output::{CUT_WINDOWS, Output, Reject};
pub use rows::{AT_ONCE, RowOperator, Run, WithTimers};
pub use stateless::Stateless;
pub use turn::{TICK, TURN_TICKS, count_tick, stop_ticks, ticks_so_far};
pub use window_guest::{
    Fold, LoadWindowGuest, Pages, WindowFunction, WindowGuest, WindowGuestFactory, WindowRole,
};
pub use window_start::WindowStart;

use crate::batch::Batch;
use crate::metrics::NodeMetrics;
use crate::plan::Shape;
use crate::sink::SinkContext;
use crate::state::{Cell, OperatorStateEntry, State, Stored, Times, WarmUp};
use crate::time::{END_OF_TIME, Timestamp};

/// An operator of the manifest, from which each attempt at the job makes its instances.
pub trait OperatorFactory: Send + Sync {
    /// Called once, before anything else, by a job that runs it. An operator that calls on a server
    /// needs what a sink does, to wait for it.
    fn attach(&self, _cx: SinkContext) {}

    /// Refuses a start if a server that it needs cannot be used. It is called before anything changes.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Makes one instance.
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>>;

    /// What runs on the sending side of the shuffle into this operator's first input, if anything. That
    /// side has so many `senders`.
    fn combiner(&self, _senders: usize, _metrics: &NodeMetrics) -> Option<Box<dyn Combiner>> {
        None
    }

    /// The state that an instance is to work with, given that of the backend.
    fn cached(&self, state: Box<dyn State>) -> Box<dyn State> {
        state
    }

    /// The file of its component, if it has one.
    fn component(&self) -> Option<&Path> {
        None
    }

    /// The same operator with another component. `shape` is its own, and is changed to the new one's.
    fn succeed(&self, _component: &Component, _shape: &mut Shape) -> Result<Box<dyn OperatorFactory>> {
        bail!("it has no component")
    }

    /// Makes an instance for a rehearsal, whose failures are neither saved nor held against the others.
    fn open_shadow(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        self.open(instance)
    }
}

/// A piece of an operator's state.
#[derive(Clone, Copy)]
pub enum Held<'a> {
    /// A cell of its keyed state.
    Cell(Cell<'a>, Stored<'a>),
    /// An entry of its operator state.
    OperatorState(&'a OperatorStateEntry),
}

/// What a new instance is told.
#[derive(Default)]
pub struct Instance {
    /// The operator's name in the manifest.
    pub name: String,
    /// The figures that the instances share.
    pub metrics: Arc<NodeMetrics>,
    /// The entries that a restore has assigned to this instance. See [`Operator::operator_state`].
    pub operator_state: Vec<OperatorStateEntry>,
    /// Whether it goes on with plain state, though its input is a changelog. See [`Shape::takes_plain_state`].
    pub has_plain_state: bool,
    /// What its figures lack of the input.
    pub warm_up: WarmUp,
}

/// What an operator works with during a call.
pub struct Context<'a> {
    /// Its cells and timers. Only an operator with a keyed input may use them. It is boxed so that it
    /// can be lent to a guest's store for the length of a call.
    pub state: &'a mut Box<dyn State>,
    /// Where its rows go.
    pub out: &'a mut Output,
    /// The wall clock, which stands still during a call, and the watermark. The operator raises the
    /// watermark as it goes, and the task passes on the one that it has reached when it returns.
    pub now: Times,
}

impl Context<'_> {
    /// Calls `operator` once, and then lets the state do its upkeep. `now.event` is left at the watermark to pass on.
    pub fn call(&mut self, operator: &mut dyn Operator, batch: &Batch, from: usize) -> Result<Progress> {
        let before = self.now.event;
        let progress = operator.process(batch, from, self)?;
        let reached =
            if progress == Progress::Done { batch.watermark } else { self.now.event.min(END_OF_TIME - 1) };
        self.now.event = before.max(reached);
        self.state.maintain(self.now).map(|()| progress)
    }

    /// Raises the watermark to where a [`Stateless`] operator has got in `batch`.
    pub fn reach(&mut self, batch: &Batch, progress: Progress) -> Progress {
        self.now.event = self.now.event.max(match progress {
            Progress::Done => batch.watermark,
            Progress::Paused(next) => batch.headers()[next].watermark.min(END_OF_TIME - 1),
        });
        progress
    }
}

/// How far [`Operator::process`] got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The rows are handled, every due timer has fired, and the watermark is the batch's.
    Done,
    /// The output is full, or the turn is over. The next call is to start at this row, which may be past the last.
    Paused(usize),
}

/// One parallel instance of an operator. Most are written as a [`RowOperator`].
pub trait Operator: Send {
    /// Handles the rows from number `from` on, and fires each timer before the first row whose
    /// watermark has reached it. It is also called with no rows, to pass time.
    fn process(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress>;

    /// Its work, if other threads may do that ahead of it.
    fn stateless(&self) -> Option<Arc<dyn Stateless>> {
        None
    }

    /// Whether its last pause was inside a row or a timer. After any other pause a snapshot may be taken, and a
    /// new instance that has the snapshot may be given the rest of the batch.
    fn is_mid_event(&self) -> bool {
        false
    }

    /// Whether its last pause was to wait for a server. It is then called again once it wakes [`Output::waker`].
    fn is_waiting(&self) -> bool {
        false
    }

    /// If it holds results back, the time by the wall clock at which it is to be called even with no rows.
    fn holds_until(&self) -> Option<Timestamp> {
        None
    }

    /// Emits those results until the output is full. It is called until it holds none, before a barrier passes.
    fn release(&mut self, _cx: &mut Context<'_>) -> Result<()> {
        Ok(())
    }

    /// Writes back what it has cached between calls, since the state is about to be read. After that,
    /// all that it has to remember is in its keyed state or its operator state.
    fn settle(&mut self, _state: &mut dyn State) -> Result<()> {
        Ok(())
    }

    /// What the instance keeps outside its keyed state, for a checkpoint.
    fn operator_state(&mut self) -> Result<Vec<OperatorStateEntry>> {
        Ok(Vec::new())
    }

    /// Migrates a value, if it is of an earlier version, and drops the result. Returns whether it was.
    fn try_migration(&mut self, _held: Held<'_>) -> Result<bool> {
        Ok(false)
    }
}

/// Shrinks a batch before the shuffle. It keeps nothing between calls, so nothing of it can be left
/// behind a barrier or a watermark.
pub trait Combiner: Send {
    /// Appends rows with the same effect as `rows`, which have their keys and fields. Their
    /// watermarks must not fall, nor be below the first row's or above the last's.
    fn combine(&mut self, rows: &Batch, out: &mut Batch);

    /// Whether the next batch is worth giving to it. It is asked after each round of its task.
    fn wants_next(&mut self) -> bool;
}
