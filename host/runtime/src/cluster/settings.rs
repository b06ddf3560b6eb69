//! The `[cluster]` table.

use std::sync::Arc;
use std::time::Duration;

use wasmill_core::key::KeyGroups;
use wasmill_core::manifest::{Positive, Table};
use wasmill_core::time::Millis;
use wasmill_kafka::{Brokers, TopicName};

/// Leaves room in a topic's name for the run and the stage.
const LONGEST_GROUP: usize = 100;
const DEFAULT_PARTITIONS: usize = 12;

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

impl Cluster {
    /// Reads the table.
    pub fn from_manifest(table: &Table<'_>) -> Option<Self> {
        let brokers = Brokers::from_manifest(table);
        let group = table.required::<TopicName>("group");
        let partitions = table.optional("partitions").map_or(DEFAULT_PARTITIONS, |Positive(count)| count);
        let most = usize::from(KeyGroups::DEFAULT.0);
        if partitions > most {
            table.problem("partitions", format!("must be at most {most}, the number of key groups"));
        }
        let session_timeout = table.optional("session_timeout").map_or(Millis(10_000), |Positive(time)| time);
        let replication_factor = table.optional("replication_factor").map(|Positive(count)| count);
        let has_shared_folder = table.optional("shared_folder").unwrap_or(false);
        let TopicName(group) = group?;
        if group.len() > LONGEST_GROUP {
            table.problem("group", format!("must be at most {LONGEST_GROUP} characters long"));
        }
        Some(Self {
            brokers: Arc::new(brokers?),
            group,
            partitions: partitions.min(most),
            session_timeout: session_timeout.to_std(),
            replication_factor,
            has_shared_folder,
        })
    }
}
