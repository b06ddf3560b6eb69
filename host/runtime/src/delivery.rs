//! Carries the sinks' staged records from checkpoint to checkpoint, until their servers have them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tracing::info;
use wasmill_core::checkpoint::{Saved, Store};
use wasmill_core::clock::Clock;
use wasmill_core::error::{ErrorClass, Mark};
use wasmill_core::message::grouped;
use wasmill_core::retry::Backoff;
use wasmill_core::sink::{LogFile, StagedFile, Start, WriteAheadLog};
use wasmill_core::warn;

use crate::event::Handle;
use crate::restore_point::Loaded;
use crate::{Pipeline, StartOptions};

/// How long a job that is told to stop goes on delivering to a slow server, if a later run would deliver the rest.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
/// The same, if the job is finished or keeps no checkpoints.
const LAST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Outbox {
    /// What complete checkpoints hold.
    log: WriteAheadLog,
    /// What was staged since, with the name of each file.
    staged: Vec<(String, StagedFile)>,
    retry_at: Duration,
    is_away: bool,
    /// Whether the log has [cuts](WriteAheadLog::cuts) that no checkpoint has, so that nothing more may be sent.
    has_new_cuts: bool,
    /// Counts the failures to store them.
    storage_backoff: Backoff,
}

/// For each node, what it has not delivered.
pub(super) struct Deliveries<'a> {
    pipeline: &'a Pipeline,
    clock: &'a dyn Clock,
    job: Handle,
    outboxes: Vec<Outbox>,
    /// Whether a checkpoint has been tried since the newest. It may have landed although it failed.
    is_overtaken: bool,
    /// Whether the records come from a checkpoint that is not the store's.
    is_foreign: bool,
}

impl<'a> Deliveries<'a> {
    /// `logs` has one for each node.
    pub fn new(pipeline: &'a Pipeline, clock: &'a dyn Clock, job: Handle, logs: Vec<WriteAheadLog>) -> Self {
        let outboxes = logs.into_iter().map(|log| Outbox { log, ..Outbox::default() }).collect();
        Self { pipeline, clock, job, outboxes, is_overtaken: false, is_foreign: false }
    }

    /// `prefix` is unique to the barrier.
    pub fn add(&mut self, node: usize, prefix: &str, files: Vec<StagedFile>) {
        self.is_overtaken = true;
        let staged = &mut self.outboxes[node].staged;
        for file in files {
            staged.push((format!("{prefix}-{node}-{}.staged", staged.len()), file));
        }
    }

    /// Stores what a node has staged, and returns its log for the next checkpoint.
    pub fn store(&self, node: usize, store: &mut Store) -> Result<WriteAheadLog> {
        let mut log = self.outboxes[node].log.clone();
        for (name, staged) in &self.outboxes[node].staged {
            let file = store.put(name, &mut |out| (staged.write)(out))?;
            let requests = staged.requests.clone();
            log.files.push(LogFile { first: log.end(), records: staged.records, file, requests });
        }
        Ok(log)
    }

    /// Notes that the checkpoint with the logs of [`Deliveries::store`] is complete.
    pub fn complete(&mut self, saved: &Saved) {
        self.is_overtaken = false;
        for (node, outbox) in self.pipeline.plan.nodes.iter().zip(&mut self.outboxes) {
            if let Some(record) = saved.checkpoint.nodes.get(&node.name) {
                outbox.log = record.log.clone();
                outbox.staged.clear();
                outbox.has_new_cuts = false;
            }
        }
    }

    /// Delivers for a moment what is due of `newest`, and returns how soon to call again if some is left.
    pub fn deliver(&mut self, newest: &Saved, store: &mut Store) -> Result<Option<Duration>> {
        self.send(newest, store).or_else(|error| self.end(newest, store, Err(error)).map(|()| None))
    }

    fn send(&mut self, newest: &Saved, store: &mut Store) -> Result<Option<Duration>> {
        if self.outboxes.iter().any(|outbox| outbox.has_new_cuts) && self.publish_trimmed(newest, store)? {
            self.outboxes.iter_mut().for_each(|outbox| outbox.has_new_cuts = false);
        }
        for (node, sink) in self.pipeline.sinks() {
            let outbox = &mut self.outboxes[node];
            if outbox.log.files.is_empty() || outbox.retry_at > self.clock.elapsed() {
                continue;
            }
            let wait = if outbox.has_new_cuts {
                outbox.storage_backoff.next_wait()
            } else {
                outbox.storage_backoff.reset();
                let cuts = outbox.log.cuts();
                let wait = sink.deliver(&mut outbox.log, &*newest.storage);
                outbox.has_new_cuts = !outbox.log.cuts().is_subset(&cuts);
                wait.with_context(|| self.pipeline.plan.nodes[node].to_string())?.unwrap_or_default()
            };
            outbox.is_away = !wait.is_zero();
            outbox.retry_at = self.clock.elapsed() + wait;
        }
        let waiting = self.outboxes.iter().filter(|outbox| !outbox.log.files.is_empty());
        Ok(waiting.map(|outbox| outbox.retry_at.saturating_sub(self.clock.elapsed())).min())
    }

