//! Drives one instance of an operator as a task would, with real snapshots.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Map, Value, json};
use wasmill_core::batch::{Batch, Header, Origin, Row, RowKind, Span};
use wasmill_core::json::Scanner;
use wasmill_core::key::{Key, KeyGroups};
use wasmill_core::operator::{Context, Instance, Operator, Output, Progress};
use wasmill_core::plan::{Input, MAIN, Routing};
use wasmill_core::registry::StoredCell;
use wasmill_core::retraction::write_marked;
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{
    Backend, OperatorStateEntry, Restore, State, StoredFile, StoredSnapshot, TableInfo, Times,
};
use wasmill_core::storage::MemoryStorage;

use super::case::{Record, START, comparable};
use super::subject::Subject;

const GROUPS: KeyGroups = KeyGroups::DEFAULT;
const ROWS_IN_A_CALL: usize = 1024;
/// Timers that set one another may never end, and a case has to.
const MOST_CALLS_IN_A_STEP: usize = 1000;

/// Records by the port that they left on.
pub type Emitted = BTreeMap<u16, Vec<Value>>;

pub struct Driver<'a> {
    subject: &'a Subject,
    operator: Box<dyn Operator>,
    state: Box<dyn State>,
    now: Times,
    restores: usize,
    emitted: Emitted,
    errors: Vec<String>,
    /// Why rows of the main output could not be given a time.
    unstamped: Vec<String>,
}

/// Keyed state as a checkpoint holds it.
struct Saved(MemoryStorage, StoredSnapshot);

impl Saved {
    fn of(state: &mut dyn State) -> Result<Self> {
        let storage = MemoryStorage::default();
        let snapshot = state.snapshot()?;
        let files = snapshot.files()?.iter();
        let files = files.map(|file| StoredFile::store(&storage, &file.name, &mut |out| (file.write)(out)));
        let stored = StoredSnapshot {
            files: files.collect::<Result<_>>()?,
            format: snapshot.format,
            groups: 0..GROUPS.0,
        };
        Ok(Self(storage, stored))
    }

    fn restore(&self) -> Restore<'_> {
        Restore {
            storage: &self.0,
            snapshots: vec![&self.1],
            key_groups: GROUPS,
            groups: 0..GROUPS.0,
            dropped: &[],
        }
    }
}

fn instance(subject: &Subject, operator_state: Vec<OperatorStateEntry>) -> Result<Box<dyn Operator>> {
    subject.factory.open(Instance {
        name: subject.node.name.clone(),
        metrics: Arc::default(),
        operator_state,
    })
}

impl<'a> Driver<'a> {
    pub fn open(subject: &'a Subject) -> Result<Self> {
        Ok(Self {
            subject,
            operator: instance(subject, Vec::new())?,
            state: Box::new(MemoryState::new(GROUPS, String::new())),
            now: START,
            restores: 0,
            emitted: Emitted::new(),
            errors: Vec::new(),
            unstamped: Vec::new(),
        })
    }

    /// Takes a checkpoint, and goes on from it with a new instance and a new state.
    pub fn restore(&mut self) -> Result<()> {
        self.operator.settle(&mut *self.state)?;
        let operator_state = self.operator.operator_state()?;
        let saved = Saved::of(&mut *self.state)?;
        self.restores += 1;
        self.state = Backend::Memory.open(format!("{}-", self.restores), &saved.restore(), 1)?;
        self.operator = instance(self.subject, operator_state)?;
        Ok(())
    }

    /// Gives the operator `records` in one batch.
    pub fn send(&mut self, records: &[Record]) -> Result<()> {
        let mut batch = Batch::default();
        for Record { input, time, value } in records {
            let time = *time;
            let watermark = self.now.event;
            let port = *input as u16;
            match scan(&self.subject.node.shape.inputs[*input], value) {
                Ok((key, spans)) => {
                    let header = Header { time, watermark, port, ..Header::new(Origin::NONE) };
                    batch.push_with(header, Key::new(&key), spans, |bytes| bytes.extend_from_slice(value));
                }
                Err(cause) => {
                    // The errors of the records before it come first.
                    self.process(std::mem::take(&mut batch), self.now)?;
                    self.errors.push(cause);
                }
            }
        }
        self.process(batch, self.now)
    }

    /// Moves the clocks on, which fires the timers that are due.
    pub fn pass_time(&mut self, to: Times) -> Result<()> {
        self.process(Batch::default(), to)
    }

