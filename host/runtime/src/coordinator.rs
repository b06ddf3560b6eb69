//! Decides when checkpoints start, gathers their snapshots, and decides when an attempt is over.
//!
//! It does no I/O and never waits: events go in, and actions come out.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use wasmill_core::checkpoint::InstanceSnapshot;
use wasmill_core::error::ErrorClass;
use wasmill_core::sink::Barrier;
use wasmill_core::time::Millis;
use wasmill_core::warn;

use crate::event::{Ending, Event, Request, Savepoint};
use crate::savepoint_schedule::ScheduledSavepoints;
use crate::settings::{Checkpointing, Restart, Settings};
use crate::task::{Command, Report, TaskRequest};
use crate::{Live, Upgrade};

/// How long a stop waits for its barrier, so that a stalled sink cannot keep the job alive.
const STOP_PATIENCE: Duration = Duration::from_secs(20);

/// How long a barrier waits behind queued rows before it overtakes them, unless checkpoints are more frequent.
const ALIGNED_FOR: Duration = Duration::from_millis(500);

/// Why a job ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its input ended, or it was drained.
    Finished,
    /// Its input ended under `on_end = "hold"`.
    Held,
    /// It was told to stop.
    Stopped,
    /// An earlier run had finished it.
    AlreadyFinished,
}

/// The snapshots of one barrier.
pub(super) struct Gathered {
    pub barrier: Barrier,
    /// The node, the instance and its snapshot.
    pub snapshots: Vec<(usize, usize, InstanceSnapshot)>,
    /// It was given up, and only its sinks' work matters.
    pub is_aborted: bool,
    pub savepoints: Vec<Savepoint>,
    /// Whether the schedule is to make a savepoint of it.
    pub is_scheduled: bool,
    /// The swaps that happened at it.
    pub upgrades: Vec<Upgrade>,
}

struct Gathering {
    gathered: Gathered,
    started: Duration,
    /// When its barrier is to be told to overtake, if it still is.
    overtakes_at: Option<Duration>,
    /// Whether every source had ended at its start.
    follows_end: bool,
    awaited: usize,
}

pub(super) enum Action {
    /// Send this to every task.
    Tell(Command),
    /// Write this, after those before it, and send [`Event::Ended`] unless it is aborted.
    Write(Gathered),
}

/// The stops, savepoints and upgrades that are requested and not done yet. They outlast a failed attempt.
#[derive(Default)]
pub(super) struct PendingRequests {
    /// Whether to drain, once a stop was asked for.
    pub stop: Option<bool>,
    /// Whether a plain stop was asked for, perhaps after a drain that does not get on.
    pub is_impatient: bool,
    savepoints: Vec<Savepoint>,
    last_savepoints: Vec<Savepoint>,
    upgrades: Vec<Upgrade>,
}

impl PendingRequests {
    pub fn add(&mut self, request: Request) {
        match request {
            Request::Savepoint(savepoint) => self.savepoints.push(savepoint),
            Request::Upgrade(upgrade) => self.upgrades.push(upgrade),
            Request::Stop { drain, savepoint } => {
                self.stop.get_or_insert(drain);
                self.is_impatient |= !drain;
                self.last_savepoints.extend(savepoint);
            }
        }
    }
}

pub(super) struct Coordinator<'a> {
    settings: &'a Checkpointing,
    restart: Restart,
    requests: &'a mut PendingRequests,
    attempt: Attempt,
    running_sources: usize,
    /// The tasks, sources among them, that have not yet handled the end of their input.
    running_tasks: usize,
    last_id: u64,
    gathering: VecDeque<Gathering>,
    writing: usize,
    started_at: Duration,
    ended_at: Option<Duration>,
    is_hurried: bool,
    /// The sinks that keep the sources waiting.
    pausers: BTreeSet<usize>,
    is_draining: bool,
    is_releasing: bool,
    stop_deadline: Option<Duration>,
    /// How the job ends, from the moment that its last barrier was first sent.
    closing: Option<Outcome>,
    /// The last barrier's id while it is under way, and else when to send it again.
    last: Result<u64, Duration>,
    last_failures: usize,
    pub actions: Vec<Action>,
    pub outcome: Option<Outcome>,
}

/// What a coordinator needs to know of an attempt.
pub(super) struct Attempt {
    pub tasks: usize,
    pub source_tasks: usize,
    pub holds_at_end: bool,
    /// Whether rows that a stop leaves unhandled are there for the next run.
    pub may_leave_rows: bool,
    /// The id of the barrier that it starts from.
    pub barrier: u64,
    pub started_at: Duration,
    pub live: Arc<Live>,
    pub schedule: Option<Arc<ScheduledSavepoints>>,
}

