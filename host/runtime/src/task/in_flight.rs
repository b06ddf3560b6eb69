//! The rows that a barrier has overtaken. They go into its checkpoint, as in Flink's unaligned checkpoints.
//!
//! Each row is stored as operator state of the node that was to get it, so a restore redistributes it likewise.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wasmill_core::batch::{BadRecord, Batch, Header, Origin, Row, RowKind};
use wasmill_core::checkpoint::IN_FLIGHT;
use wasmill_core::json::Scanner;
use wasmill_core::key::Key;
use wasmill_core::plan::{Node, Routing};
use wasmill_core::source::Places;
use wasmill_core::state::{OperatorStateEntry, Redistribution, Rewrite};
use wasmill_core::time::{END_OF_TIME, NO_TIME, Timestamp};

use super::cut::Unhandled;

/// The stored form counts the variants, so a new one goes last.
#[derive(Serialize, Deserialize)]
enum Stored<'a> {
    /// Work was left undone. A keyed node had been sent this watermark, or after it the end of time.
    Watermark(Timestamp),
    Row {
        kind: RowKind,
        port: u16,
        time: Timestamp,
        watermark: Timestamp,
        origin: StoredOrigin,
        /// The key bytes of a row that is not redistributed by key.
        key: &'a [u8],
        value: &'a [u8],
    },
    Bad {
        cause: &'a str,
        origin: StoredOrigin,
        raw: &'a [u8],
    },
}

/// The name of a file or a partition, with whether it is the latter, and the position in it.
type StoredOrigin = (Option<(String, bool)>, u64);

/// What had been sent to a task before a barrier, and was not yet handled when the barrier passed.
#[derive(Default)]
pub(super) struct InFlight {
    /// Each with the number of its first such row.
    pub batches: Vec<(Batch, usize)>,
    /// Whether the task had paused in the first. Timers may then be due, even if no row is left.
    pub is_paused: bool,
}

impl InFlight {
    /// The operator state that holds these rows in a checkpoint of `node`, which has reached `watermark`.
    pub fn operator_state(
        &self,
        node: &Node,
        watermark: Timestamp,
        places: &Places,
    ) -> Result<Vec<OperatorStateEntry>> {
        let mut operator_state = Vec::new();
        let mut add = |redistribution, stored: Stored<'_>| -> Result<()> {
            operator_state.push(OperatorStateEntry {
                name: IN_FLIGHT.to_owned(),
                redistribution,
                value: postcard::to_stdvec(&stored)?,
            });
            Ok(())
        };
        let store = |origin: Origin| {
            let place =
                places.describe(origin).map(|(name, [term, _])| (name.to_string(), term == "partition"));
            (place, origin.position)
        };
        let mut highest = NO_TIME;
        let mut has_work = self.is_paused;
        for (batch, from) in &self.batches {
            for row in batch.rows().skip(*from) {
                let Header { kind, port, time, watermark, origin, .. } = *row.header;
                // Only a keyed row may keep its watermark: any other may go to an instance that is further behind.
                let (redistribution, watermark) = match node.shape.inputs[usize::from(port)].routing {
                    Routing::Keyed(_) => (Redistribution::ByKey(row.key.bytes.to_vec()), watermark),
                    Routing::Broadcast { .. } => (Redistribution::Copy, NO_TIME),
                    Routing::Any => (Redistribution::Split, NO_TIME),
                };
                let key =
                    if matches!(redistribution, Redistribution::ByKey(_)) { &[] } else { row.key.bytes };
                add(
                    redistribution,
                    Stored::Row { kind, port, time, watermark, origin: store(origin), key, value: row.value },
                )?;
            }
            for BadRecord { raw, origin, cause } in &batch.bad {
                add(Redistribution::Split, Stored::Bad { cause, origin: store(*origin), raw })?;
            }
            let met = batch.headers().iter().map(|header| header.watermark).chain([batch.watermark]);
            highest = met.filter(|&met| met != END_OF_TIME).fold(highest, Timestamp::max);
            has_work |= *from < batch.len() || batch.watermark > watermark;
        }
        if has_work {
            add(
                Redistribution::Union,
                Stored::Watermark(if node.key().is_some() { highest } else { NO_TIME }),
            )?;
        }
        Ok(operator_state)
    }
}

