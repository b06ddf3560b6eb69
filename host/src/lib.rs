//! A stream processor with Flink's semantics, whose operators are Wasm components.
//!
#![doc = include_str!("../README.md")]

mod aggregate;
mod api;
mod batch;
#[cfg(test)]
mod benchmark;
mod cache;
mod checkpoint;
mod cli;
mod clock;
mod connectors;
mod control;
mod disk;
mod error;
mod expr;
mod format;
#[cfg(test)]
mod fuzz;
mod http;
mod inspect;
mod join;
mod json;
mod key;
mod limits;
mod log;
mod manifest;
mod metrics;
mod monitor;
mod net;
mod operator;
mod plan;
mod project;
mod re2;
mod rolling;
mod runtime;
mod sink;
mod source;
mod state;
mod storage;
mod task;
mod time;
mod transform;
mod upgrade;
mod wasm;
mod watermark;
mod window;

pub use api::{Error, ErrorKind, Job, NodeSummary, Outcome, Pipeline, RunOptions, Summary};
/// What the binary calls. It is no part of the API.
#[doc(hidden)]
pub use cli::main as __main;
