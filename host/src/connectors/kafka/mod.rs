//! The `kafka` source and sink.

mod client;
mod cluster;
mod sink;
mod source;

pub use sink::define as define_sink;
pub use source::define as define_source;
