//! Makes records of a change event: the row that it withdraws, with the mark of a retraction, and the row that it adds.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use wasmill_core::json::{Quirks, Scanner, members, null_non_finite, write_name};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::manifest::{Named, Setting};
use wasmill_core::message::excerpt;
use wasmill_core::plan::{Deletes, GraphContext};
use wasmill_core::retraction::{FIELD, TOMBSTONE};

use super::encoding::{self, Basis, Decimals, Encoding};
use crate::read::cursor::Cursor;
use crate::read::{Decoder, Emit, Layout, Message, Sample, oversized};
use crate::write::schema::{Fields, Misfit, try_members};

/// The members of an event, then the same in the envelope that has its schema, and then those of that envelope.
const PATHS: [&str; 12] = [
    "op",
    "before",
    "after",
    "ts_ms",
    "source",
    "payload.op",
    "payload.before",
    "payload.after",
    "payload.ts_ms",
    "payload.source",
    "payload",
    "schema",
];
/// What stands for a large value that PostgreSQL left out of an update, as text and as bytes.
const UNAVAILABLE: [&[u8]; 2] =
    [b"\"__debezium_unavailable_value\"", b"\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\""];

/// How a source reads Debezium's events.
#[derive(Debug, Default, Setting)]
pub struct Settings {
    /// For events with no schema: the database's types of the columns whose values are encoded.
    types: Named<Encoding>,
    /// The connector's `decimal.handling.mode`. It is needed only for text that could be either.
    decimals: Option<Decimals>,
    /// The columns of the table's key. An update then replaces its row with no retraction, for a `normalize` to apply.
    primary_key: Vec<String>,
    /// The field that gets an event's `op`, `ts_ms` and `source`.
    event: Option<String>,
    #[setting(skip)]
    pub(crate) graph_context: OnceLock<Arc<OnceLock<GraphContext>>>,
}

/// The members of an event that are there and not null.
#[derive(Clone, Copy)]
struct Event<'a> {
    op: Option<&'a [u8]>,
    before: Option<&'a [u8]>,
    after: Option<&'a [u8]>,
    ts_ms: Option<&'a [u8]>,
    source: Option<&'a [u8]>,
}

/// What a record does.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Insert,
    Retraction,
    /// It deletes its key, and may lack the rest of its row.
    Tombstone,
}

/// The row that an event withdraws, and the one that it adds.
type Changes<'a> = [Option<(Change, &'a [u8])>; 2];

pub struct Reader {
    scanner: Scanner,
    /// The schema of the last event that had one, and its encodings.
    schema: (Vec<u8>, Fields<Encoding>),
    /// The records of the event in hand.
    records: [Vec<u8>; 2],
}

impl Default for Reader {
    fn default() -> Self {
        Self { scanner: Scanner::new(&PATHS), schema: Default::default(), records: Default::default() }
    }
}

fn member<'a>(object: &'a [u8], wanted: &str) -> Option<&'a [u8]> {
    let mut found = None;
    _ = members(object, |name, value| found = if name == wanted { Some(value) } else { found });
    found
}

