//! Plays the cases on the real binary, with the interpreter as a component.

use std::collections::BTreeMap;

use wasmill_tests::{Client, Outcome, Project, Value, guest, json, to_lines};

use super::cases::{OperatorCase, Step, assert_errors, cases, play_all, text_of};

/// The wall clock at the start of a case of `wasmill test`.
const EPOCH: i64 = 1_767_225_600_000;

#[test]
fn declarations_are_refused() {
    let mut cases = cases().operator;
    cases.retain(|case| case.refused.is_some());
    play_all(
        &cases,
        |case| &case.name,
        |case| {
            let outcome = project(&test_manifest(case)).check().exits(2);
            assert_errors(&[outcome.stderr], case.refused.as_deref());
        },
    );
}

#[test]
fn operators_pass_under_wasmill_test() {
    let mut cases = cases().operator;
    cases.retain(|case| case.refused.is_none() && !needs_job(case));
    play_all(
        &cases,
        |case| &case.name,
        |case| {
            let steps: Vec<_> = case.steps.iter().map(test_step).collect();
            let project = project(&test_manifest(case));
            write(&project, "cases.toml", &json!({"case": [{"name": case.name, "step": steps}]}));
            let outcome = project.wasmill(&["test"]).succeeds();
            assert!(outcome.stderr.contains("1 case passed"), "{}", outcome.stderr);
        },
    );
}

#[test]
fn operators_pass_in_a_job() {
    let mut cases = cases().operator;
    cases.retain(needs_job);
    play_all(&cases, |case| &case.name, play_in_job);
}

#[test]
fn code_in_a_window_passes() {
    play_all(
        &cases().window,
        |case| &case.name,
        |case| {
            let project = project(&json!({
                "sources": {"in": source()},
                "operators": {"subject": {
                    "type": "window", "input": "in", "key": "k", "window": {"type": "tumbling", "size": "1s"},
                    "component": "guest.wasm", "config": case.config,
                }},
                "sinks": {"out": {"type": "stdout", "input": "subject"}},
            }));
            let records = case.records.iter().map(|record| with_defaults(record, json!({"k": "a", "t": 0})));
            let outcome = project.write("in.jsonl", to_lines(records)).run(&[]);
            let mut rows = outcome.rows();
            for result in rows.iter_mut().filter_map(Value::as_object_mut) {
                result.retain(|name, _| !["k", "window_start", "window_end"].contains(&name.as_str()));
            }
            assert_errors(failure(outcome).as_slice(), case.error.as_deref());
            assert_eq!(rows, case.output);
        },
    );
}

/// Whether the case does what `wasmill test` cannot.
fn needs_job(case: &OperatorCase) -> bool {
    let needs =
        |step: &Step| step.upgrade.is_some() || !step.metrics.is_empty() || step.emitted_watermark.is_some();
    case.steps.iter().any(needs)
}

fn write(project: &Project, name: &str, table: &Value) {
    project.write(name, toml::to_string(table).unwrap());
}

fn project(manifest: &Value) -> Project {
    let project = Project::new("");
    write(&project, "pipeline.toml", manifest);
    std::os::unix::fs::symlink(guest("interpreter-guest"), project.path("guest.wasm")).unwrap();
    project.write("in.jsonl", "");
    project
}

fn source() -> Value {
    json!({"type": "file", "path": "in.jsonl", "time": {"field": "t", "unit": "ms", "max_delay": "0s"}})
}

fn with_defaults(table: &Value, mut defaults: Value) -> Value {
    defaults.as_object_mut().unwrap().extend(table.as_object().unwrap().clone());
    defaults
}

fn failure(outcome: Outcome) -> Option<String> {
    (outcome.status != Some(0)).then_some(outcome.stderr)
}

/// A pipeline whose operator has all three inputs, and the key that the case's records have.
fn test_manifest(case: &OperatorCase) -> Value {
    let mut subject = json!({
        "type": "wasm", "left": "in", "right": "in", "broadcast": "in",
        "component": "guest.wasm", "config": with_defaults(&case.config, json!({"epoch": EPOCH})),
    });
    let has = |field| case.records().any(|record| record.get(field).is_some());
    if has("k2") {
        subject["key"] = json!(["k", "k2"]);
    } else if has("k") || case.refused.is_some() {
        subject["key"] = json!("k");
    }
    json!({
        "sources": {"in": source()},
        "operators": {"subject": subject},
        "sinks": {"out": {"type": "stdout", "input": "subject"}},
    })
}

/// A step as `wasmill test` reads it. Rows are given as JSON text, since text there stands for its own bytes.
fn test_step(step: &Step) -> Value {
    let rows = |rows: &[Value]| Value::from_iter(rows.iter().map(Value::to_string));
    let action = match (&step.watermark, step.clock) {
        (Some(watermark), _) => json!({"watermark": watermark}),
        (_, Some(millis)) => json!({"clock": format!("{millis}ms")}),
        _ => json!({
            "records": Value::from_iter(step.records.iter().map(text_of)),
            "input": step.input.as_deref().unwrap_or("left"),
        }),
    };
    assert!(step.error.as_ref().is_none_or(|parts| parts.len() == 1), "`wasmill test` matches one part");
    let expected = json!({
        "errors": step.error.as_deref().unwrap_or_default(),
        "output": rows(&step.output),
        "outputs": Value::from_iter(step.outputs.iter().map(|(name, expected)| (name, rows(expected)))),
        "state": step.state,
    });
    with_defaults(&action, expected)
}

