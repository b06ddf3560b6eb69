//! The `kafka` source and sink, and what the hosts of a cluster ask of Kafka.

mod brokers;
mod client;
#[cfg(test)]
mod formats;
pub mod group;
mod produce;
mod sink;
mod source;

pub use brokers::{Brokers, TopicName};
pub use sink::define as define_sink;
pub use source::define as define_source;
