//! Where an operator's rows go.

use std::sync::Arc;
use std::task::Waker;

use super::{TURN_TICKS, ticks_so_far};
use crate::batch::{BadRecord, Batch, Header, Origin, Row, RowKind};
use crate::key::Key;
use crate::metrics::NodeMetrics;
use crate::plan::LATE;
use crate::time::Timestamp;

/// Why a record was not handled.
#[derive(Debug)]
pub enum Reject {
    /// The record is at fault, for this reason, and nothing of it has taken effect.
    Bad(String),
    /// The host is, so the job fails or restarts.
    Failed(anyhow::Error),
}

impl std::fmt::Display for Reject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bad(cause) => cause.fmt(f),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Reject {}

impl From<anyhow::Error> for Reject {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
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
            max_rows,
            turn_ends: None,
            metrics,
        }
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

    /// Makes a timer the cause. `before` is the watermark that its output meets.
    ///
    /// The output of an event-time timer has the timer's time. That of a processing-time timer has
    /// the earliest time that is not late.
    pub fn caused_by_timer(&mut self, event_time: Option<Timestamp>, before: Timestamp) {
        let not_late = crate::time::first_after(before);
        self.cause =
            Header { time: event_time.unwrap_or(not_late), watermark: before, ..Header::new(Origin::NONE) };
    }

    /// Emits a record on `port`.
    #[inline]
    pub fn emit(&mut self, port: u16, value: &[u8]) {
        self.emit_with(Header { port, ..self.cause }, |bytes| bytes.extend_from_slice(value));
    }

    /// Emits what `write` appends. `header` is [`Output::cause`] with another port, time or kind.
    #[inline]
    pub fn emit_with(&mut self, header: Header, write: impl FnOnce(&mut Vec<u8>)) {
        self.batch.push_with(header, Key::NONE, [], write);
    }

    /// Raises the watermark of the main output, where the manifest leaves that to the operator.
    pub fn emit_watermark(&mut self, time: Timestamp) {
        self.batch
            .push(Header { time, port: crate::plan::MAIN, kind: RowKind::Watermark, ..self.cause }, &[]);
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
