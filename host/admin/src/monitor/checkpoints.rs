//! The checkpoints in a job's status.

use std::time::Duration;

use serde::Serialize;
use wasmill_core::time::Timestamp;
use wasmill_runtime::CheckpointEntry;

use super::trend::Point;

/// A checkpoint.
#[derive(Serialize)]
#[expect(missing_docs, reason = "docs/operating.md describes the fields")]
pub struct CheckpointStatus {
    pub id: u64,
    /// `running`, `complete` or `failed`.
    pub status: &'static str,
    pub started: Timestamp,
    pub duration_ms: f64,
    pub pause_ms: f64,
    pub bytes: u64,
    pub new_bytes: u64,
    pub error: Option<String>,
}

/// A complete checkpoint of this run or an earlier one.
#[derive(Serialize)]
pub struct NewestCheckpoint {
    /// Its barrier's id.
    pub id: u64,
    /// How long ago it was completed.
    pub age_ms: i64,
    /// Whether an earlier run took it.
    pub is_restored: bool,
}

impl NewestCheckpoint {
    pub(super) fn of(
        last: Option<&CheckpointStatus>,
        restored: Option<(u64, String)>,
        now: Timestamp,
    ) -> Option<Self> {
        let (id, time) = match last {
            Some(last) => (last.id, last.started + last.duration_ms as i64),
            None => restored
                .and_then(|(id, at)| Some((id, at.parse::<jiff::Timestamp>().ok()?.as_millisecond())))?,
        };
        Some(Self { id, age_ms: (now - time).max(0), is_restored: last.is_none() })
    }
}

impl CheckpointStatus {
    pub(super) fn of(entry: &CheckpointEntry, point: &Point) -> Self {
        let millis = |time: Duration| time.as_secs_f64() * 1000.0;
        Self {
            id: entry.id,
            status: match (entry.ended, &entry.error) {
                (None, _) => "running",
                (_, None) => "complete",
                (_, Some(_)) => "failed",
            },
            started: point.now - point.elapsed.saturating_sub(entry.started).as_millis() as i64,
            duration_ms: millis(entry.ended.unwrap_or(point.elapsed).saturating_sub(entry.started)),
            pause_ms: millis(entry.pause),
            bytes: entry.bytes,
            new_bytes: entry.new_bytes,
            error: entry.error.clone(),
        }
    }
}