/// Brings the combined rows among an instance's operator state into a new layout.
pub fn rewrite(operator_state: &mut Vec<OperatorStateEntry>, rewrite: &dyn Rewrite) -> Result<()> {
    for entry in std::mem::take(operator_state) {
        let stored = (entry.name == IN_FLIGHT).then(|| postcard::from_bytes(&entry.value).ok()).flatten();
        let Some(Stored::Row { kind: RowKind::Partial, port, time, watermark, origin, key, value }) = stored
        else {
            operator_state.push(entry);
            continue;
        };
        rewrite.partial_row(value, &mut |kind, later, value| {
            let row =
                Stored::Row { kind, port, time: time + later, watermark, origin: origin.clone(), key, value };
            let (name, redistribution) = (entry.name.clone(), entry.redistribution.clone());
            operator_state.push(OperatorStateEntry {
                name,
                redistribution,
                value: postcard::to_stdvec(&row)?,
            });
            Ok(())
        })?;
    }
    Ok(())
}

/// What a checkpoint holds of a row in flight.
pub enum Overtaken {
    /// It stands for the record at this line or offset.
    Record(u64, Unhandled),
    /// It is the result of a timer, a window or a combiner.
    Result,
    /// It could not be given a key.
    Bad,
}

/// The rows in flight among the operator state of one instance.
pub fn overtaken_rows(operator_state: &[OperatorStateEntry]) -> Result<Vec<Overtaken>> {
    let mut rows = Vec::new();
    for entry in operator_state.iter().filter(|entry| entry.name == IN_FLIGHT) {
        rows.extend(match decode(entry)? {
            Stored::Watermark(_) => None,
            Stored::Row { kind: RowKind::Partial, .. } | Stored::Row { origin: (None, _), .. } => {
                Some(Overtaken::Result)
            }
            Stored::Row { origin: (Some((place, _)), position), port, time, watermark, .. } => {
                Some(Overtaken::Record(position, Unhandled { place, port, time, watermark }))
            }
            Stored::Bad { .. } => Some(Overtaken::Bad),
        });
    }
    Ok(rows)
}

fn decode(entry: &OperatorStateEntry) -> Result<Stored<'_>> {
    postcard::from_bytes(&entry.value).context("the checkpoint holds a row that this version cannot read")
}

/// The batch that an instance of `node` is to start with, from the in-flight entries that it was assigned.
/// `watermark` is the one that the instance starts at.
pub fn restore(
    operator_state: &[OperatorStateEntry],
    node: &Node,
    watermark: Timestamp,
    places: &Places,
) -> Result<Batch> {
    let mut numbers = HashMap::new();
    let mut origin_of = |(place, position): StoredOrigin| {
        let number = |(name, is_partition): &(String, bool)| match is_partition {
            true => places.add_partition(name),
            false => places.add(name),
        };
        Origin { place: place.map_or(0, |place| *numbers.entry(place).or_insert_with_key(number)), position }
    };
    let mut batch = Batch::at(watermark);
    let mut rows = Vec::new();
    for entry in operator_state {
        match decode(entry)? {
            Stored::Watermark(sent) => batch.watermark = batch.watermark.max(sent),
            Stored::Bad { cause, origin, raw } => {
                batch.bad.push(BadRecord { raw: raw.into(), origin: origin_of(origin), cause: cause.into() });
            }
            Stored::Row { kind, port, time, watermark, origin, key, value } => {
                let header = Header { kind, port, time, watermark, ..Header::new(origin_of(origin)) };
                rows.push((header, &entry.redistribution, key, value));
            }
        }
    }
    // The rows of several old instances are merged by their watermarks. Those of one key keep their order.
    rows.sort_by_key(|(header, redistribution, ..)| {
        (**redistribution != Redistribution::Copy, header.watermark)
    });
    let mut scanners: Vec<_> = node.shape.inputs.iter().map(|input| Scanner::new(&input.fields)).collect();
    for (header, redistribution, key, value) in rows {
        let scanner = scanners.get_mut(usize::from(header.port)).with_context(|| {
            format!(
                "the checkpoint holds rows for an input that it no longer has; see `--drop-state {}`",
                node.name
            )
        })?;
        let key = match redistribution {
            Redistribution::ByKey(key) => Key::new(key),
            _ => Key { bytes: key, ..Key::NONE },
        };
        let header = &Header { watermark: header.watermark.max(watermark), ..header };
        let row = Row { header, key, value, fields: &[] };
        // The manifest may name other fields by now.
        if header.kind == RowKind::Partial {
            batch.push_row(row);
        } else if let Err(bad) = scanner.push_row(row, &mut batch) {
            batch.bad.push(bad);
        }
    }
    Ok(batch)
}
