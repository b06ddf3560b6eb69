//! Lays out the events of one call as the host does: records, with the timers that are due among them.

use std::collections::{BTreeSet, VecDeque};

use super::Record;
use crate::error::Result;
use crate::time::{NO_TIME, Timer, Timestamp};
use crate::wire::{Event, kind};

/// How often a key's timers may fire without moving on in time.
const MOST_REPEATS: u32 = 1000;

/// The earliest time that a record can have: the start of the year 1.
const EARLIEST_TIME: Timestamp = -62_135_596_800_000;

/// A timer, and the JSON text of its key.
pub(super) type KeyedTimer = (Timer, String);

/// A record or timer of a call.
pub(super) struct Step {
    /// As the operator is told it, but for its places in the call's buffers.
    pub event: Event,
    pub key: Option<String>,
    pub value: Vec<u8>,
    /// Whether it is a timer that the end of input fires. Such a timer can set no other.
    pub is_ending: bool,
    /// The true watermark, which a timer that was set late is behind.
    reached: Timestamp,
}

impl Step {
    fn of_record(record: &Record) -> Self {
        let Record { value, key, time, watermark, kind, right } = record.clone();
        let is_broadcast = kind == kind::BROADCAST;
        let input = (right && !is_broadcast).into();
        let event = Event { time, watermark, kind, input, ..Event::default() };
        Self { event, key: key.filter(|_| !is_broadcast), value, is_ending: false, reached: watermark }
    }

    fn of_timer((timer, key): &KeyedTimer, reached: Timestamp, is_ending: bool) -> Self {
        let (kind, watermark, reached) = match *timer {
            Timer::Event(time) => (kind::EVENT_TIMER, time, reached.max(time.saturating_sub(1))),
            Timer::Processing(_) => (kind::PROCESSING_TIMER, reached, reached),
        };
        let event = Event { time: timer.time(), watermark, kind, ..Event::default() };
        Self { event, key: Some(key.clone()), value: Vec::new(), is_ending, reached }
    }

    pub fn timer(&self) -> Option<KeyedTimer> {
        self.event.timer().zip(self.key.clone())
    }

    /// The watermark by which what it reads has expired.
    pub fn reads_at(&self) -> Timestamp {
        self.reached.max(self.event.watermark)
    }

    /// The event time from which the expiry of what it writes is counted.
    pub fn writes_at(&self) -> Timestamp {
        match self.event.kind {
            kind::PROCESSING_TIMER => self.reached.saturating_add(1).max(EARLIEST_TIME),
            _ => self.reached.max(self.event.time),
        }
    }
}

/// What remains to be handled.
pub(super) struct Pending {
    records: VecDeque<Record>,
    /// The watermark now, and after the last record.
    reached: Timestamp,
    until: Timestamp,
    /// The timers that have fired since the last record or another key's timer.
    streak: Option<Streak>,
}

/// Timers of one key that have fired in a row.
struct Streak {
    key: String,
    /// The latest time of each clock.
    latest: [Timestamp; 2],
    /// How many timers in a row were no later than that.
    repeats: u32,
}

impl Streak {
    fn clock(timer: Timer) -> usize {
        matches!(timer, Timer::Processing(_)).into()
    }

    fn is_repeat(&self, (timer, key): &KeyedTimer) -> bool {
        *key == self.key && timer.time() <= self.latest[Self::clock(*timer)]
    }

    /// What `earlier` becomes when a timer fires.
    fn after(earlier: Option<Self>, fired: KeyedTimer) -> Self {
        let mut latest = match earlier {
            Some(streak) if streak.is_repeat(&fired) => {
                return Self { repeats: streak.repeats + 1, ..streak };
            }
            Some(streak) if streak.key == fired.1 => streak.latest,
            _ => [NO_TIME; 2],
        };
        let (timer, key) = fired;
        latest[Self::clock(timer)] = timer.time();
        Self { key, latest, repeats: 0 }
    }
}

impl Pending {
    /// The records' watermarks must rise from `reached` to at most `until`.
    pub fn new(records: VecDeque<Record>, reached: Timestamp, until: Timestamp) -> Self {
        Self { records, reached, until, streak: None }
    }

    /// Up to `most` steps, and none only if nothing remains.
    pub fn plan(&self, timers: &BTreeSet<KeyedTimer>, now: Timestamp, most: usize) -> Vec<Step> {
        let first_processing = (Timer::Processing(Timestamp::MIN), String::new());
        let mut event_timers = timers.range(..&first_processing).peekable();
        let mut processing_timers = timers.range(&first_processing..).peekable();
        let mut records = self.records.iter().peekable();
        let mut steps = Vec::<Step>::new();
        while steps.len() < most && !steps.last().is_some_and(|last| last.is_ending) {
            let reached = steps.last().map_or(self.reached, |last| last.reached);
            let until = records.peek().map_or(self.until, |record| record.watermark);
            let is_ending = until == Timestamp::MAX;
            let due = processing_timers
                .next_if(|(timer, _)| is_ending || timer.time() <= now)
                .or_else(|| event_timers.next_if(|(timer, _)| timer.time() <= until));
            steps.push(match due {
                Some(_) if is_ending && !steps.is_empty() => break,
                Some(timer) => Step::of_timer(timer, reached, is_ending),
                None if let Some(record) = records.next() => Step::of_record(record),
                None => break,
            });
        }
        steps
    }

    /// Refuses a timer of a key whose timers keep setting ones that are due, which would never end.
    pub fn check(&self, step: &Step) -> Result {
        match (&self.streak, step.timer()) {
            (Some(streak), Some(timer)) if streak.repeats >= MOST_REPEATS && streak.is_repeat(&timer) => {
                Err(format!(
                    "the key's timers have set a timer that was already due {MOST_REPEATS} times in a row"
                )
                .into())
            }
            _ => Ok(()),
        }
    }

    /// Goes past a step that was handled or was bad.
    pub fn pass(&mut self, step: &Step) {
        self.reached = step.reached;
        let earlier = self.streak.take();
        match step.timer() {
            Some(timer) => self.streak = Some(Streak::after(earlier, timer)),
            None => _ = self.records.pop_front(),
        }
    }
}
