//! Asks a database for many keys in one round trip, on another thread.

use std::sync::Arc;
use std::task::Waker;

use anyhow::Result;
use futures::task::AtomicWaker;
use wasmill_core::batch::Row;
use wasmill_core::sink::SinkContext;

use super::store::{Fetcher, Request, Store};
use crate::base::link::Link;
use crate::base::lookup::LookupSource;
use crate::base::worker::Worker;

const KEYS_IN_A_REQUEST: usize = 1024;

impl<D: LookupSource> Store for D {
    fn key_of(&self, row: Row<'_>) -> Result<Option<Vec<u8>>, String> {
        self.key(row)
    }

    fn start(self: Arc<Self>, cx: Arc<SinkContext>) -> Result<Box<dyn Fetcher>> {
        let worker = Worker::start(Link::new(self, "operator", cx), move |link, requests, task| {
            requests.chunks(KEYS_IN_A_REQUEST).try_for_each(|requests| fetch(link, requests, task))
        })?;
        Ok(Box::new(worker))
    }
}

impl Fetcher for Worker<Arc<Request>> {
    fn fetch(&mut self, requests: Vec<Arc<Request>>) {
        self.push(requests);
    }

    fn watch(&mut self, waker: &Waker) -> Result<()> {
        Worker::watch(self, waker)
    }
}

/// Answers each request. It runs on the worker's thread.
fn fetch<D: LookupSource>(link: &mut Link<D>, requests: &[Arc<Request>], task: &AtomicWaker) -> Result<()> {
    let source = link.server.clone();
    let settle = |request: &Request, answer| {
        request.answer.get_or_init(|| answer);
        task.wake();
    };
    let mut ask = |connection: &mut _, requests: &[Arc<Request>]| {
        let keys: Vec<_> = requests.iter().map(|request| &*request.key).collect();
        let answers = source.fetch(connection, &keys)?;
        requests.iter().zip(answers).for_each(|(request, answer)| settle(request, answer));
        Ok(())
    };
    link.request(requests, &mut ask, &mut |request, cause| settle(request, Err(cause)))
}
