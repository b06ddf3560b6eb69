//! Reads a pipeline's TOML, and reports every mistake at its line.
//!
//! This module knows no keys. Each part of the host asks a [`Table`] for the keys that it knows,
//! and whatever nobody asked for is reported as unknown.

mod document;
mod problems;
mod table;
mod values;

pub use document::{Document, Item, Value};
pub use problems::{Location, Problems};
pub use table::Table;
pub use values::{Bytes, FromManifest, Located, NonNegative, Positive};
