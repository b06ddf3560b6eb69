//! A job from its start to its end: recovery, attempts, and restarts between them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::info;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::{FILE_PREFIX, Saved, Store};
use wasmill_core::clock::{Clock, SystemClock};
use wasmill_core::error::{ErrorClass, Mark};
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::plan::{ERRORS, Layout, Stream};
use wasmill_core::sink::{SinkContext, Start};
use wasmill_core::source::{Places, SourceContext};
use wasmill_core::storage::{FolderStorage, MemoryStorage, Storage};
use wasmill_core::time::Millis;
use wasmill_core::warn;

use crate::assemble::Assembly;
use crate::at_most_once::AtMostOnceFactory;
use crate::coordinator::{Attempt, Coordinator, Outcome, PendingRequests};
use crate::delivery::Deliveries;
use crate::event::{Event, Inbox};
use crate::job_control::SinkHandle;
use crate::node::Part;
use crate::rebuild::Rebuild;
use crate::restore_point::{Loaded, RestorePoint};
use crate::savepoint_schedule::ScheduledSavepoints;
use crate::scheduler::{Scheduler, Threaded};
use crate::writer::Writer;
use crate::{Guarantee, Live, Pipeline, cluster, unique_name};

/// How a run starts.
#[derive(Clone, Debug, Default)]
pub struct StartOptions {
    /// Discard the checkpoints and start over.
    pub fresh: bool,
    /// Start from this savepoint or checkpoint, not from the newest.
    pub from: Option<String>,
    /// Remove output that is in the way.
    pub overwrite: bool,
    /// With `overwrite`, also remove it from the subfolders of a file sink that the run does not write to.
    pub overwrite_all: bool,
    /// Nodes, or states as `NODE.STATE`, that start empty.
    pub drop_state: Vec<String>,
    /// Nodes whose state is built again from the input.
    pub rebuild: Vec<String>,
}

/// A pipeline that is being run.
pub struct Job {
    /// What it runs.
    pub pipeline: Pipeline,
    /// For each node, its figures.
    pub metrics: Vec<Arc<NodeMetrics>>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) inbox: Inbox,
    pub(super) requests: PendingRequests,
    /// Numbers the places that rows come from, if someone outside the tasks must read those.
    pub(super) places: Option<Arc<Places>>,
}

impl Job {
    /// A job that has not started.
    pub fn new(mut pipeline: Pipeline, inbox: Inbox) -> Self {
        for part in &mut pipeline.parts {
            if let Part::Sink(sink) = part
                && pipeline.settings.checkpoint.guarantee == Guarantee::AtMostOnce
                && !sink.is_transactional()
            {
                *sink = Arc::new(AtMostOnceFactory::new(sink.clone(), inbox.handle()));
            }
        }
        let clock: Arc<dyn Clock> = Arc::new(SystemClock::default());
        let metrics: Vec<_> =
            pipeline.parts.iter().map(|_| Arc::new(NodeMetrics::timed_by(&clock))).collect();
        let job = Self::with(pipeline, inbox, metrics, clock);
        job.attach();
        job
    }

    /// A side job, whose figures nobody sees and whose guests leave no trace. Its nodes are not attached to it.
    pub(super) fn aside(pipeline: Pipeline, inbox: Inbox) -> Self {
        let metrics = pipeline.parts.iter().map(|_| Arc::new(NodeMetrics::of_first_pass())).collect();
        Self::with(pipeline, inbox, metrics, Arc::new(SystemClock::default()))
    }

    fn with(pipeline: Pipeline, inbox: Inbox, metrics: Vec<Arc<NodeMetrics>>, clock: Arc<dyn Clock>) -> Self {
        inbox.handle.live().describe(&pipeline, &metrics, &clock);
        Self { pipeline, metrics, clock, inbox, requests: PendingRequests::default(), places: None }
    }

    /// Tells each node of the job that runs it.
    pub(super) fn attach(&self) {
        let Self { pipeline, metrics, inbox, .. } = self;
        for (node, part) in pipeline.parts.iter().enumerate() {
            let name = pipeline.plan.nodes[node].name.clone();
            let job = SinkHandle { node, job: inbox.handle() };
            let cx = SinkContext { name, metrics: metrics[node].clone(), job: Box::new(job) };
            match part {
                Part::Source(source) => source.factory.attach(SourceContext {
                    job: cx.job,
                    checkpoints: pipeline.settings.checkpoint.storage.clone(),
                    keeps_bad_records: pipeline.plan.is_read(Stream { node, port: ERRORS }),
                }),
                Part::Operator(operator) => operator.attach(cx),
                Part::Sink(sink) => sink.attach(cx),
            }
        }
    }

    /// What other threads can see of it.
    pub fn live(&self) -> Arc<Live> {
        self.inbox.handle.live().clone()
    }

    /// How long ago the job was made.
    pub fn elapsed(&self) -> Duration {
        self.clock.elapsed()
    }

