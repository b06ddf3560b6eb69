//! A task's own state for one split.

use std::time::Duration;

use anyhow::Result;
use wasmill_core::checkpoint::{SplitState, SplitStatus};
use wasmill_core::source::{Extent, Remaining, Split};

use super::chain::Intake;
use super::prefetch::Prefetcher;

/// A split that is being read.
pub(super) enum OpenSplit {
    /// Its source has a `rate`, so a read must give no more records than were asked for.
    Paced(Box<dyn Split>),
    Alone(Box<dyn Split>),
    Helped(Box<Prefetcher>),
}

impl OpenSplit {
    fn get(&self) -> &dyn Split {
        match self {
            Self::Paced(split) | Self::Alone(split) => &**split,
            Self::Helped(split) => &**split,
        }
    }
}

pub(super) struct TrackedSplit {
    /// Without its event time, which the task keeps apart.
    pub state: SplitState,
    /// It is opened when it is first read, and closed at its end.
    split: Option<OpenSplit>,
    /// Since when every read has found nothing.
    pub empty_since: Option<Duration>,
    /// Whether it is still to have a first pass.
    pub needs_first_pass: bool,
    /// What it came to, once it is closed.
    extent: Option<Extent>,
    /// How much of its extent was done at an earlier point, and how many records it has given since.
    counted_from: Option<(u64, u64)>,
    /// About how many records it has left.
    pub unread: u64,
}

impl TrackedSplit {
    pub fn new(mut state: SplitState, needs_first_pass: bool) -> Self {
        if state.status == SplitStatus::Held {
            state.status = SplitStatus::Reading;
        }
        state.times = Vec::new();
        let counted_from = state.position.is_none().then_some((0, 0));
        Self {
            state,
            split: None,
            empty_since: None,
            needs_first_pass,
            extent: None,
            counted_from,
            unread: 0,
        }
    }

    pub fn is_reading(&self) -> bool {
        self.state.status == SplitStatus::Reading
    }

    pub fn is_open(&self) -> bool {
        self.split.is_some()
    }

    /// Reads into `batch`. The first read calls `open`.
    pub fn read(
        &mut self,
        open: impl FnOnce(&SplitState) -> Result<OpenSplit>,
        Intake { batch, scanner, precomputed }: Intake<'_>,
        max_rows: usize,
        elapsed: Duration,
    ) -> Result<Remaining> {
        let split = match &mut self.split {
            Some(split) => split,
            closed => closed.insert(open(&self.state)?),
        };
        let remaining = match split {
            OpenSplit::Paced(split) => split.read(batch, max_rows)?,
            OpenSplit::Alone(split) => split.read_for(scanner, batch, max_rows)?,
            OpenSplit::Helped(split) => {
                let remaining = split.read(batch, max_rows)?;
                std::mem::swap(precomputed, &mut split.precomputed);
                remaining
            }
        };
        if !batch.is_empty() || !batch.bad.is_empty() || matches!(remaining, Remaining::Delayed(_)) {
            self.empty_since = None;
        }
        if let Remaining::Later(_) = remaining {
            self.empty_since.get_or_insert(elapsed);
        }
        let has_more = matches!(remaining, Remaining::More | Remaining::Delayed(_));
        self.unread = self.estimate_unread(batch.len() + batch.bad.len()).filter(|_| has_more).unwrap_or(0);
        Ok(remaining)
    }

    /// Counts the `records` of a read, and takes those that are left to be of the same size as those so far.
    fn estimate_unread(&mut self, records: usize) -> Option<u64> {
        let Extent { done, total, .. } = self.extent()?;
        let Some((start, count)) = &mut self.counted_from else {
            self.counted_from = Some((done, 0));
            return None;
        };
        *count += records as u64;
        let left = u128::from(total.saturating_sub(done)) * u128::from(*count);
        left.checked_div(done.saturating_sub(*start).into())?.try_into().ok()
    }

    /// Closes it for good, or until a later run if `status` is [`SplitStatus::Held`].
    pub fn close(&mut self, status: SplitStatus) -> Result<()> {
        self.state = SplitState { status, ..self.snapshot()? };
        self.extent = self.split.take().and_then(|split| split.get().extent());
        Ok(())
    }

    pub fn extent(&self) -> Option<Extent> {
        self.split.as_ref().map_or(self.extent, |split| split.get().extent())
    }

    pub fn snapshot(&self) -> Result<SplitState> {
        let mut state = self.state.clone();
        if let Some(split) = &self.split {
            state.position = Some(split.get().position()?);
        }
        Ok(state)
    }
}
