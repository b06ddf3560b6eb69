//! A test's input.

use serde::Serialize;

use super::{key_text, to_json};
use crate::time::{NO_TIME, Timestamp};
use crate::wire::kind;

/// A record for [`Harness::send`](super::Harness::send).
#[derive(Clone, Debug)]
#[must_use]
pub struct Record {
    pub(super) value: Vec<u8>,
    pub(super) key: Option<String>,
    pub(super) time: Timestamp,
    pub(super) watermark: Timestamp,
    pub(super) kind: u16,
    pub(super) right: bool,
}

impl Record {
    /// A JSON record with no key and no time.
    pub fn new(value: impl Serialize) -> Self {
        Self::raw(to_json(value))
    }

    /// A record of any bytes.
    pub fn raw(value: impl Into<Vec<u8>>) -> Self {
        Self {
            value: value.into(),
            key: None,
            time: NO_TIME,
            watermark: NO_TIME,
            kind: kind::RECORD,
            right: false,
        }
    }

    /// A JSON record of the `broadcast` input.
    pub fn broadcast(value: impl Serialize) -> Self {
        Self { kind: kind::BROADCAST, ..Self::new(value) }
    }

    /// Gives it a key: text, a number, or a tuple for several fields. `()` stands for none.
    pub fn key(self, key: impl Serialize) -> Self {
        Self { key: Some(key_text(key)).filter(|key| key != "null"), ..self }
    }

    /// Gives it a time.
    pub fn at(self, time: Timestamp) -> Self {
        Self { time, ..self }
    }

    /// Raises the watermark just before it arrives.
    pub fn after_watermark(self, watermark: Timestamp) -> Self {
        Self { watermark, ..self }
    }

    /// Makes it arrive on the `right` input.
    pub fn right(self) -> Self {
        Self { right: true, ..self }
    }
}
