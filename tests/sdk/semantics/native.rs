//! Plays the cases in the Rust SDK's native harness.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use interpreter_guest::{Collect, Interpreter, Remembering, Show, select_fields};
use wasmill_sdk::testing::{Harness, Record, aggregate, fire_window};
use wasmill_sdk::{Result, Value, json};

use super::cases::{OperatorCase, Step, assert_errors, cases, play_all, text_of};

#[test]
fn operators_pass_in_batches() {
    play_all(&cases().operator, |case| &case.name, |case| play(case, usize::MAX));
}

#[test]
fn operators_pass_a_record_at_a_time() {
    play_all(&cases().operator, |case| &case.name, |case| play(case, 1));
}

#[test]
fn code_in_a_window_passes() {
    play_all(
        &cases().window,
        |case| &case.name,
        |case| {
            let output = if case.config["role"] == "aggregate" {
                aggregate::<Collect>(&case.config, &case.records).map(|result| vec![result])
            } else {
                fire_window::<Show>(&case.config, "a", Some((0, 1000)), &case.records)
                    .map(|fired| fired.output)
            };
            assert_eq!(expect(output, case.error.as_deref()).unwrap_or_default(), case.output);
        },
    );
}

/// Asserts that `result` is an error with these `parts`, or no error if there are none.
#[track_caller]
fn expect<T>(result: Result<T>, parts: Option<&[String]>) -> Option<T> {
    assert_errors(result.as_ref().err().map(ToString::to_string).as_slice(), parts);
    result.ok()
}

/// Opens the operator that `config` asks for, as an upgrade of `earlier` if there is one.
fn open(config: &Value, earlier: Option<Harness>) -> Result<Harness> {
    select_fields(config);
    match (earlier, config["memory"] == true) {
        (None, false) => Harness::with_config::<Interpreter>(config),
        (None, true) => Harness::with_config::<Remembering>(config),
        (Some(earlier), false) => earlier.upgrade::<Interpreter>(config),
        (Some(earlier), true) => earlier.upgrade::<Remembering>(config),
    }
}

fn play(case: &OperatorCase, batch_size: usize) {
    let mut harness = expect(open(&case.config, None), case.refused.as_deref());
    for step in &case.steps {
        if let Some(config) = &step.upgrade {
            assert!(harness.is_some(), "a refusal must end its case");
            harness = expect(open(config, harness), step.error.as_deref());
        } else {
            let harness = harness.as_mut().expect("a refusal must end its case");
            assert_errors(&act(harness, step, batch_size), step.error.as_deref());
        }
        if let Some(harness) = &mut harness {
            check(harness, case, step);
        }
    }
}

/// Returns the errors.
fn act(harness: &mut Harness, step: &Step, batch_size: usize) -> Vec<String> {
    let error = if let Some(watermark) = &step.watermark {
        error_of(|| match watermark.as_i64() {
            Some(time) => harness.watermark(time),
            None => harness.finish(),
        })
    } else if let Some(millis) = step.clock {
        error_of(|| harness.advance_clock(Duration::from_millis(millis)))
    } else {
        let send = |batch: &[Value]| error_of(|| harness.send(batch.iter().map(|it| record(it, step))));
        return step.records.chunks(batch_size).filter_map(send).collect();
    };
    error.into_iter().collect()
}

/// The harness lets a panic through, where the host makes an error of it.
fn error_of(action: impl FnOnce() -> Result) -> Option<String> {
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(result) => result.err().map(|error| error.to_string()),
        Err(panic) => Some(*panic.downcast().expect("the SDK's panics have formatted messages")),
    }
}

fn key_of(record: &Value) -> Value {
    record.get("k2").map_or(record["k"].clone(), |second| json!([record["k"], second]))
}

fn record(value: &Value, step: &Step) -> Record {
    let record = match step.input.as_deref() {
        Some("broadcast") => Record::broadcast(value),
        Some("right") => Record::raw(text_of(value)).right(),
        _ => Record::raw(text_of(value)),
    };
    value["t"].as_i64().into_iter().fold(record.key(key_of(value)), Record::at)
}

fn check(harness: &mut Harness, case: &OperatorCase, step: &Step) {
    assert_eq!(harness.output(), step.output, "{step:?}");
    for (name, rows) in &step.outputs {
        assert_eq!(harness.side_output(name), *rows, "{step:?}");
    }
    for (name, value) in &step.state {
        assert_eq!(stored(harness, case, name), *value, "{step:?}");
    }
    for (name, figure) in &step.metrics {
        assert_eq!(harness.metric(name), Some(*figure), "{step:?}");
    }
    if step.emitted_watermark.is_some() {
        assert_eq!(harness.emitted_watermark(), step.emitted_watermark, "{step:?}");
    }
}

/// A state in the form that `wasmill test` compares.
fn stored(harness: &Harness, case: &OperatorCase, name: &str) -> Value {
    let kind = case.kind_of(name);
    let held = |key: &Value| match (kind, harness.state(name, key)) {
        (Some("map" | "broadcast"), Value::Array(entries)) => {
            entries.iter().map(|entry| (text_of(&entry[0]), entry[1].clone())).collect()
        }
        (_, value) => value,
    };
    if matches!(kind, Some("split-list" | "union-list" | "broadcast")) {
        return held(&Value::Null);
    }
    let by_key = case.records().map(key_of).map(|key| (text_of(&key), held(&key)));
    by_key.filter(|(_, value)| ![json!(null), json!([]), json!({})].contains(value)).collect()
}
