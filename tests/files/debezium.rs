//! Debezium's change events. Those of a real topic are in the `kafka` suite.

use wasmill_tests::{Outcome, Project, Value, final_rows, json, to_lines};

use crate::{KEEP_ERRORS, printing};

fn event(op: &str, before: Value, after: Value) -> Value {
    json!({"before": before, "after": after, "source": {"table": "orders"}, "op": op, "ts_ms": 5})
}

fn created(row: Value) -> Value {
    event("c", Value::Null, row)
}

/// Prints the records of `events`, and keeps the bad ones. `keys` are those of the table `debezium`.
fn reading(events: impl IntoIterator<Item = Value>, keys: &str) -> Project {
    let project =
        printing(&format!("type = 'file', path = 'in', format = 'debezium-json', debezium = {{ {keys} }}"));
    project.write("in", to_lines(events));
    project
}

#[track_caller]
fn assert_causes(project: &Project, causes: &[&str]) {
    let errors = project.rows("errors");
    assert_eq!(errors.len(), causes.len(), "{errors:?}");
    for (error, cause) in errors.iter().zip(causes) {
        assert!(error["error"].as_str().unwrap().contains(cause), "{error}");
    }
}

fn sql(project: &Project, script: &str) -> Outcome {
    project.write("job.sql", script).wasmill(&["run", "job.sql"])
}

#[test]
fn events_become_a_changelog() {
    let (old, new) =
        (json!({"id": 1, "text": "long"}), json!({"id": 2, "text": "__debezium_unavailable_value"}));
    let events = [
        event("r", Value::Null, old.clone()),
        json!({"schema": null, "payload": event("u", old.clone(), new.clone())}),
        event("d", json!({"id": 2}), Value::Null),
        Value::Null,
        json!({"schema": null, "payload": null}),
        event("m", Value::Null, Value::Null),
        event("u", Value::Null, old.clone()),
        created(new),
        event("t", Value::Null, Value::Null),
        created(json!("{}")),
        old,
    ];
    let project = reading(events, "");
    let expected = json!([
        {"id": 1, "text": "long"},
        {"_retract": true, "id": 1, "text": "long"},
        {"id": 2, "text": "long"},
        {"_retract": true, "id": 2},
    ]);
    assert_eq!(json!(project.run(&[KEEP_ERRORS]).succeeds().rows()), expected);
    assert_causes(
        &project,
        &["no `before`", "`text` was left out", "truncated", "no row in `after`", "no `op`"],
    );
    project.run(&["sinks.out.format=lines"]).exits(2).says(&["cannot apply the retractions"]);
}

