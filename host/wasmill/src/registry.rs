//! Every type of node, by its name in a manifest.

use wasmill_connectors as connectors;
use wasmill_core::registry::{NodeType, Registry};
use wasmill_operators as operators;
use wasmill_wasm as wasm;

pub static REGISTRY: Registry = Registry {
    sources: &[
        NodeType::unconverted("file", connectors::file_source::define),
        NodeType::unconverted("kafka", connectors::kafka::define_source),
        NodeType::unconverted("stdin", connectors::live::define_stdin),
        NodeType::unconverted("socket", connectors::live::define_socket),
    ],
    operators: &[
        NodeType::of::<wasm::Wasm>("wasm"),
        NodeType::of::<operators::window::Window<wasm::WindowGuest>>("window"),
        NodeType::of::<operators::rolling::Settings>("rolling"),
        NodeType::of::<operators::join::Settings>("join"),
        NodeType::of::<operators::filter::Settings>("filter"),
        NodeType::of::<operators::map::Settings>("map"),
        NodeType::of::<operators::sort::Settings>("sort"),
        NodeType::of::<operators::dedupe::Settings>("dedupe"),
        NodeType::unconverted("lookup", connectors::define_lookup),
    ],
    sinks: &[
        NodeType::unconverted("file", connectors::file_sink::define),
        NodeType::unconverted("stdout", connectors::stdout::define),
        NodeType::unconverted("kafka", connectors::kafka::define_sink),
        NodeType::unconverted("postgres", connectors::postgres::define),
        NodeType::unconverted("redis", connectors::redis::define),
        NodeType::unconverted("webhook", connectors::webhook::define),
    ],
};
