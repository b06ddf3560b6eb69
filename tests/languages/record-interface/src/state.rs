//! State in the SDKs' encoding, written from the WIT's description of it.

use serde_json::{Value, json};

use crate::bindings::wasmill::operator::{list_state, map_state, value_state};

const PAGE: u32 = 100;

pub(crate) fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap()
}

pub(crate) fn bytes(value: impl Into<Value>) -> Vec<u8> {
    value.into().to_string().into_bytes()
}

/// An integer, or 0 for `null`.
pub(crate) fn int(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

pub(crate) fn get(state: u32) -> Value {
    value_state::get(state).map_or(Value::Null, |json| parse(&json))
}

pub(crate) fn set(state: u32, value: impl Into<Value>) {
    value_state::set(state, &bytes(value));
}

pub(crate) fn elements(state: u32) -> Vec<Value> {
    let mut elements = Vec::new();
    let mut next = Some(0);
    while let Some(cursor) = next {
        let page;
        (page, next) = list_state::page(state, cursor, PAGE);
        elements.extend(page.iter().map(|json| parse(json)));
    }
    elements
}

pub(crate) fn map_key(key: impl Into<Value>) -> Vec<u8> {
    match key.into() {
        Value::String(text) => [b"s", text.as_bytes()].concat(),
        Value::Number(number) => [&b"i"[..], &(number.as_i64().unwrap() ^ i64::MIN).to_be_bytes()].concat(),
        other => format!("j{other}").into_bytes(),
    }
}

pub(crate) fn lookup(state: u32, key: impl Into<Value>) -> Value {
    map_state::get(state, &map_key(key)).map_or(Value::Null, |json| parse(&json))
}

pub(crate) fn put(state: u32, key: impl Into<Value>, value: i64) {
    map_state::set(state, &map_key(key), &bytes(value));
}

/// Every `[key, value]` from the encoded key `start` on.
pub(crate) fn entries(state: u32, mut start: Vec<u8>) -> Vec<Value> {
    let mut entries = Vec::new();
    loop {
        let page = map_state::page(state, &start, PAGE);
        let Some((last, _)) = page.last() else { return entries };
        start = [last, &[0][..]].concat();
        entries.extend(page.iter().map(|(key, value)| {
            let key = match (key[0], &key[1..]) {
                (b's', text) => json!(std::str::from_utf8(text).unwrap()),
                (b'i', body) => json!(i64::from_be_bytes(body.try_into().unwrap()) ^ i64::MIN),
                (_, json) => parse(json),
            };
            json!([key, parse(value)])
        }));
    }
}
