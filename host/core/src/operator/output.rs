//! Where an operator's rows go.

use std::sync::Arc;
use std::task::Waker;

use super::{TURN_TICKS, ticks_so_far};
use crate::batch::{BadRecord, Batch, Header, Origin, Row, RowKind};
use crate::key::Key;
use crate::metrics::NodeMetrics;
use crate::plan::{LATE, MAIN};
use crate::time::{TimeDomain, Timestamp, first_after};

use crate::watermark::TimeRange;

/// The counter of the results that [`Output::withholds`].
pub const CUT_WINDOWS: &str = "cut_windows";

/// Why a record was not handled.
#[derive(Debug, thiserror::Error)]
#[error(fmt = std::fmt::Display::fmt)]
pub enum Reject {
    /// The record is at fault, for this reason, and nothing of it has taken effect.
    Bad(String),
    /// The host is, so the job fails or restarts.
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Reject {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl Reject {
    /// The error for a caller that cannot set a record aside.
    pub fn into_error(self) -> anyhow::Error {
        match self {
            Self::Bad(cause) => anyhow::anyhow!(cause),
            Self::Failed(error) => error,
        }
    }
}

/// Collects what one call of an operator emits, on all its outputs.
pub struct Output {
    /// The rows so far. The task takes them after the call.
    pub batch: Batch,
    /// The header of the rows that are emitted next: that of the row or timer being handled.
    pub cause: Header,
    /// Has the task call an operator that is waiting.
    pub waker: Waker,
    /// Whether a late record stops the job, as then does one that has missed only some of its windows.
    pub stops_at_late: bool,
    /// The times that its input was cut to. See [`Output::withholds`].
    pub whole_windows: TimeRange,
    /// The number of rows at which it is full.
    pub max_rows: usize,
    /// The tick from which it counts as full, during a call that uses a guest.
    turn_ends: Option<u64>,
    metrics: Arc<NodeMetrics>,
}

impl Output {
    /// An output that is full at `max_rows`.
    pub fn new(max_rows: usize, metrics: Arc<NodeMetrics>) -> Self {
        Self {
            batch: Batch::default(),
            cause: Header::new(Origin::NONE),
            waker: Waker::noop().clone(),
            stops_at_late: false,
            whole_windows: TimeRange::ALL,
            max_rows,
            turn_ends: None,
            metrics,
        }
    }

    /// Whether a window whose result depends on the records in `span` must give none, since some were cut off.
    #[inline]
    pub fn withholds(&self, span: TimeRange) -> bool {
        let is_cut = !self.whole_windows.covers(span);
        if is_cut {
            self.metrics.counter(CUT_WINDOWS).add(1);
        }
        is_cut
    }

    /// Whether the operator should pause, so that rows or a barrier can be sent on. More are still taken.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.batch.is_full(self.max_rows) || self.turn_ends.is_some_and(|end| ticks_so_far() >= end)
    }

    /// Starts a call of the operator. If it `calls_guest`, the output also counts as full after a turn's time.
    pub fn start_turn(&mut self, calls_guest: bool) {
        self.turn_ends = calls_guest.then(|| ticks_so_far() + TURN_TICKS);
    }

    /// Makes a timer the cause, and returns the watermark that its output meets: `watermark`, raised to just before
    /// an event-time timer, since other timers may have the same time.
    ///
    /// The output of an event-time timer has the timer's time. That of a processing-time timer has
    /// the earliest time that is not late.
    #[inline]
    pub fn caused_by_timer(
        &mut self,
        domain: TimeDomain,
        time: Timestamp,
        watermark: Timestamp,
    ) -> Timestamp {
        let (time, watermark) = match domain {
            TimeDomain::Event => (time, watermark.max(time.saturating_sub(1))),
            TimeDomain::Processing => (first_after(watermark), watermark),
        };
        self.cause = Header { time, watermark, ..Header::new(Origin::NONE) };
        watermark
    }

    /// Emits a record on `port`.
    #[inline]
    pub fn emit(&mut self, port: u16, value: &[u8]) {
        self.batch.push(Header { port, ..self.cause }, value);
    }

    /// Emits what `write` appends. `header` is [`Output::cause`] with another port, time or kind.
    #[inline]
    pub fn emit_with(&mut self, header: Header, write: impl FnOnce(&mut Vec<u8>)) {
        self.batch.push_with(header, Key::NONE, [], write);
    }

    /// Raises the watermark of the main output, where the manifest leaves that to the operator.
    pub fn emit_watermark(&mut self, time: Timestamp) {
        self.batch.push(Header { time, port: MAIN, kind: RowKind::Watermark, ..self.cause }, &[]);
    }

    /// Sends a row that came too late to `NAME.late`, unchanged, and counts it.
    pub fn late(&mut self, row: Row<'_>) {
        self.metrics.count_late(row.header.watermark.saturating_sub(row.header.time));
        self.batch.push(Header { port: LATE, ..*row.header }, row.value);
    }

    /// Sends `raw`, which stands for the cause, to `NAME.errors`. If nothing reads that, the job
    /// stops once the call returns.
    pub fn bad(&mut self, raw: &[u8], cause: String) {
        self.batch.bad.push(BadRecord { raw: raw.to_vec(), origin: self.cause.origin, cause });
    }
}
