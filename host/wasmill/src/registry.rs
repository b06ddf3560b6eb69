//! Every type of node, by its name in a manifest.

use wasmill_connectors as connectors;
use wasmill_core::registry::{NodeType, Registry};
use wasmill_operators as operators;
use wasmill_wasm as wasm;

pub static REGISTRY: Registry = Registry {
    sources: &[
        NodeType::of::<connectors::file_source::Settings>("file"),
        NodeType::of::<connectors::kafka::source::Settings>("kafka"),
        NodeType::of::<connectors::live::Stdin>("stdin"),
        NodeType::of::<connectors::live::Socket>("socket"),
        NodeType::of::<connectors::http_source::Settings>("http"),
        NodeType::of::<connectors::postgres::source::Settings>("postgres"),
        NodeType::of::<connectors::datagen::Settings>("datagen"),
    ],
    operators: &[
        NodeType::of::<wasm::Wasm>("wasm"),
        NodeType::of::<wasmill_sql::Settings>("sql"),
        NodeType::of::<operators::window::Window<wasm::WindowGuest>>("window"),
        NodeType::of::<operators::rolling::Settings>("rolling"),
        NodeType::of::<operators::join::Settings>("join"),
        NodeType::of::<operators::filter::Settings>("filter"),
        NodeType::of::<operators::map::Settings>("map"),
        NodeType::of::<operators::unnest::Settings>("unnest"),
        NodeType::of::<operators::sort::Settings>("sort"),
        NodeType::of::<operators::dedupe::Settings>("dedupe"),
        NodeType::of::<operators::group::Settings>("group"),
        NodeType::of::<operators::rank::Settings>("rank"),
        NodeType::of::<operators::over::Settings>("over"),
        NodeType::of::<operators::pattern::Settings>("pattern"),
        NodeType::of::<operators::normalize::Settings>("normalize"),
        NodeType::of::<operators::upsert::Settings>("upsert"),
        NodeType::of::<connectors::lookup::Settings>("lookup"),
    ],
    sinks: &[
        NodeType::of::<connectors::file_sink::Settings>("file"),
        NodeType::of::<connectors::stdout::Settings>("stdout"),
        NodeType::of::<connectors::kafka::sink::Settings>("kafka"),
        NodeType::of::<connectors::postgres::Settings>("postgres"),
        NodeType::of::<connectors::redis::Settings>("redis"),
        NodeType::of::<connectors::webhook::Settings>("webhook"),
        NodeType::of::<connectors::print::Settings>("print"),
        NodeType::of::<connectors::blackhole::Settings>("blackhole"),
    ],
    functions: wasm::FUNCTIONS,
    load: |path, settings| wasmill_sql::load(path, settings, &REGISTRY),
};
