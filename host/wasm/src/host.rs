//! What an instance's imports work on.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use wasmill_core::metrics::NodeMetrics;
use wasmtime::{ResourceLimiter, Store, ensure, format_err};
use wasmtime_wasi::{WasiCtxView, WasiView};

use crate::console::GuestLog;
use crate::declared::Declared;
use crate::imports::Figures;
use crate::imports::wit::log::Level;
use crate::settings::{Settings, shown_size};
use crate::transaction::Transaction;
use crate::wasi::Wasi;

/// A component that links libraries, as Python's does, has a core instance for each.
const MOST_INSTANCES: usize = 1000;
/// Each takes gigabytes of address space, however small it is.
const MOST_MEMORIES: usize = 16;

/// Where a guest's log lines and figures go.
#[derive(Clone)]
pub struct Reports {
    pub log: Arc<GuestLog>,
    pub metrics: Arc<NodeMetrics>,
}

impl Reports {
    /// For an instance that is only tried.
    pub fn silent() -> Self {
        Self { log: Arc::new(GuestLog::new("", 0)), metrics: Arc::default() }
    }
}

/// The data of one instance's store.
pub struct Host {
    pub settings: Arc<Settings>,
    pub attachment: Arc<[u8]>,
    pub reports: Reports,
    pub wasi: Wasi,
    pub memory: MemoryCap,
    pub figures: Figures,
    /// The declarations so far, while `open` runs.
    pub opening: Option<Declared>,
    /// The caller's own while events are handled, and otherwise one that has no events.
    pub transaction: Box<Transaction>,
}

impl Host {
    pub fn new(settings: Arc<Settings>, attachment: Arc<[u8]>, reports: Reports) -> Result<Self> {
        Ok(Self {
            wasi: Wasi::new(&settings.grants)?,
            memory: MemoryCap { used: 0, cap: settings.limits.memory, metrics: reports.metrics.clone() },
            figures: Figures::default(),
            opening: Some(Declared::default()),
            transaction: Box::new(Transaction::new(Arc::default(), settings.limits, None)),
            settings,
            attachment,
            reports,
        })
    }

    /// Lets the imports work on `transaction` during `call`.
    pub fn lend<T>(
        store: &mut Store<Self>,
        transaction: &mut Box<Transaction>,
        call: impl FnOnce(&mut Store<Self>) -> T,
    ) -> T {
        std::mem::swap(transaction, &mut store.data_mut().transaction);
        let outcome = call(store);
        std::mem::swap(transaction, &mut store.data_mut().transaction);
        outcome
    }

    /// The declarations, to add to.
    pub fn declaring(&mut self) -> wasmtime::Result<&mut Declared> {
        self.opening.as_mut().ok_or_else(|| format_err!("it made a declaration after `open`"))
    }

    /// Writes a line to the job's log, if the rate allows.
    pub fn log(&self, level: Level, line: &[u8]) {
        self.reports.log.write(level, line, &self.reports.metrics);
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.view()
    }
}

/// One budget for all of an instance's memories and tables.
pub struct MemoryCap {
    pub used: usize,
    cap: usize,
    metrics: Arc<NodeMetrics>,
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        self.metrics.guest_memory.fetch_sub(self.used.min(self.cap) as i64, Relaxed);
    }
}

impl MemoryCap {
    /// Traps and does not merely refuse, so that the message is the same in every language.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.metrics.guest_memory.fetch_add(bytes.min(self.cap.saturating_sub(self.used)) as i64, Relaxed);
        self.used = self.used.saturating_add(bytes);
        let Self { used, cap, .. } = *self;
        ensure!(used <= cap, "it needs more than {} of memory (`limits.memory`)", shown_size(cap));
        Ok(true)
    }
}

impl ResourceLimiter for MemoryCap {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        MOST_INSTANCES
    }

    fn tables(&self) -> usize {
        MOST_INSTANCES
    }

    fn memories(&self) -> usize {
        MOST_MEMORIES
    }
}
