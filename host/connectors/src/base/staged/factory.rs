//! Makes a [`SinkFactory`] of a [`Target`].

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use wasmill_core::plan::Upstream;
use wasmill_core::sink::{InCluster, Sink, SinkContext, SinkFactory, Start, WriteAheadLog};
use wasmill_core::storage::Storage;

use super::buffered::Buffered;
use super::committer::{self, Committer};
use super::immediate::Immediate;
use super::sending::Setup;
use super::{Backlog, Settings, Target, Writer};

pub(super) struct Staged {
    target: Arc<dyn Target>,
    settings: Settings,
    setup: OnceLock<Arc<Setup>>,
    /// Those of the attempt, if it uses the log.
    delivery: Mutex<Option<(Committer, Arc<Backlog>)>>,
}

impl Staged {
    pub fn new(target: Arc<dyn Target>, settings: Settings) -> Self {
        Self { target, settings, setup: OnceLock::new(), delivery: Mutex::default() }
    }

    fn setup(&self) -> Result<&Arc<Setup>> {
        self.setup.get().context("the sink is not attached to a job")
    }
}

impl SinkFactory for Staged {
    fn expect(&self, upstream: &Upstream) {
        self.target.expect(upstream);
    }

    fn attach(&self, cx: SinkContext) {
        let cx = Arc::new(cx);
        self.setup
            .get_or_init(|| Arc::new(Setup { target: self.target.clone(), settings: self.settings, cx }));
    }

    fn check(&self, start: Start<'_>) -> Result<()> {
        committer::check(self.setup()?, start)
    }

    fn clean(&self, start: Start<'_>) -> Result<()> {
        let setup = self.setup()?;
        let mut delivery = self.delivery.lock();
        *delivery = None;
        if self.settings.uses_log(start) {
            let backlog = Arc::new(Backlog::new(setup.cx.clone(), self.settings, start.log));
            *delivery = Some((Committer::start(setup.clone(), start)?, backlog));
        }
        Ok(())
    }

    fn deliver(&self, log: &mut WriteAheadLog, storage: &dyn Storage) -> Result<Option<Duration>> {
        let Some((committer, backlog)) = &mut *self.delivery.lock() else { return Ok(None) };
        backlog.track(log, |log| committer.deliver(log, storage))
    }

    fn open(&self, _run: &str, _index: usize) -> Result<Box<dyn Sink>> {
        if self.settings.is_immediate() {
            return Ok(Box::new(Immediate::new(self.setup()?.clone())));
        }
        let delivery = self.delivery.lock();
        let (_, backlog) = delivery.as_ref().context("the sink is opened before it is recovered")?;
        Ok(Box::new(Writer::new(backlog.clone(), None, self.target.clone().encoder())))
    }

    fn is_transactional(&self) -> bool {
        !self.settings.is_immediate()
    }

    fn in_cluster(&self) -> InCluster {
        let target = self.target.clone();
        match target.topic() {
            _ if self.settings.is_immediate() => InCluster::Direct,
            Some(_) if self.settings.skips_refused() => InCluster::Refused(
                "a partition's transaction commits whole, so `on_refusal` cannot skip one record of it"
                    .to_owned(),
            ),
            Some(topic) => InCluster::Topic(
                topic,
                Box::new(move |size| Box::new(Buffered::new(target.clone().encoder(), size))),
            ),
            None => InCluster::unless_transactional(true),
        }
    }
}
