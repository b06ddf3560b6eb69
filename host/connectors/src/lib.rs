//! Sources and sinks.

mod base;
pub mod file_sink;
pub mod file_source;
pub mod kafka;
pub mod live;
pub mod lookup;
pub mod postgres;
pub mod redis;
pub mod stdout;
pub mod webhook;
