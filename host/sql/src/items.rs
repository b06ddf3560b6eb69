//! Puts planned nodes into a manifest.

use std::sync::Arc;

use itertools::Itertools;
use jiff::tz::TimeZone;
use sqlparser::tokenizer::{self, Span};
use wasmill_core::manifest::{Item, Location, Value};
use wasmill_core::plan::Role;

use crate::graph::{Graph, Keys, Node, Setting};
use crate::scalar;

/// SQL text, and where it stands.
pub struct Text<'a> {
    pub text: &'a str,
    /// The byte of its file at which it starts, if that has it letter for letter.
    pub offset: Option<usize>,
    /// What stands for a place that cannot be told.
    pub whole: Location,
}

impl Text<'_> {
    pub fn locate(&self, span: Span) -> Location {
        let byte = |tokenizer::Location { line, column }| {
            let mut lines = self.text.split_inclusive('\n');
            let start: usize =
                lines.by_ref().take(usize::try_from(line).ok()?.checked_sub(1)?).map(str::len).sum();
            let lead = lines.next().unwrap_or_default().chars().take((column as usize).saturating_sub(1));
            Some(self.offset? + start + lead.map(char::len_utf8).sum::<usize>())
        };
        byte(span.start)
            .zip(byte(span.end))
            .map_or(self.whole.clone(), |(start, end)| Location::File(start..end))
    }
}

/// Makes items of settings.
pub struct Writer<'a> {
    pub text: &'a Text<'a>,
    pub zone: TimeZone,
    /// Whether the manifest has yet to replace `${VAR}`.
    pub expands: bool,
}

impl Writer<'_> {
    /// Adds the nodes of `graph` to the sections in `root`.
    pub fn add(&self, mut graph: Graph, root: &mut Vec<Item>) {
        if let Some(first) = graph.lenient.first() {
            let errors = graph.lenient.iter().unique().map(|source| format!("{source}.errors")).collect_vec();
            let ignored = Node::new(Role::Sink, "blackhole", graph.nodes[first].span).with("input", errors);
            graph.add("ignored-errors", ignored);
        }
        for (name, node) in &graph.nodes {
            let place = self.text.locate(node.span);
            let item = Item::new(name, Value::Table(self.items(&node.keys, &place)), place);
            section(root, &format!("{}s", node.role)).push(item);
        }
    }

    pub fn items(&self, keys: &Keys, place: &Location) -> Vec<Item> {
        keys.iter().map(|(key, setting)| self.item(key, setting, place)).collect()
    }

    fn item(&self, key: &str, setting: &Setting, place: &Location) -> Item {
        let value = match setting {
            Setting::Written(text, span) => {
                return Item::new(key, Value::Text(text.clone()), self.text.locate(*span));
            }
            Setting::Text(text) if self.expands => Value::Text(text.replace("${", "$${")),
            Setting::Text(text) => Value::Text(text.clone()),
            Setting::Int(number) => Value::Int(*number),
            Setting::Float(number) => Value::Float(*number),
            Setting::Bool(flag) => Value::Bool(*flag),
            Setting::List(values) => {
                Value::List(values.iter().map(|value| self.item("", value, place)).collect())
            }
            Setting::Table(keys) => Value::Table(self.items(keys, place)),
            Setting::Expr(expr) => Value::Planned(Arc::new(scalar::compile(expr, &self.zone))),
            Setting::Meanings(meanings) => Value::Planned(Arc::new(meanings.clone())),
            Setting::Fixed(text) => Value::Planned(Arc::new(text.clone())),
        };
        Item::new(key, value, place.clone())
    }
}

/// The items of the table `name`, which is made if there is none.
pub fn section<'a>(root: &'a mut Vec<Item>, name: &str) -> &'a mut Vec<Item> {
    let is_it = |item: &Item| item.key == name && matches!(item.value, Value::Table(_));
    let place = root.iter().position(is_it).unwrap_or_else(|| {
        root.push(Item::new(name, Value::Table(Vec::new()), Location::File(0..0)));
        root.len() - 1
    });
    let Value::Table(items) = &mut root[place].value else { unreachable!("it was found or made as a table") };
    items
}

/// The side outputs that stand for those of several nodes, since a user knows only the name of one.
pub type Aliases = Vec<(String, Vec<String>)>;

/// `NAME.errors` and `NAME.late` for all the nodes whose names start with `name`, and for a source also those that
/// first read its columns.
pub fn aliases(graph: &Graph, name: &str) -> Aliases {
    let mut readers =
        Vec::from_iter(graph.nodes.get(name).filter(|node| node.role == Role::Source).map(|_| name));
    let mut own = Vec::new();
    for (other, node) in &graph.nodes {
        let reads = node.role == Role::Operator && node.inputs().any(|input| readers.contains(&input));
        if reads && node.kind() == "filter" {
            readers.push(other);
        }
        if reads || other.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-')) {
            own.push((other, node));
        }
    }
    let all = |suffix: &str, has: fn(&Node) -> bool| {
        let streams = own.iter().filter(|(_, node)| has(node)).map(|(name, _)| format!("{name}.{suffix}"));
        (format!("{name}.{suffix}"), streams.collect_vec())
    };
    [all("errors", |_| true), all("late", has_late)]
        .into_iter()
        .filter(|(_, streams)| !streams.is_empty())
        .collect()
}

fn has_late(node: &Node) -> bool {
    match node.kind() {
        "window" | "sort" => true,
        "join" => !node.keys.contains_key("unbounded"),
        "over" => !node.keys.contains_key("clock"),
        kind => kind == "rank" && node.keys.get("emit") == Some(&"time".into()),
    }
}

/// Replaces each alias among the streams that the nodes in `root` read, but for the nodes that are `planned`.
pub fn resolve(root: &mut Vec<Item>, aliases: &Aliases, planned: &[String]) {
    for role in ["operators", "sinks"] {
        for node in section(root, role).iter_mut().filter(|node| !planned.contains(&node.key)) {
            let Value::Table(keys) = &mut node.value else { continue };
            for input in keys.iter_mut().filter(|item| ["input", "left", "right"].contains(&&*item.key)) {
                let streams = if let Value::List(streams) = &input.value {
                    streams.clone()
                } else {
                    vec![input.clone()]
                };
                let mut resolved = Vec::<Item>::new();
                let mut added = Vec::new();
                for stream in streams {
                    let alias = aliases
                        .iter()
                        .find(|(alias, _)| matches!(&stream.value, Value::Text(name) if name == alias));
                    let Some((_, names)) = alias else {
                        resolved.push(stream);
                        continue;
                    };
                    let new = names.iter().filter(|name| !added.contains(name)).collect_vec();
                    resolved.extend(
                        new.iter()
                            .map(|&name| Item::new("", Value::Text(name.clone()), stream.location.clone())),
                    );
                    added.extend(new);
                }
                if !added.is_empty() {
                    input.value = Value::List(resolved);
                }
            }
        }
    }
}
