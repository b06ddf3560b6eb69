//! The head of a source task: reads its splits in turn, and runs the chain on each batch.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use wasmill_core::checkpoint::{SplitState, SplitStatus};
use wasmill_core::clock::Clock;
use wasmill_core::key::Key;
use wasmill_core::metrics::BacklogPart;
use wasmill_core::source::{Remaining, SourceFactory, SplitContext};
use wasmill_core::state::OperatorStateEntry;
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp};
use wasmill_core::watermark::RecordTimes;

use super::chain::Chain;
use super::first_pass::FirstPass;
use super::handle::SplitProgress;
use super::pacer::Pacer;
use super::prefetch::{Helpers, Prefetcher};
use super::source_coordination::{Latch, SourceWatermarks};
use super::split::{OpenSplit, TrackedSplit};
use super::split_queue::SplitQueue;
use super::split_watermarks::{SplitWatermarks, TimedNode};
use super::{Moment, Step};

/// Each split adds this much to the least time between two rounds of looking after all their clocks.
const TICK_PER_SPLIT: Duration = Duration::from_micros(10);

/// What the tasks of one source share.
pub struct SourceSetup {
    /// The source's place in the plan.
    pub node: usize,
    /// Its name.
    pub name: String,
    /// Opens its splits.
    pub factory: Arc<dyn SourceFactory>,
    /// The nodes of its chain that have a `time`, in the chain's order.
    pub timed: Vec<Arc<TimedNode>>,
    /// Whether its end leaves the watermark where it is.
    pub holds_at_end: bool,
    /// Whether a split ends once it has no more for now, and none is looked for.
    pub ends_when_dry: bool,
    /// Its `rate`.
    pub pacer: Option<Pacer>,
    /// How many tasks read it.
    pub instances: usize,
    /// The threads that read ahead in each split. There are none where a `rate` sets the size of each read.
    pub helpers: Helpers,
    /// The splits that were assigned at the start, each with the number of its task.
    pub assigned: HashMap<String, usize>,
    /// It is not read before these are open.
    pub latches: Vec<Arc<Latch>>,
    /// Where the job's source tasks are in event time.
    pub source_watermarks: Arc<SourceWatermarks>,
}

/// Reads one task's share of a source's splits.
pub struct SourceReader {
    setup: Arc<SourceSetup>,
    index: usize,
    cx: SplitContext,
    /// By slot. The slot of a split that is gone is used again.
    splits: Vec<Option<TrackedSplit>>,
    free_slots: Vec<usize>,
    /// How many splits have not ended.
    reading: usize,
    queue: SplitQueue,
    /// One for each of the timed nodes. The first orders the queue.
    watermarks: Vec<SplitWatermarks>,
    first_pass: Option<FirstPass>,
    /// The split whose rows are in a round that is not over, how many they are and what it has left.
    in_round: Option<(usize, usize, Remaining)>,
    next_discovery: Option<Duration>,
    /// Whether the source had any split when it was last asked.
    source_has_splits: bool,
    /// When some split's clocks are next due, and when those of all were last looked after.
    next_tick: Option<Duration>,
    ticked_at: Duration,
    is_draining: bool,
    /// Whether its splits end by themselves, now that it is draining.
    reads_to_end: bool,
    is_paused: bool,
    /// Whether a split was left that may have more later, so that time must not end.
    has_run_dry: bool,
    has_ended: bool,
    /// What its splits have left, once it has read one.
    backlog: Option<BacklogPart>,
}

