//! Recent answers. All live equally long, so the oldest is both the next to expire and the one to evict.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use wasmill_core::manifest::{Bytes, NonNegative, Table};
use wasmill_core::time::{Millis, Timestamp};

/// About what an entry takes beside its key and value.
const ENTRY_BYTES: usize = 160;

/// The table `cache`.
#[derive(Clone, Copy)]
pub struct Settings {
    ttl: Millis,
    max_bytes: usize,
    keeps_misses: bool,
}

impl Settings {
    pub fn from_manifest(lookup: &Table<'_>) -> Self {
        let table = lookup.table("cache");
        let table = table.as_ref();
        Self {
            ttl: table.and_then(|table| table.optional("ttl")).map_or(Millis(10_000), |NonNegative(ttl)| ttl),
            max_bytes: table.and_then(|table| table.optional("size")).map_or(32 << 20, |Bytes(size)| size),
            keeps_misses: table.and_then(|table| table.optional("misses")).unwrap_or(true),
        }
    }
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
