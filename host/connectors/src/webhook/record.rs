//! The form in which a record is staged.
//!
//! It is the record's JSON, on one line. Unless that is what is sent, a newline and [`DELETE`] follow, or a newline,
//! [`BODY`] and the body. The URL may hold a secret, so it is never staged, and is made from the record again.

use std::sync::{Arc, Once};

use wasmill_core::batch::{Row, RowKind};
use wasmill_core::json::{Scanner, write_canonical};
use wasmill_core::message::grouped;
use wasmill_core::retraction::write_marked;
use wasmill_core::warn;
use wasmill_formats::JsonLines;
use xxhash_rust::xxh3::xxh3_64;

use super::request::{Action, Record};
use super::target::Target;

const DELETE: u8 = b'D';
const BODY: u8 = b'B';

/// Writes rows as they are staged.
pub struct Encoder {
    json: JsonLines,
    target: Arc<Target>,
}

impl Encoder {
    pub fn new(target: Arc<Target>) -> Self {
        Self { json: JsonLines::default(), target }
    }

    /// Appends `row`, or says why it is bad.
    pub fn encode(&mut self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        self.target.values_of(row)?;
        let is_retraction = row.header.kind == RowKind::Retract;
        let mut start = out.len();
        self.json.write(row, out)?;
        match &self.target.body {
            _ if is_retraction && self.target.deletes_retractions => {
                out.push(DELETE);
                return Ok(());
            }
            Some(body) => {
                out.push(BODY);
                start = out.len();
                body.write(row, out)?;
                if is_retraction {
                    let unmarked = out.split_off(start);
                    write_marked(&unmarked, out)
                        .map_err(|_| "`body` must give an object to mark a retraction")?;
                }
            }
            None => _ = out.pop(),
        }
        match out.len() - start {
            size if size > self.target.max_record_bytes => {
                Err(format!("it has {} bytes, which is more than `max_record`", grouped(size as u64)))
            }
            _ => Ok(()),
        }
    }
}

/// The fields whose values keep their order. With no fields, all records keep theirs.
pub struct Order {
    paths: Vec<String>,
    warned: Once,
}

impl Order {
    pub fn new(paths: Vec<String>) -> Arc<Self> {
        Arc::new(Self { paths, warned: Once::new() })
    }
}

/// Reads what an [`Encoder`] wrote, and finds each record's URL and keys.
pub struct Decoder {
    sink: String,
    target: Arc<Target>,
    url_fields: Scanner,
    order: Option<(Arc<Order>, Scanner)>,
    canonical: Vec<u8>,
}

impl Decoder {
    pub fn new(sink: &str, target: Arc<Target>, order: Option<&Arc<Order>>) -> Self {
        let order = order.map(|order| (order.clone(), Scanner::new(&order.paths)));
        let url_fields = Scanner::new(target.endpoint.url.paths());
        Self { sink: sink.to_owned(), target, url_fields, order, canonical: Vec::new() }
    }

    /// The record that `staged` holds.
    pub fn decode(&mut self, staged: &[u8]) -> Record {
        let (json, rest) = staged.split_at(memchr::memchr(b'\n', staged).unwrap_or(staged.len()));
        let action = match rest {
            [_, DELETE] => Action::Delete,
            [_, BODY, body @ ..] => Action::Send(body.to_vec()),
            _ => Action::SendRecord,
        };
        let mut record =
            Record { json: json.to_vec(), action, keys: [self.key(json), None], ..Record::default() };
        let url = &self.target.endpoint.url;
        if url.has_fields() {
            let spans = self.url_fields.scan(json).map_err(|error| error.to_string());
            record.values =
                spans.and_then(|spans| self.target.values(json, spans.iter().map(|it| it.of(json))));
            record.keys[1] = record.values.as_ref().ok().map(|values| xxh3_64(url.fill(values).as_bytes()));
        }
        record
    }

    /// The hash of the fields of the [`Order`]. One that is missing counts as null.
    fn key(&mut self, json: &[u8]) -> Option<u64> {
        let (order, scanner) = self.order.as_mut()?;
        let spans = scanner.scan(json).unwrap_or_default();
        if !spans.is_empty() && spans.iter().all(|span| span.of(json).is_none()) {
            order.warned.call_once(|| {
                warn!("sink `{0}` sends records that lack `{1}` one at a time, to keep their order; set `sinks.{0}.key` \
                     to fields that they have",
                    self.sink,
                    order.paths.join("`, `"));
            });
        }
        self.canonical.clear();
        for span in spans {
            write_canonical(span.of(json).unwrap_or(b"null"), &mut self.canonical);
            self.canonical.push(b',');
        }
        Some(xxh3_64(&self.canonical))
    }
}
