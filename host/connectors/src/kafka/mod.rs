//! The `kafka` source and sink.

#[cfg(test)]
mod formats;
mod registry;
pub mod sink;
pub mod source;
