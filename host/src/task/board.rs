//! What the source tasks of a job know of each other.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use crate::time::{NO_TIME, Timestamp};

struct Post {
    source: usize,
    /// The lowest watermark among its active splits, if it has any.
    slowest: Option<Timestamp>,
    /// The highest that any of its splits has reached.
    fastest: Timestamp,
    /// Set while it has a split that waits for the others to catch up.
    waiting: Option<Waker>,
}

/// Where each source task is in event time.
#[derive(Default)]
pub struct Board(Mutex<Vec<Post>>);

impl Board {
    /// Adds a task of node `source`, and returns its place.
    pub(super) fn join(&self, source: usize) -> usize {
        let mut posts = self.0.lock();
        posts.push(Post { source, slowest: Some(NO_TIME), fastest: NO_TIME, waiting: None });
        posts.len() - 1
    }

    pub(super) fn post(&self, place: usize, slowest: Option<Timestamp>, fastest: Timestamp) {
        let mut posts = self.0.lock();
        posts[place].fastest = fastest;
        if std::mem::replace(&mut posts[place].slowest, slowest) != slowest {
            posts.iter_mut().filter_map(|post| post.waiting.take()).for_each(Waker::wake);
        }
    }

    /// The lowest watermark among the active splits of `sources`. Any change of it wakes `waiting`.
    pub(super) fn slowest(&self, sources: &[usize], waiting: Option<(usize, &Waker)>) -> Option<Timestamp> {
        let mut posts = self.0.lock();
        if let Some((place, waker)) = waiting {
            posts[place].waiting = Some(waker.clone());
        }
        posts.iter().filter(|post| sources.contains(&post.source)).filter_map(|post| post.slowest).min()
    }

    /// The highest watermark among the splits of `sources`.
    pub(super) fn fastest(&self, sources: &[usize]) -> Timestamp {
        let posts = self.0.lock();
        posts
            .iter()
            .filter(|post| sources.contains(&post.source))
            .map(|post| post.fastest)
            .max()
            .unwrap_or(NO_TIME)
    }
}

/// Keeps sources waiting until every channel of a broadcast has ended.
#[derive(Default)]
pub struct Latch {
    holders: AtomicUsize,
    waiting: Mutex<Vec<Waker>>,
}

impl Latch {
    pub(super) fn hold(&self) {
        self.holders.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn release(&self) {
        if self.holders.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.waiting.lock().drain(..).for_each(Waker::wake);
        }
    }

    /// Has `waker` woken when it opens.
    pub(super) fn watch(&self, waker: Waker) {
        self.waiting.lock().push(waker);
    }

    pub(super) fn is_open(&self) -> bool {
        self.holders.load(Ordering::SeqCst) == 0
    }
}

/// Spaces the records of a source's tasks evenly, from the first on.
pub struct Pacer {
    seconds_a_record: f64,
    /// When the next record is due, in seconds of the steady clock.
    next: Mutex<Option<f64>>,
}

impl Pacer {
    /// A task that was held up makes good at most this much, so that no burst follows a stall.
    const MOST_CATCH_UP: f64 = 0.05;
    /// Shorter waits would cost more than the records that they space.
    const LEAST_WAIT: f64 = 0.0005;

    /// Paces at `rate` records a second.
    pub fn new(rate: f64) -> Self {
        Self { seconds_a_record: 1.0 / rate, next: Mutex::default() }
    }

    /// How many records are due, or else how long until one is.
    pub(super) fn due(&self, elapsed: Duration) -> Result<usize, Duration> {
        let now = elapsed.as_secs_f64();
        let mut next = self.next.lock();
        let due_at = next.unwrap_or(now).max(now - Self::MOST_CATCH_UP);
        *next = Some(due_at);
        if due_at > now {
            return Err(Duration::from_secs_f64((due_at - now).clamp(Self::LEAST_WAIT, 3600.0)));
        }
        Ok((((now - due_at) / self.seconds_a_record) as usize).saturating_add(1))
    }

    /// Notes that `count` records were read.
    pub(super) fn spend(&self, count: usize) {
        self.next.lock().iter_mut().for_each(|next| *next += count as f64 * self.seconds_a_record);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_paced_from_the_first_and_a_stall_gives_no_burst() {
        let (pacer, at) = (Pacer::new(128.0), Duration::from_secs_f64);
        assert_eq!(pacer.due(at(8.0)), Ok(1));
        pacer.spend(1);
        assert_eq!(pacer.due(at(8.0)), Err(at(1.0 / 128.0)));
        assert_eq!(pacer.due(at(8.0 + 3.0 / 128.0)), Ok(3));
        pacer.spend(3);
        assert_eq!(pacer.due(at(100.0)), Ok(7));
    }
}
