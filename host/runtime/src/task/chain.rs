//! The stages of one task, and the round in which a batch passes through them all.
//!
//! The head gives one bounded batch. Each later stage then takes all that was put out for it, and
//! at last each link takes its own. So branches that meet again are merged in the head's order.
//! A stage that waits for a server suspends the round, and nothing else happens in the chain until that is over.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Duration;

use anyhow::{Context, Result};
use wasmill_core::batch::{Batch, Projection};
use wasmill_core::checkpoint::InstanceSnapshot;
use wasmill_core::json::Scanner;
use wasmill_core::metrics::{Lap, NodeMetrics};
use wasmill_core::operator::{Combiner, Output, Progress};
use wasmill_core::plan::{ERRORS, Edge, Link, Plan, Stream, Timeline};
use wasmill_core::sink::Barrier;
use wasmill_core::source::Places;
use wasmill_core::time::{END_OF_TIME, Timestamp};
use wasmill_core::watermark::{Stamping, TimeRange};

use super::exchange::Exchange;
use super::precompute::{Precomputed, Precomputer, Step};
use super::router::Router;
use super::stage::{Stage, Work};
use super::targets::{Target, Targets};

/// What a stage or link is fed with.
struct Feed {
    /// The stage whose stamping gives its watermarks, unless the head's own do.
    stamped_by: Option<usize>,
    /// Empty for the head, and for a link whose rows go straight to its exchange.
    buffers: Vec<usize>,
}

impl Feed {
    /// Whether it is idle, if its watermarks come from those of splits. `feeds` are those of the `stages`.
    fn is_idle(&self, stages: &[Stage], feeds: &[Self]) -> Option<bool> {
        let stage = self.stamped_by?;
        match &stages[stage].stamping {
            Some(stamping) if stamping.spec.follows_input() => feeds[stage].is_idle(stages, feeds),
            _ => stages[stage].is_idle(),
        }
    }
}

/// A combiner, and the figures of the node that it works for.
type Combining = (Box<dyn Combiner>, Arc<NodeMetrics>);

/// What one of the exchanges is fed with.
struct LinkFeed {
    feed: Feed,
    combiner: Option<Combining>,
    /// Whether the combiner has declined this round.
    is_resting: bool,
}

impl LinkFeed {
    /// While the combiner rests, the rows of a single edge skip their buffer, which saves a copy.
    fn consult_combiner(&mut self, exchange: usize, stages: &mut [Stage]) {
        let rests = self
            .combiner
            .as_mut()
            .is_some_and(|(combiner, metrics)| !combiner.wants_next() && !metrics.keys.is_wanted());
        if std::mem::replace(&mut self.is_resting, rests) != rests
            && let [buffer] = self.feed.buffers[..]
        {
            let buffer = Target::Buffer(buffer);
            let exchange = Target::Exchange(exchange);
            let (old, new) = if rests { (buffer, exchange) } else { (exchange, buffer) };
            stages.iter_mut().for_each(|stage| stage.router.redirect(old, new));
        }
    }
}

/// The start of a source's round.
pub(super) struct Intake<'a> {
    pub batch: &'a mut Batch,
    /// What its rows are scanned with, if anything.
    pub scanner: Option<&'a mut Scanner>,
    /// The place for what was worked out from them.
    pub precomputed: &'a mut Vec<Precomputed>,
}

/// What every chain of a job is built from.
pub struct ChainSetup<'a> {
    /// The graph.
    pub plan: &'a Plan,
    /// The figures of each node.
    pub metrics: &'a [Arc<NodeMetrics>],
    /// The names behind rows' origins.
    pub places: &'a Arc<Places>,
    /// The most rows in a batch.
    pub batch_size: usize,
    /// For each node whose late records stop the job, the nodes whose `max_delay` would allow them.
    pub refuses_late: &'a [Option<String>],
}

/// One instance of a chain of nodes.
#[derive(Default)]
pub struct Chain {
    stages: Vec<Stage>,
    stage_feeds: Vec<Feed>,
    /// One for each of the exchanges.
    link_feeds: Vec<LinkFeed>,
    targets: Targets,
    merged: Batch,
    combined: Batch,
    /// By stage, what was worked out ahead for the present round.
    precomputed: Vec<Precomputed>,
    /// In a suspended round, the stage that waits and the number of its next row in `merged`.
    suspended: Option<(usize, usize)>,
    /// Whether the head's input was idle at the last round.
    is_idle: bool,
}

