//! Flink SQL. A script is planned into the nodes of a manifest, and the engine knows no difference.
//!
//! A statement goes through these modules in turn:
//!
//! 1. `script` parses it, and `session` carries it out, with the tables and views in `catalog`.
//! 2. `bind` resolves a query's names and makes its logical `plan`, which a few rules rewrite.
//! 3. `lower` turns that into a `graph` of nodes, to which `tables` adds the sources and sinks.
//! 4. `items` writes those as a manifest, for a script's `job` or in place of a `sql` `operator`.
//!
//! `scalar` has the types, and the expressions over one row. `user_function` has what `CREATE FUNCTION` declares.

mod bind;
mod catalog;
mod error;
mod explain;
mod graph;
mod insert;
mod items;
mod job;
mod lower;
mod operator;
mod plan;
mod scalar;
mod script;
mod session;
mod shown;
mod stack;
mod tables;
mod user_function;

use std::path::Path;

use anyhow::{Context, Result};
use wasmill_core::error::Mark;
use wasmill_core::manifest::Document;
use wasmill_core::registry::Registry;

pub use self::job::{Answer, Script, query};
pub use self::operator::{Settings, expand};

/// Reads the script or the manifest at `path`. Each of `settings` sets a key of the manifest.
pub fn open(path: &Path, settings: &[String], registry: &Registry) -> Result<Script> {
    if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("sql")) {
        return job::script(path, &Document::read(path, "script")?, settings, registry);
    }
    Ok(Script { job: Some(expand(Document::load(path, settings)?, registry)?), explained: Vec::new() })
}

/// The job of what [`open`] reads.
pub fn load(path: &Path, settings: &[String], registry: &Registry) -> Result<Document> {
    let job = open(path, settings, registry)?.job;
    job.with_context(|| format!("{} has no `INSERT` or `SELECT`, so there is nothing to run", path.display()))
        .usage()
}
