//! Keeps the server up after the job has ended, until each open page has learnt how.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::monitor::Status;

/// A page asks every second, or less often on a busy machine. One that misses this many turns was closed.
const MISSED_TURNS: u32 = 3;
const SHORTEST_TURN: Duration = Duration::from_secs(1);
const LONGEST_TURN: Duration = Duration::from_secs(4);

/// A page that has not had the last status.
struct Page {
    asked: Instant,
    /// The time between its last two requests.
    turn: Duration,
}

#[derive(Default)]
pub struct Farewell {
    pages: Mutex<HashMap<u32, Page>>,
    last: OnceLock<Status>,
}

impl Farewell {
    /// Notes a request for the status, and returns the last one if the job has ended.
    pub fn ask(&self, page: Option<u32>) -> Option<&Status> {
        let mut pages = self.pages.lock();
        let last = self.last.get();
        pages.retain(|_, page| page.asked.elapsed() < MISSED_TURNS * LONGEST_TURN);
        let earlier = page.and_then(|page| pages.remove(&page));
        let turn = earlier.map_or(SHORTEST_TURN, |it| it.asked.elapsed().clamp(SHORTEST_TURN, LONGEST_TURN));
        pages
            .extend(page.filter(|_| last.is_none()).map(|page| (page, Page { asked: Instant::now(), turn })));
        last
    }

    /// Returns once every open page has had `last`, so at once if there is none.
    pub fn give(&self, last: Status) {
        self.last.get_or_init(|| last);
        while self.pages.lock().values().any(|page| page.asked.elapsed() < MISSED_TURNS * page.turn) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
