//! Runs one partition while this host owns it: takes it over, runs it, and restarts it after a failure.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tracing::info;
use wasmill_core::error::ErrorClass;
use wasmill_core::message::grouped;
use wasmill_core::retry::Failure;
use wasmill_core::sink::InCluster;
use wasmill_core::time::Millis;
use wasmill_core::warn;
use wasmill_kafka::group::{Recency, Transaction};

use super::commit::Committer;
use super::folder::within;
use super::pointer::{Pointer, SendState};
use super::restore;
use super::shared::{Order, PartitionHandle, Shared};
use super::snapshot_store::{RestoredBytes, SnapshotStore};
use super::stages::PartitionId;
use super::worker::Worker;
use crate::Part;
use crate::ownership::PartitionPhase;

/// A host that was frozen learns within this time that its session is over. Until then it would fence
/// out the partition's new owner.
const KAFKA_BACK_OFF: Duration = Duration::from_secs(1);

pub(super) struct Partition<'a> {
    pub shared: &'a Shared,
    pub id: PartitionId,
    pub handle: &'a PartitionHandle,
}

impl Partition<'_> {
    /// Returns when it is finished or given up, or with a failure that does not pass.
    pub fn run(&self) -> Result<()> {
        let name = self.shared.stages.name(self.id);
        let restart = self.shared.pipeline.settings.restart;
        let mut failures = 0;
        let mut last_warning = String::new();
        loop {
            let commits = self.handle.report.lock().status.commits;
            let Err(failure) = self.attempt() else { return Ok(()) };
            if self.handle.report.lock().status.commits > commits {
                failures = 0;
                last_warning = String::new();
            }
            let (error, wait) = match failure {
                _ if self.handle.order() == Order::Abandon => return Ok(()),
                Failure::Away(error) => (error, Some(KAFKA_BACK_OFF)),
                Failure::Fatal(error) if ErrorClass::of(&error) == ErrorClass::Retryable => {
                    failures += 1;
                    (error, restart.wait_after(failures))
                }
                failure => (failure.into_error(), None),
            };
            let Some(wait) = wait else { return Err(error.context(format!("partition {name}"))) };
            let shown = Millis(wait.as_millis() as i64);
            let warning = format!("partition {name} goes back to its last commit in {shown}: {error:#}");
            if warning != last_warning {
                warn!("{}", &warning);
                last_warning = warning;
            }
            let mut report = self.handle.report.lock();
            report.status.phase = PartitionPhase::Retrying;
            report.restarts += 1;
            drop(report);
            if !self.handle.rest(wait, Order::HandOver) {
                return Ok(());
            }
        }
    }

    fn pointer(&self) -> Result<Option<Pointer>, Failure> {
        let own = [self.shared.stages.in_kafka(self.id)];
        Ok(Pointer::fetch(&self.shared.group, &own, Recency::Settled)?.pop().flatten())
    }

    /// The smallest limit among the topics that it writes to.
    fn largest_batch(&self) -> usize {
        let nodes = self.shared.stages.layout.chains[self.id.stage].nodes.iter();
        let limits = nodes.filter_map(|&node| match &self.shared.pipeline.parts[node] {
            Part::Sink(sink) if let InCluster::Topic(topic, _) = sink.in_cluster() => {
                Some(topic.largest_batch)
            }
            _ => None,
        });
        limits.min().unwrap_or(usize::MAX)
    }

    fn attempt(&self) -> Result<(), Failure> {
        let Self { shared, id, handle } = *self;
        let started_at = shared.clock.elapsed();
        let folder = shared.stages.folder(id);
        let snapshot_store =
            SnapshotStore::open(within(&*shared.root, &folder)?, Arc::new(shared.mirror.of(&folder)))?;
        if handle.order() != Order::Work {
            return Ok(());
        } else if shared.member.is_lost() {
            return Err(Failure::Away(anyhow!("this host's session in the group is over")));
        }
        let transactions = shared.group.take_over(&shared.stages.in_kafka(id), self.largest_batch())?;
        let mut committer =
            Committer { shared, id, handle, snapshot_store, transactions, schemas: Vec::new() };
        let pointer = self.first_pointer(&committer)?;
        let mut report = handle.report.lock();
        report.committed_offset = pointer.offset;
        if pointer.send_state == SendState::Finished {
            report.status.phase = PartitionPhase::Finished;
            return Ok(());
        }
        drop(report);
        let (worker, RestoredBytes { reused, fetched }) = match self.restore(&mut committer, pointer.clone())
        {
            Ok(restored) => restored,
            // Another owner has removed the files, which it may do only once it has committed.
            Err(error) if self.pointer()?.is_some_and(|now| now != pointer) => {
                return Err(Failure::Away(error));
            }
            Err(error) => return Err(error.into()),
        };
        handle.report.lock().status.state_bytes = reused + fetched;
        if pointer.snapshot.is_some() {
            info!(
                "partition {} restored in {} ms, with {} bytes from this host's disk and {} fetched",
                shared.stages.name(id),
                (shared.clock.elapsed() - started_at).as_millis(),
                grouped(reused),
                grouped(fetched)
            );
        }
        worker.run(committer).or_else(|failure| {
            // A host that was frozen may find that the next owner has removed what it was about to read.
            let own = handle.report.lock().committed_offset;
            let has_moved =
                matches!(failure, Failure::Fatal(_)) && self.pointer()?.is_some_and(|now| now.offset > own);
            Err(if has_moved { Failure::Away(failure.into_error()) } else { failure })
        })
    }

    /// A new partition gets a pointer and then a sign of it, both before it does any work. So a sign
    /// with no pointer means that work is lost, and no sign that there was none.
    fn first_pointer(&self, committer: &Committer<'_>) -> Result<Pointer, Failure> {
        let pointer = match self.pointer()? {
            Some(pointer) => pointer,
            None if committer.snapshot_store.was_started => {
                return Err(Failure::Fatal(anyhow!(
                    "group `{}` has lost the pointer to its snapshot in {}. Kafka drops a group's offsets when it is \
                     deleted, or has had no host for `offsets.retention.minutes`. Start from a savepoint with `--from`, \
                     or over with `--fresh`",
                    self.shared.cluster.group,
                    committer.snapshot_store.place()
                )));
            }
            None => {
                committer.commit_pointer(&Transaction::default(), &Pointer::START).map(|()| Pointer::START)?
            }
        };
        if !committer.snapshot_store.was_started {
            committer.snapshot_store.note_start()?;
        }
        Ok(pointer)
    }

    fn restore(
        &self,
        committer: &mut Committer<'_>,
        pointer: Pointer,
    ) -> Result<(Worker<'_>, RestoredBytes)> {
        let (restore_point, input_statuses, restored_bytes) = match &pointer.snapshot {
            None => (restore::at_start(self.shared)?, None, RestoredBytes::default()),
            Some(file) => {
                let (snapshot, saved, restored_bytes) = committer.snapshot_store.restore(file)?;
                let restore_point = restore::at_snapshot(self.shared, self.id, saved)?;
                (restore_point, Some(snapshot.input_statuses), restored_bytes)
            }
        };
        committer.schemas = restore_point.schemas(&self.shared.pipeline);
        let start = (&restore_point, pointer, input_statuses.as_deref());
        let worker =
            Worker::new((self.shared, self.id, self.handle), start, &committer.snapshot_store.prefix)?;
        Ok((worker, restored_bytes))
    }
}
