//! Steps a partition's task, and cuts its work into epochs. One is committed while the next is filled.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::commit::{Committer, Epoch};
use super::inlet::Inlet;
use super::outlet::Outlet;
use super::pointer::{Heard, Motion, Pointer};
use super::shared::{Order, Shared, Tether};
use super::stages::PartitionId;
use super::wire::Decoder;
use crate::checkpoint::InstanceSnapshot;
use crate::connectors::Failure;
use crate::connectors::kafka::group::Transaction;
use crate::runtime::Part;
use crate::runtime::assemble::{Assembly, Ends};
use crate::runtime::origin::Origin;
use crate::runtime::ownership::PartitionPhase;
use crate::runtime::threads::guarded;
use crate::sink::{Barrier, InCluster};
use crate::source::Places;
use crate::state::Share;
use crate::task::{Command, Report, Step, Task};

/// An epoch with this much output ends early.
const EPOCH_BYTES: usize = 8 << 20;
/// Its client's reports are served at least this often.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// The thread that commits, as the worker sees it.
struct Commits {
    epochs: Sender<Epoch>,
    results: Receiver<Result<(), Failure>>,
    is_busy: bool,
}

impl Commits {
    fn is_busy(&mut self) -> Result<bool, Failure> {
        if let Ok(result) = self.results.try_recv() {
            self.is_busy = false;
            result?;
        }
        Ok(self.is_busy)
    }

    fn wait(&mut self) -> Result<(), Failure> {
        let gone = |_| Err(Failure::Fatal(anyhow!("the thread that commits has gone")));
        if std::mem::take(&mut self.is_busy) { self.results.recv().unwrap_or_else(gone) } else { Ok(()) }
    }

    fn start(&mut self, epoch: Epoch) -> Result<(), Failure> {
        self.wait()?;
        // If its thread has gone, the next wait says so.
        drop(self.epochs.send(epoch));
        self.is_busy = true;
        Ok(())
    }
}

pub(super) struct Worker<'a> {
    shared: &'a Shared,
    tether: &'a Tether,
    task: Task,
    mailbox: Sender<Command>,
    reports: Receiver<Report>,
    /// `None` for a source.
    inlet: Option<Inlet>,
    outlet: Outlet,
    /// The bytes that wait for the next transaction: for other stages, and in the sinks.
    shuffled: usize,
    buffered: Arc<AtomicUsize>,
    has_ended: bool,
    barrier: u64,
    /// As of the last epoch: its pointer, and for a source its splits.
    last: (Pointer, Vec<Share>),
}

impl<'a> Worker<'a> {
    /// Restores the task, whose files will start with `file_prefix`.
    pub fn new(
        (shared, id, tether): (&'a Shared, PartitionId, &'a Tether),
        (origin, pointer, heard): (&Origin, Pointer, Option<&[Heard]>),
        file_prefix: &str,
    ) -> Result<Self> {
        let Shared { pipeline, stages, group, metrics, clock, job, .. } = shared;
        let (graph, chain) = ((&pipeline.plan, stages), &stages.layout.chains[id.stage]);
        let (places, buffered) = (Arc::new(Places::default()), Arc::default());
        let mut inlet = None;
        if !matches!(pipeline.parts[chain.nodes[0]], Part::Source(_)) {
            let reader = group.read(&stages.in_kafka(id), pointer.offset, tether.waker())?;
            let decoder = Decoder::new(pipeline.settings.batch_size);
            let inlet = inlet.insert(Inlet::new(graph, id, (reader, decoder), places.clone()));
            heard.into_iter().try_for_each(|heard| inlet.restore(heard))?;
        }
        let (outlet, outgoing) = Outlet::new(graph, id, places.clone());
        let assembly = Assembly {
            pipeline,
            origin,
            layout: &stages.layout,
            metrics,
            clock,
            events: job,
            file_prefix,
            places: &places,
            buffered: Some(&buffered),
            cores: 1,
        };
        let incoming = inlet.as_ref().map(Inlet::channels).unwrap_or_default();
        let parts = assembly.lone_task((id.stage, id.index), Ends { incoming, outgoing }, tether.waker())?;
        let ((mailbox, commands), (reporter, reports)) = (mpsc::channel(), mpsc::channel());
        let report = Box::new(move |report| drop(reporter.send(report)));
        let mut task = Task::new(id.index, parts, commands, report, clock.clone());
        tether.showing.lock().door = task.open_door(tether.waker());
        let last = (pointer, Vec::new());
        Ok(Self {
            shared,
            tether,
            task,
            mailbox,
            reports,
            inlet,
            outlet,
            shuffled: 0,
            buffered,
            has_ended: false,
            barrier: 0,
            last,
        })
    }

