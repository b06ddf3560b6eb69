//! One schedule: several short-lived processes under faults, then a fault-free one that must finish, and the
//! result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Context, Result, anyhow, bail, ensure};
use wasmill_core::checkpoint::{Saved, SplitState};
use wasmill_core::storage::FolderStorage;

use super::bugs::Bug;
use super::ends::{Input, offset};
use super::judge::{self, Results, Seen};
use super::process::{Ended, Installed, Life};
use super::scenario::{CHECKPOINTS, Scenario};
use super::world::{Faults, INJECTED, Moment, Tally, World, world};
use crate::{Guarantee, Outcome, Request, Savepoint, StartOptions};

/// Seeds in a row that share their graph and input, since loading and judging those costs most.
pub const SEEDS_IN_A_SCENARIO: u64 = 10;

/// The schedules that are counted, each with what the graph of one contains.
pub const FEATURES: [(&str, &str); 8] = [
    ("schedules with a group", "'group'"),
    ("schedules with a pattern", "'pattern'"),
    ("schedules with a rank", "'rank'"),
    ("schedules with a temporal join", "temporal = true"),
    ("schedules with an over", "'over'"),
    ("schedules with an unbounded join", "unbounded = true"),
    ("schedules with an upsert", "'upsert'"),
    ("schedules with guests", "'wasm'"),
];

/// Runs schedules on this thread.
pub struct Simulator {
    pub bug: Option<Bug>,
    pub backends: &'static [&'static str],
    pub traces: bool,
    /// The last scenario by its number, with the output of its undisturbed run.
    pub loaded: Option<(u64, Installed, Results)>,
}

pub struct ScheduleResult {
    pub result: Result<()>,
    pub tally: Tally,
    pub trace: String,
}

impl Default for Simulator {
    fn default() -> Self {
        Self { bug: None, backends: &["memory"], traces: false, loaded: None }
    }
}

fn unwound<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(anyhow!("panic: {}", text.unwrap_or_default()))
    })
}

/// The output of one process with one instance of each node, no checkpoint but its last, and no faults.
fn undisturbed(installed: &mut Installed) -> Result<Results> {
    World::new(0).enter();
    let life =
        Life { settings: "parallelism = 1\ncheckpoint.interval = '1h'\n".to_owned(), ..Life::default() };
    let ended = unwound(|| installed.run(life));
    let world = World::leave();
    let outcome = ended?.outcome.context("it was killed")?.context("the undisturbed run failed")?;
    ensure!(outcome == Outcome::Finished, "the undisturbed run ended as {outcome:?}");
    judge::results(&installed.scenario, &world)
}

impl Simulator {
    pub fn run(&mut self, seed: u64) -> ScheduleResult {
        let (mut tally, mut trace) = Default::default();
        let result = self.judge(seed, &mut tally, &mut trace);
        ScheduleResult { result, tally, trace }
    }

    fn judge(&mut self, seed: u64, tally: &mut Tally, trace: &mut String) -> Result<()> {
        let number = seed / SEEDS_IN_A_SCENARIO;
        self.loaded.take_if(|(loaded, ..)| *loaded != number);
        let (_, installed, expected) = match &mut self.loaded {
            Some(loaded) => loaded,
            none => {
                let mut installed = Installed::new(Scenario::new(number));
                let expected =
                    undisturbed(&mut installed).with_context(|| installed.scenario.graph.clone())?;
                none.insert((number, installed, expected))
            }
        };
        let mut start = World::new(seed);
        let scenario = installed.scenario.clone();
        start.trace = self.traces.then(|| format!("{:?}\n{}", scenario.guarantee, scenario.graph));
        start.bug = self.bug;
        start.enter();
        let read = unwound(|| User::new(installed, self.backends).see_it_through());
        let mut end = World::leave();
        *tally = std::mem::take(&mut end.tally);
        *trace = end.trace.take().unwrap_or_default();
        let inputs = read?;
        let found = judge::results(&scenario, &end)?;
        let read = Scenario { inputs, ..scenario.clone() };
        let rows = if read.records() == scenario.records() {
            judge::compare(&scenario, &found, expected)?
        } else {
            judge::compare(&scenario, &found, &undisturbed(&mut Installed::new(read))?)?
        };
        tally.insert("rows compared", rows);
        for (what, sign) in FEATURES {
            tally.insert(what, scenario.graph.contains(sign).into());
        }
        let schedules = match scenario.guarantee {
            Guarantee::ExactlyOnce => "schedules under exactly-once",
            Guarantee::AtLeastOnce => "schedules under at-least-once",
            Guarantee::AtMostOnce => "schedules under at-most-once",
        };
        tally.insert(schedules, 1);
        Ok(())
    }
}

