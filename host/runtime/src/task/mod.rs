//! A task: one owner of a chain's state, which its caller steps.
//!
//! A step does a bounded piece of work and never waits. The clock and the channels are given to the
//! task, so one thread can step a whole job in any order that it likes.

mod bad;
mod capture;
mod chain;
mod changelog;
mod channel;
mod cut;
mod exchange;
mod first_pass;
mod gate;
mod handle;
mod in_flight;
mod late;
mod pacer;
mod plain_keys;
mod precompute;
mod prefetch;
mod round_size;
mod router;
mod source_coordination;
mod source_reader;
mod split;
mod split_queue;
mod split_watermarks;
mod stage;
mod targets;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Result;

pub use self::capture::{Capture, Round};
pub use self::chain::{Chain, ChainSetup};
pub use self::channel::{Channel, Message};
use self::cut::Cutter;
pub use self::cut::{Cut, IN_FLIGHT_FIX};
pub use self::exchange::{Exchange, Partitioner};
pub use self::first_pass::FirstPass;
use self::gate::Arrival;
pub use self::gate::Gate;
pub use self::handle::{SplitProgress, StateScope, TaskHandle, TaskProgress, TaskRequest};
use self::in_flight::InFlight;
pub use self::in_flight::{
    Overtaken, overtaken_rows, restore as restore_in_flight, rewrite as rewrite_in_flight,
};
pub use self::pacer::Pacer;
pub use self::prefetch::Helpers;
use self::round_size::RoundSize;
pub use self::source_coordination::{Latch, SourceWatermarks};
pub use self::source_reader::{SourceReader, SourceSetup};
pub use self::split_watermarks::TimedNode;
pub use self::stage::Work;
use wasmill_core::batch::Batch;
use wasmill_core::checkpoint::InstanceSnapshot;
use wasmill_core::clock::Clock;
use wasmill_core::metrics::Lap;
use wasmill_core::operator::Progress;
use wasmill_core::sink::Barrier;
use wasmill_core::source::Places;
use wasmill_core::time::{Millis, Timestamp};

/// A busy task sends its partial batches this often. One with nothing to do sends them at once.
const FLUSH_EVERY: Duration = Duration::from_millis(4);

/// What the coordinator tells every task. It is served even while the task is blocked.
#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// Sources start a checkpoint.
    Checkpoint(Barrier),
    /// The checkpoints up to this id are given up, so nothing need wait for their barriers.
    Abort(u64),
    /// The barriers up to this id have waited long enough, and pass ahead of the rows that are queued.
    Overtake(u64),
    /// Sources end here.
    Drain,
    /// Sources read nothing for now, or go on.
    Pause(bool),
}

/// What a task tells the coordinator.
pub enum Report {
    /// It has passed a barrier.
    Snapshot {
        /// The barrier's id.
        id: u64,
        /// Which instance of its chain the task is.
        index: usize,
        /// The snapshot of each of its nodes.
        nodes: Vec<(usize, InstanceSnapshot)>,
        /// How long it stood still for them.
        pause: Duration,
    },
    /// It is a source, and has passed on its last row.
    Ended,
    /// Every source that feeds it has ended, and it has handled all that came of them.
    Spent,
}

/// What a task needs after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// To be stepped again.
    Busy,
    /// Nothing until it is woken, or this time has passed.
    Wait(Option<Duration>),
}

impl Step {
    fn or_after(self, limit: Option<Duration>) -> Self {
        match self {
            Self::Busy => Self::Busy,
            Self::Wait(wait) => Self::Wait(wait.into_iter().chain(limit).min()),
        }
    }
}

/// Both clocks at the start of a step.
#[derive(Clone, Copy)]
struct Moment {
    now: Timestamp,
    elapsed: Duration,
}

impl Moment {
    fn until(self, time: Timestamp) -> Duration {
        Millis(time.saturating_sub(self.now)).to_std()
    }
}

/// Where a task's rows come from.
pub enum Head {
    /// A source's splits.
    Source(Box<SourceReader>),
    /// Other tasks.
    Gate(Gate),
}

/// A batch that the head has not finished.
struct Unfinished {
    batch: Batch,
    /// The input channel that the batch came by. `None` for an empty batch that only advances time.
    channel: Option<usize>,
    next_row: usize,
}

/// One instance of a chain, with its inputs.
pub struct Task {
    index: usize,
    head: Head,
    chain: Chain,
    mailbox: Receiver<Command>,
    report: Box<dyn FnMut(Report) + Send>,
    clock: Arc<dyn Clock>,
    unfinished: Option<Unfinished>,
    round_size: RoundSize,
    /// Since when a round has been waiting for a server.
    suspended_at: Option<Duration>,
    /// Since when a sink has had no room.
    full_since: Option<Duration>,
    /// The barriers that pass once the round at hand is over, each with what it has overtaken.
    barriers: VecDeque<(Barrier, InFlight)>,
    /// The id of the last barrier that has passed, and of the last that may overtake.
    passed: u64,
    overtakes: u64,
    flushed_at: Duration,
    was_waiting: bool,
    is_spent: bool,
    /// After the last barrier it only passes barriers, in case that checkpoint has to be tried again.
    is_halted: bool,
    task_handle: Option<Arc<TaskHandle>>,
    /// Whether a channel or a sink had no room at the last look.
    is_blocked: bool,
    /// While it waits for room or for a server, a lap for each of its nodes.
    waits: Vec<Lap>,
    /// In a rebuild, what keeps it from getting further than the job was.
    cutter: Option<Box<Cutter>>,
}

