//! Steps the tasks, the coordinator and the writer of an attempt on one thread, in a seeded random order.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};
use std::time::Duration;

use anyhow::Result;

use super::bugs;
use super::world::{MEANWHILE, Moment, world};
use crate::assemble::Assembled;
use crate::coordinator::{Action, Coordinator, Gathered};
use crate::event::Event;
use crate::scheduler::Scheduler;
use crate::task::{Command, Step};
use crate::writer::Writer;
use crate::{Handle, Inbox, Outcome, Request};

/// Far more than any schedule needs.
const MOST_STEPS: u32 = 1_000_000;
/// Nothing in a schedule waits this long for a reason, so a job that does has missed a wake-up.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);
const NEVER: Duration = Duration::MAX;

#[derive(Default)]
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

#[derive(Default)]
pub struct Simulated {
    wake_flags: Vec<Arc<WakeFlag>>,
    /// What the user asks for, each after so many steps.
    pub requests: Vec<(u32, Request)>,
    /// How many attempts have got through their recovery.
    pub attempts: u64,
    steps: u32,
}

/// When something can take its next step.
struct Readiness {
    /// When it has something to do.
    due: Duration,
    stalled_until: Duration,
    /// How likely it is to be chosen. Uneven weights fill channels and starve tasks.
    weight: u32,
}

impl Readiness {
    fn new() -> Self {
        let weight = world(|world| world.pick(&[1, 8, 8, 8, 30]));
        Self { due: Duration::ZERO, stalled_until: Duration::ZERO, weight }
    }

    /// When it can step, and its weight.
    fn offer(&self, is_woken: bool) -> (Duration, u32) {
        (if is_woken { self.stalled_until } else { self.due.max(self.stalled_until) }, self.weight)
    }

    fn rest(&mut self, wait: Option<Duration>) {
        world(|world| {
            self.due = wait.map_or(NEVER, |wait| world.elapsed + wait);
            self.stalled_until = world.elapsed + world.stall().unwrap_or_default();
        });
    }
}

/// One of the `offers` that can step now, or else when the first can.
fn choose(offers: impl Iterator<Item = (Duration, u32)>) -> Result<usize, Duration> {
    world(|world| {
        let mut chosen = None;
        let mut soonest = NEVER;
        let mut weights = 0;
        for (index, (from, weight)) in offers.enumerate() {
            soonest = soonest.min(from);
            if from <= world.elapsed {
                weights += weight;
                chosen = if world.rng.u32(..weights) < weight { Some(index) } else { chosen };
            }
        }
        chosen.ok_or(soonest)
    })
}

struct Tasks {
    /// A task that has failed is gone.
    running: Vec<(Assembled, Arc<WakeFlag>, Readiness)>,
    events: Handle,
}

impl Tasks {
    fn offers(&self) -> impl Iterator<Item = (Duration, u32)> {
        self.running.iter().map(|(_, wake_flag, readiness)| readiness.offer(wake_flag.0.load(Relaxed)))
    }

    fn step(&mut self, index: usize) {
        let (Assembled { name, task, .. }, wake_flag, readiness) = &mut self.running[index];
        world(|world| world.note(format_args!("step {name}")));
        wake_flag.0.store(false, Relaxed);
        match task.step() {
            Ok(Step::Busy) => readiness.rest(Some(Duration::ZERO)),
            Ok(Step::Wait(wait)) => readiness.rest(wait),
            Err(error) => {
                self.running.remove(index);
                self.events.send(Event::Failed(error));
            }
        }
    }

    fn tell(&self, command: Command) {
        world(|world| world.note(format_args!("tell {command:?}")));
        for (task, wake_flag, _) in &self.running {
            task.mailbox.send(command).unwrap();
            wake_flag.0.store(true, Relaxed);
        }
    }

    /// What they do while one operation of the writer takes its time.
    fn meanwhile(&mut self) {
        let turns = world(|world| match world.stall() {
            Some(stall) => {
                world.elapsed += stall / 4;
                world.count("slow operations", 1);
                20
            }
            None => usize::from(world.chance(0.3)),
        });
        for _ in 0..turns {
            let Ok(index) = choose(self.offers()) else { break };
            self.step(index);
        }
    }
}

/// The writer's thread.
struct Writing<'a> {
    /// It is gone after an error.
    writer: Option<Writer<'a>>,
    queue: VecDeque<Gathered>,
    events: Handle,
}

