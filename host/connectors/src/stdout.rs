//! The `stdout` sink. It never waits for a checkpoint, so rows may repeat after a restart.

use std::io::{ErrorKind, Write};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use wasmill_core::batch::{BadRecord, Batch};
use wasmill_core::error::ErrorClass;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::metrics::{BacklogPart, NodeMetrics};
use wasmill_core::plan::{Shape, Upstream};
use wasmill_core::registry::Define;
use wasmill_core::sink::{Barrier, Prepared, Sink, SinkContext, SinkFactory};
use wasmill_formats::write::{self, Encoder, FileEncoder, FormatSettings};
use wasmill_formats::{Content, STREAMS};

pub(crate) const BUFFER_BYTES: usize = 64 << 10;

/// Prints each record at once.
#[derive(Setting)]
pub struct Settings(#[setting(flatten)] FormatSettings<STREAMS>);

impl Define for Settings {
    type Factory = dyn SinkFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn SinkFactory>> {
        Some(Box::new(Stdout {
            settings: self.0.define(table, shape),
            table: OnceLock::new(),
            metrics: OnceLock::new(),
        }))
    }
}

struct Stdout {
    settings: write::Settings,
    /// The rows of all writers go under one header.
    table: OnceLock<Arc<Mutex<Buffer>>>,
    metrics: OnceLock<Arc<NodeMetrics>>,
}

impl SinkFactory for Stdout {
    fn expect(&self, upstream: &Upstream) {
        self.settings.expect(upstream);
    }

    fn attach(&self, cx: SinkContext) {
        self.metrics.get_or_init(|| cx.metrics);
    }

    fn open(&self, _: &str, _: usize) -> Result<Box<dyn Sink>> {
        let content = self.settings.format.content;
        let new = || {
            Arc::new(Mutex::new(Buffer {
                encoder: self.settings.encoder(None),
                file: None,
                lines: Vec::new(),
                backlog: self.metrics.get().map(|metrics| metrics.backlog.join()).unwrap_or_default(),
            }))
        };
        let buffer = if matches!(content, Content::Cells | Content::Binary(_)) {
            self.table.get_or_init(new).clone()
        } else {
            new()
        };
        Ok(Box::new(Writer { buffer, is_json: content == Content::Json }))
    }

    fn is_transactional(&self) -> bool {
        false
    }
}

struct Buffer {
    encoder: Box<dyn Encoder>,
    /// What has printed the last header, and the version of the columns that it has.
    file: Option<(Box<dyn FileEncoder>, usize)>,
    lines: Vec<u8>,
    /// Counts the rows in `lines`.
    backlog: BacklogPart,
}

struct Writer {
    buffer: Arc<Mutex<Buffer>>,
    is_json: bool,
}

impl Sink for Writer {
    fn write(&mut self, batch: &Batch, bad: &mut Vec<BadRecord>) -> Result<()> {
        let mut buffer = self.buffer.lock();
        let Buffer { encoder, lines, backlog, .. } = &mut *buffer;
        let advice =
            if self.is_json { "; to print records that are not JSON, set `format = \"raw\"`" } else { "" };
        let refused = bad.len();
        for row in batch.rows() {
            if let Err(cause) = encoder.stage(row, lines) {
                bad.push(BadRecord {
                    raw: row.value.to_vec(),
                    origin: row.header.origin,
                    cause: cause + advice,
                });
            }
        }
        backlog.lock().records += (batch.len() - (bad.len() - refused)) as u64;
        if lines.len() >= BUFFER_BYTES { buffer.print() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.buffer.lock().print()
    }

    fn prepare(&mut self, _: Barrier) -> Result<Prepared> {
        self.flush().map(|()| Prepared::default())
    }
}

impl Buffer {
    fn print(&mut self) -> Result<()> {
        if self.lines.is_empty() {
            return Ok(());
        }
        let (file, _) = match &mut self.file {
            Some(file) if file.1 == self.encoder.version() => file,
            outdated => outdated.insert((self.encoder.start_file()?, self.encoder.version())),
        };
        file.encode(&mut self.lines)?;
        write_lines(std::io::stdout(), &mut self.lines)?;
        self.backlog.lock().records = 0;
        Ok(())
    }
}

/// Empties `lines` into standard output or error. One call holds the lock, so writers do not cut into each other's.
pub(crate) fn write_lines(mut out: impl Write, lines: &mut Vec<u8>) -> Result<()> {
    let _hidden = wasmill_core::log::hide_progress();
    let written = out.write_all(lines).and_then(|()| out.flush());
    lines.clear();
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ErrorClass::OutputClosed.mark(error)),
        other => other.context("cannot write to standard output"),
    }
}
