//! Protobuf in files and pipes, written and read by Google's library on the other side.

use std::time::Duration;

use wasmill_tests::peer::{Peer, with_schemas};
use wasmill_tests::{Project, Value, json, to_lines};

use crate::{KEEP_ERRORS, copying, gzip, paced, printing};

const ORDERS: &str = "format = 'protobuf', schema = 'shop/order.proto'";

fn peer(project: &Project) -> Peer<'_> {
    Peer::protobuf(project, "shop/order.proto", "shop.Order")
}

/// `row` with the defaults of the fields that it lacks.
fn order(row: Value) -> Value {
    let mut whole = json!({
        "id": 0, "customer_name": "", "status": "NEW", "placed": null, "total": null, "lines": [], "points": {},
        "note": null, "card": null, "voucher": null, "steps": [], "token": "", "weight": 0.0, "share": 0.0, "serial": 0,
        "gift": false, "rating": null, "wait": null, "extra": null, "detail": null, "shelves": {}, "parent": null,
    });
    whole.as_object_mut().unwrap().extend(row.as_object().unwrap().clone());
    whole
}

#[test]
fn every_kind_of_field_is_read_and_written_as_googles_library_has_it() {
    let project = with_schemas(printing(&format!("type = 'file', path = 'in', {ORDERS}")));
    let full = json!({
        "id": i64::MIN, "customer_name": "é\"\n".repeat(50), "status": "PAID", "placed": "2024-03-01T09:30:00.000000001Z",
        "total": {"currency": "EUR", "cents": -5}, "lines": [{"item": "a", "count": 2}, {"item": "", "count": 0}],
        "points": {"": 0, "a": -1}, "note": "", "voucher": {"currency": "", "cents": 0}, "steps": [-1, 0, 300],
        "token": "/wA=", "weight": 0.1, "share": 0.1, "serial": u64::MAX, "gift": true, "rating": 0, "wait": "-1.5s",
        "extra": {"a": [null, 1.5, "x", true, {}]}, "shelves": {"-7": {"item": "b", "count": 1}},
        "detail": {"@type": "type.googleapis.com/shop.Money", "currency": "USD", "cents": 1},
        "parent": order(json!({"status": 9, "placed": "1969-12-31T23:59:59.5Z"})),
    });
    // An empty message is one zero byte, and such bytes are padding at the start of text.
    let rows = [order(json!({})), order(full)];
    let given = [json!({}), rows[1].clone()].map(without_nulls);
    let file = peer(&project).write(&given, "null");
    for content in [file.clone(), gzip(&file)] {
        assert_eq!(project.write("in", content).run(&[]).succeeds().rows(), rows);
    }

    project.write("in.jsonl", to_lines(rows));
    let sink = format!("sinks.out={{ type = 'file', input = 'in', path = 'out', {ORDERS} }}");
    project.run(&["sources.in={ type = 'file', path = 'in.jsonl' }", &sink]).succeeds();
    assert_eq!(peer(&project).read("out"), peer(&project).decode(&peer(&project).encode(&given)));
}

fn without_nulls(mut row: Value) -> Value {
    row.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    row.get_mut("parent").into_iter().for_each(|parent| *parent = without_nulls(parent.take()));
    row
}

#[test]
fn a_file_is_copied_once_through_kills() {
    let project = with_schemas(copying(&format!("path = 'in', {ORDERS}")));
    let rows =
        Vec::from_iter((1..=400).map(|id| json!({"id": id.to_string(), "card": "\n".repeat(id % 20)})));
    project.write("in", peer(&project).write(&rows, "null"));
    let sink = ["sinks.out.format=protobuf", "sinks.out.schema=shop/order.proto"].map(String::from);
    let args = |start| [paced(start)].into_iter().chain(sink.clone()).collect();
    assert!(project.run_with_kills(3, Duration::from_millis(30), args) > 0);
    assert_eq!(peer(&project).read("out"), rows);
}

fn delimited(datum: &[u8]) -> Vec<u8> {
    let (mut framed, mut length) = (Vec::new(), datum.len());
    while length >= 0x80 {
        framed.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&framed, &[length as u8][..], datum].concat()
}

