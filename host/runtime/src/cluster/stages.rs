//! Cuts a plan into stages, and names their topics and folders.

use wasmill_core::plan::{Layout, Link, Plan};
use wasmill_kafka::group::TopicPartition;
use xxhash_rust::xxh3::xxh3_64;

/// One instance of one stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartitionId {
    /// Its place in [`Layout::chains`].
    pub stage: usize,
    pub index: usize,
}

/// The stages of one run.
pub(super) struct Stages {
    pub layout: Layout,
    /// The name of each stage's first node.
    pub names: Vec<String>,
    /// Each stage has one. A source's stays empty, and exists only so that the group can assign its partitions.
    pub topics: Vec<String>,
    run: String,
}

/// A node's name in the few characters that a topic's may have.
fn plain(name: &str) -> String {
    if name.is_ascii() && name.len() <= 100 {
        name.to_owned()
    } else {
        format!("{:016x}", xxh3_64(name.as_bytes()))
    }
}

pub(super) fn topic_name(group: &str, run: &str, stage: &str) -> String {
    format!("{group}-{run}-{}", plain(stage))
}

/// The subfolder of `checkpoint.dir` for a partition's snapshots.
pub(super) fn folder_name(run: &str, stage: &str, index: usize) -> String {
    format!("{run}-{}-{index}", plain(stage))
}

impl Stages {
    pub fn new(plan: &Plan, layout: Layout, group: &str, run: &str) -> Self {
        let names: Vec<_> =
            layout.chains.iter().map(|chain| plan.nodes[chain.nodes[0]].name.clone()).collect();
        let topics = names.iter().map(|name| topic_name(group, run, name)).collect();
        Self { layout, names, topics, run: run.to_owned() }
    }

    /// Every partition, stage by stage.
    pub fn all(&self) -> impl Iterator<Item = PartitionId> {
        let chains = self.layout.chains.iter().enumerate();
        chains.flat_map(|(stage, chain)| (0..chain.instances).map(move |index| PartitionId { stage, index }))
    }

    /// As users know it: `hourly/3`.
    pub fn name(&self, id: PartitionId) -> String {
        format!("{}/{}", self.names[id.stage], id.index)
    }

    pub fn folder(&self, id: PartitionId) -> String {
        folder_name(&self.run, &self.names[id.stage], id.index)
    }

    pub fn in_kafka(&self, id: PartitionId) -> TopicPartition {
        TopicPartition { topic: self.topics[id.stage].clone(), index: id.index }
    }

    pub fn all_in_kafka(&self) -> Vec<TopicPartition> {
        self.all().map(|id| self.in_kafka(id)).collect()
    }

    /// `None` for a partition that someone has added to a topic.
    pub fn find(&self, partition: &TopicPartition) -> Option<PartitionId> {
        let stage = self.topics.iter().position(|topic| *topic == partition.topic)?;
        (partition.index < self.layout.chains[stage].instances)
            .then_some(PartitionId { stage, index: partition.index })
    }

    /// The links into a stage. A message names its link by the place in this list.
    pub fn links_into(&self, stage: usize) -> impl Iterator<Item = &Link> {
        self.layout.links.iter().filter(move |link| link.to == stage)
    }
}
