//! The records that a node has yet to read or deliver, and what keeps them waiting.

use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

/// What waits at a source, or between a node and its server.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    /// Those that a source has yet to read, by its estimate, or that a sink has taken and not delivered.
    pub records: u64,
    /// How many of them are in files that stay open across checkpoints.
    pub in_open_files: u64,
    /// Since when the oldest of them has waited for nothing but the server.
    pub due_since: Option<Instant>,
    /// Whether they have reached the sink's `max_staged`.
    pub is_full: bool,
    /// Since when the server has been away, and its latest failure.
    pub outage: Option<(Instant, String)>,
}

impl Backlog {
    /// Adds records that are sent at once.
    pub fn note_due(&mut self, records: u64) {
        self.records += records;
        self.due_since.get_or_insert_with(Instant::now);
    }

    /// Takes such records off again. The wait of the others counts from now.
    pub fn note_delivered(&mut self, records: u64) {
        self.records -= records;
        self.due_since = (self.records > 0).then(Instant::now);
    }
}

/// One writer's or connection's part of a node's [`Backlog`]. It counts until it is dropped, so a restart leaves none behind.
pub type BacklogPart = Arc<Mutex<Backlog>>;

/// The parts of a node's [`Backlog`].
#[derive(Debug, Default)]
pub struct BacklogParts(Mutex<Vec<Weak<Mutex<Backlog>>>>);

impl BacklogParts {
    /// Adds an empty part, which the caller keeps up to date.
    pub fn join(&self) -> BacklogPart {
        let own = BacklogPart::default();
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&own));
        own
    }

    /// All parts together.
    pub fn total(&self) -> Backlog {
        let mut total = Backlog::default();
        for part in self.0.lock().iter().filter_map(Weak::upgrade) {
            let part = part.lock().clone();
            total.records += part.records;
            total.in_open_files += part.in_open_files;
            total.due_since = total.due_since.into_iter().chain(part.due_since).min();
            total.is_full |= part.is_full;
            total.outage = total.outage.into_iter().chain(part.outage).min();
        }
        total
    }
}
