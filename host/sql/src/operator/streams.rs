//! What the nodes of a manifest declare of their streams.

use std::path::Path;

use indexmap::IndexMap;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Span, Token};
use wasmill_core::column::ColumnType;
use wasmill_core::manifest::{Document, FromManifest, Item, Named, Table, Value, ValueOr};
use wasmill_core::registry::Registry;

use crate::graph::{Graph, Node, table};
use crate::scalar::{self, Decoding, Expr, Type};
use crate::tables::{Scan, inferred};

/// The column that a window's results have their event time in.
const WINDOW_TIME: &str = "window_time";

/// A type in `columns`: one of Flink's, or one that a source's `columns` takes.
pub struct Declared(Type);

impl FromManifest for Declared {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let text = String::from_manifest(item, folder)?;
        // `time`, `integer` and `decimal` are SQL's words too, where they mean less.
        let own = ColumnType::from_manifest(item, folder).ok().and_then(type_of);
        let parsed = Parser::new(&scalar::Dialect).try_with_sql(&text).and_then(|mut parser| {
            let (ty, _) = scalar::parse_type(&mut parser)?;
            parser.expect_token(&Token::EOF).map(|_| ty)
        });
        own.or(parsed.ok())
            .map(Self)
            .ok_or_else(|| format!("{text:?} is no type such as \"BIGINT\" or \"DECIMAL(10, 2)\""))
    }
}

fn type_of(column: ColumnType) -> Option<Type> {
    Some(match column {
        ColumnType::Text | ColumnType::Json => Type::STRING,
        ColumnType::Integer => Type::BigInt,
        ColumnType::Number => Type::Double,
        ColumnType::Decimal(digits) => {
            digits.map_or(Type::Decimal(38, 18), |(all, scale)| Type::Decimal(all, scale))
        }
        ColumnType::Boolean => Type::Boolean,
        ColumnType::Time => Type::Timestamp(3),
        ColumnType::Date => Type::Date,
        ColumnType::Any => return None,
    })
}

#[derive(Clone, Default)]
pub struct Described {
    pub columns: IndexMap<String, Type>,
    /// The field that has the records' event time, if they still have that field.
    pub time: Option<String>,
    /// Whether only its `time` knows how that field is spelt.
    pub has_own_form: bool,
    pub updates: bool,
    pub may_not_end: bool,
}

impl Described {
    pub fn with_declared(
        mut self,
        stream: &str,
        columns: &Named<ValueOr<Declared, Named<Declared>>>,
    ) -> Self {
        for (name, declared) in &columns.0 {
            match declared {
                Some(ValueOr::Value(Declared(ty))) => drop(self.columns.insert(name.clone(), ty.clone())),
                Some(ValueOr::Table(Named(own))) if name == stream => {
                    self.columns.extend(
                        own.iter().filter_map(|(name, ty)| Some((name.clone(), ty.as_ref()?.0.clone()))),
                    );
                }
                _ => {}
            }
        }
        self
    }

    /// It as a table of the operator `reader`.
    pub fn scan(self, stream: &str, reader: &str) -> Result<(Scan, Graph), String> {
        let time =
            self.time.and_then(|time| self.columns.get_full(&time).filter(|(.., ty)| ty.is_timestamp()));
        let mut nodes = Graph::default();
        if let Some((_, field, _)) = time.filter(|_| self.has_own_form) {
            let fields = table([(field, format!("timestamp(this[{field:?}])").into())]);
            nodes.add(
                &format!("{reader}-time"),
                Node::operator("map", stream, Span::empty()).with("fields", fields),
            );
        }
        let read = |name: &str, ty| Expr::decode(name, ty, Decoding::default());
        let column = |(name, ty): (&String, _)| match time {
            Some((_, field, _)) if name == WINDOW_TIME && field == name => {
                Ok((name.clone(), Expr::call("-", vec![read("window_end", ty), Expr::millis(1)])?))
            }
            _ => Ok((name.clone(), read(name, ty))),
        };
        let columns = self.columns.iter().map(column).collect::<Result<_, String>>()?;
        let (stream, time) = (stream.to_owned(), time.map(|(place, ..)| place));
        Ok((
            Scan {
                stream,
                columns,
                time,
                updates: self.updates,
                key: Vec::new(),
                is_bounded: !self.may_not_end,
            },
            nodes,
        ))
    }
}

/// The nodes of a manifest that has not been checked. What is wrong in them is passed over, and reported later.
pub struct Nodes<'a> {
    sources: Table<'a>,
    operators: Table<'a>,
    /// Those of the queries that have been planned.
    results: &'a [(String, Described)],
    registry: &'a Registry,
}

impl<'a> Nodes<'a> {
    pub fn new(document: &'a Document, results: &'a [(String, Described)], registry: &'a Registry) -> Self {
        let root = document.root();
        root.ignore_rest();
        Self { sources: root.at("sources"), operators: root.at("operators"), results, registry }
    }

