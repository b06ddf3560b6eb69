//! Runs the nodes before an operator on from a savepoint, and hands that operator's input to the caller.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use wasmill_core::bail_usage;
use wasmill_core::batch::Batch;
use wasmill_core::checkpoint::{Saved, Store};
use wasmill_core::operator::{Context, Instance, Operator, OperatorFactory, Progress};
use wasmill_core::source::Places;
use wasmill_core::state::State;
use wasmill_core::state::memory::MemoryState;
use wasmill_core::storage::MemoryStorage;
use wasmill_core::time::Timestamp;

use crate::restore_point::{Loaded, RestorePoint};
use crate::scheduler::Threaded;
use crate::{Inbox, Job, Part, Pipeline, Version, unique_name};

/// So long that only the last checkpoint is taken.
const NEVER: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Is given each batch of an operator's input, and the wall clock.
pub type OnInput = Box<dyn FnMut(&Batch, Timestamp) -> Result<()> + Send>;

/// Stands in for the operator.
#[derive(Clone)]
struct Tap(Arc<Mutex<OnInput>>);

impl OperatorFactory for Tap {
    fn open(&self, _: Instance) -> Result<Box<dyn Operator>> {
        Ok(Box::new(self.clone()))
    }

    /// It would never fire the operator's timers.
    fn cached(&self, _: Box<dyn State>) -> Box<dyn State> {
        Box::new(MemoryState::default())
    }
}

impl Operator for Tap {
    fn process(&mut self, batch: &Batch, _: usize, cx: &mut Context<'_>) -> Result<Progress> {
        (self.0.lock())(batch, cx.now.processing).map(|()| Progress::Done)
    }
}

/// An operator and the nodes before it, at a savepoint that they fit.
pub struct Tapped {
    /// The pipeline, with the components that the savepoint's job ran.
    pub pipeline: Pipeline,
    /// The names behind the origins of the rows.
    pub places: Arc<Places>,
    node: usize,
    restore_point: RestorePoint,
}

impl Tapped {
    /// Changes nothing, here or later, in the savepoint, the job's checkpoints or any sink.
    pub fn new(pipeline: &Pipeline, node: usize, mut saved: Saved) -> Result<Self> {
        let nodes = pipeline.upstream(node);
        let is_needed = |name: &String| nodes.iter().any(|&id| pipeline.plan.nodes[id].name == *name);
        saved.checkpoint.nodes.retain(|name, _| is_needed(name));
        let mut pipeline = pipeline.side_pipeline(&nodes);
        pipeline.adopt(&Version::resume(&pipeline, Some(&saved), Some(&[]))?);
        saved.checkpoint.nodes.values_mut().for_each(|record| record.upgraded = None);
        for (id, source) in pipeline.sources() {
            if !source.factory.may_be_read_aside() {
                bail_usage!(
                    "{} cannot be read beside its job; trace the running job",
                    pipeline.plan.nodes[id]
                );
            }
        }
        // One instance sees every row and every watermark.
        pipeline.settings.parallelism = 1;
        pipeline.settings.checkpoint.interval = NEVER;
        pipeline.settings.cluster = None;
        let restore_point = RestorePoint::new(&pipeline, Some(Loaded::new(saved)?), Some(&[]), "")?;
        Ok(Self { pipeline, places: Arc::default(), node, restore_point })
    }

    /// Reads on until the sources have no more for now.
    pub fn run(self, on_input: OnInput) -> Result<()> {
        let Self { mut pipeline, places, node, restore_point } = self;
        pipeline.parts[node] = Part::Operator(Arc::new(Tap(Arc::new(Mutex::new(on_input)))));
        let mut job = Job::aside(pipeline, Inbox::with_last_resort(|_| {}));
        job.places = Some(places);
        job.attach();
        let mut store = Store::open(Arc::new(MemoryStorage::default()), unique_name(), 1)?;
        store.take_over()?;
        let outcome = job.attempt(&mut Threaded::default(), &mut store, &restore_point, false);
        outcome.map(drop).context("cannot read on from the savepoint")
    }
}