impl Chain {
    /// Adds node `id` after all that feed it. `stamping` is its `time`.
    pub fn add_stage(
        &mut self,
        chain_setup: &ChainSetup<'_>,
        (id, timeline): (usize, Timeline),
        work: Work,
        stamping: Option<Stamping>,
        watermark: Timestamp,
    ) {
        let node = &chain_setup.plan.nodes[id];
        let metrics = &chain_setup.metrics[id];
        let is_head = self.stages.is_empty();
        let edges = chain_setup.plan.edges_into(id).filter(|_| !is_head);
        let feed = self.feed_by_buffers(chain_setup, timeline, edges);
        self.stage_feeds.push(feed);
        let stamp_fields = stamping.iter().flat_map(|it| it.spec.fields()).map(str::to_owned).collect();
        let mut out = Output::new(chain_setup.batch_size, metrics.clone());
        out.stops_at_late = chain_setup.refuses_late[id].is_some();
        self.stages.push(Stage {
            id,
            node: node.clone(),
            work,
            stamping: stamping.map(Box::new),
            refuses_late: chain_setup.refuses_late[id].clone(),
            drops_bad: metrics.is_first_pass && chain_setup.plan.is_read(Stream { node: id, port: ERRORS }),
            out,
            router: Router::new(&node.shape, stamp_fields),
            watermark,
            metrics: metrics.clone(),
            places: chain_setup.places.clone(),
            is_head,
            handled: 0,
            is_full: false,
            next_tick: None,
            shown_watermark: metrics.watermarks.join(watermark),
            captures: Vec::new(),
            successor: None,
            is_replaced: Default::default(),
        });
    }

    /// Has the last stage give no result for a window that does not lie within `range`.
    pub fn withhold_cut_windows(&mut self, range: TimeRange) {
        self.stages.last_mut().into_iter().for_each(|stage| stage.out.whole_windows = range);
    }

    /// Adds this task's end of a link, once all stages are there.
    pub fn add_link(
        &mut self,
        chain_setup: &ChainSetup<'_>,
        link: &Link,
        exchange: Exchange,
        combiner: Option<Box<dyn Combiner>>,
    ) {
        let edges = Vec::from_iter(link.edges.iter().map(|&edge| &chain_setup.plan.edges[edge]));
        let buffered = match (&edges[..], &combiner) {
            ([only], None) => {
                self.connect(chain_setup, only, Target::Exchange(self.targets.exchanges.len()));
                &[]
            }
            (edges, _) => edges,
        };
        let feed = self.feed_by_buffers(chain_setup, link.timeline, buffered.iter().copied());
        let combiner = combiner.map(|combiner| {
            let metrics = chain_setup.metrics[edges[0].to].clone();
            metrics.keys.is_combined.store(true, Relaxed);
            (combiner, metrics)
        });
        self.link_feeds.push(LinkFeed { feed, combiner, is_resting: false });
        self.targets.exchanges.push(exchange);
    }

