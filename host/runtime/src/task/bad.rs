//! What becomes of a bad record: a row of `NAME.errors`, or the job's failure.

use anyhow::anyhow;
use base64::Engine;
use serde_json::{Map, Value};
use wasmill_core::batch::{BadRecord, Origin};
use wasmill_core::message::{cause_and_record, excerpt};
use wasmill_core::metrics::Incident;
use wasmill_core::plan::Node;
use wasmill_core::source::Places;
use wasmill_core::time::Timestamp;

/// The row of `NAME.errors` for a bad record.
pub(super) fn error_row(bad: &BadRecord, node: &Node, places: &Places) -> Vec<u8> {
    let mut row = Map::new();
    row.insert("error".into(), bad.cause.as_str().into());
    row.insert("node".into(), node.name.as_str().into());
    if let Some((name, [place, position])) = places.describe(bad.origin) {
        row.insert(place.into(), (*name).into());
        row.insert(position.into(), bad.origin.position.into());
    }
    row.insert("raw".into(), String::from_utf8_lossy(&bad.raw).into());
    if std::str::from_utf8(&bad.raw).is_err() {
        row.insert("raw_base64".into(), base64::prelude::BASE64_STANDARD.encode(&bad.raw).into());
    }
    Value::Object(row).to_string().into_bytes()
}

/// What those who watch the job are shown of a bad record.
pub(super) fn incident(bad: &BadRecord, places: &Places, at: Timestamp) -> Incident {
    let place = places
        .describe(bad.origin)
        .map(|(name, [_, unit])| format!("{name}, {unit} {}", bad.origin.position));
    Incident { at, cause: bad.cause.clone(), record: excerpt(&bad.raw), bytes: bad.raw.len(), place }
}

/// Where a record was read, to follow a noun. It is empty if that is not known.
pub(super) fn place(origin: Origin, places: &Places) -> String {
    let place = places.describe(origin).map(|(name, [_, position])| {
        format!(" at {}, {position} {}", excerpt(name.as_bytes()), origin.position)
    });
    place.unwrap_or_default()
}

/// The error that ends a job in which nothing reads the node's bad records.
pub(super) fn failure(bad: &BadRecord, node: &Node, places: &Places) -> anyhow::Error {
    anyhow!(
        "bad record{}: {}\n  To set bad records aside and go on, add a sink with `input = \"{}.errors\"`.",
        place(bad.origin, places),
        cause_and_record(&bad.cause, &bad.raw),
        node.name
    )
}