#[test]
fn a_message_that_does_not_fit_costs_only_itself() {
    let nested = (0..101).fold(Vec::new(), |inner, _| [&[0xe2, 0x12], &delimited(&inner)[..]].concat());
    let groups = [[0xb3, 0x06]; 101].concat();
    let bad: [(&[u8], &str); 6] = [
        (b"\x12\x05ab", "cut short"),
        (b"\x2a\x03\x0a\x01\xff", "the field `total.currency` is not UTF-8"),
        (b"\x10\x01", "`customer_name` is string, but was written as another type"),
        (&nested, "nested more than 100 levels"),
        (&groups, "nested too deeply"),
        (&vec![0; (16 << 20) + 1], "over the limit of 16 MiB"),
    ];
    // Its fields come twice and out of order, and one of them is unknown.
    let good = b"\x4a\x01c\x08\x01\x52\x02\x10\x02\xf8\x07\x01\x08\x07\x52\x03\x0a\x01X\x58\x01\x5a\x01\x02";
    let content = bad.iter().flat_map(|(datum, _)| [delimited(datum), delimited(good)]).chain([vec![9, 8]]);
    let project = with_schemas(printing(&format!("type = 'file', path = 'in', {ORDERS}")));
    let rows = project.write("in", Vec::from_iter(content).concat()).run(&[KEEP_ERRORS]).succeeds().rows();
    let expected = order(json!({"id": 7, "voucher": {"currency": "X", "cents": 1}, "steps": [-1, 1]}));
    assert_eq!(rows, vec![expected; bad.len()]);
    let errors = project.rows("errors");
    assert_eq!(errors.len(), bad.len() + 1);
    for ((error, cause), line) in errors.iter().zip(bad.map(|it| it.1).iter().chain(&["cut short"])).zip(0..)
    {
        assert!(error["error"].as_str().unwrap().contains(cause), "{}", error["error"]);
        assert_eq!(error["line"], 2 * line + 1);
    }
}

#[test]
fn a_record_that_the_schema_cannot_hold_is_refused_by_its_field() {
    let bad = [
        (json!({"id": 1.5}), "the field `id` is int64 and cannot hold 1.5"),
        (json!({"lines": [{"count": -1}]}), "`lines.count` is uint32"),
        (json!({"steps": [null]}), "`steps` is sint32 and cannot hold null"),
        (json!({"statuss": "NEW"}), "`statuss` is not in the schema; did you mean `status`?"),
        (json!({"status": "LOST"}), "is shop.Order.Status and cannot hold"),
        (json!({"card": "c", "voucher": {}}), "is in one `oneof` with `card`"),
        (json!({"placed": "soon"}), "`placed` is google.protobuf.Timestamp"),
        (json!([]), "the value is shop.Order"),
    ];
    let project = with_schemas(Project::new(&format!(
        "sources.in = {{ type = 'file', path = 'in.jsonl' }}
         sinks.out = {{ type = 'file', input = 'in', path = 'out', {ORDERS} }}
         sinks.errors = {{ type = 'stdout', input = 'out.errors' }}"
    )));
    let good = json!({"id": "7", "customerName": 10115, "placed": 1_700_000_000_000_i64, "unused": null});
    project.write("in.jsonl", to_lines(bad.iter().map(|(row, _)| row.clone()).chain([good])));
    let errors = project.run(&[]).succeeds().rows();
    assert_eq!(errors.len(), bad.len());
    for (error, (_, cause)) in errors.iter().zip(bad) {
        assert!(error["error"].as_str().unwrap().contains(cause), "{error}");
    }
    let written = json!({"id": "7", "customer_name": "10115", "placed": "2023-11-14T22:13:20Z"});
    assert_eq!(peer(&project).read("out"), [written]);
}