impl Settings {
    fn changes<'a>(&self, event: Event<'a>) -> Result<Changes<'a>, String> {
        let graph_context = self.graph_context.get().and_then(|shared| shared.get());
        let GraphContext { all_delete, some_delete, .. } = graph_context.copied().unwrap_or_default();
        let has_key = !self.primary_key.is_empty();
        if has_key && some_delete != Deletes::ByKey {
            return Err("with `debezium.primary_key`, the source must feed a `normalize`".to_owned());
        }
        let is_by_key = has_key || all_delete == Deletes::ByKey;
        let row = |name: &str, row: Option<&'a [u8]>| {
            row.filter(|row| row.starts_with(b"{")).ok_or_else(|| format!("the event has no row in `{name}`"))
        };
        let after = || row("after", event.after).map(|after| Some((Change::Insert, after)));
        let keeps_key =
            |before, after| self.primary_key.iter().all(|it| member(before, it) == member(after, it));
        Ok(match (event.op.unwrap_or_default(), event.before) {
            (b"\"c\"" | b"\"r\"", _) => [None, after()?],
            (b"\"u\"", before) if has_key => {
                let new = row("after", event.after)?;
                let moved = before.filter(|before| !keeps_key(before, new));
                [moved.map(|before| (Change::Tombstone, before)), after()?]
            }
            // A filter on the way may drop the new row, and the old one must go all the same.
            (b"\"u\"", None) if is_by_key => {
                [Some((Change::Tombstone, row("after", event.after)?)), after()?]
            }
            (b"\"u\"" | b"\"d\"", None) if !is_by_key => {
                return Err("the event has no `before`, so its old row cannot be withdrawn. Give the table \
                            `REPLICA IDENTITY FULL`, or have a `normalize` keep its rows, as a PRIMARY KEY does in SQL"
                    .to_owned());
            }
            (b"\"u\"", before) => [Some((Change::Retraction, row("before", before)?)), after()?],
            (b"\"d\"", before) if is_by_key => [Some((Change::Tombstone, row("before", before)?)), None],
            (b"\"d\"", before) => [Some((Change::Retraction, row("before", before)?)), None],
            // A message in the database's log changes no row.
            (b"\"m\"", _) => [None, None],
            (b"\"t\"", _) => {
                return Err("the table was truncated, and the event does not say which rows it had".into());
            }
            (b"", _) => return Err("it has no `op`, so it is no change event; check `format`".to_owned()),
            (other, _) => return Err(format!("its `op` is {}, which is unknown", excerpt(other))),
        })
    }

    /// Appends the record of `row`. `known` are the encodings in the event's schema, if it has one.
    fn write(
        &self,
        (change, row): (Change, &[u8]),
        event: Event<'_>,
        known: Option<&Fields<Encoding>>,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        out.push(b'{');
        let marks: &[&str] = match change {
            Change::Insert => &[],
            Change::Retraction => &[FIELD],
            Change::Tombstone => &[FIELD, TOMBSTONE],
        };
        for mark in marks {
            write_name(mark, out);
            out.extend_from_slice(b"true");
        }
        let old_row = LazyCell::new(|| {
            let mut old_row = HashMap::new();
            _ = members(event.before.unwrap_or(b"{}"), |name, value| _ = old_row.insert(name, value));
            old_row
        });
        try_members(row, |name, mut value| {
            if self.event.as_deref() == Some(name) {
                return Ok(());
            } else if change == Change::Insert && UNAVAILABLE.contains(&value) {
                let old = old_row.get(name).copied();
                let problem = "was left out as unchanged; give the table `REPLICA IDENTITY FULL`";
                value = (old.filter(|old| *old != b"null" && !UNAVAILABLE.contains(old)))
                    .ok_or_else(|| Misfit::new(problem.to_owned()))?;
            }
            write_name(name, out);
            let declared = || self.types.0.iter().find(|(column, _)| column == name)?.1;
            match (known.and_then(|known| known.get(name)), declared()) {
                (Some(encoding), _) => return encoding.write(value, Basis::SCHEMA, out),
                (None, Some(encoding)) => {
                    // A decimal that the schema does not know as one is not in Base64.
                    let decimals = known.map(|_| Decimals::String).or(self.decimals);
                    return encoding.write(value, Basis { is_certain: false, decimals }, out);
                }
                _ => out.extend_from_slice(value),
            }
            Ok(())
        })?;
        if let Some(field) = &self.event {
            write_name(field, out);
            out.push(b'{');
            for (name, value) in [("op", event.op), ("ts_ms", event.ts_ms), ("source", event.source)] {
                write_name(name, out);
                out.extend_from_slice(value.unwrap_or(b"null"));
            }
            out.push(b'}');
        }
        out.push(b'}');
        Ok(())
    }
}

impl Reader {
    /// Hands `emit` all the records of an event, or none.
    fn read(&mut self, settings: &Settings, text: &[u8], emit: Emit<'_>) -> Result<(), String> {
        let spare = &mut Vec::new();
        let text = if Quirks::of(text).non_finite { null_non_finite(text, spare) } else { text };
        let found = self.scanner.scan(text).map_err(|error| error.to_string())?;
        let get = |at: usize| found[at].of(text).filter(|value| *value != b"null");
        let (payload, schema) = (found[10].of(text).filter(|_| get(0).is_none()), get(11));
        // A tombstone only lets Kafka forget a key. The delete before it has done the work.
        if payload.unwrap_or(text.trim_ascii()) == b"null" {
            return Ok(());
        }
        let [op, before, after, ts_ms, source] =
            std::array::from_fn(|at| get(if payload.is_some() { at + 5 } else { at }));
        let event = Event { op, before, after, ts_ms, source };
        let schema = schema.filter(|_| payload.is_some());
        if let Some(schema) = schema.filter(|schema| *schema != self.schema.0) {
            self.schema = (schema.to_vec(), encoding::of_schema(schema)?);
        }
        let known = schema.map(|_| &self.schema.1);
        let mut encodings = self.schema.1.values().chain(settings.types.0.iter().flat_map(|(_, it)| it));
        let may_be_deeper = settings.event.is_some() || encodings.any(|it| *it == Encoding::Json);
        for (change, record) in settings.changes(event)?.into_iter().zip(&mut self.records) {
            record.clear();
            let Some(change) = change else { continue };
            settings.write(change, event, known, record).map_err(|misfit| misfit.to_string())?;
            if record.len() > MAX_RECORD_BYTES {
                return Err(oversized());
            } else if may_be_deeper {
                members(record, |_, _| {}).map_err(|error| error.to_string())?;
            }
        }
        self.records.iter().filter(|record| !record.is_empty()).try_for_each(|record| emit(record))
    }
}

impl Decoder for Reader {
    fn detect(&self, sample: &Sample<'_>) -> Result<Option<Layout>> {
        Ok((sample.is_whole || sample.text.contains(&b'\n')).then_some(Layout::Debezium))
    }

    fn decode_stream(&mut self, _: &mut Layout, cursor: &mut Cursor<'_>) -> Result<()> {
        while let Some(line) = cursor.next_line() {
            let read = self.read(&cursor.settings.debezium, line.text, &mut |record| {
                cursor.emit(record, line.text, line.origin);
                Ok(())
            });
            read.unwrap_or_else(|cause| cursor.refuse(line.text, line.origin, cause));
        }
        Ok(())
    }

    fn decode_message(&mut self, message: Message<'_>, emit: Emit<'_>) -> Result<(), String> {
        // Some producers send a tombstone as an empty value.
        if message.bytes.is_empty() {
            Ok(())
        } else {
            self.read(&message.settings.debezium, message.bytes, emit)
        }
    }
}
