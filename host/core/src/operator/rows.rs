//! Cuts a batch where a timer comes due, and gives an operator the runs of rows and the timers in order.

use std::ops::Range;

use anyhow::Result;

use super::{Context, Operator, Progress, Reject};
use crate::batch::{Batch, Header, Row};
use crate::plan::MAIN;
use crate::state::{State, Timer, Times};
use crate::time::{END_OF_TIME, TimeDomain, Timestamp};

/// The time of a timer that goes on with a row whose output was full. It fires before any other row or timer
/// of its domain, and since it is in the state, a snapshot may come first.
pub const AT_ONCE: Timestamp = Timestamp::MIN;
/// The state of so many rows is prefetched at once. That of more would push the first out of the cache again.
const TILE: usize = 256;
/// After this many timers the task gets a turn, even if nothing was emitted.
const TIMERS_IN_A_TURN: usize = 16_384;

/// Rows among which no timer is due.
pub struct Run<'a> {
    /// Their batch.
    pub batch: &'a Batch,
    /// Their numbers in it.
    pub rows: Range<usize>,
    /// The watermark that the last of them meets.
    pub watermark: Timestamp,
}

/// An operator that is given its rows and its due timers in order.
pub trait RowOperator: Send {
    /// Whether it has an `on_run`.
    #[inline]
    fn takes_runs(&self) -> bool {
        false
    }

    /// Handles a run a column at a time, and returns how many of its rows. It stops before one that would emit
    /// anything, or set a timer that is due within the run. That one goes to `on_row`.
    fn on_run(&mut self, _run: Run<'_>, _state: &mut dyn State) -> Result<usize> {
        Ok(0)
    }

    /// Handles a row. `cx.now.event` is the watermark that it meets.
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject>;

    /// Handles a timer, which has been removed. For an event-time timer `cx.now.event` is the
    /// timer's time, or the watermark from before if that is later. At the end of input every timer
    /// of both domains fires, those that timers set included.
    fn on_timer(&mut self, _domain: TimeDomain, _timer: &Timer, _cx: &mut Context<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether `on_row` stopped inside its row, and is to be given it again.
    #[inline]
    fn is_mid_row(&self) -> bool {
        false
    }

    /// Whether it calls a guest, which may take long over each row or timer.
    fn calls_guest(&self) -> bool {
        false
    }

    /// Called before these `rows` of a batch, to prefetch their state.
    fn expect_rows(&mut self, _batch: &Batch, _rows: Range<usize>, _cx: &mut Context<'_>) -> Result<()> {
        Ok(())
    }

    /// Called now and then, to prefetch the state of the next timers that are due by `until`.
    fn expect_timers(&mut self, _until: Times, _state: &mut dyn State) -> Result<()> {
        Ok(())
    }

    /// Called before each return to the task, to write what was cached to the state.
    fn flush(&mut self, _cx: &mut Context<'_>) -> Result<()> {
        Ok(())
    }

    /// Writes what `flush` kept back; see [`Operator::settle`].
    fn settle(&mut self, _state: &mut dyn State) -> Result<()> {
        Ok(())
    }
}

/// Makes an [`Operator`] of a [`RowOperator`].
pub struct WithTimers<O> {
    /// What it wraps.
    pub operator: O,
    /// The row of the present batch up to which the state has been prefetched.
    prefetched: usize,
    /// How many more timers this call may fire.
    timers_left: usize,
}

impl<O: RowOperator + 'static> WithTimers<O> {
    /// Wraps `operator`.
    pub fn new(operator: O) -> Self {
        Self { operator, prefetched: 0, timers_left: 0 }
    }

    /// The same, for a task.
    pub fn boxed(operator: O) -> Box<dyn Operator> {
        Box::new(Self::new(operator))
    }

