//! How other threads look into a task. They leave an errand, which it runs between two steps.

use std::ops::ControlFlow;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::stage::{Stage, Work};
use super::tape::Tape;
use super::{Head, Moment, Task};
use crate::checkpoint::{InstanceSnapshot, SplitStatus};
use crate::key::{Key, KeyGroups};
use crate::operator::OperatorFactory;
use crate::source::{Extent, Places};
use crate::state::memory::MemoryState;
use crate::state::{Snapshot, State, Table};
use crate::time::{TimeDomain, Timestamp};

/// A task that is stuck takes no more questions than this.
const MOST_WAITING: usize = 64;
/// A key with more cells is not read while the task waits.
const MOST_CELLS: usize = 10_000;

/// What a task is asked. An answer that nobody waits for any more is dropped.
pub enum Errand {
    /// Say where its splits and timers are.
    Survey(Sender<Survey>),
    /// Hand over an operator's state.
    Copy {
        /// The operator.
        node: usize,
        /// How much of the state will do.
        part: Portion,
        /// Where its input and output go from then on, for as long as that exists.
        tape: Weak<Tape>,
        /// Gets the state, and the names behind the tape's origins.
        reply: Sender<(InstanceSnapshot, Arc<Places>)>,
    },
    /// Replace an operator when a barrier passes.
    Swap {
        /// The operator.
        node: usize,
        /// The barrier's id.
        barrier: u64,
        /// Makes the new instance.
        factory: Arc<dyn OperatorFactory>,
    },
}

/// A part of an instance's state.
#[derive(Clone)]
pub enum Portion {
    /// All of it.
    Whole,
    /// At least what one key has.
    Key {
        /// Its canonical bytes.
        key: Vec<u8>,
        /// The tables to read. In a point table only the cell with no `sub` is read.
        tables: Vec<Table>,
        /// How keys map to groups.
        groups: KeyGroups,
        /// Whether the instance's shares are wanted too.
        shares: bool,
    },
}

/// Where one task is.
#[derive(Clone, Default)]
pub struct Survey {
    /// The splits that it reads.
    pub splits: Vec<SplitSurvey>,
    /// Each operator that has event-time timers, and when the first is due.
    pub timers: Vec<(usize, Timestamp)>,
}

/// Where one split is.
#[derive(Clone)]
pub struct SplitSurvey {
    /// Its source.
    pub node: usize,
    /// Its name.
    pub name: String,
    /// Whether it may have more.
    pub status: SplitStatus,
    /// Its watermark.
    pub watermark: Timestamp,
    /// Whether it has stopped holding the watermark back.
    pub is_idle: bool,
    /// Whether it has been read at all.
    pub has_started: bool,
    /// How long every read has found nothing.
    pub empty_for: Option<Duration>,
    /// How much of it was read, if it has a known end.
    pub extent: Option<Extent>,
}

/// The way into one task. It lasts as long as the task.
pub struct Door {
    /// The nodes that the task runs.
    pub nodes: Vec<usize>,
    /// Which of their instances it is.
    pub index: usize,
    waker: Waker,
    errands: Mutex<Vec<Errand>>,
}

impl Door {
    /// Leaves an errand, and never waits. A question is dropped if too many are unanswered.
    pub fn leave(&self, errand: Errand) {
        let mut errands = self.errands.lock();
        if errands.len() < MOST_WAITING || matches!(errand, Errand::Swap { .. }) {
            errands.push(errand);
        }
        drop(errands);
        self.waker.wake_by_ref();
    }
}

impl Task {
    /// Lets errands reach it. `waker` gets it stepped.
    pub fn open_door(&mut self, waker: Waker) -> Weak<Door> {
        let nodes = self.chain.stages().iter().map(|stage| stage.id).collect();
        let door = Door { nodes, index: self.index, waker, errands: Mutex::default() };
        Arc::downgrade(self.door.insert(Arc::new(door)))
    }

    pub(super) fn run_errands(&mut self, at: Moment) -> Result<()> {
        let Some(door) = &self.door else { return Ok(()) };
        let errands = std::mem::take(&mut *door.errands.lock());
        for errand in errands {
            match errand {
                Errand::Survey(reply) => drop(reply.send(self.survey(at))),
                Errand::Copy { node, part, tape, reply } => {
                    let Some(stage) = self.stage(node) else { continue };
                    let copy = stage.copy(&part)?;
                    if tape.strong_count() > 0 {
                        stage.tape = tape;
                    }
                    let _ = reply.send((copy, stage.places.clone()));
                }
                Errand::Swap { node, barrier, factory } => {
                    let Some(stage) = self.stage(node) else { continue };
                    stage.successor = Some((barrier, factory));
                }
            }
        }
        Ok(())
    }

    fn stage(&mut self, node: usize) -> Option<&mut Stage> {
        self.chain.stages().iter_mut().find(|stage| stage.id == node)
    }

    fn survey(&mut self, at: Moment) -> Survey {
        let first_timer = |stage: &Stage| match &stage.work {
            Work::Operator { state, .. } => Some((stage.id, state.next_timer(TimeDomain::Event)?)),
            _ => None,
        };
        let timers = self.chain.stages().iter().filter_map(first_timer).collect();
        let splits = match &self.head {
            Head::Source(reader) => reader.survey(at.elapsed),
            Head::Gate(_) => Vec::new(),
        };
        Survey { splits, timers }
    }
}

impl Stage {
    /// An error here would also have failed the next checkpoint, and may have cost a guest its memory.
    fn copy(&mut self, part: &Portion) -> Result<InstanceSnapshot> {
        let mut copy = InstanceSnapshot::new(self.watermark);
        let Work::Operator { operator, state, .. } = &mut self.work else { return Ok(copy) };
        operator.settle(&mut **state)?;
        let (keyed, wants_shares) = match part {
            Portion::Key { key, tables, groups, shares } => {
                (excerpt(&mut **state, Key::new(key), tables, *groups)?, *shares)
            }
            Portion::Whole => (None, true),
        };
        if wants_shares {
            copy.shares = operator.shares()?;
        }
        if self.node.key().is_some() {
            copy.keyed = Some(keyed.map_or_else(|| state.snapshot(), Ok)?);
        }
        Ok(copy)
    }
}

/// One key's cells, unless it has too many.
fn excerpt(
    state: &mut dyn State,
    key: Key<'_>,
    tables: &[Table],
    groups: KeyGroups,
) -> Result<Option<Snapshot>> {
    let (mut copy, mut cells) = (MemoryState::new(groups, String::new()), 0);
    for &table in tables {
        let (first, mut outcome) = (table.cell(key, &[]), Ok(()));
        if table.is_ordered() {
            state.scan(first, &mut |sub, stored| {
                (cells, outcome) = (cells + 1, copy.put(table.cell(key, sub), stored));
                let goes_on = cells <= MOST_CELLS && outcome.is_ok();
                if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        } else if let Some(stored) = state.get(first)? {
            outcome = copy.put(first, stored);
        }
        outcome?;
    }
    (cells <= MOST_CELLS).then(|| copy.snapshot()).transpose()
}
