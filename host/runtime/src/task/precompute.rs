//! Runs the stateless operators that follow a source on the thread that has read a batch.
//!
//! The rows have no times yet. The task still stamps and routes each, and then takes the output that was made here in
//! place of a call. So order, watermarks, figures and bad records are those of a task that works alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wasmill_core::batch::{Batch, Header, RowKind};
use wasmill_core::metrics::Stopwatch;
use wasmill_core::operator::{Output, Progress, Stateless};
use wasmill_core::retraction::may_be_marked;

use super::router::Router;
use super::targets::Targets;

/// What an operator's first call of a round would give.
#[derive(Default)]
pub(super) struct Precomputed {
    /// The number of rows that it was given, and how far it got. `None` if there is no output to take.
    call: Option<(usize, Progress)>,
    /// The `order` of each row is the number of the one that caused it.
    output: Batch,
}

impl Precomputed {
    /// Moves its rows to the empty `out`, if they were made from those of `input`. It can be asked once.
    pub fn take(&mut self, input: &Batch, out: &mut Batch) -> Option<Progress> {
        // The task only ever drops rows, so as many rows are the same rows.
        let (_, progress) = self.call.take().filter(|&(rows, _)| rows == input.len())?;
        let causes = input.headers();
        if causes.iter().any(|cause| cause.kind != RowKind::Insert) {
            return None;
        }
        for header in self.output.headers_mut() {
            *header = Header { port: header.port, ..causes[header.order as usize] };
        }
        self.output.bad.splice(..0, out.bad.drain(..));
        std::mem::swap(&mut self.output, out);
        Some(progress)
    }
}

/// A stateless stage.
pub(super) struct Step {
    /// Its place in the chain.
    pub stage: usize,
    /// The buffer that it is fed from.
    pub buffer: usize,
    pub operator: Arc<dyn Stateless>,
    /// Whether an upgrade has put another in its place.
    pub is_replaced: Arc<AtomicBool>,
    pub out: Output,
    /// The node's time at work, to which every thread adds.
    pub busy: Arc<Stopwatch>,
    /// It has only the edges to other steps.
    pub router: Router,
}

/// One thread's copy of the start of a chain.
pub(super) struct Precomputer {
    /// It has only the edges to steps.
    source: Router,
    /// In the order of the chain.
    steps: Vec<Step>,
    targets: Targets,
}

impl Precomputer {
    pub fn new(source: Router, steps: Vec<Step>) -> Self {
        let buffers = steps.iter().map(|step| step.buffer + 1).max().unwrap_or(0);
        Self {
            source,
            steps,
            targets: Targets { buffers: vec![Batch::default(); buffers], exchanges: Vec::new() },
        }
    }

    /// Puts the output of each step for `batch`, which is scanned, at the step's place in `results`.
    pub fn run(&mut self, batch: &mut Batch, results: &mut Vec<Precomputed>) {
        let is_outdated = self.steps.iter().any(|step| step.is_replaced.load(Relaxed));
        // The task rewrites marked records.
        if self.steps.is_empty() || is_outdated || may_be_marked(batch) {
            return;
        }
        self.source.route(batch, false, None, &mut self.targets, &mut Vec::new());
        for Step { stage, buffer, operator, out, router, busy, .. } in &mut self.steps {
            let _busy = busy.start();
            let input = &mut self.targets.buffers[*buffer];
            input.headers_mut().iter_mut().zip(0..).for_each(|(header, order)| header.order = order);
            out.batch.clear();
            let progress = operator.apply(input, 0, out);
            let call = Some((input.len(), progress));
            input.clear();
            // Later steps get all of their rows or none.
            if progress == Progress::Done {
                router.route(&mut out.batch, false, None, &mut self.targets, &mut Vec::new());
            }
            results.resize_with(results.len().max(*stage + 1), Precomputed::default);
            results[*stage].call = call;
            std::mem::swap(&mut results[*stage].output, &mut out.batch);
        }
    }
}
