//! A Parquet sink's folder is one table, whose types keep every value.

use std::fs;
use std::time::Duration;

use wasmill_tests::{Outcome, Project, Value, assert_same_rows, json, repository};

use crate::arrow::read_parquet;
use crate::paced;

const DECIMAL: &str = "decimal128(38, 18)";
const TIME: &str = "timestamp[us, tz=UTC]";
const KEEP_MISFITS: &str = "sinks.errors={ type = 'file', input = 'out.errors', path = 'errors' }";

/// A job from `in.jsonl` to Parquet, with these further lines in its manifest.
fn job(more: &str) -> Project {
    let input = if more.contains("operators.op") { "op" } else { "in" };
    let project = Project::new(&format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '1h' }}\nsources.in.type = 'file'\nsources.in.path = 'in.jsonl'\n\
         sinks.out.type = 'file'\nsinks.out.input = '{input}'\nsinks.out.path = 'out'\nsinks.out.format = 'parquet'\n{more}\n"
    ));
    project.write("in.jsonl", "");
    project
}

/// Runs the job on further lines, in a checkpoint of their own and with more to come.
#[track_caller]
fn feed(project: &Project, lines: &str, settings: &[&str]) -> Outcome {
    project.append("in.jsonl", format!("{lines}\n"));
    project.run(&[&["sources.in.on_end=hold"], settings].concat())
}

/// The type and the values of the column `v`, whose JSON comes in one checkpoint for each list.
#[track_caller]
fn column(more: &str, checkpoints: &[&[&str]]) -> (String, Vec<Value>) {
    let project = job(more);
    for values in checkpoints {
        let lines: Vec<_> = values.iter().map(|value| format!("{{\"v\":{value}}}")).collect();
        feed(&project, &lines.join("\n"), &["parallelism=1"]).succeeds();
    }
    let (columns, rows) = read_parquet(&project, "out");
    let kind = columns.as_array().unwrap().iter().find_map(|column| column.as_str()?.strip_prefix("v: "));
    (kind.unwrap().to_owned(), rows.iter().map(|row| row["v"].clone()).collect())
}

#[test]
fn a_first_whole_number_leaves_room_for_any_other() {
    let later = ["19.99", "0.4", "-9223372036854775808", "1.234567890123456789", "0.30000000000000004"];
    let (kind, values) = column("", &[&["10"], &later[..1], &later[1..]]);
    assert_eq!((kind.as_str(), &values[0]), (DECIMAL, &json!("10")));
    assert_eq!(values[1..], later);
}

#[test]
fn the_first_numbers_choose_a_type_that_keeps_them() {
    let doubles = column("", &[&["7", "0.30000000000000004"], &["1e-30", "-2.5E300", "0.10000000000000001"]]);
    assert_eq!(json!(doubles), json!(["double", [7.0, 0.1 + 0.2, 1e-30, -2.5e300, 0.1]]));
    let long = ["123456789012345678901234567890", "0.25"];
    assert_eq!(json!(column("", &[&long[..1], &long[1..]])), json!(["decimal128(38, 4)", long]));
    let fine = ["0.123456789012345678901234", "1234.5"];
    assert_eq!(json!(column("", &[&fine[..1], &fine[1..]])), json!(["decimal128(38, 31)", fine]));
}

#[test]
fn input_that_ends_within_the_sample_needs_no_room() {
    let project = job("");
    let lines = r#"{"id":9223372036854775807,"name":"é","ok":true,"price":1,"zip":10115}
{"id":2,"price":2.50,"zip":"01067"}"#;
    project.write("in.jsonl", lines).run(&["parallelism=1"]).succeeds();
    let columns = json!(["id: int64", "name: string", "ok: bool", "price: decimal128(38, 2)", "zip: string"]);
    let rows = vec![
        json!({"id": i64::MAX, "name": "é", "ok": true, "price": "1", "zip": "10115"}),
        json!({"id": 2, "name": null, "ok": null, "price": "2.5", "zip": "01067"}),
    ];
    assert_eq!(read_parquet(&project, "out"), (columns, rows));
}

