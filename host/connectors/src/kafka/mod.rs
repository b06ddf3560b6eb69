//! The `kafka` source and sink.

#[cfg(test)]
mod formats;
pub mod sink;
pub mod source;
