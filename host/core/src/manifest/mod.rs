//! Reads a pipeline's TOML, and reports every mistake at its line.
//!
//! This module knows no keys. Each part of the host derives [`Setting`] for a struct of those that it knows, and
//! whatever nobody asked a [`Table`] for is reported as unknown.

mod document;
mod problems;
pub mod schema;
mod setting;
mod table;
mod values;

pub use document::{Document, Item, Statement, Value, defaults};
pub use problems::{Location, Problems};
pub use schema::Key;
pub use serde_json::Value as Json;
pub use setting::{Keys, Named, Setting, ValueOr};
pub use table::Table;
pub use values::{
    Bytes, Count, Every, FromManifest, Located, MaybeEmpty, NonNegative, Positive, choose, default_of,
};
pub use wasmill_derive::Setting;
