//! A stream processor with Flink's semantics, whose operators are Wasm components.
//!
#![doc = include_str!("../README.md")]

mod api;
mod cli;
mod registry;

pub use api::{Error, ErrorKind, Job, NodeSummary, Outcome, Pipeline, RunOptions, Summary};
/// What the binary calls. It is no part of the API.
#[doc(hidden)]
pub use cli::main as __main;