impl<'a> Coordinator<'a> {
    pub fn new(settings: &'a Settings, attempt: Attempt, requests: &'a mut PendingRequests) -> Self {
        Self {
            settings: &settings.checkpoint,
            restart: settings.restart,
            requests,
            running_sources: attempt.source_tasks,
            running_tasks: attempt.tasks,
            last_id: attempt.barrier,
            gathering: VecDeque::new(),
            writing: 0,
            started_at: attempt.started_at,
            ended_at: None,
            is_hurried: false,
            pausers: BTreeSet::new(),
            is_draining: false,
            is_releasing: false,
            stop_deadline: None,
            closing: None,
            last: Err(Duration::ZERO),
            last_failures: 0,
            actions: Vec::new(),
            outcome: None,
            attempt,
        }
    }

    pub fn handle(&mut self, event: Event, now: Duration) -> Result<()> {
        match event {
            Event::Request(request) => self.requests.add(request),
            Event::Hurry => self.is_hurried = true,
            Event::Pause { node, is_paused } => {
                self.pausers.retain(|&other| other != node);
                self.pausers.extend(is_paused.then_some(node));
                self.actions.push(Action::Tell(Command::Pause(!self.pausers.is_empty())));
            }
            Event::Releasing(is_releasing) => self.is_releasing = is_releasing,
            Event::Failed(error) => return Err(error),
            Event::Report(Report::Ended) => {
                self.running_sources -= 1;
                self.running_tasks -= 1;
            }
            Event::Report(Report::Spent) => self.running_tasks -= 1,
            Event::Report(Report::Snapshot { id, index, nodes, pause }) => {
                self.attempt.live.checkpoints.pause(id, pause);
                let is_its = |gathering: &&mut Gathering| gathering.gathered.barrier.id == id;
                if let Some(Gathering { gathered, awaited, .. }) = self.gathering.iter_mut().find(is_its) {
                    gathered
                        .snapshots
                        .extend(nodes.into_iter().map(|(node, snapshot)| (node, index, snapshot)));
                    *awaited -= 1;
                }
                while let Some(Gathering { gathered, follows_end, .. }) =
                    self.gathering.pop_front_if(|first| first.awaited == 0)
                {
                    // A stop that came after the end of input, and left nothing undone, has finished the job.
                    let is_whole = !gathered.snapshots.iter().any(|(.., snapshot)| snapshot.has_in_flight());
                    if gathered.barrier.is_last && follows_end && is_whole {
                        self.closing = Some(self.outcome_at_end());
                    }
                    self.writing += usize::from(!gathered.is_aborted);
                    self.actions.push(Action::Write(gathered));
                }
            }
            Event::Ended(id, ending) => {
                self.writing -= 1;
                self.ended_at = Some(now);
                match ending {
                    Ending::Complete => {
                        self.attempt.live.checkpoints.end(id, now, None);
                        self.outcome = self.closing.filter(|_| self.last == Ok(id));
                    }
                    Ending::Failed(error) => self.fail(id, &error, now)?,
                }
            }
        }
        Ok(())
    }

    fn fail(&mut self, id: u64, error: &anyhow::Error, now: Duration) -> Result<()> {
        self.attempt.live.checkpoints.end(id, now, Some(format!("{error:#}")));
        if self.last != Ok(id) {
            warn!("a checkpoint failed, and the one before it still stands: {error:#}");
            return Ok(());
        }
        self.last_failures += 1;
        let Some(wait) = self.restart.wait_after(self.last_failures) else {
            return Err(anyhow!(
                "the last checkpoint failed, so the next run resumes from the one before it: {error:#}"
            ));
        };
        let shown = Millis(wait.as_millis() as i64);
        warn!("the last checkpoint failed, and is tried again in {shown}: {error:#}");
        self.last = Err(now + wait);
        Ok(())
    }

    /// Does what is due, and returns how long to wait for an event before the next call.
    pub fn poll(&mut self, now: Duration) -> Result<Option<Duration>> {
        self.abort_overdue(now);
        let mut deadlines = Vec::new();
        if self.requests.stop == Some(true)
            && self.closing.is_none()
            && self.running_sources > 0
            && !std::mem::replace(&mut self.is_draining, true)
        {
            self.actions.push(Action::Tell(Command::Drain));
        }
        // Until every task has handled the end of input, which may fire any number of timers, checkpoints go on.
        let running = if self.is_draining { self.running_sources } else { self.running_tasks };
        self.closing = self.closing.or(match running {
            0 => Some(self.outcome_at_end()),
            _ => (self.requests.is_impatient && !self.is_draining).then_some(Outcome::Stopped),
        });
        match (self.closing, self.last) {
            (Some(_), Ok(_)) => {}
            (Some(_), Err(retry_at)) if now < retry_at => deadlines.push(retry_at),
            (Some(_), Err(_)) => self.last = Ok(self.start(true, now)),
            // A checkpoint of a half-drained job would resume sources whose time has ended.
            (None, _) if self.is_draining => {}
            (None, _) => deadlines.extend(self.start_if_due(now)),
        }
        for gathering in &mut self.gathering {
            if gathering.overtakes_at.take_if(|due| *due <= now).is_some() {
                self.actions.push(Action::Tell(Command::Overtake(gathering.gathered.barrier.id)));
            }
            deadlines.extend(gathering.overtakes_at);
        }
        if self.requests.is_impatient && (self.is_releasing || !self.gathering.is_empty()) {
            let deadline = *self.stop_deadline.get_or_insert(now + STOP_PATIENCE);
            if now >= deadline {
                let error = anyhow!(
                    "the job could not take a last checkpoint within {}s of being told to stop, most likely because a \
                     sink or a guest is stalled; the next run resumes from the last complete one",
                    STOP_PATIENCE.as_secs()
                );
                return Err(ErrorClass::Fatal.mark(error));
            }
            deadlines.push(deadline);
        } else {
            self.stop_deadline = None;
        }
        let timed = self.gathering.iter().filter(|gathering| gathering.can_time_out());
        deadlines.extend(timed.map(|gathering| gathering.started + self.settings.timeout));
        Ok(deadlines.into_iter().min().map(|deadline| deadline.saturating_sub(now)))
    }

