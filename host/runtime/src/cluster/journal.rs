//! The control topic, to which hosts append the events that concern the whole cluster. Kafka orders its
//! entries, so every host that reads them reaches the same [`JournalState`].

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use wasmill_core::retry::Failure;
use wasmill_kafka::group::{Group, PartitionReader, TopicPartition};

use super::Cluster;
use super::run_spec::RunSpec;

const POLL: Duration = Duration::from_millis(20);
/// How many polls in a row may find nothing while there is more to read.
const MOST_SILENT_POLLS: usize = 1000;

/// One record of the topic, in JSON. One that no longer applies when its turn comes has no effect.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "lowercase")]
pub(super) enum Entry {
    /// Begins a run, which replaces the one named.
    Begin {
        replaces: Option<String>,
        #[serde(rename = "charter")]
        run_spec: Box<RunSpec>,
    },
    /// Ends the run's input.
    Drain { run: String },
    /// Halts the sources for a savepoint. Each partition downstream halts once it has read all their output.
    Halt { run: String, by: String },
    /// The host that asked for a halt is still at work on it.
    Renew { halt: u64 },
    /// Ends a halt. The hosts then go on, or stop.
    Release { halt: u64, stop: bool },
}

/// A halt that has not been released.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Halt {
    /// Ids rise, and none is 0.
    pub id: u64,
    pub by: String,
    pub renewals: u64,
    /// Whether the input had been ended before it.
    pub follows_drain: bool,
}

/// The state of the cluster after the entries that have been read.
#[derive(Clone, Default)]
pub(super) struct JournalState {
    pub run_spec: Option<Arc<RunSpec>>,
    is_draining: bool,
    pub halt: Option<Halt>,
    /// The id of the last halt that was released.
    pub released: u64,
    /// The id of the last halt whose release told all hosts to stop.
    pub stopped: u64,
}

impl JournalState {
    pub fn run(&self) -> Option<&str> {
        self.run_spec.as_ref().map(|run_spec| &*run_spec.run)
    }

    /// Whether sources are to end their input now. A drain waits for a halt that came before it, or the
    /// savepoint would have some sources at the end of time and others not.
    pub fn drains_now(&self) -> bool {
        self.halt.as_ref().map_or(self.is_draining, |halt| halt.follows_drain)
    }

    fn apply(&mut self, offset: i64, entry: Entry) {
        match (entry, &mut self.halt) {
            (Entry::Renew { halt }, Some(open)) if open.id == halt => open.renewals += 1,
            (Entry::Release { halt, stop }, Some(open)) if open.id == halt => {
                self.halt = None;
                self.released = halt;
                self.stopped = if stop { halt } else { self.stopped };
            }
            (Entry::Halt { run, by }, None) if self.run_spec.as_ref().is_some_and(|own| own.run == run) => {
                self.halt =
                    Some(Halt { id: offset as u64 + 1, by, renewals: 0, follows_drain: self.is_draining });
            }
            (Entry::Drain { run }, _) => self.is_draining |= self.run() == Some(&run),
            (Entry::Begin { replaces, run_spec }, _)
                if replaces == self.run_spec.as_ref().map(|own| own.run.clone()) =>
            {
                *self = Self { run_spec: Some(run_spec.into()), ..Self::default() };
            }
            _ => {}
        }
    }
}

/// One host's view of the topic.
pub(super) struct Journal {
    group: Arc<Group>,
    place: TopicPartition,
    reader: PartitionReader,
    pub state: JournalState,
}

impl Journal {
    pub fn topic(cluster: &Cluster) -> String {
        format!("{}-journal", cluster.group)
    }

    /// Makes the topic if there is none, and reads it to its end.
    pub fn open(group: Arc<Group>, cluster: &Cluster) -> Result<Self, Failure> {
        let place = TopicPartition { topic: Self::topic(cluster), index: 0 };
        group.ensure_topic(&place.topic, 1, cluster.replication_factor)?;
        let reader = group.read(&place, 0, Waker::noop().clone())?;
        let mut journal = Self { group, place, reader, state: JournalState::default() };
        journal.catch_up().map(|()| journal)
    }