    fn run(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        if !self.fire(TimeDomain::Processing, cx.now.processing, cx)? {
            return Ok(Progress::Paused(from));
        }
        if from == 0 {
            batch.prefetch_columns(0..batch.len().min(TILE));
        }
        self.expect_timers(batch, cx)?;
        let calls_guest = self.operator.calls_guest();
        let mut index = from;
        while index < batch.len() {
            if index >= self.prefetched {
                // A guest may take a whole turn over a tile, and the rows then get one of their own.
                if calls_guest && index > from {
                    return Ok(Progress::Paused(index));
                }
                self.prefetched = batch.len().min(index + TILE);
                batch.prefetch_columns(self.prefetched..batch.len().min(self.prefetched + TILE));
                batch.prefetch_fields(index..self.prefetched);
                self.operator.expect_rows(batch, index..self.prefetched, cx)?;
                cx.out.start_turn(calls_guest);
                self.expect_timers(batch, cx)?;
            }
            if self.operator.takes_runs() && !self.operator.is_mid_row() {
                let end = self.prefetched.min(batch.len());
                index += self.take_run(batch, index..end, cx)?;
                if index == end {
                    continue;
                }
            }
            let row = batch.row(index);
            if !self.advance(row.header.watermark, cx)? || cx.out.is_full() {
                return Ok(Progress::Paused(index));
            }
            cx.out.cause = Header { port: MAIN, ..*row.header };
            match self.operator.on_row(row, cx) {
                Ok(()) => {}
                Err(Reject::Bad(cause)) => cx.out.bad(row.value, cause),
                Err(Reject::Failed(error)) => return Err(error),
            }
            if self.operator.is_mid_row() {
                return Ok(Progress::Paused(index));
            }
            index += 1;
        }
        let is_last = batch.watermark == END_OF_TIME;
        let due_by = if is_last { END_OF_TIME } else { cx.now.processing };
        let done = self.fire(TimeDomain::Processing, due_by, cx)? && self.advance(batch.watermark, cx)?;
        Ok(if done { Progress::Done } else { Progress::Paused(batch.len()) })
    }

    /// Offers the operator those of `rows` that come before the next timer, and returns how many it has taken.
    fn take_run(&mut self, batch: &Batch, rows: Range<usize>, cx: &mut Context<'_>) -> Result<usize> {
        let mut headers = &batch.headers()[rows.clone()];
        if let Some(next) = cx.state.next_timer(TimeDomain::Event) {
            headers = &headers[..headers.partition_point(|header| header.watermark < next)];
        }
        let Some(last) = headers.last() else { return Ok(0) };
        let run = Run { batch, rows: rows.start..rows.start + headers.len(), watermark: last.watermark };
        let taken = self.operator.on_run(run, &mut **cx.state)?;
        cx.now.event = headers[..taken].last().map_or(cx.now.event, |last| last.watermark);
        Ok(taken)
    }

    /// Announces the timers that come before the first row that has not been prefetched.
    fn expect_timers(&mut self, batch: &Batch, cx: &mut Context<'_>) -> Result<()> {
        let event = batch.headers().get(self.prefetched).map_or(batch.watermark, |next| next.watermark);
        self.operator.expect_timers(Times { event, ..cx.now }, &mut **cx.state)
    }

    /// Raises the watermark, unless the output fills up on the way.
    #[inline]
    fn advance(&mut self, watermark: Timestamp, cx: &mut Context<'_>) -> Result<bool> {
        let done = cx.state.next_timer(TimeDomain::Event).is_none_or(|next| next > watermark)
            || self.fire(TimeDomain::Event, watermark, cx)?;
        if done {
            cx.now.event = watermark;
        }
        Ok(done)
    }

    /// Fires the timers that are due at `until`, unless the output fills up first.
    fn fire(&mut self, domain: TimeDomain, until: Timestamp, cx: &mut Context<'_>) -> Result<bool> {
        while self.timers_left > 0 && !cx.out.is_full() {
            let Some(timer) = cx.state.pop_due_timer(domain, until)? else { return Ok(true) };
            self.timers_left -= 1;
            let before = cx.out.caused_by_timer(domain, timer.time, cx.now.event);
            cx.now.event = if domain == TimeDomain::Event { before.max(timer.time) } else { before };
            self.operator.on_timer(domain, &timer, cx)?;
            cx.now.event = before;
        }
        Ok(false)
    }
}

impl<O: RowOperator + 'static> Operator for WithTimers<O> {
    fn process(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        self.timers_left = TIMERS_IN_A_TURN;
        cx.out.start_turn(self.operator.calls_guest());
        let progress = self.run(batch, from, cx)?;
        // What a guest has worked out ahead does not outlast the call.
        if progress == Progress::Done || self.operator.calls_guest() {
            self.prefetched = 0;
        }
        self.operator.flush(cx)?;
        Ok(progress)
    }

    fn is_mid_event(&self) -> bool {
        self.operator.is_mid_row()
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        self.operator.settle(state)
    }
}