    /// Runs until the input ends, a stop is asked for, or a failure does not pass.
    pub fn run(&mut self, options: &StartOptions) -> Result<Outcome> {
        match self.pipeline.settings.cluster.clone() {
            Some(_) if !options.rebuild.is_empty() => bail_usage!(
                "a cluster cannot rebuild a node. Take a savepoint with `wasmill stop --savepoint`, run from it on one \
                 host with `--rebuild`, and start the cluster from a savepoint of that job"
            ),
            Some(settings) => cluster::run(self, &settings, options),
            None => self.run_on(&mut Threaded::default(), options),
        }
    }

    pub(super) fn run_on(
        &mut self,
        scheduler: &mut dyn Scheduler,
        options: &StartOptions,
    ) -> Result<Outcome> {
        let settings = self.pipeline.settings.clone();
        let stored = settings.checkpoint.storage;
        let scratch = if stored.is_none() { settings.state.backend.scratch()? } else { None };
        let (storage, retain): (Arc<dyn Storage>, _) = match (stored, &scratch) {
            (Some(storage), _) => (storage, settings.checkpoint.retain),
            (None, Some(scratch)) => (Arc::new(FolderStorage::new(scratch.join("checkpoints"))), 1),
            (None, None) => (Arc::new(MemoryStorage::default()), 1),
        };
        let mut store = Store::open(storage, unique_name(), retain)?;
        let Some((first, rebuild)) = self.prepare(&mut store, options)? else {
            return Ok(Outcome::AlreadyFinished);
        };
        let Some(first) = rebuild.run(self, &mut store, first, options)? else { return Ok(Outcome::Stopped) };
        first.announce(&self.pipeline);
        self.pipeline.warn_of_cut_state();
        for caveat in self.pipeline.sources().filter_map(|(_, source)| source.factory.caveat()) {
            warn!("{caveat}");
        }
        let run = first.run.clone();
        let first_barrier = first.barrier;
        let mut first = Some(first);
        let mut failures = 0;
        loop {
            let completed = self.live().checkpoints.read().completed;
            let recover = || {
                // Recovery changes the sinks, which may be a successor's by now.
                store.confirm_owner()?;
                let loaded = store.newest()?.map(Loaded::new).transpose()?;
                // Once this process has completed a checkpoint, what was dropped is not in it.
                let is_first = loaded.as_ref().is_some_and(|it| it.saved.checkpoint.barrier == first_barrier);
                RestorePoint::new(&self.pipeline, loaded, is_first.then_some(&options.drop_state), &run)
            };
            let restore_point = first.take().map_or_else(recover, Ok);
            // The user agreed to what stood in the way at the start, and to nothing since.
            let overwrite = options.overwrite && completed == 0;
            let error = match restore_point
                .and_then(|restore_point| self.attempt(scheduler, &mut store, &restore_point, overwrite))
            {
                Err(error) if ErrorClass::of(&error) == ErrorClass::Retryable => error,
                other => return other,
            };
            failures = if self.live().checkpoints.read().completed > completed { 1 } else { failures + 1 };
            let Some(wait) = settings.restart.wait_after(failures).filter(|_| self.requests.stop.is_none())
            else {
                return Err(error);
            };
            let shown = Millis(wait.as_millis() as i64);
            let most = settings.restart.attempts;
            warn!(
                "{error:#}\n  restarting from the last checkpoint in {shown} (attempt {failures} of {most})"
            );
            self.rest(wait);
        }
    }

    /// Waits out a back-off, or until a stop is asked for, and drops the failed attempt's events.
    fn rest(&mut self, wait: Duration) {
        let until = self.clock.elapsed() + wait;
        let remaining = |job: &Self| match job.requests.stop {
            Some(_) => Duration::ZERO,
            None => until.saturating_sub(job.clock.elapsed()),
        };
        while let Ok(event) = self.inbox.next(Some(remaining(self))) {
            if let Event::Request(request) = event {
                self.requests.add(request);
            }
        }
    }

