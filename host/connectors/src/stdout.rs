//! The `stdout` sink. It never waits for a checkpoint, so rows may repeat after a restart.

use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use wasmill_core::batch::{BadRecord, Batch};
use wasmill_core::error::ErrorClass;
use wasmill_core::manifest::Table;
use wasmill_core::plan::{Retractions, Shape};
use wasmill_core::sink::{Barrier, Prepared, Sink, SinkFactory};
use wasmill_formats::write::JsonLines;

const BUFFER_BYTES: usize = 64 << 10;

/// Reads a `stdout` sink's table.
pub fn define(table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
    let raw = table.choice("format", &[("jsonl", false), ("raw", true)]).unwrap_or(false);
    shape.retractions = if raw { Retractions::Refuses } else { Retractions::Passes };
    Some(Box::new(Stdout { raw }))
}

struct Stdout {
    raw: bool,
}

impl SinkFactory for Stdout {
    fn open(&self, _: &str, _: usize) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Writer { json: (!self.raw).then(JsonLines::default), lines: Vec::new() }))
    }

    fn is_transactional(&self) -> bool {
        false
    }
}

struct Writer {
    json: Option<JsonLines>,
    lines: Vec<u8>,
}

impl Sink for Writer {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        for row in batch.rows() {
            let written = match &mut self.json {
                Some(json) => json.write(row, &mut self.lines).map_err(|cause| {
                    format!("{cause}; to print records that are not JSON, set `format = \"raw\"`")
                }),
                None if row.value.contains(&b'\n') => Err("the record has a line break in it".to_owned()),
                None => {
                    self.lines.extend(row.value.iter().chain(b"\n"));
                    Ok(())
                }
            };
            if let Err(cause) = written {
                bad.push(BadRecord { raw: row.value.to_vec(), origin: row.header.origin, cause });
            }
        }
        if self.lines.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let _hidden = wasmill_core::log::hide_progress();
        // Whole lines are written under the lock, so writers do not cut into each other's.
        let mut out = std::io::stdout().lock();
        let written = out.write_all(&self.lines).and_then(|()| out.flush());
        self.lines.clear();
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ErrorClass::OutputClosed.mark(error)),
            other => other.context("cannot write to standard output"),
        }
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        self.flush().map(|()| Prepared::default())
    }
}
