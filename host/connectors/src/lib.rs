//! Sources and sinks.

pub mod file_sink;
pub mod file_source;
mod idempotent;
pub mod kafka;
mod link;
pub mod live;
mod lookup;
mod outage;
pub mod postgres;
pub mod redis;
mod remote;
mod staged;
pub mod stdout;
pub mod webhook;
mod worker;

use wasmill_core::manifest::{Keys, Table};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Input, Shape};

/// Reads an operator of type `lookup`, whose `url` says what kind of store it reads.
pub fn define_lookup(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
    let url = table.required::<String>("url");
    match url.as_deref().map(|url| url.split(':').next().unwrap_or_default()) {
        Some("postgres" | "postgresql") => {
            lookup::define(table, shape, |input| postgres::Rows::from_manifest(table, input))
        }
        Some("redis" | "rediss" | "redis+unix") => {
            lookup::define(table, shape, |input| redis::Keyspace::from_manifest(table, input))
        }
        scheme => {
            if scheme.is_some() {
                table.problem("url", "expected a URL that starts with redis://, rediss:// or postgres://");
            }
            shape.inputs.push(Input::from_table(table));
            table.ignore_rest();
            None
        }
    }
}
