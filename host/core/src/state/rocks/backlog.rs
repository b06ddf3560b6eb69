//! The asynchronous part of snapshots, which waits for the disk and runs in order on its own thread.
//!
//! Writes that follow a snapshot must stay out of its files, so they queue behind it. Reads look here first.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::{Condvar, Mutex};
use rocksdb::DB;

use super::database::failure;
use super::value::Value;
use super::writes::Writes;
use crate::error::{ErrorClass, Mark};

/// Runs once the writes before it are in the database, and none after it.
pub type Freeze = Box<dyn FnOnce(&DB) -> Result<()> + Send>;

#[derive(Default)]
struct Queue {
    /// Each stays until the database has it.
    writes: VecDeque<Arc<Writes>>,
    bytes: usize,
    /// How many writes have left the queue.
    written: usize,
    /// Each with the value of `written` at which it is due.
    freezes: VecDeque<(usize, Freeze)>,
    is_running: bool,
    /// After a failure nothing more is done, and every use of the database fails.
    failure: Option<(ErrorClass, String)>,
}

impl Queue {
    fn check(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |(class, cause)| Err(class.mark(anyhow!("{cause}"))))
    }

    fn push(&mut self, writes: Writes) {
        self.bytes += writes.bytes;
        self.writes.push_back(Arc::new(writes));
    }
}

#[derive(Default)]
pub struct Backlog {
    queue: Mutex<Queue>,
    progress: Condvar,
}

impl Backlog {
    /// Queues the `writes` of a snapshot, and then its `freeze`.
    pub fn start(self: &Arc<Self>, db: &Arc<DB>, writes: Vec<Writes>, freeze: Freeze) -> Result<()> {
        let mut queue = self.queue.lock();
        queue.check()?;
        writes.into_iter().for_each(|writes| queue.push(writes));
        let due = queue.written + queue.writes.len();
        queue.freezes.push_back((due, freeze));
        if !queue.is_running {
            let backlog = self.clone();
            let db = db.clone();
            let thread = std::thread::Builder::new().name("snapshot".to_owned());
            thread.spawn(move || backlog.run(db)).map_err(anyhow::Error::from).retryable()?;
            queue.is_running = true;
        }
        Ok(())
    }

    fn run(&self, db: Arc<DB>) {
        let mut queue = self.queue.lock();
        while queue.failure.is_none() {
            let written = queue.written;
            let outcome = if let Some((_, freeze)) = queue.freezes.pop_front_if(|(due, _)| *due == written) {
                parking_lot::MutexGuard::unlocked(&mut queue, || freeze(&db))
            } else if let Some(writes) = queue.writes.front().cloned() {
                let outcome = parking_lot::MutexGuard::unlocked(&mut queue, || writes.write_to(&db));
                queue.writes.pop_front();
                queue.bytes -= writes.bytes;
                queue.written += 1;
                outcome.map_err(|error| failure(db.path(), error))
            } else {
                break;
            };
            queue.failure = outcome.err().map(|error| (ErrorClass::of(&error), format!("{error:#}")));
            self.progress.notify_all();
        }
        // The database's owner closes it, before its folder goes.
        drop(db);
        queue.freezes.clear();
        queue.is_running = false;
        self.progress.notify_all();
    }

    /// Queues `writes`, or gives them back if the queue is idle.
    pub fn offer(&self, writes: Writes) -> Option<Writes> {
        let mut queue = self.queue.lock();
        if !queue.is_running {
            return Some(writes);
        }
        queue.push(writes);
        None
    }

    /// What the queued writes leave at `address`, if they write there.
    pub fn get(&self, address: &[u8]) -> Result<Option<Option<Value>>> {
        let queue = self.queue.lock();
        queue.check()?;
        Ok(queue.writes.iter().rev().find_map(|writes| writes.get(address)).cloned())
    }

    /// Returns once the database has every write to `range`.
    pub fn wait_for(&self, range: &Range<&[u8]>) -> Result<()> {
        let queue = self.queue.lock();
        let last = queue.writes.iter().rposition(|writes| writes.touches(range));
        let due = last.map_or(0, |at| queue.written + at + 1);
        drop(queue);
        self.wait_while(|queue| queue.written < due)
    }

    /// Returns once no more than `bytes` are queued.
    pub fn wait_for_room(&self, bytes: usize) -> Result<()> {
        self.wait_while(|queue| queue.bytes > bytes)
    }

    /// Returns once all is done.
    pub fn finish(&self) -> Result<()> {
        self.wait_while(|_| true)
    }

    /// Whether all is done. It fails if anything queued has.
    pub fn is_idle(&self) -> Result<bool> {
        let queue = self.queue.lock();
        queue.check().map(|()| !queue.is_running)
    }

    fn wait_while(&self, condition: impl Fn(&Queue) -> bool) -> Result<()> {
        let mut queue = self.queue.lock();
        self.progress.wait_while(&mut queue, |queue| queue.is_running && condition(queue));
        queue.check()
    }
}
