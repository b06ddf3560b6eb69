//! What `wasmill test` makes of cases, on a component that was built elsewhere.

use wasmill_tests::{Outcome, Project, guest};

/// Tests the behaviour suite's guest with this file of cases.
fn test(cases: &str, args: &[&str]) -> Outcome {
    let project = Project::new(include_str!("../languages/suite/alone.toml"));
    std::fs::copy(guest("suite-rust"), project.path("guest.wasm")).unwrap();
    project.write("cases.toml", cases).write("steps.jsonl", "").write("rules.jsonl", "");
    project.wasmill(&[&["test"], args].concat())
}

/// A case of one step, which adds 5 for the key `a` and has these further lines.
fn adding(name: &str, rest: &str) -> String {
    let record = r#"record = { k = "a", t = 1000, op = "add", n = 5, s = "x" }"#;
    format!("[[case]]\nname = '{name}'\n[[case.step]]\n{record}\n{rest}\n")
}

#[test]
fn steps_move_both_clocks_and_see_timers_errors_and_every_kind_of_state() {
    let cases = r#"
        [[case]]
        name = "everything"
        config = { ttl_ms = 5000 }
        [[case.step]]
        records = [
            { k = "a", t = 1000, op = "add", n = 5, s = "x" },
            { k = "a", t = 1000, op = "set", n = 2001, s = "" },
            { k = "b", t = 1000, op = "fail", n = 9, s = "" },
            { k = "a", t = 1000, op = "set-clock", n = 1767225660000, s = "" },
        ]
        output = []
        errors = ["refused 9"]
        state = { last.a = 5, list.a = [5], by_s.a.x = 5, split = [5], stats.a = { count = 1, sum = 5 } }
        [[case.step]]
        watermark = 2000
        outputs.alarms = []
        [[case.step]]
        watermark = 6000
        outputs.alarms = [{ key = "a", seq = 4, time = 2001, watermark = 2001 }]
        state.last = {}
        [[case.step]]
        clock = "1m"
        outputs.alarms = ['{"key": "a", "seq": 5, "time": 1767225660000, "watermark": null}']
    "#;
    test(cases, &[]).succeeds().says(&["ok      everything", "1 case passed"]);
}

#[test]
fn a_failing_case_shows_its_line_and_the_difference_and_the_rest_still_run() {
    let cases = [
        adding("wrong state", "state.last.a = 6"),
        adding("wrong output", "output = [{ n = 1 }]"),
        adding("no error", "errors = ['refused']"),
        adding("right", "state.last.a = 5"),
    ];
    let outcome = test(&cases.concat(), &[]).exits(1).says(&["FAILED  wrong state", "cases.toml:5"]);
    let outcome = outcome.says(&["- a: 6", "+ a: 5", r#"- {"n":1}"#, "the errors differ"]);
    outcome.says(&["ok      right", "3 of 4 cases failed"]);
    test(&cases.concat(), &["--case", "right"]).succeeds().says(&["1 case passed"]);
    test(&cases.concat(), &["--case", "left"]).exits(2).says(&["no case's name contains \"left\""]);
}

#[test]
fn an_error_that_a_step_does_not_expect_fails_it() {
    let cases = adding("panics", "output = []").replace("\"add\"", "\"panic\"");
    test(&cases, &[]).exits(1).says(&["has no `errors` to expect that", "refused 5"]);
}

#[test]
fn mistakes_in_cases_are_all_reported_before_any_runs() {
    let cases = [
        adding("typo", "state.lasst.a = 5\nouput = []"),
        adding("idle", ""),
        adding("two actions", "watermark = 5\noutput = []"),
        adding("backwards", "output = []\n[[case.step]]\nwatermark = 9\n[[case.step]]\nwatermark = 8"),
    ];
    let outcome = test(&cases.concat(), &[]).exits(2).says(&["no such state", "`last`", "ouput"]);
    let outcome = outcome.says(&["expects nothing", "has `record` already", "never goes back"]);
    assert!(!outcome.stderr.contains("FAILED"), "{}", outcome.stderr);
    test("[[case", &[]).exits(2).says(&["cases.toml:1"]);
    test("", &[]).exits(2).says(&["there is no [[case]]"]);
}

#[test]
fn a_row_that_the_operators_own_time_refuses_is_an_error_as_in_a_job() {
    let project = Project::new(
        r#"
        sources.lines = { type = "file", path = "in.jsonl" }
        operators.parse = { type = "map", input = "lines", fields = { at = "when" }, time = { field = "at" } }
        sinks.out = { type = "stdout", input = "parse" }
        "#,
    );
    let cases = r#"
        [[case]]
        name = "times"
        operator = "parse"
        [[case.step]]
        records = [{ when = "soon" }, { when = "2026-03-01T00:00:00Z" }]
        output = [{ when = "2026-03-01T00:00:00Z", at = "2026-03-01T00:00:00Z" }]
        errors = ['no time in `at` = "soon"']
    "#;
    project.write("in.jsonl", r#"{"when":"soon"}"#).write("cases.toml", cases);
    project.run(&[]).exits(1).says(&[r#"no time in `at` = "soon""#]);
    project.wasmill(&["test"]).succeeds().says(&["1 case passed"]);
}

#[test]
fn a_retraction_is_marked_as_in_a_job() {
    let project = Project::new(
        r#"
        sources.events = { type = "file", path = "in.jsonl", time = { field = "t", unit = "ms" } }
        sinks.out = { type = "stdout", input = "counts" }
        [operators.counts]
        type = "window"
        input = "events"
        window = { type = "tumbling", size = "1s" }
        aggregate = { n = "count()" }
        early = { every = 1 }
        changelog = true
        "#,
    );
    let printed = project.write("in.jsonl", "{\"t\":1}\n{\"t\":2}\n").run(&[]).succeeds().stdout;
    let rows: Vec<_> = printed.lines().take(3).collect();
    assert!(rows[1].contains("_retract"), "{printed}");
    let step = format!("{{ records = [{{ t = 1 }}, {{ t = 2 }}], output = {rows:?} }}");
    project
        .write("cases.toml", format!("case = [{{ name = 'early', operator = 'counts', step = [{step}] }}]"));
    project.wasmill(&["test"]).succeeds().says(&["1 case passed"]);
}
