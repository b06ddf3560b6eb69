//! Turns a running job's metrics into rates, history, and an explanation of why there is no output.

mod bottlenecks;
mod checkpoints;
mod commits;
mod ending;
mod findings;
mod records;
mod splits;
mod status;
mod trend;
mod watermarks;

use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

pub use self::checkpoints::CheckpointStatus;
pub use self::findings::{Finding, Level};
use self::splits::ProgressPoll;
pub use self::splits::SplitStatus;
pub use self::status::{NodeStatus, Status};
use wasmill_runtime::{Live, Outline};

use self::trend::Trend;

/// Watches one job. Its owner calls [`Monitor::tick`] at least once a second.
pub struct Monitor {
    live: Arc<Live>,
    trend: Mutex<Trend>,
    progress_poll: Mutex<ProgressPoll>,
}

impl Monitor {
    /// Fails unless the job has been made.
    pub fn new(live: Arc<Live>) -> Result<Self> {
        live.outline().context("the job has no pipeline yet")?;
        Ok(Self { live, trend: Mutex::default(), progress_poll: Mutex::default() })
    }

    /// The job.
    pub fn live(&self) -> &Live {
        &self.live
    }

    fn outline(&self) -> &Outline {
        self.live.outline().expect("`new` has checked it")
    }

    /// Notes the figures, for rates and charts. It asks no task, so it never waits.
    pub fn tick(&self) {
        self.trend.lock().note(self.outline());
    }

    /// The charts' points from after `since`, by the wall clock.
    pub fn history(&self, since: i64) -> serde_json::Value {
        self.trend.lock().since(since, self.outline())
    }
}
