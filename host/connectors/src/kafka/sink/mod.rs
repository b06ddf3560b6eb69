//! The `kafka` sink.
//!
//! librdkafka cannot resume the transaction of a producer that has died, so two-phase commit would
//! lose the rows of a checkpoint. They are staged in it instead, and produced once it is complete.

mod admin;
mod connection;
pub(super) mod marker;
mod message;

use std::sync::{Arc, OnceLock};

use wasmill_core::batch::Row;
use wasmill_core::manifest::Table;
use wasmill_core::plan::Shape;
use wasmill_core::retry::Failure;
use wasmill_core::sink::{SinkFactory, Topic};
use wasmill_kafka::produce::Outgoing;
use wasmill_kafka::{Brokers, TopicName};

use self::admin::TopicRules;
use self::connection::KafkaConnection;
use self::message::Encoder;
use crate::base::staged::{self, Connection, LogName, Settings, Target};

/// What the manifest says, and what the cluster said of the topic.
struct Spec {
    brokers: Brokers,
    topic: String,
    marker_topic: String,
    transaction_prefix: String,
    encoder: Encoder,
    /// Set by the first connection.
    rules: OnceLock<TopicRules>,
}

/// Reads a `kafka` sink's table.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
    let brokers = Brokers::from_manifest(table);
    let settings = <Settings as wasmill_core::manifest::Keys>::from_table(table);
    let encoder = Encoder::from_manifest(table, shape);
    let marker_topic = table.optional("marker_topic");
    let transaction_prefix = table.optional("transaction_prefix").unwrap_or_else(|| "wasmill".to_owned());
    let TopicName(topic) = table.required("topic")?;
    let marker_topic =
        marker_topic.map_or_else(|| format!("{topic:.233}-wasmill-markers"), |TopicName(name)| name);
    if marker_topic == topic {
        table.problem("marker_topic", "markers need a topic of their own");
    }
    shape.summary.clone_from(&topic);
    let spec =
        Spec { brokers: brokers?, topic, marker_topic, transaction_prefix, encoder, rules: OnceLock::new() };
    Some(staged::sink(Arc::new(spec), settings))
}

impl Target for Arc<Spec> {
    fn describe(&self) -> String {
        format!("topic `{}` at {}", self.topic, self.brokers.addresses)
    }

    fn encode(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        self.encoder.encode(row, self.rules.get().copied().unwrap_or_default(), out)
    }

    fn connect(&self, log: Option<&LogName>) -> Result<Box<dyn Connection>, Failure> {
        Ok(Box::new(KafkaConnection::open(self.clone(), log)?))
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
