//! A guest's log lines, and what it prints.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_core::clock::{Clock, SystemClock};
use wasmill_core::message::excerpt;
use wasmill_core::metrics::NodeMetrics;
use wasmill_core::warn;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::imports::wit::log::Level;

/// How much is kept of what one call prints. The end is kept, since that is where a panic is.
const PRINTED_BYTES: usize = 32 << 10;

/// The log that all instances of one operator share.
#[derive(Default)]
pub struct GuestLog {
    name: String,
    lines_per_second: usize,
    clock: SystemClock,
    budget: Mutex<Budget>,
}

#[derive(Default)]
struct Budget {
    second: u64,
    lines: usize,
    has_warned: bool,
}

impl GuestLog {
    pub fn new(name: &str, lines_per_second: usize) -> Self {
        Self { name: name.to_owned(), lines_per_second, ..Self::default() }
    }

    /// Writes a line after the operator's name, or counts it as dropped.
    pub fn write(&self, level: Level, line: &[u8], metrics: &NodeMetrics) {
        if metrics.is_first_pass {
            return;
        }
        let second = self.clock.elapsed().as_secs();
        let name = &self.name;
        let mut budget = self.budget.lock();
        if budget.second != second {
            budget.second = second;
            budget.lines = 0;
        }
        if budget.lines < self.lines_per_second {
            budget.lines += 1;
            let line = excerpt(line);
            return match level {
                Level::Debug => tracing::debug!("[{name}] {line}"),
                Level::Info => tracing::info!("[{name}] {line}"),
                Level::Warn => tracing::warn!("[{name}] {line}"),
                Level::Error => tracing::error!("[{name}] {line}"),
            };
        }
        metrics.counter("log_lines_dropped").add(1);
        if self.lines_per_second > 0 && !std::mem::replace(&mut budget.has_warned, true) {
            warn!(
                "`{name}` logs more than {} lines a second, so some are dropped; see `limits.log_rate`",
                self.lines_per_second
            );
        }
    }
}

/// A guest's standard output and standard error.
#[derive(Clone, Default)]
pub struct Console(Arc<Mutex<VecDeque<u8>>>);

impl Console {
    /// What was printed since the last time.
    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut *self.0.lock()).into()
    }
}

/// The lines of `printed` that are not blank.
pub fn lines(printed: &[u8]) -> impl Iterator<Item = &[u8]> {
    printed.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end).filter(|line| !line.is_empty())
}

impl IsTerminal for Console {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Console {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

impl OutputStream for Console {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut kept = self.0.lock();
        kept.extend(&bytes[bytes.len().saturating_sub(PRINTED_BYTES)..]);
        let surplus = kept.len().saturating_sub(PRINTED_BYTES);
        kept.drain(..surplus);
        Ok(())
    }

    /// The default would allocate as many bytes as the guest names.
    fn write_zeroes(&mut self, count: usize) -> StreamResult<()> {
        self.write(vec![0; count.min(PRINTED_BYTES)].into())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(PRINTED_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Console {
    async fn ready(&mut self) {}
}
