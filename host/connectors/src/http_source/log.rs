//! The write-ahead log: the records that are acknowledged and that no complete checkpoint covers yet.
//!
//! One thread appends, and stores all the requests that wait for it as one entry. Another trims. Every entry is in
//! memory too, so the split never waits for storage.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use wasmill_core::error::Mark;
use wasmill_core::metrics::{Gauge, NodeMetrics};
use wasmill_core::source::Remaining;
use wasmill_core::warn;

use super::entry::Item;
use super::receipts::{Receipt, Receipts};
use super::store::{Start, Store};

/// An entry counts as at least one block of a disk, which also bounds their number.
const LEAST_WEIGHT: usize = 4 << 10;
/// A smaller log would be full with a few entries.
pub const LEAST_CAPACITY: usize = 16 * LEAST_WEIGHT;

/// What an entry of this length takes of the log's capacity.
pub fn weight(length: usize) -> usize {
    length.max(LEAST_WEIGHT)
}

/// What has become of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Stored,
    /// It was stored before, under the same key.
    Repeated,
    /// Its key was used for another body.
    KeyReused,
    /// There is no room until a checkpoint completes.
    Full,
    /// It may have been stored or not.
    Failed,
    /// The job is ending.
    Closed,
}

struct Request {
    items: Vec<u8>,
    receipt: Option<Receipt>,
    answer: oneshot::Sender<Outcome>,
}

struct State {
    /// That of `entries`.
    start: Start,
    entries: VecDeque<Bytes>,
    weight: usize,
    /// Those of every entry that was stored, whether it was read or not.
    receipts: Receipts,
    reader: Option<Waker>,
    has_ended: bool,
    is_fenced: bool,
}

impl State {
    fn end(&self) -> u64 {
        self.start.entry + self.entries.len() as u64
    }
}

/// What the server, the split and the two threads share.
pub struct Log {
    store: Store,
    /// The most weight that it holds.
    pub capacity: usize,
    state: Mutex<State>,
    /// `None` once it is closed.
    requests: Mutex<Option<Sender<Request>>>,
    buffered: Arc<Gauge>,
}

impl Log {
    /// Reads the log from where a checkpoint has left it, or else from its start, and takes it over.
    pub fn open(
        store: Store,
        checkpointed: Option<Start>,
        receipts: Receipts,
        capacity: usize,
        metrics: &NodeMetrics,
    ) -> Result<Keeper> {
        let start = store.find(checkpointed)?;
        store.mark(start).retryable()?;
        let (entries, weight, reader, has_ended, is_fenced) = Default::default();
        let state = Mutex::new(State { start, entries, weight, receipts, reader, has_ended, is_fenced });
        let (requests, waiting) = mpsc::channel();
        let buffered = metrics.gauge("buffered_bytes");
        let log = Arc::new(Self { store, capacity, state, requests: Mutex::new(Some(requests)), buffered });
        let fence = log.take_over()?;
        let (trims, starts) = mpsc::channel();
        let spawn = |name: &str, work: Box<dyn FnOnce(&Self) + Send>| {
            let log = log.clone();
            let thread = std::thread::Builder::new().name(name.to_owned());
            thread.spawn(move || work(&log)).context("cannot start a thread")
        };
        let threads = vec![
            spawn("http-append", Box::new(move |log| log.keep_appending(&waiting)))?,
            spawn("http-trim", Box::new(move |log| log.keep_trimming(&starts, fence)))?,
        ];
        Ok(Keeper { log, trims: Some(trims), threads })
    }

    /// Loads every entry and adds an empty one, whose number it returns. An earlier owner can then add no more.
    fn take_over(&self) -> Result<u64> {
        loop {
            let next = self.state.lock().end();
            if let Some(stored) = self.store.read(next)? {
                self.push(stored.items)?;
            } else if let Some(fence) = self.store.create(next, Vec::new()).retryable()? {
                return self.push(fence).map(|()| next);
            }
        }
    }

    /// Stores the `items` of a request, which include its `receipt`, unless its key is known.
    pub async fn append(&self, items: Vec<u8>, receipt: Option<Receipt>) -> Outcome {
        let (answer, answered) = oneshot::channel();
        let Some(Ok(())) =
            self.requests.lock().as_ref().map(|to| to.send(Request { items, receipt, answer }).map_err(drop))
        else {
            return Outcome::Closed;
        };
        answered.await.unwrap_or(Outcome::Failed)
    }

    /// Takes no more requests. The log ends once those that wait are stored.
    pub fn close(&self) {
        *self.requests.lock() = None;
    }

    /// Its first entry. `reader` is woken whenever there is more to read.
    pub fn follow(&self, reader: Waker) -> Start {
        let mut state = self.state.lock();
        state.reader = Some(reader);
        state.start
    }

