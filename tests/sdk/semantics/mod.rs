//! Holds the host and the Rust SDK's native harness to the cases of `semantics.toml`.

mod cases;
mod host;
mod native;
