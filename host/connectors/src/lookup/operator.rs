//! Asks for all of a batch's keys at once in the background, and emits its records in order as their answers come.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use foldhash::HashMap;
use wasmill_core::batch::{Batch, Header, Row};
use wasmill_core::message::excerpt;
use wasmill_core::metrics::{Counter, NodeMetrics};
use wasmill_core::operator::{Context, Operator, Progress, Reject};
use wasmill_core::plan::MAIN;
use wasmill_core::time::Timestamp;

use super::cache::Cache;
use super::store::{Fetcher, Request, Store};
use super::{OnMiss, Spec};
use crate::base::lookup::Answer;

/// Where a row's answer comes from.
enum Slot {
    Known(Answer),
    Requested(Arc<Request>),
}

pub struct Lookup<S: Store> {
    store: Arc<S>,
    fetcher: Box<dyn Fetcher>,
    spec: Arc<Spec>,
    cache: Cache,
    /// One for each row that it has seen and not yet emitted.
    slots: VecDeque<Slot>,
    is_waiting: bool,
    fetched: Arc<Counter>,
    misses: Arc<Counter>,
}

impl<S: Store> Lookup<S> {
    pub fn new(store: Arc<S>, fetcher: Box<dyn Fetcher>, spec: Arc<Spec>, metrics: &NodeMetrics) -> Self {
        Self {
            store,
            fetcher,
            cache: Cache::new(spec.cache),
            spec,
            slots: VecDeque::new(),
            is_waiting: false,
            fetched: metrics.counter("keys_fetched"),
            misses: metrics.counter("misses"),
        }
    }

    /// Gives each row a slot, and asks for the distinct keys that are not in the cache.
    fn ask<'a>(&mut self, rows: impl Iterator<Item = Row<'a>>, now: Timestamp) {
        self.cache.expire(now);
        let mut by_key = HashMap::<Arc<[u8]>, Arc<Request>>::default();
        let mut requests = Vec::new();
        self.slots.extend(rows.map(|row| {
            let key = match self.store.key_of(row) {
                Ok(Some(key)) => key,
                other => return Slot::Known(other.map(|_| None)),
            };
            if let Some(found) = self.cache.get(&key) {
                return Slot::Known(Ok(found.clone()));
            }
            let request = by_key.entry(key.into()).or_insert_with_key(|key| {
                let request = Arc::new(Request { key: key.clone(), asked: now, answer: OnceLock::new() });
                requests.push(request.clone());
                request
            });
            Slot::Requested(request.clone())
        }));
        if !requests.is_empty() {
            self.fetched.add(requests.len() as u64);
            self.fetcher.fetch(requests);
        }
    }

    /// Takes the answer for the next row, if it has come.
    fn next_answer(&mut self) -> Option<Answer> {
        let is_ready = |slot: &mut Slot| !matches!(slot, Slot::Requested(it) if it.answer.get().is_none());
        match self.slots.pop_front_if(is_ready)? {
            Slot::Known(answer) => Some(answer),
            Slot::Requested(request) => {
                let answer = request.answer.get()?;
                answer.iter().for_each(|found| self.cache.insert(&request.key, found, request.asked));
                Some(answer.clone())
            }
        }
    }

    fn describe_miss(&self, row: Row<'_>) -> String {
        let key = self.store.key_of(row).ok().flatten();
        let key = key.map_or_else(|| "a null key".to_owned(), |key| format!("the key {}", excerpt(&key)));
        format!("{} has nothing under {key}, and `on_miss` is \"error\"", self.store.describe())
    }

    fn emit(&mut self, row: Row<'_>, answer: Answer, cx: &mut Context<'_>) -> Result<(), Reject> {
        let found = answer.map_err(Reject::Bad)?;
        if found.is_none() {
            self.misses.add(1);
            match self.spec.on_miss {
                OnMiss::Null => {}
                OnMiss::Drop => return Ok(()),
                OnMiss::Error => return Err(Reject::Bad(self.describe_miss(row))),
            }
        }
        self.spec
            .editor
            .emit(row, cx.out, &mut |_, out| {
                out.extend_from_slice(found.as_deref().unwrap_or(b"null"));
                Ok(())
            })
            .map_err(Reject::Bad)
    }
}

impl<S: Store> Operator for Lookup<S> {
    fn process(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        self.is_waiting = false;
        self.ask((from + self.slots.len()..batch.len()).map(|index| batch.row(index)), cx.now.processing);
        for index in from..batch.len() {
            let row = batch.row(index);
            cx.now.event = row.header.watermark;
            if cx.out.is_full() {
                return Ok(Progress::Paused(index));
            }
            let mut answer = self.next_answer();
            if answer.is_none() {
                // An answer that comes before the waker is in place wakes nobody.
                self.fetcher.watch(&cx.out.waker)?;
                answer = self.next_answer();
            }
            let Some(answer) = answer else {
                self.is_waiting = true;
                return Ok(Progress::Paused(index));
            };
            cx.out.cause = Header { port: MAIN, ..*row.header };
            match self.emit(row, answer, cx) {
                Ok(()) => {}
                Err(Reject::Bad(cause)) => cx.out.bad(row.value, cause),
                Err(Reject::Failed(error)) => return Err(error),
            }
        }
        cx.now.event = batch.watermark;
        Ok(Progress::Done)
    }

    fn is_waiting(&self) -> bool {
        self.is_waiting
    }
}
