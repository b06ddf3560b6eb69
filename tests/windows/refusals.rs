//! Mistakes in a manifest, and records that no window can take.

use wasmill_tests::{Project, Value, json};

use crate::{columns, project, side_sink};

const MS: &str = "unit = 'ms'";
const SECONDS: &str = "window = { type = 'tumbling', size = '1s' }";
const COUNT: &str = "aggregate = { n = 'count()' }";

#[test]
fn check_refuses_a_window_that_makes_no_sense() {
    for (window, message) in [
        ("type = 'tumbling', size = '0s'", "`operators.op.window.size`: must be greater than zero"),
        ("type = 'tumbling', size = '0mo'", "must be greater than zero"),
        ("type = 'tumbling', size = 10", "expected a duration"),
        ("type = 'tumbling', size = '1s', slide = '1s'", "unknown key `operators.op.window.slide`"),
        ("type = 'tumbling', size = '1d', timezone = 'Europe/Berlim'", "did you mean `Europe/Berlin`?"),
        (
            "type = 'sliding', size = '1s', slide = '0s'",
            "`operators.op.window.slide`: must be greater than zero",
        ),
        ("type = 'sliding', size = '1s'", "needs `slide`"),
        ("type = 'sliding', size = '1mo', slide = '1d'", "both be in months"),
        ("type = 'sliding', size = '365d', slide = '1ms'", "over 1,000,000 windows"),
        ("type = 'cumulate', size = '1m', step = '7s'", "`size` must be a whole number of steps"),
        ("type = 'cumulate', size = '1s', step = '1m'", "`size` must be a whole number of steps"),
        ("type = 'cumulate', size = '1mo', step = '1d'", "both be in months"),
        ("type = 'cumulate', size = '1d', step = '1ms'", "over 1,000,000 windows"),
        ("type = 'session', gap = '-1s'", "must be greater than zero"),
        ("type = 'session'", "needs `gap`"),
        ("type = 'count', size = 0", "must be greater than zero"),
        ("type = 'count', size = 2, slide = 0", "must be greater than zero"),
        ("type = 'hopping'", "expected one of `tumbling`, `sliding`, `cumulate`, `session`, `count`"),
    ] {
        project(MS, &format!("window = {{ {window} }}\n{COUNT}"), []).check().exits(2).says(&[message]);
    }
}

#[test]
fn check_refuses_settings_that_do_not_go_together() {
    let counting = "window = { type = 'count', size = 2 }";
    let by_clock = "window = { type = 'session', gap = '1s', time = 'processing' }";
    for (window, rest, message) in [
        (SECONDS, "", "needs `aggregate`"),
        (SECONDS, "aggregate.n = 'median(v)'", "unknown aggregate `median`"),
        (SECONDS, "aggregate.n = { of = 'count()', where = 'v >' }", "`operators.op.aggregate.n.where`"),
        (SECONDS, "aggregate.n = { of = 'count(v)', distinct = true }", "use count_distinct(field)"),
        (SECONDS, "aggregate.n = { of = 'sum(v)', collate = 'binary' }", "it applies to min, max"),
        (SECONDS, "aggregate.n = { of = 'max(v)', order = 'arrival' }", "it applies to first, last and list"),
        (SECONDS, "aggregate.window_end = 'count()'", "`window_end` twice"),
        (SECONDS, "key = 'n'\naggregate.n = 'count()'", "`n` twice, since that is also a field of the key"),
        (SECONDS, "key = '_retract'\nchangelog = true\naggregate.n = 'count()'", "`_retract` twice"),
        (SECONDS, "early.every = 0\naggregate.n = 'count()'", "must be greater than zero"),
        (SECONDS, "allowed_lateness = '-1s'\naggregate.n = 'count()'", "must not be negative"),
        (SECONDS, "component = 'x.wasm'\naggregate.n = 'count()'", "not both"),
        (counting, "early.every = 1\naggregate.n = 'count()'", "a count window has just one result"),
        (by_clock, "allowed_lateness = '1s'\naggregate.n = 'count()'", "only windows in event time"),
    ] {
        project(MS, &format!("{window}\n{rest}"), []).check().exits(2).says(&[message]);
    }
}

fn without_time(window: &str) -> Project {
    let project = project(MS, &format!("window = {{ {window} }}\n{COUNT}"), [json!({}), json!({})]);
    project.edit("pipeline.toml", "time = { field = 'ts', unit = 'ms' }", "");
    project
}

#[test]
fn only_an_event_time_window_needs_a_time() {
    without_time("type = 'tumbling', size = '1s'").check().exits(2).says(&["op", "`time"]);
    for window in ["type = 'count', size = 2", "type = 'session', gap = '1d', time = 'processing'"] {
        let project = without_time(window);
        project.run(&[]).succeeds();
        assert_eq!(columns(&project.rows("out"), &["n"]), [json!([2])]);
    }
}

#[test]
fn check_refuses_a_changelog_into_a_count_window() {
    let counting = "window = { type = 'count', size = 2 }";
    let downstream = format!("[operators.again]\ntype = 'window'\ninput = 'op'\n{counting}\n{COUNT}");
    let sink = "[sinks.more]\ntype = 'stdout'\ninput = 'again'";
    let project = project(MS, &format!("{SECONDS}\n{COUNT}\nchangelog = true\n{downstream}\n{sink}"), []);
    project.check().exits(2).says(&["again", "retract"]);
    project.edit("pipeline.toml", "changelog = true", "");
    project.check().succeeds();
}

