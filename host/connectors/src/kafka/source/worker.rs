//! A thread that makes a source's blocking network calls, since its tasks must not block.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;

/// How long the end of a job waits for a worker, which may be stuck on a cluster that is away.
const END_PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it closes the thread's inbox, and waits a while for the thread to end.
pub(super) struct Worker<T> {
    inbox: Option<Sender<T>>,
    ended: Mutex<Receiver<()>>,
}

impl<T: Send + 'static> Worker<T> {
    pub fn spawn(name: &str, work: impl FnOnce(Receiver<T>) + Send + 'static) -> Result<Self> {
        let (inbox, messages) = mpsc::channel();
        let (alive, ended) = mpsc::channel();
        let run = move || {
            work(messages);
            drop(alive);
        };
        std::thread::Builder::new().name(name.to_owned()).spawn(run).context("cannot start a thread")?;
        Ok(Self { inbox: Some(inbox), ended: Mutex::new(ended) })
    }

    pub fn send(&self, message: T) {
        // The thread ends only when the inbox is closed.
        let _ = self.inbox.as_ref().map(|inbox| inbox.send(message));
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.inbox = None;
        let _ = self.ended.get_mut().recv_timeout(END_PATIENCE);
    }
}
