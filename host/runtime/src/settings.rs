//! The parts of a manifest that concern the whole job.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use wasmill_core::key::KeyGroups;
use wasmill_core::manifest::{NonNegative, Positive, Table};
use wasmill_core::retry::Backoff;
use wasmill_core::state::Backend;
use wasmill_core::storage::{self, Storage};
use wasmill_core::time::Millis;

use crate::{Cluster, Listen};

/// What a job promises about each record across failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "these are the guarantees' usual names")]
pub enum Guarantee {
    /// Barriers are aligned, so a checkpoint holds exactly the records before them.
    ExactlyOnce,
    /// No channel waits for a barrier, so a restore may count a record twice.
    AtLeastOnce,
    /// Aligned, and no sink shows a row before its checkpoint is complete or repeats it after.
    AtMostOnce,
}

/// The `[checkpoint]` table.
#[derive(Clone)]
pub struct Checkpointing {
    /// `None` keeps checkpoints for the life of the process only.
    pub storage: Option<Arc<dyn Storage>>,
    /// From the start of one checkpoint to the start of the next.
    pub interval: Duration,
    /// From the end of one checkpoint to the start of the next.
    pub min_pause: Duration,
    /// How long a barrier may take to pass every task.
    pub timeout: Duration,
    /// How many may be under way at once.
    pub max_in_flight: usize,
    /// How many complete ones are kept.
    pub retain: usize,
    /// What the job promises.
    pub guarantee: Guarantee,
}

/// The `[restart]` table.
#[derive(Clone, Copy, Debug)]
pub struct Restart {
    /// How many times in a row the job tries again with no checkpoint completed in between.
    pub attempts: usize,
    /// The first wait, which doubles each time.
    pub delay: Duration,
}

impl Restart {
    const LONGEST_DELAY: Duration = Duration::from_secs(30);

    /// How long to wait after `failures` failures in a row, or `None` to give up.
    pub fn wait_after(self, failures: usize) -> Option<Duration> {
        let backoff = Backoff::new(self.delay, Self::LONGEST_DELAY.max(self.delay));
        (failures <= self.attempts).then(|| backoff.wait_after(failures))
    }
}

/// Everything in a manifest but its nodes.
#[derive(Clone)]
pub struct Settings {
    /// The pipeline's name, for messages.
    pub name: String,
    /// How many instances a keyed operator has.
    pub parallelism: usize,
    /// The most rows in a batch.
    pub batch_size: usize,
    /// Where working state lives.
    pub backend: Backend,
    /// Where this machine keeps working files.
    pub state_dir: PathBuf,
    /// When and where checkpoints are taken.
    pub checkpoint: Checkpointing,
    /// What follows a failure that may pass.
    pub restart: Restart,
    /// Where its page and metrics are served, if anywhere.
    pub http: Option<Listen>,
    /// How its hosts find each other, if it has several.
    pub cluster: Option<Cluster>,
}

/// Each pair of instances across a shuffle has a channel, so more would only cost memory.
const MAX_PARALLELISM: usize = 256;
const MAX_BATCH_SIZE: usize = 1 << 20;
const _: () = assert!(MAX_PARALLELISM <= KeyGroups::DEFAULT.0 as usize);

fn count(table: &Table<'_>, key: &str, most: usize) -> Option<usize> {
    let Positive::<usize>(count) = table.optional(key)?;
    if count > most {
        table.problem(key, format!("must be at most {most}"));
    }
    Some(count.min(most))
}

fn duration(table: &Table<'_>, key: &str) -> Option<Duration> {
    table.optional(key).map(|Positive(duration): Positive<Millis>| duration.to_std())
}

fn pause(table: &Table<'_>, key: &str) -> Option<Duration> {
    table.optional(key).map(|NonNegative(duration): NonNegative<Millis>| duration.to_std())
}

impl Settings {
    /// Reads them from the manifest's top level.
    pub fn from_manifest(root: &Table<'_>) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_PARALLELISM);
        let checkpoint = root.table("checkpoint");
        let restart = root.table("restart");
        let checkpoint = checkpoint.as_ref();
        let restart = restart.as_ref();
        let guarantees = [
            ("exactly-once", Guarantee::ExactlyOnce),
            ("at-least-once", Guarantee::AtLeastOnce),
            ("at-most-once", Guarantee::AtMostOnce),
        ];
        let (backend, state_dir) = Backend::from_manifest(root.table("state").as_ref());
        // Each stage of a cluster holds its rows until it commits.
        let interval = Duration::from_secs(if root.has("cluster") { 1 } else { 10 });
        Self {
            name: root.optional("name").unwrap_or_else(|| "the pipeline".to_owned()),
            parallelism: count(root, "parallelism", MAX_PARALLELISM).unwrap_or_else(cores),
            batch_size: count(root, "batch_size", MAX_BATCH_SIZE).unwrap_or(1024),
            backend,
            state_dir,
            checkpoint: Checkpointing {
                storage: checkpoint.and_then(storage::from_manifest),
                interval: checkpoint.and_then(|table| duration(table, "interval")).unwrap_or(interval),
                min_pause: checkpoint.and_then(|table| pause(table, "min_pause")).unwrap_or_default(),
                timeout: checkpoint
                    .and_then(|table| duration(table, "timeout"))
                    .unwrap_or(Duration::from_secs(600)),
                max_in_flight: checkpoint.and_then(|table| count(table, "max_in_flight", 64)).unwrap_or(1),
                retain: checkpoint.and_then(|table| count(table, "retain", 100_000)).unwrap_or(2),
                guarantee: checkpoint
                    .and_then(|table| table.choice("guarantee", &guarantees))
                    .unwrap_or(Guarantee::ExactlyOnce),
            },
            http: root.table("http").and_then(|http| Listen::from_manifest(&http)),
            cluster: root.table("cluster").and_then(|cluster| Cluster::from_manifest(&cluster)),
            restart: Restart {
                attempts: restart.and_then(|table| table.optional("attempts")).unwrap_or(5),
                delay: restart.and_then(|table| pause(table, "delay")).unwrap_or(Duration::from_millis(250)),
            },
        }
    }
}