    fn feed_by_buffers<'a>(
        &mut self,
        chain_setup: &ChainSetup<'_>,
        timeline: Timeline,
        edges: impl Iterator<Item = &'a Edge>,
    ) -> Feed {
        let mut buffers = Vec::new();
        for edge in edges {
            buffers.push(self.targets.buffers.len());
            self.connect(chain_setup, edge, Target::Buffer(self.targets.buffers.len()));
            self.targets.buffers.push(Batch::default());
        }
        Feed { stamped_by: self.stages.iter().position(|stage| Some(stage.id) == timeline), buffers }
    }

    fn connect(&mut self, chain_setup: &ChainSetup<'_>, edge: &Edge, target: Target) {
        for stage in self.stages.iter_mut().filter(|stage| stage.id == edge.from.node) {
            let metrics = chain_setup.metrics[edge.to].clone();
            stage.router.connect(edge.from.port, target, edge.input, chain_setup.plan.input(edge), metrics);
        }
    }

    /// Lets its stages have the task stepped.
    pub fn set_waker(&mut self, waker: &Waker) {
        self.stages.iter_mut().for_each(|stage| stage.out.waker.clone_from(waker));
    }

    pub(super) fn stages(&mut self) -> &mut [Stage] {
        &mut self.stages
    }

    /// What a source at the head reads into.
    pub(super) fn intake(&mut self) -> Intake<'_> {
        let Stage { out, router, .. } = &mut self.stages[0];
        Intake {
            batch: &mut out.batch,
            scanner: router.main_scanner_mut(),
            precomputed: &mut self.precomputed,
        }
    }

    /// A copy of the stateless stages that only the source at the head, or another of them, feeds.
    pub(super) fn precomputer(&self) -> Precomputer {
        let mut found: Vec<(usize, usize, _)> = Vec::new();
        for (index, (stage, feed)) in self.stages.iter().zip(&self.stage_feeds).enumerate() {
            let mut feeders = found.iter().map(|&(stage, ..)| stage).chain([0]);
            if let (Work::Operator { operator, .. }, &[buffer]) = (&stage.work, &feed.buffers[..])
                && feeders.any(|feeder| self.stages[feeder].router.feeds(Target::Buffer(buffer)))
            {
                found.extend(operator.stateless().map(|operator| (index, buffer, operator)));
            }
        }
        let targets = Vec::from_iter(found.iter().map(|&(_, buffer, _)| Target::Buffer(buffer)));
        let router = |stage: usize| self.stages[stage].router.only_to(&targets);
        let steps = found.into_iter().map(|(stage, buffer, operator)| {
            let out = Output::new(usize::MAX, self.stages[stage].metrics.clone());
            let is_replaced = self.stages[stage].is_replaced.clone();
            let busy = self.stages[stage].metrics.busy.clone();
            Step { stage, buffer, operator, is_replaced, out, busy, router: router(stage) }
        });
        Precomputer::new(router(0), steps.collect())
    }

    /// What the rows of a source at the head are scanned with, if anything.
    pub(super) fn source_scanner(&self) -> Option<&Scanner> {
        self.stages[0].router.main_scanner()
    }

    /// The `time` of node `id`, which must be in the chain and have one.
    pub(super) fn stamping(&mut self, id: usize) -> &mut Stamping {
        let stage = self.stages.iter_mut().find(|stage| stage.id == id);
        stage.and_then(|stage| stage.stamping.as_deref_mut()).expect("the node has a `time` in this chain")
    }

    /// Starts a round with what was read into [`Chain::intake`].
    pub(super) fn take_from_source(&mut self, now: Timestamp) -> Result<()> {
        let head = &mut self.stages[0];
        head.hand_on(now, &mut self.targets).with_context(|| head.node.to_string())
    }

    /// Ends a source's round at its new watermark, or at the end of time.
    pub(super) fn finish_source_round(&mut self, ends_time: bool, now: Timestamp) -> Result<()> {
        let head = &mut self.stages[0];
        head.watermark = if ends_time { END_OF_TIME } else { head.stamped_watermark() };
        let is_idle = head.is_idle() == Some(true);
        self.finish_round(is_idle, now)
    }

    /// Runs a round on the rows from number `from` on, as far as the head gets with them.
    pub(super) fn process(
        &mut self,
        batch: &mut Batch,
        from: usize,
        is_idle: bool,
        now: Timestamp,
    ) -> Result<Progress> {
        let head = &mut self.stages[0];
        let progress =
            head.process(batch, from, None, now, &mut self.targets).with_context(|| head.node.to_string())?;
        self.finish_round(is_idle && progress == Progress::Done, now)?;
        Ok(progress)
    }

    /// Runs a round on results that the head holds back, as only a keyed operator does. Returns whether it had any.
    pub(super) fn release(&mut self, now: Timestamp) -> Result<bool> {
        let head = &mut self.stages[0];
        let had_any = head.release(now, &mut self.targets).with_context(|| head.node.to_string())?;
        if had_any {
            self.run_stages(1, None, now)?;
        }
        Ok(had_any)
    }

    fn finish_round(&mut self, is_idle: bool, now: Timestamp) -> Result<()> {
        self.is_idle = is_idle;
        self.run_stages(1, None, now)
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.suspended.is_some()
    }

    /// Goes on with a suspended round, which may be suspended again.
    pub(super) fn resume(&mut self, now: Timestamp) -> Result<()> {
        self.suspended.take().map_or(Ok(()), |(stage, row)| self.run_stages(stage, Some(row), now))
    }

    /// Runs a round from stage number `first` on, which starts at `next_row` if it already has its rows.
    fn run_stages(&mut self, first: usize, mut next_row: Option<usize>, now: Timestamp) -> Result<()> {
        let watermark = |stages: &[Stage], feed: &Feed| {
            feed.stamped_by.map_or(stages[0].watermark, |stage| stages[stage].stamped_watermark())
        };
        if self.stages.iter().any(|stage| stage.is_replaced.load(Relaxed)) {
            self.precomputed.clear();
        }
        for (index, feed) in self.stage_feeds.iter().enumerate().skip(first) {
            if next_row.is_none() {
                self.targets.merge(&feed.buffers, &mut self.merged);
                self.merged.watermark = watermark(&self.stages, feed);
            }
            let stage = &mut self.stages[index];
            let mut from = next_row.take().unwrap_or(0);
            while let Progress::Paused(next) = stage
                .process(&mut self.merged, from, self.precomputed.get_mut(index), now, &mut self.targets)
                .with_context(|| stage.node.to_string())?
            {
                if stage.is_waiting() {
                    self.suspended = Some((index, next));
                    return Ok(());
                }
                from = next;
            }
        }
        self.stages.iter().for_each(|stage| stage.shown_watermark.store(stage.watermark, Relaxed));
        for (index, link) in self.link_feeds.iter_mut().enumerate() {
            if !link.feed.buffers.is_empty() {
                self.targets.merge(&link.feed.buffers, &mut self.merged);
                let exchange = &mut self.targets.exchanges[index];
                exchange.first_buffer().bad.append(&mut self.merged.bad);
                let mut rows = &mut self.merged;
                if let Some((combiner, metrics)) = link.combiner.as_mut().filter(|(_, metrics)| {
                    !link.is_resting && !rows.is_empty() && metrics.traces.load(Relaxed) == 0
                }) {
                    metrics.keys.offer(rows);
                    self.combined.clear();
                    combiner.combine(rows, &mut self.combined);
                    rows = &mut self.combined;
                }
                rows.share();
                exchange.extend(rows, &Vec::from_iter(0..rows.len() as u32), Projection::default());
                link.consult_combiner(index, &mut self.stages);
            }
            let is_idle = link.feed.is_idle(&self.stages, &self.stage_feeds).unwrap_or(self.is_idle);
            self.targets.exchanges[index].advance(watermark(&self.stages, &link.feed), is_idle);
        }
        Ok(())
    }

    /// Whether a channel that it sends on is full.
    pub(super) fn is_blocked(&self) -> bool {
        self.targets.exchanges.iter().any(Exchange::is_blocked)
    }

    /// Times a wait: the stages that wait for their server are busy, and the others blocked.
    pub(super) fn time_wait(&self) -> impl Iterator<Item = Lap> {
        self.stages.iter().map(|stage| match stage.is_full || stage.is_waiting() {
            true => stage.metrics.busy.start(),
            false => stage.metrics.blocked.start(),
        })
    }

    /// When the wall clock next gives a stage something to do.
    pub(super) fn next_wake(&self) -> Option<Timestamp> {
        self.stages.iter().filter_map(Stage::next_wake).min()
    }

    /// Hands on the records that sinks have refused in the background, and returns whether all sinks have room.
    /// With `drains` it first waits until they have sent all that they hold. The chain may end up suspended.
    pub(super) fn poll_sinks(&mut self, drains: bool, now: Timestamp) -> Result<bool> {
        let mut has_room = true;
        for index in 0..self.stages.len() {
            let Stage { work: Work::Sink(sink), out, node, metrics, is_full, .. } = &mut self.stages[index]
            else {
                continue;
            };
            if drains {
                let _busy = metrics.busy.start();
                sink.drain(&mut out.batch.bad).with_context(|| node.to_string())?;
            }
            *is_full = !sink.poll(&out.waker, &mut out.batch.bad).with_context(|| node.to_string())?;
            has_room &= !*is_full;
            if !out.batch.bad.is_empty() {
                let stage = &mut self.stages[index];
                stage.hand_on(now, &mut self.targets).with_context(|| stage.node.to_string())?;
                self.run_stages(index + 1, None, now)?;
            }
            if self.is_suspended() {
                return Ok(false);
            }
        }
        Ok(has_room)
    }

    /// Tells the tasks that it sends to that it has handled the end of its input.
    pub(super) fn close(&mut self) {
        self.targets.exchanges.iter_mut().for_each(Exchange::close);
    }

    /// Sends what is buffered, and returns when to call again for what is held back.
    pub(super) fn send(&mut self, elapsed: Duration) -> Option<Duration> {
        self.targets.exchanges.iter_mut().filter_map(|exchange| exchange.flush_if_due(elapsed)).min()
    }

    /// Has the sinks write what is buffered.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.stages.iter_mut().try_for_each(|stage| match &mut stage.work {
            Work::Sink(sink) => {
                let _busy = stage.metrics.busy.start();
                sink.flush().with_context(|| stage.node.to_string())
            }
            _ => Ok(()),
        })
    }

    /// Passes a barrier on, and takes each stage's snapshot, with its node's id.
    pub(super) fn snapshot(
        &mut self,
        barrier: Barrier,
        now: Timestamp,
    ) -> Result<Vec<(usize, InstanceSnapshot)>> {
        self.targets.exchanges.iter_mut().for_each(|exchange| exchange.send_barrier(barrier));
        let snapshot = |stage: &mut Stage| {
            Ok((stage.id, stage.snapshot(barrier, now).with_context(|| stage.node.to_string())?))
        };
        self.stages.iter_mut().map(snapshot).collect()
    }
}