    /// Finds what the first attempt starts from, unless the job is finished. Nothing is changed
    /// before every reason to refuse has been looked at.
    fn prepare(&self, store: &mut Store, options: &StartOptions) -> Result<Option<(RestorePoint, Rebuild)>> {
        let signs_of_cluster = cluster::admit_one_host(store.storage(), options)?;
        let run = unique_name();
        let look = |store: &mut Store| -> Result<Option<(RestorePoint, Rebuild)>> {
            let loaded = match &options.from {
                Some(location) => {
                    let mut saved = Saved::open(location)?;
                    saved.checkpoint.branch += &run;
                    Some(Loaded::new(saved)?)
                }
                None if options.fresh => None,
                None => {
                    store.newest()?.map(Loaded::new).transpose().map_err(|error| store.with_way_out(error))?
                }
            };
            if let Some(loaded) = loaded.as_ref().filter(|loaded| loaded.saved.checkpoint.finished) {
                loaded.saved.verify().map_err(|error| store.with_way_out(error))?;
                if options.from.is_some() {
                    // It is not copied in, and whoever wrote it may not have lived to sync it.
                    loaded.saved.storage.sync().retryable()?;
                }
                loaded.commit(&self.pipeline)?;
                let logs = loaded.logs(&self.pipeline);
                let deliveries = Deliveries::new(&self.pipeline, &*self.clock, self.inbox.handle(), logs);
                deliveries.catch_up(loaded, store, options)?;
                return Ok(None);
            }
            let rebuild = Rebuild::plan(&self.pipeline, loaded.as_ref(), options, store.storage())?;
            let drops = [options.drop_state.clone(), rebuild.replaces(&self.pipeline)].concat();
            let restore_point = RestorePoint::new(&self.pipeline, loaded, Some(&drops), &run)?;
            let overwrite_all = options.overwrite_all;
            self.pipeline.check_servers(|sink| Start {
                overwrite_all,
                ..restore_point.start(sink, options.overwrite)
            })?;
            Ok(Some((restore_point, rebuild)))
        };
        let Some((mut restore_point, mut rebuild)) = look(store)? else { return Ok(None) };
        store.take_over()?;
        if store.may_have_rival() && options.from.is_none() {
            let Some(settled) = look(store)? else { return Ok(None) };
            (restore_point, rebuild) = settled;
        }
        match &mut restore_point.loaded {
            Some(loaded) if options.from.is_some() => {
                info!("starting from {}", loaded.saved.place());
                loaded.saved = store.import(&loaded.saved)?;
            }
            None => store.clear()?,
            Some(_) => {}
        }
        signs_of_cluster.iter().try_for_each(|sign| store.storage().delete(sign))?;
        Ok(Some((restore_point, rebuild)))
    }

    pub(super) fn attempt(
        &mut self,
        scheduler: &mut dyn Scheduler,
        store: &mut Store,
        restore_point: &RestorePoint,
        overwrite: bool,
    ) -> Result<Outcome> {
        let Self { ref pipeline, ref metrics, ref clock, ref inbox, ref mut requests, ref places } = *self;
        inbox.handle.interrupt().set_attempt_over(false);
        restore_point.loaded.iter().try_for_each(|loaded| loaded.commit(pipeline))?;
        for (id, sink) in pipeline.sinks() {
            sink.clean(restore_point.start(id, overwrite))
                .with_context(|| pipeline.plan.nodes[id].to_string())?;
        }
        let layout = &Layout::new(&pipeline.plan, pipeline.settings.parallelism, true, |source| {
            restore_point.splits[source].len()
        });
        let mut wakers =
            scheduler.wakers(layout.chains.iter().map(|chain| chain.instances).sum()).into_iter();
        let wakers: Vec<Vec<_>> =
            layout.chains.iter().map(|chain| wakers.by_ref().take(chain.instances).collect()).collect();
        let file_prefix = format!("{FILE_PREFIX}{}-", unique_name());
        let events = &inbox.handle;
        let assembly = Assembly {
            pipeline,
            restore_point,
            layout,
            metrics,
            clock,
            events,
            file_prefix: &file_prefix,
            places: &places.clone().unwrap_or_default(),
            buffered: None,
            cores: scheduler.cores(),
        };
        let tasks = assembly.tasks(&wakers).map_err(|error| {
            match restore_point.loaded.as_ref().map(|loaded| loaded.saved.verify()) {
                Some(Err(damage)) => store.with_way_out(damage),
                _ => error,
            }
        })?;
        restore_point.loaded.iter().for_each(|loaded| store.build_on(&loaded.saved.checkpoint));
        store.clean();
        let schedule = pipeline.settings.checkpoint.savepoints.clone();
        let attempt = Attempt {
            schedule: schedule.map(|schedule| Arc::new(ScheduledSavepoints::new(schedule, clock.clone()))),
            tasks: tasks.len(),
            source_tasks: tasks.iter().filter(|task| task.is_source).count(),
            holds_at_end: pipeline.sources().any(|(_, source)| source.holds_at_end),
            may_leave_rows: pipeline.settings.checkpoint.storage.is_some()
                || pipeline.sources().all(|(_, source)| source.factory.caveat().is_none()),
            barrier: restore_point.barrier,
            started_at: clock.elapsed(),
            live: events.live().clone(),
        };
        let writer = Writer {
            pipeline,
            store,
            clock: &**clock,
            restore_point,
            file_prefix,
            schemas: restore_point.schemas(pipeline),
            versions: restore_point.versions.clone(),
            upgrades: Vec::new(),
            live: attempt.live.clone(),
            schedule: attempt.schedule.clone(),
            pending: vec![Vec::new(); pipeline.parts.len()],
            newest: restore_point.loaded.as_ref().map(|loaded| loaded.saved.clone()),
            deliveries: Deliveries::new(pipeline, &**clock, inbox.handle(), restore_point.logs.clone()),
        };
        let coordinator = Coordinator::new(&pipeline.settings, attempt, requests);
        scheduler.run(tasks, coordinator, writer, inbox)
    }
}
