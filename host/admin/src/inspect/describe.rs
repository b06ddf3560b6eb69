//! Shows each piece of state as a line of JSON.

use anyhow::Result;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use wasmill_core::checkpoint::{NodeRecord, SplitState};
use wasmill_core::json::opaque;
use wasmill_core::plan::Role;
use wasmill_core::registry::{Described, Registry, StoredCell};
use wasmill_core::state::{Cell, OperatorStateEntry, Redistribution, Stamp, Stored, TableInfo, Timer};
use wasmill_core::time::{END_OF_TIME, NO_TIME, TimeDomain, Timestamp, rfc3339};

use super::{Item, Piece};

#[derive(Serialize)]
struct Line<'a> {
    node: &'a str,
    state: &'a str,
    /// As it is stored, so that a long number stays exact.
    key: Option<&'a RawValue>,
    /// A map's key, a list's index or a split's name.
    #[serde(skip_serializing_if = "Value::is_null")]
    entry: Value,
    value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Value>,
}

pub(crate) fn time(time: Timestamp) -> Value {
    match time {
        NO_TIME => Value::Null,
        END_OF_TIME => "end".into(),
        _ => rfc3339(time).into(),
    }
}

fn moment(domain: TimeDomain, at: Timestamp) -> Value {
    json!({ "clock": if domain == TimeDomain::Event { "event" } else { "processing" }, "time": time(at) })
}

/// The line for a cell of the operator that `record` stands for, unless it is bookkeeping.
pub(crate) fn describe_cell(
    owner: (&NodeRecord, &Registry),
    cell: Cell<'_>,
    stored: Stored<'_>,
) -> Result<Option<Value>> {
    let state = owner.0.schema.tables.iter().find(|state| state.table == Some(cell.table));
    describe(owner, state, Piece::Cell(cell, stored))
}

/// The same for an entry of its operator state.
pub(crate) fn describe_entry(
    owner: (&NodeRecord, &Registry),
    entry: &OperatorStateEntry,
) -> Result<Option<Value>> {
    describe(owner, owner.0.schema.table(&entry.name), Piece::OperatorState(entry))
}

fn describe(
    (record, registry): (&NodeRecord, &Registry),
    state: Option<&TableInfo>,
    piece: Piece<'_>,
) -> Result<Option<Value>> {
    let Some(state) = state else { return Ok(None) };
    let mut line = Vec::new();
    Item { node: "", record, node_type: registry.operator(&record.kind), state, piece }.write(&mut line)?;
    Ok((!line.is_empty()).then(|| serde_json::from_slice(&line)).transpose()?)
}

impl Item<'_> {
    /// Whether only the host has a use for it, as for the length of a guest's list.
    pub(super) fn is_bookkeeping(&self) -> bool {
        let is_guests = self.record.kind == "wasm" && self.state.table.is_some();
        matches!(self.piece, Piece::Cell(cell, _) if is_guests && self.cell(cell, Stored::plain(b"0")).is_none())
    }

    /// Appends it as a line of JSON, unless it is bookkeeping.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        let (key, stamp, described) = match self.piece {
            Piece::Cell(cell, stored) => (cell.key.bytes, stored.stamp, self.cell(cell, stored)),
            Piece::OperatorState(entry) => {
                let key = if let Redistribution::ByKey(key) = &entry.redistribution { &key[..] } else { &[] };
                (key, Stamp::default(), Some(self.operator_state(entry)?))
            }
            Piece::Pending(work) => (&[][..], Stamp::default(), Some((Value::Null, opaque(work)))),
        };
        let Some((entry, value)) = described else { return Ok(()) };
        let line = Line {
            node: self.node,
            state: &self.state.name,
            key: serde_json::from_slice(key).ok(),
            entry,
            value,
            version: Some(stamp.version).filter(|&version| version != 0),
            expires: stamp.expiry.map(|expiry| moment(expiry.domain, expiry.time)),
        };
        serde_json::to_writer(&mut *out, &line)?;
        out.push(b'\n');
        Ok(())
    }

    fn cell(&self, cell: Cell<'_>, Stored { value, stamp }: Stored<'_>) -> Option<(Value, Value)> {
        if let Some((domain, timer)) = Timer::from_cell(cell) {
            return Some((Value::Null, moment(domain, timer.time)));
        }
        let cell = StoredCell {
            schema: &self.record.schema,
            table: self.state,
            sub: cell.sub,
            value,
            is_packed: stamp.is_packed,
        };
        let Some(node_type) = self.node_type else { return Some((opaque(cell.sub), opaque(value))) };
        (node_type.describe_cell)(cell).map(|Described { entry, value }| (entry, value))
    }

    fn operator_state(&self, entry: &OperatorStateEntry) -> Result<(Value, Value)> {
        if self.record.role == Role::Source {
            let split = SplitState::from_state_entry(entry)?;
            let value = json!({ "status": split.status, "watermark": time(split.generator.watermark) });
            return Ok((split.name.into(), value));
        }
        Ok(match self.node_type.and_then(|node_type| (node_type.describe_entry)(self.state, entry)) {
            Some(it) if matches!(entry.redistribution, Redistribution::ByKey(_)) => (Value::Null, it.value),
            Some(it) => (it.entry, it.value),
            None => (Value::Null, opaque(&entry.value)),
        })
    }
}
