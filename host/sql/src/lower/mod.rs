//! Lowers a logical plan to the nodes of a manifest.
//!
//! Each operator is asked for the columns that are needed above it, and answers with a [`Stream`]. Expressions are not
//! worked out until a [`Record`] must hold them, so a chain of projections costs one `map` at most.
//!
//! A node's state is found by its name, which is its statement's, its `type`, and from the second of a type on a
//! number. The numbers go from the sources up, and from left to right. No rule may change that order.

mod aggregate;
mod join;
mod over;
mod pattern;
mod process;
mod rank;
mod record;
mod stream;
mod temporal;
mod window;

use sqlparser::tokenizer::Span;
use wasmill_core::plan::Role;

use self::record::Record;
pub use self::stream::Stream;
use self::stream::{Time, Traits};
use crate::catalog::Source;
use crate::error::{At, Result};
use crate::graph::{Graph, Node};
use crate::plan::{ColumnSet, Columns, Op, Rel, all, columns_in};
use crate::scalar::{ColumnId, Expr, Kind};
use crate::script::Options;
use crate::tables::{Rows, Scan};

/// An expression of more parts is worked out once, and not by each that reads it.
const MOST_INLINED: usize = 200;
/// The same for one that both a filter and its reader need.
const MOST_REPEATED: usize = 12;

/// Adds the nodes of one statement to a graph.
pub struct Lowering<'a> {
    pub graph: &'a mut Graph,
    pub columns: &'a Columns,
    pub options: &'a Options,
    /// What the names of its nodes start with.
    pub owner: &'a str,
    /// The tables that the job's settings make changelogs.
    pub changelogs: &'a [String],
    /// Whether what is being lowered goes to the right side of a temporal join, with no state on the way.
    pub reads_versions: bool,
}

