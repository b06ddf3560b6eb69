//! One life of a simulated process: its settings, the real [`Job`], and how it ends.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use wasmill_core::manifest::Document;
use wasmill_core::registry::NodeType;
use wasmill_core::storage::{FolderStorage, Storage};

use super::bugs::Bug;
use super::ends::{Broker, Printer};
use super::scenario::{CHECKPOINTS, Scenario, Target};
use super::scheduler::Simulated;
use super::storage::Bucket;
use super::world::{Faults, Killed, SimulatedClock, World, world};
use crate::test_registry::REGISTRY;
use crate::{Guarantee, Inbox, Job, Outcome, Part, Pipeline, Request, Settings, StartOptions};

/// How long a paced source takes over its input, which leaves room for several checkpoints.
const PACED_SECONDS: f64 = 0.04;

/// What a process is started with, and what happens to it.
#[derive(Default)]
pub struct Life {
    /// The manifest's keys that concern the whole job.
    pub settings: String,
    pub is_paced: bool,
    pub options: StartOptions,
    pub faults: Faults,
    pub requests: Vec<(u32, Request)>,
}

pub struct Ended {
    /// `None` if it was killed.
    pub outcome: Option<Result<Outcome>>,
    /// Whether it got through its first recovery.
    pub has_recovered: bool,
}

/// A scenario's graph with its components loaded, which takes longer than a schedule.
pub struct Installed {
    pub scenario: Scenario,
    pipeline: Option<Pipeline>,
}

impl Scenario {
    pub fn storage(&self) -> Arc<dyn Storage> {
        if self.uses_bucket { Arc::new(Bucket) } else { Arc::new(FolderStorage::new(CHECKPOINTS)) }
    }
}

impl Life {
    /// Settings that may differ at each start of a job.
    pub fn any(world: &mut World, backends: &[&str]) -> Self {
        let settings = format!(
            "parallelism = {}\nbatch_size = {}\nstate.backend = '{}'\nrestart = {{ attempts = {}, delay = '0s' }}\n\
             checkpoint = {{ interval = '{}', min_pause = '{}', timeout = '{}', max_in_flight = {}, retain = {} }}\n",
            world.pick(&[1, 2, 2, 3, 3, 5]),
            world.pick(&[1, 2, 7, 64, 1024]),
            world.pick(backends),
            world.pick(&[0, 2, 5]),
            world.pick(&["2ms", "5ms", "5ms", "9ms", "15ms", "1h"]),
            world.pick(&["0s", "0s", "3ms"]),
            world.pick(&["3ms", "10m", "10m"]),
            world.pick(&[1, 1, 3]),
            world.pick(&[1, 2, 3]),
        );
        Self { settings, is_paced: world.chance(0.8), ..Self::default() }
    }
}

impl Installed {
    pub fn new(scenario: Scenario) -> Self {
        Self { scenario, pipeline: None }
    }

    /// The graph with this life's settings, and with sources and sinks that remember no earlier one.
    fn pipeline(&mut self, life: &Life) -> Result<Pipeline> {
        let path = Path::new("pipeline.toml");
        let scenario = &self.scenario;
        let mut pipeline = match self.pipeline.take() {
            Some(pipeline) => pipeline,
            None => Pipeline::from_document(&Document::parse(path, &scenario.graph, &[])?, &REGISTRY)?,
        };
        let files = scenario.outputs.iter().map(|output| match &output.target {
            Target::Files(keys) => format!("{} = {{ {keys} }}\n", output.name),
            Target::Printer | Target::Broker => String::new(),
        });
        let document = Document::parse(path, &(life.settings.clone() + &files.collect::<String>()), &[])?;
        let root = document.root();
        let mut inputs = scenario.inputs.iter();
        let mut outputs = scenario.outputs.iter();
        pipeline.settings = Settings::from_manifest(&root);
        pipeline.settings.checkpoint.storage = Some(scenario.storage());
        pipeline.settings.checkpoint.guarantee = match (scenario.guarantee, world(|world| world.bug)) {
            (Guarantee::ExactlyOnce, Some(Bug::NoAlignment)) => Guarantee::AtLeastOnce,
            (guarantee, _) => guarantee,
        };
        for (node, part) in pipeline.plan.nodes.iter().zip(&mut pipeline.parts) {
            match part {
                Part::Source(source) => {
                    let input = inputs.next().unwrap();
                    let records: usize = input.0.iter().map(|split| split.len()).sum();
                    source.factory = Arc::new(input.clone());
                    source.rate = life.is_paced.then_some(records.max(10) as f64 / PACED_SECONDS);
                }
                Part::Operator(_) => {}
                Part::Sink(sink) => {
                    let name = node.name.clone();
                    let buffer = Vec::new();
                    let define = || {
                        let table = root.table(&node.name)?;
                        (NodeType::named(REGISTRY.sinks, &table)?.define)(&table, &mut node.shape.clone())
                    };
                    *sink = match outputs.next().unwrap().target {
                        Target::Files(_) => define().context("a file sink was refused")?.into(),
                        Target::Printer => Arc::new(Printer { name, buffer }),
                        Target::Broker => Arc::new(Broker { name, buffer }),
                    };
                }
            }
        }
        drop(root);
        document.problems.check()?;
        Ok(pipeline)
    }

    pub fn run(&mut self, life: Life) -> Result<Ended> {
        let mut job = Job::new(self.pipeline(&life)?, Inbox::with_last_resort(|error| panic!("{error:#}")));
        job.clock = Arc::new(SimulatedClock);
        let mut scheduler = Simulated::default();
        scheduler.requests = life.requests;
        world(|world| {
            world.note(format_args!("start with {:?} in {:?}\n{}", life.options, life.faults, life.settings));
            world.set_faults(life.faults);
        });
        let outcome = match catch_unwind(AssertUnwindSafe(|| job.run_on(&mut scheduler, &life.options))) {
            Ok(outcome) => Some(outcome),
            Err(cause) if cause.is::<Killed>() => None,
            Err(panic) => resume_unwind(panic),
        };
        let checkpoints = job.live().checkpoints.read();
        let has_recovered = scheduler.attempts > 0;
        world(|world| {
            world.set_faults(Faults::default());
            let shown = outcome.as_ref().map(|it| it.as_ref().map_err(|error| format!("{error:#}")));
            world.note(format_args!("end with {shown:?}"));
            world.count("checkpoints completed", checkpoints.completed);
            world.count("checkpoints failed", checkpoints.failed);
            world.count("restarts within a process", scheduler.attempts.saturating_sub(1));
            let kills = if has_recovered { "kills" } else { "kills during recovery" };
            world.count(kills, outcome.is_none().into());
        });
        self.pipeline = Some(job.pipeline);
        Ok(Ended { outcome, has_recovered })
    }
}
