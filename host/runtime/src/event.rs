//! The events that a job's coordinator receives, from the job's threads and from outside.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::Result;
use wasmill_core::checkpoint::Saved;
use wasmill_core::storage::{self, Storage};

use crate::job_control::Interrupt;
use crate::task::Report;
use crate::{Live, Upgrade};

/// Where a savepoint goes, and who is told how it went.
pub struct Savepoint {
    /// An empty store.
    pub target: Arc<dyn Storage>,
    /// Called once, unless the job fails first.
    pub done: Box<dyn FnOnce(Result<()>) + Send>,
}

impl Savepoint {
    /// The store at a path or URL, if it can take a savepoint.
    pub fn target(location: &str) -> Result<Arc<dyn Storage>> {
        let target = storage::at(location, Path::new(""))?;
        Saved::check_savepoint_target(&*target).map(|()| target)
    }
}

/// What a job is asked to do.
pub enum Request {
    /// Take a checkpoint now, and copy it.
    Savepoint(Savepoint),
    /// Take a checkpoint now, and swap an operator's component at its barrier.
    Upgrade(Upgrade),
    /// Take a last checkpoint and end.
    Stop {
        /// Whether to end time first, so that every window closes and the job is finished.
        drain: bool,
        /// A copy of the last checkpoint.
        savepoint: Option<Savepoint>,
    },
}

/// How a checkpoint ended once all its snapshots were in.
pub(super) enum Ending {
    /// It is durable, and its sinks' work is committed.
    Complete,
    /// It could not be written. The job can go on, and the next one takes in its sinks' work.
    Failed(anyhow::Error),
}

pub(super) enum Event {
    Request(Request),
    Report(Report),
    /// A sink holds so much that it wants a checkpoint now.
    Hurry,
    /// A sink holds so much that the sources must wait, or no longer does.
    Pause {
        node: usize,
        is_paused: bool,
    },
    /// Withheld rows are being written, which may block for ever, or no longer are.
    Releasing(bool),
    Ended(u64, Ending),
    /// A task, or the work of a sink, has failed, and the attempt with it.
    Failed(anyhow::Error),
}

/// Lets any thread steer a job.
#[derive(Clone)]
pub struct Handle(Sender<Event>, Arc<Interrupt>, Arc<Live>);

impl Handle {
    pub(super) fn new(events: Sender<Event>) -> Self {
        Self(events, Arc::default(), Arc::default())
    }

    pub(super) fn interrupt(&self) -> &Interrupt {
        &self.1
    }

    /// Asks the job for something. A job that has ended drops the request.
    pub fn request(&self, request: Request) {
        let is_stop = matches!(request, Request::Stop { .. });
        self.send(Event::Request(request));
        if is_stop {
            self.interrupt().note_stop();
            self.live().note_stopping();
        }
    }

    /// What can be seen of the job.
    pub fn live(&self) -> &Arc<Live> {
        &self.2
    }

    pub(super) fn send(&self, event: Event) {
        // Nobody is left to tell once the job has gone.
        let _ = self.0.send(event);
    }
}

/// The requests that wait for a job. It can be made before the job, so that no signal is missed.
pub struct Inbox {
    events: Receiver<Event>,
    pub(super) handle: Handle,
    pub(super) last_resort: Box<dyn Fn(&anyhow::Error) + Send>,
}

impl Inbox {
    /// `last_resort` is given the error of a job that cannot return it, since a sink hangs.
    pub fn with_last_resort(last_resort: impl Fn(&anyhow::Error) + Send + 'static) -> Self {
        let (sender, events) = mpsc::channel();
        Self { events, handle: Handle::new(sender), last_resort: Box::new(last_resort) }
    }

    /// A way to send requests to it.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub(super) fn next(&self, wait: Option<Duration>) -> Result<Event, RecvTimeoutError> {
        wait.map_or_else(|| Ok(self.events.recv()?), |wait| self.events.recv_timeout(wait))
    }
}
