//! Builds the tasks of one attempt, with their state restored and their channels joined.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::mpsc::{self, Sender};
use std::task::Waker;

use anyhow::{Context, Result, anyhow};
use wasmill_core::checkpoint::{IN_FLIGHT, Kept};
use wasmill_core::clock::Clock;
use wasmill_core::error::Mark;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::operator::Instance;
use wasmill_core::plan::{Layout, Link};
use wasmill_core::sink::InCluster;
use wasmill_core::source::{Places, SplitContext};
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{OperatorStateEntry, Restore, State, redistribute};
use wasmill_core::time::{NO_TIME, Timestamp};
use wasmill_core::watermark::{Disorder, InputTime, Stamping};

use crate::event::{Event, Handle};
use crate::event_time::Watermarking;
use crate::node::{Part, SourcePart};
use crate::restore_point::RestorePoint;
use crate::task::{
    Chain, ChainSetup, Channel, Command, Exchange, FirstPass, Gate, Head, Helpers, Latch, Pacer, Partitioner,
    SourceReader, SourceSetup, SourceWatermarks, Task, Work, restore_in_flight,
};
use crate::{Guarantee, Pipeline};

/// A smaller batch is not worth handing to another thread.
const LEAST_SHARED_BATCH: usize = 32;

/// A task, and the means to reach it.
pub(super) struct Assembled {
    /// Its head's name and its instance.
    pub name: String,
    pub task: Task,
    pub mailbox: Sender<Command>,
    pub is_source: bool,
}

/// The channels of a task whose neighbours run elsewhere.
pub(super) struct Ends {
    /// Each with whether it is of a broadcast.
    pub incoming: Vec<(Arc<Channel>, bool)>,
    /// By the link's place in the layout.
    pub outgoing: Vec<(usize, Vec<Arc<Channel>>)>,
}

/// What the source tasks of one assembly wait on.
#[derive(Default)]
struct Signals {
    /// By node.
    latches: Vec<Option<Arc<Latch>>>,
    source_watermarks: Arc<SourceWatermarks>,
}

pub(super) struct Assembly<'a> {
    pub pipeline: &'a Pipeline,
    pub restore_point: &'a RestorePoint,
    pub layout: &'a Layout,
    pub metrics: &'a [Arc<NodeMetrics>],
    pub clock: &'a Arc<dyn Clock>,
    pub events: &'a Handle,
    pub file_prefix: &'a str,
    pub places: &'a Arc<Places>,
    /// In a cluster, counts the bytes that Kafka sinks hold for the next transaction.
    pub buffered: Option<&'a Arc<AtomicUsize>>,
    /// With only one, no task starts a thread of its own.
    pub cores: usize,
}

