use wasmill_tests::{Project, Value, assert_same_rows, json, to_lines};

#[test]
fn each_edge_of_a_fan_out_or_union_carries_each_row_once() {
    let project = Project::new(
        r#"
        [sources]
        a = { type = "file", path = "a.jsonl" }
        b = { type = "file", path = "b-*.jsonl", order = "any" }
        [operators]
        even = { type = "filter", input = ["a", "b"], where = "n % 2 == 0" }
        twice = { type = "map", input = "even", fields = { n = "n * 2" } }
        [sinks]
        all = { type = "file", input = ["a", "twice", "even"], path = "all" }
        copy = { type = "file", input = ["b", "b"], path = "copy" }
        "#,
    );
    let rows =
        |numbers: &mut dyn Iterator<Item = i64>| -> Vec<Value> { numbers.map(|n| json!({"n": n})).collect() };
    project.write("a.jsonl", to_lines(rows(&mut (0..3000))));
    for part in 1..4 {
        project.write(&format!("b-{part}.jsonl"), to_lines(rows(&mut (part * 3000..(part + 1) * 3000))));
    }
    let even = (0..12_000).step_by(2);
    let expected = rows(&mut (0..3000).chain(even.clone().map(|n| n * 2)).chain(even));
    for settings in [
        ["parallelism=1", "batch_size=1024"],
        ["parallelism=2", "batch_size=1"],
        ["parallelism=5", "batch_size=37"],
    ] {
        project.run(&[settings[0], settings[1], "--overwrite"]).succeeds();
        assert_same_rows(&project.rows("all"), &expected);
        assert_same_rows(&project.rows("copy"), &rows(&mut (3000..12_000).chain(3000..12_000)));
    }
}

#[test]
fn branches_that_meet_again_keep_the_order_of_their_source() {
    let project = Project::new(
        r#"
        sources.numbers = { type = "file", path = "in.jsonl" }
        operators.odd = { type = "filter", input = "numbers", where = "n % 2 == 1" }
        operators.even = { type = "filter", input = "numbers", where = "n % 2 == 0" }
        sinks.out = { type = "stdout", input = ["odd", "even"] }
        "#,
    );
    let rows: Vec<_> = (0..2500).map(|n| json!({"n": n})).collect();
    assert_eq!(project.write("in.jsonl", to_lines(rows.clone())).run(&[]).succeeds().rows(), rows);
}

/// With a second core, another thread runs the filter and the maps before the records have their times.
#[test]
fn a_second_core_changes_no_result_and_no_order() {
    let project = Project::new(
        r#"
        sources.events = { type = "file", path = "in.jsonl", time = { field = "ts", unit = "ms", max_delay = "1s" } }
        [operators]
        most = { type = "filter", input = "events", where = "n % 10 != 3" }
        wide = { type = "map", input = "most", fields = { n = "n + 1", text = "text + text + text + text" } }
        slim = { type = "map", input = "wide", keep = ["n"], fields = { size = "size(text)", half = "2 / (n % 5003)" } }
        sums = { type = "window", input = "slim", window = { type = "tumbling", size = "1s" }, aggregate = { n = "sum(n)" } }
        [sinks]
        rows = { type = "file", input = "slim", path = "rows" }
        totals = { type = "file", input = "sums", path = "totals" }
        late = { type = "file", input = "sums.late", path = "late" }
        bad = { type = "file", input = ["events.errors", "most.errors", "slim.errors"], path = "bad" }
        "#,
    );
    let line = |n: i64| match n % 20_000 {
        1 => "{\n".to_owned(),
        4001 => to_lines([json!({"n": n, "ts": "never", "text": ""})]),
        8001 => to_lines([json!({"n": "text", "ts": n, "text": ""})]),
        12_001 => to_lines([json!({"n": n, "ts": n - 5000, "text": ""})]),
        // So many long results fill the output of `wide` within a batch.
        16_000..17_500 => to_lines([json!({"n": n, "ts": n, "text": "x".repeat(600)})]),
        _ => to_lines([json!({"n": n, "ts": n, "text": "x"})]),
    };
    project.write("in.jsonl", (0..300_000).map(line).collect::<String>());
    let [alone, helped] = ["parallelism=1", "parallelism=2"].map(|cores| {
        project.run(&[cores, "--overwrite"]).succeeds();
        ["rows", "totals", "late", "bad"].map(|folder| project.rows(folder))
    });
    // Three kinds of record are bad 15 times each, and 53 records divide by zero.
    assert_eq!(alone.each_ref().map(Vec::len), [270_000 - 98, 300, 15, 98]);
    assert!(alone[0] == helped[0], "the rows differ");
    alone[1..].iter().zip(&helped[1..]).for_each(|(alone, helped)| assert_same_rows(helped, alone));
}

const COUNTS: &str = r#"
    sources.events = { type = "file", path = "in.jsonl", time = { field = "ts", unit = "ms" } }
    sinks.out = { type = "stdout", input = "counts" }
    [operators.counts]
    type = "window"
    input = "events"
    key = "k"
    window = { type = "tumbling", size = "1s" }
    aggregate = { n = "count()" }
"#;

#[test]
fn keys_are_compared_by_value() {
    let keys = [r#""é""#, r#""\u00e9""#, "1", "1.0", r#""1""#, "9007199254740992", "9007199254740993"];
    let input: String = keys.iter().map(|key| format!("{{\"ts\":1,\"k\":{key}}}\n")).collect();
    let rows = Project::new(COUNTS).write("in.jsonl", input).run(&["parallelism=3"]).succeeds().rows();
    let counts: Vec<_> = rows.iter().map(|row| json!([row["k"], row["n"]])).collect();
    let big = 1_i64 << 53;
    assert_same_rows(
        &counts,
        &[json!(["é", 2]), json!([1, 2]), json!(["1", 1]), json!([big, 1]), json!([big + 1, 1])],
    );
}

#[test]
fn a_bad_record_stops_the_job_unless_its_errors_are_read() {
    let project = Project::new(COUNTS);
    project.write("in.jsonl", "{\"ts\":1,\"k\":1}\n{\"ts\":\u{1b}[2J\n{\"ts\":2}\n{\"ts\":3,\"k\":1}\n");
    let stopped = project.run(&[]).exits(1).says(&[
        "source `events`",
        "in.jsonl, line 2",
        "not valid JSON",
        "events.errors",
    ]);
    assert!(!stopped.stderr.contains('\u{1b}'));
    let errors =
        "sinks.errors={ type = 'file', path = 'errors', input = ['events.errors', 'counts.errors'] }";
    assert_eq!(project.run(&[errors]).succeeds().says(&["1 bad"]).rows()[0]["n"], 2);
    let found: Vec<_> =
        project.rows("errors").iter().map(|row| json!([row["node"], row["line"], row["raw"]])).collect();
    assert_same_rows(
        &found,
        &[json!(["events", 2, "{\"ts\":\u{1b}[2J"]), json!(["counts", 3, "{\"ts\":2}"])],
    );
}