    /// Handles a batch at the wall clock of `then`, which also has the watermark that follows the batch.
    fn process(&mut self, mut batch: Batch, then: Times) -> Result<()> {
        batch.watermark = then.event;
        self.now.processing = then.processing;
        let mut from = 0;
        for _ in 0..MOST_CALLS_IN_A_STEP + batch.len() {
            let mut out = Output::new(ROWS_IN_A_CALL, Arc::default());
            let mut cx = Context { state: &mut self.state, out: &mut out, now: self.now };
            let progress = self.operator.process(&batch, from, &mut cx)?;
            self.now = cx.now;
            for row in out.batch.rows().filter(|row| row.header.kind != RowKind::Watermark) {
                if row.header.port == MAIN
                    && let Err(cause) = self.subject.check_output(row.value, then.processing)
                {
                    self.unstamped.push(cause);
                } else {
                    self.emitted.entry(row.header.port).or_default().push(as_written(row)?);
                }
            }
            self.errors.extend(out.batch.bad.into_iter().map(|bad| bad.cause));
            let Progress::Paused(next) = progress else {
                self.now = then;
                return self.state.maintain(then);
            };
            from = next;
        }
        anyhow::bail!("the step does not end; does a timer set another each time that it fires?")
    }

    /// What was emitted since the last time, and the causes of the bad records.
    pub fn take_output(&mut self) -> (Emitted, Vec<String>) {
        // These go last, so that the order does not depend on how the records were batched.
        self.errors.append(&mut self.unstamped);
        (std::mem::take(&mut self.emitted), std::mem::take(&mut self.errors))
    }

    /// What a checkpoint would hold of a guest's state: an object by key, if the state is keyed.
    pub fn state(&mut self, info: &TableInfo) -> Result<Value> {
        let kind = info.kind.as_str();
        let Some(table) = info.table else {
            self.operator.settle(&mut *self.state)?;
            let operator_state = self.operator.operator_state()?;
            let own = operator_state.iter().filter(|entry| entry.name == info.name);
            return Ok(assemble(
                kind,
                own.filter_map(|entry| {
                    (self.subject.node_type.describe_entry)(info, entry).map(|it| (it.entry, it.value))
                }),
            ));
        };
        let mut keys = BTreeMap::<Vec<u8>, BTreeMap<Vec<u8>, _>>::new();
        Backend::Memory.read_entries(&Saved::of(&mut *self.state)?.restore(), &mut |entry| {
            if entry.cell.table == table {
                let live = entry.stored.filter(|stored| !self.now.has_expired(stored.stamp));
                let shown = live.and_then(|stored| {
                    (self.subject.node_type.describe_cell)(StoredCell {
                        schema: &self.subject.node.shape.schema,
                        table: info,
                        sub: entry.cell.sub,
                        value: stored.value,
                    })
                    .map(|it| (it.entry, it.value))
                });
                keys.entry(entry.cell.key.bytes.to_vec()).or_default().insert(entry.cell.sub.to_vec(), shown);
            }
            Ok(())
        })?;
        let keys = keys.into_iter().filter(|(_, cells)| cells.values().any(Option::is_some));
        let keys = keys
            .map(|(key, cells)| (as_name(comparable(&key)), assemble(kind, cells.into_values().flatten())));
        Ok(keys.collect::<Map<_, _>>().into())
    }
}

/// A row as a sink would write it, so that a retraction is told from what it retracts.
fn as_written(row: Row<'_>) -> Result<Value> {
    if row.header.kind != RowKind::Retract {
        return Ok(comparable(row.value));
    }
    let mut marked = Vec::new();
    write_marked(row.value, &mut marked).map_err(anyhow::Error::msg)?;
    Ok(comparable(&marked))
}

/// A record's key and the fields that its input asks for, or why it is a bad record.
fn scan(input: &Input, record: &[u8]) -> Result<(Vec<u8>, Vec<Span>), String> {
    let spans = |paths: &[String]| match paths {
        [] => Ok(Vec::new()),
        paths => Scanner::new(paths).scan(record).map(Vec::from).map_err(|error| error.to_string()),
    };
    let mut key = Vec::new();
    if let Routing::Keyed(paths) = &input.routing {
        let fields = paths.iter().zip(spans(paths)?).map(|(path, span)| (path.as_str(), span.of(record)));
        input.null_key.write_key(fields, record, &mut key)?;
    }
    Ok((key, spans(&input.fields)?))
}

/// One key's state, or an instance's, from the place and value of each of its parts.
fn assemble(kind: &str, mut parts: impl Iterator<Item = (Value, Value)>) -> Value {
    match kind {
        "map" | "broadcast" => parts.map(|(key, value)| (as_name(key), value)).collect::<Map<_, _>>().into(),
        "list" | "split-list" | "union-list" => parts.map(|(_, value)| value).collect(),
        "snapshot" => parts.map(|(key, value)| json!([key, value])).collect(),
        _ => parts.next().unwrap_or_default().1,
    }
}

/// A key as the name of a table's entry.
fn as_name(key: Value) -> String {
    if let Value::String(text) = key { text } else { key.to_string() }
}