    /// Works until the partition is finished, handed over or abandoned.
    pub fn run(mut self, mut committer: Committer<'_>) -> Result<(), Failure> {
        let ((epochs, queue), (outcomes, results)) = (mpsc::channel(), mpsc::channel());
        let waker = self.tether.waker();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for epoch in queue {
                    let outcome = guarded(|| Ok(committer.commit(epoch)));
                    drop(outcomes.send(outcome.unwrap_or_else(|bug| Err(Failure::Fatal(bug)))));
                    waker.wake_by_ref();
                }
            });
            self.run_epochs(Commits { epochs, results, is_busy: false })
        })
    }

    fn run_epochs(&mut self, mut commits: Commits) -> Result<(), Failure> {
        while self.is_released() {
            let Some(motion) = self.work(&mut commits)? else { break };
            let is_leaving = self.tether.order() != Order::Work;
            self.close_epoch(motion)?.into_iter().try_for_each(|epoch| commits.start(epoch))?;
            if motion != Motion::Going || is_leaving {
                commits.wait()?;
            }
            if motion == Motion::Finished {
                self.show(PartitionPhase::Finished);
            }
            if motion == Motion::Finished || is_leaving {
                break;
            }
        }
        Ok(())
    }

    fn show(&self, phase: PartitionPhase) {
        let slowest = self.inlet.as_ref().and_then(Inlet::slowest);
        let status = &mut self.tether.showing.lock().status;
        (status.phase, status.waits_for) = (phase, slowest.map(|id| self.shared.stages.name(id)));
    }

    /// Sits out the halt that its last commit was for, if any. Returns whether it is to go on.
    fn is_released(&self) -> bool {
        if let Motion::Halted(halt) = self.last.0.motion {
            self.show(PartitionPhase::Halted);
            // A release that stops the job comes with an order, so the order is read after it.
            while self.shared.directives.lock().released < halt && self.tether.order() == Order::Work {
                std::thread::park_timeout(LONGEST_WAIT);
            }
            if self.tether.order() != Order::Work {
                return false;
            }
        }
        self.show(PartitionPhase::Running);
        true
    }

    /// Fills an epoch, and returns how the partition stands after it. `None` if it is abandoned.
    fn work(&mut self, commits: &mut Commits) -> Result<Option<Motion>, Failure> {
        let clock = &self.shared.clock;
        let due = clock.elapsed() + self.shared.pipeline.settings.checkpoint.interval;
        loop {
            let (order, directives) = (self.tether.order(), *self.shared.directives.lock());
            let halt = directives.halt.filter(|&halt| halt > self.last.0.released);
            let (is_committing, left) = (commits.is_busy()?, due.saturating_sub(clock.elapsed()));
            let is_full = self.shuffled + self.buffered.load(Relaxed) >= EPOCH_BYTES;
            match (&self.inlet, halt) {
                _ if order == Order::Abandon => return Ok(None),
                _ if self.has_ended => return Ok(Some(Motion::Finished)),
                (None, _) if directives.is_draining => drop(self.mailbox.send(Command::Drain)),
                (None, Some(halt)) => return Ok(Some(Motion::Halted(halt))),
                _ if order == Order::HandOver || is_full || (left.is_zero() && !is_committing) => {
                    return Ok(Some(Motion::Going));
                }
                _ => {}
            }
            let Step::Wait(wait) = self.step()? else { continue };
            self.has_ended |= self.reports.try_iter().any(|report| matches!(report, Report::Ended));
            if let Some(inlet) = self.inlet.as_mut().filter(|_| !self.task.is_held_up()) {
                match inlet.motion(halt) {
                    Motion::Going if inlet.feed()? => continue,
                    Motion::Going => {}
                    still => return Ok(Some(still)),
                }
            }
            if !self.has_ended {
                let waits = wait.into_iter().chain((!left.is_zero()).then_some(left));
                std::thread::park_timeout(waits.fold(LONGEST_WAIT, Duration::min));
            }
        }
    }

    fn step(&mut self) -> Result<Step> {
        let step = self.task.step()?;
        self.shuffled = self.outlet.collect()?;
        Ok(step)
    }

    fn pass_barrier(&mut self, motion: Motion) -> Result<(Vec<(usize, InstanceSnapshot)>, Duration)> {
        self.barrier += 1;
        let is_savepoint = matches!(motion, Motion::Halted(_));
        let barrier = Barrier { id: self.barrier, is_last: motion == Motion::Finished, is_savepoint };
        match &self.inlet {
            Some(inlet) => inlet.send_barrier(barrier),
            None => drop(self.mailbox.send(Command::Checkpoint(barrier))),
        }
        loop {
            self.step()?;
            // A source that ends in the step of its barrier does so after it, so that report waits.
            if let Ok(Report::Snapshot { nodes, pause, .. }) = self.reports.try_recv() {
                self.has_ended |= self.reports.try_iter().any(|report| matches!(report, Report::Ended));
                return Ok((nodes, pause));
            }
        }
    }

    /// `None` if nothing was read or put out, so that a restore would come to the same.
    fn close_epoch(&mut self, motion: Motion) -> Result<Option<Epoch>> {
        let (mut nodes, pause) = self.pass_barrier(motion)?;
        let mut transaction = Transaction { shuffled: self.outlet.close(motion)?, output: Vec::new() };
        for (node, instance) in &mut nodes {
            if let (Part::Sink(sink), Some(records)) =
                (&self.shared.pipeline.parts[*node], instance.prepared.pending.take())
                && let InCluster::Topic(topic, _) = sink.in_cluster()
            {
                self.buffered.fetch_sub(records.len(), Relaxed);
                transaction.output.push((topic.name, records));
            }
        }
        self.shuffled = 0;
        let (mut pointer, released) = (self.last.0.clone(), self.shared.directives.lock().released);
        (pointer.motion, pointer.released) = (motion, pointer.released.max(released));
        pointer.offset = self.inlet.as_ref().map_or(0, Inlet::next_offset);
        let splits = if self.inlet.is_none() { nodes[0].1.shares.clone() } else { Vec::new() };
        let is_unchanged =
            motion == Motion::Going && (pointer.offset, &splits) == (self.last.0.offset, &self.last.1);
        self.last = (pointer.clone(), splits);
        if is_unchanged && transaction.shuffled.is_empty() && transaction.output.is_empty() {
            return Ok(None);
        }
        let heard = self.inlet.as_ref().map(Inlet::heard).unwrap_or_default();
        Ok(Some(Epoch { barrier: self.barrier, nodes, pause, heard, transaction, pointer }))
    }
}
