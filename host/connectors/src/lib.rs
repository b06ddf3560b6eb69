//! The sources, sinks and lookups, each in a file or folder of its name.
//!
//! `stdout` is the shortest, and `redis` the shortest that talks to a server. `base` has what they share, such as
//! the sinks that stage their records in a checkpoint and send them once it is complete.

mod base;
pub mod blackhole;
pub mod datagen;
pub mod file_sink;
pub mod file_source;
pub mod http_source;
pub mod kafka;
pub mod live;
pub mod lookup;
pub mod postgres;
pub mod print;
pub mod redis;
pub mod stdout;
pub mod webhook;