#[test]
fn lists_structs_and_times_are_written_as_such() {
    let first = r#"{"at":"2024-03-01T10:00:00.123456+01:00","tags":[],"size":{"w":1,"h":null},"free":{}}"#;
    let second = r#"{"at":"9999-12-31T23:59:59Z","tags":["a",null],"size":{"h":2.5},"free":{}}"#;
    let (kind, values) = column("", &[&[first, second], &[r#"{"size":null,"free":[1],"new":null}"#]]);
    let size = format!("struct<w: {DECIMAL}, h: {DECIMAL}>");
    assert_eq!(
        kind,
        format!("struct<at: {TIME}, tags: list<element: string>, size: {size}, free: extension<arrow.json>>")
    );
    let expected = [
        json!({"at": "2024-03-01 09:00:00.123456+00:00", "tags": [], "size": {"w": "1", "h": null}, "free": "{}"}),
        json!({"at": "9999-12-31 23:59:59+00:00", "tags": ["a", null], "size": {"w": null, "h": "2.5"}, "free": "{}"}),
        json!({"at": null, "tags": null, "size": null, "free": "[1]"}),
    ];
    assert_eq!(values, expected);
    let (kind, values) = column("", &[&["\"2024-03-01T10:00:00Z\"", "\"soon\""], &["7"]]);
    assert_eq!(json!([kind, values]), json!(["string", ["2024-03-01T10:00:00Z", "soon", "7"]]));
}

#[test]
fn large_row_groups_keep_every_row_in_order() {
    let project = job("");
    let row =
        |n: usize| json!({ "id": format!("n{n}"), "tags": ["a\"b", null], "text": "é".repeat(1000 + n % 7) });
    let expected: Vec<_> = (0..13_000).map(row).collect();
    let lines: Vec<_> = expected.iter().map(Value::to_string).collect();
    feed(&project, &lines.join("\n"), &["parallelism=1"]).succeeds();
    assert!(read_parquet(&project, "out").1 == expected);
}

#[test]
fn an_object_whose_names_are_data_is_json() {
    let visits =
        |user: usize| json!({ format!("user{}", user % 20): { format!("page{user}"): 1 } }).to_string();
    let all: Vec<_> = (0..300).map(visits).collect();
    let (kind, values) = column("", &[&Vec::from_iter(all.iter().map(String::as_str))]);
    assert_eq!(json!([kind, values]), json!(["extension<arrow.json>", all]));
}

#[test]
fn what_does_not_fit_is_a_bad_record_that_names_columns() {
    let project = job("");
    feed(&project, r#"{"n":1,"f":1e-30,"at":"2024-03-01T10:00:00Z","none":null,"in":{"a":true}}"#, &[])
        .succeeds();
    let misfits = [
        (r#"{"n":"one"}"#, "`n` is a decimal(38, 18) and cannot hold"),
        (r#"{"n":0.0123456789012345678}"#, "`n` is a decimal(38, 18)"),
        (r#"{"f":9007199254740993}"#, "`f` is a double"),
        (r#"{"at":"2024-03-01T10:00:00.000000001Z"}"#, "`at` is a time in microseconds"),
        (r#"{"none":2.5}"#, "`none` is text, since it had no value at first"),
        (r#"{"in":{"b":1}}"#, "`in.b` does not exist"),
        (r#"{"extra":1}"#, "`extra` does not exist"),
    ];
    let lines = misfits.map(|(line, _)| line).join("\n") + "\n{\"none\":\"text\",\"extra\":null}";
    feed(&project, &lines, &[]).exits(1).says(&["line 2", "`columns`"]);
    project.run(&[KEEP_MISFITS, "parallelism=1"]).succeeds();
    let errors = project.rows("errors");
    assert_eq!(errors.len(), misfits.len());
    for ((_, cause), row) in misfits.iter().zip(errors) {
        assert!(
            [cause, "`columns`"].iter().all(|words| row["error"].as_str().unwrap().contains(words)),
            "{row}"
        );
    }
    let none: Vec<_> = read_parquet(&project, "out").1.iter().map(|row| row["none"].clone()).collect();
    assert_eq!(none, [Value::Null, json!("text")]);
    feed(&job(""), &format!("{{\"n\":{}.5}}", "7".repeat(39)), &[])
        .exits(1)
        .says(&["no type of number", "`columns`"]);
}

#[test]
fn columns_declares_types_and_never_rounds() {
    let project =
        job("sinks.out.columns = { n = 'integer', 'p.net' = 'decimal(6, 2)', d = 'date', f = 'number', \
                       x = 'decimal', id = 'text', j = 'json', a = 'any' }");
    let lines = r#"{"n":1.0,"p":{"net":19.9},"d":"2024-02-29","f":2,"id":7,"j":"é","a":[true]}
{"n":1.5}
{"p":{"net":0.125}}
{"d":"2024-02-29T10:00:00Z"}
{"f":1.234567890123456789}
{"x":"1"}"#;
    feed(&project, lines, &[KEEP_MISFITS]).succeeds();
    let columns = json!([
        "n: int64",
        "p.net: decimal128(6, 2)",
        "d: date32[day]",
        "f: double",
        format!("x: {DECIMAL}"),
        "id: string",
        "j: extension<arrow.json>",
        "a: list<element: bool>",
    ]);
    let row = json!({"n": 1, "p.net": "19.9", "d": "2024-02-29", "f": 2.0, "x": null, "id": "7", "j": "\"é\"", "a": [true]});
    assert_eq!(read_parquet(&project, "out"), (columns, vec![row]));
    assert_eq!(project.rows("errors").len(), 5);
    project.run(&["sinks.out.columns.n=decimal(39, 0)"]).exits(2).says(&["up to 38 digits"]);
}

#[test]
fn the_schema_outlives_its_files_and_changes_only_with_the_folder() {
    let project = job("");
    feed(&project, r#"{"a":0.5,"b":null}"#, &[]).succeeds();
    let other = "sinks.out.columns={ a = 'number', b = 'text' }";
    feed(&project, r#"{"a":1}"#, &[other]).exits(2).says(&["`columns` does not match", "another `path`"]);
    project.files("out", "part-").iter().for_each(|file| fs::remove_file(file).unwrap());
    feed(&project, r#"{"b":7}"#, &["sinks.out.columns={ a = 'any', b = 'text' }"]).succeeds();
    let columns = json!([format!("a: {DECIMAL}"), "b: string"]);
    assert_eq!(read_parquet(&project, "out").0, columns);

    fs::rename(project.path("out"), project.path("moved")).unwrap();
    feed(&project, r#"{"a":1e-3}"#, &["sinks.out.path=moved"]).succeeds();
    assert_eq!(read_parquet(&project, "moved").0, columns);
    feed(&project, r#"{"a":2}"#, &[other, "sinks.out.path=next"]).succeeds();
    assert_eq!(read_parquet(&project, "next").0, json!(["a: double", "b: string"]));
}

#[test]
fn a_job_of_the_first_release_goes_on_with_the_schema_of_its_files() {
    let project = Project::copy_of(&repository("tests/files/parquet-0.1.0"));
    let later = r#"{"at":"2024-03-01 11:00","n":2,"price":7,"tags":[1],"none":null}"#;
    feed(&project, &format!("{later}\n{}", later.replace(":2,", ":2.5,")), &[KEEP_MISFITS]).succeeds();
    let columns =
        json!(["at: string", "n: int64", "price: double", "tags: extension<arrow.json>", "none: null"]);
    let rows = vec![
        json!({"at": "2024-03-01 10:00", "n": 1, "price": 19.99, "tags": "[\"a\"]", "none": null}),
        json!({"at": "2024-03-01 11:00", "n": 2, "price": 7.0, "tags": "[1]", "none": null}),
    ];
    assert_eq!(read_parquet(&project, "out"), (columns, rows));
    assert_eq!(project.rows("errors")[0]["line"], 3);
}

#[test]
fn all_writers_settle_the_schema_together() {
    let project = job(
        "sources.in.time.field = 'at'\n[operators.op]\ntype = 'window'\ninput = 'in'\nkey = 'k'\n\
                       window = { type = 'tumbling', size = '1h' }\n\
                       aggregate = { n = 'count()', total = 'sum(v)', mean = 'avg(v)', note = 'last(note)' }",
    );
    let record = |k: i64| {
        let own = if k == 11 { r#""v":2.5,"note":true"# } else { r#""v":2"# };
        format!("{{\"at\":\"2024-03-01T10:00:00Z\",\"k\":\"{k}\",{own}}}\n")
    };
    let next = r#"{"at":"2024-03-01T11:00:00Z","k":"0","v":1}"#;
    feed(&project, &((0..12).map(record).collect::<String>() + next), &["parallelism=4"]).succeeds();
    project.append("in.jsonl", [next, next].map(|line| line.replace(":1}", ":0}\n")).concat());
    project.run(&["parallelism=3"]).succeeds();
    let (columns, rows) = read_parquet(&project, "out");
    let expected = json!([
        "k: string",
        format!("window_start: {TIME}"),
        format!("window_end: {TIME}"),
        "n: int64",
        format!("total: {DECIMAL}"),
        "mean: double",
        "note: bool",
    ]);
    assert_eq!((columns, rows.len()), (expected, 13));
    assert!(rows.iter().any(|row| row["total"] == "2.5" && row["note"] == true));
    assert!(rows.iter().any(|row| row["n"] == 3 && row["mean"] == 1.0 / 3.0));
}

#[test]
fn a_changelog_has_its_mark_before_the_first_retraction() {
    let project = job(
        "sources.in.time.field = 'at'\n[operators.op]\ntype = 'window'\ninput = 'in'\nchangelog = true\n\
                       early.every = 1\nwindow = { type = 'tumbling', size = '1h' }\naggregate.n = 'count()'",
    );
    for _ in 0..2 {
        feed(&project, r#"{"at":"2024-03-01T10:00:00Z"}"#, &[]).succeeds();
    }
    let changes: Vec<_> =
        read_parquet(&project, "out").1.iter().map(|row| json!([row["n"], row["_retract"]])).collect();
    assert_eq!(changes, [json!([1, null]), json!([1, true]), json!([2, null])]);
}

#[test]
fn a_quotient_without_end_is_rounded_with_a_warning() {
    let project = job("operators.op = { type = 'map', input = 'in', fields.v = '1.0 / double(n)' }");
    feed(&project, r#"{"n":2}"#, &[]).succeeds();
    feed(&project, r#"{"n":300}"#, &[]).succeeds().says(&["`v`", "rounded"]);
    let values: Vec<_> = read_parquet(&project, "out").1.iter().map(|row| row["v"].clone()).collect();
    assert_eq!(values, ["0.5", "0.003333333333333334"]);
    feed(&project, r#"{"n":3000000000000}"#, &[]).exits(1).says(&["`v`", "`columns`"]);
}

#[test]
fn times_are_read_as_their_source_reads_them() {
    let local = "sources.in.time = { field = 'v', format = '%d/%m/%Y %H:%M:%S%.f', timezone = 'Asia/Tokyo' }";
    for (more, value, expected) in [
        (
            "sources.in.time = { field = 'v', timezone = 'America/New_York' }",
            "\"2024-03-01 09:30\"",
            "14:30:00",
        ),
        ("sources.in.time = { field = 'v', unit = 's' }", "1709285400.25", "09:30:00.250000"),
        ("sources.in.time = { field = 'v', unit = 'us' }", "1709285400000123", "09:30:00.000123"),
        (local, "\"01/03/2024 18:30:00.000456\"", "09:30:00.000456"),
    ] {
        let expected = json!([TIME, [format!("2024-03-01 {expected}+00:00")]]);
        assert_eq!(json!(column(more, &[&[value]])), expected);
        let renamed =
            "operators.op = { type = 'map', input = 'in', fields.v = 'v' }\nsinks.out.columns.v = 'time'";
        assert_eq!(json!(column(&format!("{more}\n{renamed}"), &[&[value]])), expected);
    }
    let day = column(&format!("{local}\nsinks.out.columns.v = 'date'"), &[&["\"01/03/2024 00:00:00\""]]);
    assert_eq!(json!(day), json!(["date32[day]", ["2024-03-01"]]));
}

#[test]
fn one_schema_holds_through_kills_and_rescaling() {
    let project = job("");
    let price = |n: i64| if n < 100 { format!("{n}") } else { format!("{n}.25") };
    let lines = (0..600).map(|n| format!("{{\"k\":\"{}\",\"price\":{}}}\n", n % 2, price(n)));
    project.write("in.jsonl", lines.collect::<String>());
    let settings = |start: usize| {
        let fixed = ["checkpoint.interval=20ms", "sinks.out.folders={k}"].map(String::from);
        [fixed, [paced(start), format!("parallelism={}", 1 + start % 3)]].concat()
    };
    assert!(project.run_with_kills(6, Duration::from_millis(60), settings) > 0);
    let expected: Vec<_> = (0..600).map(|n| json!({"k": (n % 2).to_string(), "price": price(n)})).collect();
    assert_same_rows(&read_parquet(&project, "out").1, &expected);
    assert_eq!(project.files("out", ".").len(), 0);
}

#[test]
fn a_column_that_is_empty_at_first_has_its_sources_type_and_a_long_id_is_text() {
    let project = job("");
    project.write("in.csv", format!("n,v\n{}1,0.5\n", "1,\n".repeat(40)));
    project.run(&["sources.in.path=in.csv", "sources.in.rate=100", "checkpoint.interval=20ms"]).succeeds();
    assert_eq!(read_parquet(&project, "out").0, json!([format!("n: {DECIMAL}"), format!("v: {DECIMAL}")]));
    let id = "340282366920938463463374607431768211455";
    assert_eq!(column("", &[&[id]]), ("string".to_owned(), vec![json!(id)]));
}
