//! The `webhook` sink, which posts records to a URL under idempotency keys.
//!
//! Both kinds of `delivery` hand requests to a [`Dispatcher`], which keeps many of them in
//! flight on the network's threads.

mod answer;
mod committer;
mod concurrency;
mod dispatcher;
mod endpoint;
mod immediate;
mod queue;
mod request;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use wasmill_core::manifest::{Bytes, Positive, Setting, Table};
use wasmill_core::plan::{Shape, Upstream};
use wasmill_core::registry::Define;
use wasmill_core::sink::{Requests, Sink, SinkContext, SinkFactory, Start, WriteAheadLog};
use wasmill_core::storage::Storage;

use self::committer::Committer;
use self::dispatcher::{Dispatcher, Setup};
use self::endpoint::{Endpoint, EndpointSettings};
use self::immediate::{Immediate, SharedDispatcher};
use self::request::{Encoder, Keys, Order};
use crate::base::link::Server;
use crate::base::staged::{self, Backlog, Writer};

/// Sends an HTTP request for each record.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten, check = EndpointSettings)]
    endpoint: Option<Endpoint>,
    #[setting(flatten)]
    staging: staged::Settings,
    /// Sends arrays of up to this many records. Left out, a body is one record.
    #[setting(via = Positive<usize>)]
    batch_size: Option<usize>,
    /// A larger record is bad, and is never sent.
    #[setting(via = Positive<Bytes>)]
    max_record: Option<usize>,
    /// The most requests that await an answer at once.
    #[setting(default = 128, via = Positive<usize>)]
    max_in_flight: usize,
    /// Records that share these fields are sent in order. Default: the input's key.
    key: Option<Vec<String>>,
}

struct Webhook {
    endpoint: Arc<Endpoint>,
    settings: staged::Settings,
    /// The most records in a request, which is then an array. Left out, a request is one record.
    batch_size: Option<usize>,
    max_record_bytes: usize,
    max_in_flight: usize,
    /// From `key`, or else from the plan. Without one, records are sent in any order.
    order: OnceLock<Arc<Order>>,
    cx: OnceLock<Arc<SinkContext>>,
    /// Those of the attempt, if it uses the log.
    staged: Mutex<Option<(Committer, Arc<Backlog>)>>,
    /// What the attempt's writers share, if delivery is immediate.
    shared_dispatcher: Mutex<Option<Arc<SharedDispatcher>>>,
}

impl Define for Settings {
    type Factory = dyn SinkFactory;

    fn define(self, _: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
        let endpoint = Arc::new(self.endpoint?);
        shape.summary = endpoint.describe();
        Some(Box::new(Webhook {
            endpoint,
            settings: self.staging,
            batch_size: self.batch_size.map(|size| size.min(1 << 20)),
            max_record_bytes: self.max_record.unwrap_or(usize::MAX),
            max_in_flight: self.max_in_flight,
            order: self.key.map(Order::new).map(OnceLock::from).unwrap_or_default(),
            cx: OnceLock::new(),
            staged: Mutex::default(),
            shared_dispatcher: Mutex::default(),
        }))
    }
}

impl Webhook {
    fn cx(&self) -> Result<Arc<SinkContext>> {
        self.cx.get().cloned().context("the sink is not attached to a job")
    }

    fn dispatcher(&self, is_logged: bool) -> Result<Dispatcher> {
        let Self { settings, max_in_flight, .. } = *self;
        let endpoint = self.endpoint.clone();
        Dispatcher::new(Setup { endpoint, settings, max_in_flight, cx: self.cx()?, is_logged })
    }

    fn keys(&self) -> Result<Keys> {
        Ok(Keys::new(&self.cx()?.name, self.order.get()))
    }
}

impl SinkFactory for Webhook {
    fn expect(&self, upstream: &Upstream) {
        // A retraction must not overtake the record that it withdraws.
        if let Some(key) = upstream.key.clone().or(upstream.has_retractions.then(Vec::new)) {
            self.order.get_or_init(|| Order::new(key));
        }
    }

    fn attach(&self, cx: SinkContext) {
        self.cx.get_or_init(|| Arc::new(cx));
    }

    fn check(&self, _: Start<'_>) -> Result<()> {
        self.endpoint.check()
    }

    fn clean(&self, start: Start<'_>) -> Result<()> {
        *self.shared_dispatcher.lock() = None;
        let mut staged = self.staged.lock();
        *staged = None;
        if self.settings.uses_log(start) {
            let committer = Committer::new(self.dispatcher(true)?, self.keys()?, self.batch_size, start);
            *staged = Some((committer, Arc::new(Backlog::new(self.cx()?, self.settings, start.log))));
        }
        Ok(())
    }

    fn deliver(&self, log: &mut WriteAheadLog, storage: &dyn Storage) -> Result<Option<Duration>> {
        let Some((committer, backlog)) = &mut *self.staged.lock() else { return Ok(None) };
        backlog.track(log, |log| committer.deliver(log, storage))
    }

    fn settle(&self, log: &mut WriteAheadLog) {
        self.staged.lock().iter().for_each(|(committer, _)| committer.settle(log));
    }

    fn open(&self, run: &str, _index: usize) -> Result<Box<dyn Sink>> {
        let mut encoder = Encoder::new(self.max_record_bytes);
        if self.settings.is_immediate() {
            let shared_dispatcher = match &mut *self.shared_dispatcher.lock() {
                Some(shared_dispatcher) => shared_dispatcher.clone(),
                none => none
                    .insert(Arc::new(SharedDispatcher::new(self.dispatcher(false)?, run, self.batch_size)))
                    .clone(),
            };
            return Ok(Box::new(Immediate::new(shared_dispatcher, encoder, self.keys()?)));
        }
        let staged = self.staged.lock();
        let (_, backlog) = staged.as_ref().context("the sink is opened before it is recovered")?;
        let requests = Requests { batch_size: self.batch_size, ..Requests::default() };
        Ok(Box::new(Writer::new(backlog.clone(), Some(requests), move |row, out| encoder.encode(row, out))))
    }

    fn is_transactional(&self) -> bool {
        !self.settings.is_immediate()
    }
}
