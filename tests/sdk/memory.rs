//! A guest that keeps its counts only in its own memory.

use std::time::Duration;

use wasmill_tests::{Project, assert_same_rows, guest, json, to_lines};

const MANIFEST: &str = r#"
checkpoint = { dir = "checkpoints", interval = "100ms" }
sources.events = { type = "file", path = "events.jsonl" }
operators.count = { type = "wasm", input = "events", key = "k", component = "guest.wasm", config = { operator = "memory" } }
sinks.out = { type = "file", input = "count", path = "out" }
"#;
const KILLS: usize = 20;
const KEYS: usize = 50;
const RECORDS: usize = 20_000;

fn run_through_kills(parallelism: impl Fn(usize) -> usize) {
    let project = Project::new(MANIFEST);
    std::fs::copy(guest("suite-rust"), project.path("guest.wasm")).unwrap();
    project.write("events.jsonl", to_lines((0..RECORDS).map(|index| json!({"k": index % KEYS}))));
    let args = |start| {
        let paced = (start < KILLS).then(|| "sources.events.rate=1000".to_owned());
        paced.into_iter().chain([format!("parallelism={}", parallelism(start))]).collect()
    };
    assert_eq!(project.run_with_kills(KILLS, Duration::from_millis(200), args), KILLS);

    let counts: Vec<_> = project.rows("out").iter().map(|row| json!([row["key"], row["count"]])).collect();
    let expected: Vec<_> = (0..RECORDS).map(|index| json!([index % KEYS, index / KEYS + 1])).collect();
    assert_same_rows(&counts, &expected);
}

#[test]
fn its_counts_are_exact_through_20_kills() {
    run_through_kills(|_| 2);
}

#[test]
fn its_counts_follow_their_keys_when_every_restart_rescales() {
    run_through_kills(|start| [3, 1, 4, 2][start % 4]);
}
