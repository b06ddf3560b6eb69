//! Keeps the server up after the job has ended, until each open page has learnt how.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::monitor::Status;

/// A page asks every second, so one that has not for this long was closed.
const CLOSED_AFTER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Farewell {
    /// When each page that has not had the last status asked for an earlier one.
    pages: Mutex<HashMap<u32, Instant>>,
    last: OnceLock<Status>,
}

impl Farewell {
    /// Notes a request for the status, and returns the last one if the job has ended.
    pub fn ask(&self, page: Option<u32>) -> Option<&Status> {
        let mut pages = self.pages.lock();
        let last = self.last.get();
        pages.retain(|&other, asked| Some(other) != page && asked.elapsed() < CLOSED_AFTER);
        pages.extend(page.filter(|_| last.is_none()).map(|page| (page, Instant::now())));
        last
    }

    /// Returns once every open page has had `last`, so at once if there is none.
    pub fn give(&self, last: Status) {
        self.last.get_or_init(|| last);
        while self.pages.lock().values().any(|asked| asked.elapsed() < CLOSED_AFTER) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
