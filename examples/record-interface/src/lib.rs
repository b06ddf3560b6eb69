//! Counts each key's records, and emits the count once the key has been quiet for a minute.
#![cfg(target_family = "wasm")]
#![allow(missing_docs, unsafe_code, reason = "the bindings are generated")]

use exports::wasmill::operator::{lifecycle, record_handler};
use wasmill::operator::setup::{self, StateKind};
use wasmill::operator::types::TimeDomain;
use wasmill::operator::{output, timers, value_state};

wit_bindgen::generate!({ path: "../../wit", world: "record-operator" });

const QUIET_MILLIS: i64 = 60_000;

// States are numbered in the order in which `open` declares them.
const COUNT: u32 = 0;
const DEADLINE: u32 = 1;
const MAIN_OUTPUT: u32 = 0;

// A value is any bytes. A decimal number is also JSON, so the SDKs and `wasmill state` can read it.
fn get(state: u32) -> Option<i64> {
    String::from_utf8(value_state::get(state)?).ok()?.parse().ok()
}

fn set(state: u32, value: i64) {
    value_state::set(state, value.to_string().as_bytes());
}

struct Visits;

impl lifecycle::Guest for Visits {
    fn open() -> Result<(), String> {
        setup::declare_state("count", StateKind::Value);
        setup::declare_state("deadline", StateKind::Value);
        Ok(())
    }
}

impl record_handler::Guest for Visits {
    fn on_record(_key: String, _record: Vec<u8>, time: i64, _input: u32) -> Result<(), String> {
        if time == i64::MIN {
            return Err("the record has no time".to_owned());
        }
        set(COUNT, get(COUNT).unwrap_or(0) + 1);
        let old = get(DEADLINE).inspect(|&old| timers::cancel(TimeDomain::Event, old));
        let deadline = old.unwrap_or(i64::MIN).max(time + QUIET_MILLIS);
        timers::set(TimeDomain::Event, deadline);
        set(DEADLINE, deadline);
        Ok(())
    }

    fn on_timer(key: String, _: TimeDomain, _time: i64) -> Result<(), String> {
        // A key is JSON text already.
        let row = format!(r#"{{"user":{key},"clicks":{}}}"#, get(COUNT).unwrap_or(0));
        output::emit(MAIN_OUTPUT, row.as_bytes());
        value_state::clear(COUNT);
        value_state::clear(DEADLINE);
        Ok(())
    }
}

export!(Visits);
