//! Gets back the disk space of expired and deleted cells.
//!
//! Compaction frees it, but RocksDB compacts only as fast as it is written to. So a few cells are
//! sampled now and then, and a database that is largely garbage is compacted whole.

use std::ops::ControlFlow;
use std::thread::JoinHandle;

use anyhow::Result;
use rocksdb::{BottommostLevelCompaction, CompactOptions};

use super::codec;
use super::database::Database;
use crate::state::Times;
use crate::time::Timestamp;

const CHECK_EVERY_MS: i64 = 1000;
const CELLS_IN_A_STEP: usize = 2048;
const BYTES_IN_A_STEP: usize = 4 << 20;
/// A smaller database is not worth the trouble.
const TOLERATED_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Reclaimer {
    checked_at: Timestamp,
    /// The address at which the sampling goes on.
    cursor: Vec<u8>,
    /// The bytes in the sample so far, and how many of them have expired.
    sampled: usize,
    expired: usize,
    compaction: Option<JoinHandle<()>>,
}

impl Reclaimer {
    pub fn maintain(&mut self, db: &Database, now: Times) -> Result<()> {
        if now.processing.abs_diff(self.checked_at) < CHECK_EVERY_MS.unsigned_abs() {
            return Ok(());
        }
        self.checked_at = now.processing;
        if self.compaction.as_ref().is_some_and(|compaction| !compaction.is_finished()) {
            return Ok(());
        }
        let files = db.check(db.rocks().live_files())?;
        if files.iter().map(|file| file.size).sum::<usize>() <= TOLERATED_BYTES {
            return Ok(());
        }
        let entries: u64 = files.iter().map(|file| file.num_entries).sum();
        let tombstones: u64 = files.iter().map(|file| file.num_deletions).sum();
        if 3 * tombstones > entries || self.sample_has_expired(db, now)? {
            let rocks = db.rocks().clone();
            let compact = move || {
                let mut options = CompactOptions::default();
                options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
                rocks.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
            };
            self.compaction = Some(std::thread::Builder::new().name("reclaim".to_owned()).spawn(compact)?);
        }
        Ok(())
    }

    /// Looks at the next few cells. A sample is made of whole key groups, each of which is like any
    /// other, and once it is complete this says whether half of it has expired.
    fn sample_has_expired(&mut self, db: &Database, now: Times) -> Result<bool> {
        let start = std::mem::take(&mut self.cursor);
        let mut cells = 0;
        let mut bytes = 0;
        let mut group = start.first_chunk::<2>().copied();
        let mut complete = true;
        let _ = db.walk_written(&start[..]..&codec::TIMERS, |address, value| {
            let previous = std::mem::replace(&mut group, address.first_chunk().copied());
            let at_boundary =
                group != previous && (2 * cells >= CELLS_IN_A_STEP || 2 * bytes >= BYTES_IN_A_STEP);
            if at_boundary || cells >= CELLS_IN_A_STEP || bytes >= BYTES_IN_A_STEP {
                self.cursor = address.to_vec();
                complete = at_boundary;
                return Ok(ControlFlow::Break(()));
            }
            let size = address.len() + value.len();
            cells += 1;
            bytes += size;
            if codec::read_value(value).is_some_and(|stored| now.has_expired(stored.stamp)) {
                self.expired += size;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        self.sampled += bytes;
        Ok(complete && 2 * std::mem::take(&mut self.expired) > std::mem::take(&mut self.sampled))
    }

    /// Ends all compaction of `db`, which is about to close.
    pub fn stop(&mut self, db: &Database) {
        db.rocks().cancel_all_background_work(false);
        if let Some(compaction) = self.compaction.take() {
            let _ = compaction.join();
        }
    }
}
