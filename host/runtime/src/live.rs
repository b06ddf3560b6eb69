//! A running job as other threads see it. Nothing here blocks a task.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use wasmill_core::clock::Clock;
use wasmill_core::key::KeyGroups;
use wasmill_core::manifest::Statement;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::Plan;
use wasmill_core::registry::Registry;
use wasmill_core::state::{Backend, Schema};
use wasmill_core::watermark::TimeSpec;

use crate::history::History;
use crate::restore_point::RestorePoint;
use crate::task::TaskHandle;
use crate::version::Version;
use crate::{Ownership, Part, Pipeline, RebuildProgress};

/// What stays the same all through a job. It holds no connector, so they all end with the job.
pub struct Outline {
    /// The pipeline's name.
    pub name: String,
    /// The types of node.
    pub registry: &'static Registry,
    /// The graph.
    pub plan: Plan,
    /// The SQL that nodes were planned from.
    pub statements: Vec<Statement>,
    /// For each node, its `time`.
    pub times: Vec<Option<TimeSpec>>,
    /// For each node, its figures.
    pub metrics: Vec<Arc<NodeMetrics>>,
    /// For each node that is an operator, the version in the manifest.
    pub operators: Vec<Option<Arc<dyn OperatorFactory>>>,
    /// The sinks whose rows show only once a checkpoint commits them.
    pub transactional: Vec<usize>,
    /// The time between checkpoints.
    pub checkpoint_interval: Duration,
    /// Where working state lives.
    pub backend: Backend,
    /// The job's clock.
    pub clock: Arc<dyn Clock>,
}

/// How far a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It is restoring its state and opening its connectors.
    Starting,
    /// It is reading its input again for `--rebuild`.
    Rebuilding,
    /// Its tasks are at work.
    Running,
    /// It has failed, and is about to try again.
    Restarting,
    /// It is taking its last checkpoint.
    Stopping,
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// What each attempt sets anew.
#[derive(Default)]
struct Current {
    attempts: u64,
    task_handles: Vec<Weak<TaskHandle>>,
    key_groups: Option<KeyGroups>,
    versions: Vec<Option<Arc<Version>>>,
    schemas: Vec<Schema>,
    /// Only a host of a cluster has it.
    ownership: Option<Ownership>,
}

/// A job as seen from outside.
#[derive(Default)]
pub struct Live {
    /// Its checkpoints.
    pub checkpoints: History,
    /// Held for the length of an upgrade or a dry run.
    pub upgrading: Mutex<()>,
    outline: OnceLock<Outline>,
    current: Mutex<Current>,
    is_stopping: AtomicBool,
    rebuilding: Mutex<Option<RebuildProgress>>,
}

impl Live {
    pub(super) fn describe(&self, pipeline: &Pipeline, metrics: &[Arc<NodeMetrics>], clock: &Arc<dyn Clock>) {
        let operator = |part: &Part| if let Part::Operator(it) = part { Some(it.clone()) } else { None };
        let transactional = pipeline.sinks().filter(|(_, sink)| sink.is_transactional());
        self.outline.get_or_init(|| Outline {
            name: pipeline.settings.name.clone(),
            registry: pipeline.registry,
            plan: pipeline.plan.clone(),
            statements: pipeline.statements.clone(),
            times: pipeline.times.clone(),
            metrics: metrics.to_vec(),
            operators: pipeline.parts.iter().map(operator).collect(),
            transactional: transactional.map(|(id, _)| id).collect(),
            checkpoint_interval: pipeline.settings.checkpoint.interval,
            backend: pipeline.settings.state.backend.clone(),
            clock: clock.clone(),
        });
    }

