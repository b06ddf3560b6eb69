//! The scripted guest on the record interface. With `role` in its config it works inside a window.

#![cfg(target_family = "wasm")]

#[path = "../../scripted/mod.rs"]
mod scripted;

use std::collections::BTreeMap;
use std::sync::Mutex;

use bindings::exports::wasmill::operator as exports;
use bindings::exports::wasmill::operator::snapshot::Entry;
use bindings::wasmill::operator::setup::{self, Role};
use bindings::wasmill::operator::types::TimeDomain;
use bindings::wasmill::operator::{list_state, map_state, output, timers, value_state, window_records};
use scripted::{Code, Interface, bytes, config, items, number, parse, text};
use serde_json::{Value, json};

#[allow(missing_docs, unsafe_code, reason = "generated code")]
mod bindings {
    wit_bindgen::generate!({
        path: "../../../wit",
        inline: "
            package wasmill:tests;
            world everything {
                include wasmill:operator/record-operator@0.1.0;
                include wasmill:operator/window-aggregate@0.1.0;
                include wasmill:operator/window-processor@0.1.0;
                export wasmill:operator/broadcast-handler@0.1.0;
                export wasmill:operator/migration@0.1.0;
                export wasmill:operator/snapshot@0.1.0;
            }
        ",
        world: "wasmill:tests/everything",
        generate_all,
    });
    use super::Guest;
    export!(Guest with_types_in self);
}

/// Counts that only the guest's own memory holds, by key.
static COUNTS: Mutex<BTreeMap<String, i64>> = Mutex::new(BTreeMap::new());

struct Guest;

/// The interface for an event with this key.
struct Imports<'a>(&'a str);

impl Interface for Imports<'_> {
    fn give(&mut self, code: Code, target: u32, a: &[u8], b: &[u8]) {
        let domain = if target == 0 { TimeDomain::Event } else { TimeDomain::Processing };
        let time = || i64::from_le_bytes(a.try_into().unwrap());
        match (code, text(&config()["states"][target as usize]["kind"])) {
            (Code::Emit, _) => output::emit(target, a),
            (Code::Set, _) => value_state::set(target, a),
            (Code::Clear, "map" | "broadcast") => map_state::clear(target),
            (Code::Clear, "list" | "split-list" | "union-list") => list_state::clear(target),
            (Code::Clear, _) => value_state::clear(target),
            (Code::Put, _) => map_state::set(target, a, b),
            (Code::Remove, _) => map_state::remove(target, a),
            (Code::Append, _) => list_state::append(target, a),
            (Code::SetTimer, _) => timers::set(domain, time()),
            (Code::CancelTimer, _) => timers::cancel(domain, time()),
            (Code::Watermark, _) => output::emit_watermark(time()),
        }
    }

    fn get(&mut self, state: u32) -> Option<Vec<u8>> {
        value_state::get(state)
    }

    fn map_get(&mut self, state: u32, key: &[u8]) -> Option<Vec<u8>> {
        map_state::get(state, key)
    }

    fn map_page(&mut self, state: u32, start: &[u8], limit: u32) -> Vec<(Vec<u8>, Vec<u8>)> {
        map_state::page(state, start, limit)
    }

    fn list_page(&mut self, state: u32, cursor: u64, limit: u32) -> (Vec<Vec<u8>>, Option<u64>) {
        list_state::page(state, cursor, limit)
    }

    fn now(&self, domain: TimeDomain) -> i64 {
        timers::now(domain)
    }

    fn special(&mut self, step: &Value) -> Option<Value> {
        (step[0] == "remember").then(|| {
            let mut counts = COUNTS.lock().unwrap();
            let count = counts.entry(self.0.to_owned()).or_default();
            *count += 1;
            json!(*count)
        })
    }
}

impl exports::lifecycle::Guest for Guest {
    fn open() -> Result<(), String> {
        match text(&config()["role"]) {
            "none" => {}
            "aggregate" => setup::declare_role(Role::Aggregate),
            "window-function" => setup::declare_role(Role::WindowFunction),
            _ => setup::declare_role(Role::Operator),
        }
        scripted::open()
    }
}

impl exports::record_handler::Guest for Guest {
    fn on_record(key: String, value: Vec<u8>, time: i64, input: u32) -> Result<(), String> {
        scripted::on_record(&mut Imports(&key), &key, &value, time, input)
    }

    fn on_timer(key: String, domain: TimeDomain, time: i64) -> Result<(), String> {
        scripted::on_timer(&mut Imports(&key), &key, domain, time)
    }
}

impl exports::broadcast_handler::Guest for Guest {
    fn on_broadcast(value: Vec<u8>) -> Result<(), String> {
        scripted::on_record(&mut Imports(""), "", &value, i64::MIN, 0)
    }
}

impl exports::migration::Guest for Guest {
    fn migrate(_state: u32, version: u32, value: Vec<u8>) -> Result<Vec<u8>, String> {
        scripted::migrate(version, &value)
    }
}

impl exports::snapshot::Guest for Guest {
    fn keeps_memory() -> bool {
        config()["keeps_memory"] == true
    }

    fn save() -> Result<Vec<Entry>, String> {
        let entry =
            |(key, count): (&String, &i64)| Entry { key: Some(key.clone()), value: bytes(&json!(count)) };
        Ok(COUNTS.lock().unwrap().iter().map(entry).collect())
    }

    fn restore(entries: Vec<Entry>) -> Result<(), String> {
        let counts = entries.into_iter().map(|entry| (entry.key.unwrap(), number(&parse(&entry.value))));
        COUNTS.lock().unwrap().extend(counts);
        Ok(())
    }
}

/// Runs the scripts of a window's records, and returns their ids.
fn ids_of(records: &[Vec<u8>]) -> Result<Vec<Value>, String> {
    let id_of = |record: Value| {
        items(&record["do"]).iter().try_for_each(|step| scripted::plain_step(step).map(drop))?;
        Ok(record["id"].clone())
    };
    records.iter().map(|record| id_of(parse(record))).collect()
}

/// Collects the ids of a window's records.
impl exports::aggregate::Guest for Guest {
    fn create() -> Result<Vec<u8>, String> {
        Ok(b"[]".into())
    }

    fn add(accumulator: Vec<u8>, records: Vec<Vec<u8>>) -> Result<Vec<u8>, String> {
        Self::merge(accumulator, bytes(&ids_of(&records)?.into()))
    }

    fn merge(first: Vec<u8>, second: Vec<u8>) -> Result<Vec<u8>, String> {
        Ok(bytes(&[items(&parse(&first)), items(&parse(&second))].concat().into()))
    }

    fn result(accumulator: Vec<u8>) -> Result<Vec<u8>, String> {
        Ok(if config()["bare_result"] == true {
            accumulator
        } else {
            bytes(&json!({ "ids": parse(&accumulator) }))
        })
    }
}

/// Emits a window's key and bounds, and then the ids of its records.
impl exports::window_function::Guest for Guest {
    fn on_window(key: String, bounds: Option<(i64, i64)>) -> Result<(), String> {
        output::emit(0, &bytes(&json!({ "key": parse(key.as_bytes()), "bounds": bounds })));
        let pages = std::iter::repeat_with(window_records::next_page).take_while(|page| !page.is_empty());
        output::emit(0, &bytes(&json!({ "ids": ids_of(&pages.flatten().collect::<Vec<_>>())? })));
        Ok(())
    }
}
