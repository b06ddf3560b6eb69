//! One operator for each way of keeping windows, and what they share.

mod blocks;
mod count;
mod panes;
mod run;
mod session;
mod sliding;
mod whole;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

pub use count::{CountWindows, Counted};
pub use session::{Session, SessionWindows};
pub use sliding::SlidingWindows;
pub use whole::{Whole, WholeWindows};

use wasmill_core::batch::{Batch, Row, RowKind};
use wasmill_core::metrics::{NodeMetrics, Tally};
use wasmill_core::operator::{AT_ONCE, Context, Reject};
use wasmill_core::time::Timestamp;

use super::contents::Contents;
use super::migration::WindowCoverage;
use super::results::{Results, Window};
use super::settings::Settings;
use super::timing::{Early, EarlyTrigger, Owner, Purpose, Timing};
use crate::aggregate::count_unmatched;
use crate::key_state::KeyState;

/// What every kind of window does with its parts.
pub struct Core<C> {
    contents: C,
    /// Which windows give a result at all.
    coverage: WindowCoverage,
    results: Results,
    timing: Timing,
    early: Option<Early>,
    adds: Tally,
    metrics: Arc<NodeMetrics>,
    /// For each row of a run, the place of its cell in the cache.
    places: Vec<u32>,
}

impl<C: Contents> Core<C> {
    pub fn new(
        (contents, coverage): (C, WindowCoverage),
        settings: &Settings,
        changelog_port: Option<u16>,
        metrics: &Arc<NodeMetrics>,
    ) -> Self {
        let Settings { timing, early, .. } = *settings;
        let adds = Tally::new(metrics, "adds");
        let metrics = metrics.clone();
        let results = Results::new(settings, changelog_port);
        Self { contents, coverage, results, timing, early, adds, metrics, places: Vec::new() }
    }

    /// Called before these `rows` of a batch.
    fn expect(&mut self, batch: &Batch, rows: Range<usize>) {
        self.contents.reader().into_iter().for_each(|reader| reader.expect(batch, rows.clone()));
    }

    /// Called before each return to the task.
    fn end_call(&mut self) {
        self.adds.publish();
        self.contents.reader().into_iter().for_each(|reader| reader.forget());
    }

    /// Checks a row, and returns the time that decides its windows.
    #[inline(always)]
    fn read(&mut self, row: Row<'_>, cx: &Context<'_>) -> Result<Timestamp, Reject> {
        self.contents.read(row).and_then(|()| self.timing.time_of(row, cx)).map_err(Reject::Bad)
    }

    /// Whether the row that was just read retracts a record that `part` lacks. It is then to be ignored.
    #[inline(always)]
    fn is_unmatched(&mut self, part: &C::Part, row: Row<'_>, cx: &mut Context<'_>) -> Result<bool> {
        let is_unmatched = row.header.kind == RowKind::Retract
            && !self.contents.holds(part, &mut KeyState::new(cx.state, row.key))?;
        if is_unmatched {
            count_unmatched(&self.metrics);
        }
        Ok(is_unmatched)
    }

    #[inline(always)]
    fn add(
        &mut self,
        part: &mut C::Part,
        row: Row<'_>,
        overflow: i64,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject> {
        self.adds.pending += 1;
        self.contents.add(part, row, overflow, &mut KeyState::new(cx.state, row.key))
    }

    /// Emits a window's result. If there can be none, the window is a bad record.
    #[inline(never)]
    fn fire(
        &mut self,
        part: Result<&mut C::Part, Reject>,
        window: &Window<'_>,
        is_early: bool,
        cx: &mut Context<'_>,
    ) -> Result<()> {
        if !self.coverage.covers(0, window.bounds) {
            return Ok(());
        }
        if window.bounds.is_some_and(|bounds| cx.out.withholds(self.results.span(bounds))) {
            // A session may have given an early result before it grew this far.
            return self.results.retract(window, cx);
        }
        let cause = cx.out.cause;
        cx.out.cause = self.results.header(window.bounds, cause);
        self.results.begin(window, is_early);
        match part.and_then(|part| self.contents.fire(part, window, &mut self.results, cx)) {
            Ok(()) => {}
            Err(Reject::Bad(problem)) => self.results.refuse(window, problem, cx)?,
            Err(Reject::Failed(error)) => return Err(error),
        }
        cx.out.cause = cause;
        Ok(())
    }

    /// If the output is full, leaves a result that a record brings to a timer, and returns true.
    fn defers(&self, owner: Owner<'_>, purpose: Purpose, cx: &mut Context<'_>) -> Result<bool> {
        if !cx.out.is_full() {
            return Ok(false);
        }
        cx.state.set_timer(self.timing.domain, owner.timer(purpose, AT_ONCE)).map(|()| true)
    }

    /// Notes a record at `time` in a window that has not reached its `end`. Returns whether an early result is due now.
    #[inline(always)]
    fn is_early_due(
        &self,
        trigger: &mut EarlyTrigger,
        owner: Owner<'_>,
        (time, end): (Timestamp, Timestamp),
        cx: &mut Context<'_>,
    ) -> Result<bool> {
        match self.early {
            Some(Early::Records(every)) => {
                trigger.records = if trigger.records + 1 >= every { 0 } else { trigger.records + 1 };
                return Ok(trigger.records == 0);
            }
            Some(Early::Interval(every, domain)) if trigger.timer().is_none() => {
                let clock = Timing { domain, lateness: 0 };
                let time = if domain == self.timing.domain { time } else { Timestamp::MIN };
                let next = (time.max(clock.watermark(cx) + 1).div_euclid(every) + 1) * every;
                if domain != self.timing.domain || next < end {
                    trigger.set_timer(clock.firing(next));
                    cx.state.set_timer(domain, owner.timer(Purpose::Early, clock.firing(next)))?;
                }
            }
            _ => {}
        }
        Ok(false)
    }

    /// Resets a window's early trigger, and drops the timer that it may have.
    fn reset_early(&self, trigger: &mut EarlyTrigger, owner: Owner<'_>, cx: &mut Context<'_>) -> Result<()> {
        match (self.early, std::mem::take(trigger).timer()) {
            (Some(Early::Interval(_, domain)), Some(time)) => {
                cx.state.delete_timer(domain, &owner.timer(Purpose::Early, time))
            }
            _ => Ok(()),
        }
    }

    /// Deletes what a window has beside its parts.
    fn discard(&mut self, window: &Window<'_>, cx: &mut Context<'_>) -> Result<()> {
        self.results.forget(window, cx)?;
        self.contents.discard(window.overflows.clone(), &mut KeyState::new(cx.state, window.key))
    }
}