impl Lowering<'_> {
    /// The stream of `rel`, which has at least the `needed` columns.
    pub fn lower(&mut self, rel: &Rel, needed: &ColumnSet) -> Result<Stream> {
        let span = rel.span;
        self.reads_versions &= matches!(rel.op, Op::Scan(..) | Op::Extend(_) | Op::Filter(_));
        let mut stream = match &rel.op {
            Op::Scan(source, ids) => self.scan(source, ids)?,
            Op::Single => self.scan(&Source::one_row(span)?, &[])?,
            Op::Extend(values) => self.extend(&rel.inputs[0], values, needed)?,
            Op::Filter(conditions) => {
                let mut stream = self.input(rel, needed)?;
                let is_costly = |id| stream.values.get(id).is_some_and(|value| parts(value) > MOST_REPEATED);
                if (needed & &rel.op.reads()).iter().any(is_costly) {
                    stream = self.written(stream, &(needed | &rel.op.reads()), span);
                }
                self.filter(stream, conditions, span)?
            }
            Op::Unnest { list, into } => {
                let stream = self.input(rel, needed)?;
                let list = stream.value_of(list);
                self.unnest(stream, list, *into, needed, span)
            }
            Op::Windows(window) => self.windows(rel, window, needed)?,
            Op::Aggregate(aggregate) => self.aggregate(rel, aggregate, needed)?,
            Op::Join(join) => self.join(rel, join, needed)?,
            Op::Rank(rank) => self.rank(rel, rank, needed)?,
            Op::Over(over) => self.over(rel, over, needed)?,
            Op::Match(found) => self.pattern(rel, found, needed)?,
            Op::Process(process) => self.process(rel, process)?,
            Op::Sort(order) => self.sort(rel, order, needed)?,
            Op::Union { columns, sources } => self.union(rel, columns, sources, needed)?,
        };
        stream.values.retain(|id, _| needed.contains(id));
        Ok(stream)
    }

    /// `values`, which are over the columns of `stream`, as a sink takes them.
    pub fn rows(&mut self, mut stream: Stream, values: &[Expr], span: Span) -> Rows {
        if stream.inputs.len() > 1 {
            stream = self.written(stream, &columns_in(values), span);
        }
        let place = |&id: &ColumnId| values.iter().position(|value| value.kind == Kind::Column(id));
        Rows {
            columns: values.iter().map(|value| stream.value_of(value)).collect(),
            updates: stream.traits.updates,
            key: stream.traits.key.as_ref().and_then(|key| key.iter().map(place).collect()),
            stream: stream.inputs.remove(0),
        }
    }

    /// The only input of `rel`, with what that reads and hands on.
    fn input(&mut self, rel: &Rel, needed: &ColumnSet) -> Result<Stream> {
        let input = &rel.inputs[0];
        self.lower(input, &(&(needed | &rel.op.reads()) & &input.outputs()))
    }

    fn add(&mut self, node: Node) -> String {
        let name = format!("{}-{}", self.owner, node.kind());
        self.graph.add(&name, node)
    }

    /// An operator that keeps state for as long as the script's time to live, if it has one.
    fn add_expiring(&mut self, mut node: Node) -> String {
        self.options.ttl.iter().for_each(|&ttl| node.set("ttl", ttl));
        self.add(node)
    }

    /// The same for one that gathers its changes in mini-batches.
    fn add_updating(&mut self, mut node: Node) -> String {
        self.options.max_latency.iter().for_each(|&most| node.set("max_latency", most));
        self.add_expiring(node)
    }

    /// `stream` as records that have these columns and nothing else.
    fn written(&mut self, stream: Stream, columns: &ColumnSet, span: Span) -> Stream {
        let mut record = Record::new(stream, self.columns);
        record.keep(columns);
        record.write_exactly(self, span)
    }

    fn scan(&mut self, source: &Source, ids: &[ColumnId]) -> Result<Stream> {
        let Scan { stream, columns, time, updates, key, is_bounded } =
            source.scan(self.graph, self.options, std::mem::take(&mut self.reads_versions))?;
        let updates = updates || self.changelogs.contains(&stream);
        let key = (!key.is_empty()).then(|| key.iter().map(|&place| ids[place]).collect());
        let is_undeclared = time.is_none() && matches!(source, Source::Stream(_));
        let mut traits = Traits { updates, key, is_bounded, is_undeclared, ..Traits::default() };
        for (place, (&id, (_, value))) in ids.iter().zip(&columns).enumerate() {
            if Some(place) == time {
                traits.times.insert(id, Time::Event { lag: 0 });
                traits.stamp.insert(id);
            }
            traits.note_value(id, value);
        }
        let values = ids.iter().copied().zip(columns.into_iter().map(|(_, value)| value)).collect();
        Ok(Stream { inputs: vec![stream], values, fields: None, traits })
    }

    fn extend(&mut self, input: &Rel, values: &[(ColumnId, Expr)], needed: &ColumnSet) -> Result<Stream> {
        let mut needed = needed.clone();
        for (id, value) in values.iter().rev() {
            if needed.contains(id) {
                needed.extend(columns_in([value]));
            }
        }
        let mut stream = self.lower(input, &(&needed & &input.outputs()))?;
        for (id, value) in values.iter().filter(|(id, _)| needed.contains(id)) {
            stream.traits.note_value(*id, value);
            let is_fixed = value.is_deterministic() || stream.traits.times.contains_key(id);
            let value = stream.value_of(value);
            let is_long = parts(&value) > MOST_INLINED;
            stream.values.insert(*id, value);
            if !is_fixed || is_long {
                let known = stream.values.keys().copied().collect();
                stream = self.written(stream, &known, input.span);
            }
        }
        Ok(stream)
    }

    fn filter(&mut self, mut stream: Stream, conditions: &[Expr], span: Span) -> Result<Stream> {
        if !conditions.is_empty() {
            let condition = stream.value_of(&all(conditions.to_vec()).at(span)?);
            stream.inputs = vec![self.add(stream.reader("filter", span).with("where", condition))];
        }
        Ok(stream)
    }

    /// `list` is over the fields of `stream`.
    fn unnest(
        &mut self,
        mut stream: Stream,
        list: Expr,
        into: ColumnId,
        needed: &ColumnSet,
        span: Span,
    ) -> Stream {
        stream.values.retain(|id, _| needed.contains(id));
        let mut record = Record::new(stream, self.columns);
        record.keep(needed);
        // The element takes the list's place, so that no copy of a record has the whole list.
        let field = record.own_field(self.columns.name(into), list.clone());
        let mut stream = record.write_exactly(self, span);
        let node =
            stream.reader("unnest", span).with("of", Expr::field(&field, list.ty)).with("into", &*field);
        stream.inputs = vec![self.add(node)];
        stream.values.insert(into, Expr::field(&field, self.columns.ty(into).clone()));
        stream.traits.key = None;
        stream
    }

    fn union(
        &mut self,
        rel: &Rel,
        columns: &[ColumnId],
        sources: &[Vec<ColumnId>],
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let mut whole: Option<Stream> = None;
        for (input, source) in rel.inputs.iter().zip(sources) {
            let pairs = || columns.iter().copied().zip(source.iter().copied());
            let own = pairs().filter(|(id, _)| needed.contains(id)).map(|(_, own)| own).collect();
            let mut stream = self.lower(input, &own)?;
            let values = pairs().filter_map(|(id, own)| Some((id, stream.values.get(&own)?.clone())));
            stream.values = values.collect();
            stream.traits = stream.traits.renamed(&Vec::from_iter(pairs()));
            let mut record = Record::new(stream, self.columns);
            record.keep_apart(needed);
            let stream = record.write_exactly(self, rel.span);
            whole = Some(match whole {
                Some(mut whole) => {
                    whole.inputs.extend(stream.inputs);
                    Stream { traits: whole.traits.union(&stream.traits), ..whole }
                }
                None => stream,
            });
        }
        Ok(whole.expect("a union has inputs"))
    }
}

/// How many calls and fields it has.
fn parts(expr: &Expr) -> usize {
    let mut count = 0;
    expr.walk(&mut |part| count += usize::from(!matches!(part.kind, Kind::Literal(_))));
    count
}

impl Stream {
    /// An operator that reads it.
    fn reader(&self, kind: &str, span: Span) -> Node {
        Node::new(Role::Operator, kind, span).with("input", self.inputs.clone())
    }
}
