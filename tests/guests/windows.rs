//! Guests inside a window.

use wasmill_tests::{Project, Value, json};

use crate::{RECORD_GUEST, causes, project, records};

fn windowed(config: Value, window: &str, input: Vec<Value>) -> Project {
    let project = project(RECORD_GUEST, config, input);
    project.edit("pipeline.toml", "type = \"wasm\"", &format!("type = 'window'\nwindow = {window}"));
    project
}

fn ids(project: &Project) -> Value {
    project.rows("out").iter().map(|row| row["ids"].clone()).collect()
}

#[test]
fn an_aggregate_loses_only_the_records_that_it_fails_on() {
    let scripts =
        json!([[], [["panic", "one"]], [["arm"]], [["fail", "three"]], [], [["panic-if-armed"]], []]);
    let project =
        windowed(json!({ "role": "aggregate" }), "{ type = 'tumbling', size = '5ms' }", records(scripts));
    project.run(&[]).succeeds();
    assert_eq!(ids(&project), json!([[0, 2, 4], [5, 6]]));
    assert!(matches!(&causes(&project)[..], [one, three] if one.contains("one") && three.contains("three")));
}

#[test]
fn an_aggregate_merges_when_sessions_do() {
    let input = [0, 20, 10].map(|time| json!({ "id": time, "t": time, "k": "a" })).to_vec();
    let project = windowed(json!({ "role": "aggregate" }), "{ type = 'session', gap = '15ms' }", input);
    project.run(&["sources.in.time.max_delay=1s", "batch_size=1"]).succeeds();
    let mut merged = ids(&project)[0].as_array().unwrap().clone();
    merged.sort_by_key(Value::as_i64);
    assert_eq!((project.rows("out").len(), merged.into()), (1, json!([0, 10, 20])));
}

#[test]
fn an_aggregates_result_must_be_an_object() {
    let config = json!({ "role": "aggregate", "bare_result": true });
    let project = windowed(config, "{ type = 'tumbling', size = '1s' }", records(json!([[]])));
    project.run(&[]).succeeds();
    assert!(causes(&project)[0].contains("not a JSON object: [0]"));
}

#[test]
fn a_function_reads_all_pages_and_emits_nothing_if_it_fails() {
    let mut scripts = vec![json!([]); 6003];
    scripts[3000] = json!([["panic", "second window"]]);
    scripts[6000] = json!([["tally", 1]]);
    let project = windowed(
        json!({ "role": "window-function" }),
        "{ type = 'tumbling', size = '3s' }",
        records(scripts.into()),
    );
    project.run(&[]).succeeds().says(&["tally=1"]);
    let expected = json!([
        { "key": "a", "bounds": [0, 3000] },
        { "ids": (0..3000).collect::<Vec<_>>() },
        { "key": "a", "bounds": [6000, 9000] },
        { "ids": [6000, 6001, 6002] },
    ]);
    assert_eq!(Value::from(project.rows("out")), expected);
    assert!(matches!(&causes(&project)[..], [cause] if cause.contains("second window")));
}

#[test]
fn a_window_refuses_an_operator_and_a_guest_with_state() {
    let check = |config| windowed(config, "{ type = 'tumbling', size = '1s' }", Vec::new()).check().exits(2);
    check(json!({})).says(&["needs `type = \"wasm\"`"]);
    check(json!({ "role": "aggregate", "states": [{ "name": "n", "kind": "value" }] }))
        .says(&["declares state"]);
}
