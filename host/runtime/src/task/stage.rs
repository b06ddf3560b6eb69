//! One instance of one node inside a task.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, Weak};

use anyhow::Result;
use wasmill_core::batch::{BadRecord, Batch, Header, Projection, RowKind};
use wasmill_core::checkpoint::InstanceSnapshot;
use wasmill_core::error::Mark;
use wasmill_core::metrics::{Incidents, NodeMetrics};
use wasmill_core::operator::{Context, Instance, Operator, OperatorFactory, Output, Progress};
use wasmill_core::plan::{ERRORS, LATE, Node};
use wasmill_core::sink::{Barrier, Sink};
use wasmill_core::source::Places;
use wasmill_core::state::{State, Times};
use wasmill_core::time::{END_OF_TIME, TimeDomain, Timestamp};
use wasmill_core::watermark::{Stamper, Stamping};

use super::capture::Capture;
use super::precompute::Precomputed;
use super::router::Router;
use super::targets::Targets;
use super::{bad, late};

/// What a stage does with its rows.
pub enum Work {
    /// Nothing: the task's reader puts a source's rows straight into the output.
    Source,
    /// It runs an operator.
    Operator {
        /// The instance.
        operator: Box<dyn Operator>,
        /// Its keyed state, which stays empty if it has no key.
        state: Box<dyn State>,
    },
    /// It writes them.
    Sink(Box<dyn Sink>),
}

pub(super) struct Stage {
    pub id: usize,
    pub node: Node,
    pub work: Work,
    /// How its main output is stamped, if it has a `time`.
    pub stamping: Option<Box<Stamping>>,
    /// If a late record is to stop the job, the nodes whose `max_delay` would allow one.
    pub refuses_late: Option<String>,
    /// Whether its bad records are dropped, as they are in a first pass or a side job if the job would set them aside.
    pub drops_bad: bool,
    pub out: Output,
    pub router: Router,
    /// The watermark that it has reached.
    pub watermark: Timestamp,
    pub metrics: Arc<NodeMetrics>,
    pub places: Arc<Places>,
    pub is_head: bool,
    /// How many rows its last call took in or put out, whichever were more.
    pub handled: usize,
    /// Whether its sink had no room when it was last asked.
    pub is_full: bool,
    /// When its stamping next depends on the wall clock.
    pub next_tick: Option<Timestamp>,
    /// Its watermark for other threads, as of the last round.
    pub shown_watermark: Arc<AtomicI64>,
    /// Where rehearsals and traces want its operator's input and output.
    pub captures: Vec<Weak<Capture>>,
    /// The barrier at which its operator is replaced, and the new version.
    pub successor: Option<(u64, Arc<dyn OperatorFactory>)>,
    /// Whether that has happened, so that what other threads precompute is the old version's output.
    pub is_replaced: Arc<AtomicBool>,
}

impl Stage {
    /// Handles rows from number `from` on, and hands on what comes of them.
    pub fn process(
        &mut self,
        batch: &mut Batch,
        from: usize,
        precomputed: Option<&mut Precomputed>,
        now: Timestamp,
        targets: &mut Targets,
    ) -> Result<Progress> {
        let _busy = self.metrics.busy.start();
        self.metrics.records_in.add(batch.bad.len() as u64);
        self.out.batch.bad.append(&mut batch.bad);
        let progress = match &mut self.work {
            Work::Operator { operator, state } => {
                let now = Times { event: self.watermark, processing: now };
                let unusable = self.out.batch.bad.len();
                let taken = precomputed.and_then(|it| it.take(batch, &mut self.out.batch));
                let mut cx = Context { state, out: &mut self.out, now };
                let progress = match taken {
                    Some(progress) => cx.reach(batch, progress),
                    None => cx.call(&mut **operator, batch, from)?,
                };
                self.watermark = cx.now.event;
                for capture in self.captures.iter().filter_map(Weak::upgrade) {
                    let output = &self.out.batch;
                    capture.note((batch, from), now.processing, (output, &output.bad[unusable..]), progress);
                }
                progress
            }
            Work::Sink(sink) => {
                let end = if self.is_head { batch.len().min(from + self.out.max_rows) } else { batch.len() };
                if from > 0 || end < batch.len() {
                    let mut part = Batch::default();
                    part.extend(batch, &Vec::from_iter(from as u32..end as u32), Projection::default());
                    sink.write(&part, &mut self.out.batch.bad)?;
                } else if !batch.is_empty() {
                    sink.write(batch, &mut self.out.batch.bad)?;
                }
                if end < batch.len() {
                    Progress::Paused(end)
                } else {
                    self.watermark = batch.watermark;
                    Progress::Done
                }
            }
            Work::Source => Progress::Done,
        };
        let upto = if let Progress::Paused(next) = progress { next } else { batch.len() };
        self.handled = upto.saturating_sub(from);
        self.metrics.records_in.add(self.handled as u64);
        if progress == Progress::Done {
            self.metrics.bytes_in.add(batch.byte_len() as u64);
            if !self.metrics.keys.is_combined.load(Relaxed) {
                self.metrics.keys.offer(batch);
            }
        }
        self.hand_on(now, targets)?;
        Ok(progress)
    }

    /// Hands on some of the results that its operator holds back. Returns whether there were any.
    pub fn release(&mut self, now: Timestamp, targets: &mut Targets) -> Result<bool> {
        let Work::Operator { operator, state } = &mut self.work else { return Ok(false) };
        if operator.holds_until().is_none() {
            return Ok(false);
        }
        let _busy = self.metrics.busy.start();
        let times = Times { event: self.watermark, processing: now };
        operator.release(&mut Context { state, out: &mut self.out, now: times })?;
        self.hand_on(now, targets).map(|()| true)
    }

