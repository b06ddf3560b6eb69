//! The `[cluster]` table.

use std::sync::Arc;
use std::time::Duration;

use wasmill_core::key::KeyGroups;
use wasmill_core::manifest::{Positive, Setting, Table};
use wasmill_core::time::Millis;
use wasmill_kafka::{BrokerSettings, Brokers, TopicName};

/// Leaves room in a topic's name for the run and the stage.
const LONGEST_GROUP: usize = 100;

/// How the hosts of a job find each other.
#[derive(Clone)]
pub struct Cluster {
    pub(super) brokers: Arc<Brokers>,
    /// The consumer group, which also starts the name of each topic.
    pub group: String,
    /// How many partitions a keyed stage has.
    pub partitions: usize,
    /// How long a silent host keeps its partitions.
    pub(super) session_timeout: Duration,
    /// Of the topics that wasmill creates. `None` leaves it to the brokers.
    pub(super) replication_factor: Option<usize>,
    /// The user's word that a `checkpoint.dir` which is a path leads every host to one folder.
    pub(super) has_shared_folder: bool,
}

#[derive(Setting)]
pub struct ClusterSettings {
    #[setting(flatten, check = BrokerSettings)]
    brokers: Option<Brokers>,
    /// The consumer group, which also starts the names of wasmill's topics.
    #[setting(required)]
    group: Option<TopicName>,
    /// Instances of each keyed stage, up to 1024.
    #[setting(default = 12, via = Positive<usize>)]
    partitions: usize,
    /// How long a silent host keeps its partitions.
    #[setting(default = "10s", via = Positive<Millis>)]
    session_timeout: Duration,
    /// Of the topics that wasmill creates. Default: the brokers'.
    #[setting(via = Positive<usize>)]
    replication_factor: Option<usize>,
    /// Your word that `checkpoint.dir` is one folder on all hosts.
    shared_folder: bool,
}

impl ClusterSettings {
    pub fn check(self, table: &Table<'_>) -> Option<Cluster> {
        let most = usize::from(KeyGroups::DEFAULT.0);
        if self.partitions > most {
            table.problem("partitions", format!("must be at most {most}, the number of key groups"));
        }
        let TopicName(group) = self.group?;
        if group.len() > LONGEST_GROUP {
            table.problem("group", format!("must be at most {LONGEST_GROUP} characters long"));
        }
        Some(Cluster {
            brokers: Arc::new(self.brokers?),
            group,
            partitions: self.partitions.min(most),
            session_timeout: self.session_timeout,
            replication_factor: self.replication_factor,
            has_shared_folder: self.shared_folder,
        })
    }
}
