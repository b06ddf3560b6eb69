//! Back-off while a server is away, and what the user is told of it.

use std::sync::Arc;
use std::time::Duration;

use tracing::info;
use wasmill_core::message::excerpt;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::warn;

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
            info!("{}: {} is back", self.node, self.server);
        }
    }

    /// Notes that the server is away, and returns how long to leave it.
    pub fn back_off(&mut self, error: &anyhow::Error) -> Duration {
        let wait = FIRST_WAIT.saturating_mul(1 << self.failures.min(16)).min(LONGEST_WAIT);
        self.failures += 1;
        self.metrics.counter("retries").add(1);
        if self.failures.is_power_of_two() {
            warn!(
                "{} cannot reach {}, and keeps trying (attempt {}): {}",
                self.node,
                self.server,
                self.failures,
                excerpt(format!("{error:#}").as_bytes())
            );
        }
        wait
    }
}
