//! The `webhook` sink, which posts records to a URL under idempotency keys.

mod answer;
mod endpoint;

use std::sync::Arc;

use self::endpoint::Endpoint;
use super::Failure;
use super::staged::{self, Chunk, Connection, LogName, Target};
use crate::batch::Row;
use crate::format::write::JsonLines;
use crate::log::grouped;
use crate::manifest::{Bytes, Positive, Table};
use crate::plan::Shape;
use crate::sink::SinkFactory;

#[derive(Clone)]
struct Webhook {
    endpoint: Arc<Endpoint>,
    /// The most records in a request, which is then an array. Left out, a request is one record.
    batch_size: Option<usize>,
    max_record_bytes: usize,
}

/// Reads a `webhook` sink's table.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
    let (endpoint, settings) = (Endpoint::from_manifest(table), staged::Settings::from_manifest(table));
    let batch_size = table.optional("batch_size").map(|Positive::<usize>(size)| size.min(1 << 20));
    let max_record_bytes = table.optional("max_record").map_or(usize::MAX, |Positive(Bytes(size))| size);
    let webhook = Webhook { endpoint: Arc::new(endpoint?), batch_size, max_record_bytes };
    shape.summary = webhook.describe();
    Some(staged::sink(webhook, settings))
}

impl Target for Webhook {
    fn describe(&self) -> String {
        self.endpoint.describe()
    }

    fn encode(&self, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        JsonLines::default().write(row, out)?;
        out.pop();
        match out.len() - start {
            size if size > self.max_record_bytes => {
                Err(format!("it has {} bytes, which is more than `max_record`", grouped(size as u64)))
            }
            _ => Ok(()),
        }
    }

    fn connect(&self, _: Option<&LogName>) -> Result<Box<dyn Connection>, Failure> {
        self.endpoint.reach()?;
        Ok(Box::new(self.clone()))
    }

    fn keeps_markers(&self) -> bool {
        false
    }

    fn chunk_records(&self) -> usize {
        self.batch_size.unwrap_or(1)
    }
}

impl Connection for Webhook {
    fn send(&mut self, chunk: &Chunk<'_>) -> Result<(), Failure> {
        if chunk.records.is_empty() {
            return Ok(());
        }
        let records = chunk.records.join(&b',');
        let body = if self.batch_size.is_some() { [b"[", &records[..], b"]"].concat() } else { records };
        self.endpoint.post(body, chunk.id)
    }
}
