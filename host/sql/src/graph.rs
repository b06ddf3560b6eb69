//! The nodes that SQL is planned into, as a manifest would have them.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::tz::TimeZone;
use sqlparser::tokenizer::Span;
use wasmill_core::plan::Role;
use wasmill_core::time::Millis;

use crate::scalar::{Expr, Kind};
use crate::user_function::UserFunction;

/// The value of a key.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    /// Taken as it is.
    Text(String),
    /// The text of an option, in which `${VAR}` reads the environment, and the place that a mistake in it is shown at.
    Written(String, Span),
    Int(i64),
    Float(f64),
    Bool(bool),
    List(Vec<Setting>),
    Table(Keys),
    /// An expression over fields.
    Expr(Expr),
    /// Text that the node's state may only be restored under, as it is now.
    Fixed(String),
    /// By field that the node's aggregates read, what it stands for.
    Meanings(BTreeMap<String, String>),
}

impl Setting {
    /// Adds the components' functions that its expressions call.
    fn note_functions(&self, found: &mut Vec<Arc<UserFunction>>) {
        match self {
            Self::List(values) => values.iter().for_each(|value| value.note_functions(found)),
            Self::Table(keys) => keys.values().for_each(|value| value.note_functions(found)),
            Self::Expr(expr) => expr.walk(&mut |part| {
                if let Kind::UserFunction(function) = &part.kind {
                    found.push(function.clone());
                }
            }),
            _ => {}
        }
    }
}

/// Keys with their values, in order.
pub type Keys = IndexMap<String, Setting>;

/// A table of these keys.
pub fn table<K: Into<String>>(keys: impl IntoIterator<Item = (K, Setting)>) -> Setting {
    Setting::Table(keys.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

macro_rules! settings_from {
    ($($from:ty => $make:expr,)*) => {
        $(impl From<$from> for Setting {
            fn from(value: $from) -> Self {
                $make(value)
            }
        })*
    };
}

settings_from! {
    String => Self::Text,
    &str => |text: &str| Self::Text(text.to_owned()),
    Millis => |length: Millis| Self::Text(length.to_string()),
    i64 => Self::Int,
    f64 => Self::Float,
    bool => Self::Bool,
    Expr => Self::Expr,
}

impl<T: Into<Self>> From<Vec<T>> for Setting {
    fn from(values: Vec<T>) -> Self {
        Self::List(values.into_iter().map(Into::into).collect())
    }
}

/// A source, an operator or a sink.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub role: Role,
    /// Where a mistake in it is shown.
    pub span: Span,
    pub keys: Keys,
}

impl Node {
    /// A node whose `type` is `kind`.
    pub fn new(role: Role, kind: &str, span: Span) -> Self {
        Self { role, span, keys: Keys::new() }.with("type", kind)
    }

    /// An operator that reads the stream `input`.
    pub fn operator(kind: &str, input: &str, span: Span) -> Self {
        Self::new(Role::Operator, kind, span).with("input", input)
    }

    /// A map whose records have exactly these fields, in this order.
    pub fn select(input: &str, fields: impl IntoIterator<Item = (String, Expr)>, span: Span) -> Self {
        let fields = fields.into_iter().map(|(name, value)| (name, value.into()));
        Self::operator("map", input, span).with("select", table(fields))
    }

    pub fn kind(&self) -> &str {
        if let Some(Setting::Text(kind)) = self.keys.get("type") { kind } else { "" }
    }

    /// The streams that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        let streams = ["input", "left", "right"].into_iter().flat_map(|key| match self.keys.get(key) {
            Some(Setting::List(streams)) => &streams[..],
            stream => stream.map_or(&[][..], std::slice::from_ref),
        });
        streams.filter_map(|stream| if let Setting::Text(name) = stream { Some(&**name) } else { None })
    }

    pub fn with(mut self, key: &str, value: impl Into<Setting>) -> Self {
        self.set(key, value);
        self
    }

    /// Sets a key, or with dots one inside a table.
    pub fn set(&mut self, path: &str, value: impl Into<Setting>) {
        set(&mut self.keys, path, value.into());
    }
}

/// Sets a key, or with dots one inside a table.
pub fn set(keys: &mut Keys, path: &str, value: Setting) {
    let Some((outer, rest)) = path.split_once('.') else { return drop(keys.insert(path.to_owned(), value)) };
    if let Setting::Table(inner) = keys.entry(outer.to_owned()).or_insert(Setting::Table(Keys::new())) {
        set(inner, rest, value);
    }
}

/// Nodes by name.
#[derive(Debug, Default)]
pub struct Graph {
    pub nodes: IndexMap<String, Node>,
    /// The sources whose bad records are dropped, with those of the nodes that read their columns.
    pub lenient: Vec<String>,
    /// The zone of its expressions, once a statement has any.
    pub zone: Option<TimeZone>,
}

impl Graph {
    pub fn zone(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }

    /// Moves the condition of each filter into the map that alone reads it, which saves an edge.
    pub fn fuse_filters(&mut self) {
        for name in Vec::from_iter(self.nodes.keys().cloned()) {
            let filter = &self.nodes[&name];
            let readers = Vec::from_iter(
                self.nodes.iter().filter(|(_, node)| node.inputs().any(|input| input == name)),
            );
            if let ("filter", [(map, reader)]) = (filter.kind(), &readers[..])
                && filter.keys.keys().eq(["type", "input", "where"])
                && reader.keys.contains_key("select")
                && !reader.keys.contains_key("where")
                && reader.inputs().count() == 1
            {
                let (map, keys) = ((*map).clone(), filter.keys.clone());
                self.nodes[&map].keys.extend(keys.into_iter().skip(1));
                self.nodes.shift_remove(&name);
            }
        }
    }

    /// The names of its sources and sinks.
    pub fn ends(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter(|(_, node)| node.role != Role::Operator).map(|(name, _)| &**name)
    }

    /// Adds a node under `name` with `_` for each character that a name cannot have, and with a number if that
    /// is taken. Returns its name, which is that of an equal node if one was added under the same `name`.
    pub fn add(&mut self, name: &str, mut node: Node) -> String {
        let mut functions = Vec::new();
        node.keys.values().for_each(|setting| setting.note_functions(&mut functions));
        node.load(&functions);
        let is_same = |known: &Node| known.role == node.role && known.keys.as_slice() == node.keys.as_slice();
        let name = name.replace(|c: char| !c.is_alphanumeric() && c != '_' && c != '-', "_");
        let is_shared = |known: &str| {
            known.strip_prefix(&name).is_some_and(|rest| {
                rest.is_empty() || rest.strip_prefix('-').is_some_and(|number| number.parse::<u32>().is_ok())
            })
        };
        if let Some((known, _)) = self.nodes.iter().find(|(known, it)| is_shared(known) && is_same(it)) {
            return known.clone();
        }
        let mut free = name.clone();
        for number in 2.. {
            if !self.nodes.contains_key(&free) {
                break;
            }
            free = format!("{name}-{number}");
        }
        self.nodes.insert(free.clone(), node);
        free
    }
}
