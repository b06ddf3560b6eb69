//! End-to-end tests of the Rust SDK and the examples written with it.

mod examples;
mod flights;
mod memory;
mod semantics;
mod state;
