//! Aggregates with an `OVER` clause.

use wasmill_core::time::Millis;

use super::Lowering;
use super::aggregate::Calls;
use super::record::Record;
use super::stream::{Stream, Time};
use crate::error::{At, Error, Result};
use crate::graph::Setting;
use crate::plan::{ColumnSet, Frame, Op, Over, Rel};

impl Lowering<'_> {
    pub(super) fn over(&mut self, rel: &Rel, over: &Over, needed: &ColumnSet) -> Result<Stream> {
        let mut over = over.clone();
        over.calls.retain(|(id, _)| needed.contains(id));
        let input = &rel.inputs[0];
        let stream = self.lower(input, &(&(needed | &Op::Over(over.clone()).reads()) & &input.outputs()))?;
        if over.calls.is_empty() { Ok(stream) } else { self.over_stream(stream, rel, &over, needed) }
    }

    pub(super) fn over_stream(
        &mut self,
        input: Stream,
        rel: &Rel,
        over: &Over,
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let span = rel.span;
        if input.traits.updates {
            return Err(Error::unsupported(span, "an `OVER` aggregate of rows that update"));
        }
        if !self.columns.ty(over.time).is_timestamp() {
            let what = "an `OVER` in an order other than time, but for a top-N by `ROW_NUMBER`,";
            return Err(Error::unsupported(span, what));
        }
        let mut record = Record::new(input, self.columns);
        record.keep(needed);
        let key = record.keys(&over.partition).at(span)?;
        let time = record.stamp(over.time).at(span)?;
        let layout = Setting::Fixed(record.layout());
        let Calls { aggregate, lag, arguments, results, functions } =
            Calls::new(&over.calls, &mut record, self.columns);
        let mut stream = record.write_exactly(self, span);
        let mut node = stream
            .reader("over", span)
            .with("columns", layout)
            .with("arguments", Setting::Meanings(arguments));
        node.load(&functions);
        if !key.is_empty() {
            node.set("key", key);
        }
        if time == Time::Processing {
            node.set("clock", "processing");
        }
        match over.frame {
            Frame::Rows(rows) => node.set("rows", rows.map_or("unbounded".into(), Setting::from)),
            Frame::Range(range) => {
                node.set("range", range.map_or("unbounded".into(), |it| Setting::from(Millis(it))))
            }
        }
        for (key, calls) in
            [("aggregate", aggregate), ("lag", lag)].into_iter().filter(|(_, calls)| !calls.is_empty())
        {
            node.set(key, Setting::Table(calls));
        }
        let name = if matches!(over.frame, Frame::Range(Some(_))) {
            self.add(node)
        } else {
            self.add_expiring(node)
        };
        stream.values.extend(results);
        Ok(Stream { inputs: vec![name], fields: None, ..stream })
    }
}
