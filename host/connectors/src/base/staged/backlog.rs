//! Limits a sink's staged records to `max_staged`, and to what its server can take in a few seconds.

use std::collections::VecDeque;
use std::ops::{AddAssign, SubAssign};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use wasmill_core::metrics::{BacklogPart, Gauge, Lap};
use wasmill_core::sink::{SinkContext, WriteAheadLog};

use super::Settings;

/// The sources pause when the server would need this long for what is staged.
const MOST_TIME: Duration = Duration::from_secs(4);
/// So many records may be staged however slow the server is, and before its speed is known.
const LEAST_RECORDS: u64 = 1000;

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub bytes: u64,
    pub records: u64,
}

impl Amount {
    fn undelivered(log: &WriteAheadLog) -> Self {
        Self { bytes: log.bytes(), records: log.end() - log.delivered }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.records += other.records;
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        self.bytes -= other.bytes;
        self.records -= other.records;
    }
}

/// How many records the server has taken lately, and how long it was at work on them.
#[derive(Default)]
struct Speed {
    records: f64,
    time: Duration,
}

impl Speed {
    fn note(&mut self, records: u64, time: Duration) {
        if self.time > MOST_TIME {
            self.records /= 2.0;
            self.time /= 2;
        }
        self.records += records as f64;
        self.time += time;
    }

    fn records_in(&self, time: Duration) -> u64 {
        if self.time.is_zero() { 0 } else { (self.records * time.div_duration_f64(self.time)) as u64 }
    }
}

#[derive(Default)]
struct State {
    undelivered: Amount,
    since_barrier: Amount,
    /// How many of those records the server has, out of their order.
    answered_ahead: u64,
    /// The ends that the log has had and that are not delivered yet, each with when it got there.
    due: VecDeque<(u64, Instant)>,
    /// It runs while the sources are paused.
    pause: Option<Lap>,
    /// Whether a checkpoint has been asked for since the log last grew.
    is_hurried: bool,
    log_end: u64,
    speed: Speed,
    /// The end of the last turn at delivering, if the server has been at work since.
    busy_since: Option<Instant>,
    /// When a writer first handed over records that are not in the log yet.
    barrier_at: Option<Instant>,
    /// How long that took the last time.
    checkpoint_time: Duration,
}

/// How much all the writers of a sink have staged in one attempt.
pub struct Backlog {
    cx: Arc<SinkContext>,
    most_bytes: u64,
    state: Mutex<State>,
    gauge: Arc<Gauge>,
    shown: BacklogPart,
}

impl Backlog {
    /// That of an attempt which starts with `restored`.
    pub fn new(cx: Arc<SinkContext>, settings: Settings, restored: &WriteAheadLog) -> Self {
        let state =
            State { undelivered: Amount::undelivered(restored), log_end: restored.end(), ..State::default() };
        let gauge = cx.metrics.gauge("staged_bytes");
        let shown = cx.metrics.backlog.join();
        shown.lock().records = restored.undelivered();
        Self { cx, most_bytes: settings.max_staged as u64, state: Mutex::new(state), gauge, shown }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *self.state.lock();
        change(state);
        self.gauge.set(state.undelivered.bytes as f64);
        // Records also wait for their checkpoint, and a slow one must not leave the server idle.
        let most_records =
            state.speed.records_in(MOST_TIME.max(4 * state.checkpoint_time)).max(LEAST_RECORDS);
        // At half, so that one half can be sent while the other fills.
        let Amount { bytes, records } = state.since_barrier;
        if (bytes > self.most_bytes / 2 || records > most_records / 2) && !state.is_hurried {
            state.is_hurried = true;
            self.cx.job.hurry();
        }
        let is_full = state.undelivered.bytes >= self.most_bytes || state.undelivered.records >= most_records;
        if state.pause.is_some() != is_full {
            state.pause = is_full.then(|| self.cx.metrics.pausing.start());
            self.cx.job.pause_sources(is_full);
        }
        let mut shown = self.shown.lock();
        shown.records = state.undelivered.records - state.answered_ahead;
        shown.due_since = state.due.front().map(|&(_, since)| since);
        shown.is_full = state.undelivered.bytes >= self.most_bytes;
    }

    pub(super) fn note_staged(&self, added: Amount) {
        self.change(|state| {
            state.undelivered += added;
            state.since_barrier += added;
        });
    }

    pub(super) fn note_barrier(&self, prepared: Amount) {
        self.change(|state| {
            state.since_barrier -= prepared;
            state.barrier_at = state.barrier_at.or((prepared.records > 0).then(Instant::now));
        });
    }

    /// Takes a turn at [delivering](wasmill_core::sink::SinkFactory::deliver), and notes how far it gets.
    pub fn track(
        &self,
        log: &mut WriteAheadLog,
        deliver: impl FnOnce(&mut WriteAheadLog) -> Result<Option<Duration>>,
    ) -> Result<Option<Duration>> {
        self.change(|state| {
            if state.due.back().map_or(log.delivered, |&(end, _)| end) < log.end() {
                state.due.push_back((log.end(), Instant::now()));
            }
            if std::mem::replace(&mut state.log_end, log.end()) < log.end() {
                state.is_hurried = false;
                state.checkpoint_time =
                    state.barrier_at.take().map_or(state.checkpoint_time, |at| at.elapsed());
            }
        });
        let mut sent = Amount::undelivered(log);
        let started = Instant::now();
        let wait = deliver(log)?;
        sent -= Amount::undelivered(log);
        self.change(|state| {
            state.undelivered -= sent;
            state.answered_ahead = log.end() - log.delivered - log.undelivered();
            state.due.drain(..state.due.partition_point(|&(end, _)| end <= log.delivered));
            let since = state.busy_since.take().unwrap_or(started);
            // An outage says nothing of the server's speed.
            if wait.is_none_or(|wait| wait.is_zero()) {
                state.speed.note(sent.records, since.elapsed());
                state.busy_since = wait.map(|_| Instant::now());
            }
        });
        Ok(wait)
    }
}
