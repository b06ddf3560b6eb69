//! A test's input.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::to_json;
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
        Self { key: Some(to_json(key)).filter(|key| key != "null"), ..self }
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

    /// Leaves only these fields, as the host does. What is not JSON stays, for the operator to refuse.
    pub(super) fn select(&mut self, fields: &[&str]) {
        if let (kind::RECORD, Ok(whole)) = (self.kind, serde_json::from_slice::<&RawValue>(&self.value)) {
            let find = |name| member(whole, name).or_else(|| str::split(name, '.').try_fold(whole, member));
            let found: BTreeMap<_, _> = fields.iter().filter_map(|&name| Some((name, find(name)?))).collect();
            self.value = to_json(found).into_bytes();
        }
    }
}

fn member<'a>(object: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    serde_json::from_str::<BTreeMap<String, &RawValue>>(object.get()).ok()?.remove(name)
}
