//! Sends requests in the background: many at once, in order for each key, and each until its answer is final.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Runtime;
use wasmill_core::net;
use wasmill_core::retry::Failure;
use wasmill_core::sink::SinkContext;

use super::answer::Answer;
use super::concurrency::ConcurrencyLimit;
use super::endpoint::Endpoint;
use super::queue::Queue;
use super::request::Request;
use crate::base::link::Server;
use crate::base::outage::Outage;
use crate::base::staged::Settings;

/// A server counts as away once requests have failed for this long.
const AWAY_AFTER: Duration = Duration::from_secs(1);
/// For how many times the `timeout` the server may be at work on a request of an earlier attempt.
const CONFLICT_TIMEOUTS: u32 = 6;
const LEAST_CONFLICT_TIME: Duration = Duration::from_secs(10);

pub struct Setup {
    pub endpoint: Arc<Endpoint>,
    pub settings: Settings,
    pub max_in_flight: usize,
    pub cx: Arc<SinkContext>,
    /// Whether the requests are a log's. Their [`FinalAnswer`]s are then kept, and a refused batch waits for
    /// the owner to halve it.
    pub is_logged: bool,
}

/// The final answer to a request.
pub enum FinalAnswer {
    /// It was accepted, or its one record is skipped.
    Done,
    Refused,
}

/// What the dispatcher's owner can see while it waits.
pub struct State {
    pub queue: Queue,
    pub final_answers: Vec<(Range<u64>, FinalAnswer)>,
    pub in_flight: usize,
    /// Why the job must fail. Nothing is sent from then on.
    pub failure: Option<String>,
    is_closed: bool,
    concurrency: ConcurrencyLimit,
    outage: Outage,
    /// The requests that have failed and have no final answer yet, and since when there have been any.
    failing: BTreeSet<u64>,
    failing_since: Instant,
    /// Requests that were sent before the last back-off fail for its cause, and do not lengthen it.
    backed_off_at: Option<Instant>,
    resting_until: Instant,
    first_conflict_at: Option<Instant>,
    wakers: Vec<Waker>,
}

impl State {
    pub fn is_away(&self) -> bool {
        !self.failing.is_empty() && self.failing_since.elapsed() >= AWAY_AFTER
    }

    /// Whether the server would get through the queue in a fraction of a second.
    fn has_room(&self, most_bytes: usize) -> bool {
        let rounds = self.concurrency.rounds();
        self.queue.len() < self.concurrency.limit() * rounds
            && self.queue.longest_key() < rounds
            && self.queue.bytes() < most_bytes
    }
}

struct Shared {
    setup: Setup,
    runtime: &'static Runtime,
    state: Mutex<State>,
    changed: Condvar,
}

/// It starts no request once it is dropped.
pub struct Dispatcher(Arc<Shared>);

impl Dispatcher {
    pub fn new(setup: Setup) -> Result<Self> {
        let state = State {
            queue: Queue::default(),
            final_answers: Vec::new(),
            in_flight: 0,
            failure: None,
            is_closed: false,
            concurrency: ConcurrencyLimit::new(setup.max_in_flight),
            outage: Outage::new("sink", setup.cx.clone(), setup.endpoint.describe()),
            failing: BTreeSet::new(),
            failing_since: Instant::now(),
            backed_off_at: None,
            resting_until: Instant::now(),
            first_conflict_at: None,
            wakers: Vec::new(),
        };
        let runtime = net::runtime()?;
        Ok(Self(Arc::new(Shared { setup, runtime, state: Mutex::new(state), changed: Condvar::new() })))
    }

