//! Runs each task on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::assemble::Assembled;
use crate::event::{Event, Handle};
use crate::task::{Command, Step, Task};

/// Room for a guest's deepest recursion on top of the host's own frames.
pub(super) const STACK_BYTES: usize = 8 << 20;

/// Wakes a thread that may not have started yet. One that has not will look for work when it does.
#[derive(Default)]
pub(super) struct Alarm(OnceLock<Thread>);

impl Alarm {
    /// Has it wake this thread from now on.
    pub fn bind(&self) {
        self.0.get_or_init(thread::current);
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.get().into_iter().for_each(Thread::unpark);
    }
}

/// The threads of one attempt. Dropping this tells them to end.
#[derive(Default)]
pub(super) struct Threads {
    running: Vec<(JoinHandle<()>, Sender<Command>, Waker)>,
    is_cancelled: Arc<AtomicBool>,
}

/// Runs `work`, and turns a panic into an error, so that a bug fails the job and does not hang it.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("a bug in wasmill stopped the job; see the panic above")))
}

impl Threads {
    pub fn spawn(
        &mut self,
        Assembled { name, task, mailbox, .. }: Assembled,
        alarm: Arc<Alarm>,
        events: Handle,
    ) -> Result<()> {
        let is_cancelled = self.is_cancelled.clone();
        let waker = Waker::from(alarm.clone());
        let run = move || {
            alarm.bind();
            if let Err(error) = guarded(|| drive(task, &is_cancelled)) {
                events.send(Event::Failed(error));
            }
        };
        let builder = thread::Builder::new().name(name).stack_size(STACK_BYTES);
        self.running.push((builder.spawn(run).context("cannot start a thread")?, mailbox, waker));
        Ok(())
    }

    pub fn tell(&self, command: Command) {
        for (_, mailbox, waker) in &self.running {
            // A task that has gone has reported why.
            let _ = mailbox.send(command);
            waker.wake_by_ref();
        }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
        self.running.iter().for_each(|(thread, ..)| thread.thread().unpark());
    }

    /// Waits for the threads to end, and says whether they did. One may be stuck in a write for ever.
    pub fn end_within(&self, patience: Duration) -> bool {
        self.cancel();
        comes_true_within(patience, || self.running.iter().all(|(thread, ..)| thread.is_finished()))
    }
}

/// Waits for `condition`, and says whether it came to hold.
pub(super) fn comes_true_within(patience: Duration, condition: impl Fn() -> bool) -> bool {
    const PAUSE: Duration = Duration::from_micros(500);
    let mut pauses = std::iter::repeat_n(PAUSE, (patience.as_micros() / PAUSE.as_micros()) as usize);
    while !condition() {
        let Some(pause) = pauses.next() else { return false };
        thread::sleep(pause);
    }
    true
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.cancel();
    }
}

fn drive(mut task: Task, is_cancelled: &AtomicBool) -> Result<()> {
    while !is_cancelled.load(Ordering::SeqCst) {
        match task.step()? {
            Step::Busy => {}
            Step::Wait(Some(wait)) => thread::park_timeout(wait),
            Step::Wait(None) => thread::park(),
        }
    }
    Ok(())
}
