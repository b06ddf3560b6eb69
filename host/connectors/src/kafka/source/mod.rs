//! The `kafka` source. Each partition is a split, and its offset is in the checkpoint.

mod decode;
mod group;
mod identity;
mod lease;
mod metadata;
pub(super) mod offsets;
mod partition;
mod registry;
mod rewind;
mod watch;
mod worker;

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use wasmill_core::batch::Batch;
use wasmill_core::checkpoint::SplitState;
use wasmill_core::error::Mark;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::plan::{Resuming, Shape, Wanted};
use wasmill_core::registry::Define;
use wasmill_core::source::{self, Remaining, Rewound, SourceFactory, Split, SplitContext};
use wasmill_core::time::Timestamp;
use wasmill_core::warn;
use wasmill_kafka::client::{Consumer, NO_GROUP};
use wasmill_kafka::{BrokerSettings, Brokers, TopicName};

use self::decode::Decoding;
use self::group::Committer;
use self::lease::Leases;
use self::offsets::{InitialOffsets, PartitionId, Position, Start};
use self::partition::Partition;
use self::watch::View;
use self::worker::Worker;

/// What the manifest says.
struct Spec {
    name: String,
    brokers: Brokers,
    topics: Vec<String>,
    start: Start,
    /// Its `time.start`, and whether its records' times are the brokers' timestamps.
    time_start: OnceLock<(Timestamp, bool)>,
    is_bounded: bool,
    group: Option<String>,
    skips_lost: bool,
    decoding: Arc<Decoding>,
}

/// Reads Kafka topics.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten, check = BrokerSettings)]
    brokers: Option<Brokers>,
    /// One topic, or a list. It must exist.
    #[setting(required)]
    topic: Vec<TopicName>,
    /// Where a new job starts: a word, or an RFC 3339 time.
    #[setting(default = "earliest")]
    start: Start,
    /// `latest` ends at what was there when the job first started.
    stop: Option<Stop>,
    /// Gets the offsets of each complete checkpoint, for lag monitors.
    group: Option<String>,
    #[setting(flatten)]
    decoding: Decoding,
    /// When unread records are gone, or the topic was made anew.
    on_lost_offsets: Option<OnLostOffsets>,
    /// `false` says that a job with no `checkpoint.dir` is meant to start anew each time.
    resume: Option<bool>,
}

#[derive(PartialEq, Setting)]
enum Stop {
    Never,
    Latest,
}

#[derive(PartialEq, Setting)]
enum OnLostOffsets {
    Stop,
    Skip,
}

impl Define for Settings {
    type Factory = dyn SourceFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SourceFactory>> {
        let Self { brokers, topic, start, stop, group, decoding, on_lost_offsets, resume } = self;
        let mut topics: Vec<_> = topic.into_iter().map(|TopicName(name)| name).collect();
        topics.sort();
        topics.dedup();
        shape.summary = topics.join(", ");
        if group.as_deref() == Some("") {
            table.problem("group", "the name is empty");
        } else if start == Start::Group && group.is_none() {
            table.problem("start", "needs `group`, whose offsets it starts at");
        }
        // A script's table resumes if the job has checkpoints, and is not refused if it has none.
        let may_start_anew = table.planned::<String>("may_start_anew").is_some();
        shape.resuming = match resume {
            Some(false) => Some(Resuming::Waived),
            None if may_start_anew => None,
            None if group.is_none() => Some(Resuming::Expected),
            _ => Some(Resuming::Required),
        };
        let spec = Arc::new(Spec {
            decoding: Arc::new(decoding.define(table, shape)?),
            name: table.name().to_owned(),
            brokers: brokers?,
            topics,
            start,
            time_start: OnceLock::new(),
            is_bounded: stop == Some(Stop::Latest),
            group,
            skips_lost: on_lost_offsets == Some(OnLostOffsets::Skip),
        });
        Some(Box::new(KafkaSource {
            spec,
            running: Mutex::default(),
            starting: Mutex::default(),
            fetcher: Mutex::default(),
        }))
    }
}

/// What a source has once it has reached its cluster. It lasts through restarts within the process, until a
/// topic is made anew.
struct Running {
    initial_offsets: InitialOffsets,
    view: Arc<View>,
    _watcher: Worker<()>,
    leases: Arc<Leases>,
    committer: Option<Committer>,
}

struct KafkaSource {
    spec: Arc<Spec>,
    running: Mutex<Option<Arc<Running>>>,
    /// Held while the brokers are asked, so that `running` is always at hand.
    starting: Mutex<()>,
    /// The consumer that the open splits share. It goes with the last of them.
    fetcher: Mutex<Weak<Consumer>>,
}

impl KafkaSource {
    fn running(&self) -> Result<Arc<Running>> {
        let _starting = self.starting.lock();
        if let Some(running) = self.running.lock().clone().filter(|running| running.leases.check().is_ok()) {
            return Ok(running);
        }
        let spec = &self.spec;
        let probe = Arc::new(spec.brokers.client(&[])?);
        let initial_offsets = InitialOffsets::take(spec, &probe)
            .with_context(|| format!("cannot read from Kafka at {}", spec.brokers.addresses))?;
        let committer = spec.group.as_ref().map(|group| group::committer(spec, group)).transpose()?;
        let leases = Arc::new(Leases::start(spec.clone(), probe.clone(), &initial_offsets.identities)?);
        let view = Arc::<View>::default();
        let _watcher = view.clone().watch(spec.clone(), probe, initial_offsets.ends())?;
        let running = Arc::new(Running { initial_offsets, view, _watcher, leases, committer });
        let _outdated = self.running.lock().replace(running.clone());
        Ok(running)
    }

