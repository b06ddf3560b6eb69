//! Runs the parts of one attempt: each on a thread, unless a simulation steps them.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::Waker;
use std::time::Duration;

use anyhow::Result;
use wasmill_core::error::ErrorClass;

use crate::assemble::Assembled;
use crate::coordinator::{Action, Coordinator, Gathered, Outcome};
use crate::event::{Event, Inbox};
use crate::threads::{Alarm, Threads, comes_true_within, guarded};
use crate::writer::Writer;

/// How long a failed attempt's tasks get to end. Past it the job fails, since they still hold state.
const END_PATIENCE: Duration = Duration::from_secs(5);

/// Decides when an attempt's tasks, coordinator and writer take their steps.
pub(super) trait Scheduler {
    /// What wakes each of the `count` tasks of the next attempt.
    fn wakers(&mut self, count: usize) -> Vec<Waker>;

    /// How many threads can run at once.
    fn cores(&self) -> usize {
        1
    }

    /// Runs them until the attempt is over.
    fn run(
        &mut self,
        tasks: Vec<Assembled>,
        coordinator: Coordinator<'_>,
        writer: Writer<'_>,
        inbox: &Inbox,
    ) -> Result<Outcome>;
}

/// Gives each a thread.
#[derive(Default)]
pub(super) struct Threaded(Vec<Arc<Alarm>>);

impl Scheduler for Threaded {
    fn cores(&self) -> usize {
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    fn wakers(&mut self, count: usize) -> Vec<Waker> {
        self.0 = (0..count).map(|_| Arc::default()).collect();
        self.0.iter().cloned().map(Waker::from).collect()
    }

    fn run(
        &mut self,
        tasks: Vec<Assembled>,
        coordinator: Coordinator<'_>,
        writer: Writer<'_>,
        inbox: &Inbox,
    ) -> Result<Outcome> {
        let mut threads = Threads::default();
        for (task, alarm) in tasks.into_iter().zip(self.0.drain(..)) {
            threads.spawn(task, alarm, inbox.handle())?;
        }
        let outcome = coordinate(coordinator, writer, &threads, inbox);
        match (outcome, threads.end_within(END_PATIENCE)) {
            (Err(error), false) if ErrorClass::of(&error) == ErrorClass::Retryable => {
                Err(ErrorClass::Fatal.mark(error))
            }
            (outcome, _) => outcome,
        }
    }
}

/// Feeds the coordinator until the attempt is over, while the writer works on a thread of its own.
fn coordinate(
    mut coordinator: Coordinator<'_>,
    mut writer: Writer<'_>,
    threads: &Threads,
    inbox: &Inbox,
) -> Result<Outcome> {
    let clock = writer.clock;
    let events = inbox.handle();
    std::thread::scope(|scope| {
        let (to_writer, queue) = mpsc::channel::<Gathered>();
        let writing = scope.spawn(move || {
            let write_all = || loop {
                match writer.deliver()?.map_or_else(|| Ok(queue.recv()?), |wait| queue.recv_timeout(wait)) {
                    Ok(gathered) => {
                        let id = gathered.barrier.id;
                        if let Some(ending) = writer.write(gathered)? {
                            events.send(Event::Ended(id, ending));
                        }
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                }
            };
            guarded(write_all).unwrap_or_else(|error| events.send(Event::Failed(error)));
        });
        let mut steer = || loop {
            if let Some(outcome) = coordinator.outcome {
                return Ok(outcome);
            }
            let wait = coordinator.poll(clock.elapsed())?;
            for action in coordinator.actions.drain(..) {
                match action {
                    Action::Tell(command) => threads.tell(command),
                    // A writer that has gone has reported why.
                    Action::Write(gathered) => drop(to_writer.send(gathered)),
                }
            }
            if let Ok(event) = inbox.next(wait) {
                coordinator.handle(event, clock.elapsed())?;
            }
        };
        let outcome = steer();
        threads.cancel();
        inbox.handle.interrupt().set_attempt_over(true);
        drop(to_writer);
        if let Err(error) = &outcome
            && coordinator.has_lost_patience(clock.elapsed())
            && !comes_true_within(END_PATIENCE, || writing.is_finished())
        {
            // The writer is stuck in a sink, and no scope can be left without its threads.
            (inbox.last_resort)(error);
        }
        outcome
    })
}