    /// Delivers until nothing is left of `last`, or the job is told to stop.
    pub fn finish(&mut self, last: &Saved, store: &mut Store) -> Result<()> {
        let patience =
            if self.is_resumable(last.checkpoint.finished) { STOP_PATIENCE } else { LAST_PATIENCE };
        let mut deadline = None;
        while let Some(wait) = self.deliver(last, store)? {
            let now = self.clock.elapsed();
            if !self.job.interrupt().wait(wait)
                && (!wait.is_zero() || now >= *deadline.get_or_insert(now + patience))
            {
                break;
            }
        }
        self.end(last, store, Ok(()))
    }

    fn is_resumable(&self, is_finished: bool) -> bool {
        !is_finished && self.pipeline.settings.checkpoint.storage.is_some()
    }

    /// Lets the next run know what was delivered after `newest`, so that it needs no marker to tell.
    fn end(&mut self, newest: &Saved, store: &mut Store, outcome: Result<()>) -> Result<()> {
        self.pipeline.sinks().for_each(|(node, sink)| sink.settle(&mut self.outboxes[node].log));
        outcome.and(self.publish_trimmed(newest, store).map(drop))
    }

    /// `saved` without the records that were delivered since, unless none were.
    pub fn trim(&self, saved: &Saved) -> Option<Saved> {
        let mut trimmed = saved.clone();
        for (node, outbox) in self.pipeline.plan.nodes.iter().zip(&self.outboxes) {
            if let Some(record) = trimmed.checkpoint.nodes.get_mut(&node.name) {
                record.log = outbox.log.clone();
            }
        }
        (trimmed.checkpoint != saved.checkpoint).then_some(trimmed)
    }

    /// Stores the logs in a copy of `newest`. Returns `false` if that cannot be done for now.
    fn publish_trimmed(&self, newest: &Saved, store: &mut Store) -> Result<bool> {
        let Some(trimmed) = self.trim(newest).filter(|_| !self.is_foreign) else { return Ok(true) };
        if self.is_overtaken {
            return Ok(false);
        }
        match store.publish(trimmed.checkpoint).and_then(|_| store.witness().retryable()) {
            Err(error) if ErrorClass::of(&error) == ErrorClass::Retryable => {
                warn!("cannot note in the checkpoint how far its records are delivered: {error:#}");
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }

    /// Delivers what a job that has finished left staged in `loaded`.
    pub fn catch_up(mut self, loaded: &Loaded, store: &mut Store, options: &StartOptions) -> Result<()> {
        if self.outboxes.iter().all(|outbox| outbox.log.files.is_empty()) {
            return Ok(());
        }
        let checkpoint = &loaded.saved.checkpoint;
        let overwrite = options.overwrite;
        for (node, sink) in
            self.pipeline.sinks().filter(|(node, _)| !self.outboxes[*node].log.files.is_empty())
        {
            let log = &self.outboxes[node].log;
            let node = &self.pipeline.plan.nodes[node];
            let start = Start {
                run: &checkpoint.run,
                branch: &checkpoint.branch,
                overwrite_all: false,
                checkpoint: checkpoint.barrier,
                anew: false,
                overwrite,
                log,
            };
            sink.check(start).and_then(|()| sink.clean(start)).with_context(|| node.to_string())?;
            info!("{node} first delivers what is staged in {}", loaded.saved.place());
        }
        self.is_foreign = options.from.is_some();
        if !self.is_foreign {
            store.take_over()?;
        }
        self.finish(&loaded.saved, store)?;
        self.check_done(true)
    }

    /// Fails if a job that ends leaves records undelivered, unless it is only stopped and their server is at work.
    pub fn check_done(&self, is_finished: bool) -> Result<()> {
        let fate = match self.pipeline.settings.checkpoint.storage {
            Some(_) => "they are safe in the last checkpoint, and the next run delivers them",
            None => "the job has no `checkpoint.dir` to keep them in, so the next run starts anew",
        };
        let nodes = self.pipeline.plan.nodes.iter().zip(&self.outboxes);
        for (node, Outbox { log, is_away, .. }) in nodes.filter(|(_, outbox)| !outbox.log.files.is_empty()) {
            let left = format!(
                "{node}: the job was stopped while the server was {}, with {} records undelivered; {fate}",
                if *is_away { "away" } else { "slow" },
                grouped(log.undelivered())
            );
            ensure!(!is_away && self.is_resumable(is_finished), left);
            warn!("{left}");
        }
        Ok(())
    }
}
