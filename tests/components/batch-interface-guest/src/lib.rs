//! The scripted guest on the batch interface, written from the WIT alone so that it can break its rules.

#![cfg(target_family = "wasm")]

#[path = "../../scripted/mod.rs"]
mod scripted;

use std::collections::HashMap;

use bindings::exports::wasmill::operator as exports;
use bindings::wasmill::operator::batch;
use bindings::wasmill::operator::types::TimeDomain;
use scripted::{Code, Interface, items, number, text};
use serde_json::Value;

#[allow(missing_docs, unsafe_code, reason = "generated code")]
mod bindings {
    wit_bindgen::generate!({
        path: "../../../wit",
        inline: "
            package wasmill:tests;
            world migrating {
                include wasmill:operator/batch-operator@0.1.0;
                export wasmill:operator/migration@0.1.0;
            }
        ",
        world: "wasmill:tests/migrating",
        generate_all,
    });
    use super::Guest;
    export!(Guest with_types_in self);
}

struct Guest;

/// One call, at one of its events.
#[derive(Default)]
struct Call {
    event: u32,
    slot: u32,
    /// The watermark and the wall clock.
    now: [i64; 2],
    commands: Vec<u8>,
    /// By state and slot.
    values: HashMap<(u32, u32), Option<Vec<u8>>>,
    /// The earliest timer of each domain that the call has set.
    earliest: [Option<i64>; 2],
    /// Slot, domain and time.
    cancelled: Vec<(u32, u32, i64)>,
    /// A false count of the events that were handled.
    claim: Option<u32>,
}

fn unpack(mut list: &[u8]) -> Vec<Option<Vec<u8>>> {
    let mut unpacked = Vec::new();
    while let Some((length, rest)) = list.split_first_chunk() {
        let length = Some(u32::from_le_bytes(*length)).filter(|&length| length != u32::MAX);
        let (item, rest) = rest.split_at(length.unwrap_or(0) as usize);
        unpacked.push(length.map(|_| item.to_vec()));
        list = rest;
    }
    unpacked
}

impl Call {
    fn apply(&mut self) {
        batch::apply(&std::mem::take(&mut self.commands));
    }
}

impl Interface for Call {
    fn give(&mut self, code: Code, target: u32, a: &[u8], b: &[u8]) {
        let time = || i64::from_le_bytes(a.try_into().unwrap());
        match code {
            Code::Set | Code::Clear => {
                self.values.insert((target, self.slot), (code == Code::Set).then(|| a.to_vec()));
            }
            Code::SetTimer => {
                let earliest = &mut self.earliest[target as usize];
                *earliest = Some(earliest.map_or(time(), |old| old.min(time())));
            }
            Code::CancelTimer => self.cancelled.push((self.slot, target, time())),
            _ => {}
        }
        let header = [code as u32 | target << 16, self.event, a.len() as u32, b.len() as u32];
        self.commands.extend([header.map(u32::to_le_bytes).as_flattened(), a, b].concat());
    }

    fn get(&mut self, state: u32) -> Option<Vec<u8>> {
        if !self.values.contains_key(&(state, self.slot)) {
            for (value, slot) in unpack(&batch::read_values(state, self.slot)).into_iter().zip(self.slot..) {
                self.values.entry((state, slot)).or_insert(value);
            }
        }
        self.values[&(state, self.slot)].clone()
    }

    fn map_get(&mut self, state: u32, key: &[u8]) -> Option<Vec<u8>> {
        self.apply();
        batch::map_get(state, self.event, key)
    }

    fn map_page(&mut self, state: u32, start: &[u8], limit: u32) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.apply();
        let mut page = unpack(&batch::map_page(state, self.event, start, limit)).into_iter().flatten();
        std::iter::from_fn(|| page.next().zip(page.next())).collect()
    }

    fn list_page(&mut self, state: u32, cursor: u64, limit: u32) -> (Vec<Vec<u8>>, Option<u64>) {
        self.apply();
        let (page, next) = batch::list_page(state, self.event, cursor, limit);
        (unpack(&page).into_iter().flatten().collect(), next)
    }

    fn now(&self, domain: TimeDomain) -> i64 {
        self.now[domain as usize]
    }

    fn special(&mut self, step: &Value) -> Option<Value> {
        match text(&step[0]) {
            "words" => {
                self.commands.extend(items(&step[1]).iter().flat_map(|it| (number(it) as u32).to_le_bytes()))
            }
            "claim" => self.claim = Some(number(&step[1]) as u32),
            "read-slot" => drop(batch::read_values(0, number(&step[1]) as u32)),
            "apply" => self.apply(),
            _ => return None,
        }
        Some(Value::Null)
    }
}

impl exports::lifecycle::Guest for Guest {
    fn open() -> Result<(), String> {
        scripted::open()
    }
}

impl exports::migration::Guest for Guest {
    fn migrate(_state: u32, version: u32, value: Vec<u8>) -> Result<Vec<u8>, String> {
        scripted::migrate(version, &value)
    }
}

impl exports::batch_handler::Guest for Guest {
    fn on_batch(events: Vec<u8>, keys: Vec<u8>, values: Vec<u8>, now: i64) -> Result<(u32, Vec<u8>), String> {
        let keys = unpack(&keys);
        let mut call = Call::default();
        for event in events.chunks(32) {
            let long = |at: usize| i64::from_le_bytes(*event[at..].first_chunk().unwrap());
            let word = |at: usize| u32::from_le_bytes(*event[at..].first_chunk().unwrap());
            let time = long(0);
            let kind = word(28) & 0xffff;
            let input = word(28) >> 16;
            call.slot = word(16);
            call.now = [long(8), now];
            if call.earliest.iter().zip(call.now).any(|(timer, now)| timer.is_some_and(|time| time <= now)) {
                break;
            }
            let key = keys.get(call.slot as usize).cloned().flatten().unwrap_or_default();
            let key = String::from_utf8(key).unwrap();
            let record = &values[word(20) as usize..][..word(24) as usize];
            match kind {
                1 | 2 if call.cancelled.contains(&(call.slot, kind - 1, time)) => {}
                1 => scripted::on_timer(&mut call, &key, TimeDomain::Event, time)?,
                2 => scripted::on_timer(&mut call, &key, TimeDomain::Processing, time)?,
                _ => scripted::on_record(&mut call, &key, record, time, input)?,
            }
            call.event += 1;
        }
        Ok((call.claim.unwrap_or(call.event), call.commands))
    }
}