#[test]
fn a_schema_says_what_values_stand_for() {
    let decimal = "org.apache.kafka.connect.data.Decimal";
    let columns = [
        ("io.debezium.time.Date", json!(-1), r#""1969-12-31""#),
        ("io.debezium.time.MicroTime", json!(-90_000_500_000_i64), r#""-25:00:00.5""#),
        ("io.debezium.time.Timestamp", json!(253_402_300_799_999_i64), r#""9999-12-31T23:59:59.999""#),
        (
            "io.debezium.time.MicroTimestamp",
            json!(1_529_507_596_945_104_i64),
            r#""2018-06-20T15:13:16.945104""#,
        ),
        ("io.debezium.time.NanoTimestamp", json!([1, null]), r#"["1970-01-01T00:00:00.000000001",null]"#),
        ("io.debezium.time.ZonedTimestamp", json!("2018-06-20T13:13:16Z"), r#""2018-06-20T13:13:16Z""#),
        (decimal, json!("+x4="), "-12.50"),
        (decimal, json!("1234"), "-26588.24"),
        ("io.debezium.data.VariableScaleDecimal", json!({"scale": 3, "value": "AQ=="}), "0.001"),
        ("io.debezium.data.Json", json!("{\"a\": [1]}"), r#"{"a": [1]}"#),
    ];
    let event = |(name, value, _): &(&str, Value, &str)| {
        let kind = json!({"name": name, "parameters": {"scale": "2"}});
        let mut column = if value.is_array() { json!({"type": "array", "items": kind}) } else { kind };
        column["field"] = "v".into();
        let schema =
            json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [column]}]});
        json!({"schema": schema, "payload": created(json!({"v": value}))})
    };
    let expected: String = columns.iter().map(|(_, _, json)| format!("{{\"v\":{json}}}\n")).collect();
    assert_eq!(reading(columns.iter().map(event), "").run(&[]).succeeds().stdout, expected);
}

#[test]
fn declared_types_stand_in_for_a_schema_and_are_not_guessed_past() {
    let rows = [
        json!({"price": "+x4=", "day": 19_783, "at": 1_709_285_400_000_000_i64, "sent": "2024-03-01 09:30:00"}),
        json!({"price": "12.50"}),
        json!({"price": "1234"}),
        json!({"at": 1_709_285_400_250_i64}),
        json!({"sent": 1_709_285_400_000_000_i64}),
    ];
    let types =
        "types = { price = 'decimal(9, 2)', day = 'date', at = 'timestamp(6)', sent = 'timestamp(3)' }";
    let project = reading(rows.map(created), types);
    let first =
        r#"{"at":"2024-03-01T09:30:00","day":"2024-03-01","price":-12.50,"sent":"2024-03-01 09:30:00"}"#;
    assert_eq!(project.run(&[KEEP_ERRORS]).succeeds().stdout, format!("{first}\n{{\"price\":12.50}}\n"));
    assert_causes(&project, &["a number or Base64", "another unit", "another unit"]);
    let project = reading([created(json!({"price": "1234"}))], &format!("{types}, decimals = 'string'"));
    assert_eq!(project.run(&[]).succeeds().rows(), [json!({"price": 1234})]);
}

/// The changes of a table whose old rows PostgreSQL leaves out, with a repeat, and with a key that changes.
fn keyed_events() -> Vec<Value> {
    let row = |id: i64, total: i64| json!({"id": id, "total": total, "at": 1_700_000_000_000 + total});
    vec![
        created(row(1, 10)),
        created(row(2, 20)),
        created(row(2, 20)),
        created(row(3, 30)),
        event("u", Value::Null, row(1, 1)),
        event("d", json!({"id": 2, "total": 0, "at": null}), Value::Null),
        event("u", row(3, 30), row(4, 40)),
    ]
}

#[test]
fn a_key_makes_up_for_missing_rows_even_behind_a_filter() {
    let project = reading(keyed_events(), "event = 'event'");
    let nodes = [
        "operators.large={ type = 'filter', input = 'in', where = 'total > 5' }",
        "operators.whole={ type = 'normalize', input = 'large', key = 'id' }",
        "sinks.out.input=whole",
    ];
    let rows = final_rows(project.run(&nodes).succeeds().rows());
    let event = json!({"op": "u", "ts_ms": 5, "source": {"table": "orders"}});
    assert_eq!(rows, [json!({"id": 4, "total": 40, "at": 1_700_000_000_040_i64, "event": event})]);
    project.run(&["sources.in.debezium.primary_key=id"]).exits(1).says(&["must feed a `normalize`"]);

    let script = "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, total INT, `at` TIMESTAMP(3), WATERMARK FOR `at` AS `at`)
        WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'debezium-json');
        SELECT COUNT(*) n, SUM(total) total FROM t";
    assert_eq!(final_rows(sql(&project, script).succeeds().rows()), [json!({"n": 2, "total": 41})]);
}

#[test]
fn a_changelog_is_written_with_or_without_its_schema_and_read_back() {
    for has_schema in [false, true] {
        let project = Project::new("");
        let table = format!(
            "CREATE TABLE t (born DATE, total DECIMAL(9, 2), latest TIMESTAMP(3), tags ARRAY<STRING>)
             WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'debezium-json',
               'debezium-json.schema-include' = '{has_schema}');"
        );
        let insert =
            "INSERT INTO t SELECT DATE '1970-01-03', SUM(n), TIMESTAMP '2024-03-01 09:30:00', ARRAY['a;b']
            FROM (VALUES (1.5), (-14)) v(n)";
        sql(&project, &format!("{table} {insert}")).succeeds();
        let last = project.rows("out").pop().unwrap();
        if has_schema {
            let after =
                json!({"born": 2, "total": "+x4=", "latest": "2024-03-01T09:30:00Z", "tags": "[\"a;b\"]"});
            assert_eq!(last["payload"], json!({"before": null, "after": after, "op": "c"}));
            assert_eq!(last["schema"]["fields"][1]["fields"][1]["parameters"]["scale"], "2");
        } else {
            let after = json!({"born": "1970-01-03", "total": -12.5, "latest": "2024-03-01 09:30:00", "tags": ["a;b"]});
            assert_eq!(last, json!({"before": null, "after": after, "op": "c"}));
        }
        let read =
            sql(&project, &format!("{table} SELECT born, total, HOUR(latest) h, tags FROM t")).succeeds();
        assert_eq!(
            final_rows(read.rows()),
            [json!({"born": "1970-01-03", "total": -12.5, "h": 9, "tags": ["a;b"]})]
        );
    }
}
