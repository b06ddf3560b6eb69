//! Halts a cluster until its topics are empty, and merges its partitions' snapshots into one savepoint of the
//! same form as a single host's.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use wasmill_core::checkpoint::{Checkpoint, CheckpointBuilder, FILE_PREFIX, Saved};
use wasmill_core::retry::Failure;
use wasmill_core::state::StoredFile;
use wasmill_core::storage::Storage;
use wasmill_core::time::Millis;

use super::folder::within;
use super::journal::Entry;
use super::pointer::{Pointer, SendState, Snapshot};
use super::shared::Shared;

const POLL: Duration = Duration::from_millis(100);
const OTHERS_RUN: &str = "the other hosts still run";

/// Takes one savepoint, on a thread of its own.
pub(super) struct Collector {
    pub shared: Arc<Shared>,
    /// Tells this host's halts from others'.
    pub name: String,
    pub is_cancelled: Arc<AtomicBool>,
}

impl Collector {
    /// Halts the job and saves it. All hosts then go on, or `stop` whether or not that went well.
    pub fn save(&self, target: &dyn Storage, stop: bool) -> Result<()> {
        let halt = self.halt().map_err(|error| if stop { error.context(OTHERS_RUN) } else { error })?;
        let saved = self.save_at(halt, target);
        let mut journal = self.shared.journal.lock();
        let released = journal.append(&Entry::Release { halt, stop }).map_err(Failure::into_error);
        saved.and(released)?;
        ensure!(!stop || journal.state.stopped == halt, "{OTHERS_RUN}, as they lost touch with this one");
        Ok(())
    }

    fn halt(&self) -> Result<u64> {
        let mut journal = self.shared.journal.lock();
        let entry = Entry::Halt { run: self.shared.run_spec.run.clone(), by: self.name.clone() };
        journal.append(&entry)?;
        let own = journal.state.halt.as_ref().filter(|halt| halt.by == self.name);
        own.map(|halt| halt.id).context("another host is taking a savepoint")
    }

    fn save_at(&self, halt: u64, target: &dyn Storage) -> Result<()> {
        let pointers = self.await_standstill(halt)?;
        // No partition had gone on when its pointer was read, so together they are one moment.
        let mut journal = self.shared.journal.lock();
        journal.catch_up()?;
        ensure!(journal.state.released < halt, "the other hosts lost touch with this one, and went on");
        drop(journal);
        Saved::check_savepoint_target(target)?;
        let checkpoint = self.join(halt, &pointers, target)?;
        Saved::seal_savepoint(&checkpoint, target)
    }

    fn await_standstill(&self, halt: u64) -> Result<Vec<Pointer>> {
        let Shared { clock, stages, pipeline, .. } = &*self.shared;
        let timeout = pipeline.settings.checkpoint.timeout;
        let started_at = clock.elapsed();
        loop {
            let awaited = match self.shared.pointers() {
                Ok(pointers) => {
                    let is_still = |pointer: &Option<Pointer>| {
                        pointer.as_ref().is_some_and(|it| it.send_state.is_still_for(halt))
                    };
                    match stages.all().zip(&pointers).find(|(_, pointer)| !is_still(pointer)) {
                        Some((id, _)) => format!("partition {} was still at work", stages.name(id)),
                        None => return Ok(pointers.into_iter().flatten().collect()),
                    }
                }
                Err(Failure::Away(error)) => format!("{error:#}"),
                Err(failure) => return Err(failure.into_error()),
            };
            ensure!(!self.is_cancelled.load(Relaxed), "this host is stopping, and {awaited}");
            if clock.elapsed() >= started_at + timeout {
                let timeout = Millis(timeout.as_millis() as i64);
                bail!(
                    "the cluster was not drained within {timeout}: {awaited}; raise `checkpoint.timeout` if it is only slow"
                );
            }
            std::thread::sleep(POLL);
        }
    }

    /// Copies the partitions' files to `target`, and returns the checkpoint of them all.
    fn join(&self, halt: u64, pointers: &[Pointer], target: &dyn Storage) -> Result<Checkpoint> {
        let Shared { stages, root, run_spec, clock, .. } = &*self.shared;
        let mut builder = CheckpointBuilder::new(&run_spec.run, halt, run_spec.key_groups);
        for (id, pointer) in stages.all().zip(pointers) {
            let storage = within(&**root, &stages.folder(id))?;
            let file = pointer.snapshot.as_ref();
            let file = file.with_context(|| format!("partition {} has no snapshot", stages.name(id)))?;
            let Snapshot { checkpoint, .. } = Snapshot::read(file, &*storage)?;
            let part = Saved { storage, name: file.name.clone(), checkpoint };
            builder.merge(&part)?;
            for keyed in part.checkpoint.nodes.values().flat_map(|record| &record.keyed) {
                keyed.files.iter().try_for_each(|file| part.copy_file(file, target))?;
            }
        }
        let name = format!("{FILE_PREFIX}{}-{halt}.shares", run_spec.run);
        let is_finished = pointers.iter().all(|pointer| pointer.send_state == SendState::Finished);
        builder.build(clock.now(), is_finished, |bytes| {
            StoredFile::store(target, &name, &mut |out| Ok(out.write_all(bytes)?))
        })
    }
}
