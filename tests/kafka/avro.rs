//! Avro in the schema registry's wire format. The registry is a stand-in that serves fixed schemas.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::{Value, json};

use crate::reader;

fn answer(path: &str) -> (u16, Value) {
    let money = json!({"type": "record", "name": "Money", "namespace": "shop", "fields": [
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}]});
    let order = json!({"type": "record", "name": "Order", "namespace": "shop", "fields": [
        {"name": "id", "type": "long"},
        {"name": "note", "type": ["null", "string"]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}},
        {"name": "size", "type": {"type": "enum", "name": "Size", "symbols": ["S", "L"]}},
        {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "boolean"}}},
        {"name": "raw", "type": "bytes"},
        {"name": "price", "type": "Money"},
        {"name": "last", "type": ["null", "string"]}]});
    let references = json!([{"name": "shop.Money", "subject": "the money", "version": 3}]);
    match path {
        "/api/schemas/ids/1" => (200, json!({"schema": order.to_string(), "references": references})),
        "/api/schemas/ids/2" => (200, json!({"schema": "\"string\""})),
        "/api/schemas/ids/3" => (200, json!({"schema": "message M {}", "schemaType": "PROTOBUF"})),
        "/api/schemas/ids/9" => (404, json!({"error_code": 40403})),
        "/api/subjects/the%20money/versions/3" => (200, json!({"schema": money.to_string()})),
        _ => (404, json!({})),
    }
}

/// Wants the user `me` with the password `hunter2`, and fails the first request that has them.
fn start_registry() -> String {
    let (listener, mut has_failed) = (TcpListener::bind("127.0.0.1:0").unwrap(), false);
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head.iter().any(|line| line.ends_with("Basic bWU6aHVudGVyMg==")) {
                false => (401, json!({})),
                true if !std::mem::replace(&mut has_failed, true) => (503, json!({})),
                true => answer(head[0].split(' ').nth(1).unwrap()),
            };
            let _ = write!(stream, "HTTP/1.1 {status} -\r\nconnection: close\r\n\r\n{body}");
        }
    });
    address
}

fn framed(id: u8, datum: &[u8]) -> Value {
    json!([&[0, 0, 0, 0, id], datum].concat())
}

#[test]
fn avro_is_read_as_json_and_what_does_not_fit_is_a_bad_record() {
    let (_broker, topic, registry) = (broker::steady(), Topic::create("avro", 1), start_registry());
    // Integers are doubled, and a length or a union's branch comes before its value.
    let order: &[&[u8]] = &[
        &[14],
        &[0],
        &[0xb8, 0x17],
        &[2],
        &[2],
        &[2, 2, b'a', 4, 1, 0, 0, 0],
        &[2, 255],
        &[4, 0xfb, 0x1e],
        &[2, 4, b'h', b'i'],
    ];
    let order = order.concat();
    let values = [
        framed(1, &order),
        framed(1, &order[..order.len() - 1]),
        framed(1, &order[..order.len() - 4]),
        framed(1, &[&order[..], &[0]].concat()),
        framed(3, &[]),
        framed(9, &[]),
        json!("{}"),
    ];
    topic.produce(values.map(|value| json!({"key": framed(2, &[2, b'k']), "value": value})));
    let more = r#"
        stop = "latest"
        format = "avro"
        key_format = "avro"
        metadata.key = "key"
        [sinks.bad]
        type = "file"
        input = "in.errors"
        path = "bad""#;
    let project = reader("avro", more);
    let run = |password: &str, path: &str| {
        let url = format!("sources.in.schema_registry=http://me:{password}@{registry}/{path}");
        let outcome = project.run(&[&url]);
        assert!(!outcome.stderr.contains(password));
        outcome
    };
    run("hunter3", "api").exits(1).says(&["`schema_registry`", "401"]);
    run("hunter2", "wrong").exits(1).says(&["keeps trying", "`schema_registry`", "404"]);
    let expected = concat!(
        r#"{"id":7,"note":null,"at":"1970-01-01T00:00:01.5Z","day":"1970-01-02","size":"L","tags":{"a":[true,false]},"#,
        r#""raw":"/w==","price":{"amount":-12.50},"last":"hi","key":"k"}"#
    );
    assert_eq!(run("hunter2", "api/").succeeds().stdout.trim(), expected);
    let causes = ["cut short", "cut short", "left over", "PROTOBUF", "does not know it", "wire format"];
    let bad = project.rows("bad");
    assert_eq!(bad.len(), causes.len());
    for (row, cause) in bad.iter().zip(causes) {
        assert!(row["error"].as_str().unwrap().contains(cause), "{row}");
    }
}
