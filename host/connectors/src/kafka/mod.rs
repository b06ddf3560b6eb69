//! The `kafka` source and sink.

#[cfg(test)]
mod formats;
mod sink;
mod source;

pub use sink::define as define_sink;
pub use source::define as define_source;
