//! Avro in the schema registry's wire format. The registry is a stand-in that serves fixed schemas.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::{Value, json};

use crate::reader;

/// `asked` counts the requests for `path`.
fn answer(path: &str, asked: usize) -> (u16, Value) {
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
    let lax = json!({"type": "record", "name": "Row", "namespace": "my-db.2024", "aliases": ["old row"], "fields": [
        {"name": "first-name", "type": "string", "default": null},
        {"name": "default", "type": ["string", "null"], "default": 7},
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["on hold"], "default": "none"}},
        {"name": "next", "type": ["null", "my-db.2024.Row"]}]});
    let events = json!(["null", "shop.Money", {"type": "record", "name": "shop.Refund", "fields": [
        {"name": "_type", "type": "int"}]}]);
    match path {
        "/api/schemas/ids/1" => (200, json!({"schema": order.to_string(), "references": references})),
        "/api/schemas/ids/2" => (200, json!({"schema": "\"string\""})),
        "/api/schemas/ids/3" => (200, json!({"schema": "message M {}", "schemaType": "PROTOBUF"})),
        "/api/schemas/ids/9" => (404, json!({"error_code": 40403})),
        "/api/schemas/ids/4" => (200, json!({"schema": lax.to_string()})),
        "/api/schemas/ids/5" => (200, json!({"schema": "\"bytes\""})),
        "/api/schemas/ids/6" => (200, json!({"schema": events.to_string(), "references": references})),
        "/api/schemas/ids/7" | "/api/schemas/ids/8" if asked == 1 => (404, json!({"error_code": 40403})),
        "/api/schemas/ids/7" | "/api/schemas/ids/8" => (200, json!({"schema": "\"long\""})),
        "/api/schemas/guids/07070707-0707-0707-0707-070707070707" => (200, json!({"schema": "\"string\""})),
        // This version was deleted softly.
        "/api/subjects/the%20money/versions/3" => (404, json!({"error_code": 40402})),
        "/api/subjects/the%20money/versions/3?deleted=true" => (200, json!({"schema": money.to_string()})),
        _ => (404, json!({})),
    }
}

/// Wants the user `me` with the password `hunter2`, and fails the first request that has them.
fn start_registry() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut has_failed = false;
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut asked = HashMap::<String, usize>::new();
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head.iter().any(|line| line.ends_with("Basic bWU6aHVudGVyMg==")) {
                false => (401, json!({})),
                true if !std::mem::replace(&mut has_failed, true) => (503, json!({})),
                true => {
                    let path = head[0].split(' ').nth(1).unwrap();
                    answer(path, *asked.entry(path.to_owned()).and_modify(|count| *count += 1).or_insert(1))
                }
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
    let _broker = broker::steady();
    let topic = Topic::create("avro", 1);
    let registry = start_registry();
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

#[test]
fn what_confluents_reader_takes_is_read() {
    let _broker = broker::steady();
    let topic = Topic::create("avro-lax", 1);
    let registry = start_registry();
    let guid = [&[1][..], &[7; 16]].concat();
    let values = [
        framed(4, &[2, b'a', 2, 2, b'7', 0, 0]),
        framed(5, &[255; 3]),
        framed(6, &[2, 2, 1]),
        framed(6, &[4, 6]),
        json!([&guid[..], &[2, b'p']].concat()),
        // The registry knows each at the second request. The first gets a moment's grace, which is then used up.
        framed(7, &[2]),
        framed(8, &[4]),
        framed(8, &[6]),
    ];
    let in_header = json!({"value": [2, b'h'], "headers": {"__value_schema_id": guid}});
    topic.produce(values.map(|value| json!({"value": value})).into_iter().chain([in_header]));
    let more =
        "stop = 'latest'\nformat = 'avro'\n[sinks.bad]\ntype = 'file'\ninput = 'in.errors'\npath = 'bad'";
    let project = reader("avro-lax", more);
    let rows = project
        .run(&[&format!("sources.in.schema_registry=http://me:hunter2@{registry}/api")])
        .succeeds()
        .rows();
    let expected = json!([
        {"first-name": "a", "default": null, "id": "7", "state": "on hold", "next": null},
        "////",
        {"_type": "shop.Money", "amount": 0.01},
        {"__type": "shop.Refund", "_type": 3},
        "p",
        1,
        3,
        "h",
    ]);
    assert_eq!(json!(rows), expected);
    assert_eq!(project.rows("bad").iter().map(|row| &row["offset"]).collect::<Vec<_>>(), [6]);
}
