//! Stops a running source from reading a topic that was deleted and recreated.
//!
//! librdkafka follows a topic's name to its new id and keeps its offsets, and reports none of it. But it gets there
//! only after a fetch by the old id has failed, and after a back-off or a refresh of its metadata. So records are read
//! only for a shorter time than that after the brokers have confirmed the id.

use std::collections::BTreeMap;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use rdkafka::error::RDKafkaErrorCode as Code;
use wasmill_core::error::ErrorClass;
use wasmill_kafka::client::{Consumer, PATIENCE};

use super::Spec;
use super::identity::{self, Identities, Identity};
use super::watch::LOOK_EVERY;
use super::worker::Worker;

/// How long a confirmation lasts. It is renewed at half of that, so a busy topic never waits.
const TERM: Duration = Duration::from_millis(200);
/// The longest that records wait for a broker that does not answer.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Lease {
    ends_at: Option<Instant>,
    is_asked_for: bool,
    waiting: Vec<Waker>,
}

struct Shared {
    /// By topic. One that has no id needs none.
    leases: BTreeMap<String, (Identity, Mutex<Lease>)>,
    /// What the splits fail with, once a topic is found to be another.
    replaced: OnceLock<(ErrorClass, String)>,
}

/// The right to read each of a source's topics.
pub(super) struct Leases {
    shared: Arc<Shared>,
    worker: Worker<String>,
}

impl Leases {
    pub fn start(spec: Arc<Spec>, probe: Arc<Consumer>, identities: &Identities) -> Result<Self> {
        let with_ids = identities.iter().filter(|(_, identity)| identity.topic_id.is_some());
        let leases = with_ids.map(|(topic, identity)| (topic.clone(), (identity.clone(), Mutex::default())));
        let shared = Arc::new(Shared { leases: leases.collect(), replaced: OnceLock::new() });
        let own = shared.clone();
        let worker = Worker::<String>::spawn("kafka-lease", move |topics| {
            loop {
                match topics.recv_timeout(LOOK_EVERY) {
                    Ok(topic) => own.renew(&topic, &spec, &probe),
                    // A new topic may have nothing at the old offsets.
                    Err(RecvTimeoutError::Timeout) => {
                        own.leases.keys().for_each(|topic| own.renew(topic, &spec, &probe))
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Ok(Self { shared, worker: worker? })
    }

    /// Fails once a topic has been made anew. If the source may go on there, the job restarts.
    pub fn check(&self) -> Result<()> {
        self.shared.replaced.get().map_or(Ok(()), |(class, why)| Err(class.mark(anyhow!("{why}"))))
    }

    /// Whether records of `topic` may be read now. If not, `waker` is woken when it is worth asking again.
    pub fn allow(&self, topic: &str, waker: &Waker) -> bool {
        let Some((_, lease)) = self.shared.leases.get(topic) else { return true };
        let mut lease = lease.lock();
        let left = lease.ends_at.map_or(Duration::ZERO, |end| end.saturating_duration_since(Instant::now()));
        if left < TERM / 2 && !std::mem::replace(&mut lease.is_asked_for, true) {
            self.worker.send(topic.to_owned());
        }
        if left.is_zero() && !lease.waiting.iter().any(|known| known.will_wake(waker)) {
            lease.waiting.push(waker.clone());
        }
        !left.is_zero()
    }
}

impl Shared {
    fn renew(&self, topic: &str, spec: &Spec, probe: &Consumer) {
        let (known, lease) = &self.leases[topic];
        let answer = identity::topic_id(probe, topic, LONGEST_WAIT);
        let term = match answer
            .map(|topic_id| Identity { topic_id, cluster_id: None }.replaces(known, topic, spec))
        {
            Ok(Ok(false)) => TERM,
            Ok(replaced) => {
                self.replaced.get_or_init(|| match replaced {
                    Ok(_) => {
                        (ErrorClass::Retryable, format!("the topic `{topic}` was deleted and made anew"))
                    }
                    Err(error) => (ErrorClass::Fatal, error.to_string()),
                });
                Duration::ZERO
            }
            // The splits ask again by their own clocks.
            Err(Code::UnknownTopicOrPartition) => {
                *lease.lock() = Lease::default();
                return;
            }
            // One broker that is away must not hold up the partitions of the others.
            Err(_) => PATIENCE,
        };
        let renewed = Lease { ends_at: Some(Instant::now() + term), ..Lease::default() };
        let Lease { waiting, .. } = std::mem::replace(&mut *lease.lock(), renewed);
        waiting.into_iter().for_each(Waker::wake);
    }
}
