//! The Kafka client that the `kafka` connector and the hosts of a cluster share.
//!
//! [`Brokers`] is how a manifest names the brokers, and [`client`] wraps librdkafka's clients. [`produce`] sends
//! messages in transactions, and [`group`] is the consumer group in which a cluster's hosts meet. `oauth` keeps all of
//! them supplied with tokens.

pub mod admin;
mod brokers;
pub mod client;
pub mod group;
mod handle;
mod oauth;
pub mod produce;

pub use brokers::{BrokerSettings, Brokers, TopicName};
pub use handle::{Handle, Kind};