impl SourceReader {
    /// Task number `index` of a source, which starts with `splits`.
    pub fn new(
        setup: Arc<SourceSetup>,
        index: usize,
        splits: Vec<SplitState>,
        cx: SplitContext,
        first_pass: Option<FirstPass>,
    ) -> Self {
        setup.latches.iter().for_each(|latch| latch.watch(cx.waker.clone()));
        let watermarks =
            |node: &Arc<_>| SplitWatermarks::new(Arc::clone(node), setup.source_watermarks.clone());
        let mut reader = Self {
            index,
            cx,
            splits: Vec::new(),
            free_slots: Vec::new(),
            reading: 0,
            queue: SplitQueue::default(),
            watermarks: setup.timed.iter().map(watermarks).collect(),
            first_pass,
            in_round: None,
            next_discovery: setup
                .factory
                .rediscover_every()
                .filter(|_| !setup.ends_when_dry)
                .map(|_| Duration::ZERO),
            source_has_splits: false,
            next_tick: Some(Duration::ZERO),
            ticked_at: Duration::ZERO,
            is_draining: false,
            reads_to_end: false,
            is_paused: false,
            has_run_dry: false,
            has_ended: false,
            backlog: None,
            setup,
        };
        splits.into_iter().for_each(|split| reader.add(split));
        reader
    }

    fn add(&mut self, state: SplitState) {
        let slot = self.free_slots.pop().unwrap_or(self.splits.len());
        self.watermarks.iter_mut().for_each(|watermarks| watermarks.add(slot, &state));
        let split = TrackedSplit::new(state, self.first_pass.is_some());
        if split.is_reading() {
            self.reading += 1;
            self.queue.add_unopened(slot, self.rank(slot));
        }
        self.splits.resize_with(self.splits.len().max(slot + 1), || None);
        self.splits[slot] = Some(split);
    }

    fn tracked(&self) -> impl Iterator<Item = (usize, &TrackedSplit)> {
        self.splits.iter().enumerate().filter_map(|(slot, split)| Some((slot, split.as_ref()?)))
    }

    /// Where a split stands in the queue. An idle one is tried first, and whatever `max_drift` says.
    fn rank(&self, slot: usize) -> Timestamp {
        let first = self.watermarks.first().filter(|first| !first.is_idle(slot));
        first.map_or(NO_TIME, |first| first.input(slot).watermark())
    }

    /// Whether it has passed on all that it ever will.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Ends the input here, as if the splits had no more, unless the source ends them itself.
    pub(super) fn drain(&mut self) {
        self.is_draining = true;
        self.reads_to_end = self.setup.factory.drain();
        self.next_discovery = None;
    }

    pub(super) fn pause(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
    }

    /// Has every split tried again, since any of them may be what woke the task.
    pub(super) fn wake_splits(&mut self, elapsed: Duration) {
        self.queue.wake(elapsed);
    }

    pub(super) fn operator_state(&self) -> Result<Vec<OperatorStateEntry>> {
        let entry = |(slot, split): (usize, &TrackedSplit)| {
            let mut state = split.snapshot()?;
            self.watermarks.iter().for_each(|watermarks| watermarks.store(slot, &mut state));
            state.to_state_entry()
        };
        self.tracked().map(entry).collect::<Result<_>>().with_context(|| self.label())
    }

    pub(super) fn progress(&self, elapsed: Duration) -> Vec<SplitProgress> {
        let first = self.watermarks.first();
        let progress = |(slot, split): (usize, &TrackedSplit)| SplitProgress {
            node: self.setup.node,
            name: split.state.name.clone(),
            status: split.state.status,
            watermark: match split.state.status {
                SplitStatus::Ended => END_OF_TIME,
                _ => first.map_or(NO_TIME, |first| first.input(slot).watermark()),
            },
            is_idle: first.is_some_and(|first| first.is_idle(slot)),
            has_started: split.is_open() || !split.is_reading(),
            empty_for: split.empty_since.map(|since| elapsed.saturating_sub(since)),
            extent: split.extent(),
        };
        self.tracked().map(progress).collect()
    }

    fn label(&self) -> String {
        format!("source `{}`", self.setup.name)
    }

