//! Back-off while a server is away, and what the user is told of it.

use std::sync::Arc;
use std::time::Duration;

use crate::log;
use crate::metrics::NodeMetrics;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Counts one connection's failures in a row.
pub struct Outage {
    node: String,
    server: String,
    metrics: Arc<NodeMetrics>,
    failures: u32,
}

impl Outage {
    /// `node` and `server` name the two ends in messages.
    pub fn new(node: String, server: String, metrics: Arc<NodeMetrics>) -> Self {
        Self { node, server, metrics, failures: 0 }
    }

    /// Notes that the server is there.
    pub fn note_answer(&mut self) {
        if std::mem::take(&mut self.failures) > 0 {
            log::info(format_args!("{}: {} is back", self.node, self.server));
        }
    }

    /// Notes that the server is away, and returns how long to leave it.
    pub fn back_off(&mut self, error: &anyhow::Error) -> Duration {
        let wait = FIRST_WAIT.saturating_mul(1 << self.failures.min(16)).min(LONGEST_WAIT);
        self.failures += 1;
        self.metrics.counter("retries").add(1);
        if self.failures.is_power_of_two() {
            log::warn(format_args!(
                "{} cannot reach {}, and keeps trying (attempt {}): {}",
                self.node,
                self.server,
                self.failures,
                log::excerpt(format!("{error:#}").as_bytes())
            ));
        }
        wait
    }
}
