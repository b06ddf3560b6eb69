//! One split as its task keeps track of it.

use std::time::Duration;

use anyhow::Result;

use super::door::SplitSurvey;
use crate::batch::Batch;
use crate::checkpoint::{SplitState, SplitStatus};
use crate::source::{Extent, Remaining, Split};
use crate::time::{END_OF_TIME, Timestamp};

pub(super) struct Tracked {
    pub state: SplitState,
    /// It is opened when it is first read, and closed at its end.
    split: Option<Box<dyn Split>>,
    /// Since when every read has found nothing. Only reads count, so a split that is not read
    /// because of backpressure or alignment never turns idle.
    pub empty_since: Option<Duration>,
    /// Whether the last read left nothing for now, and when it asked to be read again.
    pub resting: Option<Option<Duration>>,
    pub is_idle: bool,
    pub was_warned_of: bool,
    /// What it came to, once it is closed.
    extent: Option<Extent>,
}

impl Tracked {
    pub fn new(mut state: SplitState) -> Self {
        if state.status == SplitStatus::Held {
            state.status = SplitStatus::Reading;
        }
        Self {
            state,
            split: None,
            empty_since: None,
            resting: None,
            is_idle: false,
            was_warned_of: false,
            extent: None,
        }
    }

    pub fn is_reading(&self) -> bool {
        self.state.status == SplitStatus::Reading
    }

    /// Whether it is open and had more at its last read.
    pub fn is_busy(&self) -> bool {
        self.split.is_some() && self.empty_since.is_none()
    }

    pub fn is_open(&self) -> bool {
        self.split.is_some()
    }

    pub fn watermark(&self) -> Timestamp {
        if self.state.status == SplitStatus::Ended { END_OF_TIME } else { self.state.generator.watermark }
    }

    /// Reads into `batch`, and returns whether the split has ended. The first read calls `open`.
    pub fn read(
        &mut self,
        open: impl FnOnce(&SplitState) -> Result<Box<dyn Split>>,
        batch: &mut Batch,
        max_rows: usize,
        elapsed: Duration,
    ) -> Result<bool> {
        let split = match &mut self.split {
            Some(split) => split,
            closed => closed.insert(open(&self.state)?),
        };
        let remaining = split.read(batch, max_rows)?;
        if !batch.is_empty() || !batch.bad.is_empty() {
            (self.empty_since, self.is_idle) = (None, false);
        }
        self.resting = None;
        if let Remaining::Later(wait) | Remaining::Delayed(wait) = remaining {
            self.resting = Some(wait.map(|wait| elapsed + wait));
            self.empty_since.get_or_insert(elapsed);
        }
        if let Remaining::Delayed(_) = remaining {
            (self.empty_since, self.is_idle) = (None, false);
        }
        Ok(remaining == Remaining::End)
    }

    /// Closes it for good, or until a later run if `status` is [`SplitStatus::Held`].
    pub fn close(&mut self, status: SplitStatus) -> Result<()> {
        self.state = SplitState { status, ..self.snapshot()? };
        self.extent = self.split.take().and_then(|split| split.extent());
        Ok(())
    }

    pub fn survey(&self, node: usize, elapsed: Duration) -> SplitSurvey {
        SplitSurvey {
            node,
            name: self.state.name.clone(),
            status: self.state.status,
            watermark: self.watermark(),
            is_idle: self.is_idle,
            has_started: self.is_open() || !self.is_reading(),
            empty_for: self.empty_since.map(|since| elapsed.saturating_sub(since)),
            extent: self.split.as_ref().map_or(self.extent, |split| split.extent()),
        }
    }

    pub fn snapshot(&self) -> Result<SplitState> {
        let mut state = self.state.clone();
        if let Some(split) = &self.split {
            state.position = Some(split.position()?);
        }
        Ok(state)
    }
}
