//! Reads a split that ends once before the job does, to find the records that are out of order.

use anyhow::Result;

use super::chain::Chain;
use crate::error::Verdict;
use crate::source::{Remaining, Split};
use crate::time::Timestamp;
use crate::watermark::{Disorder, InputTime};

/// The rows of a first pass move in batches of this size, whatever the job's is.
const BATCH_SIZE: usize = 1024;

/// A first pass over one split at a time.
pub struct FirstPass {
    /// Instances of its own of the source, and of the operators up to each `time` that is measured.
    chain: Chain,
    /// The nodes that have such a `time`.
    nodes: Vec<usize>,
    /// The split's place in its task, and a second reader of it.
    current: Option<(usize, Box<dyn Split>)>,
}

impl FirstPass {
    /// Measures the output of `nodes`, which are in `chain`. What the chain puts out goes nowhere.
    pub fn new(chain: Chain, nodes: Vec<usize>) -> Self {
        Self { chain, nodes, current: None }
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
        now: Timestamp,
        mut found: impl FnMut(usize, usize, Disorder),
    ) -> Result<()> {
        let Some((slot, split)) = &mut self.current else { return Ok(()) };
        let chain = &mut self.chain;
        let round = split.read(chain.source_batch(), BATCH_SIZE).and_then(|remaining| {
            let rows = chain.source_batch().len();
            chain.take_from_source(now)?;
            chain.finish_source_round(false, now)?;
            self.nodes.iter().for_each(|&node| chain.stamping(node).input.disorder.pass(rows));
            Ok(remaining)
        });
        match round {
            Ok(Remaining::More) => return Ok(()),
            Err(error) if Verdict::of(&error) == Verdict::Passing => return Err(error),
            // The job itself will meet the fault, after the records that come before it.
            Ok(_) | Err(_) => chain.source_batch().clear(),
        }
        for &node in &self.nodes {
            found(*slot, node, std::mem::take(&mut chain.stamping(node).input.disorder).measured());
        }
        self.current = None;
        Ok(())
    }
}
