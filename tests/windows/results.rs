//! What windows write: aggregates, early results and changelogs.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_tests::{Project, Value, assert_same_rows, json, parse_lines};

use crate::{columns, project};

const MS: &str = "unit = 'ms'";

#[test]
fn a_result_holds_the_key_the_bounds_and_every_aggregate() {
    let operator = r#"
        key = ["shop", "user.id"]
        window = { type = "tumbling", size = "1m" }
        [operators.op.aggregate]
        n = "count()"
        rated = "count(stars)"
        big = "count() where price > 1"
        items = { of = "sum(items)", where = "price < 1" }
        money = "sum_decimal(price)"
        mean = "avg(items)"
        least = "min(name)"
        most = "max(price)"
        opener = "first(name)"
        closer = "last(name)"
        top = "top(items, 2)"
        names = "count_distinct(name)"
        about = "approx_distinct(name)"
        median = "approx_percentile(items, 0.5)"
        none = "sum(stars) where price > 1"
    "#;
    let records =
        [(20, "tea", 0.1, 1, json!(5)), (30, "jam", 0.2, 2, json!(null)), (10, "jam", 2.0, 6, json!(null))];
    let record = |(ts, name, price, items, stars)| json!({ "ts": ts, "shop": "a", "user": { "id": 7 }, "name": name, "price": price, "items": items, "stars": stars });
    let project = project(MS, operator, records.map(record));
    project.run(&[]).succeeds();
    assert_eq!(
        std::fs::read_to_string(&project.files("out", "part-")[0]).unwrap(),
        concat!(
            r#"{"shop":"a","user.id":7,"window_start":"1970-01-01T00:00:00Z","window_end":"1970-01-01T00:01:00Z","#,
            r#""n":3,"rated":1,"big":1,"items":3,"money":2.3,"mean":3.0,"least":"jam","most":2.0,"opener":"jam","#,
            r#""closer":"jam","top":[6,2],"names":2,"about":2,"median":2.0,"none":null}"#,
            "\n"
        )
    );
}

#[test]
fn an_aggregate_is_of_a_field_of_any_name_or_of_an_expression() {
    let operator = r#"
        key = "shop"
        window = { type = "tumbling", size = "1m" }
        [operators.op.aggregate]
        n = "count(1)"
        paid = "sum(price*qty)"
        waited = "sum(end-ts)"
        bytes = "sum(content-length)"
        spaced = "sum(net weight)"
        nested = "sum(tags.http.status)"
        cheapest = "min_by(qty, price)"
        slow = "count() where delay > 15"
        newest = "max(seen)"
    "#;
    let record = |(price, qty, delay, seen): (f64, i32, Value, &str)| {
        json!({
            "ts": 1, "end": 4, "shop": null, "price": price, "qty": qty, "content-length": 10, "net weight": 0.1,
            "tags": { "http.status": 200 }, "delay": delay, "seen": format!("2024-03-01T09:00:{seen}Z"),
        })
    };
    let records = [(4.35, 100, json!(20), "00.5"), (0.1, 3, json!(null), "00.55"), (1.1, 7, json!(3), "00")];
    let project = project(MS, operator, records.map(record));
    let outcome = project.run(&["parallelism=2"]).succeeds();
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    let fields = ["shop", "n", "paid", "waited", "bytes", "spaced", "nested", "cheapest", "slow", "newest"];
    let expected = json!([null, 3, 443.0, 9, 30, 0.3, 600, 3, 1, "2024-03-01T09:00:00.55Z"]);
    assert_eq!(columns(&project.rows("out"), &fields), [expected]);
}

/// The `early` and `n` of an hour's results over records at these seconds.
fn early_results(early: &str, seconds: &[i64]) -> Vec<Value> {
    let operator =
        format!("window = {{ type = 'tumbling', size = '1h' }}\naggregate.n = 'count()'\nearly = {early}");
    let project = project("unit = 's'", &operator, seconds.iter().map(|second| json!({ "ts": second })));
    project.run(&[]).succeeds();
    columns(&project.rows("out"), &["early", "n"])
}

#[test]
fn early_results_come_every_so_many_records_or_every_interval() {
    let expected = |counts: &[u8]| -> Vec<_> {
        counts.iter().map(|count| json!([true, count])).chain([json!([false, 5])]).collect()
    };
    assert_eq!(early_results("{ every = 2 }", &[1, 2, 3, 4, 5]), expected(&[2, 4]));
    // The record that moves the watermark past an interval is in that interval's result.
    assert_eq!(early_results("{ every = '10s' }", &[1, 2, 11, 12, 500]), expected(&[3, 5]));
}

/// A pipeline from standard input to standard output.
fn live(time: &str, operator: &str) -> Project {
    Project::new(&format!(
        "[sources.events]\ntype = 'stdin'\nformat = 'jsonl'\n{time}\n[sinks.out]\ntype = 'stdout'\ninput = 'op'\n\
         [operators.op]\ntype = 'window'\ninput = 'events'\naggregate.n = 'count()'\n{operator}"
    ))
}

#[test]
fn early_results_by_the_wall_clock_come_while_the_watermark_stands_still() {
    let operator =
        "window = { type = 'tumbling', size = '1h' }\nearly = { every = '20ms', time = 'processing' }";
    let project = live("time = { field = 'ts', unit = 'ms' }", operator);
    let mut job = project.start::<&str>(&[]);
    for count in 1..=2 {
        job.send("{\"ts\":1}\n");
        job.wait_until("an early result", |job| job.stdout().matches('\n').count() == count);
    }
    let rows = job.wait().succeeds().rows();
    assert_eq!(columns(&rows, &["early", "n"]), [json!([true, 1]), json!([true, 2]), json!([false, 2])]);
}