    fn read_one(&mut self, wait: Duration) -> Result<bool> {
        let decode = |offset, value: &[u8]| {
            let entry = serde_json::from_slice(value).context("it is no entry that this version can read")?;
            Ok((offset, entry))
        };
        let read = self.reader.poll(wait, decode)?;
        Ok(read.map(|(offset, entry)| self.state.apply(offset, entry)).is_some())
    }

    /// Applies the entries that have arrived.
    pub fn poll(&mut self) -> Result<()> {
        while self.read_one(Duration::ZERO)? {}
        Ok(())
    }

    /// Applies every entry that was written before this call.
    pub fn catch_up(&mut self) -> Result<(), Failure> {
        let end = self.group.end_of(&self.place)?;
        let mut silent = 0;
        while self.reader.next_offset() < end {
            silent = if self.read_one(POLL)? { 0 } else { silent + 1 };
            if silent > MOST_SILENT_POLLS {
                return Err(Failure::Away(anyhow!("cannot read `{}` to its end", self.place.topic)));
            }
        }
        Ok(())
    }

    /// Adds an entry, and reads on until it shows whether that took effect.
    pub fn append(&mut self, entry: &Entry) -> Result<(), Failure> {
        self.group.append(&self.place, &serde_json::to_vec(entry).map_err(anyhow::Error::from)?)?;
        self.catch_up()
    }
}

#[cfg(test)]
mod tests {
    use wasmill_core::key::KeyGroups;

    use super::*;

    fn begin(run: &str, replaces: Option<&str>) -> Entry {
        let (splits, stages, operators, from, supersedes) = Default::default();
        let run = run.to_owned();
        let key_groups = KeyGroups::DEFAULT;
        let run_spec =
            RunSpec { run, partitions: 1, key_groups, splits, stages, operators, from, supersedes };
        Entry::Begin { replaces: replaces.map(str::to_owned), run_spec: Box::new(run_spec) }
    }

    fn halt(run: &str, by: &str) -> Entry {
        Entry::Halt { run: run.to_owned(), by: by.to_owned() }
    }

    fn after(entries: impl IntoIterator<Item = Entry>) -> JournalState {
        let mut state = JournalState::default();
        (0..).zip(entries).for_each(|(offset, entry)| state.apply(offset, entry));
        state
    }

    #[test]
    fn of_hosts_that_begin_a_run_at_once_the_first_wins() {
        assert_eq!(after([begin("a", None), begin("b", None)]).run(), Some("a"));
        assert_eq!(after([begin("a", None), begin("b", Some("a")), begin("c", Some("a"))]).run(), Some("b"));
    }

    #[test]
    fn a_new_run_takes_no_orders_of_the_old_one() {
        let drain = || Entry::Drain { run: "a".to_owned() };
        let state = after([begin("a", None), drain(), begin("b", Some("a")), drain(), halt("a", "x")]);
        assert!(!state.is_draining && state.halt.is_none());
    }

    #[test]
    fn a_drain_waits_for_a_halt_that_came_before_it() {
        let drain = || Entry::Drain { run: "a".to_owned() };
        let release = Entry::Release { halt: 2, stop: false };
        assert!(after([begin("a", None), drain(), halt("a", "x")]).drains_now());
        assert!(!after([begin("a", None), halt("a", "x"), drain()]).drains_now());
        assert!(after([begin("a", None), halt("a", "x"), drain(), release]).drains_now());
    }

    #[test]
    fn one_halt_is_open_at_a_time_and_its_first_release_counts() {
        let both = || [begin("a", None), halt("a", "x"), halt("a", "y")];
        assert_eq!(
            after(both()).halt,
            Some(Halt { id: 2, by: "x".to_owned(), renewals: 0, follows_drain: false })
        );
        let releases = [false, true].map(|stop| Entry::Release { halt: 2, stop });
        let state = after(both().into_iter().chain(releases));
        assert_eq!((state.halt, state.released, state.stopped), (None, 2, 0));
    }
}