    /// Runs one round, with the rows of one read if any split can be read.
    pub(super) fn step(&mut self, chain: &mut Chain, clock: &dyn Clock, at: Moment) -> Result<Step> {
        if (self.is_draining && !self.reads_to_end) || (self.next_discovery.is_none() && self.reading == 0) {
            self.end(chain, at)?;
            return Ok(Step::Wait(None));
        }
        if !self.setup.latches.iter().all(|latch| latch.is_open()) {
            self.post(false);
            return Ok(Step::Wait(None));
        }
        // A pause lasts until a checkpoint, and a drain takes none before its last.
        if self.is_paused && !self.is_draining {
            return Ok(Step::Wait(None));
        }
        if let Some(first_pass) = self.first_pass.as_mut().filter(|pass| pass.is_under_way()) {
            let _busy = chain.stages()[0].metrics.busy.start();
            let stepped = first_pass.step(at, clock, |slot, node, disorder| {
                if let Some(own) = self.watermarks.iter_mut().find(|own| own.of.node == node) {
                    own.set_disorder(slot, disorder);
                }
            });
            return stepped.with_context(|| self.label());
        }
        if self.watermarks.iter().any(|watermarks| watermarks.is_source_past_end(&self.cx.waker)) {
            self.next_discovery = None;
            let idle =
                Vec::from_iter(self.tracked().filter(|(_, split)| split.is_reading()).map(|(slot, _)| slot));
            idle.into_iter().try_for_each(|slot| self.requeue(slot, Remaining::End, at))?;
            return Ok(Step::Busy);
        }
        self.discover(at.elapsed).with_context(|| self.label())?;
        self.keep_time(at);
        let read = self.read_paced(chain, at)?;
        if read != Step::Busy {
            self.lend(None, chain, at.elapsed);
            chain.finish_source_round(false, at.now)?;
        }
        self.post(true);
        let until = |due: Option<Duration>| due.map(|due| due.saturating_sub(at.elapsed));
        Ok(read.or_after(until(self.tick_due())).or_after(until(self.next_discovery)))
    }

    fn end(&mut self, chain: &mut Chain, at: Moment) -> Result<()> {
        self.post(false);
        for watermarks in &mut self.watermarks {
            watermarks.lend(None, chain.stamping(watermarks.of.node), false);
        }
        // The last real watermark gets a round of its own before the end of time.
        if !self.has_ended {
            chain.finish_source_round(false, at.now)?;
        }
        chain.finish_source_round(
            self.is_draining || !(self.setup.holds_at_end || self.has_run_dry),
            at.now,
        )?;
        self.has_ended = true;
        Ok(())
    }

    fn post(&self, is_reading: bool) {
        self.watermarks.iter().for_each(|watermarks| watermarks.report(is_reading));
    }

    /// Sets the chain for a round with the rows of the split in `slot`, or with none.
    fn lend(&mut self, slot: Option<usize>, chain: &mut Chain, elapsed: Duration) {
        let is_vacant = self.free_slots.len() == self.splits.len();
        // Once all its own splits are gone, a task leaves the watermark to those that have some.
        let has_lost_all = is_vacant && !self.splits.is_empty() && self.source_has_splits;
        for watermarks in &mut self.watermarks {
            let is_idle = match is_vacant {
                true => has_lost_all || watermarks.is_idle_without_splits(elapsed),
                false => self.reading > 0 && watermarks.are_all_idle(),
            };
            watermarks.lend(slot, chain.stamping(watermarks.of.node), is_idle);
        }
    }

    fn discover(&mut self, elapsed: Duration) -> Result<()> {
        if self.next_discovery.is_none_or(|due| due > elapsed) {
            return Ok(());
        }
        let mut names = self.setup.factory.splits()?;
        self.source_has_splits = !names.is_empty();
        let own: HashSet<_> = self.tracked().map(|(_, split)| &split.state.name).collect();
        names.retain(|name| {
            let by_hash = || Key::new(name.as_bytes()).hash as usize % self.setup.instances;
            !own.contains(name)
                && self.setup.assigned.get(name).copied().unwrap_or_else(by_hash) == self.index
        });
        names.into_iter().for_each(|name| self.add(SplitState::new(name)));
        self.next_discovery = self.setup.factory.rediscover_every().map(|every| elapsed + every);
        Ok(())
    }