/// Starts the job again and again, and now and then stops it, saves it or takes it back.
struct User<'a> {
    installed: &'a mut Installed,
    backends: &'a [&'a str],
    /// Given again at each start, until one has got through its recovery.
    options: StartOptions,
    /// Tells of the savepoints that the job has acknowledged.
    saved: (Sender<String>, Receiver<String>),
    has_gone_back: bool,
    has_drained: bool,
    seen: Seen,
}

fn storm(world: &mut World) -> Faults {
    let kill_after = match world.rng.u8(..10) {
        0..=2 => Some((world.rng.u32(..700), Moment::Step)),
        3 | 4 => Some((world.rng.u32(..400), Moment::Operation)),
        5 | 6 => Some((world.rng.u32(..50), Moment::Operation)),
        7 | 8 => Some((world.rng.u32(..10), Moment::Naming)),
        _ => None,
    };
    Faults {
        kill_after,
        failures: world.pick(&[0.0, 0.0, 0.003, 0.02]),
        stalls: world.pick(&[0.0, 0.005, 0.03]),
        jumps: world.pick(&[0.0, 0.0, 0.01]),
    }
}

fn maybe_lose_power(world: &mut World) {
    if world.chance(0.45) {
        world.count("power losses", 1);
        world.files.lose_power(&mut world.rng);
    }
}

fn is_whole(place: &str) -> bool {
    Saved::open(place).is_ok_and(|saved| saved.verify().is_ok())
}

