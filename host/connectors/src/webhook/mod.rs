//! The `webhook` sink, which sends records to a URL under idempotency keys.
//!
//! Both kinds of `delivery` put requests in the [`Outbox`] of a [`Dispatcher`], which keeps many of them in
//! flight on the network's threads.

mod committer;
mod immediate;
mod outbox;
mod queue;
mod record;
mod request;
mod target;
mod updates;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use wasmill_core::manifest::{Positive, Setting, Table};
use wasmill_core::plan::{Shape, Upstream};
use wasmill_core::registry::Define;
use wasmill_core::sink::{Requests, Sink, SinkContext, SinkFactory, Start, WriteAheadLog};
use wasmill_core::storage::Storage;

use self::committer::Committer;
use self::immediate::{Immediate, SharedDispatcher};
use self::outbox::Outbox;
use self::record::{Decoder, Encoder, Order};
use self::target::{Target, TargetSettings};
use self::updates::Updates;
use crate::base::http::{ConcurrencyLimit, Dispatcher};
use crate::base::link::Server;
use crate::base::staged::{self, Backlog, Writer};

/// Sends an HTTP request for each record.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    target: TargetSettings,
    #[setting(flatten)]
    staging: staged::Settings,
    /// The most requests that await an answer at once.
    #[setting(default = 128, via = Positive<usize>)]
    max_in_flight: usize,
    /// Records that share these fields are sent in order. Default: the input's key, unless `url` has fields.
    key: Option<Vec<String>>,
}

struct Webhook {
    target: Arc<Target>,
    settings: staged::Settings,
    max_in_flight: usize,
    /// From `key`, or else from the plan. Records that share a URL with fields keep their order too.
    order: OnceLock<Arc<Order>>,
    cx: OnceLock<Arc<SinkContext>>,
    /// Those of the attempt, if it uses the log.
    staged: Mutex<Option<(Committer, Arc<Backlog>)>>,
    /// What the attempt's writers share, if delivery is immediate.
    shared_dispatcher: Mutex<Option<Arc<SharedDispatcher>>>,
}

impl Define for Settings {
    type Factory = dyn SinkFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
        let target = Arc::new(self.target.open(table, shape)?);
        shape.summary = target.endpoint.describe();
        Some(Box::new(Webhook {
            target,
            settings: self.staging,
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

    fn dispatcher(&self, is_logged: bool) -> Result<Dispatcher<Outbox>> {
        let outbox = Outbox::new(self.target.clone(), self.settings, self.cx()?, is_logged);
        let concurrency = ConcurrencyLimit::new(1, self.max_in_flight);
        Dispatcher::new(outbox, self.target.endpoint.clone(), concurrency, self.cx()?)
    }

    fn decoder(&self) -> Result<Decoder> {
        Ok(Decoder::new(&self.cx()?.name, self.target.clone(), self.order.get()))
    }

    fn writer(&self, run: &str) -> Result<Box<dyn Sink>> {
        let mut encoder = Encoder::new(self.target.clone());
        if self.settings.is_immediate() {
            let shared_dispatcher = match &mut *self.shared_dispatcher.lock() {
                Some(shared_dispatcher) => shared_dispatcher.clone(),
                none => none
                    .insert(Arc::new(SharedDispatcher::new(
                        self.dispatcher(false)?,
                        run,
                        self.target.batch_size,
                    )))
                    .clone(),
            };
            return Ok(Box::new(Immediate::new(shared_dispatcher, encoder, self.decoder()?)));
        }
        let staged = self.staged.lock();
        let (_, backlog) = staged.as_ref().context("the sink is opened before it is recovered")?;
        let requests = Requests { batch_size: self.target.batch_size, ..Requests::default() };
        Ok(Box::new(Writer::new(backlog.clone(), Some(requests), move |row, out| encoder.encode(row, out))))
    }
}

impl SinkFactory for Webhook {
    fn expect(&self, upstream: &Upstream) {
        // A retraction must not overtake the record that it withdraws.
        let key = upstream.key.clone().or(upstream.has_retractions.then(Vec::new));
        if let Some(key) = key.filter(|_| !self.target.endpoint.url.has_fields()) {
            self.order.get_or_init(|| Order::new(key));
        }
    }

    fn attach(&self, cx: SinkContext) {
        self.cx.get_or_init(|| Arc::new(cx));
    }

    fn check(&self, _: Start<'_>) -> Result<()> {
        self.target.endpoint.check()
    }

    fn clean(&self, start: Start<'_>) -> Result<()> {
        *self.shared_dispatcher.lock() = None;
        let mut staged = self.staged.lock();
        *staged = None;
        if self.settings.uses_log(start) {
            let committer =
                Committer::new(self.dispatcher(true)?, self.decoder()?, self.target.batch_size, start);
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
        let sink = self.writer(run)?;
        Ok(if self.target.replaces() {
            Box::new(Updates { sink, target: self.target.clone() })
        } else {
            sink
        })
    }

    fn is_transactional(&self) -> bool {
        !self.settings.is_immediate()
    }
}
