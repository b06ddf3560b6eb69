//! What the suite leaves out, for the SDKs that manage the host's buffers by themselves.

use std::path::Path;

use wasmill_tests::{Project, json, to_lines};

/// Defines the tests for the suite's `COMPONENT`, which is to need no more than `memory`.
macro_rules! tests {
    (memory = $memory:literal) => {
        #[test]
        fn memory_stays_flat() {
            $crate::edges::memory_stays_flat(&COMPONENT, $memory);
        }

        #[test]
        fn takes_large_records_and_pages() {
            $crate::edges::large_records_and_pages(&COMPONENT);
        }

        #[test]
        fn explains_mistakes() {
            $crate::edges::explains_mistakes(&COMPONENT);
        }
    };
}
pub(crate) use tests;

/// The suite's guest by itself, as `script` unless a run says otherwise.
pub fn project(component: &Path, input: String) -> Project {
    let project = Project::new(include_str!("suite/alone.toml"));
    std::fs::copy(component, project.path("guest.wasm")).unwrap();
    project.write("steps.jsonl", input).write("rules.jsonl", "");
    project
}

/// Every import returns data many times, far more in all than fits the limit.
pub fn memory_stays_flat(component: &Path, memory: &str) {
    const ROUNDS: usize = 8_000;
    let text = "x".repeat(1_500);
    let step = |(id, op)| json!({"t": id, "k": id / 3 % 50, "op": op, "n": 1, "s": &text[..text.len() - id / 3 % 7]});
    let steps = ["add", "show", "clear"].into_iter().cycle().take(3 * ROUNDS).enumerate().map(step);
    let project = project(component, to_lines(steps));
    let outcome =
        project.run(&[&format!("operators.guest.limits.memory={memory}"), "batch_size=100"]).succeeds();
    assert_eq!(outcome.stdout.lines().count(), ROUNDS);
    assert!(!outcome.stderr.contains("instances_replaced"), "{}", outcome.stderr);
}

pub fn large_records_and_pages(component: &Path) {
    let text = |n: usize| format!("{n:03}").repeat(10_000);
    let adds = (0..100).map(|n| json!({"t": n, "k": 1, "op": "add", "n": n, "s": text(n)}));
    let large = json!({"t": 100, "k": 1, "op": "log", "n": 0, "s": "é".repeat(2_000_000)});
    let show = json!({"t": 101, "k": 1, "op": "show", "n": 0, "s": ""});
    let project = project(component, to_lines(adds.chain([large, show])));
    let expected: Vec<_> = (0..100).map(|n| json!([text(n), n])).collect();
    for size in ["batch_size=1", "batch_size=1024"] {
        assert!(project.run(&[size]).succeeds().rows()[0]["by_s"] == json!(expected));
    }
}

pub fn explains_mistakes(component: &Path) {
    let project = project(component, to_lines([json!({"t": 1, "k": 1, "op": "add", "n": "one", "s": ""})]));
    let outcome = project.run(&[]).exits(1).says(&["bad record", "line 1"]);
    assert!(outcome.stderr.contains("`n` must be") || outcome.stderr.contains("step.n of type int64"));
    project.run(&["operators.guest.config.version=new"]).exits(2).says(&["refuses its `config`", "version"]);
    project.run(&["operators.guest.config.operator=absent"]).exits(2).says(&["refuses its `config`"]);
    project.edit("pipeline.toml", r#", time = { field = "t", unit = "ms" }"#, "");
    let reverse = "operators.guest.config={ operator = 'reverse', lag_ms = 0 }";
    project.run(&[reverse]).exits(1).says(&["the record has no time; give its source a `time`"]);
}