#[test]
fn a_processing_time_window_closes_with_no_further_input() {
    let project = live("", "window = { type = 'tumbling', size = '50ms', time = 'processing' }");
    let mut job = project.start::<&str>(&[]);
    for count in 1..=2 {
        job.send("{}\n");
        job.wait_until("the window closes", |job| job.stdout().matches('\n').count() == count);
    }
    let rows = job.wait().succeeds().rows();
    assert_eq!(columns(&rows, &["n"]), [json!([1]), json!([1])]);
    assert_ne!(rows[0]["window_start"], rows[1]["window_start"]);
}

#[test]
fn a_merged_session_retracts_the_results_of_its_parts() {
    let operator = "window = { type = 'session', gap = '10s' }\nallowed_lateness = '1m'\nchangelog = true\n\
                    aggregate.n = 'count()'";
    let project = project(
        "unit = 's', max_delay = '0s'",
        operator,
        [0, 20, 50, 10].map(|second| json!({ "ts": second })),
    );
    project.run(&[]).succeeds();
    let at = |second: u8| format!("1970-01-01T00:00:{second:02}Z");
    let expected =
        [(false, 0, 1), (false, 20, 1), (true, 0, 1), (true, 20, 1), (false, 0, 3), (false, 50, 1)];
    assert_eq!(
        columns(&project.rows("out"), &["_retract", "window_start", "n"]),
        expected.map(|(retracts, start, count)| json!([retracts.then_some(true), at(start), count]))
    );
}

#[test]
fn a_changelog_sums_to_the_final_answer_across_kills() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let record = |id: i64| json!({ "ts": id * 3 - rng.i64(0..300), "k": rng.u8(..8), "v": rng.f64(), "u": rng.u8(..) });
    let records: Vec<_> = (0..2000).map(record).collect();
    for window in ["type = 'session', gap = '60ms'", "type = 'sliding', size = '2s', slide = '1s'"] {
        let operator = format!(
            "key = 'k'\nwindow = {{ {window} }}\naggregate = {{ v = 'sum(v)', u = 'count_distinct(u)' }}"
        );
        let patient = project("unit = 'ms', max_delay = '1s'", &operator, records.clone());
        patient.run(&[]).succeeds();

        let corrections = "changelog = true\nallowed_lateness = '1s'\nearly.every = 5";
        let hasty = project(MS, &format!("{operator}\n{corrections}"), records.clone());
        let settings = ["checkpoint.dir=checkpoints", "checkpoint.interval=20ms", "sources.events.rate=1500"];
        assert!(
            hasty.run_with_kills(3, Duration::from_millis(100), |_| settings.map(String::from).to_vec()) > 0
        );
        let mut weights = BTreeMap::<String, i64>::new();
        let mut retractions = 0;
        for mut row in hasty.rows("out") {
            let fields = row.as_object_mut().unwrap();
            let is_retraction = fields.remove("_retract").is_some();
            fields.remove("early");
            retractions += usize::from(is_retraction);
            row.sort_all_objects();
            *weights.entry(row.to_string()).or_default() += if is_retraction { -1 } else { 1 };
        }
        weights.retain(|_, weight| *weight != 0);
        assert!(retractions > 100, "{retractions}");
        assert!(weights.values().all(|&weight| weight == 1), "{weights:?}");
        assert_same_rows(
            &parse_lines(&weights.into_keys().collect::<Vec<_>>().join("\n")),
            &patient.rows("out"),
        );
    }
}

#[test]
fn a_result_falls_into_the_downstream_window_that_holds_its_own() {
    let operator = "key = 'k'\nwindow = { type = 'tumbling', size = '1s' }\naggregate.n = 'count()'\n\
                    [operators.busiest]\ntype = 'window'\ninput = 'op'\n\
                    window = { type = 'tumbling', size = '1s' }\naggregate = { keys = 'count()', most = 'max(n)' }\n\
                    [sinks.shown]\ntype = 'stdout'\ninput = 'busiest'";
    let project = project(MS, operator, (0..300).map(|id| json!({ "ts": id * 10, "k": id % 10 })));
    let rows = project.run(&["parallelism=3", "batch_size=7"]).succeeds().rows();
    let expected = [0, 1, 2].map(|second| json!([format!("1970-01-01T00:00:0{second}Z"), 10, 10]));
    assert_eq!(columns(&rows, &["window_start", "keys", "most"]), expected);
}

#[test]
fn late_records_that_nothing_reads_are_dropped_and_counted() {
    let operator = "window = { type = 'tumbling', size = '1s' }\naggregate.n = 'count()'";
    let project = project(
        "unit = 'ms', max_delay = '0s'",
        operator,
        [0, 1, 2, 5000, 3].map(|time| json!({ "ts": time })),
    );
    project.run(&[]).succeeds().says(&["5 in, 2 out, 1 late", "max_delay"]);
    assert_eq!(columns(&project.rows("out"), &["n"]), [json!([3]), json!([1])]);
}

#[test]
fn the_example_prints_what_its_readme_shows() {
    let project = Project::example("user-sessions");
    let [shown] = project.rows_in_readme();
    assert_same_rows(&project.run(&[]).succeeds().rows(), &shown);
}
