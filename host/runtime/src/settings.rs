//! The parts of a manifest that concern the whole job.

use std::sync::Arc;
use std::time::Duration;

use wasmill_core::key::KeyGroups;
use wasmill_core::manifest::{Count, Keys, NonNegative, Positive, Setting, Table};
use wasmill_core::retry::Backoff;
use wasmill_core::state::{StateSettings, WorkingState};
use wasmill_core::storage::{CheckpointDir, Storage};
use wasmill_core::time::Millis;
use wasmill_http::{Listen, ListenSettings};

use crate::cluster::{Cluster, ClusterSettings};
use crate::savepoint_schedule::{Schedule, ScheduleKey};

/// What a job promises about each record across failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Setting)]
pub enum Guarantee {
    /// Barriers are aligned, so a checkpoint holds exactly the records before them.
    ExactlyOnce,
    /// No channel waits for a barrier, so a restore may count a record twice.
    AtLeastOnce,
    /// Aligned, and no sink shows a row before its checkpoint is complete or repeats it after.
    AtMostOnce,
}

/// The `[checkpoint]` table.
#[derive(Clone, Setting)]
pub struct Checkpointing {
    /// `None` keeps checkpoints for the life of the process only.
    #[setting(flatten, check = CheckpointDir)]
    pub storage: Option<Arc<dyn Storage>>,
    /// From the start of one checkpoint to the next. In a cluster the default is `1s`.
    #[setting(default = "10s", via = Positive<Millis>)]
    pub interval: Duration,
    /// From the end of one checkpoint to the start of the next.
    #[setting(default = "0s", via = NonNegative<Millis>)]
    pub min_pause: Duration,
    /// How long a barrier may take to pass every task.
    #[setting(default = "10m", via = Positive<Millis>)]
    pub timeout: Duration,
    /// How many may be under way at once.
    #[setting(default = 1, via = Count<64>)]
    pub max_in_flight: usize,
    /// How many complete ones are kept.
    #[setting(default = 2, via = Count<100_000>)]
    pub retain: usize,
    /// How often a record counts after a crash.
    #[setting(default = "exactly-once")]
    pub guarantee: Guarantee,
    /// `None` takes savepoints only when asked.
    #[setting(flatten, check = ScheduleKey)]
    pub savepoints: Option<Schedule>,
}

/// The `[restart]` table.
#[derive(Clone, Copy, Debug, Setting)]
pub struct Restart {
    /// Restarts in a row with no checkpoint between them.
    #[setting(default = 5)]
    pub attempts: usize,
    /// The first wait, which doubles each time.
    #[setting(default = "250ms", via = NonNegative<Millis>)]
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
#[derive(Clone, Setting)]
pub struct Settings {
    /// Names the job in messages.
    #[setting(default = "the pipeline")]
    pub name: String,
    /// Instances of each keyed operator. Default: one for each core.
    #[setting(via = Count<MAX_PARALLELISM>)]
    pub parallelism: usize,
    /// The most records that move together.
    #[setting(default = 1024, via = Count<{ 1 << 20 }>)]
    pub batch_size: usize,
    /// Where a running job keeps its state, windows and timers.
    #[setting(table, check = StateSettings)]
    pub state: WorkingState,
    /// When checkpoints are taken, and where they go.
    #[setting(table)]
    pub checkpoint: Checkpointing,
    /// What follows a failure that may pass.
    #[setting(table)]
    pub restart: Restart,
    /// The status page, the metrics and the JSON API. With no `listen`, no port is opened.
    #[setting(check = ListenSettings)]
    pub http: Option<Listen>,
    /// Runs the job on several hosts, which meet in Kafka.
    #[setting(check = ClusterSettings)]
    pub cluster: Option<Cluster>,
}

/// Each pair of instances across a shuffle has a channel, so more would only cost memory.
const MAX_PARALLELISM: usize = 256;
const _: () = assert!(MAX_PARALLELISM <= KeyGroups::DEFAULT.0 as usize);

impl Settings {
    /// Reads them from the manifest's top level, with the defaults that depend on the machine or on other keys.
    pub fn from_manifest(root: &Table<'_>) -> Self {
        let mut settings = Self::from_table(root);
        if settings.parallelism == 0 {
            settings.parallelism =
                std::thread::available_parallelism().map_or(1, usize::from).min(MAX_PARALLELISM);
        }
        // Each stage of a cluster holds its rows until it commits.
        if root.has("cluster") && !root.at("checkpoint").has("interval") {
            settings.checkpoint.interval = Duration::from_secs(1);
        }
        if let Some(schedule) = &settings.checkpoint.savepoints {
            settings.checkpoint.interval = settings.checkpoint.interval.min(schedule.interval.to_std());
        }
        settings
    }
}
