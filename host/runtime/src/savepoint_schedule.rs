//! Takes savepoints on a schedule, and removes them when they are old.
//!
//! Before a savepoint is begun, an empty marker with its name goes into the job's checkpoint folder. The markers
//! outlast a restart, and nothing without one is removed: neither a user's savepoint nor another job's.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use itertools::Itertools;
use tracing::info;
use wasmill_core::checkpoint::Saved;
use wasmill_core::clock::Clock;
use wasmill_core::manifest::{Keys, Positive, Setting, Table};
use wasmill_core::storage::{Access, Storage};
use wasmill_core::time::{Millis, NO_TIME, Timestamp, rfc3339};
use wasmill_core::warn;

use crate::unique_name;

/// Starts a marker's name. The savepoint's time in milliseconds follows, and then a dash and its folder's name.
const MARKER: &str = "scheduled-";
/// How soon a savepoint that has failed is tried again.
const RETRY_AFTER: Millis = Millis(60_000);

/// The key of `[checkpoint]` that gives a [`Schedule`].
#[derive(Setting)]
pub struct ScheduleKey {
    /// Takes savepoints on a schedule, and keeps them for a time.
    savepoints: Option<ScheduleTable>,
}

#[derive(Setting)]
struct ScheduleTable {
    /// A folder, or an s3:// or hdfs:// URL, in which each savepoint gets a folder.
    #[setting(required)]
    dir: Option<String>,
    /// One is taken with the first checkpoint after each multiple of this, counted in UTC.
    #[setting(required, via = Positive<Millis>)]
    interval: Option<Millis>,
    /// How long one is kept. Left out, none is removed.
    #[setting(via = Positive<Millis>)]
    keep: Option<Millis>,
}

/// When savepoints are taken, and where they go.
#[derive(Clone)]
pub struct Schedule {
    dir: String,
    /// Where a relative `dir` starts.
    folder: PathBuf,
    access: Arc<Access>,
    /// The length of the periods, each of which gets one savepoint.
    pub interval: Millis,
    keep: Option<Millis>,
}

impl ScheduleKey {
    /// The schedule that the table `checkpoint` has, whose keys also reach the schedule's store.
    pub fn check(self, checkpoint: &Table<'_>) -> Option<Schedule> {
        let ScheduleTable { dir, interval, keep } = self.savepoints?;
        if !checkpoint.has("dir") {
            checkpoint
                .problem("savepoints", "the schedule is kept with the checkpoints; set `checkpoint.dir`");
        }
        let access = Arc::new(Access::from_table(checkpoint).owned_by("checkpoint"));
        let (dir, folder) = (dir?, checkpoint.folder().to_owned());
        checkpoint.at("savepoints").report("dir", access.find(&dir, &folder))?;
        Some(Schedule { dir, folder, access, interval: interval?, keep })
    }
}

/// A savepoint that the schedule has begun.
struct Marker {
    taken_at: Timestamp,
    /// Its folder within `dir`.
    folder: String,
}

impl Marker {
    fn new(now: Timestamp) -> Self {
        let time = rfc3339(now - now.rem_euclid(1000)).replace(':', "");
        // The milliseconds keep the names in order, and the rest keeps apart jobs that share a `dir`.
        Self { taken_at: now, folder: format!("{time}-{:03}{}", now.rem_euclid(1000), &unique_name()[..5]) }
    }

    fn name(&self) -> String {
        format!("{MARKER}{}-{}", self.taken_at, self.folder)
    }

    fn parse(name: &str) -> Option<Self> {
        let (time, folder) = name.strip_prefix(MARKER)?.split_once('-')?;
        let is_plain = !folder.is_empty() && folder.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_plain.then_some(Self { taken_at: time.parse().ok()?, folder: folder.to_owned() })
    }
}

/// Follows a schedule through one attempt. The coordinator asks it when a barrier starts, and the writer has it work.
pub(super) struct ScheduledSavepoints {
    schedule: Schedule,
    clock: Arc<dyn Clock>,
    /// The first checkpoint finds out what earlier attempts have done.
    due_at: AtomicI64,
}

impl ScheduledSavepoints {
    pub fn new(schedule: Schedule, clock: Arc<dyn Clock>) -> Self {
        Self { schedule, clock, due_at: AtomicI64::new(NO_TIME) }
    }

    pub fn is_due(&self) -> bool {
        self.clock.now() >= self.due_at.load(Relaxed)
    }

    /// Copies `saved`, unless the present period has its savepoint. A failure does not end the job.
    pub fn take(&self, saved: &Saved) {
        if !self.is_due() {
            return;
        }
        let now = self.clock.now();
        let Millis(interval) = self.schedule.interval;
        let mut due_at = (now.div_euclid(interval) + 1) * interval;
        if let Err(error) = self.take_and_clean(saved, now) {
            due_at = due_at.min(self.clock.now() + RETRY_AFTER.0);
            warn!("the schedule of savepoints failed, and is tried again within {RETRY_AFTER}: {error:#}");
        }
        self.due_at.store(due_at, Relaxed);
    }

    fn take_and_clean(&self, saved: &Saved, now: Timestamp) -> Result<()> {
        let checkpoints = &*saved.storage;
        let names = checkpoints.list()?;
        let mut markers =
            names.iter().filter_map(|name| Marker::parse(name)).sorted_by_key(|it| it.taken_at).collect_vec();
        // A kill or a failure leaves a savepoint incomplete.
        while let Some(newest) = markers.last()
            && !Saved::is_savepoint(&*self.storage_of(newest)?)?
        {
            self.remove(newest, checkpoints)?;
            markers.pop();
        }
        let period = |time: Timestamp| time.div_euclid(self.schedule.interval.0);
        if markers.pop_if(|newest| period(newest.taken_at) == period(now)).is_none() {
            let marker = Marker::new(now);
            let target = self.storage_of(&marker)?;
            checkpoints.publish(&marker.name(), &[])?;
            // Half a savepoint would keep a full disk full.
            saved.save_to(&*target).inspect_err(|_| drop(self.remove(&marker, checkpoints)))?;
            info!("took the savepoint {}", target.locate(""));
        }
        let is_expired =
            |marker: &&Marker| self.schedule.keep.is_some_and(|keep| now - marker.taken_at > keep.0);
        markers.iter().filter(is_expired).try_for_each(|marker| self.remove(marker, checkpoints))
    }

    fn storage_of(&self, marker: &Marker) -> Result<Arc<dyn Storage>> {
        let Schedule { dir, folder, access, .. } = &self.schedule;
        Ok(access.find(&format!("{}/{}", dir.trim_end_matches('/'), marker.folder), folder)?.into_storage())
    }

    /// The marker goes last, so that a removal which is cut short is done again.
    fn remove(&self, marker: &Marker, checkpoints: &dyn Storage) -> Result<()> {
        Saved::remove_savepoint(&*self.storage_of(marker)?)?;
        checkpoints.delete(&marker.name())
    }
}
