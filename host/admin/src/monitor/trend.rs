//! The last few minutes of each node's metrics.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp};
use wasmill_runtime::Outline;

/// A little under a second, so that a caller who comes every second is never early.
const SPACING: Duration = Duration::from_millis(900);
const KEPT_POINTS: usize = 600;
/// Rates are taken over this many points.
const RATE_POINTS: usize = 3;

/// One node's totals at one moment.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub records_in: u64,
    pub records_out: u64,
    pub busy: Duration,
    pub blocked: Duration,
    pub pausing: Duration,
    pub instances: usize,
    /// That of its slowest instance.
    pub watermark: Option<Timestamp>,
    /// Whether an instance has had none so far.
    pub lacks_watermark: bool,
}

/// One node's rates between two moments.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    /// Records a second.
    pub records_in: f64,
    pub records_out: f64,
    /// Shares of its instances' time.
    pub busy: f64,
    pub blocked: f64,
    /// The share of the time for which it paused the sources.
    pub pausing: f64,
}

pub struct Point {
    pub now: Timestamp,
    pub elapsed: Duration,
    pub nodes: Vec<Totals>,
}

#[derive(Default)]
pub struct Trend(VecDeque<Point>);

/// `time`, unless it stands for before the start or after the end.
pub fn finite(time: Timestamp) -> Option<Timestamp> {
    (time > NO_TIME && time < END_OF_TIME - 1).then_some(time)
}

impl Totals {
    fn of(metrics: &NodeMetrics) -> Self {
        let watermarks = metrics.watermarks.all();
        Self {
            records_in: metrics.records_in.get(),
            records_out: metrics.records_out.get(),
            busy: metrics.busy.total(),
            blocked: metrics.blocked.total(),
            pausing: metrics.pausing.total(),
            instances: watermarks.len(),
            lacks_watermark: watermarks.contains(&NO_TIME),
            watermark: watermarks.into_iter().min().and_then(finite),
        }
    }
}

impl Point {
    pub fn take(outline: &Outline) -> Self {
        let nodes = outline.metrics.iter().map(|metrics| Totals::of(metrics)).collect();
        Self { now: outline.clock.now(), elapsed: outline.clock.elapsed(), nodes }
    }

    fn rates_since(&self, earlier: &Self, node: usize) -> Rates {
        let now = self.nodes[node];
        let then = earlier.nodes[node];
        let seconds = self.elapsed.saturating_sub(earlier.elapsed).as_secs_f64().max(0.001);
        let rate = |now: u64, then| now.saturating_sub(then) as f64 / seconds;
        let share = |time: Duration, then| {
            (time.saturating_sub(then).as_secs_f64() / seconds / now.instances.max(1) as f64).min(1.0)
        };
        Rates {
            records_in: rate(now.records_in, then.records_in),
            records_out: rate(now.records_out, then.records_out),
            busy: share(now.busy, then.busy),
            blocked: share(now.blocked, then.blocked),
            pausing: now.pausing.saturating_sub(then.pausing).as_secs_f64() / seconds,
        }
    }
}

impl Trend {
    pub fn note(&mut self, outline: &Outline) {
        if self.0.back().is_none_or(|last| outline.clock.elapsed() >= last.elapsed + SPACING) {
            self.0.drain(..self.0.len().saturating_sub(KEPT_POINTS - 1));
            self.0.push_back(Point::take(outline));
        }
    }

    /// Each node's rates over the few seconds up to `now`.
    pub fn node_rates(&self, now: &Point) -> Vec<Rates> {
        let earlier = self.0.get(self.0.len().saturating_sub(RATE_POINTS)).unwrap_or(now);
        (0..now.nodes.len()).map(|node| now.rates_since(earlier, node)).collect()
    }

    pub fn since(&self, since: Timestamp, outline: &Outline) -> Value {
        let pairs = || self.0.iter().zip(self.0.iter().skip(1)).filter(|(_, point)| point.now > since);
        let series = |&node: &usize| {
            let node_rates = || pairs().map(|(earlier, point)| point.rates_since(earlier, node));
            let lag =
                |(_, point): (_, &Point)| point.nodes[node].watermark.map(|watermark| point.now - watermark);
            json!({
                "name": outline.plan.nodes[node].name,
                "rate_in": node_rates().map(|rates| rates.records_in as f32).collect::<Vec<_>>(),
                "rate_out": node_rates().map(|rates| rates.records_out as f32).collect::<Vec<_>>(),
                "watermark_lag_ms": pairs().map(lag).collect::<Vec<_>>(),
            })
        };
        json!({
            "times": pairs().map(|(_, point)| point.now).collect::<Vec<_>>(),
            "nodes": outline.plan.order.iter().map(series).collect::<Vec<_>>(),
        })
    }
}
