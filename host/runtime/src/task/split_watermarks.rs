//! The per-split watermarks of one `time` setting. The setting is the source's, or that of an operator which
//! is chained to the source.

use std::sync::Arc;
use std::time::Duration;

use wasmill_core::checkpoint::{SplitState, SplitStatus, StoredTime};
use wasmill_core::message::excerpt;
use wasmill_core::source::Remaining;
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp};
use wasmill_core::warn;
use wasmill_core::watermark::{Disorder, InputTime, Minimum, Stamping, TimeSpec};

use super::Moment;
use super::source_coordination::SourceWatermarks;

/// How long a split holds the others back before the user is told.
const HOLD_UP_WARNING: Duration = Duration::from_secs(2);

/// A node whose `time` keeps a watermark for each split of a source.
pub struct TimedNode {
    /// Its place in the plan.
    pub node: usize,
    /// Its name.
    pub name: String,
    /// Whether it is the source itself.
    pub is_source: bool,
    /// Its `time`.
    pub spec: TimeSpec,
    /// The nodes whose watermarks meet its own in some operator, itself included.
    pub peers: Vec<usize>,
    /// Whether a split's watermark waits for a first pass, or else for the split's end.
    pub waits: bool,
    /// Whether a split ends once its watermark is at the end of the node's range.
    pub ends_splits: bool,
}

#[derive(Default)]
struct SplitTime {
    input: InputTime,
    /// Since when the split has run dry and given the node no record. Only reads count, so a split that is not
    /// read because of backpressure or alignment never turns idle.
    silent_since: Option<Duration>,
    is_idle: bool,
    was_warned_of: bool,
}

pub(super) struct SplitWatermarks {
    pub of: Arc<TimedNode>,
    source_watermarks: Arc<SourceWatermarks>,
    task_slot: usize,
    /// By the split's slot in its task, as are the minimum's inputs.
    splits: Vec<SplitTime>,
    minimum: Minimum,
    /// While the task has no split at all: since when, and whether the user was told.
    vacant: Option<(Duration, bool)>,
}

impl SplitWatermarks {
    pub fn new(of: Arc<TimedNode>, source_watermarks: Arc<SourceWatermarks>) -> Self {
        let task_slot = source_watermarks.join(of.node);
        Self {
            of,
            source_watermarks,
            task_slot,
            splits: Vec::new(),
            minimum: Minimum::new(NO_TIME),
            vacant: None,
        }
    }

    pub fn add(&mut self, slot: usize, state: &SplitState) {
        let mut input = InputTime::default();
        if let Some(stored) = state.times.iter().find(|stored| stored.node == self.of.name) {
            input.generator = stored.generator;
            input.local_times = stored.local_times;
        }
        if self.of.is_source {
            input.generator = state.generator;
        }
        let has_ended = state.status == SplitStatus::Ended;
        if self.of.waits && !has_ended {
            input.disorder = Disorder::unknown();
        }
        self.minimum.reset(slot);
        self.minimum.set(slot, input.watermark(), false);
        if has_ended {
            self.minimum.set(slot, END_OF_TIME, false);
        }
        self.splits.resize_with(self.splits.len().max(slot + 1), SplitTime::default);
        self.splits[slot] = SplitTime { input, ..SplitTime::default() };
        self.vacant = None;
    }

    /// Takes a split out of the minimum. One that `may_go_on` in a later run keeps time from ending.
    pub fn close(&mut self, slot: usize, may_go_on: bool) {
        let split = &mut self.splits[slot];
        split.input.disorder = Disorder::default();
        split.silent_since = None;
        self.minimum.set(slot, split.input.watermark(), true);
        if !may_go_on {
            self.minimum.set(slot, END_OF_TIME, false);
        }
    }

    /// Adds the split's event time to what a checkpoint holds of it.
    pub fn store(&self, slot: usize, state: &mut SplitState) {
        let InputTime { generator, local_times, .. } = self.splits[slot].input;
        if self.of.is_source {
            state.generator = generator;
        }
        state.times.push(StoredTime { node: self.of.name.clone(), generator, local_times });
    }

    pub fn input(&self, slot: usize) -> &InputTime {
        &self.splits[slot].input
    }

    pub fn set_disorder(&mut self, slot: usize, disorder: Disorder) {
        self.splits[slot].input.disorder = disorder;
        self.update(slot);
    }

    pub fn is_idle(&self, slot: usize) -> bool {
        self.splits[slot].is_idle
    }

    fn update(&mut self, slot: usize) {
        let split = &self.splits[slot];
        self.minimum.set(slot, split.input.watermark(), split.is_idle);
    }

    /// Sets the node's stamping for a round with the rows of the split in `slot`, or with none.
    pub fn lend(&mut self, slot: Option<usize>, stamping: &mut Stamping, is_idle: bool) {
        stamping.floor = self.minimum.advance_short_of_end();
        stamping.ceiling = slot.map_or(NO_TIME, |slot| self.minimum.ceiling_for(slot));
        stamping.input = slot.map(|slot| std::mem::take(&mut self.splits[slot].input)).unwrap_or_default();
        stamping.has_stamped = false;
        stamping.splits_are_idle = Some(is_idle);
    }

