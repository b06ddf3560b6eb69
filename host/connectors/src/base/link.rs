//! A connection that is made again whenever it breaks, for requests that may be repeated.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use wasmill_core::retry::Failure;
use wasmill_core::sink::SinkContext;

use super::outage::Outage;

/// A server that answers requests.
pub trait Server: Send + Sync + 'static {
    type Connection: Send;

    /// Names it in messages, with no secret.
    fn describe(&self) -> String;

    /// Connects, and checks what can be checked.
    fn connect(&self) -> Result<Self::Connection, Failure>;

    /// Connects once and never retries, so that a wrong address shows when the job starts.
    fn check(&self) -> Result<()> {
        self.connect().map(drop).map_err(|failure| unusable(failure, &self.describe()))
    }
}

/// The error of a job that `server` has failed.
pub fn unusable(failure: Failure, server: &str) -> anyhow::Error {
    failure.into_error().context(format!("cannot use {server}"))
}

/// One task's way to a server.
pub struct Link<S: Server> {
    pub server: Arc<S>,
    connection: Option<S::Connection>,
    outage: Outage,
    /// Once another thread sets this, no further request is made.
    pub is_closed: Arc<AtomicBool>,
}

impl<S: Server> Link<S> {
    /// `role` is as for [`Outage::new`].
    pub fn new(server: Arc<S>, role: &str, cx: Arc<SinkContext>) -> Self {
        let outage = Outage::new(role, cx, server.describe());
        Self { server, connection: None, outage, is_closed: Arc::default() }
    }

    /// Makes one request for all `items`. Those that the server refuses are found by halving, in
    /// order, and go to `refused` with the cause. While the server is away, this blocks.
    pub fn request<T>(
        &mut self,
        items: &[T],
        request: &mut impl FnMut(&mut S::Connection, &[T]) -> Result<(), Failure>,
        refused: &mut impl FnMut(&T, String),
    ) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        match (self.persist(|connection| request(connection, items))?, items) {
            (None, _) => {}
            (Some(cause), [item]) => {
                refused(item, format!("{} refuses it: {cause:#}", self.server.describe()))
            }
            (Some(_), _) => {
                let (first, second) = items.split_at(items.len() / 2);
                self.request(first, request, refused)?;
                self.request(second, request, refused)?;
            }
        }
        Ok(())
    }

    /// Repeats `request` until the server answers. Returns the cause if the answer is a refusal.
    fn persist(
        &mut self,
        mut request: impl FnMut(&mut S::Connection) -> Result<(), Failure>,
    ) -> Result<Option<anyhow::Error>> {
        loop {
            ensure!(!self.is_closed.load(Relaxed), "the task has ended");
            let outcome = match &mut self.connection {
                Some(connection) => request(connection),
                closed => self.server.connect().and_then(|connection| request(closed.insert(connection))),
            };
            let refusal = match outcome {
                Ok(()) => None,
                Err(Failure::Refused(cause)) if self.connection.is_some() => Some(cause),
                Err(Failure::Away(error)) => {
                    self.connection = None;
                    self.outage.wait_out(error, || self.is_closed.load(Relaxed))?;
                    continue;
                }
                Err(failure) => return Err(unusable(failure, &self.server.describe())),
            };
            self.outage.note_answer();
            return Ok(refusal);
        }
    }
}
