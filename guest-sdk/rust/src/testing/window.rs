//! Runs the code of one window.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::open::open;
use super::{from_json, key_text, to_json};
use crate::context::Output;
use crate::error::Result;
use crate::guest::Role;
use crate::time::Timestamp;
use crate::window::{Aggregate, WindowFunction, WindowHost};

fn encode(records: impl IntoIterator<Item = impl Serialize>) -> Vec<Vec<u8>> {
    records.into_iter().map(|record| to_json(record).into_bytes()).collect()
}

/// The result of an aggregate over one window's records. Each half is added up by itself and the two
/// are merged, as they would be in a sliding or session window. As there, no empty part is merged.
pub fn aggregate<A: Aggregate>(
    config: impl Serialize,
    records: impl IntoIterator<Item = impl Serialize>,
) -> Result<Value> {
    let guest = open(<A as Role<[(); 1]>>::start, to_json(config))?;
    let aggregate = guest.aggregate()?;
    let records = encode(records);
    let added = |part| aggregate.add_all(&aggregate.empty()?, part);
    let whole = match records.split_at(records.len() / 2) {
        ([], all) => added(all)?,
        (first, second) => aggregate.combine(&added(first)?, &added(second)?)?,
    };
    match from_json(&aggregate.finish(&whole)?) {
        result @ Value::Object(_) => Ok(result),
        other => Err(format!("the aggregate's result is not a JSON object: {other}").into()),
    }
}

/// What a window function emitted.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Fired {
    /// The records of the main output.
    pub output: Vec<Value>,
    /// The records of each side output that got any.
    pub side_outputs: BTreeMap<String, Vec<Value>>,
}

/// Runs a window function on one window's records.
pub fn fire_window<F: WindowFunction>(
    config: impl Serialize,
    key: impl Serialize,
    bounds: Option<(Timestamp, Timestamp)>,
    records: impl IntoIterator<Item = impl Serialize>,
) -> Result<Fired> {
    let guest = open(<F as Role<[(); 2]>>::start, to_json(config))?;
    let records = encode(records).into_iter().into();
    let host = Firing { outputs: &guest.setup.outputs, records, fired: RefCell::default() };
    guest.on_window(&host, &key_text(key), bounds)?;
    Ok(host.fired.into_inner())
}

struct Firing<'a> {
    outputs: &'a [String],
    records: RefCell<std::vec::IntoIter<Vec<u8>>>,
    fired: RefCell<Fired>,
}

impl WindowHost for Firing<'_> {
    fn next_page(&self) -> Vec<Vec<u8>> {
        self.records.borrow_mut().by_ref().take(2).collect()
    }

    fn emit(&self, output: Output, record: &[u8]) {
        let Fired { output: main, side_outputs } = &mut *self.fired.borrow_mut();
        let side = output.0.checked_sub(1).map(|side| self.outputs[usize::from(side)].clone());
        side.map_or(main, |name| side_outputs.entry(name).or_default()).push(from_json(record));
    }
}
