//! All that the crate makes public. It wraps the runtime's types, so that those stay free to change.

mod error;
mod job;
mod pipeline;
mod summary;
#[cfg(test)]
mod tests;

pub use error::{Error, ErrorKind};
pub use job::Job;
pub use pipeline::{Pipeline, RunOptions};
pub use summary::{NodeSummary, Outcome, Summary};
