//! Asks the tasks where their splits and timers are, and works out how much input is left.

use std::sync::mpsc;
use std::time::Duration;

use serde::Serialize;
use wasmill_core::checkpoint::SplitStatus as Stored;
use wasmill_core::time::Timestamp;
use wasmill_runtime::task::{SplitProgress, TaskProgress, TaskRequest};
use wasmill_runtime::{Live, Outline};

use super::trend::finite;

/// The tasks are asked no more often than this, however many clients there are.
const FRESH_FOR: Duration = Duration::from_millis(200);
/// A task that takes longer to answer is shown as it last was.
const PATIENCE: Duration = Duration::from_millis(100);
/// A split that has had nothing for this long is called quiet.
const QUIET_AFTER: Duration = Duration::from_secs(1);
/// The time left is judged by the pace over at most this long.
const PACE_SPAN: Duration = Duration::from_secs(60);

/// One file, partition or other ordered input.
#[derive(Clone, Serialize)]
pub struct SplitStatus {
    /// Its name.
    pub name: String,
    /// `waiting` before its first read, then `reading`, `blocked`, `quiet`, `idle` or `ended`.
    pub status: &'static str,
    /// Its watermark.
    pub watermark: Option<Timestamp>,
    /// How long it has had no record.
    pub quiet_ms: Option<u64>,
}

/// How much of a bounded input has been read.
#[derive(Clone, Copy, Serialize)]
pub struct Completion {
    /// From 0 to 1.
    pub share: f64,
    /// At the recent pace.
    pub seconds_left: Option<f64>,
}

#[derive(Default)]
pub struct ProgressPoll {
    asked_at: Option<Duration>,
    /// By task, the latest answer.
    answers: Vec<TaskProgress>,
    /// By task, where its next answer will come.
    pending: Vec<Option<mpsc::Receiver<TaskProgress>>>,
    /// Two earlier moments, each with the share that had been read.
    marks: Option<[(Duration, f64); 2]>,
}

impl SplitStatus {
    /// A split whose source `is_blocked` is not read, so there is no telling whether it is quiet.
    fn of(split: &SplitProgress, is_blocked: bool) -> Self {
        let quiet_for = split.empty_for.filter(|&time| time >= QUIET_AFTER && !is_blocked);
        let status = match split.status {
            Stored::Ended | Stored::Held => "ended",
            Stored::Reading if split.is_idle => "idle",
            Stored::Reading if is_blocked => "blocked",
            Stored::Reading if quiet_for.is_some() => "quiet",
            Stored::Reading if split.has_started => "reading",
            Stored::Reading => "waiting",
        };
        let quiet_ms = quiet_for.map(|time| time.as_millis() as u64);
        Self { name: split.name.clone(), status, watermark: finite(split.watermark), quiet_ms }
    }

    /// Whether the watermark waits for it.
    pub fn is_active(&self) -> bool {
        !matches!(self.status, "ended" | "idle")
    }
}

impl ProgressPoll {
    pub fn refresh(&mut self, live: &Live, outline: &Outline) {
        let now = outline.clock.elapsed();
        if self.asked_at.is_some_and(|then| now < then + FRESH_FOR) {
            return;
        }
        let task_handles = live.task_handles();
        // Once the tasks are gone, their last answers stand.
        if !task_handles.is_empty() {
            self.answers.resize_with(task_handles.len(), TaskProgress::default);
        }
        self.pending.resize_with(task_handles.len(), || None);
        for ((task_handle, pending), known) in
            task_handles.into_iter().zip(&mut self.pending).zip(&mut self.answers)
        {
            // A task that is slower than `PATIENCE` answers by the next call, and is asked again only then.
            match pending.as_ref().map(mpsc::Receiver::try_recv) {
                Some(Err(mpsc::TryRecvError::Empty)) => continue,
                Some(Ok(progress)) => *known = progress,
                _ => {}
            }
            let (reply, answer) = mpsc::channel();
            task_handle.send(TaskRequest::Progress(reply));
            *pending = Some(answer);
        }
        for (pending, known) in self.pending.iter_mut().zip(&mut self.answers) {
            let left = (now + PATIENCE).saturating_sub(outline.clock.elapsed());
            if let Some(progress) = pending.as_ref().and_then(|answer| answer.recv_timeout(left).ok()) {
                *known = progress;
                *pending = None;
            }
        }
        self.asked_at = Some(outline.clock.elapsed());
    }

    fn all_splits(&self, source: usize) -> impl Iterator<Item = &SplitProgress> + Clone {
        self.answers.iter().flat_map(|progress| &progress.splits).filter(move |split| split.node == source)
    }

    /// A source's splits, the one that holds its watermark back first.
    pub fn splits(&self, source: usize, is_blocked: bool) -> Vec<SplitStatus> {
        let mut splits: Vec<_> = self.all_splits(source).map(|it| SplitStatus::of(it, is_blocked)).collect();
        splits.sort_by_key(|split| (!split.is_active(), split.watermark, split.quiet_ms.is_none()));
        splits
    }

    /// When an operator's first event-time timer is due.
    pub fn first_timer(&self, node: usize) -> Option<Timestamp> {
        let timers = self.answers.iter().flat_map(|progress| &progress.timers);
        timers.filter(|(owner, _)| *owner == node).map(|&(_, time)| time).min().and_then(finite)
    }

    /// The share of a source that has been read. A split not yet opened is taken to be of the usual size.
    fn share_read(&self, source: usize) -> Option<f64> {
        let splits = self.all_splits(source);
        if splits.clone().any(|split| split.extent.is_some_and(|extent| extent.grows)) {
            return None;
        }
        let known = splits.clone().filter_map(|split| split.extent);
        let usual = known.clone().map(|extent| extent.total as f64).sum::<f64>() / known.count() as f64;
        let mut done = 0.0;
        let mut total = 0.0;
        for split in splits {
            let size = split.extent.map_or(usual.max(1.0), |extent| extent.total as f64);
            total += size;
            done += match split.extent {
                _ if split.status != Stored::Reading => size,
                Some(extent) => extent.done as f64,
                None if split.has_started => return None,
                None => 0.0,
            };
        }
        let has_started = self.all_splits(source).any(|split| split.has_started);
        has_started.then(|| if total > 0.0 { done / total } else { 1.0 })
    }

    /// How far the slowest of `sources` is, if they all have an end.
    pub fn completion(&mut self, sources: impl Iterator<Item = usize>) -> Option<Completion> {
        let shares: Option<Vec<_>> = sources.map(|source| self.share_read(source)).collect();
        let now = self.asked_at?;
        let share = shares?.into_iter().fold(1.0, f64::min);
        let marks = self.marks.get_or_insert([(now, share); 2]);
        if now >= marks[1].0 + PACE_SPAN / 2 {
            *marks = [marks[1], (now, share)];
        }
        let (then, earlier) = marks[0];
        let seconds_left =
            (share > earlier).then(|| (1.0 - share) * (now - then).as_secs_f64() / (share - earlier));
        Some(Completion { share, seconds_left })
    }
}
