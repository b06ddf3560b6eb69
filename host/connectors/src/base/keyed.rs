//! Chooses when a sink that keeps one value for each key writes: at once, or when a checkpoint is complete.
//!
//! Writing at once rests on a restore making the same rows again. Where it may not, a key that was written after the
//! last checkpoint could stay for ever, so there the rows are staged.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use wasmill_core::batch::{Batch, Header, Origin, Row, RowKind};
use wasmill_core::json::Scanner;
use wasmill_core::key::Key;
use wasmill_core::manifest::Table;
use wasmill_core::plan::{Input, Upstream};
use wasmill_core::retry::Failure;
use wasmill_core::sink::{Sink, SinkContext, SinkFactory, Start, WriteAheadLog};
use wasmill_core::storage::Storage;

use super::idempotent::{self, KeyedStore};
use super::staged::{self, Chunk, Connection, LogName, RowEncoder, Target};

/// Starts a staged retraction, and no JSON.
const RETRACTION: &[u8] = b"\0";

/// The sink that writes the rows of `input` to `store`.
pub fn sink(
    store: impl KeyedStore,
    staging: staged::Settings,
    input: &Input,
    table: &Table<'_>,
) -> Box<dyn SinkFactory> {
    let is_chosen = table.has("delivery");
    for key in ["on_refusal", "max_staged"] {
        if table.has(key) && (!is_chosen || staging.is_immediate()) {
            table.problem(key, "needs `delivery = \"checkpoint\"` in a sink that writes by key");
        }
    }
    let store = Arc::new(store);
    let target = Staging { store: store.clone(), scanner: Scanner::new(&input.fields) };
    Box::new(Either {
        immediate: idempotent::sink(store),
        staged: staged::sink(target, staging),
        is_staged: if is_chosen { OnceLock::from(!staging.is_immediate()) } else { OnceLock::new() },
    })
}

struct Either {
    immediate: Box<dyn SinkFactory>,
    staged: Box<dyn SinkFactory>,
    /// What the manifest says, or else the plan.
    is_staged: OnceLock<bool>,
}

impl Either {
    fn chosen(&self) -> &dyn SinkFactory {
        if self.is_staged.get() == Some(&true) { &*self.staged } else { &*self.immediate }
    }
}

impl SinkFactory for Either {
    fn expect(&self, upstream: &Upstream) {
        self.is_staged.get_or_init(|| upstream.replays_differently);
        self.chosen().expect(upstream);
    }

    fn attach(&self, cx: SinkContext) {
        self.chosen().attach(cx);
    }

    fn check(&self, start: Start<'_>) -> Result<()> {
        self.chosen().check(start)
    }

    fn clean(&self, start: Start<'_>) -> Result<()> {
        self.chosen().clean(start)
    }

    fn deliver(&self, log: &mut WriteAheadLog, storage: &dyn Storage) -> Result<Option<Duration>> {
        self.chosen().deliver(log, storage)
    }

    fn open(&self, run: &str, index: usize) -> Result<Box<dyn Sink>> {
        self.chosen().open(run, index)
    }

    fn is_transactional(&self) -> bool {
        self.chosen().is_transactional()
    }
}

struct Staging<S> {
    store: Arc<S>,
    /// Finds again the fields that the store has asked for.
    scanner: Scanner,
}

impl<S: KeyedStore> Target for Staging<S> {
    fn describe(&self) -> String {
        self.store.describe()
    }

    fn expect(&self, upstream: &Upstream) {
        self.store.expect(upstream);
    }

    fn encoder(self: Arc<Self>) -> RowEncoder {
        Box::new(move |row, out| {
            self.store.change(row)?;
            out.extend(if row.header.kind == RowKind::Retract { RETRACTION } else { b"" });
            out.extend(row.value);
            Ok(())
        })
    }

    fn connect(&self, _: Option<&LogName>) -> Result<Box<dyn Connection>, Failure> {
        let connection = self.store.connect()?;
        Ok(Box::new(Applier { store: self.store.clone(), scanner: self.scanner.clone(), connection }))
    }

    fn is_idempotent(&self) -> bool {
        true
    }

    fn chunk_records(&self) -> usize {
        idempotent::MOST_QUEUED_ROWS
    }

    fn show(&self, record: &[u8]) -> Vec<u8> {
        record.strip_prefix(RETRACTION).unwrap_or(record).to_vec()
    }
}

struct Applier<S: KeyedStore> {
    store: Arc<S>,
    scanner: Scanner,
    connection: S::Connection,
}

impl<S: KeyedStore> Connection for Applier<S> {
    fn fence(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    fn marker(&mut self) -> Result<Option<u64>, Failure> {
        Ok(None)
    }

    fn send(&mut self, chunk: &Chunk<'_>) -> Result<(), Failure> {
        let refused = |cause: String| Failure::Refused(anyhow!(cause));
        let mut batch = Batch::default();
        for &record in chunk.records {
            let retracted = record.strip_prefix(RETRACTION).map(|value| (RowKind::Retract, value));
            let (kind, value) = retracted.unwrap_or((RowKind::Insert, record));
            let header = &Header { kind, ..Header::new(Origin::NONE) };
            let row = Row { header, key: Key::NONE, value, fields: &[] };
            self.scanner.push_row(row, &mut batch).map_err(|bad| refused(bad.cause))?;
        }
        let changes = batch.rows().map(|row| Ok((row, self.store.change(row).map_err(refused)?)));
        let changes = changes.collect::<Result<Vec<_>, Failure>>()?;
        if changes.is_empty() { Ok(()) } else { self.store.apply(&mut self.connection, &changes) }
    }
}