impl<'a> User<'a> {
    fn new(installed: &'a mut Installed, backends: &'a [&'a str]) -> Self {
        let (options, seen) = Default::default();
        let saved = mpsc::channel();
        Self { installed, backends, options, saved, has_gone_back: false, has_drained: false, seen }
    }

    /// Returns the input that the finished job has read.
    fn see_it_through(mut self) -> Result<Vec<Input>> {
        for _ in 0..world(|world| world.rng.usize(1..=6)) {
            let requests = self.requests();
            let faults = world(storm);
            if let Some(Err(error)) = self.start(requests, faults)? {
                let is_excused = |excuse| format!("{error:#}").contains(excuse);
                let excuses = [INJECTED, "stopped while the server was slow or away"];
                ensure!(excuses.into_iter().any(is_excused), "the job failed of its own accord: {error:#}");
            }
            world(maybe_lose_power);
            self.maybe_go_back()?;
        }
        match self.start(Vec::new(), Faults::default())? {
            Some(Ok(Outcome::Finished)) => world(|world| judge::check_nothing_is_left(world))?,
            Some(Ok(Outcome::AlreadyFinished)) => {}
            Some(Err(error)) => return Err(error.context("the job failed in the calm")),
            other => bail!("the job ended as {other:?} in the calm"),
        }
        world(maybe_lose_power);
        world(|world| self.seen.look(world).and(self.seen.check_all_are_there(world)))?;
        if self.has_drained { self.input_read() } else { Ok(self.installed.scenario.inputs.clone()) }
    }

    fn start(&mut self, requests: Vec<(u32, Request)>, faults: Faults) -> Result<Option<Result<Outcome>>> {
        // An earlier checkpoint is cleaned away only once the job has gone back to it.
        self.options.from.take_if(|from| from.starts_with(CHECKPOINTS) && !is_whole(from));
        self.options.overwrite = self.options.fresh || self.options.from.is_some();
        self.options.overwrite_all = self.options.overwrite;
        let any = world(|world| Life::any(world, self.backends));
        let life = Life { options: self.options.clone(), requests, faults, ..any };
        let Ended { outcome, has_recovered } = self.installed.run(life)?;
        if has_recovered || matches!(outcome, Some(Ok(_))) {
            self.options = StartOptions::default();
        }
        if !self.options.overwrite {
            world(|world| self.seen.look(world))?;
        }
        Ok(outcome)
    }

    fn requests(&mut self) -> Vec<(u32, Request)> {
        let savepoint = || {
            let place = format!("/simulated/saved/{:x}", fastrand::u64(..));
            let saved = self.saved.0.clone();
            let target = Arc::new(FolderStorage::new(&place));
            let done =
                move |result: Result<()>| result.iter().for_each(|()| saved.send(place.clone()).unwrap());
            Savepoint { target, done: Box::new(done) }
        };
        let (choice, step) = world(|world| (world.rng.u8(..40), world.rng.u32(..300)));
        let request = match choice {
            0..=5 => Request::Savepoint(savepoint()),
            6..=8 => Request::Stop { drain: false, savepoint: None },
            9 | 10 => Request::Stop { drain: false, savepoint: Some(savepoint()) },
            11 => Request::Stop { drain: true, savepoint: None },
            _ => return Vec::new(),
        };
        self.has_drained |= matches!(request, Request::Stop { drain: true, .. });
        vec![(step, request)]
    }

    fn maybe_go_back(&mut self) -> Result<()> {
        let savepoint = self.saved.1.try_iter().last();
        if let Some(place) = &savepoint {
            Saved::open(place)
                .and_then(|saved| saved.verify())
                .context("an acknowledged savepoint is not whole")?;
            world(|world| world.count("savepoints", 1));
        }
        // Going back prints rows again, as the user has asked.
        if self.options.overwrite || self.installed.scenario.guarantee == Guarantee::AtMostOnce {
            return Ok(());
        }
        let (from, what) = match (world(|world| world.rng.u8(..30)), savepoint) {
            (0, _) => (None, "fresh starts over old output"),
            (1 | 2, _) if !self.has_gone_back => match self.oldest_checkpoint() {
                None => return Ok(()),
                found => (found, "starts from an earlier checkpoint"),
            },
            (3..=15, Some(place)) => (Some(place), "starts from a savepoint"),
            _ => return Ok(()),
        };
        world(|world| world.count(what, 1));
        self.options = StartOptions {
            fresh: from.is_none(),
            from,
            overwrite: true,
            overwrite_all: true,
            ..StartOptions::default()
        };
        self.has_gone_back = true;
        self.seen = Seen::default();
        Ok(())
    }

    fn oldest_checkpoint(&self) -> Option<String> {
        let names: Vec<_> =
            world(|world| world.files.under(CHECKPOINTS).map(|(name, _)| name.to_owned()).collect());
        let metadata = names.iter().filter(|name| name.starts_with("checkpoint-"));
        metadata.map(|name| format!("{CHECKPOINTS}/{name}")).find(|place| is_whole(place))
    }

    /// The input up to where the last checkpoint says that it was read.
    fn input_read(&self) -> Result<Vec<Input>> {
        let scenario = &self.installed.scenario;
        let operator_state =
            Saved::newest(&scenario.storage())?.context("there is no checkpoint")?.operator_state()?;
        let mut inputs = scenario.inputs.clone();
        for (source, input) in inputs.iter_mut().enumerate() {
            for entry in operator_state[&format!("s{source}")].instances.iter().flatten() {
                let split = SplitState::from_state_entry(entry)?;
                let records = &mut input.0[split.name.parse::<usize>()?];
                *records = records[..offset(split.position.as_deref()).min(records.len())].into();
            }
        }
        world(|world| world.count("drains", 1));
        Ok(inputs)
    }
}
