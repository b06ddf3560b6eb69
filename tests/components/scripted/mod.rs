//! What the two test guests share: each record carries a script, under `do`, that the guest runs.
//!
//! A script is a list of steps such as `["set", "total", 7]`. What the steps read is emitted at its
//! end, under `seen`. The config declares `states`, `outputs` and `fields`, and may give scripts to
//! run `on_open`, for `each` record and `on_timer`. A timer also runs, and clears, the script in the
//! value state `then` if there is one.

mod mischief;

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::bindings::wasmill::operator::setup::{self, StateKind};
use crate::bindings::wasmill::operator::types::TimeDomain;
use crate::bindings::wasmill::operator::{log, metrics};

static CONFIG: OnceLock<Value> = OnceLock::new();

/// The batch interface's commands, in the order of their codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    Emit,
    Set,
    Clear,
    Put,
    Remove,
    Append,
    SetTimer,
    CancelTimer,
    Watermark,
}

/// One interface's way to do things for the current event.
pub trait Interface {
    fn give(&mut self, code: Code, target: u32, a: &[u8], b: &[u8]);
    fn get(&mut self, state: u32) -> Option<Vec<u8>>;
    fn map_get(&mut self, state: u32, key: &[u8]) -> Option<Vec<u8>>;
    fn map_page(&mut self, state: u32, start: &[u8], limit: u32) -> Vec<(Vec<u8>, Vec<u8>)>;
    fn list_page(&mut self, state: u32, cursor: u64, limit: u32) -> (Vec<Vec<u8>>, Option<u64>);
    fn now(&self, domain: TimeDomain) -> i64;
    /// A step that only this interface knows.
    fn special(&mut self, step: &Value) -> Option<Value>;
}

pub fn config() -> &'static Value {
    CONFIG.get_or_init(|| parse(setup::config().as_bytes()))
}

