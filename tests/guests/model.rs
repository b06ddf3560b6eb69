//! Random scripts give what a naive model gives, through both interfaces and at any batch size.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use wasmill_tests::{Value, assert_same_rows, json};

use crate::{BATCH_GUEST, RECORD_GUEST, project};

const MAX_DELAY: i64 = 5;
const TTL: i64 = 25;

/// All state and timers, with one event handled at a time.
#[derive(Clone, Default)]
struct Model {
    ttl: Option<i64>,
    /// By key, state and map key or list index: the value and its expiry.
    cells: BTreeMap<[String; 3], (Value, i64)>,
    timers: BTreeSet<(i64, String)>,
    appended: u32,
    watermark: i64,
    is_ending: bool,
}

impl Model {
    /// What the script sees, or `None` if it fails. `told` is the watermark that the guest is told.
    fn run(&mut self, key: &str, time: i64, told: i64, script: &Value) -> Option<Vec<Value>> {
        let before = self.clone();
        let mut seen = Vec::new();
        let watermark = self.watermark;
        let expiry = self.ttl.map_or(i64::MAX, |ttl| time.max(watermark) + ttl);
        self.cells.retain(|_, (_, expiry)| *expiry > watermark);
        for step in script.as_array().into_iter().flatten() {
            let word = |index: usize| step[index].as_str().unwrap_or_default().to_owned();
            let at = |sub: String| [key.to_owned(), word(1), sub];
            let is_own = |address: &[String; 3]| address[..2] == at(String::new())[..2];
            let own = self.cells.iter().filter(|(address, _)| is_own(address));
            let timer = (step[2].as_i64().unwrap_or_default(), key.to_owned());
            match word(0).as_str() {
                "now" => seen.push(told.into()),
                "get" | "lookup" => seen.push(self.cells.get(&at(word(2))).map(|cell| cell.0.clone()).into()),
                "entries" => seen.push(own.map(|(address, cell)| json!([address[2], cell.0])).collect()),
                "elements" => seen.push(own.map(|(_, cell)| cell.0.clone()).collect()),
                "set" if word(1) == "then" => {
                    drop(self.cells.insert(at(String::new()), (step[2].clone(), i64::MAX)))
                }
                "set" => drop(self.cells.insert(at(String::new()), (step[2].clone(), expiry))),
                "put" => drop(self.cells.insert(at(word(2)), (step[3].clone(), expiry))),
                "append" => {
                    self.appended += 1;
                    self.cells.insert(at(format!("{:09}", self.appended)), (step[2].clone(), expiry));
                }
                "remove" => drop(self.cells.remove(&at(word(2)))),
                "clear" => self.cells.retain(|address, _| !is_own(address)),
                "timer" if self.is_ending => {}
                "timer" => drop(self.timers.insert(timer)),
                "cancel" => drop(self.timers.remove(&timer)),
                _ => {
                    *self = before;
                    return None;
                }
            }
        }
        Some(seen)
    }

    /// Fires the timers up to `watermark`. Each gives a row, or `None` if it fails.
    fn advance(&mut self, watermark: i64, results: &mut Vec<Option<Value>>) {
        self.is_ending = watermark == i64::MAX;
        while self.timers.first().is_some_and(|(time, _)| *time <= watermark) {
            let (time, key) = self.timers.pop_first().unwrap();
            self.watermark = self.watermark.max(time);
            let then =
                self.cells.get(&[key.clone(), "then".into(), String::new()]).map(|cell| cell.0.clone());
            let mut script = vec![json!(["clear", "then"])];
            script.extend(then.iter().flat_map(|then| then.as_array().unwrap().clone()));
            let seen = self.run(&key, time, time, &script.into());
            results
                .push(seen.map(|seen| json!({ "key": key, "time": time, "timer": "event", "seen": seen })));
        }
        self.watermark = watermark;
    }
}

