//! The outcome and counters of a job that ended without an error.

use std::collections::BTreeMap;

use wasmill_runtime as runtime;

/// Why a job ended well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Its input ended, or it was drained.
    Finished,
    /// Its input ended under `on_end = "hold"`, and its windows and timers wait for the next run.
    Held,
    /// It was told to stop, or the reader of its standard output went away.
    Stopped,
    /// An earlier run had finished it, so nothing was written.
    AlreadyFinished,
}

/// How a job ended, and what its nodes did in this run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Why it ended.
    pub outcome: Outcome,
    /// By the names of the manifest's sources, operators and sinks.
    pub nodes: BTreeMap<String, NodeSummary>,
}

/// The counts of one node. A record that is read again after a restart counts again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeSummary {
    /// The records that it was given.
    pub records_in: u64,
    /// The records that it put out.
    pub records_out: u64,
    /// Those that came behind the watermark.
    pub late: u64,
    /// Those that it could not handle.
    pub bad: u64,
}

impl Summary {
    pub(super) fn of(job: &runtime::Job, outcome: runtime::Outcome) -> Self {
        let nodes = job.pipeline.plan.nodes.iter().zip(&job.metrics).map(|(node, metrics)| {
            let records_in = metrics.records_in.get();
            let records_out = metrics.records_out.get();
            let late = metrics.late.get();
            let bad = metrics.bad.get();
            (node.name.clone(), NodeSummary { records_in, records_out, late, bad })
        });
        let outcome = match outcome {
            runtime::Outcome::Finished => Outcome::Finished,
            runtime::Outcome::Held => Outcome::Held,
            runtime::Outcome::Stopped => Outcome::Stopped,
            runtime::Outcome::AlreadyFinished => Outcome::AlreadyFinished,
        };
        Self { outcome, nodes: nodes.collect() }
    }
}
