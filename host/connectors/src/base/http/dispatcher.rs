//! Sends requests in the background: many at once, and each until its answer is final.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use parking_lot::{Condvar, Mutex};
use tokio::runtime::Runtime;
use wasmill_core::net;
use wasmill_core::retry::{FIRST_WAIT, Failure};
use wasmill_core::sink::SinkContext;

use super::answer::Answer;
use super::concurrency::ConcurrencyLimit;
use super::endpoint::{Call, Endpoint};
use crate::base::link::Server;
use crate::base::outage::Outage;

/// A server counts as away once requests have failed for this long.
const AWAY_AFTER: Duration = Duration::from_secs(1);

/// The requests of a dispatcher's owner, each known by a number.
pub trait Work: Send + 'static {
    /// What messages call the node, such as "sink".
    const ROLE: &str;

    /// The next request that may be sent. One that cannot be made is concluded with that failure.
    fn take(&mut self) -> Option<(u64, Result<Call, Failure>)>;

    /// Lets a request that was taken be taken again.
    fn put_back(&mut self, id: u64);

    /// Acts on an answer. After [`Failure::Away`] the request is put back, and any other failure fails the job.
    fn conclude(&mut self, id: u64, answer: Answer) -> Result<(), Failure>;

    /// Whether the tasks that [watch](Dispatcher::watch) have something to do, now that an answer has come.
    fn has_news(&self, concurrency: &ConcurrencyLimit) -> bool;
}

/// What the dispatcher's owner can see while it waits.
pub struct State<W> {
    pub work: W,
    pub in_flight: usize,
    pub concurrency: ConcurrencyLimit,
    /// Why the job must fail. Nothing is sent from then on.
    failure: Option<String>,
    is_closed: bool,
    outage: Outage,
    /// The requests that have failed and have no final answer yet, and since when there have been any.
    failing: BTreeSet<u64>,
    failing_since: Instant,
    /// Requests that were sent before the last back-off fail for its cause, and do not lengthen it.
    backed_off_at: Option<Instant>,
    resting_until: Instant,
    wakers: Vec<Waker>,
}

impl<W> State<W> {
    /// Whether requests have been failing for some time.
    pub fn is_away(&self) -> bool {
        !self.failing.is_empty() && self.failing_since.elapsed() >= AWAY_AFTER
    }

    /// Fails if nothing more will be sent.
    pub fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| bail!("{failure}"))
    }
}

struct Shared<W> {
    endpoint: Arc<Endpoint>,
    cx: Arc<SinkContext>,
    runtime: &'static Runtime,
    state: Mutex<State<W>>,
    changed: Condvar,
}

/// It starts no request once it is dropped.
pub struct Dispatcher<W: Work>(Arc<Shared<W>>);

impl<W: Work> Dispatcher<W> {
    /// One that sends the requests of `work` to `endpoint`.
    pub fn new(
        work: W,
        endpoint: Arc<Endpoint>,
        concurrency: ConcurrencyLimit,
        cx: Arc<SinkContext>,
    ) -> Result<Self> {
        let state = Mutex::new(State {
            work,
            in_flight: 0,
            concurrency,
            failure: None,
            is_closed: false,
            outage: Outage::new(W::ROLE, cx.clone(), endpoint.describe()),
            failing: BTreeSet::new(),
            failing_since: Instant::now(),
            backed_off_at: None,
            resting_until: Instant::now(),
            wakers: Vec::new(),
        });
        Ok(Self(Arc::new(Shared { endpoint, cx, runtime: net::runtime()?, state, changed: Condvar::new() })))
    }

    /// Reads or changes the state, and then sends what can be sent.
    pub fn with<T>(&self, change: impl FnOnce(&mut State<W>) -> T) -> T {
        let state = &mut *self.0.state.lock();
        let result = change(state);
        self.0.send_ready(state);
        result
    }

    /// Waits until `condition` holds, or for `time`, and returns whether it holds.
    pub fn wait_until(&self, time: Duration, condition: impl Fn(&State<W>) -> bool) -> bool {
        let mut state = self.0.state.lock();
        self.0.changed.wait_while_for(&mut state, |state| !condition(state), time);
        condition(&state)
    }

    /// Reads the state, and has `waker` called at the next failure or [news](Work::has_news).
    pub fn watch<T>(&self, waker: &Waker, read: impl FnOnce(&State<W>) -> T) -> T {
        let state = &mut *self.0.state.lock();
        if !state.wakers.iter().any(|known| known.will_wake(waker)) {
            state.wakers.push(waker.clone());
        }
        read(state)
    }

    /// Starts no more requests.
    pub fn close(&self) {
        self.0.state.lock().is_closed = true;
    }

    /// Like [`State::check`], and also fails if the job is ending and would have to wait out an outage.
    pub fn check(&self) -> Result<()> {
        let state = self.0.state.lock();
        state.check()?;
        ensure!(!state.is_away() || self.0.cx.job.wait(Duration::ZERO), state.outage.ending());
        Ok(())
    }
}

impl<W: Work> Drop for Dispatcher<W> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<W: Work> Shared<W> {
    fn send_ready(self: &Arc<Self>, state: &mut State<W>) {
        if state.is_closed || state.failure.is_some() || Instant::now() < state.resting_until {
            return;
        }
        while state.in_flight < state.concurrency.limit()
            && let Some((id, call)) = state.work.take()
        {
            let was_alone = state.in_flight == 0;
            state.in_flight += 1;
            self.runtime.spawn(self.clone().exchange(id, call, was_alone));
        }
    }

    async fn exchange(self: Arc<Self>, id: u64, call: Result<Call, Failure>, was_alone: bool) {
        let sent_at = Instant::now();
        let answer = match call {
            Ok(call) => self.endpoint.send(call).await,
            Err(failure) => Answer::missing(failure),
        };
        let waits_alone = self.note(id, answer, sent_at, was_alone);
        if waits_alone {
            tokio::time::sleep(FIRST_WAIT).await;
            self.state.lock().work.put_back(id);
        }
        let state = &mut *self.state.lock();
        state.in_flight -= 1;
        if state.failure.is_some() || !state.failing.is_empty() || state.work.has_news(&state.concurrency) {
            state.wakers.drain(..).for_each(Waker::wake);
        }
        self.send_ready(state);
        self.changed.notify_all();
    }

    /// Takes an answer in. Returns whether it is a rare failure, for which only its own request is to wait.
    fn note(self: &Arc<Self>, id: u64, answer: Answer, sent_at: Instant, was_alone: bool) -> bool {
        let state = &mut *self.state.lock();
        let (pause, is_throttling) = (answer.pause, answer.is_throttling());
        match state.work.conclude(id, answer) {
            Err(Failure::Away(_)) if !is_throttling && state.concurrency.excuses_failure() => {
                self.cx.metrics.counter("retries").add(1);
                return true;
            }
            Err(Failure::Away(error)) => self.back_off(state, id, &error, sent_at, pause),
            outcome => {
                state.concurrency.note_answer(sent_at.elapsed(), was_alone, state.in_flight);
                if state.failing.remove(&id) && state.failing.is_empty() {
                    state.outage.note_answer();
                }
                if let Err(failure) = outcome {
                    state.failure.get_or_insert(format!("{:#}", failure.cause()));
                }
            }
        }
        false
    }

    /// Sends nothing for a back-off, or for the `pause` that the server asks for if that is longer.
    fn back_off(
        self: &Arc<Self>,
        state: &mut State<W>,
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
        state.work.put_back(id);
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
}
