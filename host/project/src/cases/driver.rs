//! Gives a case's steps to a harness, and puts its output and state in the form that cases expect.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use serde_json::{Map, Value, json};
use wasmill_core::batch::{Batch, Header, Origin, Row, RowKind};
use wasmill_core::operator::Harness;
use wasmill_core::plan::MAIN;
use wasmill_core::registry::{Described, StoredCell};
use wasmill_core::retraction::write_marked;
use wasmill_core::state::{Entry, TableInfo, Times};

use super::case::{Record, START, comparable};
use super::subject::Subject;

/// Timers that set one another may never end, and a case has to.
const MOST_CALLS_IN_A_STEP: usize = 1000;

/// Records by the port that they left on.
pub type Emitted = BTreeMap<u16, Vec<Value>>;

pub struct Driver<'a> {
    subject: &'a Subject,
    harness: Harness,
    emitted: Emitted,
    errors: Vec<String>,
    /// Why rows of the main output could not be given a time.
    unstamped: Vec<String>,
}

impl<'a> Driver<'a> {
    pub fn open(subject: &'a Subject) -> Result<Self> {
        let harness = Harness::open(&*subject.factory, &subject.node.name, Default::default(), START)?;
        Ok(Self { subject, harness, emitted: Emitted::new(), errors: Vec::new(), unstamped: Vec::new() })
    }

    /// Takes a checkpoint, and goes on from it with a new instance and a new state.
    pub fn restore(&mut self) -> Result<()> {
        let Subject { factory, node, .. } = self.subject;
        self.harness = Harness::open(&**factory, &node.name, self.harness.snapshot()?, self.harness.now)?;
        Ok(())
    }

    /// Gives the operator `records` in one batch.
    pub fn send(&mut self, records: &[Record]) -> Result<()> {
        let watermark = self.harness.now.event;
        let mut batch = Batch::at(watermark);
        for &Record { input, time, ref value } in records {
            let header = Header { time, watermark, port: input as u16, ..Header::new(Origin::NONE) };
            if let Err(cause) =
                Harness::push(&mut batch, &self.subject.node.shape.inputs[input], header, value)
            {
                // The errors of the records before it come first.
                self.process(&batch)?;
                batch.clear();
                self.errors.push(cause);
            }
        }
        self.process(&batch)
    }

    /// Moves the clocks on, which fires the timers that are due.
    pub fn pass_time(&mut self, to: Times) -> Result<()> {
        self.harness.now.processing = to.processing;
        self.process(&Batch::at(to.event))
    }

    fn process(&mut self, batch: &Batch) -> Result<()> {
        let clock = self.harness.now.processing;
        let mut calls = 0..MOST_CALLS_IN_A_STEP + batch.len();
        self.harness.process(batch, |output| {
            calls
                .next()
                .context("the step does not end; does a timer set another each time that it fires?")?;
            for row in output.rows().filter(|row| row.header.kind != RowKind::Watermark) {
                if row.header.port == MAIN
                    && let Err(cause) = self.subject.check_output(row.value, clock)
                {
                    self.unstamped.push(cause);
                } else {
                    self.emitted.entry(row.header.port).or_default().push(as_written(row)?);
                }
            }
            self.errors.extend(output.bad.drain(..).map(|bad| bad.cause));
            Ok(())
        })
    }

    /// What was emitted since the last time, and the causes of the bad records.
    pub fn take_output(&mut self) -> (Emitted, Vec<String>) {
        // These go last, so that the order does not depend on how the records were batched.
        self.errors.append(&mut self.unstamped);
        (std::mem::take(&mut self.emitted), std::mem::take(&mut self.errors))
    }

    /// What a checkpoint would hold of a guest's state: an object by key, if the state is keyed.
    pub fn state(&mut self, info: &TableInfo) -> Result<Value> {
        let Subject { node, node_type, .. } = self.subject;
        let kind = info.kind.as_str();
        let (keyed, operator_state) = self.harness.snapshot()?;
        let Some(table) = info.table else {
            let own = operator_state.iter().filter(|entry| entry.name == info.name);
            return Ok(assemble(kind, own.filter_map(|entry| (node_type.describe_entry)(info, entry))));
        };
        let mut keys = BTreeMap::<_, BTreeMap<_, _>>::new();

        for Entry { cell, stored } in keyed.entries().filter(|entry| entry.cell.table == table) {
            let Some(live) = stored.filter(|stored| !self.harness.now.has_expired(stored.stamp)) else {
                continue;
            };
            let stored = StoredCell {
                schema: &node.shape.schema,
                table: info,
                sub: cell.sub,
                value: live.value,
                is_packed: live.stamp.is_packed,
            };
            if let Some(shown) = (node_type.describe_cell)(stored) {
                keys.entry(cell.key.bytes).or_default().insert(cell.sub, shown);
            }
        }
        let keys = keys
            .into_iter()
            .map(|(key, cells)| (as_name(comparable(key)), assemble(kind, cells.into_values())));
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

/// One key's state, or an instance's, from the place and value of each of its parts.
fn assemble(kind: &str, mut parts: impl Iterator<Item = Described>) -> Value {
    match kind {
        "map" | "broadcast" => parts.map(|it| (as_name(it.entry), it.value)).collect::<Map<_, _>>().into(),
        "list" | "split-list" | "union-list" => parts.map(|it| it.value).collect(),
        "snapshot" => parts.map(|it| json!([it.entry, it.value])).collect(),
        _ => parts.next().map(|it| it.value).unwrap_or_default(),
    }
}

/// A key as the name of a table's entry.
fn as_name(key: Value) -> String {
    if let Value::String(text) = key { text } else { key.to_string() }
}