    pub(super) fn begin_attempt(
        &self,
        (pipeline, restore_point): (&Pipeline, &RestorePoint),
        task_handles: Vec<Weak<TaskHandle>>,
        now: Duration,
    ) {
        self.checkpoints.restart(now);
        restore_point.loaded.iter().for_each(|loaded| self.checkpoints.restore(&loaded.saved.checkpoint));
        let mut current = self.current.lock();
        *current = Current {
            attempts: current.attempts + 1,
            task_handles,
            key_groups: Some(restore_point.key_groups),
            versions: restore_point.versions.clone(),
            schemas: restore_point.schemas(pipeline),
            ownership: None,
        };
    }

    /// Notes what a host of a cluster has now, and how often its partitions have restarted.
    pub(super) fn own(&self, ownership: Ownership, task_handles: Vec<Weak<TaskHandle>>, restarts: u64) {
        let Some(Outline { plan, .. }) = self.outline() else { return };
        let keyed = plan.nodes.iter().filter(|node| node.key().is_some());
        let bytes = |name: &str| {
            ownership.partitions.iter().filter(|it| it.stage == name).map(|it| it.state_bytes).sum()
        };
        self.checkpoints.set_state_bytes(keyed.map(|node| (node.name.clone(), bytes(&node.name))).collect());
        let mut current = self.current.lock();
        if current.schemas.is_empty() {
            current.schemas = plan.nodes.iter().map(|node| node.shape.schema.clone()).collect();
        }
        current.attempts = restarts + 1;
        current.task_handles = task_handles;
        current.key_groups = Some(ownership.key_groups);
        current.ownership = Some(ownership);
    }

    /// What this host owns, if it is one of a cluster.
    pub fn ownership(&self) -> Option<Ownership> {
        self.current.lock().ownership.clone()
    }

    pub(super) fn set_rebuilding(&self, progress: Option<RebuildProgress>) {
        *self.rebuilding.lock() = progress;
    }

    /// How far its rebuild is, while it waits for one.
    pub fn rebuilding(&self) -> Option<RebuildProgress> {
        *self.rebuilding.lock()
    }

    pub(super) fn note_stopping(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub(super) fn set_version(&self, node: usize, version: Arc<Version>, schema: Schema) {
        let mut current = self.current.lock();
        current.versions[node] = Some(version);
        current.schemas[node] = schema;
    }

    /// `None` until the manifest is loaded.
    pub fn outline(&self) -> Option<&Outline> {
        self.outline.get()
    }

    /// How far the job is.
    pub fn phase(&self) -> Phase {
        let current = self.current.lock();
        match current.attempts {
            _ if self.is_stopping.load(Relaxed) => Phase::Stopping,
            0 if self.rebuilding().is_some() => Phase::Rebuilding,
            0 => Phase::Starting,
            _ if current.ownership.is_some() => Phase::Running,
            _ if current.task_handles.iter().all(|handle| handle.strong_count() > 0) => Phase::Running,
            _ => Phase::Restarting,
        }
    }

    /// How often the job has gone back to a checkpoint.
    pub fn restarts(&self) -> u64 {
        self.current.lock().attempts.saturating_sub(1)
    }

    /// A handle to each task. Holding a handle does not keep its task alive.
    pub fn task_handles(&self) -> Vec<Arc<TaskHandle>> {
        self.current.lock().task_handles.iter().filter_map(Weak::upgrade).collect()
    }

    /// Those of the tasks that run `node`, by instance.
    pub fn task_handles_of(&self, node: usize) -> Vec<Arc<TaskHandle>> {
        self.task_handles().into_iter().filter(|task_handle| task_handle.nodes.contains(&node)).collect()
    }

    /// How keys map to groups.
    pub fn key_groups(&self) -> KeyGroups {
        self.current.lock().key_groups.unwrap_or(KeyGroups::DEFAULT)
    }

    /// What an upgrade has put in the place of a node's component, if any has.
    pub fn version(&self, node: usize) -> Option<Arc<Version>> {
        self.current.lock().versions.get(node).cloned().flatten()
    }

    /// What a node's state means, as its next checkpoint will say.
    pub fn schema(&self, node: usize) -> Schema {
        self.current.lock().schemas.get(node).cloned().unwrap_or_default()
    }
}
