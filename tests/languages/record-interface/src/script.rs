//! The `script` behaviour: each record says what to do with state and timers.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::bindings::wasmill::operator::setup::{self, StateKind};
use crate::bindings::wasmill::operator::types::TimeDomain::{self, Event, Processing};
use crate::bindings::wasmill::operator::{list_state, log, map_state, metrics, output, timers, value_state};
use crate::state::{bytes, elements, entries, get, int, lookup, map_key, put, set};
use crate::{CONFIG, SIDE, add_stats};

/// The ids that the host gave. They are declared in another order than in the Rust SDK's guest, since
/// stored state is found by name.
struct Ids {
    rules: u32,
    lists: [u32; 3],
    maps: [u32; 3],
    stats: u32,
    most: u32,
    last: u32,
    seq: u32,
    handled: u32,
    last_n: u32,
}

static IDS: LazyLock<Ids> = LazyLock::new(|| Ids {
    rules: setup::declare_state("rules", StateKind::Broadcast),
    lists: [
        versioned("list", StateKind::List),
        setup::declare_state("split", StateKind::SplitList),
        setup::declare_state("union", StateKind::UnionList),
    ],
    maps: [
        versioned("by_n", StateKind::Map),
        setup::declare_state("by_s", StateKind::Map),
        setup::declare_state("by_pair", StateKind::Map),
    ],
    stats: setup::declare_state("stats", StateKind::Aggregating),
    most: setup::declare_state("most", StateKind::Reducing),
    last: versioned("last", StateKind::Value),
    seq: setup::declare_state("seq", StateKind::Value),
    handled: metrics::declare_counter("handled"),
    last_n: metrics::declare_gauge("last_n"),
});

fn versioned(name: &str, kind: StateKind) -> u32 {
    let state = setup::declare_state(name, kind);
    setup::set_version(state, int(&CONFIG["version"]) as u32, 0);
    if let Some(millis) = CONFIG["ttl_ms"].as_u64() {
        setup::set_ttl(state, millis, Event);
    }
    state
}

pub(crate) fn open() {
    setup::set_ttl(IDS.most, 3_600_000, Processing);
    assert_eq!(setup::declare_output("alarms"), SIDE);
    setup::select_fields(&["op", "n", "s"].map(String::from));
}

fn next_seq() -> i64 {
    let seq = int(&get(IDS.seq)) + 1;
    set(IDS.seq, seq);
    seq
}

pub(crate) fn on_record(key: &Value, record: &Value, time: i64) -> Result<(), String> {
    let op = record["op"].as_str().unwrap();
    let n = int(&record["n"]);
    let s = record["s"].as_str().unwrap();
    let seq = next_seq();
    let [by_n, by_s, _] = IDS.maps;
    metrics::add(IDS.handled, 1);
    metrics::set(IDS.last_n, n as f64);
    match op {
        "add" => add(n, s, seq),
        "fill" => (0..n).for_each(|i| {
            list_state::append(IDS.lists[0], &bytes(i));
            put(by_n, i, i);
        }),
        "remove" => {
            value_state::clear(IDS.last);
            map_state::remove(by_n, &map_key(n));
            map_state::remove(by_s, &map_key(s));
        }
        "clear" => {
            [IDS.last, IDS.most, IDS.stats].into_iter().for_each(value_state::clear);
            IDS.lists.into_iter().for_each(list_state::clear);
            IDS.maps.into_iter().for_each(map_state::clear);
        }
        "show" => show(key, time, n, s),
        "set" => timers::set(Event, n),
        "cancel" => timers::cancel(Event, n),
        "set-clock" => timers::set(Processing, n),
        "cancel-clock" => timers::cancel(Processing, n),
        "log" => log::write(log::Level::Warn, &format!("note {n}")),
        _ => {
            add(n, s, seq);
            show(key, time, n, s);
            timers::set(Event, n);
            assert!(op == "fail", "refused {n}");
            return Err(format!("refused {n}"));
        }
    }
    Ok(())
}

fn add(n: i64, s: &str, seq: i64) {
    let [by_n, by_s, by_pair] = IDS.maps;
    set(IDS.last, n);
    IDS.lists.into_iter().for_each(|list| list_state::append(list, &bytes(n)));
    set(IDS.most, get(IDS.most).as_i64().max(Some(n)));
    set(IDS.stats, add_stats(&get(IDS.stats), 1, n));
    put(by_n, n, seq);
    put(by_s, s, int(&lookup(by_s, s)) + n);
    put(by_pair, json!([s, n]), n);
}

fn show(key: &Value, time: i64, n: i64, s: &str) {
    let [list, split, union] = IDS.lists.map(elements);
    let [by_n, by_s, by_pair] = IDS.maps.map(|map| entries(map, Vec::new()));
    let from: Vec<_> = entries(IDS.maps[0], map_key(n)).into_iter().take(3).collect();
    let row = json!({
        "key": key, "time": time, "watermark": Some(timers::now(Event)).filter(|&time| time > i64::MIN),
        "clock": timers::now(Processing) > 1_600_000_000_000,
        "seq": get(IDS.seq), "last": get(IDS.last), "most": get(IDS.most), "stats": get(IDS.stats),
        "list": list, "split": split, "union": union,
        "by_n": by_n, "by_s": by_s, "by_pair": by_pair, "from": from,
        "rules": entries(IDS.rules, Vec::new()), "rule": lookup(IDS.rules, s),
    });
    output::emit(0, &bytes(row));
}

pub(crate) fn on_timer(key: &Value, domain: TimeDomain, time: i64) -> Result<(), String> {
    let watermark = (domain == Event).then(|| timers::now(Event));
    output::emit(SIDE, &bytes(json!({"key": key, "seq": next_seq(), "time": time, "watermark": watermark})));
    if domain == Event && time % 5 == 0 {
        timers::set(Event, time + 60_001);
    }
    if domain == Event && time % 11 == 0 { Err(format!("refused {time}")) } else { Ok(()) }
}

pub(crate) fn on_broadcast(rule: &Value) {
    match rule["n"].as_i64() {
        Some(n) => put(IDS.rules, rule["s"].clone(), n),
        None => map_state::remove(IDS.rules, &map_key(rule["s"].clone())),
    }
}
