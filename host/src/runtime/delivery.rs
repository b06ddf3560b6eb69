//! Carries the sinks' staged records from checkpoint to checkpoint, until their servers have them.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::event::Handle;
use super::origin::Loaded;
use super::{Pipeline, StartOptions};
use crate::checkpoint::{Saved, Store};
use crate::clock::Clock;
use crate::error::{Mark, Verdict};
use crate::log::{self, grouped};
use crate::sink::{Log, LogFile, StagedFile, Start};
use crate::storage::Storage;

#[derive(Default)]
struct Outbox {
    /// What complete checkpoints hold.
    log: Log,
    /// What was staged since, with the name of each file.
    staged: Vec<(String, StagedFile)>,
    retry_at: Duration,
}

/// For each node, what it has not delivered.
pub(super) struct Deliveries<'a> {
    pipeline: &'a Pipeline,
    clock: &'a dyn Clock,
    job: Handle,
    outboxes: Vec<Outbox>,
}

impl<'a> Deliveries<'a> {
    /// `logs` has one for each node.
    pub fn new(pipeline: &'a Pipeline, clock: &'a dyn Clock, job: Handle, logs: Vec<Log>) -> Self {
        let outboxes = logs.into_iter().map(|log| Outbox { log, ..Outbox::default() }).collect();
        Self { pipeline, clock, job, outboxes }
    }

    /// `prefix` is unique to the barrier.
    pub fn add(&mut self, node: usize, prefix: &str, files: Vec<StagedFile>) {
        let staged = &mut self.outboxes[node].staged;
        for file in files {
            staged.push((format!("{prefix}-{node}-{}.staged", staged.len()), file));
        }
    }

    /// Stores what a node has staged, and returns its log for the next checkpoint.
    pub fn store(&self, node: usize, store: &mut Store) -> Result<Log> {
        let mut log = self.outboxes[node].log.clone();
        for (name, staged) in &self.outboxes[node].staged {
            let file = store.put(name, &mut |out| (staged.write)(out))?;
            log.files.push(LogFile { first: log.end(), records: staged.records, file });
        }
        Ok(log)
    }

    /// Notes that the checkpoint with the logs of [`Deliveries::store`] is complete.
    pub fn complete(&mut self, saved: &Saved) {
        for (node, outbox) in self.pipeline.plan.nodes.iter().zip(&mut self.outboxes) {
            if let Some(record) = saved.checkpoint.nodes.get(&node.name) {
                outbox.log = record.log.clone();
                outbox.staged.clear();
            }
        }
    }

    /// Delivers what is due, and returns how soon to call again if a server is away.
    pub fn deliver(&mut self, storage: &dyn Storage) -> Result<Option<Duration>> {
        for (node, sink) in self.pipeline.sinks() {
            let outbox = &mut self.outboxes[node];
            if !outbox.log.files.is_empty() && outbox.retry_at <= self.clock.elapsed() {
                let wait = sink.deliver(&mut outbox.log, storage);
                let wait = wait.with_context(|| self.pipeline.plan.nodes[node].to_string())?;
                outbox.retry_at = self.clock.elapsed() + wait.unwrap_or_default();
            }
        }
        let waiting = self.outboxes.iter().filter(|outbox| !outbox.log.files.is_empty());
        Ok(waiting.map(|outbox| outbox.retry_at.saturating_sub(self.clock.elapsed())).min())
    }

    /// Delivers until nothing is left, or the job is told to stop.
    pub fn finish(&mut self, storage: &dyn Storage) -> Result<()> {
        while self.deliver(storage)?.is_some_and(|wait| self.job.halt().wait(wait)) {}
        Ok(())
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

    /// Lets the next run know what was delivered after `saved`, so that it needs no marker to tell.
    pub fn publish_trimmed(&self, saved: &Saved, store: &mut Store) -> Result<()> {
        let Some(trimmed) = self.trim(saved) else { return Ok(()) };
        match store.publish(trimmed.checkpoint).and_then(|_| store.witness().passing()) {
            Err(error) if Verdict::of(&error) == Verdict::Passing => {
                log::warn(format_args!(
                    "cannot note in the checkpoint that its records are delivered: {error:#}"
                ));
                Ok(())
            }
            other => other,
        }
    }

    /// Delivers what a job that has finished left staged in `loaded`.
    pub fn catch_up(mut self, loaded: &Loaded, store: &mut Store, options: &StartOptions) -> Result<()> {
        if self.outboxes.iter().all(|outbox| outbox.log.files.is_empty()) {
            return Ok(());
        }
        let (checkpoint, overwrite) = (&loaded.saved.checkpoint, options.overwrite);
        for (node, sink) in
            self.pipeline.sinks().filter(|(node, _)| !self.outboxes[*node].log.files.is_empty())
        {
            let (log, node) = (&self.outboxes[node].log, &self.pipeline.plan.nodes[node]);
            let start =
                Start { run: &checkpoint.run, checkpoint: checkpoint.barrier, anew: false, overwrite, log };
            sink.check(start).and_then(|()| sink.clean(start)).with_context(|| node.to_string())?;
            log::info(format_args!("{node} first delivers what is staged in {}", loaded.saved.place()));
        }
        let mut delivered = self.finish(&*loaded.saved.storage);
        if options.from.is_none() {
            delivered =
                delivered.and(store.take_over().and_then(|()| self.publish_trimmed(&loaded.saved, store)));
        }
        delivered.and_then(|()| self.check_done())
    }

    /// Fails if a job that ends leaves records undelivered.
    pub fn check_done(&self) -> Result<()> {
        let nodes = self.pipeline.plan.nodes.iter();
        let Some((node, Outbox { log, .. })) =
            nodes.zip(&self.outboxes).find(|(_, outbox)| !outbox.log.files.is_empty())
        else {
            return Ok(());
        };
        let fate = match self.pipeline.settings.checkpoint.storage {
            Some(_) => "they are safe in the last checkpoint, and the next run delivers them",
            None => "the job has no `checkpoint.dir` to keep them in, so the next run starts anew",
        };
        let count = grouped(log.end() - log.delivered);
        bail!(
            "{node}: the job was stopped while the server was slow or away, with {count} records undelivered; {fate}"
        )
    }
}