#[test]
fn a_value_of_the_wrong_type_is_a_bad_record_and_counts_nowhere() {
    let operator = format!("{SECONDS}\naggregate = {{ n = 'count()', total = 'sum(v)' }}\n");
    let records = [json!({ "ts": 1, "v": 1 }), json!({ "ts": 2, "v": "2" }), json!({ "ts": 3, "v": 4 })];
    let cause = r#"sum(v) needs a number, but `v` is "2""#;
    project(MS, &operator, records.clone()).run(&[]).exits(1).says(&[cause, "in.jsonl"]);

    let project = project(MS, &(operator + &side_sink("errors")), records);
    project.run(&[]).succeeds();
    assert_eq!(columns(&project.rows("out"), &["n", "total"]), [json!([2, 5])]);
    assert_eq!(columns(&project.rows("errors"), &["error", "line"]), [json!([cause, 2])]);
}

#[test]
fn text_is_never_ranked_among_numbers() {
    let records = |values: [Value; 3]| values.map(|v| json!({ "ts": 1, "v": v }));
    let operator = format!("{SECONDS}\naggregate.most = 'max(v)'\n");
    project(MS, &operator, records([json!("n/a"), json!(2), json!(5)])).run(&[]).exits(1).says(&["max(v)"]);

    let project =
        project(MS, &(operator + &side_sink("errors")), records([json!(2), json!("n/a"), json!(5)]));
    project.run(&[]).succeeds();
    assert_eq!(columns(&project.rows("out"), &["most"]), [json!([5])]);
    assert_eq!(columns(&project.rows("errors"), &["line"]), [json!([2])]);
}

#[test]
fn a_changelog_retracts_the_early_result_of_a_window_that_then_has_none() {
    let operator = "aggregate.most = 'max(v)'\nchangelog = true\nearly.every = 1";
    let records = [json!({ "ts": 1, "v": "a" }), json!({ "ts": 2, "v": 1 })];
    let project = project(MS, &format!("{SECONDS}\n{operator}\n{}", side_sink("errors")), records);
    project.run(&[]).succeeds();
    let rows = columns(&project.rows("out"), &["_retract", "most"]);
    assert_eq!(rows, [json!([null, "a"]), json!([true, "a"])]);
}

#[test]
fn a_gap_that_is_missing_or_not_positive_is_a_bad_record() {
    let operator =
        format!("window = {{ type = 'session', gap_field = 'g' }}\n{COUNT}\n{}", side_sink("errors"));
    let gaps = [json!("2s"), json!(0), json!("soon"), json!(null), json!(i64::MAX)];
    let records = gaps.into_iter().map(|gap| json!({ "ts": 0, "g": gap })).chain([json!({ "ts": 0 })]);
    let project = project(MS, &operator, records);
    project.run(&[]).succeeds();
    assert_eq!(columns(&project.rows("out"), &["window_end", "n"]), [json!(["1970-01-01T00:00:02Z", 1])]);
    let errors = project.rows("errors");
    assert_eq!(errors.len(), 5);
    assert!(errors.iter().all(|row| row["error"].as_str().unwrap().contains("`g`")), "{errors:?}");
}

#[test]
fn a_misspelt_field_is_named_with_those_that_were_seen() {
    let project =
        project(MS, &format!("{SECONDS}\naggregate.total = 'sum(prize)'"), [json!({ "ts": 1, "price": 2 })]);
    project.run(&[]).succeeds().says(&["no field `prize`", "did you mean `price`?"]);
    for (aggregate, field) in [("sum(prize*2)", "prize"), ("sum(list-price)", "list-price")] {
        let outcome =
            project.run(&["--overwrite", &format!("operators.op.aggregate.total={aggregate}")]).succeeds();
        assert_eq!(outcome.says(&[&format!("no field `{field}`")]).stderr.matches("no field").count(), 1);
    }
}

#[test]
fn stored_windows_are_not_read_under_other_settings() {
    let operator = format!("{SECONDS}\naggregate = {{ n = 'count()', total = 'sum(v)' }}");
    let follow = ["checkpoint.dir=checkpoints", "checkpoint.interval=10ms", "sources.events.follow=true"];
    let stopped = || {
        let project = project(MS, &operator, [json!({ "ts": 1, "v": 5 })]);
        let mut job = project.start(&follow);
        job.wait_until("a checkpoint completes", |_| !project.checkpoints().is_empty());
        job.terminate().succeeds();
        project
    };
    // The stored sum is no maximum, so the changed figure is null.
    let migrated = stopped();
    migrated.run(&[follow[0], "operators.op.aggregate.total=max(v)"]).succeeds().says(&["null in `total`"]);
    assert_eq!(columns(&migrated.rows("out"), &["n", "total"]), [json!([1, null])]);

    let project = stopped();
    for (setting, key) in [
        ("operators.op.window.size=2s", "`window`"),
        ("operators.op.allowed_lateness=1s", "`allowed_lateness`"),
        ("operators.op.optimize=false", "`optimize`"),
    ] {
        project.run(&[follow[0], setting]).exits(2).says(&[key]);
    }
    project.edit("pipeline.toml", "n = 'count()', total = 'sum(v)'", "total = 'SUM( v )', n = 'count(*)'");
    project.run(&[follow[0], "operators.op.window.size=1000ms"]).succeeds();
    assert_eq!(columns(&project.rows("out"), &["n", "total"]), [json!([1, 5])]);
}
