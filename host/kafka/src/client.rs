//! Code that all librdkafka clients share: error callbacks, the first connection, and classifying errors.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::anyhow;
use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};
use tracing::info;
use wasmill_core::message::{Secrets, excerpt, suggestion};
use wasmill_core::retry::Failure;
use wasmill_core::warn;

use crate::Handle;
use crate::oauth::Tokens;

/// How long a cluster may be silent before it counts as away.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// How long the brokers get to make a new topic known, or to find a partition's leader.
pub const METADATA_DELAY: Duration = Duration::from_secs(4);
/// librdkafka assigns partitions only to a member of a group, even if it never joins or commits.
pub const NO_GROUP: &str = "wasmill";

/// How OpenSSL words the alerts with which a server refuses a client's certificate.
const CERTIFICATE_ALERTS: [&str; 3] = ["alert bad certificate", "alert certificate", "alert unknown ca"];

/// A consumer that its owner polls.
pub type Consumer = Handle<BaseConsumer<Observer>>;
/// A producer that its owner polls.
pub type Producer = Handle<BaseProducer<Observer>>;

/// What a client has reported since it was last asked.
#[derive(Default)]
struct ClientErrors {
    reason: Option<String>,
    is_denied: bool,
    is_down: bool,
    /// Whether a broker has refused the client's certificate, or the lack of one.
    is_untrusted: bool,
}

/// Takes a client's reports.
pub struct Observer {
    secrets: Arc<Secrets>,
    tokens: Option<Arc<Tokens>>,
    is_debugging: bool,
    errors: Mutex<ClientErrors>,
    /// How many of a producer's records have been acknowledged or have failed.
    pub settled: AtomicUsize,
    /// Why records failed. A refusal outranks the failures that it causes.
    pub undelivered: Mutex<Option<KafkaError>>,
    /// For a member of a group, the rebalances that it has yet to answer: whether each gives
    /// partitions, and which. `None` has them answered at once.
    pub rebalances: Mutex<Option<Vec<(bool, TopicPartitionList)>>>,
}

impl Observer {
    /// With `is_debugging` it logs librdkafka's own lines.
    pub(crate) fn new(secrets: Arc<Secrets>, tokens: Option<Arc<Tokens>>, is_debugging: bool) -> Self {
        let (errors, settled, undelivered, rebalances) = Default::default();
        Self { secrets, tokens, is_debugging, errors, settled, undelivered, rebalances }
    }

    /// What the library or a broker has said, fit for the log.
    fn quote(&self, text: &str) -> String {
        excerpt(self.secrets.hide(text).as_bytes())
    }

    /// What `error` means for the job, with the client's own account where it has one.
    pub fn classify(&self, error: &KafkaError) -> Failure {
        let ClientErrors { reason, is_denied, is_untrusted, .. } = std::mem::take(&mut *self.errors.lock());
        let code = error.rdkafka_error_code();
        let own = match (error, code) {
            (KafkaError::Transaction(_), _) | (_, None) => self.quote(&error.to_string()),
            (_, Some(code)) => code.to_string(),
        };
        if let Some(excuse) = self.tokens.as_ref().filter(|_| is_denied).and_then(|tokens| tokens.excuse()) {
            return Failure::Away(anyhow!("{}; {excuse}", reason.unwrap_or(own)));
        }
        match code {
            _ if is_denied => Failure::Fatal(anyhow!(
                "{}; check the `sasl` and `ssl` keys in `properties`",
                reason.unwrap_or(own)
            )),
            Some(code) if is_refusal(code) => Failure::Refused(anyhow!(own)),
            Some(code) if is_permanent(code) => Failure::Fatal(anyhow!(own)),
            _ if is_untrusted => Failure::Away(anyhow!(
                "the broker wants a client certificate that it trusts; check `ssl.certificate.location` and \
                 `ssl.key.location`, or `ssl.keystore.location`, in `properties`"
            )),
            Some(Code::BrokerTransportFailure) if reason.is_none() => Failure::Away(anyhow!(
                "no broker answers there; if it wants TLS or SASL, set `security.protocol` in `properties`"
            )),
            _ => Failure::Away(anyhow!(reason.unwrap_or(own))),
        }
    }
}

fn is_refusal(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord | Code::InvalidTimestamp
    )
}