impl Assembly<'_> {
    fn chain_setup(&self) -> ChainSetup<'_> {
        ChainSetup {
            plan: &self.pipeline.plan,
            metrics: self.metrics,
            places: self.places,
            batch_size: self.pipeline.settings.batch_size,
            refuses_late: &self.pipeline.refuses_late,
        }
    }

    /// The instances of a chain from number `first` on, one for each of `wakers`, with no channels yet.
    fn instances(
        &self,
        chain: usize,
        first: usize,
        wakers: &[Waker],
        signals: &Signals,
    ) -> Result<Vec<(Head, Chain)>> {
        let nodes = &self.layout.chains[chain].nodes;
        let heads = match &self.pipeline.parts[nodes[0]] {
            Part::Source(source) => self.readers((nodes, source), first, wakers, signals)?,
            _ => {
                let aligns = self.pipeline.settings.checkpoint.guarantee != Guarantee::AtLeastOnce;
                let id = nodes[0];
                let node = &self.pipeline.plan.nodes[nodes[0]];
                let gate = |(index, mut operator_state): (usize, Vec<OperatorStateEntry>)| {
                    let watermark = self.watermark(id, index);
                    operator_state.retain(|entry| entry.name == IN_FLIGHT);
                    Ok(Head::Gate(match operator_state.is_empty() {
                        true => Gate::new(watermark, aligns),
                        false => Gate::with_in_flight(
                            restore_in_flight(&operator_state, node, watermark, self.places)?,
                            aligns,
                        ),
                    }))
                };
                let own = self.operator_state(id).into_iter().enumerate().skip(first).take(wakers.len());
                own.map(gate).collect::<Result<_>>().with_context(|| node.to_string())?
            }
        };
        if let Some(&id) = nodes[1..].iter().find(|&&id| self.has_in_flight(id)) {
            let node = &self.pipeline.plan.nodes[id];
            return Err(anyhow!(
                "the checkpoint holds rows that were on their way to {node}, whose `input` has changed; undo that and \
                 stop the job once it has caught up, or give the rows up with `--drop-state {}`",
                node.name
            ))
            .usage();
        }
        let chains = self.chains(nodes, first, wakers, &self.chain_setup())?;
        Ok(heads.into_iter().zip(chains).collect())
    }

    /// The instances of a chain of `nodes` from number `first` on, one for each of `wakers`.
    fn chains(
        &self,
        nodes: &[usize],
        first: usize,
        wakers: &[Waker],
        chain_setup: &ChainSetup<'_>,
    ) -> Result<Vec<Chain>> {
        let mut chains: Vec<_> = wakers.iter().map(|_| Chain::default()).collect();
        for &id in nodes {
            self.add_stages(id, first, &mut chains, chain_setup)
                .with_context(|| self.pipeline.plan.nodes[id].to_string())?;
        }
        chains.iter_mut().zip(wakers).for_each(|(chain, waker)| chain.set_waker(waker));
        Ok(chains)
    }

    /// The parts of one instance of one chain.
    pub fn lone_task(
        &self,
        (chain, index): (usize, usize),
        ends: Ends,
        waker: Waker,
    ) -> Result<(Head, Chain)> {
        let (mut head, mut chain) = self.instances(chain, index, &[waker], &Signals::default())?.remove(0);
        for (channel, is_broadcast) in ends.incoming {
            add_input(&mut head, channel, is_broadcast, None);
        }
        for (link, channels) in ends.outgoing {
            self.add_output(&mut chain, &self.layout.links[link], channels);
        }
        Ok((head, chain))
    }

    /// Every task of the job, in the order of `wakers`, which has one for each instance of each chain.
    pub fn tasks(&self, wakers: &[Vec<Waker>]) -> Result<Vec<Assembled>> {
        let plan = &self.pipeline.plan;
        let latches =
            (0..plan.nodes.len()).map(|id| plan.reading_order(id).map(|_| Arc::default())).collect();
        let signals = Signals { latches, source_watermarks: Arc::default() };
        let chains =
            wakers.iter().enumerate().map(|(chain, wakers)| self.instances(chain, 0, wakers, &signals));
        let mut parts = chains.collect::<Result<Vec<_>>>()?;
        self.join(&signals, wakers, &mut parts);
        let mut tasks = Vec::new();
        let mut task_handles = Vec::new();
        for ((chain, instances), wakers) in self.layout.chains.iter().zip(parts).zip(wakers) {
            for (index, parts) in instances.into_iter().enumerate() {
                let (mailbox, commands) = mpsc::channel();
                let events = self.events.clone();
                let is_source = matches!(parts.0, Head::Source(_));
                let report = Box::new(move |report| events.send(Event::Report(report)));
                let mut task = Task::new(index, parts, commands, report, self.clock.clone());
                let cuts = &self.pipeline.cuts[chain.nodes[0]];
                if let Some(cut) = cuts.get(index).or(cuts.first()) {
                    task.stop_at(cut.clone(), self.places.clone());
                }
                task_handles.push(task.open_handle(wakers[index].clone()));
                tasks.push(Assembled {
                    name: format!("{}-{index}", plan.nodes[chain.nodes[0]].name),
                    task,
                    mailbox,
                    is_source,
                });
            }
        }
        self.events.live().begin_attempt(
            (self.pipeline, self.restore_point),
            task_handles,
            self.clock.elapsed(),
        );
        Ok(tasks)
    }

    /// The heads of a chain of `nodes`, the first of which is `source`.
    fn readers(
        &self,
        (nodes, source): (&[usize], &SourcePart),
        first: usize,
        wakers: &[Waker],
        Signals { latches, source_watermarks }: &Signals,
    ) -> Result<Vec<Head>> {
        let id = nodes[0];
        let plan = &self.pipeline.plan;
        let splits = &self.restore_point.splits[id];
        let instances = self.layout.instances(id);
        let waits_for = |node: usize| plan.reading_order(node).is_some_and(|(_, later)| later.contains(&id));
        let setup = Arc::new(SourceSetup {
            node: id,
            name: plan.nodes[id].name.clone(),
            factory: source.factory.clone(),
            timed: nodes
                .iter()
                .filter_map(|&node| self.pipeline.timed_node(node, id))
                .map(Arc::new)
                .collect(),
            holds_at_end: source.holds_at_end,
            ends_when_dry: source.is_aside,
            pacer: source.rate.map(|rate| Pacer::new(rate * (wakers.len() as f64 / instances as f64))),
            instances,
            helpers: self.helpers(source, splits.len()),
            assigned: splits.iter().map(|split| split.name.clone()).zip((0..instances).cycle()).collect(),
            latches: (0..latches.len())
                .filter(|&node| waits_for(node))
                .filter_map(|node| latches[node].clone())
                .collect(),
            source_watermarks: source_watermarks.clone(),
        });
        let mut first_passes = self.first_passes(nodes, first, wakers)?.into_iter();
        let reader = |(index, waker): (usize, &Waker)| {
            let assigned = || splits.iter().skip(index).step_by(instances).cloned().collect();
            let own = self.restore_point.own_splits.clone().unwrap_or_else(assigned);
            let cx = SplitContext {
                places: self.places.clone(),
                waker: waker.clone(),
                times: None,
                metrics: self.metrics[id].clone(),
                may_move: self.pipeline.settings.cluster.is_some(),
            };
            Head::Source(Box::new(SourceReader::new(setup.clone(), index, own, cx, first_passes.next())))
        };
        Ok((first..).zip(wakers).map(reader).collect())
    }

    /// One for each of these instances of a source's chain, or none if no `time` in it is measured.
    fn first_passes(&self, nodes: &[usize], first: usize, wakers: &[Waker]) -> Result<Vec<FirstPass>> {
        let is_measured = |id: &usize| self.pipeline.watermarking(*id) == Watermarking::Measured;
        let measured: Vec<_> = nodes.iter().copied().filter(is_measured).collect();
        if measured.is_empty() {
            return Ok(Vec::new());
        }
        let needed: Vec<_> = measured.iter().flat_map(|&id| self.pipeline.upstream(id)).collect();
        let nodes: Vec<_> = nodes.iter().copied().filter(|id| needed.contains(id)).collect();
        let metrics: Vec<_> = self.metrics.iter().map(|_| Arc::new(NodeMetrics::of_first_pass())).collect();
        let chain_setup = ChainSetup { metrics: &metrics, ..self.chain_setup() };
        let chains = self.chains(&nodes, first, wakers, &chain_setup)?;
        Ok(chains.into_iter().map(|chain| FirstPass::new(chain, measured.clone())).collect())
    }

    /// The cores that a source's splits leave unused help to read them.
    fn helpers(&self, source: &SourcePart, splits: usize) -> Helpers {
        // Past this many the task cannot keep up, since it still takes every row in turn.
        const MOST: usize = 3;
        // What was read ahead is dropped at a stop, so the source must be able to read it again.
        let is_suited = source.factory.caveat().is_none()
            && source.rate.is_none()
            && source.factory.rediscover_every().is_none()
            && self.pipeline.settings.batch_size >= LEAST_SHARED_BATCH;
        let cores = self.cores.min(self.pipeline.settings.parallelism);
        Helpers {
            count: if is_suited { (cores / splits.max(1)).saturating_sub(1).min(MOST) } else { 0 },
            shared_cores: (!self.layout.links.is_empty()).then_some(cores),
        }
    }

    /// The restored operator state of each instance of a node.
    fn operator_state(&self, id: usize) -> Vec<Vec<OperatorStateEntry>> {
        let stored = self.restore_point.kept[id].as_ref().map(|kept| kept.operator_state.instances.clone());
        redistribute(stored.unwrap_or_default(), self.layout.instances(id), self.restore_point.key_groups)
    }

    fn has_in_flight(&self, id: usize) -> bool {
        self.restore_point.kept[id].as_ref().is_some_and(Kept::has_in_flight)
    }

    /// The watermark that an instance starts at: the highest among the old owners of its key groups, or the lowest
    /// if the barrier overtook some of their rows and timers.
    fn watermark(&self, id: usize, index: usize) -> Timestamp {
        let Some(Kept { record, .. }) = &self.restore_point.kept[id] else { return NO_TIME };
        let groups = self.restore_point.key_groups.range(index, self.layout.instances(id));
        let old = record
            .keyed
            .iter()
            .zip(&record.watermarks)
            .filter(|(snapshot, _)| overlap(&snapshot.groups, &groups));
        let old = old.map(|(_, &watermark)| watermark);
        if self.has_in_flight(id) { old.min() } else { old.max() }.unwrap_or(NO_TIME)
    }

    fn add_stages(
        &self,
        id: usize,
        first: usize,
        chains: &mut [Chain],
        chain_setup: &ChainSetup<'_>,
    ) -> Result<()> {
        for (chain, (index, mut operator_state)) in
            chains.iter_mut().zip(self.operator_state(id).into_iter().enumerate().skip(first))
        {
            operator_state.retain(|entry| entry.name != IN_FLIGHT);
            let work = match &self.pipeline.parts[id] {
                Part::Source(_) => Work::Source,
                Part::Operator(factory) => {
                    let name = self.pipeline.plan.nodes[id].name.clone();
                    let factory =
                        self.restore_point.versions[id].as_ref().map_or(factory, |new| &new.factory);
                    let operator = factory.open(Instance {
                        name,
                        metrics: chain_setup.metrics[id].clone(),
                        operator_state,
                        has_plain_state: self.restore_point.have_plain_state[id],
                        warm_up: self.restore_point.figures[id].warm_up.clone(),
                    })?;
                    Work::Operator { operator, state: factory.cached(self.state(id, index)?) }
                }
                Part::Sink(factory) => Work::Sink(match (self.buffered, factory.in_cluster()) {
                    (Some(buffered), InCluster::Topic(_, open)) => open(buffered.clone()),
                    _ => factory.open(&self.restore_point.run, index)?,
                }),
            };
            let place = (id, self.layout.places[id].1);
            chain.add_stage(chain_setup, place, work, self.stamping(id, index), self.watermark(id, index));
            chain.withhold_cut_windows(self.pipeline.whole_windows(id));
        }
        Ok(())
    }

    /// The `time` of an instance. In a source's task, the reader sets it to each split in turn.
    fn stamping(&self, id: usize, index: usize) -> Option<Stamping> {
        let spec = self.pipeline.times[id].clone()?;
        let old = self.restore_point.kept[id].as_ref().map_or(&[][..], |kept| &kept.record.generators);
        // After a rescale any old instance's rows may come here, so only the slowest is safe.
        let slowest = || old.iter().min_by_key(|generator| generator.watermark).copied().unwrap_or_default();
        let generator = if old.len() == self.layout.instances(id) { old[index] } else { slowest() };
        let is_held = self.pipeline.watermarking(id) == Watermarking::Held;
        let disorder = if is_held { Disorder::unknown() } else { Disorder::default() };
        Some(Stamping::new(spec, InputTime { generator, disorder, ..InputTime::default() }))
    }

    fn state(&self, id: usize, index: usize) -> Result<Box<dyn State>> {
        let nodes = &self.pipeline.plan.nodes;
        let key_groups = self.restore_point.key_groups;
        let file_prefix = format!("{}{id}-{index}-", self.file_prefix);
        if nodes[id].key().is_none() {
            return Ok(Box::new(MemoryState::new(key_groups, file_prefix)));
        }
        let kept = self.restore_point.kept[id].as_ref();
        let groups = key_groups.range(index, self.layout.instances(id));
        let nowhere = wasmill_core::storage::MemoryStorage::default();
        let restore = Restore {
            storage: self.restore_point.loaded.as_ref().map_or(&nowhere, |loaded| &*loaded.saved.storage),
            snapshots: kept
                .iter()
                .flat_map(|kept| &kept.record.keyed)
                .filter(|snapshot| overlap(&snapshot.groups, &groups))
                .collect(),
            key_groups,
            groups,
            dropped: kept.map_or(&[], |kept| &kept.dropped),
        };
        let keyed_instances = (0..nodes.len())
            .filter(|&id| nodes[id].key().is_some())
            .map(|id| self.layout.instances(id))
            .sum();
        let backend = &self.pipeline.settings.state.backend;
        match self.restore_point.figures[id].rewrite.as_deref() {
            Some(rewrite) => backend.open_rewritten(file_prefix, (&restore, rewrite), keyed_instances),
            None => backend.open(file_prefix, &restore, keyed_instances),
        }
    }

    /// Lays the channels of every link.
    fn join(&self, signals: &Signals, wakers: &[Vec<Waker>], parts: &mut [Vec<(Head, Chain)>]) {
        for link in &self.layout.links {
            let head = self.layout.chains[link.to].nodes[0];
            let latch = &signals.latches[head];
            for (sender, waker) in wakers[link.from].iter().enumerate() {
                let mut channels = Vec::new();
                let receivers = self.layout.receivers(&self.pipeline.plan, link, sender);
                for receiver in receivers.clone() {
                    let channel =
                        Channel::one_of(receivers.len(), waker.clone(), wakers[link.to][receiver].clone());
                    if self.pipeline.plan.nodes[head].shape.waits_long {
                        channel.gather();
                    }
                    add_input(
                        &mut parts[link.to][receiver].0,
                        channel.clone(),
                        link.is_broadcast,
                        latch.clone(),
                    );
                    channels.push(channel);
                }
                self.add_output(&mut parts[link.from][sender].1, link, channels);
            }
        }
    }

    fn add_output(&self, chain: &mut Chain, link: &Link, channels: Vec<Arc<Channel>>) {
        let chain_setup = self.chain_setup();
        let head = self.layout.chains[link.to].nodes[0];
        let is_keyed = self.layout.is_keyed(chain_setup.plan, link);
        let partitioner =
            if is_keyed { Partitioner::ByKey(self.restore_point.key_groups) } else { Partitioner::All };
        let feeds_first_input = link.edges.iter().all(|&edge| chain_setup.plan.edges[edge].input == 0);
        // A rebuild must be able to tell the records apart that it keeps back.
        let keeps_records = self.pipeline.cuts[head].iter().any(|cut| !cut.unhandled.is_empty());
        let combiner = match &self.pipeline.parts[head] {
            Part::Operator(factory) if is_keyed && feeds_first_input && !keeps_records => {
                factory.combiner(self.layout.chains[link.from].instances, &self.metrics[head])
            }
            _ => None,
        };
        // A cluster's tasks send in epochs, so there nothing is gained by holding rows back.
        let senders = if self.buffered.is_some() { 0 } else { self.layout.chains[link.from].instances };
        chain.add_link(
            &chain_setup,
            link,
            Exchange::new(channels, senders, partitioner, chain_setup.batch_size),
            combiner,
        );
    }
}

fn add_input(head: &mut Head, channel: Arc<Channel>, is_broadcast: bool, latch: Option<Arc<Latch>>) {
    match head {
        Head::Gate(gate) if is_broadcast => gate.add_broadcast(channel, latch),
        Head::Gate(gate) => gate.add(channel),
        Head::Source(_) => unreachable!("no link leads to a source"),
    }
}

fn overlap(a: &Range<u16>, b: &Range<u16>) -> bool {
    a.start < b.end && b.start < a.end
}