    fn read_paced(&mut self, chain: &mut Chain, at: Moment) -> Result<Step> {
        let most = chain.stages()[0].out.max_rows;
        let claimed = match self.setup.pacer.as_ref().map_or(Ok(most), |pacer| pacer.claim(at.elapsed, most))
        {
            Ok(claimed) => claimed,
            Err(wait) => return Ok(Step::Wait(Some(wait))),
        };
        let limit = self.watermarks.first().and_then(|first| first.drift_limit(&self.cx.waker));
        let (step, read) = match self.queue.take(limit, at.elapsed) {
            Some(slot) => (Step::Busy, self.read(slot, chain, claimed, at)?),
            None => (Step::Wait(self.queue.due().map(|due| due.saturating_sub(at.elapsed))), 0),
        };
        self.setup.pacer.iter().for_each(|pacer| pacer.settle(claimed, read));
        Ok(step)
    }

    /// Runs a round with a read of one split, or starts its first pass. Returns how many records it has read.
    fn read(&mut self, slot: usize, chain: &mut Chain, max_rows: usize, at: Moment) -> Result<usize> {
        let Self { setup, cx, watermarks, .. } = self;
        let Some(split) = &mut self.splits[slot] else { return Ok(0) };
        let context = |chain: &Chain| {
            let source = setup.timed.first().filter(|first| first.is_source && first.spec.field.is_some());
            let times = source.zip(chain.source_scanner());
            let times =
                times.map(|(it, scanner)| RecordTimes { spec: it.spec.clone(), scanner: scanner.clone() });
            SplitContext { times, ..cx.clone() }
        };
        if let Some(first_pass) =
            self.first_pass.as_mut().filter(|_| std::mem::take(&mut split.needs_first_pass))
        {
            let time_of = |node| {
                let own = watermarks.iter().find(|own| own.of.node == node);
                own.map(|own| own.input(slot).clone()).unwrap_or_default()
            };
            let open = |chain: &Chain| setup.factory.preview(&split.state.name, &context(chain));
            first_pass.start(slot, open, time_of).with_context(|| self.label())?;
            self.queue.add_busy(slot, NO_TIME);
            return Ok(0);
        }
        let busy = chain.stages()[0].metrics.busy.start();
        let opening = (!split.is_open()).then(|| {
            let precomputers = Vec::from_iter((0..setup.helpers.count).map(|_| chain.precomputer()));
            (context(chain), chain.source_scanner().cloned(), precomputers)
        });
        let open = |state: &SplitState| {
            let (cx, scanner, precomputers) = opening.context("the split is open")?;
            let split = setup.factory.open(&state.name, state.position.as_deref(), &cx)?;
            if setup.pacer.is_some() {
                return Ok(OpenSplit::Paced(split));
            } else if precomputers.is_empty() {
                return Ok(OpenSplit::Alone(split));
            }
            let helped = Prefetcher::new(split, setup.helpers.shared_cores, scanner, precomputers)?;
            Ok(OpenSplit::Helped(Box::new(helped)))
        };
        let unread = split.unread;
        let remaining = split.read(open, chain.intake(), max_rows, at.elapsed);
        if split.unread != unread {
            let backlog = self.backlog.get_or_insert_with(|| chain.stages()[0].metrics.backlog.join());
            let records = &mut backlog.lock().records;
            *records = records.saturating_sub(unread).saturating_add(split.unread);
        }
        let remaining = remaining.with_context(|| self.label())?;
        let batch = chain.intake().batch;
        let rows = batch.len();
        let bad = batch.bad.len();
        self.lend(Some(slot), chain, at.elapsed);
        chain.take_from_source(at.now)?;
        drop(busy);
        chain.finish_source_round(false, at.now)?;
        self.in_round = Some((slot, rows, remaining));
        self.finish_read(chain, at)?;
        Ok(rows + bad)
    }

