//! The behaviour suite's guest, as `tests/languages/README.md` specifies it, with no SDK.
#![cfg(target_family = "wasm")]

mod script;
mod state;

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use bindings::exports::wasmill::operator::{
    aggregate, broadcast_handler, lifecycle, migration, record_handler, snapshot, window_function,
};
use bindings::wasmill::operator::setup::{self, Role, StateKind};
use bindings::wasmill::operator::types::TimeDomain;
use bindings::wasmill::operator::{output, timers, window_records};
use serde_json::{Value, json};
use state::{bytes, int, parse};

#[allow(missing_docs, unsafe_code, reason = "generated code")]
mod bindings {
    wit_bindgen::generate!({
        path: "../../../wit",
        inline: "
            package wasmill:suite;
            world suite {
                include wasmill:operator/record-operator@0.1.0;
                include wasmill:operator/window-aggregate@0.1.0;
                include wasmill:operator/window-processor@0.1.0;
                export wasmill:operator/broadcast-handler@0.1.0;
                export wasmill:operator/snapshot@0.1.0;
                export wasmill:operator/migration@0.1.0;
            }",
        generate_all,
    });
    use super::Suite;
    export!(Suite);
}

/// First read during `open`, the only time at which the host gives it.
static CONFIG: LazyLock<Value> = LazyLock::new(|| parse(setup::config().as_bytes()));
/// The `memory` behaviour's counts by key, and its total under no key.
static COUNTS: Mutex<BTreeMap<Option<String>, i64>> = Mutex::new(BTreeMap::new());

/// The `pair` behaviour's only state.
const SUMS: u32 = 0;
/// The only side output of each behaviour that has one.
const SIDE: u32 = 1;

fn behaviour() -> &'static str {
    CONFIG["operator"].as_str().unwrap_or_default()
}

fn count(key: Option<String>, amount: i64) -> i64 {
    *COUNTS.lock().unwrap().entry(key).and_modify(|count| *count += amount).or_insert(amount)
}

fn add_stats(stats: &Value, count: i64, sum: i64) -> Value {
    json!({"count": int(&stats["count"]) + count, "sum": int(&stats["sum"]) + sum})
}

struct Suite;

impl lifecycle::Guest for Suite {
    fn open() -> Result<(), String> {
        let mut role = Role::Operator;
        match behaviour() {
            "script" => script::open(),
            "pair" => assert_eq!(setup::declare_state("sums", StateKind::Value), SUMS),
            "memory" | "reverse" => {}
            "aggregate" => role = Role::Aggregate,
            "function" => {
                assert_eq!(setup::declare_output("sizes"), SIDE);
                role = Role::WindowFunction;
            }
            other => return Err(format!("there is no operator {other:?}")),
        }
        setup::declare_role(role);
        Ok(())
    }
}

impl record_handler::Guest for Suite {
    fn on_record(key: String, mut value: Vec<u8>, time: i64, input: u32) -> Result<(), String> {
        match behaviour() {
            "script" => return script::on_record(&parse(key.as_bytes()), &parse(&value), time),
            "pair" => {
                let mut sums = state::get(SUMS);
                let side = input as usize;
                if sums.is_null() {
                    sums = json!([0, 0]);
                }
                sums[side] = json!(int(&sums[side]) + int(&parse(&value)[["n", "weight"][side]]));
                state::set(SUMS, sums);
                timers::set(TimeDomain::Event, 4_000_000_000_000);
            }
            "memory" => {
                let row = json!({"key": parse(key.as_bytes()), "count": count(Some(key), 1), "total": count(None, 1)});
                output::emit(0, &bytes(row));
            }
            _ => {
                value.reverse();
                output::emit(0, &value);
                output::emit_watermark(time - int(&CONFIG["lag_ms"]));
            }
        }
        Ok(())
    }

    fn on_timer(key: String, domain: TimeDomain, time: i64) -> Result<(), String> {
        let key = parse(key.as_bytes());
        if behaviour() == "script" {
            return script::on_timer(&key, domain, time);
        }
        output::emit(0, &bytes(json!({"key": key, "sums": state::get(SUMS)})));
        Ok(())
    }
}

impl broadcast_handler::Guest for Suite {
    fn on_broadcast(value: Vec<u8>) -> Result<(), String> {
        script::on_broadcast(&parse(&value));
        Ok(())
    }
}

impl migration::Guest for Suite {
    fn migrate(_: u32, version: u32, value: Vec<u8>) -> Result<Vec<u8>, String> {
        Ok(bytes(int(&parse(&value)) + 1000 * (int(&CONFIG["version"]) - i64::from(version))))
    }
}

impl snapshot::Guest for Suite {
    fn keeps_memory() -> bool {
        behaviour() == "memory"
    }

    fn save() -> Result<Vec<snapshot::Entry>, String> {
        let counts = COUNTS.lock().unwrap().clone();
        Ok(counts.into_iter().map(|(key, count)| snapshot::Entry { key, value: bytes(count) }).collect())
    }

    fn restore(entries: Vec<snapshot::Entry>) -> Result<(), String> {
        for entry in entries {
            count(entry.key, int(&parse(&entry.value)));
        }
        Ok(())
    }
}

impl aggregate::Guest for Suite {
    fn create() -> Result<Vec<u8>, String> {
        Ok(bytes(json!({"count": 0, "sum": 0})))
    }

    fn add(stats: Vec<u8>, records: Vec<Vec<u8>>) -> Result<Vec<u8>, String> {
        let sum = records.iter().map(|record| int(&parse(record)["n"])).sum();
        Ok(bytes(add_stats(&parse(&stats), records.len() as i64, sum)))
    }

    fn merge(first: Vec<u8>, second: Vec<u8>) -> Result<Vec<u8>, String> {
        let second = parse(&second);
        Ok(bytes(add_stats(&parse(&first), int(&second["count"]), int(&second["sum"]))))
    }

    fn result(stats: Vec<u8>) -> Result<Vec<u8>, String> {
        Ok(stats)
    }
}

impl window_function::Guest for Suite {
    fn on_window(key: String, bounds: Option<(i64, i64)>) -> Result<(), String> {
        let key = parse(key.as_bytes());
        let (start, end) = bounds.ok_or("the window has no bounds")?;
        let pages = std::iter::repeat_with(window_records::next_page).take_while(|page| !page.is_empty());
        let ns: Vec<_> = pages.flatten().map(|record| parse(&record)["n"].take()).collect();
        output::emit(0, &bytes(json!({"key": key, "start": start, "end": end, "ns": ns})));
        output::emit(SIDE, &bytes(json!({"key": key, "start": start, "size": ns.len()})));
        Ok(())
    }
}
