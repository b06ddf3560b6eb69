//! Saves a guest's failure to a file, and runs it again with no pipeline.

mod call;
mod record;
mod run;

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

pub use self::record::Recorder;
pub use self::run::replay;
use wasmill_core::time::Timestamp;

use crate::plan::EventKind;
use crate::settings::Limits;

const FORMAT: u32 = 1;

/// The contents of a replay file.
#[derive(Serialize, Deserialize)]
struct Saved {
    format: u32,
    operator: String,
    cause: String,
    /// A copy of the component, relative to this file.
    component: PathBuf,
    config: serde_json::Value,
    limits: Limits,
    #[serde(flatten)]
    failed: Failed,
}

#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "it has neither a whole `event` with its `state`, nor a `function` with its `arguments`"
)]
enum Failed {
    Event(FailedEvent),
    /// The arguments are JSON texts.
    Call {
        function: String,
        arguments: Vec<String>,
    },
}

#[derive(Serialize, Deserialize)]
struct FailedEvent {
    event: SavedEvent,
    state: Vec<SavedCell>,
    /// Whether `state` is all that the key and the instance had.
    state_is_whole: bool,
}

#[derive(Serialize, Deserialize)]
struct SavedEvent {
    kind: EventKind,
    key: Option<String>,
    record: Blob,
    input: u16,
    /// The record's line or offset, which seeds the random numbers.
    position: u64,
    time: Timestamp,
    watermark: Timestamp,
    wall_clock: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct SavedCell {
    state: String,
    kind: String,
    sub: Blob,
    value: Blob,
    version: u16,
}

/// Bytes, written as text where they are text, so that the file can be read and edited.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Blob {
    Text(String),
    Other { base64: String },
}

impl Blob {
    fn new(bytes: &[u8]) -> Self {
        let other = |_| Self::Other { base64: BASE64_STANDARD.encode(bytes) };
        std::str::from_utf8(bytes).map_or_else(other, |text| Self::Text(text.to_owned()))
    }

    fn bytes(&self) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.clone().into_bytes()),
            Self::Other { base64 } => Ok(BASE64_STANDARD.decode(base64)?),
        }
    }
}
