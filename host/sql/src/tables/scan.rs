//! Adds the nodes that read a table.

use itertools::Itertools;
use wasmill_core::retraction::TOMBSTONE;
use wasmill_core::time::Millis;

use super::connectors::{Changes, Found, Source};
use super::{Origin, Scan, Table};
use crate::error::{At, Error, Result};
use crate::graph::{self, Graph, Node};
use crate::scalar::{ColumnId, Expr, Kind, Type};
use crate::script::{Options, parse_duration};

/// The options that give `time.start`, `time.end` and `time.partial_windows`.
pub(super) const RANGE_OPTIONS: [&str; 3] =
    ["scan.event-time.start", "scan.event-time.end", "scan.event-time.partial-windows"];

impl Table {
    /// Adds the source, and what must follow it. Versions for a temporal join have a `normalize` of their own, since
    /// its retractions then have other times.
    pub fn scan(&self, graph: &mut Graph, options: &Options, as_versions: bool) -> Result<Scan> {
        let connector = self.connector()?;
        let read = connector.read.ok_or_else(|| self.cannot("be scanned", connector))?;
        let Source { mut node, found, changes, is_bounded, is_lenient } = read(self)?;
        let mut columns = self.values(&found)?;

        // The source reads a time that is a field as it stands. Any other needs a map.
        let mut computed_time = None;
        let has_tombstones = matches!(changes, Changes::Upserts(_));
        let range = RANGE_OPTIONS.iter().find_map(|key| self.properties.get(key));
        if let Some(option) = range.filter(|_| has_tombstones) {
            return Err(option.mistake(
                "a range would leave out deletions, which have no time; filter the rows with WHERE",
            ));
        }
        if let Some((at, delay)) = self.watermark {
            let column = &self.columns[at];
            let field =
                found.get(&column.name).filter(|_| !has_tombstones || column.metadata_key().is_some());
            match field.and_then(|field| field.path.as_ref()) {
                Some(path) => {
                    self.set_time(&mut node, path, delay, options)?;
                    if matches!(column.ty, Type::TimestampLtz(_)) {
                        node.set("time.timezone", &*options.zone_name);
                    }
                }
                None => computed_time = Some((at, delay)),
            }
        } else if let Some(option) = range {
            return Err(option.mistake("the table has no event time; give it a WATERMARK"));
        }
        let mut stream = graph.add(&self.name.value, node);
        if is_lenient && !graph.lenient.contains(&stream) {
            graph.lenient.push(stream.clone());
        }
        if let Some((at, delay)) = computed_time {
            const FIELD: &str = "_rowtime";
            let time = std::mem::replace(&mut columns[at].1, Expr::field(FIELD, self.columns[at].ty.clone()));
            let time = if has_tombstones { unless_tombstone(time).at(self.name.span)? } else { time };
            let fields = graph::table([(FIELD, time.into())]);
            let mut map = Node::operator("map", &stream, self.name.span).with("fields", fields);
            self.set_time(&mut map, FIELD, delay, options)?;
            if range.is_some() && matches!(self.columns[at].ty, Type::TimestampLtz(_)) {
                map.set("time.timezone", &*options.zone_name);
            }
            stream = graph.add(&self.helper("time"), map);
        }
        if let Changes::Upserts(key) = &changes {
            let normalize = Node::operator("normalize", &stream, self.name.span).with("key", key.clone());
            stream = graph.add(&self.helper(if as_versions { "versions" } else { "normalize" }), normalize);
        }
        let (time, updates) = (self.watermark.map(|(at, _)| at), changes != Changes::Inserts);
        Ok(Scan { stream, columns, time, updates, key: self.key.clone(), is_bounded })
    }

    fn set_time(&self, node: &mut Node, field: &str, delay: Millis, options: &Options) -> Result<()> {
        node.set("time.field", field);
        node.set("time.max_delay", delay);
        let idle_timeout = self.properties.parse("scan.watermark.idle-timeout", parse_duration)?;
        if let Some(timeout) = idle_timeout.or(options.idle_timeout).filter(|timeout| timeout.0 > 0) {
            node.set("time.idle_timeout", timeout);
        }
        let [start, end, partial_windows] = RANGE_OPTIONS;
        for (option, key) in [(start, "time.start"), (end, "time.end")] {
            self.properties.get(option).into_iter().for_each(|bound| node.set(key, bound));
        }
        if self.properties.flag(partial_windows)? {
            node.set("time.partial_windows", true);
        }
        Ok(())
    }

    /// Whether a join with `FOR SYSTEM_TIME AS OF` asks it for each key.
    pub fn is_lookup(&self) -> bool {
        let connector = self.properties.get("connector");
        connector.is_some_and(|connector| matches!(&*connector.value, "jdbc" | "http")) && !self.listens()
    }

    /// Whether such a join must still compare the keys of what it finds.
    pub fn may_ignore_keys(&self) -> bool {
        self.connector().is_ok_and(|connector| connector.may_ignore_keys)
    }

    /// Adds the operator `name`, which puts the row that matches each record of `input` in its field `into`. Each of
    /// the `keys` is a column, and the field that it must equal.
    pub fn lookup(
        &self,
        graph: &mut Graph,
        name: &str,
        input: &str,
        keys: &[(usize, String)],
        into: &str,
        is_inner: bool,
    ) -> Result<Scan> {
        let connector = self.connector()?;
        let look_up = connector.look_up.ok_or_else(|| self.cannot("be looked up", connector))?;
        let mut node = Node::operator("lookup", input, self.name.span)
            .with("into", into)
            .with("on_miss", if is_inner { "drop" } else { "null" });
        let columns = self.values(&look_up(self, &mut node, keys, into)?)?;
        let stream = graph.add(name, node);
        Ok(Scan { stream, columns, time: None, updates: false, key: self.key.clone(), is_bounded: true })
    }

    /// The value of each column, given those that the connector has `found`.
    fn values(&self, found: &Found) -> Result<Vec<(String, Expr)>> {
        let value = |at: usize| found.get(&self.columns[at].name).map(|field| field.value.clone());
        let columns = self.columns.iter().enumerate().map(|(at, column)| {
            let value = match &column.origin {
                Origin::Computed(expr) => Some(expr.replace(&mut |part| match part.kind {
                    Kind::Column(ColumnId(id)) => value(id as usize),
                    _ => None,
                })),
                _ => value(at),
            };
            let value =
                value.ok_or_else(|| Error::new(column.span, "no format of the table holds this column"));
            Ok((column.name.clone(), value?))
        });
        columns.try_collect()
    }
}

/// A tombstone has no value to take its time from, so it gets one that leaves the watermark alone.
fn unless_tombstone(time: Expr) -> Result<Expr, String> {
    let epoch = Expr::text("1970-01-01 00:00:00").cast(&time.ty)?;
    Expr::call("CASE", vec![Expr::field(TOMBSTONE, Type::Boolean), epoch, time])
}