fn is_permanent(code: Code) -> bool {
    matches!(
        code,
        Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::InvalidTopic
            | Code::InvalidTransactionTimeout
            | Code::InvalidSessionTimeout
            | Code::InconsistentGroupProtocol
            | Code::InvalidReplicationFactor
            | Code::InvalidConfig
            | Code::PolicyViolation
            | Code::UnsupportedVersion
            | Code::UnsupportedForMessageFormat
            | Code::UnsupportedCompressionType
            | Code::BadCompression
            | Code::NotImplemented
    )
}

impl ClientContext for Observer {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "FAIL" && CERTIFICATE_ALERTS.iter().any(|alert| message.contains(alert)) {
            self.errors.lock().is_untrusted = true;
        }
        match facility {
            _ if self.is_debugging => info!("kafka: {}", self.quote(message)),
            "OFFSET" => warn!("Kafka has lost records: {}", self.quote(message)),
            // A connection that closes in its handshake is only logged.
            "FAIL" => drop(self.errors.lock().reason.get_or_insert_with(|| self.quote(message))),
            _ => {}
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let errors = &mut *self.errors.lock();
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => errors.is_down = true,
            Some(Code::PartitionEOF) => {}
            _ if errors.is_denied => {}
            code => {
                // A broker that goes down in the handshake is reported under the same code.
                let is_cut_off =
                    ["Disconnected", "transport", "imed out"].iter().any(|word| reason.contains(word));
                errors.is_denied = code == Some(Code::Authentication) && !is_cut_off;
                errors.reason = Some(self.quote(reason));
            }
        }
    }
}

impl ConsumerContext for Observer {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let is_given = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        match &mut *self.rebalances.lock() {
            Some(waiting) => waiting.push((is_given, partitions.clone())),
            // The consumer is closing, so there is nobody to tell of a failure.
            None if is_given => drop(consumer.incremental_assign(&TopicPartitionList::new())),
            None => drop(consumer.incremental_unassign(partitions)),
        }
    }
}

impl ProducerContext for Observer {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            let mut undelivered = self.undelivered.lock();
            if undelivered.is_none() || error.rdkafka_error_code().is_some_and(is_refusal) {
                *undelivered = Some(error.clone());
            }
        }
        self.settled.fetch_add(1, Relaxed);
    }
}

/// A consumer with no assignment, or a producer.
pub trait Probe {
    /// The client inside it.
    fn native(&self) -> &Client<Observer>;

    /// Hands a waiting report to the observer.
    fn serve_one(&self);

    /// Hands the waiting reports to the observer.
    fn serve(&self) {
        // A poll does not say whether it found anything.
        (0..64).for_each(|_| self.serve_one());
    }

    /// See [`Observer::classify`].
    fn classify(&self, error: &KafkaError) -> Failure {
        self.serve();
        self.native().context().classify(error)
    }

    /// The number of partitions that `topic` has, unless it does not exist. It gives up early if the
    /// brokers refuse the connection or the password.
    fn partitions(&self, topic: &str) -> Result<Option<i32>, Failure> {
        // The first address of a name may fail while its second works.
        const GRACE: Duration = Duration::from_secs(1);
        let observer = self.native().context();
        let mut wait = GRACE / 2;
        self.serve();
        *observer.errors.lock() = ClientErrors::default();
        let metadata = loop {
            let error = match self.native().fetch_metadata(Some(topic), wait) {
                Ok(metadata) => break metadata,
                Err(error) => error,
            };
            self.serve();
            let ClientErrors { is_denied, is_down, .. } = *observer.errors.lock();
            if is_denied || (is_down && wait >= GRACE) || 3 * wait > PATIENCE {
                return Err(observer.classify(&error));
            }
            wait *= 2;
        };
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match found.error().map(Code::from) {
            None => Ok(Some(found.partitions().len() as i32).filter(|&count| count > 0)),
            Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::LeaderNotAvailable) => Ok(None),
            Some(code) => Err(observer.classify(&KafkaError::MetadataFetch(code))),
        }
    }

    /// Says that there is no such topic, and which one may be meant.
    fn no_topic(&self, topic: &str) -> anyhow::Error {
        let all = self.native().fetch_metadata(None, PATIENCE);
        let names = all.iter().flat_map(|all| all.topics()).map(|known| known.name());
        anyhow!("there is no topic `{topic}`{}", suggestion(topic, names.filter(|&name| name != topic)))
    }
}

impl Probe for Consumer {
    fn native(&self) -> &Client<Observer> {
        self.client()
    }

    fn serve_one(&self) {
        drop(self.poll(Duration::ZERO));
    }
}

impl Probe for Producer {
    fn native(&self) -> &Client<Observer> {
        self.client()
    }

    fn serve_one(&self) {
        self.poll(Duration::ZERO);
    }
}