#[test]
fn proto2_and_the_types_that_registries_know_pass_through_a_pipe_at_once() {
    let project = printing("type = 'stdin', format = 'protobuf', schema = 'old.proto'");
    let schema = "syntax = 'proto2'; import 'confluent/type/decimal.proto'; import 'confluent/meta.proto';
        message Old {
          required int32 id = 1;
          optional string city = 2 [default = 'Rome', (confluent.field_meta).doc = 'where'];
          repeated group Part = 3 { optional bool on = 1; }
          optional confluent.type.Decimal price = 4;
        }";
    project.write("old.proto", schema);
    let datum = b"\x08\x01\x1b\x08\x01\x1c\x22\x06\x0a\x02\xfb\x1e\x18\x02";
    let mut job = project.start::<&str>(&[]);
    job.send(delimited(b"\x08\x02"));
    job.wait_for_rows(1);
    job.send([delimited(datum), delimited(b"")].concat());
    let outcome = job.wait().exits(1).says(&["`id` is required"]);
    assert!(outcome.stdout.starts_with("{\"id\":2,\"city\":null,\"part\":[],\"price\":null}\n"));

    let mut job = project.start(&["sources.in.protobuf.defaults=true"]);
    job.send(delimited(datum));
    let row = job.wait().succeeds().stdout;
    assert_eq!(row, "{\"id\":1,\"city\":\"Rome\",\"part\":[{\"on\":true}],\"price\":-12.50}\n");

    let sink =
        "sinks.out={ type = 'file', input = 'in', path = 'out', format = 'protobuf', schema = 'old.proto' }";
    let mut job = project.start(&["sources.in={ type = 'stdin' }", sink]);
    job.send(row.replace("\"Rome\"", "null"));
    job.wait().succeeds();
    assert_eq!(std::fs::read(&project.files("out", "part-")[0]).unwrap(), delimited(datum));
}

#[test]
fn check_finds_mistakes_in_a_schema() {
    for (keys, reason) in [
        ("format = 'protobuf'", "Protobuf needs `schema = \"FILE.proto\"`"),
        ("format = 'protobuf', schema = 'none.proto'", "cannot read none.proto"),
        ("format = 'protobuf', schema = 'bad.proto'", "bad.proto:2:13: name 'Lost' is not defined"),
        ("format = 'protobuf', schema = 'lonely.proto'", "import 'money.proto' not found"),
        (&format!("{ORDERS}, message = 'shop.Ordre'"), "did you mean `shop.Order`?"),
        ("schema = 'shop/order.proto'", "it applies only to `format = \"avro\"` or `\"protobuf\"`"),
    ] {
        let project = with_schemas(printing(&format!("type = 'stdin', {keys}")));
        project.write("bad.proto", "syntax = 'proto3';\nmessage A { Lost a = 1; }");
        project.write("lonely.proto", "import 'money.proto'; message A {}");
        project.check().exits(2).says(&[reason]);
    }
    let project =
        printing("type = 'stdin', format = 'protobuf', schema = 'lonely.proto', import_paths = 'shop'");
    with_schemas(project).write("lonely.proto", "import 'money.proto'; message A {}").check().succeeds();
}

#[test]
fn a_table_takes_flinks_types_and_plainer_ones() {
    let project = with_schemas(Project::new(""));
    let table = |columns: &str| {
        format!(
            "CREATE TABLE t (id BIGINT, {columns}) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'protobuf',
               'protobuf.message-class-name' = 'com.example.Orders$Order', 'protobuf.schema' = 'shop/order.proto');"
        )
    };
    let run =
        |script: String| project.write("job.sql", script).wasmill(&["run", "job.sql"]).succeeds().rows();
    let plain =
        table("status STRING, placed TIMESTAMP(3), lines ARRAY<ROW<item STRING>>, token BYTES, rating INT");
    let values = "7, 'PAID', TIMESTAMP '2024-03-01 09:30:00.250', ARRAY[ROW('a')], CAST('é' AS BYTES), 5";
    run(format!("{plain} INSERT INTO t SELECT {values}"));
    let written = json!({
        "id": "7", "status": "PAID", "placed": "2024-03-01T09:30:00.250Z", "lines": [{"item": "a"}], "token": "w6k=",
        "rating": 5,
    });
    assert_eq!(peer(&project).read("out"), [written]);
    let read = run(format!("{plain} SELECT status, HOUR(placed) h, lines[1].item i, rating FROM t"));
    assert_eq!(read, [json!({"status": "PAID", "h": 9, "i": "a", "rating": 5})]);
    let flinks = table("status INT, placed ROW<seconds BIGINT, nanos INT>, rating ROW<`value` INT>");
    let read = run(format!("{flinks} SELECT status, placed.nanos, rating.`value` FROM t"));
    assert_eq!(read, [json!({"status": 1, "nanos": 250_000_000, "value": 5})]);
    project.write("job.sql", table("statuss STRING") + "SELECT * FROM t");
    project.wasmill(&["check", "job.sql"]).exits(2).says(&["no field `statuss`; did you mean `status`?"]);
}