    /// Takes the split's event time back after its round, in which a read gave `rows` and left `remaining`.
    pub fn take_back(
        &mut self,
        slot: usize,
        stamping: &mut Stamping,
        (rows, remaining): (usize, Remaining),
        elapsed: Duration,
    ) {
        stamping.floor = stamping.watermark();
        let split = &mut self.splits[slot];
        split.input = std::mem::take(&mut stamping.input);
        split.input.disorder.pass(rows);
        if stamping.has_stamped || matches!(remaining, Remaining::Delayed(_)) {
            split.silent_since = None;
            split.is_idle = false;
        }
        // The rows have met watermarks up to here, so that must count even if the split now turns idle.
        self.update(slot);
        self.minimum.advance_short_of_end();
        let split = &mut self.splits[slot];
        if let Remaining::Later(_) = remaining {
            let since = *split.silent_since.get_or_insert(elapsed);
            if self.of.spec.idle_timeout.is_some_and(|timeout| elapsed >= since + timeout) {
                split.is_idle = true;
                split.input.generator.catch_up();
                self.update(slot);
            }
        }
    }

    /// Whether the split in `slot` is to end, since it has reached `time.end`.
    pub fn is_past_end(&self, slot: usize) -> bool {
        self.of.ends_splits && self.of.spec.range.is_over_at(self.splits[slot].input.watermark())
    }

    /// Whether the whole source has reached `time.end`, so that neither idle splits nor new ones are waited for.
    /// While it has not, a change in another task calls `waker`.
    pub fn is_source_past_end(&self, waker: &std::task::Waker) -> bool {
        let (node, range) = (&[self.of.node], self.of.spec.range);
        self.of.ends_splits && self.minimum.slowest().is_none() && {
            let slowest = self.source_watermarks.slowest(node, Some((self.task_slot, waker)));
            range.is_over_at(slowest.unwrap_or_else(|| self.source_watermarks.fastest(node)))
        }
    }

    /// Whether every split that has not ended is idle, and there is one.
    pub fn are_all_idle(&self) -> bool {
        self.minimum.is_idle()
    }

    /// Whether a task that has no split is idle. Until then it holds the watermark back as an empty split would.
    pub fn is_idle_without_splits(&mut self, elapsed: Duration) -> bool {
        let (since, was_warned_of) = self.vacant.get_or_insert((elapsed, false));
        if let Some(timeout) = self.of.spec.idle_timeout {
            return elapsed >= *since + timeout;
        }
        let holds_others = self.source_watermarks.fastest(&self.of.peers) > self.minimum.highest();
        if holds_others && elapsed >= *since + HOLD_UP_WARNING && !std::mem::replace(was_warned_of, true) {
            self.warn_of_hold_up("it has nothing to read");
        }
        false
    }

    /// Tells the other source tasks where it is. One that is not `reading` holds none of them back.
    pub fn report(&self, is_reading: bool) {
        let slowest = self.minimum.slowest().filter(|_| is_reading);
        self.source_watermarks.report(self.task_slot, slowest, self.minimum.highest());
    }

    /// The highest watermark at which a split may be read under `max_drift`. A change of it calls `waker`.
    pub fn drift_limit(&self, waker: &std::task::Waker) -> Option<Timestamp> {
        let drift = self.of.spec.max_drift?;
        Some(
            self.source_watermarks
                .slowest(&self.of.peers, Some((self.task_slot, waker)))?
                .saturating_add(drift.0),
        )
    }

    /// Does what depends on the clocks for one split.
    pub fn tick(&mut self, slot: usize, name: &str, at: Moment) -> Ticked {
        let spec = &self.of.spec;
        let split = &mut self.splits[slot];
        let follows_clock = spec.follow_clock
            && split.is_idle
            && self.source_watermarks.slowest(&[self.of.node], None).is_none();
        let next_tick = match follows_clock {
            true => Some(split.input.generator.follow_clock(spec, at.now)),
            false => split.input.generator.tick(spec, at.now),
        };
        let mut ticked = Ticked { again: next_tick.map(|tick| at.until(tick)), read_again: None };
        if let Some(silent_for) = split.silent_since.map(|since| at.elapsed - since) {
            let wait = match spec.idle_timeout {
                // Only a read can find a split still empty.
                Some(timeout) if !split.is_idle => {
                    ticked.read_again = Some(timeout.saturating_sub(silent_for));
                    None
                }
                // Another task may be the last to turn idle.
                Some(timeout) => spec.follow_clock.then_some(timeout),
                None if split.was_warned_of || spec.field.is_none() || self.of.peers.is_empty() => None,
                None if silent_for < HOLD_UP_WARNING => Some(HOLD_UP_WARNING - silent_for),
                // Thousands of files may be quiet, and only the one furthest behind is waited for.
                None if self.minimum.slowest_input() == Some(slot)
                    && self.source_watermarks.fastest(&self.of.peers) > split.input.watermark() =>
                {
                    split.was_warned_of = true;
                    self.warn_of_hold_up(&format!("{} has no new records", excerpt(name.as_bytes())));
                    None
                }
                None => Some(HOLD_UP_WARNING),
            };
            ticked.again = ticked.again.into_iter().chain(wait).min();
        }
        self.update(slot);
        ticked
    }

    fn warn_of_hold_up(&self, cause: &str) {
        let role = if self.of.is_source { "source" } else { "operator" };
        let name = &self.of.name;
        warn!(
            "{role} `{name}` holds the watermark back: {cause}, so windows and timers wait for it. To go on without \
             it, set `{role}s.{name}.time.idle_timeout`"
        );
    }
}

/// What a split needs of the clocks.
pub(super) struct Ticked {
    /// How soon to call [`SplitWatermarks::tick`] again.
    pub again: Option<Duration>,
    /// How soon it turns idle, if a read then finds it empty.
    pub read_again: Option<Duration>,
}
