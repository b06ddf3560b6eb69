//! Lets a busy operator give one change for each key of many records, as Flink's mini-batch does.
//!
//! Each record lets the mini-batch last a little longer, so a quiet stream's changes leave at once. A barrier and the
//! end of input end it too.

use anyhow::Result;
use wasmill_core::batch::{Batch, Header, Origin};
use wasmill_core::manifest::Setting;
use wasmill_core::operator::{Context, Operator, Progress, RowOperator, WithTimers};
use wasmill_core::plan::GraphContext;
use wasmill_core::state::State;
use wasmill_core::time::{END_OF_TIME, Millis, NO_TIME, Timestamp};

/// So many records let it last one millisecond.
const RECORDS_A_MILLISECOND: usize = 50;
/// The least and the most results at which it ends.
const SIZES: [usize; 2] = [1 << 10, 1 << 14];
/// The size doubles if the results have left within this time, and else halves, since a barrier may wait for them.
const QUICK: Millis = Millis(100);

/// The key `max_latency`.
#[derive(Clone, Copy, Setting)]
pub struct Latency {
    /// The longest that a change waits for later ones of its key, while over 50,000 records a second come.
    #[setting(default = "500ms")]
    max_latency: Millis,
}

impl Latency {
    /// How long a node may hold changes back at this place in the plan.
    pub fn within(self, context: GraphContext) -> Millis {
        if context.may_hold_results { self.max_latency } else { Millis(0) }
    }
}

/// An operator that emits its changes only when it is told to.
pub trait Holding: RowOperator {
    /// About how many results have changed.
    fn held(&self) -> usize;

    /// Emits changes until the output is full, with the watermark of `cx.out.cause`. It gets no row before all have left.
    fn release(&mut self, cx: &mut Context<'_>) -> Result<()>;
}

pub struct MiniBatch<O> {
    inner: WithTimers<O>,
    longest: Millis,
    size: usize,
    /// When it took its first record, and how many it has taken.
    started: Timestamp,
    records: usize,
    /// The watermark that its last record met.
    watermark: Timestamp,
    /// Since when its changes have been leaving.
    ending_since: Option<Timestamp>,
}

impl<O: Holding + 'static> MiniBatch<O> {
    pub fn boxed(operator: O, longest: Millis) -> Box<dyn Operator> {
        let inner = WithTimers::new(operator);
        Box::new(Self {
            inner,
            longest,
            size: SIZES[0],
            started: 0,
            records: 0,
            watermark: NO_TIME,
            ending_since: None,
        })
    }

    fn due(&self) -> Timestamp {
        self.started + self.longest.0.min((self.records / RECORDS_A_MILLISECOND) as i64)
    }

    /// Emits changes until the output is full, and returns whether all have left.
    fn end(&mut self, cx: &mut Context<'_>) -> Result<bool> {
        let since = *self.ending_since.get_or_insert(cx.now.processing);
        cx.out.cause = Header { watermark: self.watermark, ..Header::new(Origin::NONE) };
        self.inner.operator.release(cx)?;
        if self.inner.operator.held() > 0 {
            cx.now.event = self.watermark;
            return Ok(false);
        }
        let size = if cx.now.processing - since < QUICK.0 { 2 * self.size } else { self.size / 2 };
        (self.size, self.records, self.ending_since) = (size.clamp(SIZES[0], SIZES[1]), 0, None);
        Ok(true)
    }
}

impl<O: Holding + 'static> Operator for MiniBatch<O> {
    fn process(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        self.watermark = cx.now.event;
        if self.ending_since.is_some() && !self.end(cx)? {
            return Ok(Progress::Paused(from));
        }
        if self.inner.operator.held() == 0 {
            (self.started, self.records) = (cx.now.processing, 0);
        }
        let progress = self.inner.process(batch, from, cx)?;
        let next = if let Progress::Paused(next) = progress { next } else { batch.len() };
        self.records += next - from;
        // A timer may have emitted something after the last record.
        let met = batch.headers()[..next].last().into_iter().chain(cx.out.batch.headers().last());
        self.watermark = met.fold(self.watermark, |highest, header| highest.max(header.watermark));
        let held = self.inner.operator.held();
        let goes_on = held < self.size
            && batch.watermark != END_OF_TIME
            && (self.started..self.due()).contains(&cx.now.processing);
        Ok(if held == 0 || goes_on || self.end(cx)? { progress } else { Progress::Paused(next) })
    }

    fn is_mid_event(&self) -> bool {
        self.inner.is_mid_event()
    }

    fn holds_until(&self) -> Option<Timestamp> {
        (self.inner.operator.held() > 0).then(|| self.due())
    }

    fn release(&mut self, cx: &mut Context<'_>) -> Result<()> {
        self.watermark = cx.now.event;
        self.end(cx).map(drop)
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        self.inner.settle(state)
    }
}
