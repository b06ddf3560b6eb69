//! What the SDKs of interpreted languages must get right beyond the suite. Each guest's `probe` does it.

use std::path::Path;

use wasmill_tests::{Outcome, Project, Value, json, to_lines};

const MANIFEST: &str = r#"
parallelism = 1
sources.requests = { type = "file", path = "requests.jsonl" }
operators.probe = { type = "wasm", input = "requests", key = "k", component = "guest.wasm", config = { operator = "probe" } }
sinks.out = { type = "stdout", input = "probe" }
sinks.errors = { type = "file", input = "probe.errors", path = "errors" }
"#;

/// Defines these tests beside those of `suite::tests!`. `$stack` is what shows of `refuse` in a stack,
/// `$overflow` is the error of endless recursion, and `$mebibytes` is enough memory for the interpreter.
macro_rules! tests {
    ($stack:expr, $overflow:expr, $mebibytes:expr) => {
        #[test]
        fn values_and_keys_come_back_exactly() {
            $crate::interpreted::keeps_values_exactly(&COMPONENT);
        }

        #[test]
        fn a_bad_record_is_explained_and_costs_only_itself() {
            $crate::interpreted::explains_bad_records(&COMPONENT, $stack, $overflow);
        }

        #[test]
        fn work_that_would_be_lost_makes_a_bad_record() {
            $crate::interpreted::refuses_to_lose_work(&COMPONENT);
        }

        #[test]
        fn an_output_that_is_declared_twice_is_one() {
            $crate::interpreted::keeps_outputs_apart(&COMPONENT);
        }

        #[test]
        fn bytes_that_cross_the_boundary_are_freed() {
            $crate::interpreted::frees_what_crosses(&COMPONENT, $mebibytes);
        }

        #[test]
        fn instances_do_not_share_their_random_numbers() {
            $crate::interpreted::draws_new_numbers(&COMPONENT);
        }
    };
}
pub(crate) use tests;

/// Returns how the run ended, and the error of each bad record.
pub fn ask(component: &Path, requests: &str, args: &[&str]) -> (Outcome, Vec<String>) {
    let project = Project::new(MANIFEST);
    std::fs::copy(component, project.path("guest.wasm")).unwrap();
    let outcome = project.write("requests.jsonl", requests).run(args).succeeds();
    let errors = project.rows("errors").into_iter().map(|row| row["error"].as_str().unwrap().to_owned());
    (outcome, errors.collect())
}

pub fn keeps_values_exactly(component: &Path) {
    let values = [
        json!(9_007_199_254_740_993_u64),
        json!(i64::MIN),
        json!(u64::MAX),
        json!(-7),
        json!(0.123_456_789_012_345_68),
        json!(1.5e300),
        json!(true),
        json!(""),
        json!("é 日本 😀 \"}{\\ \n\u{0}"),
        json!("12345678901234567890"),
    ];
    let nested = [json!([u64::MAX, null, {}, "é"]), json!({"__proto__": {"a": []}}), Value::Null];
    let keys = values.iter().cloned().chain((0..).map(Value::from));
    let pairs: Vec<_> = keys.zip(values.iter().chain(&nested)).collect();
    let requests = to_lines(pairs.iter().map(|(key, value)| json!({"k": key, "op": "keep", "value": value})));
    let text = to_lines([json!({"k": 0, "op": "text", "value": "é😀"})]);
    let kept =
        pairs.iter().map(|(key, value)| json!({"key": key, "value": value, "entries": [[value, value]]}));
    let expected: Vec<_> = kept.chain([json!({"bytes": 6, "cut": "é\u{fffd}"})]).collect();
    for size in ["batch_size=1", "batch_size=1024"] {
        let (outcome, errors) = ask(component, &format!("{requests}{text}"), &[size]);
        assert_eq!((outcome.rows(), errors), (expected.clone(), Vec::new()));
    }
}

pub fn explains_bad_records(component: &Path, stack: &[&str], overflow: &str) {
    let good = json!({"k": 1, "op": "keep", "value": 1});
    let bad =
        ["other", "nan", "set", "surrogate", "recurse"].map(|op| json!({"k": 1, "op": op, "value": "this"}));
    let (outcome, errors) = ask(component, &to_lines(bad.into_iter().flat_map(|it| [it, good.clone()])), &[]);
    assert_eq!(outcome.rows(), vec![json!({"key": 1, "value": 1, "entries": [[1, 1]]}); 5]);
    let thrown = [stack, &["no use for this", "caused by", "the root of it"]].concat();
    assert_eq!(errors.len(), 5);
    for (error, parts) in
        errors.iter().zip([&thrown[..], &["JSON"], &["JSON"], &["half of a surrogate"], &[overflow]])
    {
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }
    assert!(!errors[0].contains("sdk"), "the stack shows the SDK's own frames: {}", errors[0]);
}

pub fn refuses_to_lose_work(component: &Path) {
    let requests = to_lines(["kept", "kept", "defer"].map(|op| json!({"k": 1, "op": op})));
    let (outcome, errors) = ask(component, &requests, &["batch_size=1"]);
    assert_eq!((outcome.rows(), errors.len()), (vec![json!("kept")], 2));
    assert!(errors[0].contains("good only until") && errors[1].contains("before it returns"), "{errors:?}");
}

pub fn keeps_outputs_apart(component: &Path) {
    let request = to_lines([json!({"k": 1, "op": "outputs"})]);
    let (outcome, errors) = ask(component, &request, &["sinks.out.input=probe.first"]);
    assert_eq!((outcome.rows(), errors), (vec![json!(0), json!(1)], Vec::new()));
}

/// Each of these `values` makes the probe store something that JSON would change.
pub fn refuses_lossy_values(component: &Path, values: &[Value]) {
    let requests = to_lines(values.iter().map(|value| json!({"k": 1, "op": "lossy", "value": value})));
    let (_, errors) = ask(component, &requests, &[]);
    assert_eq!(errors.len(), values.len(), "{errors:?}");
    assert!(errors.iter().all(|error| error.contains("cannot be stored as JSON")), "{errors:?}");
}

/// Each way in and out carries as much as the memory limit, so a leak on any would have the instance replaced.
pub fn frees_what_crosses(component: &Path, mebibytes: usize) {
    let requests = to_lines(vec![json!({"k": 1, "op": "swell", "value": 64 << 10}); 16 * mebibytes]);
    let limit = format!("operators.probe.limits.memory={mebibytes}MiB");
    let (outcome, errors) = ask(component, &requests, &[&limit, "batch_size=1"]);
    assert_eq!(errors, [""; 0]);
    let summary = outcome.says(&["guest_calls="]).stderr;
    assert!(!summary.contains("instances_replaced"), "{summary}");
}

/// A component is a snapshot of an interpreter, generator and all.
pub fn draws_new_numbers(component: &Path) {
    let first = |key| ask(component, &to_lines([json!({"k": key, "op": "random"})]), &[]).0.rows().remove(0);
    let numbers = [1, 2].map(|key| first(key)["random"].as_f64().unwrap());
    assert!(numbers[0] != numbers[1] && numbers.iter().all(|it| (0.0..1.0).contains(it)), "{numbers:?}");
}