impl Writing<'_> {
    fn has_work(&self) -> bool {
        self.writer.is_some() && !self.queue.is_empty()
    }

    /// Returns how soon it has more to do, if no snapshots come.
    fn step(&mut self) -> Option<Duration> {
        self.write_and_deliver().unwrap_or_else(|error| {
            self.writer = None;
            self.events.send(Event::Failed(error));
            None
        })
    }

    fn write_and_deliver(&mut self) -> Result<Option<Duration>> {
        let Some(writer) = &mut self.writer else { return Ok(None) };
        let Some(mut gathered) = self.queue.pop_front() else { return writer.deliver() };
        let id = gathered.barrier.id;
        let bug = world(|world| world.bug);
        world(|world| {
            world.note(format_args!("write {:?}", gathered.barrier));
            world.count("checkpoints timed out", gathered.is_aborted.into());
        });
        bug.map_or(Ok(()), |bug| bugs::tamper(bug, &mut gathered, writer.pipeline))?;
        writer.write(gathered)?.into_iter().for_each(|ending| self.events.send(Event::Ended(id, ending)));
        writer.deliver()
    }
}

impl Simulated {
    fn steer(
        &mut self,
        coordinator: &mut Coordinator<'_>,
        (tasks, writing): (&Rc<RefCell<Tasks>>, &mut Writing<'_>),
        (inbox, next_event): (&Inbox, &mut Option<Event>),
    ) -> Result<Outcome> {
        let mut coordinating = Readiness::new();
        let mut writer_readiness = Readiness::new();
        loop {
            self.steps += 1;
            assert!(self.steps < MOST_STEPS, "the job never ends");
            for (_, request) in self.requests.extract_if(.., |(due, _)| *due <= self.steps) {
                inbox.handle().request(request);
            }
            *next_event = next_event.take().or_else(|| inbox.next(Some(Duration::ZERO)).ok());
            let own = [coordinating.offer(next_event.is_some()), writer_readiness.offer(writing.has_work())];
            let chosen = choose(own.into_iter().chain(tasks.borrow().offers()));
            let now = world(|world| {
                world.pass(Moment::Step);
                world.elapsed
            });
            match chosen {
                Err(soonest) => {
                    assert!(
                        soonest < now + LONGEST_SILENCE,
                        "the job hangs: nothing in it has anything to do"
                    );
                    world(|world| world.elapsed = soonest.max(now));
                }
                Ok(0) => {
                    next_event.take().map_or(Ok(()), |event| coordinator.handle(event, now))?;
                    if let Some(outcome) = coordinator.outcome {
                        return Ok(outcome);
                    }
                    coordinating.rest(coordinator.poll(now)?);
                    for action in coordinator.actions.drain(..) {
                        match action {
                            Action::Tell(command) => tasks.borrow().tell(command),
                            Action::Write(gathered) => writing.queue.push_back(gathered),
                        }
                    }
                }
                Ok(1) => {
                    let tasks = tasks.clone();
                    MEANWHILE.set(Some(Box::new(move || tasks.borrow_mut().meanwhile())));
                    writer_readiness.rest(writing.step());
                    MEANWHILE.set(None);
                }
                Ok(task) => tasks.borrow_mut().step(task - own.len()),
            }
        }
    }
}

impl Scheduler for Simulated {
    fn wakers(&mut self, count: usize) -> Vec<Waker> {
        self.wake_flags = (0..count).map(|_| Arc::default()).collect();
        self.wake_flags.iter().cloned().map(Waker::from).collect()
    }

    fn run(
        &mut self,
        tasks: Vec<Assembled>,
        mut coordinator: Coordinator<'_>,
        writer: Writer<'_>,
        inbox: &Inbox,
    ) -> Result<Outcome> {
        self.attempts += 1;
        let flagged = tasks.into_iter().zip(self.wake_flags.drain(..));
        let running = flagged.map(|(task, wake_flag)| (task, wake_flag, Readiness::new()));
        let tasks = Rc::new(RefCell::new(Tasks { running: running.collect(), events: inbox.handle() }));
        let mut writing = Writing { writer: Some(writer), queue: VecDeque::new(), events: inbox.handle() };
        let mut next_event = None;
        let outcome = self.steer(&mut coordinator, (&tasks, &mut writing), (inbox, &mut next_event));
        // As on threads, the writer finishes what it was given, and the events that remain are left.
        while writing.has_work() {
            writing.step();
        }
        next_event.into_iter().for_each(|event| inbox.handle().send(event));
        outcome
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        MEANWHILE.set(None);
    }
}
