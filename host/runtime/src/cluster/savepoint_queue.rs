//! Takes the savepoints that are requested of this host, one at a time. It also releases the halt of a host
//! that died during a savepoint.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::anyhow;
use wasmill_core::retry::Failure;
use wasmill_core::warn;

use super::journal::{Entry, Halt};
use super::savepoint::Collector;
use super::shared::Shared;
use crate::{Savepoint, unique_name};

pub(super) struct SavepointQueue {
    shared: Arc<Shared>,
    /// The requested savepoints, each with whether the job is to stop after it.
    waiting: VecDeque<(Savepoint, bool)>,
    /// The savepoint under way, the name on its halt, and whether the job is to stop.
    current: Option<(JoinHandle<()>, String, bool)>,
    is_cancelled: Arc<AtomicBool>,
    /// The open halt, and when it last changed.
    seen: Option<(Halt, Duration)>,
}

impl SavepointQueue {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, waiting: VecDeque::new(), current: None, is_cancelled: Arc::default(), seen: None }
    }

    pub fn save(&mut self, savepoint: Savepoint, stop: bool) {
        self.waiting.push_back((savepoint, stop));
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
    }

    pub fn are_done(&self) -> bool {
        self.current.is_none() && self.waiting.is_empty()
    }

    pub fn are_quiet(&self) -> bool {
        self.current.as_ref().is_none_or(|(thread, ..)| thread.is_finished())
    }

    /// Starts the next savepoint when it may. Returns whether one that stops the job has just ended.
    pub fn poll(&mut self) -> bool {
        if let Some((.., stop)) = self.current.take_if(|(thread, ..)| thread.is_finished()) {
            return stop;
        }
        match self.waiting.pop_front_if(|_| self.current.is_none()) {
            Some((savepoint, _)) if self.is_cancelled.load(Relaxed) => {
                (savepoint.done)(Err(anyhow!("this host is stopping")))
            }
            Some((Savepoint { target, done }, stop)) => {
                let name = unique_name();
                let is_cancelled = self.is_cancelled.clone();
                let collector = Collector { shared: self.shared.clone(), name: name.clone(), is_cancelled };
                let collect = move || done(collector.save(&*target, stop));
                self.current = Some((std::thread::spawn(collect), name, stop));
            }
            None => {}
        }
        false
    }

    /// Renews this host's halt, and releases one that nobody has renewed for a session.
    pub fn watch_halt(&mut self, halt: Option<Halt>) -> Result<(), Failure> {
        let now = self.shared.clock.elapsed();
        let session = self.shared.cluster.session_timeout;
        if self.seen.as_ref().map(|(seen, _)| seen) != halt.as_ref() {
            self.seen = halt.map(|halt| (halt, now));
        }
        let Some((halt, since)) = &mut self.seen else { return Ok(()) };
        let is_own = self.current.as_ref().is_some_and(|(_, name, _)| *name == halt.by);
        let entry = match now - *since {
            silence if is_own && silence >= session / 4 => Entry::Renew { halt: halt.id },
            silence if !is_own && silence >= session => {
                warn!(
                    "the host that was taking a savepoint has fallen silent, so the job goes on without it"
                );
                Entry::Release { halt: halt.id, stop: false }
            }
            _ => return Ok(()),
        };
        *since = now;
        self.shared.journal.lock().append(&entry)
    }
}
