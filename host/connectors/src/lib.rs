//! Sources and sinks.

mod base;
mod file_sink;
mod file_source;
mod kafka;
mod live;
mod lookup;
mod postgres;
mod redis;
mod stdout;
mod webhook;

use wasmill_core::manifest::Table;
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Input, Shape};
use wasmill_core::sink::DefineSink;
use wasmill_core::source::DefineSource;

/// The types of source, by their names in a manifest.
pub const SOURCES: &[(&str, DefineSource)] = &[
    ("file", file_source::define),
    ("kafka", kafka::define_source),
    ("stdin", live::define_stdin),
    ("socket", live::define_socket),
];

/// The types of sink, by their names in a manifest.
pub const SINKS: &[(&str, DefineSink)] = &[
    ("file", file_sink::define),
    ("stdout", stdout::define),
    ("kafka", kafka::define_sink),
    ("postgres", postgres::define),
    ("redis", redis::define),
    ("webhook", webhook::define),
];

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
            shape.inputs.push(Input::read(table, "input"));
            table.ignore_rest();
            None
        }
    }
}