    /// Reads or changes the state, and then sends what can be sent.
    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.0.state.lock();
        let result = change(state);
        self.0.send_ready(state);
        result
    }

    /// Waits until `condition` holds, or for `time`, and returns whether it holds.
    pub fn wait_until(&self, time: Duration, condition: impl Fn(&State) -> bool) -> bool {
        let mut state = self.0.state.lock();
        self.0.changed.wait_while_for(&mut state, |state| !condition(state), time);
        condition(&state)
    }

    /// Starts no more requests.
    pub fn close(&self) {
        self.0.state.lock().is_closed = true;
    }

    /// Whether more requests should be added. `waker` is called when that may have changed.
    pub fn has_room(&self, waker: &Waker) -> bool {
        let state = &mut *self.0.state.lock();
        if !state.wakers.iter().any(|known| known.will_wake(waker)) {
            state.wakers.push(waker.clone());
        }
        state.has_room(self.0.setup.settings.max_staged)
    }

    /// Fails if the queue will never be empty, or if the job is ending and would have to wait out an outage.
    pub fn check(&self) -> Result<()> {
        let state = self.0.state.lock();
        if let Some(failure) = &state.failure {
            bail!("{failure}");
        }
        ensure!(!state.is_away() || self.0.setup.cx.job.wait(Duration::ZERO), state.outage.ending());
        Ok(())
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn send_ready(self: &Arc<Self>, state: &mut State) {
        if state.is_closed || state.failure.is_some() || Instant::now() < state.resting_until {
            return;
        }
        while state.in_flight < state.concurrency.limit()
            && let Some(id) = state.queue.take()
        {
            let was_alone = state.in_flight == 0;
            state.in_flight += 1;
            let request = state.queue.get(id);
            let body = request.body();
            let key = request.idempotency_key();
            self.runtime.spawn(self.clone().exchange(id, body, key, was_alone));
        }
    }

    async fn exchange(self: Arc<Self>, id: u64, body: Vec<u8>, key: String, was_alone: bool) {
        let sent_at = Instant::now();
        let answer = self.setup.endpoint.post(body, key).await;
        let state = &mut *self.state.lock();
        let pause = answer.pause;
        let has_failed = match self.classify(state, id, answer) {
            Err(Failure::Away(error)) => {
                self.retry(state, id, &error, sent_at, pause);
                true
            }
            outcome => {
                state.concurrency.note_answer(sent_at.elapsed(), was_alone, state.in_flight);
                if state.failing.remove(&id) && state.failing.is_empty() {
                    state.outage.note_answer();
                }
                if let Err(error) = self.conclude(state, id, outcome) {
                    state.failure.get_or_insert(format!("{error:#}"));
                }
                state.failure.is_some()
            }
        };
        state.in_flight -= 1;
        if has_failed || state.has_room(self.setup.settings.max_staged) {
            state.wakers.drain(..).for_each(Waker::wake);
        }
        self.send_ready(state);
        self.changed.notify_all();
    }

    /// Tells a 409 that refuses a request from one that says that its key is in progress.
    fn classify(&self, state: &mut State, id: u64, answer: Answer) -> Result<(), Failure> {
        let request = state.queue.get(id);
        let conflict = match answer.outcome {
            Err(failure) if answer.is_conflict => failure.into_error(),
            outcome => {
                request.is_in_doubt = matches!(outcome, Err(Failure::Away(_)));
                return outcome;
            }
        };
        let Request { is_in_doubt, is_restored, .. } = *request;
        if !is_in_doubt && !is_restored {
            return Err(Failure::Refused(conflict));
        }
        let Setup { endpoint, settings, cx, .. } = &self.setup;
        let patience = LEAST_CONFLICT_TIME.max(endpoint.timeout.0.saturating_mul(CONFLICT_TIMEOUTS));
        if is_in_doubt || state.first_conflict_at.get_or_insert_with(Instant::now).elapsed() < patience {
            return Err(Failure::Away(conflict));
        }
        if settings.skips_refused() {
            return Err(Failure::Refused(conflict));
        }
        Err(Failure::Fatal(anyhow!(
            "for {} s {} has not taken a request that an earlier run may have sent: {conflict:#}\n  Nothing is \
             lost. If it is still at work on that, run again later. If it refuses records so, skip them with \
             `sinks.{}.on_refusal = \"skip\"`.",
            patience.as_secs(),
            endpoint.describe(),
            cx.name
        )))
    }

    /// Has a request sent again after a back-off, or after the `pause` that the server asks for if that is longer.
    fn retry(
        self: &Arc<Self>,
        state: &mut State,
        id: u64,
        error: &anyhow::Error,
        sent_at: Instant,
        pause: Duration,
    ) {
        let now = Instant::now();
        let mut wait = pause;
        if state.failing.is_empty() {
            state.failing_since = now;
        }
        state.failing.insert(id);
        state.queue.put_back(id);
        if state.backed_off_at.is_none_or(|at| at < sent_at) {
            state.backed_off_at = Some(now);
            state.concurrency.note_failure();
            wait = wait.max(state.outage.back_off(error));
        }
        if now + wait > state.resting_until {
            state.resting_until = now + wait;
            let shared = self.clone();
            self.runtime.spawn(async move {
                tokio::time::sleep_until((now + wait).into()).await;
                shared.send_ready(&mut shared.state.lock());
            });
        }
    }

    /// Acts on a final answer.
    fn conclude(&self, state: &mut State, id: u64, outcome: Result<(), Failure>) -> Result<()> {
        let Setup { endpoint, settings, cx, is_logged, .. } = &self.setup;
        let request = state.queue.get(id);
        let numbers = request.numbers();
        let (final_answer, result) = match outcome {
            Ok(()) => (FinalAnswer::Done, Ok(())),
            Err(Failure::Refused(_)) if request.records.len() > 1 => (FinalAnswer::Refused, Ok(())),
            Err(Failure::Refused(why)) => {
                let skipped = settings.skip(cx, &endpoint.describe(), &request.records[0].json, &why);
                (if skipped.is_ok() { FinalAnswer::Done } else { FinalAnswer::Refused }, skipped)
            }
            Err(failure) => return Err(failure.into_error()),
        };
        match final_answer {
            FinalAnswer::Done => state.queue.finish(id),
            FinalAnswer::Refused if result.is_ok() && !is_logged => state.queue.halve(id),
            FinalAnswer::Refused => {}
        }
        state.final_answers.extend(is_logged.then_some((numbers, final_answer)));
        result
    }
}
