//! The `sql` operator of a manifest, which is replaced by the nodes of its query before the manifest is checked.

mod streams;

use std::rc::Rc;

use anyhow::Result;
use wasmill_core::manifest::{
    Document, Item, Keys, Located, Location, Named, Setting, Statement, Table, Value, ValueOr,
};
use wasmill_core::operator::OperatorFactory;
use wasmill_core::plan::{Shape, Streams};
use wasmill_core::registry::{Define, Registry};

use self::streams::{Described, Nodes};
use crate::catalog::{Entry, Source};
use crate::error::Error;
use crate::graph::Graph;
use crate::items::{Aliases, Text, Writer, aliases, resolve, section};
use crate::session::{Delivery, Session};
use crate::shown::without_secrets;
use crate::stack::with_deep_stack;
use crate::tables::inferred::Sampler;

/// Runs a Flink SQL query over other nodes' streams.
#[derive(Setting)]
pub struct Settings {
    /// A stream, or a list of them. Each is a table of its name.
    #[setting(required)]
    input: Streams,
    /// A `SELECT`, which `SET` and `CREATE VIEW` may precede.
    #[setting(required)]
    query: Option<String>,
    /// The types of the columns that a stream does not declare: for all inputs, or under the name of one.
    columns: Named<ValueOr<streams::Declared, Named<streams::Declared>>>,
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;

    fn define(self, table: &Table<'_>, _: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        table.problem("input", "the query reads its own results");
        None
    }
}

/// Replaces each `sql` operator of a manifest.
pub fn expand(document: Document, registry: &Registry) -> Result<Document> {
    if Nodes::new(&document, &[], registry).next_query().is_none() {
        return Ok(document);
    }
    with_deep_stack(|| expand_all(document, registry))
}

fn expand_all(mut document: Document, registry: &Registry) -> Result<Document> {
    let mut results = Vec::new();
    loop {
        let Some(name) = Nodes::new(&document, &results, registry).next_query() else { break };
        let planned = plan(&document, &name, &results, registry);
        document.problems.check()?;
        let Some(Planned { items, aliases, result, statement }) = planned else { break };
        document.statements.push(statement);
        let root = document.items_mut();
        section(root, "operators").retain(|node| node.key != name);
        resolve(root, &aliases, &[]);
        for Item { key, value, .. } in items {
            if let Value::Table(nodes) = value {
                section(root, &key).extend(nodes);
            }
        }
        results.push((name, result));
    }
    Ok(document)
}

struct Planned {
    /// Sections of a manifest.
    items: Vec<Item>,
    aliases: Aliases,
    result: Described,
    statement: Statement,
}

/// It returns `None` only after it has reported a problem.
fn plan(
    document: &Document,
    name: &str,
    results: &[(String, Described)],
    registry: &Registry,
) -> Option<Planned> {
    let nodes = Nodes::new(document, results, registry);
    let table = nodes.operator(name)?;
    let (_, time) = (table.item("type"), table.item("time").cloned());
    let Settings { input, query, columns } = Settings::from_table(&table);
    let query = query?;
    let whole = table.location("query");
    let offset = match &whole {
        Location::File(span) => document.problems.text()[span.clone()].find(&query).map(|at| span.start + at),
        Location::Setting(_) => None,
    };
    let written = match &whole {
        Location::File(span) => &document.problems.text()[span.clone()],
        Location::Setting(setting) => setting,
    };
    let shown = match written.contains("${") {
        true => "-- The query reads the environment, so it is not shown.".to_owned(),
        false => without_secrets(&query),
    };
    let text = Text { text: &query, offset, whole };
    let mut session =
        Session::new(Sampler { registry, folder: document.folder(), settings: &[] }, Vec::new());
    for Located(stream, _) in &input {
        let described = table.report("input", nodes.describe(stream))?.with_declared(stream, &columns);
        let scan = table.report("columns", described.scan(stream, name))?;
        session.catalog.insert(stream, Entry::Source(Source::Stream(Rc::new(scan))));
    }
    let (graph, result) = match query_nodes(&mut session, &query, name) {
        Ok(planned) => planned,
        Err(Error { span, message }) => {
            let is_unknown = message.starts_with("unknown column") || message.contains("has no column");
            let hint = if is_unknown {
                "\n  A column that its stream does not declare needs a type in `columns`."
            } else {
                ""
            };
            document.problems.add(&text.locate(span), message + hint);
            return None;
        }
    };
    let aliases = aliases(&graph, name);
    let statement = Statement { text: shown, nodes: graph.nodes.keys().cloned().collect() };
    let mut items = Vec::new();
    Writer { text: &text, zone: graph.zone(), expands: false }.add(graph, &mut items);
    if let Some(Item { value: Value::Table(keys), .. }) = section(&mut items, "operators").last_mut() {
        keys.extend(time);
    }
    Some(Planned { items, aliases, result, statement })
}

/// The nodes of a query, of which the last is called `name`.
fn query_nodes(session: &mut Session, text: &str, name: &str) -> Result<(Graph, Described), Error> {
    let (mut query, span) = session.up_to_query(text)?;
    if let Some(key) = session.options.job.keys().next() {
        return Err(Error::new(
            span,
            format!("a `SET` here cannot change the job's `{key}`; set that in the manifest"),
        ));
    }
    let bound = session.bind(&mut query).map_err(|error| error.within(span))?;
    let columns =
        bound.outputs.iter().map(|(name, id)| (name.clone(), bound.columns.ty(*id).clone())).collect();
    let (map, rows) =
        session.result(bound, &query, (name, Delivery::Ordered), span).map_err(|error| error.within(span))?;
    session.graph().add(name, map);
    let graph = session.finish()?;
    Ok((graph, Described { columns, updates: rows, ..Described::default() }))
}
