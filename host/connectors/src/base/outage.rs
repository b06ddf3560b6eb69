//! Back-off while a server is away, and what the user is told of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tracing::info;
use wasmill_core::message::excerpt;
use wasmill_core::metrics::BacklogPart;
use wasmill_core::retry::Backoff;
use wasmill_core::sink::SinkContext;
use wasmill_core::warn;

/// How soon a wait notices that it has been cancelled.
const CANCEL_TIME: Duration = Duration::from_millis(100);

/// Counts one connection's failures in a row.
pub struct Outage {
    node: String,
    server: String,
    cx: Arc<SinkContext>,
    backoff: Backoff,
    shown: BacklogPart,
}

impl Outage {
    /// Messages call the node a `role`, such as "sink", and name the other end `server`.
    pub fn new(role: &str, cx: Arc<SinkContext>, server: String) -> Self {
        let shown = cx.metrics.backlog.join();
        Self { shown, node: format!("{role} `{}`", cx.name), server, cx, backoff: Backoff::default() }
    }

    /// Notes that the server is there.
    pub fn note_answer(&mut self) {
        if self.backoff.failures() > 0 {
            info!("{}: {} is back", self.node, self.server);
            self.shown.lock().outage = None;
        }
        self.backoff.reset();
    }

    /// Notes that the server is away, and returns how long to leave it.
    pub fn back_off(&mut self, error: &anyhow::Error) -> Duration {
        let wait = self.backoff.next_wait();
        let attempt = self.backoff.failures();
        self.cx.metrics.counter("retries").add(1);
        let cause = excerpt(format!("{error:#}").as_bytes());
        let Self { node, server, shown, .. } = self;
        let since = shown.lock().outage.as_ref().map_or_else(Instant::now, |(since, _)| *since);
        shown.lock().outage = Some((since, format!("{server}: {cause}")));
        if attempt.is_power_of_two() {
            warn!("{node} cannot reach {server}, and keeps trying (attempt {attempt}): {cause}");
        }
        wait
    }

    /// Sleeps through the back-off after `error`, or until `is_cancelled`. Fails at once if the job is ending.
    pub fn wait_out(&mut self, error: anyhow::Error, is_cancelled: impl Fn() -> bool) -> Result<()> {
        let end = Instant::now() + self.back_off(&error);
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !is_cancelled()) {
            if !self.cx.job.wait(left.min(CANCEL_TIME)) {
                return Err(error).context(self.ending());
            }
        }
        Ok(())
    }

    /// Why a job fails that is stopped during the outage.
    pub fn ending(&self) -> String {
        let server = &self.server;
        format!("the job ends while {server} is away, so the next run resumes from the last checkpoint")
    }
}
