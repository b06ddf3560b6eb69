//! Steps a partition's task, and cuts its work into epochs. One is committed while the next is filled.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Result, anyhow};
use wasmill_core::checkpoint::InstanceSnapshot;
use wasmill_core::retry::Failure;
use wasmill_core::sink::{Barrier, InCluster};
use wasmill_core::source::Places;
use wasmill_core::state::OperatorStateEntry;
use wasmill_kafka::group::Transaction;

use super::commit::{Committer, Epoch};
use super::pointer::{ChannelStatus, Pointer, SendState};
use super::shared::{Order, PartitionHandle, Shared};
use super::shuffle_reader::ShuffleReader;
use super::shuffle_writer::ShuffleWriter;
use super::stages::PartitionId;
use crate::Part;
use crate::assemble::{Assembly, Ends};
use crate::ownership::PartitionPhase;
use crate::restore_point::RestorePoint;
use crate::task::{Command, Report, Step, Task};
use crate::threads::guarded;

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
    handle: &'a PartitionHandle,
    task: Task,
    mailbox: Sender<Command>,
    reports: Receiver<Report>,
    /// `None` for a source.
    shuffle_reader: Option<ShuffleReader>,
    shuffle_writer: ShuffleWriter,
    /// The bytes that wait for the next transaction: for other stages, and in the sinks.
    shuffled: usize,
    buffered: Arc<AtomicUsize>,
    has_ended: bool,
    barrier: u64,
    /// As of the last epoch: its pointer, and for a source its splits.
    last: (Pointer, Vec<OperatorStateEntry>),
}

impl<'a> Worker<'a> {
    /// Restores the task, whose files will start with `file_prefix`.
    pub fn new(
        (shared, id, handle): (&'a Shared, PartitionId, &'a PartitionHandle),
        (restore_point, pointer, input_statuses): (&RestorePoint, Pointer, Option<&[ChannelStatus]>),
        file_prefix: &str,
    ) -> Result<Self> {
        let Shared { pipeline, stages, group, metrics, clock, job, .. } = shared;
        let chain = &stages.layout.chains[id.stage];
        let places = Arc::new(Places::default());
        let buffered = Arc::default();
        let mut shuffle_reader = None;
        if !matches!(pipeline.parts[chain.nodes[0]], Part::Source(_)) {
            let reader = group.read(&stages.in_kafka(id), pointer.offset, handle.waker())?;
            let shuffle_reader =
                shuffle_reader.insert(ShuffleReader::new(shared, id, reader, places.clone()));
            input_statuses.into_iter().try_for_each(|statuses| shuffle_reader.restore(statuses))?;
        }
        let (shuffle_writer, outgoing) = ShuffleWriter::new(shared, id, places.clone());
        let assembly = Assembly {
            pipeline,
            restore_point,
            layout: &stages.layout,
            metrics,
            clock,
            events: job,
            file_prefix,
            places: &places,
            buffered: Some(&buffered),
            cores: 1,
        };
        let incoming = shuffle_reader.as_ref().map(ShuffleReader::channels).unwrap_or_default();
        let parts = assembly.lone_task((id.stage, id.index), Ends { incoming, outgoing }, handle.waker())?;
        let (mailbox, commands) = mpsc::channel();
        let (reporter, reports) = mpsc::channel();
        let report = Box::new(move |report| drop(reporter.send(report)));
        let mut task = Task::new(id.index, parts, commands, report, clock.clone());
        handle.report.lock().task_handle = task.open_handle(handle.waker());
        let last = (pointer, Vec::new());
        Ok(Self {
            shared,
            handle,
            task,
            mailbox,
            reports,
            shuffle_reader,
            shuffle_writer,
            shuffled: 0,
            buffered,
            has_ended: false,
            barrier: 0,
            last,
        })
    }