    pub fn operator(&self, name: &str) -> Option<Table<'a>> {
        self.operators.table(name)
    }

    /// A `sql` operator that no other comes before.
    pub fn next_query(&self) -> Option<String> {
        let is_query = |name: &&str| texts(&self.operators.at(name), "type") == ["sql"];
        let is_first = |name: &&str| !self.upstream(name).iter().any(is_query);
        self.operators.keys().filter(is_query).find(is_first).map(str::to_owned)
    }

    fn inputs(&self, name: &str) -> Vec<&'a str> {
        ["input", "left", "right"].into_iter().flat_map(|key| texts(&self.operators.at(name), key)).collect()
    }

    /// The nodes whose records reach the operator `name`.
    fn upstream(&self, name: &str) -> Vec<&'a str> {
        let (mut found, mut rest) = (Vec::new(), self.inputs(name));
        while let Some(node) = rest.pop().and_then(|stream| stream.split('.').next()) {
            if !found.contains(&node) {
                found.push(node);
                rest.extend(self.inputs(node));
            }
        }
        found
    }

    pub fn describe(&self, stream: &str) -> Result<Described, String> {
        let (name, output) = stream.split_once('.').unwrap_or((stream, ""));
        if self.upstream(name).contains(&name) {
            return Err(format!("`{name}` reads its own records"));
        }
        let is_source = self.sources.has(name);
        let node = if is_source { self.sources.at(name) } else { self.operators.at(name) };
        let kind = texts(&node, "type").concat();
        let inputs =
            self.inputs(name).into_iter().map(|input| self.describe(input)).collect::<Result<Vec<_>, _>>()?;
        let mut described = inputs.first().cloned().unwrap_or_default();
        described.updates = inputs.iter().any(|input| input.updates);
        described.may_not_end = inputs.iter().any(|input| input.may_not_end);
        let is_set = |key| node.item(key).is_some_and(|item| !matches!(item.value, Value::Bool(false)));
        match (output, &*kind) {
            ("late", _) => return Ok(described),
            (_, _) if !output.is_empty() => {
                return Ok(Described { columns: IndexMap::new(), updates: false, ..described });
            }
            _ if let Some((_, result)) = self.results.iter().find(|(query, _)| query == name) => {
                described = Described { may_not_end: described.may_not_end, ..result.clone() };
            }
            _ if is_source => {
                // What cannot be sampled, such as a folder that is still empty, declares nothing.
                let found = (kind == "file").then(|| inferred::columns(&node, self.registry).ok()).flatten();
                described.columns = found.into_iter().flatten().collect();
                described.updates = kind == "postgres" && is_set("follow") && !node.has("changelog");
                described.may_not_end = !matches!(&*kind, "file" | "stdin") || is_set("follow");
            }
            (_, "window" | "group") => described = aggregated(&node, described, kind == "window"),
            (_, "wasm" | "join") => described.columns.clear(),
            _ => {
                let is_kept = |name: &str| !node.has("keep") || texts(&node, "keep").contains(&name);
                let is_changed =
                    |name: &str| node.at("fields").has(name) || texts(&node, "drop").contains(&name);
                described.columns.retain(|name, _| is_kept(name) && !is_changed(name) && !node.has("select"));
            }
        }
        described.updates |=
            is_set("changelog") || is_set("unbounded") || ["group", "rank", "normalize"].contains(&&*kind);
        if let [field] = texts(&node.at("time"), "field")[..] {
            described
                .columns
                .entry(field.to_owned())
                .and_modify(|ty| *ty = Type::Timestamp(3))
                .or_insert(Type::Timestamp(3));
            described.time = Some(field.to_owned());
            described.has_own_form =
                ["unit", "format", "timezone"].iter().any(|key| node.at("time").has(key));
        }
        Ok(described)
    }
}

/// The results of a `window` or a `group`.
fn aggregated(node: &Table<'_>, input: Described, has_bounds: bool) -> Described {
    let key = texts(node, "key")
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), input.columns.get(name)?.clone())));
    let bounds = ["window_start", "window_end", WINDOW_TIME].into_iter().filter(|_| has_bounds);
    let mut columns: IndexMap<_, _> =
        key.chain(bounds.map(|name| (name.to_owned(), Type::Timestamp(3)))).collect();
    let aggregates = node.at("aggregate");
    for name in aggregates.keys() {
        let call = [texts(&aggregates, name), texts(&aggregates.at(name), "of")].concat().concat();
        let mut parts = call.split(['(', ',', ')']).map(str::trim);
        let ty =
            match (parts.next().unwrap_or_default(), parts.next().and_then(|field| input.columns.get(field)))
            {
                ("count" | "count_distinct" | "approx_distinct", _) => Type::BigInt,
                ("sum" | "sum_decimal", Some(Type::Decimal(_, scale))) => Type::Decimal(38, *scale),
                ("sum" | "sum_decimal", Some(ty)) if ty.is_integer() => Type::BigInt,
                ("avg" | "approx_percentile", _) | ("sum", Some(Type::Double)) => Type::Double,
                ("min" | "max" | "first" | "last" | "min_by" | "max_by", Some(ty)) => ty.clone(),
                _ => continue,
            };
        columns.insert(name.to_owned(), ty);
    }
    Described {
        columns,
        time: has_bounds.then(|| WINDOW_TIME.to_owned()),
        has_own_form: false,
        updates: false,
        ..input
    }
}

/// The text under `key`, or each of a list of them.
fn texts<'a>(table: &Table<'a>, key: &str) -> Vec<&'a str> {
    let items = match table.item(key) {
        Some(Item { value: Value::List(items), .. }) => &items[..],
        item => item.map_or(&[][..], std::slice::from_ref),
    };
    items
        .iter()
        .filter_map(|item| if let Value::Text(text) = &item.value { Some(&**text) } else { None })
        .collect()
}
