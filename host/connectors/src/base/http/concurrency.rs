//! Limits the requests in flight, like TCP's congestion window. The limit doubles with each round of answers.
//! A failure halves it, unless it is one among many successes, and from then on it rises by one a round.

use std::time::Duration;

/// An answer that is as quick as this is no sign that requests queue in the server.
const QUICK: Duration = Duration::from_millis(250);
/// How long the requests that wait for immediate delivery should take, since a barrier waits for them.
const QUEUE_TIME: Duration = Duration::from_millis(250);
const MOST_ROUNDS: f64 = 32.0;
/// So many final answers make up for one failure.
const ANSWERS_FOR_A_FAILURE: u32 = 5;
/// More failures in a row than this are never excused.
const MOST_EXCUSED: u32 = 32;

/// How many requests a server is given at once.
pub struct ConcurrencyLimit {
    limit: f64,
    most: f64,
    /// Up to where the limit doubles.
    threshold: f64,
    /// What the last request took that had the server to itself.
    unloaded: Duration,
    /// A moving average of what requests take.
    latency: Duration,
    /// The recent answers that have not been set against a failure.
    credit: u32,
}

impl ConcurrencyLimit {
    /// One that starts at `first`, and never passes `most`.
    pub fn new(first: usize, most: usize) -> Self {
        Self {
            limit: first.min(most) as f64,
            most: most as f64,
            threshold: f64::INFINITY,
            unloaded: QUICK,
            latency: QUEUE_TIME,
            credit: 0,
        }
    }

    /// The limit as it is now.
    pub fn limit(&self) -> usize {
        self.limit as usize
    }

    /// How many requests, one after another, take about [`QUEUE_TIME`]. It is at least two, so that the next is
    /// at hand when one is answered.
    pub fn rounds(&self) -> usize {
        QUEUE_TIME.div_duration_f64(self.latency).clamp(2.0, MOST_ROUNDS) as usize
    }

    /// Notes a final answer. `in_flight` counts its own request.
    pub(super) fn note_answer(&mut self, took: Duration, was_alone: bool, in_flight: usize) {
        self.latency = (self.latency * 7 + took) / 8;
        self.credit = (self.credit + 1).min(MOST_EXCUSED * ANSWERS_FOR_A_FAILURE);
        if was_alone {
            self.unloaded = took;
        }
        if took > QUICK.max(2 * self.unloaded) {
            self.limit = (self.limit - 0.5).max(1.0);
        } else if in_flight >= self.limit() {
            let step = if self.limit < self.threshold { 1.0 } else { self.limit.recip() };
            self.limit = (self.limit + step).min(self.most);
        }
    }

    /// Whether a failure is rare enough to be no sign of an outage or of overload. Call it once for each.
    pub(super) fn excuses_failure(&mut self) -> bool {
        self.credit.checked_sub(ANSWERS_FOR_A_FAILURE).map(|left| self.credit = left).is_some()
    }

    pub(super) fn note_failure(&mut self) {
        self.limit = (self.limit / 2.0).max(1.0);
        self.threshold = self.limit.max(self.threshold.min(self.most) / 2.0);
    }
}
