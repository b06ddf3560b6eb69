//! The `kafka` sink.
//!
//! librdkafka cannot resume the transaction of a producer that has died, so two-phase commit would
//! lose the rows of a checkpoint. They are staged in it instead, and produced once it is complete.

mod admin;
mod connection;
pub(super) mod marker;
mod message;
mod schemas;

use std::sync::{Arc, OnceLock};

use wasmill_core::manifest::{Setting, Table};
use wasmill_core::plan::{Shape, Upstream};
use wasmill_core::registry::Define;
use wasmill_core::retry::Failure;
use wasmill_core::sink::{SinkFactory, Topic};
use wasmill_formats::MESSAGES;
use wasmill_formats::write::{self, FormatSettings};
use wasmill_kafka::produce::Outgoing;
use wasmill_kafka::{BrokerSettings, Brokers, TopicName};

use self::admin::TopicRules;
use self::connection::KafkaConnection;
use self::message::{MessageBuilder, MessageSettings};
use self::schemas::{SchemaSettings, Schemas};
use crate::base::staged::{self, Connection, LogName, RowEncoder, Target};

/// What the manifest says, and what the cluster said of the topic.
struct Spec {
    brokers: Brokers,
    topic: String,
    marker_topic: String,
    transaction_prefix: String,
    format: write::Settings,
    messages: MessageBuilder,
    schemas: Schemas,
    /// Set by the first connection.
    rules: OnceLock<TopicRules>,
}

/// Writes to a Kafka topic.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten, check = BrokerSettings)]
    brokers: Option<Brokers>,
    /// The topic to write.
    #[setting(required)]
    topic: Option<TopicName>,
    #[setting(flatten)]
    format: FormatSettings<MESSAGES>,
    #[setting(flatten)]
    messages: MessageSettings,
    #[setting(flatten)]
    schemas: SchemaSettings,
    /// Where the sink notes its progress. Default `TOPIC-wasmill-markers`.
    marker_topic: Option<TopicName>,
    /// Starts the transactional id.
    #[setting(default = "wasmill")]
    transaction_prefix: String,
    #[setting(flatten)]
    delivery: staged::Settings,
}

impl Define for Settings {
    type Factory = dyn SinkFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
        let Self { brokers, topic, format, messages, schemas, marker_topic, transaction_prefix, delivery } =
            self;
        let format = format.define(table, shape);
        let schemas = schemas.define(format.schema.clone(), table);
        let messages = MessageBuilder::new(messages, format.format.content, schemas.keys(), table, shape);
        let TopicName(topic) = topic?;
        let marker_topic =
            marker_topic.map_or_else(|| format!("{topic:.233}-wasmill-markers"), |TopicName(name)| name);
        if marker_topic == topic {
            table.problem("marker_topic", "markers need a topic of their own");
        }
        shape.summary.clone_from(&topic);
        let rules = OnceLock::new();
        let spec = Spec {
            brokers: brokers?,
            topic,
            marker_topic,
            transaction_prefix,
            format,
            messages,
            schemas,
            rules,
        };
        Some(staged::sink(Arc::new(spec), delivery))
    }
}

impl Target for Arc<Spec> {
    fn describe(&self) -> String {
        format!("topic `{}` at {}", self.topic, self.brokers.addresses)
    }

    fn expect(&self, upstream: &Upstream) {
        self.format.expect(upstream);
    }

    fn encoder(self: Arc<Self>) -> RowEncoder {
        let mut values = self.format.encoder(None);
        Box::new(move |row, out| {
            self.messages.encode(row, &mut *values, self.rules.get().copied().unwrap_or_default(), out)
        })
    }

    fn connect(&self, log: Option<&LogName>) -> Result<Box<dyn Connection>, Failure> {
        let connection = KafkaConnection::open(self.clone(), log)?;
        self.schemas.register(&self.topic)?;
        Ok(Box::new(connection))
    }

    fn topic(&self) -> Option<Topic> {
        let brokers = self.brokers.addresses.clone();
        let name = self.topic.clone();
        Some(Topic { brokers, name, largest_batch: self.rules.get().copied().unwrap_or_default().max_bytes })
    }

    fn show(&self, record: &[u8]) -> Vec<u8> {
        Outgoing::decode(record)
            .ok()
            .and_then(|message| message.value.or(message.key))
            .unwrap_or_default()
            .to_vec()
    }
}
