//! What every other crate of the host builds on.
//!
//! Start with [`batch`], the form in which records move. [`source`], [`operator`] and [`sink`] are the traits
//! of a job's nodes, and [`registry`] describes a type of node. [`manifest`] reads a node's settings, and [`plan`]
//! checks the graph. [`state`] has both backends, and [`checkpoint`] the durable format, which goes to [`storage`].

// For the paths in what `#[derive(Setting)]` writes.
extern crate self as wasmill_core;

pub mod batch;
pub mod cache;
pub mod checkpoint;
pub mod clock;
pub mod column;
pub mod disk;
pub mod error;
pub mod function;
pub mod json;
pub mod key;
pub mod limits;
pub mod log;
pub mod manifest;
pub mod message;
pub mod metrics;
pub mod net;
pub mod operator;
pub mod plan;
pub mod prefetch;
pub mod re2;
pub mod registry;
pub mod retraction;
pub mod retry;
pub mod sink;
pub mod source;
pub mod state;
pub mod storage;
pub mod stored_type;
pub mod time;
pub mod timestamp;
pub mod values;
pub mod watermark;