    /// The items of an entry that is not trimmed, or else what is left to read.
    pub fn entry(&self, number: u64) -> Result<Result<Bytes, Remaining>> {
        let state = self.state.lock();
        ensure!(!state.is_fenced, "another job has taken over {}, so this one stops", self.store.place());
        let index =
            number.checked_sub(state.start.entry).context("the log is trimmed past the checkpoint")?;
        let remaining = if state.has_ended { Remaining::End } else { Remaining::Later(None) };
        Ok(state.entries.get(index as usize).cloned().ok_or(remaining))
    }

    /// See [`Receipts::store`].
    pub fn store_receipts(&self, out: &mut Vec<u8>) {
        self.state.lock().receipts.store(out);
    }

    /// Hands the split an entry that is durable.
    fn push(&self, entry: Bytes) -> Result<()> {
        let mut items = &entry[..];
        let mut receipts = Vec::new();
        while !items.is_empty() {
            if let (Item::Receipt, receipt) = Item::take(&mut items)? {
                receipts.extend_from_slice(receipt);
            }
        }
        self.change(|state| {
            state.receipts.extend(&receipts);
            state.weight += weight(entry.len());
            state.entries.push_back(entry);
        });
        Ok(())
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        self.buffered.set(state.weight as f64);
        state.reader.iter().for_each(Waker::wake_by_ref);
    }

    fn keep_appending(&self, waiting: &Receiver<Request>) {
        let mut is_failing = false;
        while let Ok(first) = waiting.recv() {
            let group = Vec::from_iter(std::iter::once(first).chain(waiting.try_iter()));
            let outcomes = self.store_group(&group);
            if let (Err(error), false) = (&outcomes, is_failing) {
                warn!(
                    "source `{}` refuses requests for as long as it cannot store them: {error:#}",
                    self.store.source
                );
            }
            is_failing = outcomes.is_err();
            let outcomes = outcomes.into_iter().flatten().chain(std::iter::repeat(Outcome::Failed));
            // A client that has gone needs no answer.
            group.into_iter().zip(outcomes).for_each(|(request, outcome)| _ = request.answer.send(outcome));
        }
        self.change(|state| state.has_ended = true);
    }

    fn store_group(&self, group: &[Request]) -> Result<Vec<Outcome>> {
        loop {
            let (number, entry, outcomes) = self.draft(group);
            if entry.is_empty() {
                return Ok(outcomes);
            }
            if let Some(entry) = self.store.create(number, entry)? {
                return self.push(entry).map(|()| outcomes);
            }
            // A write that failed has landed all the same, unless the entry is another job's.
            self.store.sync()?;
            let own = self.store.read(number)?.filter(|stored| stored.is_own);
            self.change(|state| state.is_fenced |= own.is_none());
            self.push(own.context("another job has taken its log over")?.items)?;
        }
    }

    /// The number and the items of the next entry, and what becomes of each request once that is stored.
    fn draft(&self, group: &[Request]) -> (u64, Vec<u8>, Vec<Outcome>) {
        let state = self.state.lock();
        let mut length = 0;
        let mut new = Receipts::restore(group.len(), &[]);
        let judge = |Request { items, receipt, .. }: &Request| match receipt
            .and_then(|it| state.receipts.matches(&it).or(new.matches(&it)))
        {
            Some(true) => Outcome::Repeated,
            Some(false) => Outcome::KeyReused,
            None if state.weight + weight(length + items.len()) > self.capacity => Outcome::Full,
            None => {
                length += items.len();
                receipt.iter().for_each(|receipt| new.add(*receipt));
                Outcome::Stored
            }
        };
        let outcomes = Vec::from_iter(group.iter().map(judge));
        let number = state.end();
        drop(state);
        let stored = group.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == Outcome::Stored);
        (number, Vec::from_iter(stored.map(|(request, _)| &request.items[..])).concat(), outcomes)
    }

    /// The `fence` stays, since the job that it keeps out may be frozen for any length of time.
    fn keep_trimming(&self, starts: &Receiver<u64>, fence: u64) {
        while let Ok(first) = starts.recv() {
            let old = self.state.lock().start;
            let new = Start { entry: starts.try_iter().fold(first, u64::max), ..old };
            if new <= old {
                continue;
            }
            match self.store.mark(new).and_then(|()| self.store.remove_before(new, fence)) {
                Ok(()) => self.change(|state| {
                    let covered = state.entries.drain(..(new.entry - old.entry) as usize);
                    state.weight -= covered.map(|entry| weight(entry.len())).sum::<usize>();
                    state.start = new;
                }),
                Err(error) => warn!("source `{}` cannot trim its log: {error:#}", self.store.source),
            }
        }
    }
}

/// Owns the threads of a log. Dropping it lets them finish what they were asked.
pub struct Keeper {
    log: Arc<Log>,
    trims: Option<Sender<u64>>,
    threads: Vec<JoinHandle<()>>,
}

impl Keeper {
    pub fn log(&self) -> &Arc<Log> {
        &self.log
    }

    /// Has the entries before `entry` removed, without waiting for it.
    pub fn trim(&self, entry: u64) {
        // The thread ends only when this is dropped.
        self.trims.iter().for_each(|trims| _ = trims.send(entry));
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.log.close();
        self.trims = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
