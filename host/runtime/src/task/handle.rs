//! Lets other threads query a task or replace its operator. They queue a request, which the task serves
//! between two steps.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use wasmill_core::checkpoint::{InstanceSnapshot, SplitStatus};
use wasmill_core::key::{Key, KeyGroups};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::source::{Extent, Places};
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{Snapshot, State, Table};
use wasmill_core::time::{TimeDomain, Timestamp};

use super::capture::Capture;
use super::stage::{Stage, Work};
use super::{Head, Moment, Task};

/// The most queries that may wait for a task that is stuck.
const MOST_WAITING: usize = 64;
/// A key with more cells is not read while the task waits.
const MOST_CELLS: usize = 10_000;

/// A request to a task. The reply is dropped if its receiver has gone.
pub enum TaskRequest {
    /// Report the progress of the task's splits and timers.
    Progress(Sender<TaskProgress>),
    /// Hand over an operator's state.
    Copy {
        /// The operator.
        node: usize,
        /// The part of the state that is needed.
        part: StateScope,
        /// Records the operator's input and output from then on, until the capture is dropped.
        capture: Weak<Capture>,
        /// Gets the state, and the names behind the captured rows' origins.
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
pub enum StateScope {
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
        /// Whether the instance's operator state is wanted too.
        operator_state: bool,
    },
}

/// The progress of one task.
#[derive(Clone, Default)]
pub struct TaskProgress {
    /// The splits that it reads.
    pub splits: Vec<SplitProgress>,
    /// Each operator that has event-time timers, and when the first is due.
    pub timers: Vec<(usize, Timestamp)>,
}

/// The progress of one split.
#[derive(Clone)]
pub struct SplitProgress {
    /// Its source.
    pub node: usize,
    /// Its name.
    pub name: String,
    /// Whether the split may have more records.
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

/// Takes requests for one task, and lasts as long as that task.
pub struct TaskHandle {
    /// The nodes that the task runs.
    pub nodes: Vec<usize>,
    /// The index of the instance that the task runs.
    pub index: usize,
    waker: Waker,
    requests: Mutex<Vec<TaskRequest>>,
}

impl TaskHandle {
    /// Queues a request, and never waits. A query is dropped if too many are unanswered.
    pub fn send(&self, request: TaskRequest) {
        let mut requests = self.requests.lock();
        if requests.len() < MOST_WAITING || matches!(request, TaskRequest::Swap { .. }) {
            requests.push(request);
        }
        drop(requests);
        self.waker.wake_by_ref();
    }
}

impl Task {
    /// Makes the task's handle. A request wakes the task through `waker`.
    pub fn open_handle(&mut self, waker: Waker) -> Weak<TaskHandle> {
        let nodes = self.chain.stages().iter().map(|stage| stage.id).collect();
        let task_handle = TaskHandle { nodes, index: self.index, waker, requests: Mutex::default() };
        Arc::downgrade(self.task_handle.insert(Arc::new(task_handle)))
    }

    pub(super) fn serve_requests(&mut self, at: Moment) -> Result<()> {
        let Some(task_handle) = &self.task_handle else { return Ok(()) };
        let requests = std::mem::take(&mut *task_handle.requests.lock());
        for request in requests {
            match request {
                TaskRequest::Progress(reply) => drop(reply.send(self.progress(at))),
                TaskRequest::Copy { node, part, capture, reply } => {
                    let Some(stage) = self.stage(node) else { continue };
                    let copy = stage.copy(&part)?;
                    stage.captures.push(capture);
                    stage.captures.retain(|capture| capture.strong_count() > 0);
                    let _ = reply.send((copy, stage.places.clone()));
                }
                TaskRequest::Swap { node, barrier, factory } => {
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

    fn progress(&mut self, at: Moment) -> TaskProgress {
        let first_timer = |stage: &Stage| match &stage.work {
            Work::Operator { state, .. } => Some((stage.id, state.next_timer(TimeDomain::Event)?)),
            _ => None,
        };
        let timers = self.chain.stages().iter().filter_map(first_timer).collect();
        let splits = match &self.head {
            Head::Source(reader) => reader.progress(at.elapsed),
            Head::Gate(_) => Vec::new(),
        };
        TaskProgress { splits, timers }
    }
}

impl Stage {
    /// An error here would also have failed the next checkpoint, and may have cost a guest its memory.
    fn copy(&mut self, part: &StateScope) -> Result<InstanceSnapshot> {
        let mut copy = InstanceSnapshot::new(self.watermark);
        let Work::Operator { operator, state, .. } = &mut self.work else { return Ok(copy) };
        operator.settle(&mut **state)?;
        let (keyed, wants_operator_state) = match part {
            StateScope::Key { key, tables, groups, operator_state } => {
                (excerpt(&mut **state, Key::new(key), tables, *groups)?, *operator_state)
            }
            StateScope::Whole => (None, true),
        };
        if wants_operator_state {
            copy.operator_state = operator.operator_state()?;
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
    let mut copy = MemoryState::new(groups, String::new());
    let mut cells = 0;
    for &table in tables {
        let first = table.cell(key, &[]);
        if table.is_ordered() {
            state.scan_while(first, |sub, stored| {
                cells += 1;
                copy.put(table.cell(key, sub), stored).map(|()| cells <= MOST_CELLS)
            })?;
        } else if let Some(stored) = state.get(first)? {
            copy.put(first, stored)?;
        }
    }
    (cells <= MOST_CELLS).then(|| copy.snapshot()).transpose()
}
