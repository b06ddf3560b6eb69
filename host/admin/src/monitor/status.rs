//! A job's whole status at one moment. Times are milliseconds since 1970.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use serde::Serialize;
use wasmill_core::manifest::Statement;
use wasmill_core::metrics::Backlog;
use wasmill_core::plan::{Edge, MAIN, Plan, Role};
use wasmill_core::time::Timestamp;
use wasmill_runtime::{Outline, Ownership, Phase};

use super::Monitor;
use super::bottlenecks::{BLOCKED, Load};
use super::checkpoints::{CheckpointStatus, NewestCheckpoint};
use super::findings::{self, Finding};
use super::splits::{Completion, ProgressPoll, SplitStatus};
use super::trend::{Point, Rates};
use super::watermarks::slowest_node;

/// How many of a source's splits are listed.
const MOST_SPLITS: usize = 100;

/// A job.
#[derive(Serialize)]
pub struct Status {
    /// The pipeline's name.
    pub name: String,
    /// How far it is in its life.
    pub phase: Phase,
    /// `finished`, `stopped` or `failed`, once it has ended.
    pub outcome: Option<&'static str>,
    /// The job's wall clock.
    pub now: Timestamp,
    /// Since the process loaded the manifest.
    pub uptime_seconds: f64,
    /// How often it has gone back to a checkpoint.
    pub restarts: u64,
    /// What this host owns, if it is one of a cluster.
    pub cluster: Option<Ownership>,
    /// How much input has been read, if it has an end.
    pub completion: Option<Completion>,
    /// The lowest of its nodes' watermarks, unless a node that needs one has none.
    pub watermark: Option<Timestamp>,
    /// The node that has that watermark, or that lacks one.
    pub watermark_node: Option<String>,
    /// What holds its output back, the gravest first.
    pub findings: Vec<Finding>,
    /// Each after those that feed it.
    pub nodes: Vec<NodeStatus>,
    /// The SQL that nodes were planned from.
    pub statements: Vec<Statement>,
    /// The checkpoint that it would resume from, which an earlier run may have taken.
    pub newest_checkpoint: Option<NewestCheckpoint>,
    /// How many checkpoints completed.
    pub checkpoints_completed: u64,
    /// How many failed or timed out.
    pub checkpoints_failed: u64,
    /// The newest that this process completed.
    pub last_checkpoint: Option<CheckpointStatus>,
    /// The latest, oldest first.
    pub checkpoints: Vec<CheckpointStatus>,
}

/// A source, operator or sink. Counts are since the process started, and rates of the last seconds.
#[derive(Serialize)]
#[expect(missing_docs, reason = "docs/operating.md describes the fields")]
pub struct NodeStatus {
    #[serde(skip)]
    pub id: usize,
    pub name: String,
    pub role: Role,
    #[serde(rename = "type")]
    pub kind: String,
    pub summary: String,
    pub key: Option<Vec<String>>,
    pub inputs: Vec<InputStatus>,
    pub streams: Vec<String>,
    pub instances: usize,
    pub records_in: u64,
    pub records_out: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub late: u64,
    pub bad: u64,
    pub backlog: u64,
    /// The part of `backlog` that it has not been given yet.
    #[serde(skip)]
    pub queued: u64,
    /// The rest of it.
    #[serde(skip)]
    pub own_backlog: Backlog,
    /// The share of the time for which it has paused the sources.
    #[serde(skip)]
    pub pausing: f64,
    pub rate_in: f64,
    pub rate_out: f64,
    pub busy: f64,
    pub blocked: f64,
    pub busy_seconds: f64,
    pub blocked_seconds: f64,
    pub watermark: Option<Timestamp>,
    pub watermark_lag_ms: Option<i64>,
    pub first_timer: Option<Timestamp>,
    pub state_bytes: Option<u64>,
    pub guest: Option<GuestStatus>,
    pub counters: BTreeMap<String, u64>,
    pub gauges: BTreeMap<String, f64>,
    pub splits: Vec<SplitStatus>,
    pub split_count: usize,
}

/// A stream that a node reads.
#[derive(Serialize)]
pub struct InputStatus {
    stream: String,
    node: String,
    is_broadcast: bool,
}

/// A node's component.
#[derive(Serialize)]
pub struct GuestStatus {
    /// The file's name.
    pub file: String,
    /// Its hash.
    pub hash: String,
    /// Whether an upgrade has put it in the place of the manifest's.
    pub is_upgraded: bool,
    /// The time spent in its calls.
    pub seconds: f64,
    /// The memory of all its instances.
    pub memory_bytes: i64,
}

fn input(plan: &Plan, edge: &Edge) -> InputStatus {
    InputStatus {
        stream: edge.written.0.clone(),
        node: plan.nodes[edge.from.node].name.clone(),
        is_broadcast: plan.is_broadcast(edge),
    }
}

