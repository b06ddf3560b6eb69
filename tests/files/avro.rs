//! Avro's container files, written and read by fastavro on the other side.

use std::time::Duration;

use wasmill_tests::peer::{Peer, with_schemas};
use wasmill_tests::{Project, Value, json, to_lines};

use crate::{KEEP_ERRORS, copying, paced, printing};

fn orders(count: i64) -> Vec<Value> {
    (0..count).map(|id| json!({"id": id, "token": {"bytes": [10, 0]}})).collect()
}

fn ids(rows: &[Value]) -> Vec<i64> {
    rows.iter().map(|row| row["id"].as_i64().unwrap()).collect()
}

#[test]
fn files_in_each_codec_are_copied_once_through_kills() {
    let project = with_schemas(copying("path = 'in'"));
    let peer = Peer::avro(&project, "order.avsc");
    let rows = orders(800);
    let files = Vec::from_iter(
        rows.chunks(200).zip(["null", "deflate", "snappy", "zstandard"]).map(|it| peer.write(it.0, it.1)),
    );
    project.write("in/a.avro", &files[0]).write("in/b.avro", files[1..].concat());
    let sink = ["sinks.out.format=avro", "sinks.out.schema=order.avsc"].map(String::from);
    let args = |start| [paced(start)].into_iter().chain(sink.clone()).collect();
    assert!(project.run_with_kills(4, Duration::from_millis(60), args) > 0);
    assert_eq!(ids(&peer.read("out")), ids(&rows));
}

#[test]
fn values_and_defaults_are_written_and_misfits_are_refused() {
    let project = with_schemas(Project::new(
        "sources.in = { type = 'file', path = 'in.jsonl' }
         sinks.out = { type = 'file', input = 'in', path = 'out', format = 'avro', schema = 'order.avsc' }
         sinks.errors = { type = 'stdout', input = 'out.errors' }",
    ));
    let bad = [
        (json!({"note": "x"}), "`id` is missing"),
        (json!({"id": null}), "`id` is long and cannot hold null"),
        (json!({"id": 1, "price": 0.001}), "`price` is decimal(30, 2) and cannot hold 0.001"),
        (json!({"id": 1, "placed": "2024-03-01T09:30:00.000000001Z"}), "`placed` is timestamp-micros"),
        (json!({"id": 1, "parent": {"id": 2, "other": 3}}), "`parent.other` is not in the schema"),
        (json!({"id": 1, "payment": {"coins": 3}}), "`payment` is null or shop.Card or shop.Cash"),
    ];
    let full = r#"{"parent":{"id":2},"id":-1,"note":"é","status":"PAID","placed":"2024-03-01 10:30:00.000001+01:00",
        "day":"1969-12-31","price":-1234567890123456789012.5,"tags":{"a":[0.1,2],"b":[]},"token":"AAo=","payment":{"change":3}}"#;
    project.write("in.jsonl", to_lines(bad.iter().map(|(row, _)| row.clone())) + &full.replace('\n', ""));
    let errors = project.run(&[]).succeeds().rows();
    assert_eq!(errors.len(), bad.len());
    for (error, (_, cause)) in errors.iter().zip(bad) {
        assert!(error["error"].as_str().unwrap().contains(cause), "{error}");
    }
    let parent = json!({
        "id": 2, "note": null, "status": "NEW", "placed": "1970-01-01 00:00:00+00:00", "day": null, "price": null,
        "tags": {}, "token": [255], "payment": null, "parent": null,
    });
    let written = json!({
        "id": -1, "note": "é", "status": "PAID", "placed": "2024-03-01 09:30:00.000001+00:00", "day": "1969-12-31",
        "price": "-1234567890123456789012.50", "tags": {"a": [0.1, 2.0], "b": []}, "token": [0, 10],
        "payment": {"change": 3}, "parent": parent,
    });
    assert_eq!(Peer::avro(&project, "").read("out"), [written]);
}

#[test]
fn damage_is_reported_with_its_place() {
    let project = with_schemas(printing("type = 'file', path = 'in.avro'"));
    let file = Peer::avro(&project, "order.avsc").write(&orders(300), "null");
    let run = |content: &[u8]| project.write("in.avro", content).run(&[KEEP_ERRORS, "--overwrite"]);
    let rows = run(&file[..file.len() - 1]).succeeds().rows();
    let errors = project.rows("errors");
    assert_eq!(
        (&errors[0]["error"], &errors[0]["line"]),
        (&json!("the Avro file is cut short"), &json!(rows.len() + 1))
    );

    let mut damaged = file.clone();
    *damaged.last_mut().unwrap() ^= 1;
    run(&damaged).exits(1).says(&[&format!("the block of record {}", rows.len() + 1), "sync marker"]);
    run(&[&file[..], b"\x02\x80\x80\x80\x80\x10"].concat()).exits(1).says(&["over the limit of 64 MiB"]);
    run(b"{\"id\":1}\n").exits(1).says(&["does not start as an Avro container file"]);
}

#[test]
fn a_table_is_written_with_flinks_schema_and_read_back() {
    let project = Project::new("");
    let table = "CREATE TABLE t (
          id INT NOT NULL, price DECIMAL(5, 2), placed TIMESTAMP(3), opens TIME, born DATE, share DOUBLE,
          lines ARRAY<ROW<item STRING>>, points MAP<STRING, INT>
        ) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'avro');";
    let run = |query: &str| project.write("job.sql", format!("{table} {query}")).wasmill(&["run", "job.sql"]);
    run("SET 'table.local-time-zone' = 'Asia/Tokyo';
         INSERT INTO t SELECT 7, 1.5, TIMESTAMP '2024-03-01 09:30:00.250', TIME '08:00:01', DATE '2000-02-29',
           CAST(NULL AS DOUBLE), ARRAY[ROW('a')], MAP['x', 1]")
    .succeeds();
    let written = json!({
        "id": 7, "price": "1.50", "placed": "2024-03-01 09:30:00.250000+00:00", "opens": "08:00:01", "born": "2000-02-29",
        "share": null, "lines": [{"item": "a"}], "points": {"x": 1},
    });
    assert_eq!(Peer::avro(&project, "").read("out"), [written]);
    let read = run("SELECT price * 2 p, HOUR(placed) h, opens, born, points['x'] x FROM t").succeeds().rows();
    assert_eq!(read, [json!({"p": 3.0, "h": 9, "opens": "08:00:01", "born": "2000-02-29", "x": 1})]);
}
