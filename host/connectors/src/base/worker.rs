//! A thread that makes one task's requests to a server, so that the task never waits for an answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use futures::task::AtomicWaker;
use parking_lot::{Condvar, Mutex};

use super::link::{Link, Server};

struct Queue<T> {
    items: Vec<T>,
    is_busy: bool,
    /// Why the thread has ended.
    failure: Option<anyhow::Error>,
    has_failed: bool,
    is_closed: bool,
}

impl<T> Queue<T> {
    fn check(&mut self) -> Result<()> {
        if !self.has_failed {
            return Ok(());
        }
        Err(self.failure.take().unwrap_or_else(|| anyhow!("an earlier request has failed")))
    }
}

struct Shared<T> {
    queue: Mutex<Queue<T>>,
    changed: Condvar,
    task: AtomicWaker,
}

impl<T> Shared<T> {
    /// Waits for items and takes them all. `None` means that the worker was dropped.
    fn take(&self) -> Option<Vec<T>> {
        let mut queue = self.queue.lock();
        queue.is_busy = false;
        self.changed.notify_all();
        self.changed.wait_while(&mut queue, |queue| queue.items.is_empty() && !queue.is_closed);
        queue.is_busy = true;
        (!queue.is_closed).then(|| std::mem::take(&mut queue.items))
    }

    fn fail(&self, error: anyhow::Error) {
        let mut queue = self.queue.lock();
        queue.failure = Some(error);
        queue.has_failed = true;
        drop(queue);
        self.changed.notify_all();
        self.task.wake();
    }
}

/// Handles items in the order in which they were pushed.
pub struct Worker<T> {
    shared: Arc<Shared<T>>,
    link_is_closed: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Worker<T> {
    /// `work` gets all the items that have gathered since its last call, and wakes the task when it has
    /// news. Its first error ends the thread.
    pub fn start<S: Server>(
        mut link: Link<S>,
        mut work: impl FnMut(&mut Link<S>, Vec<T>, &AtomicWaker) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let queue =
            Queue { items: Vec::new(), is_busy: false, failure: None, has_failed: false, is_closed: false };
        let shared =
            Arc::new(Shared { queue: Mutex::new(queue), changed: Condvar::new(), task: AtomicWaker::new() });
        let link_is_closed = link.is_closed.clone();
        let theirs = shared.clone();
        let run = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                std::iter::from_fn(|| theirs.take())
                    .try_for_each(|items| work(&mut link, items, &theirs.task))
            }));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("its thread has panicked"))) {
                theirs.fail(error);
            }
        };
        let thread = std::thread::Builder::new().name("store".to_owned()).spawn(run);
        Ok(Self { shared, link_is_closed, thread: Some(thread.context("cannot start a thread")?) })
    }

    pub fn push(&self, items: impl IntoIterator<Item = T>) {
        self.shared.queue.lock().items.extend(items);
        self.shared.changed.notify_all();
    }

    /// Has `waker` called at the next news, and returns the error that has ended the thread, if one has.
    pub fn watch(&self, waker: &Waker) -> Result<()> {
        self.shared.task.register(waker);
        self.shared.queue.lock().check()
    }

    /// Waits until every item has been handled.
    pub fn drain(&self) -> Result<()> {
        let mut queue = self.shared.queue.lock();
        let has_work = |queue: &mut Queue<T>| !queue.has_failed && (queue.is_busy || !queue.items.is_empty());
        self.shared.changed.wait_while(&mut queue, has_work);
        queue.check()
    }
}

impl<T> Drop for Worker<T> {
    /// Waits for the request in flight, which could otherwise overwrite what the next attempt writes.
    fn drop(&mut self) {
        self.shared.queue.lock().is_closed = true;
        self.shared.changed.notify_all();
        self.link_is_closed.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            // The thread catches its own panics.
            let _ = thread.join();
        }
    }
}
