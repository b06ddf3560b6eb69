//! Top-N, deduplication and `ORDER BY`.

use sqlparser::tokenizer::Span;

use super::Lowering;
use super::aggregate::sorts_by_bytes;
use super::record::Record;
use super::stream::{Stream, Time, Traits};
use crate::error::{At, Error, Result};
use crate::graph::{Setting, table};
use crate::plan::{Call, ColumnSet, Frame, Function, Order, Over, Rank, Rel};
use crate::scalar::{Expr, Type};

/// When a `rank` gives its rows.
#[derive(Clone, Copy, PartialEq)]
enum Emit {
    Changes,
    Time,
    End,
}

/// The kind of time that `order` is by, if it is by nothing else.
fn time_of(order: &[Order], traits: &Traits) -> Option<Time> {
    let [only] = order else { return None };
    traits.times.get(&only.column).copied()
}

impl Lowering<'_> {
    pub(super) fn rank(&mut self, rel: &Rel, rank: &Rank, needed: &ColumnSet) -> Result<Stream> {
        let span = rel.span;
        let mut rank = rank.clone();
        let number = rank.number;
        rank.number.take_if(|number| !needed.contains(number));
        let mut input = self.input(rel, needed)?;
        let traits = &input.traits;
        let time = time_of(&rank.order, traits).filter(|_| !traits.updates);
        let is_ascending = time.is_some() && !rank.order[0].is_descending;
        if rank.limit.is_none() && rank.offset == 0 && rank.number.is_none() {
            return Ok(input);
        } else if let Some(window) = traits.window_in(&rank.partition).filter(|_| !traits.updates) {
            let mut record = Record::new(input, self.columns);
            record.stamp_window(window).at(span)?;
            let mut stream = self.ranked(record, &rank, Emit::Time, needed, span)?;
            stream.traits.belong_to(window);
            return Ok(stream);
        } else if let (true, None, Some(number)) = (is_ascending, rank.limit, rank.number) {
            let count = Call { function: Function::Count, argument: None, is_distinct: false, filter: None };
            let Rank { partition, order, .. } = rank;
            let over = Over {
                partition,
                time: order[0].column,
                frame: Frame::Rows(None),
                calls: vec![(number, count)],
            };
            return self.over_stream(input, rel, &over, needed);
        } else if is_ascending && (rank.limit == Some(1) || number.is_none()) {
            // The first rows in time are the first to arrive once they are sorted, and so never change.
            let kept = needed | &rank.partition.iter().copied().collect();
            input = self.in_time_order(input, rel, &rank, &kept)?;
            rank.order.clear();
        }
        let is_final = rank.offset > 0 && rank.limit.is_none() && !rank.order.is_empty();
        if is_final && !input.traits.is_bounded {
            let why = "an `OFFSET` after `ORDER BY` needs a `LIMIT`, since this input has no end";
            return Err(Error::new(span, why));
        }
        let mut record = Record::new(input, self.columns);
        if is_final {
            return self.ranked(record, &rank, Emit::End, needed, span);
        }
        // The latest row of each key is a version, which a temporal join can read.
        let is_version = matches!(time, Some(Time::Event { .. })) && !is_ascending && rank.limit == Some(1);
        if is_version {
            record.stamp(rank.order[0].column).at(span)?;
        }
        let Traits { times, stamp, .. } = record.stream.traits.clone();
        let mut stream = self.ranked(record, &rank, Emit::Changes, needed, span)?;
        if is_version || !stream.traits.updates {
            stream.traits = Traits { times, stamp, ..stream.traits };
        }
        Ok(stream)
    }

    /// With no `order` it only waits for the final rows, if they update and the input ends.
    pub(super) fn sort(&mut self, rel: &Rel, order: &[Order], needed: &ColumnSet) -> Result<Stream> {
        let span = rel.span;
        let input = self.input(rel, needed)?;
        if order.is_empty() && !(input.traits.updates && input.traits.is_bounded) {
            return Ok(input);
        }
        let rank =
            Rank { partition: Vec::new(), order: order.to_vec(), offset: 0, limit: None, number: None };
        let time = time_of(&order[..order.len().min(1)], &input.traits);
        let time = time.filter(|_| !order[0].is_descending && !input.traits.updates);
        if time.is_some() && (order.len() == 1 || time == Some(Time::Processing)) {
            return self.in_time_order(input, rel, &rank, needed);
        } else if time.is_none() && !input.traits.is_bounded {
            let why =
                "input with no end can only be ordered by a time attribute, ascending, or with a `LIMIT`";
            return Err(Error::new(span, why));
        }
        let mut record = Record::new(input, self.columns);
        if time.is_some() {
            record.stamp(order[0].column).at(span)?;
        }
        self.ranked(record, &rank, if time.is_some() { Emit::Time } else { Emit::End }, needed, span)
    }

    /// `input` with each partition of `rank` in the order of its first column, which is a time attribute.
    fn in_time_order(&mut self, input: Stream, rel: &Rel, rank: &Rank, needed: &ColumnSet) -> Result<Stream> {
        let span = rel.span;
        let mut record = Record::new(input, self.columns);
        if record.stamp(rank.order[0].column).at(span)? == Time::Processing {
            return Ok(record.stream);
        }
        record.keep(needed);
        let key = record.keys(&rank.partition).at(span)?;
        let layout = Setting::Fixed(record.layout());
        let stream = record.write_exactly(self, span);
        let mut node = stream.reader("sort", span).with("columns", layout);
        if !key.is_empty() {
            node.set("key", key);
        }
        Ok(Stream { inputs: vec![self.add(node)], ..stream })
    }

    fn ranked(
        &mut self,
        mut record: Record<'_>,
        rank: &Rank,
        emit: Emit,
        needed: &ColumnSet,
        span: Span,
    ) -> Result<Stream> {
        let time = time_of(&rank.order, &record.stream.traits);
        record.keep(needed);
        let key = record.keys(&rank.partition).at(span)?;
        let by_arrival = time == Some(Time::Processing);
        let order = Vec::from_iter(
            rank.order.iter().filter(|_| !by_arrival).map(|order| self.order(order, &mut record)),
        );
        let is_numbered = rank.limit != Some(1);
        let into = rank.number.filter(|_| is_numbered).map(|number| record.claim(self.columns.name(number)));
        let layout = Setting::Fixed(record.layout());
        let mut stream = record.write_exactly(self, span);
        let wants_last = time.is_some() && rank.order[0].is_descending;
        let only_appends =
            emit != Emit::Changes || (order.is_empty() && !wants_last && !stream.traits.updates);
        let mut node = stream.reader("rank", span).with("order", order).with("columns", layout);
        let settings = [
            ("key", (!key.is_empty()).then(|| key.into())),
            ("ties", wants_last.then(|| "last".into())),
            ("offset", (rank.offset > 0).then(|| rank.offset.into())),
            ("limit", rank.limit.map(Setting::from)),
            ("into", into.clone().map(Setting::from)),
            ("emit", (emit != Emit::Changes).then(|| if emit == Emit::Time { "time" } else { "end" }.into())),
        ];
        settings
            .into_iter()
            .for_each(|(key, value)| value.into_iter().for_each(|value| node.set(key, value)));
        stream.inputs = vec![if emit == Emit::Changes { self.add_updating(node) } else { self.add(node) }];
        let mut traits = stream.traits.timeless(!only_appends);
        let place = rank.number.filter(|_| is_numbered);
        traits.key = if is_numbered && place.is_none() {
            stream.traits.key
        } else {
            Some(rank.partition.iter().copied().chain(place).collect())
        };
        if let Some(number) = rank.number {
            let first = Expr::int(1).cast(&Type::BigInt).at(span)?;
            stream.values.insert(number, into.as_ref().map_or(first, |into| Expr::field(into, Type::BigInt)));
        }
        Ok(Stream { fields: stream.fields.filter(|_| into.is_none()), traits, ..stream })
    }

    pub(super) fn order(&self, order: &Order, record: &mut Record<'_>) -> Setting {
        let mut keys = vec![("field", record.column(order.column).into())];
        keys.extend(order.is_descending.then(|| ("descending", true.into())));
        keys.push(("nulls", if order.nulls_first { "first" } else { "last" }.into()));
        keys.extend(sorts_by_bytes(self.columns.ty(order.column)).then(|| ("collate", "binary".into())));
        table(keys)
    }
}