/// A job that stops at the end of its file. Only a record with `flush` raises its watermark.
fn job_manifest(case: &OperatorCase, config: &Value) -> Value {
    let mut manifest = json!({
        "parallelism": 1,
        "checkpoint": {"dir": "checkpoints"},
        "sources": {"in": source()},
        "operators": {
            "subject": {"type": "wasm", "input": "in", "key": "k", "component": "guest.wasm", "config": config},
        },
        "sinks": {
            "out": {"type": "stdout", "input": "subject"},
            "errors": {"type": "file", "input": "subject.errors", "path": "errors"},
        },
    });
    manifest["sources"]["in"]["time"]["watermark"] = json!({"marker": "flush"});
    if case.steps.iter().any(|step| step.emitted_watermark.is_some()) {
        manifest["operators"]["subject"]["time"] = json!({"field": "t", "unit": "ms", "watermark": "guest"});
        manifest["operators"]["next"] = json!({
            "type": "wasm", "input": "subject", "component": "guest.wasm", "config": {"each": "show watermark"},
        });
        manifest["sinks"]["watermarks"] = json!({"type": "file", "input": "next", "path": "watermarks"});
    }
    manifest
}

/// Makes a run of each step, which resumes from the checkpoint of the one before.
fn play_in_job(case: &OperatorCase) {
    let project = project(&job_manifest(case, &case.config));
    let mut metrics = BTreeMap::new();
    for step in &case.steps {
        let is_playable = step.clock.is_none() && step.input.is_none();
        assert!(
            is_playable && step.state.is_empty() && step.outputs.is_empty(),
            "a job cannot play {step:?}"
        );
        if let Some(config) = &step.upgrade {
            write(&project, "pipeline.toml", &job_manifest(case, config));
            assert_errors(upgrade(&project).as_slice(), step.error.as_deref());
            continue;
        }
        let earlier_errors = project.rows("errors").len();
        let outcome = run_step(&project, step);
        let errors = project.rows("errors").split_off(earlier_errors);
        assert_errors(
            &Vec::from_iter(errors.iter().map(|row| text_of(&row["error"]))),
            step.error.as_deref(),
        );
        assert_eq!(outcome.rows(), step.output, "{step:?}");
        add_metrics(&mut metrics, case, &outcome.stderr);
        for (name, figure) in &step.metrics {
            assert_eq!(metrics.get(name), Some(figure), "{step:?}\n{}", outcome.stderr);
        }
        if let Some(watermark) = step.emitted_watermark {
            assert_eq!(project.rows("watermarks").last(), Some(&json!(watermark)), "{step:?}");
        }
    }
}

fn run_step(project: &Project, step: &Step) -> Outcome {
    let time = step.watermark.as_ref().and_then(Value::as_i64);
    // The watermark is 1 ms below the highest time. This record has no script.
    let marker = time.map(|time| json!({"k": "marker", "t": time + 1, "flush": true}));
    let records = step.records.iter().map(|record| with_defaults(record, json!({"t": 0})));
    project.append("in.jsonl", to_lines(records.chain(marker)));
    let ends = step.watermark.is_some() && time.is_none();
    project.run(if ends { &[] } else { &["sources.in.on_end=hold"] }).succeeds()
}

/// Resumes with the manifest's new config, and returns the refusal if there is one. `wasmill upgrade`
/// cannot change a config, but its rehearsal is what tries the migration of every value.
fn upgrade(project: &Project) -> Option<String> {
    let mut job = project.start(&["sources.in.follow=true", Client::ANY_PORT]);
    let is_ready = |stderr: &str| {
        wasmill_tests::port_after("http://127.0.0.1:", stderr)
            .is_some_and(|port| Client(port).answers("/readyz"))
    };
    wasmill_tests::wait_until("the job is ready or refused", || job.has_ended() || is_ready(&job.stderr()));
    if job.has_ended() {
        return Some(job.wait().exits(2).stderr);
    }
    let rehearsal =
        project.wasmill(&["upgrade", "pipeline.toml", "subject", "guest.wasm", "--dry-run", "--for", "1ms"]);
    job.terminate().succeeds();
    failure(rehearsal)
}

/// Adds the figures of a run's summary, each of which is shown as `name=value`.
fn add_metrics(metrics: &mut BTreeMap<String, f64>, case: &OperatorCase, summary: &str) {
    for (name, figure) in summary.split([' ', '(', ')', '\n']).filter_map(|word| word.split_once('=')) {
        match case.kind_of(name) {
            Some("counter") => *metrics.entry(name.to_owned()).or_default() += figure.parse::<f64>().unwrap(),
            Some("gauge") => _ = metrics.insert(name.to_owned(), figure.parse().unwrap()),
            _ => {}
        }
    }
}