pub fn parse(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

pub fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

fn domain(value: &Value) -> TimeDomain {
    if value == "processing" { TimeDomain::Processing } else { TimeDomain::Event }
}

/// The id of the state of this name, or one that no state has.
fn state(name: &Value) -> u32 {
    items(&config()["states"]).iter().position(|state| state["name"] == *name).map_or(999, |id| id as u32)
}

pub fn open() -> Result<(), String> {
    for state in items(&config()["states"]) {
        let kind = match text(&state["kind"]) {
            "value" => StateKind::Value,
            "list" => StateKind::List,
            "map" => StateKind::Map,
            "reducing" => StateKind::Reducing,
            "aggregating" => StateKind::Aggregating,
            "split-list" => StateKind::SplitList,
            "union-list" => StateKind::UnionList,
            "broadcast" => StateKind::Broadcast,
            other => return Err(format!("no state is of the kind {other}")),
        };
        let id = setup::declare_state(text(&state["name"]), kind);
        setup::set_version(id, number(&state["version"]) as u32, number(&state["oldest"]) as u32);
        if let Some(millis) = state["ttl"].as_u64() {
            setup::set_ttl(id, millis, domain(&state["domain"]));
        }
    }
    for name in items(&config()["outputs"]) {
        setup::declare_output(text(name));
    }
    if let Some(names) = config()["fields"].as_array() {
        setup::select_fields(&names.iter().map(|name| text(name).to_owned()).collect::<Vec<_>>());
    }
    assert_eq!((metrics::declare_counter("tally"), metrics::declare_gauge("level")), (0, 1));
    items(&config()["on_open"]).iter().try_for_each(|step| plain_step(step).map(drop))
}

/// Wraps a value in a note of its old version. The value `"poison"` cannot be migrated.
pub fn migrate(version: u32, value: &[u8]) -> Result<Vec<u8>, String> {
    let value = parse(value);
    if value == "poison" {
        Err("poisoned".to_owned())
    } else {
        Ok(bytes(&json!({ "was": version, "value": value })))
    }
}

pub fn on_record(
    interface: &mut dyn Interface,
    key: &str,
    record: &[u8],
    time: i64,
    input: u32,
) -> Result<(), String> {
    let record = parse(record);
    let event = json!({ "key": parse(key.as_bytes()), "time": time, "input": input, "record": record });
    let seen = run(interface, &event, [&config()["each"], &record["do"]])?;
    interface.give(Code::Emit, 0, &bytes(&json!({ "id": record["id"], "seen": seen })), &[]);
    Ok(())
}

pub fn on_timer(
    interface: &mut dyn Interface,
    key: &str,
    domain: TimeDomain,
    time: i64,
) -> Result<(), String> {
    let name = if domain == TimeDomain::Event { "event" } else { "processing" };
    let mut event = json!({ "key": parse(key.as_bytes()), "time": time, "timer": name });
    let mut then = Value::Null;
    if let id @ ..999 = state(&json!("then")) {
        then = parse(&interface.get(id).unwrap_or_default());
        interface.give(Code::Clear, id, &[], &[]);
    }
    event["seen"] = run(interface, &event, [&config()["on_timer"], &then])?.into();
    interface.give(Code::Emit, 0, &bytes(&event), &[]);
    Ok(())
}

fn run(interface: &mut dyn Interface, event: &Value, scripts: [&Value; 2]) -> Result<Vec<Value>, String> {
    scripts.into_iter().flat_map(items).filter_map(|it| step(interface, event, it).transpose()).collect()
}

fn step(interface: &mut dyn Interface, event: &Value, step: &Value) -> Result<Option<Value>, String> {
    let id = state(&step[1]);
    let map_key = format!("s{}", text(&step[2])).into_bytes();
    let found = |value: Option<Vec<u8>>| Ok(Some(parse(&value.unwrap_or_default())));
    let clock = domain(&step[1]);
    let time = number(&step[2]);
    match text(&step[0]) {
        "show" => return Ok(Some(event[text(&step[1])].clone())),
        "now" => return Ok(Some(interface.now(clock).into())),
        "get" => return found(interface.get(id)),
        "lookup" => return found(interface.map_get(id, &map_key)),
        "entries" => return Ok(Some(entries(interface, id, number(&step[2]) as u32))),
        "elements" => return Ok(Some(elements(interface, id, number(&step[2]) as u32))),
        "count" => {
            let count = json!(number(&parse(&interface.get(id).unwrap_or_default())) + 1);
            interface.give(Code::Set, id, &bytes(&count), &[]);
            return Ok(Some(count));
        }
        "set" => interface.give(Code::Set, id, &bytes(&step[2]), &[]),
        "clear" => interface.give(Code::Clear, id, &[], &[]),
        "put" => interface.give(Code::Put, id, &map_key, &bytes(&step[3])),
        "remove" => interface.give(Code::Remove, id, &map_key, &[]),
        "append" => interface.give(Code::Append, id, &bytes(&step[2]), &[]),
        "timer" => interface.give(Code::SetTimer, clock as u32, &time.to_le_bytes(), &[]),
        "timer-in" => {
            interface.give(Code::SetTimer, clock as u32, &(interface.now(clock) + time).to_le_bytes(), &[])
        }
        "cancel" => interface.give(Code::CancelTimer, clock as u32, &time.to_le_bytes(), &[]),
        "emit" => interface.give(Code::Emit, number(&step[1]) as u32, &bytes(&step[2]), &[]),
        "watermark" => interface.give(Code::Watermark, 0, &number(&step[1]).to_le_bytes(), &[]),
        "set-bytes" => interface.give(Code::Set, id, &vec![b'1'; number(&step[2]) as usize], &[]),
        "repeat" => {
            for _ in 0..number(&step[1]) {
                self::step(interface, event, &step[2])?;
            }
        }
        _ => return interface.special(step).map_or_else(|| plain_step(step), |seen| Ok(Some(seen))),
    }
    Ok(None)
}

/// A step that needs no event.
pub fn plain_step(step: &Value) -> Result<Option<Value>, String> {
    match text(&step[0]) {
        "fail" => return Err(text(&step[1]).to_owned()),
        "log" => log::write(log::Level::Warn, text(&step[1])),
        "debug" => log::write(log::Level::Debug, text(&step[1])),
        "tally" => metrics::add(number(&step[2]) as u32, number(&step[1]) as u64),
        "level" => metrics::set(1, number(&step[1]) as f64),
        "declare" => drop(setup::declare_state("sudden", StateKind::Value)),
        _ => return Ok(mischief::step(step)),
    }
    Ok(None)
}

fn entries(interface: &mut dyn Interface, state: u32, page_size: u32) -> Value {
    let mut all = Vec::new();
    let mut start = Vec::new();
    loop {
        let page = interface.map_page(state, &start, page_size);
        let Some((last, _)) = page.last() else { return all.into() };
        assert!(page.len() <= page_size as usize);
        start = [last.as_slice(), &[0]].concat();
        all.extend(page.iter().map(|(key, value)| json!([String::from_utf8_lossy(&key[1..]), parse(value)])));
    }
}

fn elements(interface: &mut dyn Interface, state: u32, page_size: u32) -> Value {
    let mut all = Vec::new();
    let mut cursor = Some(0);
    while let Some(from) = cursor {
        let page;
        (page, cursor) = interface.list_page(state, from, page_size);
        assert!(page.len() <= page_size as usize);
        all.extend(page.iter().map(|value| parse(value)));
    }
    all.into()
}
