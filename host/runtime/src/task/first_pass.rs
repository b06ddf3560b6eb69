//! Reads a bounded split once before the job does, to find the records that are out of order.

use std::time::Duration;

use anyhow::Result;
use wasmill_core::clock::Clock;
use wasmill_core::error::ErrorClass;
use wasmill_core::source::{Remaining, Split};
use wasmill_core::watermark::{Disorder, InputTime};

use super::chain::{Chain, Intake};
use super::round_size::RoundSize;
use super::{Moment, Step};

/// The rows of a first pass move in batches of up to this size, whatever the job's is.
const BATCH_SIZE: usize = 1024;

/// A first pass over one split at a time.
pub struct FirstPass {
    /// Instances of its own of the source, and of the operators up to each `time` that is measured.
    chain: Chain,
    /// The nodes that have such a `time`.
    nodes: Vec<usize>,
    /// The split's place in its task, and a second reader of it.
    current: Option<(usize, Box<dyn Split>)>,
    round_size: RoundSize,
    /// What the read of a suspended round gave and left.
    suspended: Option<(usize, Remaining)>,
}

impl FirstPass {
    /// Measures the output of `nodes`, which are in `chain`. What the chain puts out goes nowhere.
    pub fn new(chain: Chain, nodes: Vec<usize>) -> Self {
        Self { chain, nodes, current: None, round_size: RoundSize::new(BATCH_SIZE), suspended: None }
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.current.is_some()
    }

    /// Starts on the split in `slot`. `time_of` gives its event time so far, for each of the nodes.
    pub(super) fn start(
        &mut self,
        slot: usize,
        open: impl FnOnce(&Chain) -> Result<Box<dyn Split>>,
        time_of: impl Fn(usize) -> InputTime,
    ) -> Result<()> {
        self.current = Some((slot, open(&self.chain)?));
        for &node in &self.nodes {
            self.chain.stamping(node).input = InputTime { disorder: Disorder::measuring(), ..time_of(node) };
        }
        Ok(())
    }

    /// Reads a batch. At the split's end it calls `found` with the slot, each node and its disorder.
    pub(super) fn step(
        &mut self,
        at: Moment,
        clock: &dyn Clock,
        mut found: impl FnMut(usize, usize, Disorder),
    ) -> Result<Step> {
        let now = at.now;
        let Some((slot, split)) = &mut self.current else { return Ok(Step::Busy) };
        let chain = &mut self.chain;
        let round = match self.suspended.take() {
            Some(read) => chain.resume(now).map(|()| read),
            None => {
                let Intake { batch, scanner, .. } = chain.intake();
                split.read_for(scanner, batch, self.round_size.rows()).and_then(|remaining| {
                    let rows = chain.intake().batch.len();
                    chain.take_from_source(now)?;
                    chain.finish_source_round(false, now)?;
                    Ok((rows, remaining))
                })
            }
        };
        if chain.is_suspended() {
            self.suspended = round.ok();
            return Ok(Step::Wait(None));
        }
        let round = round.map(|(rows, remaining)| {
            self.nodes.iter().for_each(|&node| chain.stamping(node).input.disorder.pass(rows));
            self.round_size.note(rows, clock.elapsed() - at.elapsed, Duration::ZERO);
            self.round_size.finish();
            remaining
        });
        match round {
            Ok(Remaining::More) => return Ok(Step::Busy),
            Err(error) if ErrorClass::of(&error) == ErrorClass::Retryable => return Err(error),
            // The job itself will meet the fault, after the records that come before it.
            Ok(_) | Err(_) => chain.intake().batch.clear(),
        }
        for &node in &self.nodes {
            found(*slot, node, std::mem::take(&mut chain.stamping(node).input.disorder).measured());
        }
        self.current = None;
        Ok(Step::Busy)
    }
}
