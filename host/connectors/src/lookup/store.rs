//! What the operator needs of a store, whichever way that is asked.

use std::sync::{Arc, OnceLock};
use std::task::Waker;

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::sink::SinkContext;
use wasmill_core::time::Timestamp;

use crate::base::link::Server;
use crate::base::lookup::Answer;

/// A key that the store is asked for.
pub struct Request {
    pub key: Arc<[u8]>,
    pub asked: Timestamp,
    pub answer: OnceLock<Answer>,
}

/// A database or a service.
pub trait Store: Server {
    /// A row's key, or `None` if part of it is null. An error makes the row a bad record.
    fn key_of(&self, row: Row<'_>) -> Result<Option<Vec<u8>>, String>;

    /// Starts the fetcher of one instance of the operator.
    fn start(self: Arc<Self>, cx: Arc<SinkContext>) -> Result<Box<dyn Fetcher>>;
}

/// Answers requests in the background.
pub trait Fetcher: Send {
    /// Has each of `requests` get its answer.
    fn fetch(&mut self, requests: Vec<Arc<Request>>);

    /// Has `waker` called at the next answer, and fails if no more will come.
    fn watch(&mut self, waker: &Waker) -> Result<()>;
}
