//! A thread that makes one task's requests to a server, so that the task never waits for an answer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use futures::task::AtomicWaker;

use super::link::{Link, Server};

/// Handles items in the order in which they were pushed.
pub struct Worker<T> {
    /// The thread ends once this sender is gone.
    thread: Option<(Sender<Vec<T>>, JoinHandle<()>)>,
    /// How many more items the thread has handled, or the error that has ended it.
    reports: Receiver<Result<usize>>,
    unhandled: usize,
    task: Arc<AtomicWaker>,
    link_is_closed: Arc<AtomicBool>,
}

impl<T: Send + 'static> Worker<T> {
    /// `work` gets all the items that have gathered since its last call, and wakes the task when it has
    /// news. Its first error ends the thread.
    pub fn start<S: Server>(
        mut link: Link<S>,
        mut work: impl FnMut(&mut Link<S>, &[T], &AtomicWaker) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (inbox, queue) = mpsc::channel::<Vec<T>>();
        let (reporter, reports) = mpsc::channel();
        let link_is_closed = link.is_closed.clone();
        let task = Arc::new(AtomicWaker::new());
        let waker = task.clone();
        let run = move || {
            while let Ok(mut items) = queue.recv() {
                items.extend(queue.try_iter().flatten());
                let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut link, &items, &waker)));
                if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("its thread has panicked"))) {
                    drop(reporter.send(Err(error)));
                    return waker.wake();
                }
                drop(reporter.send(Ok(items.len())));
            }
        };
        let thread = std::thread::Builder::new().name("store".to_owned()).spawn(run);
        let thread = Some((inbox, thread.context("cannot start a thread")?));
        Ok(Self { thread, reports, unhandled: 0, task, link_is_closed })
    }

    pub fn push(&mut self, items: Vec<T>) {
        self.unhandled += items.len();
        if let Some((inbox, _)) = &self.thread {
            // A thread that has ended has reported why.
            drop(inbox.send(items));
        }
    }

    /// Has `waker` called at the next news, and returns the error that has ended the thread, if one has.
    pub fn watch(&mut self, waker: &Waker) -> Result<()> {
        self.task.register(waker);
        self.unhandled -= self.reports.try_iter().sum::<Result<usize>>()?;
        Ok(())
    }

    /// Waits until every item has been handled.
    pub fn drain(&mut self) -> Result<()> {
        while self.unhandled > 0 {
            self.unhandled -= self.reports.recv().context("an earlier request has failed")??;
        }
        Ok(())
    }
}

impl<T> Drop for Worker<T> {
    /// Waits for the request in flight, which could otherwise overwrite what the next attempt writes.
    fn drop(&mut self) {
        self.link_is_closed.store(true, Relaxed);
        if let Some((inbox, thread)) = self.thread.take() {
            drop(inbox);
            // The thread catches its own panics.
            let _ = thread.join();
        }
    }
}