impl Task {
    /// Instance number `index` of a chain.
    pub fn new(
        index: usize,
        (head, mut chain): (Head, Chain),
        mailbox: Receiver<Command>,
        report: Box<dyn FnMut(Report) + Send>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            index,
            head,
            round_size: RoundSize::new(chain.stages()[0].out.max_rows),
            chain,
            mailbox,
            report,
            flushed_at: clock.elapsed(),
            clock,
            unfinished: None,
            suspended_at: None,
            full_since: None,
            barriers: VecDeque::new(),
            passed: 0,
            overtakes: 0,
            was_waiting: false,
            is_spent: false,
            is_halted: false,
            task_handle: None,
            is_blocked: false,
            waits: Vec::new(),
            cutter: None,
        }
    }

    /// Has it stop at `cut`. No barrier overtakes its rows then, so a checkpoint holds only those that it keeps back.
    pub fn stop_at(&mut self, cut: Cut, places: Arc<Places>) {
        self.cutter = Some(Box::new(Cutter::new(cut, places)));
    }

    /// Whether it has input left that it cannot handle until a channel or a server has made room or answered.
    pub fn is_held_up(&self) -> bool {
        self.is_blocked || self.chain.is_suspended() || self.unfinished.is_some()
    }

    /// Serves the mailbox, and then runs at most one round.
    pub fn step(&mut self) -> Result<Step> {
        let at = Moment { now: self.clock.now(), elapsed: self.clock.elapsed() };
        while let Ok(command) = self.mailbox.try_recv() {
            match (command, &mut self.head) {
                (Command::Checkpoint(barrier), Head::Source(_)) => {
                    self.barriers.push_back((barrier, InFlight::default()));
                }
                (Command::Drain, Head::Source(reader)) => reader.drain(),
                (Command::Pause(is_paused), Head::Source(reader)) => reader.pause(is_paused),
                (Command::Abort(id), Head::Gate(gate)) => gate.release(id),
                (Command::Overtake(id), Head::Gate(_)) if self.cutter.is_none() => {
                    self.overtakes = self.overtakes.max(id)
                }
                _ => {}
            }
        }
        self.serve_requests(at)?;
        self.waits.clear();
        let mut step = if self.chain.is_suspended() { self.resume(at)? } else { self.advance(at)? };
        if self.chain.is_suspended() {
            step = Step::Wait(None);
        }
        self.was_waiting = step != Step::Busy;
        if self.was_waiting || at.elapsed >= self.flushed_at + FLUSH_EVERY {
            self.flushed_at = at.elapsed;
            step = step.or_after(self.chain.send(at.elapsed).map(|due| due.saturating_sub(at.elapsed)));
            self.chain.flush()?;
        }
        if self.was_waiting && self.is_held_up() {
            self.waits.extend(self.chain.time_wait());
        }
        Ok(step)
    }

    fn resume(&mut self, at: Moment) -> Result<Step> {
        self.chain.resume(at.now)?;
        if let Head::Source(reader) = &mut self.head {
            reader.finish_read(&mut self.chain, at)?;
        }
        self.time_round(at);
        Ok(Step::Busy)
    }

    /// Passes the barriers that are due, and then runs a round unless it is blocked.
    fn advance(&mut self, at: Moment) -> Result<Step> {
        self.overtake();
        if !self.barriers.is_empty() && self.chain.release(at.now)? {
            self.time_round(at);
            return Ok(Step::Busy);
        }
        let has_room = self.chain.poll_sinks(!self.barriers.is_empty(), at.now)?;
        if self.chain.is_suspended() {
            return Ok(Step::Wait(None));
        }
        if !has_room {
            self.full_since.get_or_insert(at.elapsed);
        } else if let Some(since) = self.full_since.take() {
            self.round_size.note_backlog(self.clock.elapsed() - since);
        }
        let has_passed = !self.barriers.is_empty();
        while let Some((barrier, mut in_flight)) = self.barriers.pop_front() {
            in_flight.batches.extend(self.cutter.iter().map(|cutter| (cutter.held.clone(), 0)));
            self.pass(barrier, &in_flight, at)?;
        }
        if has_passed {
            return Ok(Step::Busy);
        }
        self.is_blocked = !has_room || self.chain.is_blocked();
        if self.is_blocked || self.is_halted {
            return Ok(Step::Wait(None));
        }
        self.chain.stages()[0].out.max_rows = self.round_size.rows();
        let step = self.work(at)?;
        self.time_round(at);
        Ok(step)
    }

    /// Takes the next barrier ahead of the rows before it, if it has been told to.
    fn overtake(&mut self) {
        let id = if self.is_halted { u64::MAX } else { self.overtakes };
        if let Head::Gate(gate) = &mut self.head
            && id > self.passed
            && self.barriers.is_empty()
            && (self.unfinished.is_none() || !self.chain.stages()[0].is_mid_event())
            && let Some((barrier, queued)) = gate.overtake(id)
        {
            let unfinished = self.unfinished.iter().map(|it| (it.batch.clone(), it.next_row));
            let batches = unfinished.chain(queued.into_iter().map(|batch| (batch, 0))).collect();
            self.barriers.push_back((barrier, InFlight { batches, is_paused: self.unfinished.is_some() }));
        }
    }

    /// Counts a step that began at `at` towards the round at hand.
    fn time_round(&mut self, at: Moment) {
        let handled = std::mem::take(&mut self.chain.stages()[0].handled);
        let waited = self.suspended_at.take().map(|since| at.elapsed.saturating_sub(since));
        if handled == 0 && waited.is_none() {
            return;
        }
        let end = self.clock.elapsed();
        self.round_size.note(handled, end - at.elapsed, waited.unwrap_or_default());
        match self.chain.is_suspended() {
            true => self.suspended_at = Some(end),
            false => self.round_size.finish(),
        }
    }

    fn work(&mut self, at: Moment) -> Result<Step> {
        let next_wake = self.chain.next_wake();
        let gate = match &mut self.head {
            Head::Gate(gate) => gate,
            Head::Source(reader) => {
                if self.was_waiting {
                    reader.wake_splits(at.elapsed);
                }
                let had_ended = reader.has_ended();
                let step = reader.step(&mut self.chain, &*self.clock, at)?;
                if reader.has_ended() && !had_ended {
                    self.chain.close();
                    (self.report)(Report::Ended);
                }
                let next_wake = self.chain.next_wake().filter(|&time| time > at.now);
                return Ok(step.or_after(next_wake.map(|time| at.until(time))));
            }
        };
        let is_new = self.unfinished.is_none();
        let Unfinished { mut batch, channel, next_row } = match self.unfinished.take() {
            Some(unfinished) => unfinished,
            None => match gate.poll() {
                Some(Arrival::Rows(batch, channel)) => Unfinished { batch, channel, next_row: 0 },
                Some(Arrival::Barrier(barrier)) => {
                    self.barriers.push_back((barrier, InFlight::default()));
                    return Ok(Step::Busy);
                }
                None if next_wake.is_some_and(|time| time <= at.now) => {
                    Unfinished { batch: Batch::at(gate.watermark()), channel: None, next_row: 0 }
                }
                None if gate.is_spent()
                    && let Some(batch) = self.cutter.as_ref().and_then(|it| it.catch_up()) =>
                {
                    Unfinished { batch, channel: None, next_row: 0 }
                }
                None if gate.is_spent() && self.chain.release(at.now)? => return Ok(Step::Busy),
                None => {
                    if !self.is_spent && gate.is_spent() {
                        self.is_spent = true;
                        self.chain.close();
                        (self.report)(Report::Spent);
                    }
                    return Ok(Step::Wait(next_wake.map(|time| at.until(time))));
                }
            },
        };
        if let Some(cutter) = self.cutter.as_mut().filter(|_| is_new) {
            cutter.apply(&mut batch)?;
        }
        match (self.chain.process(&mut batch, next_row, gate.is_idle(), at.now)?, channel) {
            (Progress::Paused(next_row), _) => {
                self.unfinished = Some(Unfinished { batch, channel, next_row })
            }
            (Progress::Done, Some(channel)) => gate.recycle(batch, channel),
            (Progress::Done, None) => {}
        }
        let waits = self.unfinished.is_some() && self.chain.stages()[0].is_waiting();
        Ok(if waits { Step::Wait(None) } else { Step::Busy })
    }

    fn pass(&mut self, barrier: Barrier, in_flight: &InFlight, at: Moment) -> Result<()> {
        let start = self.clock.elapsed();
        // A swap is left before its barrier is sent, but perhaps after this step began.
        self.serve_requests(at)?;
        let mut nodes = self.chain.snapshot(barrier, at.now)?;
        let head = &self.chain.stages()[0];
        nodes[0].1.operator_state.extend(match &self.head {
            Head::Source(reader) => reader.operator_state()?,
            Head::Gate(_) => in_flight.operator_state(&head.node, head.watermark, &head.places)?,
        });
        self.passed = barrier.id;
        self.is_halted |= barrier.is_last;
        let pause = self.clock.elapsed() - start;
        (self.report)(Report::Snapshot { id: barrier.id, index: self.index, nodes, pause });
        Ok(())
    }
}