    /// Empties the output.
    pub fn hand_on(&mut self, now: Timestamp, targets: &mut Targets) -> Result<()> {
        let batch = &mut self.out.batch;
        super::changelog::read_marks(batch, &self.node, &self.places)?;
        let mut bad = std::mem::take(&mut batch.bad);
        let undecoded = bad.len();
        self.handled = self.handled.max(batch.len());
        self.metrics.bytes_out.add(batch.byte_len() as u64);
        self.metrics.taps.offer(batch, now);
        if let Some(timed) = &self.refuses_late
            && let Some(header) = batch.headers().iter().find(|header| header.port == LATE)
        {
            return Err(late::failure(header, &self.node, timed, &self.places));
        }
        let keeps_times = matches!(self.work, Work::Source);
        let stamper = self.stamping.as_deref_mut().map(|stamping| Stamper { stamping, keeps_times, now });
        self.router.route(batch, self.is_head, stamper, targets, &mut bad);
        // The task's reader keeps the time of splits.
        if let Some(own) = self.stamping.as_deref_mut().filter(|it| it.splits_are_idle.is_none()) {
            self.next_tick = own.input.generator.tick(&own.spec, now);
        }
        let records = batch
            .headers()
            .iter()
            .filter(|header| header.port != LATE && header.kind != RowKind::Watermark)
            .count();
        let out_of_range = self.stamping.as_deref_mut().map_or(0, |it| std::mem::take(&mut it.out_of_range));
        if out_of_range > 0 {
            self.metrics.counter("out_of_range").add(out_of_range);
        }
        self.metrics.records_out.add((records - (bad.len() - undecoded)) as u64 - out_of_range);
        batch.clear();
        if bad.is_empty() || (self.drops_bad && !self.router.is_read(ERRORS)) {
            Ok(())
        } else {
            self.set_aside(bad, now, targets)
        }
    }

    fn set_aside(&mut self, mut bad: Vec<BadRecord>, now: Timestamp, targets: &mut Targets) -> Result<()> {
        self.metrics.bad.add(bad.len() as u64);
        bad.sort_by_key(|bad| (bad.origin.place, bad.origin.position));
        for bad in &bad[bad.len().saturating_sub(Incidents::KEPT)..] {
            self.metrics.incidents.add(bad::incident(bad, &self.places, now));
        }
        if !self.router.is_read(ERRORS) {
            return Err(bad::failure(&bad[0], &self.node, &self.places));
        }
        let mut rows = Batch::default();
        for bad in &bad {
            let header = Header { port: ERRORS, order: u32::MAX, ..Header::new(bad.origin) };
            rows.push(header, &bad::error_row(bad, &self.node, &self.places));
        }
        self.metrics.taps.offer(&rows, now);
        self.router.route(&mut rows, false, None, targets, &mut Vec::new());
        Ok(())
    }

    /// The watermark of its main output, where that is stamped anew.
    pub fn stamped_watermark(&self) -> Timestamp {
        match &self.stamping {
            Some(stamping) if stamping.spec.follows_input() => stamping.spec.behind(self.watermark),
            Some(stamping) if self.watermark != END_OF_TIME => stamping.watermark(),
            _ => self.watermark,
        }
    }

    /// Whether its main output is idle, where it keeps a watermark for each split.
    pub fn is_idle(&self) -> Option<bool> {
        let stamping = self.stamping.as_ref()?;
        Some(stamping.splits_are_idle? && !stamping.has_stamped)
    }

    /// Whether its operator has paused to wait for a server.
    pub fn is_waiting(&self) -> bool {
        matches!(&self.work, Work::Operator { operator, .. } if operator.is_waiting())
    }

    /// Whether its operator has paused where no snapshot can be taken.
    pub fn is_mid_event(&self) -> bool {
        matches!(&self.work, Work::Operator { operator, .. } if operator.is_mid_event())
    }

    /// When the wall clock next gives it something to do.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let Work::Operator { operator, state } = &self.work else { return None };
        [state.next_timer(TimeDomain::Processing), operator.holds_until(), self.next_tick]
            .into_iter()
            .flatten()
            .min()
    }

    pub fn snapshot(&mut self, barrier: Barrier, now: Timestamp) -> Result<InstanceSnapshot> {
        let _busy = self.metrics.busy.start();
        let mut snapshot = InstanceSnapshot::new(self.watermark);
        match &mut self.work {
            Work::Source => {}
            Work::Sink(sink) => snapshot.prepared = sink.prepare(barrier)?,
            Work::Operator { operator, state } => {
                operator.settle(&mut **state)?;
                snapshot.operator_state = operator.operator_state()?;
                if let Some((_, factory)) = self.successor.take_if(|(at, ..)| *at <= barrier.id) {
                    let name = self.node.name.clone();
                    let metrics = self.metrics.clone();
                    let instance = Instance {
                        name,
                        metrics,
                        operator_state: snapshot.operator_state.clone(),
                        ..Instance::default()
                    };
                    // The restart goes back to the last checkpoint, which has the old version.
                    *operator = factory.open(instance).retryable()?;
                    self.is_replaced.store(true, Relaxed);
                }
                snapshot.generator = self.stamping.as_ref().map(|stamping| stamping.input.generator);
                if self.node.key().is_some() {
                    state.maintain(Times { event: self.watermark, processing: now })?;
                    snapshot.keyed = Some(state.snapshot()?);
                }
            }
        }
        Ok(snapshot)
    }
}
