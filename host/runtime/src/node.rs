//! Reads one node of a manifest: the keys that every node of its role has, and those of its type.

use std::collections::BTreeMap;
use std::sync::Arc;

use wasmill_core::function::{Functions, with_library};
use wasmill_core::manifest::{Json, Key, Keys, Positive, Setting, Table, schema};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Input, Marks, Node, Retractions, Role, Routing, Shape};
use wasmill_core::registry::{NodeType, Registry};
use wasmill_core::sink::SinkFactory;
use wasmill_core::source::SourceFactory;
use wasmill_core::watermark::TimeSpec;

use crate::Settings;

/// The key under which an operator names a component of functions.
const FUNCTIONS: &str = "functions";

/// A source, with the settings that every type of source has.
#[derive(Clone)]
pub struct SourcePart {
    /// Opens its splits.
    pub factory: Arc<dyn SourceFactory>,
    /// Records a second.
    pub rate: Option<f64>,
    /// Whether its end leaves the watermark where it is.
    pub holds_at_end: bool,
    /// Whether a side job reads it. A split then ends once it has no more for now, and the source hears of no checkpoint.
    pub is_aside: bool,
}

/// What makes the instances of a node.
#[derive(Clone)]
pub enum Part {
    /// For a source.
    Source(SourcePart),
    /// For an operator.
    Operator(Arc<dyn OperatorFactory>),
    /// For a sink.
    Sink(Arc<dyn SinkFactory>),
}

#[derive(Setting)]
struct EverySource {
    /// Records a second, evenly paced.
    #[setting(via = Positive<f64>)]
    rate: Option<f64>,
    /// `hold` leaves windows and timers open, for a backfill.
    #[setting(default = "finish")]
    on_end: OnEnd,
    /// Whether `"_retract": true` marks a retraction. Left out, one that cannot be applied stops the job.
    changelog: Option<bool>,
}

#[derive(PartialEq, Setting)]
enum OnEnd {
    Finish,
    Hold,
}

/// The manifest's JSON Schema, from which editors complete keys and mark mistakes.
///
/// What depends on other keys, on files or on the graph is left to `wasmill check`.
pub fn manifest_schema(registry: &Registry) -> String {
    fn nodes<F: ?Sized>(types: &[NodeType<F>], common: impl Fn(&NodeType<F>) -> Vec<Key>) -> Json {
        let keys = |it: &NodeType<F>| (it.keys)().into_iter().chain(common(it)).collect();
        schema::any_table(schema::any_of(types.iter().map(|it| schema::typed(it.name, it.about, keys(it)))))
    }
    let sources =
        nodes(registry.sources, |_| EverySource::keys().into_iter().chain(TimeSpec::keys(true)).collect());
    let functions = || {
        Key::new(
            FUNCTIONS,
            (registry.functions.schema)(),
            "A component whose functions its expressions may call.",
            false,
        )
    };
    let operators = nodes(registry.operators, |it| {
        TimeSpec::keys(false).into_iter().chain(it.has_expressions.then(functions)).collect()
    });
    let mut keys = Settings::keys();
    keys.extend([
        Key::new("sources", sources, "Where records come from, by name.", true),
        Key::new("operators", operators, "What is done to records, by name.", false),
        Key::new("sinks", nodes(registry.sinks, |_| Input::keys()), "Where records go, by name.", true),
    ]);
    let schema = schema::with(schema::table(keys), "$schema", "http://json-schema.org/draft-07/schema#");
    format!("{:#}\n", schema::with(schema, "title", "A wasmill pipeline"))
}

fn define_operator(
    node_type: &'static NodeType<dyn OperatorFactory>,
    table: &Table<'_>,
    shape: &mut Shape,
    registry: &Registry,
) -> Option<Box<dyn OperatorFactory>> {
    if !(node_type.has_expressions && table.has(FUNCTIONS)) {
        return (node_type.define)(table, shape);
    }
    let Some(library) = (registry.functions.load)(table, FUNCTIONS) else {
        table.offer(Functions::Unloaded);
        return (node_type.define)(table, shape).and(None);
    };
    with_library(library, node_type, table, shape)
}

/// The node that `table` defines, and what makes its instances unless it has a mistake.
pub fn define(table: &Table<'_>, role: Role, registry: &Registry) -> (Node, Option<Part>) {
    let mut shape = Shape::default();
    let part = match role {
        Role::Source => {
            let EverySource { rate, on_end, changelog } = EverySource::from_table(table);
            (shape.marks, shape.retractions) = match changelog {
                Some(true) => (Marks::Retractions, Retractions::Emits),
                Some(false) => (Marks::Data, Retractions::Refuses),
                None => (Marks::Undeclared, Retractions::Refuses),
            };
            let holds_at_end = on_end == OnEnd::Hold;
            let factory =
                NodeType::named(registry.sources, table).and_then(|it| (it.define)(table, &mut shape));
            factory.map(|factory| {
                Part::Source(SourcePart { factory: factory.into(), rate, holds_at_end, is_aside: false })
            })
        }
        Role::Operator => {
            let node_type = NodeType::named(registry.operators, table);
            if node_type.is_none() && table.has("input") {
                shape.inputs.push(Input::from_table(table));
            }
            node_type
                .and_then(|it| define_operator(it, table, &mut shape, registry))
                .map(|factory| Part::Operator(factory.into()))
        }
        Role::Sink => {
            shape.inputs.push(Input::from_table(table));
            shape.retractions = Retractions::Passes;
            let factory =
                NodeType::named(registry.sinks, table).and_then(|it| (it.define)(table, &mut shape));
            factory.map(|factory| Part::Sink(factory.into()))
        }
    };
    let keys = shape.inputs.iter().filter_map(|input| match &input.routing {
        Routing::Keyed(fields) => Some(format!("{fields:?}")),
        _ => None,
    });
    let keys: Vec<_> = keys.collect();
    if !keys.is_empty() {
        shape.schema.fix("key", keys.join(" and "));
    }
    // Stored records that lack a column which the query now reads would give wrong results.
    if let Some(columns) = table.planned::<String>("columns") {
        shape.schema.fix("columns", columns);
    }
    for (field, meaning) in table.planned::<BTreeMap<String, String>>("arguments").into_iter().flatten() {
        shape.schema.fix_argument(field, meaning);
    }
    let node = Node {
        name: table.name().to_owned(),
        location: table.location(""),
        role,
        kind: table.optional("type").unwrap_or_default(),
        shape,
        stamps_time: role != Role::Sink && table.has("time"),
        is_faulty: part.is_none(),
    };
    (node, part)
}
