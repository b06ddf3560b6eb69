//! A job's latest checkpoints, for monitoring.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;
use wasmill_core::checkpoint::Checkpoint;

const KEPT: usize = 60;

/// One checkpoint. Times are those of the job's steady clock.
#[derive(Clone, Debug, Default)]
pub struct CheckpointEntry {
    /// Its barrier's id.
    pub id: u64,
    /// When its barrier was sent.
    pub started: Duration,
    /// When it was committed or given up.
    pub ended: Option<Duration>,
    /// Why it was given up.
    pub error: Option<String>,
    /// The longest that a task stood still for it.
    pub pause: Duration,
    /// The size of all its files.
    pub bytes: u64,
    /// The size of those that the checkpoint before did not have.
    pub new_bytes: u64,
}

/// What is known of a job's checkpoints.
#[derive(Clone, Default)]
pub struct Checkpoints {
    /// The latest, oldest first.
    pub recent: VecDeque<CheckpointEntry>,
    /// The newest that completed.
    pub last_complete: Option<CheckpointEntry>,
    /// The id of the one that the job last started from, and when that was taken, in RFC 3339.
    pub restored: Option<(u64, String)>,
    /// How many completed.
    pub completed: u64,
    /// How many did not.
    pub failed: u64,
    /// The longest that a task stood still for a snapshot.
    pub longest_pause: Duration,
    /// By name, the size of each keyed operator's files in the newest checkpoint.
    pub state_bytes: BTreeMap<String, u64>,
}

/// Keeps [`Checkpoints`] up to date.
#[derive(Default)]
pub struct History {
    checkpoints: Mutex<Checkpoints>,
    stored_files: Mutex<HashSet<String>>,
}

impl Checkpoints {
    fn under_way(&mut self, id: u64) -> Option<&mut CheckpointEntry> {
        self.recent.iter_mut().rev().find(|entry| entry.id == id && entry.ended.is_none())
    }
}

impl History {
    /// How things stand.
    pub fn read(&self) -> Checkpoints {
        self.checkpoints.lock().clone()
    }

    pub(super) fn start(&self, id: u64, now: Duration) {
        let recent = &mut self.checkpoints.lock().recent;
        recent.drain(..recent.len().saturating_sub(KEPT - 1));
        recent.push_back(CheckpointEntry { id, started: now, ..CheckpointEntry::default() });
    }

    pub(super) fn pause(&self, id: u64, pause: Duration) {
        let mut checkpoints = self.checkpoints.lock();
        checkpoints.longest_pause = checkpoints.longest_pause.max(pause);
        if let Some(entry) = checkpoints.under_way(id) {
            entry.pause = entry.pause.max(pause);
        }
    }

    pub(super) fn restore(&self, checkpoint: &Checkpoint) {
        self.measure(checkpoint);
        self.checkpoints.lock().restored = Some((checkpoint.barrier, checkpoint.taken_at.clone()));
    }

    /// Notes the sizes of a checkpoint that was written or restored.
    pub(super) fn measure(&self, checkpoint: &Checkpoint) {
        let names = checkpoint.files().map(|file| file.name.clone()).collect();
        let before = std::mem::replace(&mut *self.stored_files.lock(), names);
        let mut checkpoints = self.checkpoints.lock();
        if let Some(entry) = checkpoints.under_way(checkpoint.barrier) {
            let new = checkpoint.files().filter(|file| !before.contains(&file.name));
            entry.bytes = checkpoint.files().map(|file| file.size).sum();
            entry.new_bytes = new.map(|file| file.size).sum();
        }
        for (name, node) in checkpoint.nodes.iter().filter(|(_, node)| !node.keyed.is_empty()) {
            let files = node.keyed.iter().flat_map(|snapshot| &snapshot.files);
            checkpoints.state_bytes.insert(name.clone(), files.map(|file| file.size).sum());
        }
    }

    pub(super) fn note_size(&self, id: u64, bytes: u64, new_bytes: u64) {
        if let Some(entry) = self.checkpoints.lock().under_way(id) {
            entry.bytes = bytes;
            entry.new_bytes = new_bytes;
        }
    }

    pub(super) fn set_state_bytes(&self, by_name: BTreeMap<String, u64>) {
        self.checkpoints.lock().state_bytes = by_name;
    }

    pub(super) fn end(&self, id: u64, now: Duration, error: Option<String>) {
        let mut checkpoints = self.checkpoints.lock();
        let is_complete = error.is_none();
        *if is_complete { &mut checkpoints.completed } else { &mut checkpoints.failed } += 1;
        let Some(entry) = checkpoints.under_way(id) else { return };
        entry.ended = Some(now);
        entry.error = error;
        if is_complete {
            checkpoints.last_complete = Some(entry.clone());
        }
    }

    /// Gives up those that an earlier attempt left unfinished.
    pub(super) fn restart(&self, now: Duration) {
        for entry in self.checkpoints.lock().recent.iter_mut().filter(|entry| entry.ended.is_none()) {
            entry.ended = Some(now);
            entry.error = Some("the job restarted".to_owned());
        }
    }
}
