//! Every type of node.

use wasmill_connectors as connectors;
use wasmill_core::registry::Registry;
use wasmill_operators::{self as operators, join, rolling, window};
use wasmill_wasm as wasm;

pub static REGISTRY: Registry = Registry {
    sources: connectors::SOURCES,
    sinks: connectors::SINKS,
    operators: &[
        ("wasm", wasm::define),
        ("window", |table, shape| window::define(table, shape, wasm::load_window_guest)),
        ("rolling", rolling::define),
        ("join", join::define),
        ("filter", operators::define_filter),
        ("map", operators::define_map),
        ("sort", operators::define_sort),
        ("dedupe", operators::define_dedupe),
        ("lookup", connectors::define_lookup),
    ],
};
