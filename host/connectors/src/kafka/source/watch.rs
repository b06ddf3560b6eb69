//! Polls the Kafka cluster for new partitions, the source's lag, and whether the brokers are reachable.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use rdkafka::Offset;
use tracing::info;
use wasmill_core::metrics::Gauge;
use wasmill_core::warn;
use wasmill_kafka::client::Consumer;

use super::Spec;
use super::offsets::{self, Offsets, PartitionId};
use super::worker::Worker;

pub(super) const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Progress {
    ends: Offsets,
    positions: Offsets,
    lag: i64,
    gauge: Arc<Gauge>,
}

impl Progress {
    fn lag_of(&self, id: &PartitionId) -> i64 {
        self.ends.get(id).zip(self.positions.get(id)).map_or(0, |(end, next)| (end - next).max(0))
    }

    fn change<T>(&mut self, id: &PartitionId, change: impl FnOnce(&mut Self) -> T) {
        self.lag -= self.lag_of(id);
        change(self);
        self.lag += self.lag_of(id);
        self.gauge.set(self.lag as f64);
    }
}

/// What is known of the cluster, for the splits.
#[derive(Default)]
pub(super) struct View {
    progress: Mutex<Progress>,
    is_away: AtomicBool,
}

impl View {
    pub fn is_away(&self) -> bool {
        self.is_away.load(Relaxed)
    }

    pub fn note_position(&self, id: &PartitionId, next: i64) {
        self.progress.lock().change(id, |progress| progress.positions.insert(id.clone(), next));
    }

    /// Leaves a partition that is no longer read out of the lag.
    pub fn forget(&self, id: &PartitionId) {
        self.progress.lock().change(id, |progress| progress.positions.remove(id));
    }

    /// Every partition that was ever seen.
    pub fn partitions(&self) -> Vec<PartitionId> {
        self.progress.lock().ends.keys().cloned().collect()
    }

    /// Keeps the lag in `gauge` from now on.
    pub fn report_lag(&self, gauge: Arc<Gauge>) {
        self.progress.lock().gauge = gauge;
    }

    /// Starts from these `ends`, and keeps itself up to date until the worker is dropped.
    pub fn watch(
        self: Arc<Self>,
        spec: Arc<Spec>,
        probe: Arc<Consumer>,
        ends: Offsets,
    ) -> Result<Worker<()>> {
        self.progress.lock().ends = ends;
        Worker::spawn("kafka-watch", move |inbox| {
            while inbox.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                self.look(&spec, &probe);
            }
        })
    }

    fn look(&self, spec: &Spec, probe: &Consumer) {
        let name = &spec.name;
        let brokers = &spec.brokers.addresses;
        let partitions = offsets::partitions(spec, probe);
        match (&partitions, self.is_away.swap(partitions.is_err(), Relaxed)) {
            (Ok(_), true) => info!("source `{name}`: Kafka at {brokers} is back"),
            (Err(_), false) => partitions.err().into_iter().for_each(|failure| {
                let error = failure.into_error();
                warn!("source `{name}` cannot read from Kafka at {brokers}, and keeps trying: {error:#}");
            }),
            (Err(_), true) => {}
            (Ok(partitions), false) => {
                // One partition with no leader must not keep the new ones from being found.
                let ends = offsets::look_up(probe, partitions, Offset::End).unwrap_or_default();
                let mut progress = self.progress.lock();
                for id in partitions {
                    let end = ends.get(id).or(progress.ends.get(id)).copied().unwrap_or(0);
                    progress.change(id, |progress| progress.ends.insert(id.clone(), end));
                }
            }
        }
    }
}