    /// Does what follows the round of a read, unless that is suspended.
    pub(super) fn finish_read(&mut self, chain: &mut Chain, at: Moment) -> Result<()> {
        let Some((slot, rows, remaining)) = self.in_round.take_if(|_| !chain.is_suspended()) else {
            return Ok(());
        };
        for watermarks in &mut self.watermarks {
            watermarks.take_back(slot, chain.stamping(watermarks.of.node), (rows, remaining), at.elapsed);
        }
        let is_past_end =
            remaining != Remaining::Gone && self.watermarks.iter().any(|it| it.is_past_end(slot));
        self.requeue(slot, if is_past_end { Remaining::End } else { remaining }, at)
    }

    /// Puts a split that was read back in the queue, or closes it.
    fn requeue(&mut self, slot: usize, remaining: Remaining, at: Moment) -> Result<()> {
        let read_again = self.tick(slot, at);
        let is_held = remaining == Remaining::End && self.setup.holds_at_end;
        match remaining {
            Remaining::More => self.queue.add_busy(slot, self.rank(slot)),
            Remaining::Later(_) if self.setup.ends_when_dry => {
                self.reading -= 1;
                self.has_run_dry = true;
                let may_idle = |it: &&mut SplitWatermarks| it.of.spec.idle_timeout.is_some();
                self.watermarks.iter_mut().filter(may_idle).for_each(|it| it.close(slot, true));
                self.splits[slot].iter_mut().try_for_each(|split| split.close(SplitStatus::Held))?;
            }
            Remaining::Later(wait) | Remaining::Delayed(wait) => {
                let due = wait.into_iter().chain(read_again).min().map(|wait| at.elapsed + wait);
                self.queue.add_resting(slot, self.rank(slot), due);
            }
            Remaining::End | Remaining::Gone => {
                self.reading -= 1;
                // One that ends at `time.end` leaves the rest unread.
                if let Some((backlog, split)) = self.backlog.as_ref().zip(self.splits[slot].as_ref()) {
                    let records = &mut backlog.lock().records;
                    *records = records.saturating_sub(split.unread);
                }
                self.watermarks.iter_mut().for_each(|watermarks| watermarks.close(slot, is_held));
                if let Some(mut split) = self.splits[slot].take().filter(|_| remaining == Remaining::End) {
                    split.close(if is_held { SplitStatus::Held } else { SplitStatus::Ended })?;
                    self.splits[slot] = Some(split);
                } else {
                    self.free_slots.push(slot);
                }
            }
        }
        Ok(())
    }

    /// Does what depends on the clocks for one split. Returns how soon it must be read to turn idle.
    fn tick(&mut self, slot: usize, at: Moment) -> Option<Duration> {
        let split = self.splits[slot].as_ref().filter(|split| split.is_reading())?;
        let mut read_again = None;
        for watermarks in &mut self.watermarks {
            let ticked = watermarks.tick(slot, &split.state.name, at);
            self.next_tick =
                self.next_tick.into_iter().chain(ticked.again.map(|wait| at.elapsed + wait)).min();
            read_again = read_again.into_iter().chain(ticked.read_again).min();
        }
        read_again
    }

    fn tick_due(&self) -> Option<Duration> {
        self.next_tick.map(|due| due.max(self.ticked_at + TICK_PER_SPLIT * self.splits.len() as u32))
    }

    fn keep_time(&mut self, at: Moment) {
        if self.tick_due().is_some_and(|due| due <= at.elapsed) {
            self.next_tick = None;
            self.ticked_at = at.elapsed;
            (0..self.splits.len()).for_each(|slot| _ = self.tick(slot, at));
        }
    }
}