    /// Works until the partition is finished, handed over or abandoned.
    pub fn run(mut self, mut committer: Committer<'_>) -> Result<(), Failure> {
        let (epochs, queue) = mpsc::channel();
        let (outcomes, results) = mpsc::channel();
        let waker = self.handle.waker();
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
            let Some(send_state) = self.work(&mut commits)? else { break };
            let is_leaving = self.handle.order() != Order::Work;
            self.close_epoch(send_state)?.into_iter().try_for_each(|epoch| commits.start(epoch))?;
            if send_state != SendState::Running || is_leaving {
                commits.wait()?;
            }
            if send_state == SendState::Finished {
                self.show(PartitionPhase::Finished);
            }
            if send_state == SendState::Finished || is_leaving {
                break;
            }
        }
        Ok(())
    }

    fn show(&self, phase: PartitionPhase) {
        let slowest = self.shuffle_reader.as_ref().and_then(ShuffleReader::slowest);
        let status = &mut self.handle.report.lock().status;
        status.phase = phase;
        status.waits_for = slowest.map(|id| self.shared.stages.name(id));
    }

    /// Sits out the halt that its last commit was for, if any. Returns whether it is to go on.
    fn is_released(&self) -> bool {
        if let SendState::Halted(halt) = self.last.0.send_state {
            self.show(PartitionPhase::Halted);
            // A release that stops the job comes with an order, so the order is read after it.
            while self.shared.directives.lock().released < halt && self.handle.order() == Order::Work {
                std::thread::park_timeout(LONGEST_WAIT);
            }
            if self.handle.order() != Order::Work {
                return false;
            }
        }
        self.show(PartitionPhase::Running);
        true
    }

    /// Fills an epoch, and returns how the partition stands after it. `None` if it is abandoned.
    fn work(&mut self, commits: &mut Commits) -> Result<Option<SendState>, Failure> {
        let clock = &self.shared.clock;
        let due = clock.elapsed() + self.shared.pipeline.settings.checkpoint.interval;
        loop {
            let order = self.handle.order();
            let directives = *self.shared.directives.lock();
            let halt = directives.halt.filter(|&halt| halt > self.last.0.released);
            let is_committing = commits.is_busy()?;
            let left = due.saturating_sub(clock.elapsed());
            let is_full = self.shuffled + self.buffered.load(Relaxed) >= EPOCH_BYTES;
            match (&self.shuffle_reader, halt) {
                _ if order == Order::Abandon => return Ok(None),
                _ if self.has_ended => return Ok(Some(SendState::Finished)),
                (None, _) if directives.is_draining => drop(self.mailbox.send(Command::Drain)),
                (None, Some(halt)) => return Ok(Some(SendState::Halted(halt))),
                _ if order == Order::HandOver || is_full || (left.is_zero() && !is_committing) => {
                    return Ok(Some(SendState::Running));
                }
                _ => {}
            }
            let Step::Wait(wait) = self.step()? else { continue };
            self.has_ended |= self.reports.try_iter().any(|report| matches!(report, Report::Ended));
            if let Some(shuffle_reader) = self.shuffle_reader.as_mut().filter(|_| !self.task.is_held_up()) {
                match shuffle_reader.send_state(halt) {
                    SendState::Running if shuffle_reader.feed()? => continue,
                    SendState::Running => {}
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
        self.shuffled = self.shuffle_writer.collect()?;
        Ok(step)
    }

    fn pass_barrier(&mut self, send_state: SendState) -> Result<(Vec<(usize, InstanceSnapshot)>, Duration)> {
        self.barrier += 1;
        let is_savepoint = matches!(send_state, SendState::Halted(_));
        let barrier = Barrier { id: self.barrier, is_last: send_state == SendState::Finished, is_savepoint };
        match &self.shuffle_reader {
            Some(shuffle_reader) => shuffle_reader.send_barrier(barrier),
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
    fn close_epoch(&mut self, send_state: SendState) -> Result<Option<Epoch>> {
        let (mut nodes, pause) = self.pass_barrier(send_state)?;
        let mut transaction =
            Transaction { shuffled: self.shuffle_writer.close(send_state)?, output: Vec::new() };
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
        let mut pointer = self.last.0.clone();
        let released = self.shared.directives.lock().released;
        pointer.send_state = send_state;
        pointer.released = pointer.released.max(released);
        pointer.offset = self.shuffle_reader.as_ref().map_or(0, ShuffleReader::next_offset);
        let splits =
            if self.shuffle_reader.is_none() { nodes[0].1.operator_state.clone() } else { Vec::new() };
        let is_unchanged = send_state == SendState::Running
            && (pointer.offset, &splits) == (self.last.0.offset, &self.last.1);
        self.last = (pointer.clone(), splits);
        if is_unchanged && transaction.shuffled.is_empty() && transaction.output.is_empty() {
            return Ok(None);
        }
        let input_statuses =
            self.shuffle_reader.as_ref().map(ShuffleReader::input_statuses).unwrap_or_default();
        Ok(Some(Epoch { barrier: self.barrier, nodes, pause, input_statuses, transaction, pointer }))
    }
}
