//! Puts what an operator reads into fields, with a `map` unless the records have them already.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use sqlparser::tokenizer::Span;
use wasmill_core::time::Millis;

use super::Lowering;
use super::stream::{Bounds, Stream, Time};
use crate::graph::{Node, Setting, table};
use crate::plan::{ColumnSet, Columns};
use crate::scalar::{ColumnId, Expr, Kind, Type};

/// Operators give these a meaning of their own.
const RESERVED: [&str; 5] = ["window_start", "window_end", "early", "this", "true"];

/// The records that are to be made of a stream's.
pub struct Record<'a> {
    pub stream: Stream,
    columns: &'a Columns,
    /// Over the stream's own fields.
    fields: IndexMap<String, Expr>,
    /// Names that an operator is to add.
    claimed: Vec<String>,
    kept: BTreeMap<ColumnId, Expr>,
    /// The `time` of the map.
    time: Option<Setting>,
}

impl<'a> Record<'a> {
    pub fn new(stream: Stream, columns: &'a Columns) -> Self {
        let (fields, claimed, kept) = Default::default();
        Self { stream, columns, fields, claimed, kept, time: None }
    }

    /// A name for a field that no other has. It follows from the query's text alone, since state may hold it.
    pub fn claim(&mut self, name: &str) -> String {
        let name = field_name(name);
        let mut names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}_{number}")));
        let is_free = |name: &String| !self.claimed.contains(name) && !RESERVED.contains(&name.as_str());
        self.claimed.push_mut(names.find(is_free).unwrap_or_default()).clone()
    }

    /// A field for `value`, which is over the stream's fields, that nothing else shares.
    pub fn own_field(&mut self, name: &str, value: Expr) -> String {
        let name = self.claim(name);
        self.fields.insert(name.clone(), value);
        name
    }

    /// A field that has `value`, which is over columns.
    pub fn field(&mut self, name: &str, value: &Expr) -> String {
        let value = self.stream.value_of(value);
        let known = self.fields.iter().find(|(_, known)| **known == value);
        known.map(|(name, _)| name.clone()).unwrap_or_else(|| self.own_field(name, value))
    }

    pub fn column(&mut self, id: ColumnId) -> String {
        let field = self.field(self.columns.name(id), &self.columns.expr(id));
        self.kept.insert(id, Expr::field(&field, self.columns.ty(id).clone()));
        field
    }

    /// Keeps those of `columns` that the stream has.
    pub fn keep(&mut self, columns: &ColumnSet) {
        for &id in columns {
            if self.stream.values.contains_key(&id) {
                self.column(id);
            }
        }
    }

    /// Keeps `columns`, each in a field of its own.
    pub fn keep_apart(&mut self, columns: &ColumnSet) {
        for &id in columns {
            let field = self.own_field(self.columns.name(id), self.stream.values[&id].clone());
            self.kept.insert(id, Expr::field(&field, self.columns.ty(id).clone()));
        }
    }

    /// A field of a key. Keys have no arrays or objects, so those are there as text.
    pub fn key(&mut self, value: &Expr) -> Result<String, String> {
        let name = match value.kind {
            Kind::Column(id) => self.columns.name(id),
            _ => "key",
        };
        let packed = value.ty.is_composite().then(|| Expr::call("$PACK", vec![value.clone()])).transpose()?;
        Ok(self.field(name, packed.as_ref().unwrap_or(value)))
    }

    pub fn keys(&mut self, ids: &[ColumnId]) -> Result<Vec<String>, String> {
        let fields = ids.iter().map(|&id| self.key(&self.columns.expr(id))).collect::<Result<Vec<_>, _>>()?;
        Ok(fields.into_iter().unique().collect())
    }

    /// Makes the time attribute `id` the records' event time, unless it is one of processing time. Returns its kind.
    pub fn stamp(&mut self, id: ColumnId) -> Result<Time, String> {
        let traits = &self.stream.traits;
        let may_be = traits.is_undeclared && self.columns.ty(id).is_timestamp();
        let Some(time) = traits.times.get(&id).copied().or(may_be.then_some(Time::Event { lag: 0 })) else {
            return Err(format!(
                "`{}` is no time attribute here; that is the column of a `WATERMARK` or of `PROCTIME()`, and a \
                 `GROUP BY` with no window, a join with no bound in time or a top-N makes it an ordinary column",
                self.columns.name(id)
            ));
        };
        if time != Time::Processing {
            self.stamp_with(id, &self.columns.expr(id), time);
        }
        Ok(time)
    }

    /// Makes the last millisecond of their window the records' event time.
    pub fn stamp_window(&mut self, window: Bounds) -> Result<(), String> {
        let end = self.columns.expr(window.end).cast(self.columns.ty(window.time))?;
        self.stamp_with(window.time, &Expr::call("-", vec![end, Expr::millis(1)])?, Time::Event { lag: 0 });
        Ok(())
    }

    /// Gives the records the wall clock's time as their event time.
    pub fn stamp_on_arrival(&mut self) {
        self.time = Some("ingestion".into());
        self.stream.traits.times.retain(|_, time| *time == Time::Processing);
        self.stream.traits.stamp.clear();
    }

    fn stamp_with(&mut self, id: ColumnId, value: &Expr, time: Time) {
        if self.stream.traits.stamp.contains(&id) {
            return;
        }
        let mut keys = vec![("field", self.field(self.columns.name(id), value).into())];
        let traits = &mut self.stream.traits;
        if let (Time::Event { lag }, false) = (time, std::mem::take(&mut traits.is_undeclared)) {
            keys.extend([("watermark", "input".into()), ("max_delay", Millis(lag).into())]);
        }
        traits.times.insert(id, Time::Event { lag: 0 });
        traits.stamp = [id].into();
        self.time = Some(table(keys));
    }

    /// Whether any field is a timestamp, so that records seldom repeat.
    pub fn has_timestamp(&self) -> bool {
        self.fields.values().any(|value| value.ty.is_timestamp())
    }

    /// What a node's state depends on, if that keeps or adds up these records.
    pub fn layout(&self) -> String {
        self.fields
            .iter()
            .map(|(name, value)| format!("{name} {}", stored_type(&value.ty)))
            .sorted()
            .join(", ")
    }

    /// The type of one of its fields, and what that is worked out from.
    pub fn meaning_of(&self, field: &str) -> String {
        let value = &self.fields[field];
        format!("{} {value}", stored_type(&value.ty))
    }

    /// The stream of records that have at least these fields.
    pub fn write(self, lowering: &mut Lowering<'_>, span: Span) -> Stream {
        let has_them =
            self.fields.iter().all(|(name, value)| matches!(&value.kind, Kind::Field(path) if path == name));
        if has_them && self.time.is_none() {
            return Stream { values: self.kept, ..self.stream };
        }
        self.select(lowering, span)
    }

    /// The stream with these `columns`. It is written only if its time changes.
    pub fn pass(mut self, lowering: &mut Lowering<'_>, columns: &ColumnSet, span: Span) -> Stream {
        if self.time.is_none() {
            return self.stream;
        }
        self.keep(columns);
        self.select(lowering, span)
    }

    /// The one stream of records that have these fields and no others.
    pub fn write_exactly(self, lowering: &mut Lowering<'_>, span: Span) -> Stream {
        let Stream { inputs, fields, .. } = &self.stream;
        let has_no_more =
            inputs.len() == 1 && fields.as_ref().is_some_and(|own| own.len() == self.fields.len());
        if has_no_more { self.write(lowering, span) } else { self.select(lowering, span) }
    }

    fn select(self, lowering: &mut Lowering<'_>, span: Span) -> Stream {
        let fields = Some(self.fields.keys().cloned().collect());
        let mut node = Node::select("", self.fields, span).with("input", self.stream.inputs);
        self.time.into_iter().for_each(|time| node.set("time", time));
        Stream { inputs: vec![lowering.add(node)], values: self.kept, fields, traits: self.stream.traits }
    }
}

/// The length of text has no bearing on its stored form.
fn stored_type(ty: &Type) -> &Type {
    if ty.is_text() { &Type::STRING } else { ty }
}

/// `name` if it is a plain word, and else the start of its words with a hash of it.
fn field_name(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_plain) {
        return name.to_owned();
    }
    let mut words = name.split(|c| !is_plain(c)).filter(|word| !word.is_empty()).join("_").to_lowercase();
    words.truncate(16);
    let words = words.trim_start_matches(|c: char| !c.is_ascii_alphabetic()).trim_end_matches('_');
    format!(
        "{}_{:04x}",
        if words.is_empty() { "x" } else { words },
        xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u16
    )
}