    fn open_at(
        &self,
        running: &Running,
        id: PartitionId,
        position: Position,
        cx: &SplitContext,
    ) -> Result<Box<dyn Split>> {
        running.view.report_lag(cx.metrics.gauge("lag"));
        Ok(Box::new(Partition::open(
            self.spec.clone(),
            self.fetcher()?,
            running.leases.clone(),
            running.view.clone(),
            id,
            position,
            cx,
        )?))
    }

    fn fetcher(&self) -> Result<Arc<Consumer>> {
        let spec = &self.spec;
        let mut shared = self.fetcher.lock();
        if let Some(fetcher) = shared.upgrade() {
            return Ok(fetcher);
        }
        let properties = [
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", if spec.skips_lost { "earliest" } else { "error" }),
            // These bound each partition's queue. One that was full must not wait long for its next fetch.
            ("queued.max.messages.kbytes", "8192"),
            ("queued.min.messages", "50000"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
        ];
        let fetcher =
            Arc::new(spec.brokers.consumer(spec.group.as_deref().unwrap_or(NO_GROUP), &properties)?);
        *shared = Arc::downgrade(&fetcher);
        Ok(fetcher)
    }
}

impl SourceFactory for KafkaSource {
    fn want(&self, wanted: Wanted) {
        self.spec.decoding.format.want(wanted);
    }

    fn columns(&self) -> Result<Vec<String>> {
        self.spec.decoding.format.describe()
    }

    fn splits(&self) -> Result<Vec<String>> {
        // A task asks, so a topic that was made anew is left for its splits to report.
        let known = self.running.lock().clone();
        let running = known.map_or_else(|| self.running(), Ok)?;
        let known = if self.spec.is_bounded {
            running.initial_offsets.ends().into_keys().collect()
        } else {
            running.view.partitions()
        };
        Ok(known.iter().map(PartitionId::to_string).collect())
    }

    fn resume(&self, name: &str, stored: Vec<SplitState>) -> Result<Vec<SplitState>> {
        let running = self.running()?;
        let mut kept = Vec::new();
        for split in stored {
            let position = split.position.as_deref().map(Position::decode).transpose()?;
            let id = split.name.parse()?;
            let is_replaced =
                running.initial_offsets.is_replaced(&self.spec, &id, position.as_ref()).usage()?;
            if !is_replaced || running.initial_offsets.has(&id) {
                kept.push(split);
            }
        }
        source::match_splits(name, self.splits()?, kept)
    }

    fn first_position(&self, split: &str) -> Result<Option<Vec<u8>>> {
        let first = self.running()?.initial_offsets.first_position(&self.spec, &split.parse()?);
        let first = first.with_context(|| format!("cannot find where to start in {split}"))?;
        first.as_ref().map(Position::encode).transpose()
    }

    fn is_bounded(&self) -> bool {
        self.spec.is_bounded
    }

    fn skip_before(&self, field: &str, start: Timestamp) {
        self.spec.time_start.get_or_init(|| (start, self.spec.decoding.metadata.is_timestamp(field)));
    }

    fn rediscover_every(&self) -> Option<Duration> {
        (!self.spec.is_bounded).then_some(watch::LOOK_EVERY / 2)
    }

    fn open(&self, split: &str, position: Option<&[u8]>, cx: &SplitContext) -> Result<Box<dyn Split>> {
        let running = self.running()?;
        let id = split.parse()?;
        let mut stored = position.map(Position::decode).transpose()?;
        if running.initial_offsets.is_replaced(&self.spec, &id, stored.as_ref())? {
            if !running.initial_offsets.has(&id) {
                return Ok(Box::new(Vanished));
            }
            warn!(
                "source `{}`: the topic was made anew, so {id} is read from its oldest record",
                self.spec.name
            );
            stored = None;
        }
        let position = running.initial_offsets.resume(&id, stored, self.spec.is_bounded);
        self.open_at(&running, id, position, cx)
    }

    fn may_be_read_aside(&self) -> bool {
        true
    }

    fn rewind(&self, _: &str, stored: &[SplitState]) -> Result<Option<Rewound>> {
        rewind::rewind(self, stored).map(Some)
    }

    fn checkpointed(&self, split: &str, position: &[u8]) {
        let running = self.running.lock().clone();
        if let Some(Running { committer: Some(committer), .. }) = running.as_deref()
            && let (Ok(id), Ok(Position { next: Some(next), .. })) =
                (split.parse(), Position::decode(position))
        {
            committer.send((id, next));
        }
    }
}

/// A partition that its topic no longer has, since it was made anew with fewer.
struct Vanished;

impl Split for Vanished {
    fn read(&mut self, _: &mut Batch, _: usize) -> Result<Remaining> {
        Ok(Remaining::Gone)
    }

    fn position(&self) -> Result<Vec<u8>> {
        Position::default().encode()
    }
}