    fn outcome_at_end(&self) -> Outcome {
        if self.attempt.holds_at_end && !self.is_draining { Outcome::Held } else { Outcome::Finished }
    }

    /// Whether a stop has waited for as long as it will.
    pub fn has_lost_patience(&self, now: Duration) -> bool {
        self.stop_deadline.is_some_and(|deadline| now >= deadline)
    }

    /// Returns when the next checkpoint is due, unless it waits for one under way.
    fn start_if_due(&mut self, now: Duration) -> Option<Duration> {
        loop {
            let in_flight = self.writing
                + self.gathering.iter().filter(|gathering| !gathering.gathered.is_aborted).count();
            // A pause between checkpoints means that they cannot overlap.
            if in_flight >= if self.settings.min_pause.is_zero() { self.settings.max_in_flight } else { 1 } {
                return None;
            }
            let rested = self.ended_at.map_or(Duration::ZERO, |ended| ended + self.settings.min_pause);
            let due = (self.started_at + self.settings.interval).max(rested);
            if now < due
                && !self.is_hurried
                && self.requests.savepoints.is_empty()
                && self.requests.upgrades.is_empty()
            {
                return Some(due);
            }
            self.start(false, now);
        }
    }

    fn start(&mut self, is_last: bool, now: Duration) -> u64 {
        let mut savepoints = std::mem::take(&mut self.requests.savepoints);
        if is_last {
            savepoints.append(&mut self.requests.last_savepoints);
        }
        self.last_id += 1;
        self.started_at = now;
        self.is_hurried = false;
        let is_scheduled = self.attempt.schedule.as_ref().is_some_and(|schedule| schedule.is_due());
        let barrier =
            Barrier { id: self.last_id, is_last, is_savepoint: is_scheduled || !savepoints.is_empty() };
        let mut upgrades = std::mem::take(&mut self.requests.upgrades);
        upgrades.retain(|_| !is_last);
        for &Upgrade { node, ref version, .. } in &upgrades {
            for task_handle in self.attempt.live.task_handles_of(node) {
                let factory = version.factory.clone();
                task_handle.send(TaskRequest::Swap { node, barrier: barrier.id, factory });
            }
        }
        self.attempt.live.checkpoints.start(barrier.id, now);
        let gathered = Gathered {
            barrier,
            snapshots: Vec::new(),
            is_aborted: false,
            savepoints,
            is_scheduled,
            upgrades,
        };
        let aligned_for = match self.closing {
            None => Some(ALIGNED_FOR.min(self.settings.interval)),
            Some(Outcome::Stopped) if self.attempt.may_leave_rows => Some(ALIGNED_FOR),
            Some(_) => None,
        };
        self.gathering.push_back(Gathering {
            gathered,
            started: now,
            overtakes_at: aligned_for.map(|wait| now + wait),
            follows_end: self.running_sources == 0,
            awaited: self.attempt.tasks,
        });
        self.actions.push(Action::Tell(Command::Checkpoint(barrier)));
        barrier.id
    }

    fn abort_overdue(&mut self, now: Duration) {
        let timeout = self.settings.timeout;
        let is_overdue = |it: &&mut Gathering| it.can_time_out() && now >= it.started + timeout;
        for Gathering { gathered, .. } in self.gathering.iter_mut().filter(is_overdue) {
            let why = format!(
                "its barrier did not pass every task within {}; raise `checkpoint.timeout` if the job is only slow",
                Millis(timeout.as_millis() as i64)
            );
            warn!("a checkpoint timed out, and the one before it still stands: {why}");
            gathered.savepoints.drain(..).for_each(|savepoint| (savepoint.done)(Err(anyhow!("{why}"))));
            gathered.is_aborted = true;
            self.attempt.live.checkpoints.end(gathered.barrier.id, now, Some(why));
            self.ended_at = Some(now);
            self.actions.push(Action::Tell(Command::Abort(gathered.barrier.id)));
        }
    }
}

impl Gathering {
    /// The last barrier of a drain has to wait for every window to close, and nothing waits behind it.
    fn can_time_out(&self) -> bool {
        !self.gathered.is_aborted && !self.gathered.barrier.is_last
    }
}
