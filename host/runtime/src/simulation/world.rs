//! Everything that a simulated job can see or change, and the seeded generator that decides its faults.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{Arguments, Write};
use std::io;
use std::panic::resume_unwind;
use std::time::Duration;

use fastrand::Rng;
use tracing::subscriber::DefaultGuard;
use wasmill_core::clock::Clock;
use wasmill_core::log;
use wasmill_core::time::Timestamp;

use super::bugs::Bug;
use super::files::Files;

/// Is in the message of every error that the simulator makes.
pub const INJECTED: &str = "an injected fault";

/// How often each kind of thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

/// What unwinds a process that is killed.
pub struct Killed;

/// The moments at which a process can be killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Before a step of a task, the coordinator or the writer.
    Step,
    /// Before an operation on storage.
    Operation,
    /// Just after a checkpoint or a file of output has got its name.
    Naming,
}

/// The faults that are injected into one process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// It is killed once this many such moments have passed.
    pub kill_after: Option<(u32, Moment)>,
    /// The chance that an operation starts an outage.
    pub failures: f64,
    /// The chance that a step or an operation is held up.
    pub stalls: f64,
    /// The chance that the wall clock jumps at a step.
    pub jumps: f64,
}

#[derive(Default)]
pub struct World {
    pub rng: Rng,
    pub faults: Faults,
    pub bug: Option<Bug>,
    pub files: Files,
    /// The objects of a store that has no locks.
    pub objects: BTreeMap<String, Vec<u8>>,
    /// By sink, the rows that have left the machine with no transaction.
    pub printed: BTreeMap<String, Vec<u8>>,
    pub elapsed: Duration,
    pub tally: Tally,
    /// All that has happened, if it is wanted.
    pub trace: Option<String>,
    /// Set while a killed process unwinds, so that it changes nothing more.
    pub is_dead: bool,
    wall_offset_ms: i64,
    /// How many more operations fail.
    outage: u32,
    log: Option<DefaultGuard>,
}

/// Adds the log's lines to the trace.
struct TraceWriter;

impl std::io::Write for TraceWriter {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        world(|world| world.note(format_args!("log: {}", String::from_utf8_lossy(line).trim_end())));
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

thread_local! {
    static WORLD: RefCell<World> = RefCell::new(World::new(0));
    /// Lets the tasks get on while the writer waits for storage.
    pub static MEANWHILE: RefCell<Option<Box<dyn FnMut()>>> = const { RefCell::new(None) };
}

/// Works on this thread's world. `work` must not call into the job.
pub fn world<T>(work: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(work)
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), wall_offset_ms: 1_800_000_000_000, ..Self::default() }
    }

    /// Makes it this thread's, in place of the machine's disk, log and random numbers.
    pub fn enter(mut self) {
        fastrand::seed(self.rng.u64(..));
        wasmill_core::operator::stop_ticks();
        wasmill_core::disk::STAND_IN.set(Some(&super::storage::SimulatedDisk));
        self.log = Some(tracing::subscriber::set_default(log::Format::Text.subscriber(|| TraceWriter)));
        WORLD.set(self);
    }

    /// Takes this thread's world away from it.
    pub fn leave() -> Self {
        wasmill_core::disk::STAND_IN.set(None);
        Self { log: None, ..WORLD.replace(Self::new(0)) }
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.rng.f64() < probability
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    pub fn note(&mut self, what: Arguments<'_>) {
        if let Some(trace) = &mut self.trace {
            writeln!(trace, "{:>9} µs  {what}", self.elapsed.as_micros()).unwrap();
        }
    }

    pub fn count(&mut self, what: &'static str, times: u64) {
        if times > 0 {
            *self.tally.entry(what).or_default() += times;
            self.note(format_args!("** {what}"));
        }
    }

    pub fn set_faults(&mut self, faults: Faults) {
        self.faults = faults;
        self.outage = 0;
        self.is_dead = false;
    }

    /// The wall clock, in microseconds.
    pub fn micros(&self) -> i64 {
        self.wall_offset_ms * 1000 + self.elapsed.as_micros() as i64
    }

    /// For how long the one whose turn it is is held up, if it is.
    pub fn stall(&mut self) -> Option<Duration> {
        self.chance(self.faults.stalls).then(|| Duration::from_micros(self.rng.u64(200..15_000)))
    }

    /// Lets a little time pass, and kills the process if this is its moment.
    pub fn pass(&mut self, moment: Moment) {
        self.elapsed += Duration::from_micros(self.rng.u64(1..30));
        if moment == Moment::Step && self.chance(self.faults.jumps) {
            self.wall_offset_ms += self.pick(&[-3_600_000, -20, 20, 3_600_000]);
            self.count("clock jumps", 1);
        }
        match &mut self.faults.kill_after {
            Some((0, chosen)) if *chosen == moment => {
                self.is_dead = true;
                resume_unwind(Box::new(Killed));
            }
            Some((left, chosen)) if *chosen == moment => *left -= 1,
            _ => {}
        }
    }

    /// Fails during an outage.
    pub fn check_outage(&mut self) -> io::Result<()> {
        if self.outage == 0 && self.chance(self.faults.failures) {
            self.outage = self.pick(&[1, 1, 1, 2, 5, 30]);
        }
        if self.outage == 0 {
            return Ok(());
        }
        self.outage -= 1;
        self.count("failed operations", 1);
        Err(io::Error::other(INJECTED))
    }
}

/// Carries out an operation on storage. It may be slow, fail, or take effect and be reported as failed.
pub fn operate<T>(what: Arguments<'_>, effect: impl FnOnce(&mut World) -> io::Result<T>) -> io::Result<T> {
    if world(|world| world.is_dead) {
        return Err(io::Error::other("the process is dead"));
    }
    if let Some(mut meanwhile) = MEANWHILE.take() {
        meanwhile();
        MEANWHILE.set(Some(meanwhile));
    }
    world(|world| {
        world.pass(Moment::Operation);
        world.note(what);
        let Err(error) = world.check_outage() else { return effect(world) };
        if world.chance(0.4) && effect(world).is_ok() {
            world.count("lost answers", 1);
        }
        Err(error)
    })
}

/// The clocks of this thread's world.
pub struct SimulatedClock;

impl Clock for SimulatedClock {
    fn now(&self) -> Timestamp {
        world(|world| world.micros() / 1000)
    }

    fn elapsed(&self) -> Duration {
        world(|world| world.elapsed)
    }
}