fn expected(records: &[Value], ttl: Option<i64>) -> Vec<Option<Value>> {
    let mut model = Model { ttl, watermark: i64::MIN, ..Model::default() };
    let mut results = Vec::new();
    for record in records {
        let time = record["t"].as_i64().unwrap();
        let seen = model.run(record["k"].as_str().unwrap(), time, model.watermark, &record["do"]);
        results.push(seen.map(|seen| json!({ "id": record["id"], "seen": seen })));
        model.advance(model.watermark.max(time - MAX_DELAY - 1), &mut results);
    }
    model.advance(i64::MAX, &mut results);
    results
}

/// Timers fall on few times near `time`, so that they are often set twice, cancelled, or already due.
fn script(rng: &mut Rng, time: i64, depth: u32) -> Value {
    let step = |rng: &mut Rng| {
        let value = rng.u8(..);
        let entry = rng.char('p'..='t').to_string();
        let due = (time + rng.i64(-10..20)) / 4 * 4;
        let page = rng.u32(1..4);
        match rng.u8(..100) {
            0..8 => json!(["get", rng.choice(["v", "r"])]),
            8..16 => json!(["set", rng.choice(["v", "r"]), value]),
            16..24 => json!(["put", "m", entry, value]),
            24..28 => json!(["remove", "m", entry]),
            28..33 => json!(["lookup", "m", entry]),
            33..39 => json!(["entries", "m", page]),
            39..48 => json!(["append", "l", value]),
            48..54 => json!(["elements", "l", page]),
            54..58 => json!(["clear", rng.choice(["v", "m", "l"])]),
            58..72 => json!(["timer", "event", due]),
            72..82 => json!(["cancel", "event", due]),
            82..94 if depth < 2 => json!(["set", "then", script(rng, time + 5, depth + 1)]),
            98 => json!(["fail", "refused"]),
            99 => json!(["panic", "broken"]),
            _ => json!(["now", "event"]),
        }
    };
    (0..rng.u8(1..5)).map(|_| step(rng)).collect()
}

fn agrees_with_the_model(seed: u64, ttl: Option<i64>) {
    let rng = &mut Rng::with_seed(seed);
    let record = |id: i64| {
        let time = 1000 + id + rng.i64(-8..4);
        json!({ "id": id, "t": time, "k": rng.char('a'..='f').to_string(), "do": script(rng, time, 0) })
    };
    let records: Vec<_> = (0..1500).map(record).collect();
    let state = |(name, kind)| match ttl.filter(|_| name != "then") {
        Some(ttl) => json!({ "name": name, "kind": kind, "ttl": ttl }),
        None => json!({ "name": name, "kind": kind }),
    };
    let states =
        [("v", "value"), ("r", "reducing"), ("m", "map"), ("l", "list"), ("then", "aggregating")].map(state);
    let results = expected(&records, ttl);
    let rows: Vec<_> = results.iter().flatten().cloned().collect();
    assert!(rows.len() > 1700 && results.len() > rows.len() + 50, "there are too few timers or failures");
    for (interface, setting) in [
        (RECORD_GUEST, "batch_size=1024"),
        (BATCH_GUEST, "batch_size=1024"),
        (BATCH_GUEST, "batch_size=7"),
        (BATCH_GUEST, "state.backend=rocksdb"),
        (BATCH_GUEST, "parallelism=3"),
    ] {
        let project = project(interface, json!({ "states": states }), records.clone());
        project.run(&[setting, &format!("sources.in.time.max_delay={MAX_DELAY}ms")]).succeeds();
        if setting != "parallelism=3" {
            let first_difference =
                project.rows("out").into_iter().zip(&rows).find(|(found, row)| found != *row);
            assert_eq!(first_difference, None, "{interface} with {setting}");
        }
        assert_same_rows(&project.rows("out"), &rows);
        assert_eq!(project.rows("errors").len(), results.len() - rows.len(), "{interface} with {setting}");
    }
}

#[test]
fn state_timers_and_failures() {
    agrees_with_the_model(1, None);
}

#[test]
fn state_that_expires_in_event_time() {
    agrees_with_the_model(2, Some(TTL));
}