impl Monitor {
    /// How the job stands. It waits a moment for the tasks to say where their splits are.
    pub fn status(&self) -> Status {
        let live = self.live();
        let outline = self.outline();
        let mut progress_poll = self.progress_poll.lock();
        progress_poll.refresh(live, outline);
        let checkpoints = live.checkpoints.read();
        let point = Point::take(outline);
        let mut node_rates = self.trend.lock().node_rates(&point);
        let paused = node_rates.iter().map(|rates| rates.pausing).fold(0.0, f64::max);
        for (rates, _) in
            node_rates.iter_mut().zip(&outline.plan.nodes).filter(|(_, it)| it.role == Role::Source)
        {
            rates.blocked = rates.blocked.max(paused).min(1.0);
        }
        let node = |&id: &usize| NodeStatus {
            state_bytes: checkpoints.state_bytes.get(&outline.plan.nodes[id].name).copied(),
            ..self.node(id, &point, node_rates[id], &progress_poll)
        };
        let nodes: Vec<_> = outline.plan.order.iter().map(node).collect();
        let sources = nodes.iter().filter(|node| node.role == Role::Source).map(|node| node.id);
        let slowest = slowest_node(&nodes, &point, outline);
        let last_checkpoint = checkpoints.last_complete.map(|entry| CheckpointStatus::of(&entry, &point));
        let mut status = Status {
            name: outline.name.clone(),
            phase: live.phase(),
            outcome: None,
            now: point.now,
            uptime_seconds: point.elapsed.as_secs_f64(),
            restarts: live.restarts(),
            cluster: live.ownership(),
            completion: progress_poll.completion(sources),
            watermark: slowest.and_then(|node| node.watermark),
            watermark_node: slowest.map(|node| node.name.clone()),
            findings: Vec::new(),
            nodes,
            statements: outline.statements.clone(),
            newest_checkpoint: NewestCheckpoint::of(
                last_checkpoint.as_ref(),
                checkpoints.restored,
                point.now,
            ),
            checkpoints_completed: checkpoints.completed,
            checkpoints_failed: checkpoints.failed,
            last_checkpoint,
            checkpoints: checkpoints.recent.iter().map(|entry| CheckpointStatus::of(entry, &point)).collect(),
        };
        let chains = live.task_handles().iter().map(|task| task.nodes.clone()).unique().collect_vec();
        status.findings = findings::find(&Load { status: &status, outline, chains: &chains });
        status
    }

    fn node(&self, id: usize, point: &Point, rates: Rates, progress_poll: &ProgressPoll) -> NodeStatus {
        let outline = self.outline();
        let node = &outline.plan.nodes[id];
        let metrics = &outline.metrics[id];
        let totals = point.nodes[id];
        let guest = self.guest(id);
        let file = guest.as_ref().filter(|_| node.kind == "wasm").map(|guest| &guest.file);
        let mut splits = progress_poll.splits(id, rates.blocked >= BLOCKED);
        let split_count = splits.len();
        splits.truncate(MOST_SPLITS);
        let gauges = metrics.gauges();
        let own_backlog = metrics.backlog.total();
        let lag = gauges.get("lag").filter(|_| node.kind == "kafka").map_or(0, |&lag| lag as u64);
        let queued = self.queued(id, point).unwrap_or(0);
        NodeStatus {
            id,
            name: node.name.clone(),
            role: node.role,
            kind: node.kind.clone(),
            summary: file.unwrap_or(&node.shape.summary).clone(),
            key: node.key().map(<[_]>::to_vec),
            inputs: outline.plan.edges_into(id).map(|edge| input(&outline.plan, edge)).collect(),
            streams: node.outputs().into_iter().map(|(_, name)| name).collect(),
            instances: totals.instances,
            records_in: totals.records_in,
            records_out: totals.records_out,
            bytes_in: metrics.bytes_in.get(),
            bytes_out: metrics.bytes_out.get(),
            late: metrics.late.get(),
            bad: metrics.bad.get(),
            backlog: queued + own_backlog.records + lag,
            queued,
            own_backlog,
            pausing: rates.pausing,
            rate_in: rates.records_in,
            rate_out: rates.records_out,
            busy: rates.busy,
            blocked: rates.blocked,
            busy_seconds: totals.busy.as_secs_f64(),
            blocked_seconds: totals.blocked.as_secs_f64(),
            watermark: totals.watermark,
            watermark_lag_ms: totals.watermark.map(|watermark| point.now - watermark),
            first_timer: progress_poll.first_timer(id),
            state_bytes: None,
            guest,
            counters: metrics.counters(),
            gauges,
            splits,
            split_count,
        }
    }

    /// The records that were emitted for a node and that it has not been given, where the counts can tell.
    fn queued(&self, id: usize, point: &Point) -> Option<u64> {
        let Outline { plan, metrics, .. } = self.outline();
        let emitted = |edge: &Edge| {
            let is_only_output =
                edge.from.port == MAIN && plan.nodes[edge.from.node].shape.side_outputs.is_empty();
            (is_only_output && !plan.is_broadcast(edge)).then(|| point.nodes[edge.from.node].records_out)
        };
        // A combiner merges records, a restart drops those on their way, and a cluster's go to other hosts.
        if metrics[id].keys.is_combined.load(Relaxed)
            || self.live.restarts() > 0
            || self.live.ownership().is_some()
        {
            return None;
        }
        plan.edges_into(id).map(emitted).sum::<Option<u64>>()?.checked_sub(point.nodes[id].records_in)
    }

    fn guest(&self, id: usize) -> Option<GuestStatus> {
        let outline = self.outline();
        let version = self.live.version(id);
        let (path, schema) = match &version {
            Some(version) => (&*version.component.path, &version.schema),
            None => (outline.operators[id].as_ref()?.component()?, &outline.plan.nodes[id].shape.schema),
        };
        Some(GuestStatus {
            file: path.file_name()?.display().to_string(),
            hash: schema.code.clone()?,
            is_upgraded: version.is_some(),
            seconds: outline.metrics[id].in_guest.total().as_secs_f64(),
            memory_bytes: outline.metrics[id].guest_memory.load(Relaxed),
        })
    }
}
