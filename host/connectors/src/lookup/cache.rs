//! Recent answers. All live equally long, so the oldest is both the next to expire and the one to evict.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use wasmill_core::manifest::{Bytes, NonNegative, Setting};
use wasmill_core::time::{Millis, Timestamp};

/// About what an entry takes beside its key and value.
const ENTRY_BYTES: usize = 160;

/// The table `cache`.
#[derive(Clone, Copy, Setting)]
pub struct Settings {
    /// How long an answer is used. `0s` turns the cache off.
    #[setting(default = "10s", via = NonNegative<Millis>)]
    ttl: Millis,
    /// The most that each instance keeps.
    #[setting(name = "size", default = "32MiB", via = Bytes)]
    max_bytes: usize,
    /// Whether a miss is remembered too.
    #[setting(name = "misses", default = true)]
    keeps_misses: bool,
}

type Found = Option<Arc<[u8]>>;

pub struct Cache {
    settings: Settings,
    entries: HashMap<Arc<[u8]>, Found>,
    /// When each key was asked for, oldest first.
    ages: VecDeque<(Timestamp, Arc<[u8]>)>,
    bytes: usize,
}

fn weight(key: &[u8], found: &Found) -> usize {
    ENTRY_BYTES + key.len() + found.as_ref().map_or(0, |value| value.len())
}

impl Cache {
    pub fn new(settings: Settings) -> Self {
        Self { settings, entries: HashMap::default(), ages: VecDeque::new(), bytes: 0 }
    }

    /// Drops what has expired, and everything if the clock has been set back.
    pub fn expire(&mut self, now: Timestamp) {
        let is_set_back = self.ages.back().is_some_and(|(asked, _)| *asked > now);
        while self.ages.front().is_some_and(|(asked, _)| is_set_back || asked + self.settings.ttl.0 <= now) {
            self.drop_oldest();
        }
    }

    pub fn get(&self, key: &[u8]) -> Option<&Found> {
        self.entries.get(key)
    }

    /// Adds a key, unless it holds it.
    pub fn insert(&mut self, key: &[u8], found: &Found, now: Timestamp) {
        let Settings { ttl, max_bytes, keeps_misses } = self.settings;
        if ttl.0 == 0 || weight(key, found) > max_bytes || (found.is_none() && !keeps_misses) {
            return;
        }
        if self.entries.contains_key(key) {
            return;
        }
        self.bytes += weight(key, found);
        while self.bytes > max_bytes {
            self.drop_oldest();
        }
        let key = Arc::<[u8]>::from(key);
        self.ages.push_back((now, key.clone()));
        self.entries.insert(key, found.clone());
    }

    fn drop_oldest(&mut self) {
        let oldest = self.ages.pop_front().and_then(|(_, key)| self.entries.remove_entry(&key));
        self.bytes -= oldest.map_or(0, |(key, found)| weight(&key, &found));
    }
}
