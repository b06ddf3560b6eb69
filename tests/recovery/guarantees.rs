use std::collections::BTreeSet;
use std::time::Duration;

use wasmill_tests::{Job, Project, Value, json, parse_lines, to_lines};

use crate::{RECORDS, events, totals};

fn numbers(rows: &[Value]) -> Vec<i64> {
    rows.iter().map(|row| row["n"].as_i64().unwrap()).collect()
}

#[test]
fn at_least_once_loses_nothing() {
    let project = Project::new(
        r#"
        parallelism = 3
        checkpoint = { dir = "checkpoints", interval = "5ms", guarantee = "at-least-once", max_in_flight = 3 }
        sources.events = { type = "file", path = "in", order = "any", rate = 4000 }
        operators.each = { type = "window", input = "events", key = "k", window = { type = "count", size = 1 }, aggregate = { n = "max(n)" } }
        sinks.out = { type = "file", input = "each", path = "out" }
        "#,
    );
    for part in 0..3 {
        project.write(&format!("in/{part}.jsonl"), to_lines(events(part * 2000..(part + 1) * 2000)));
    }
    assert!(project.run_with_kills(8, Duration::from_millis(50), |_| Vec::new()) >= 3);
    assert_eq!(BTreeSet::from_iter(numbers(&project.rows("out"))), (0..RECORDS).collect());
}

#[test]
fn at_most_once_repeats_nothing_even_on_standard_output() {
    let project = totals(RECORDS);
    let settings = [
        "checkpoint.guarantee=at-most-once",
        "checkpoint.interval=100ms",
        "sinks.copy={ type = 'stdout', input = 'events' }",
    ];
    let mut printed = Vec::new();
    for _ in 0..4 {
        let mut job = project.start(&[&settings[..], &["sources.events.rate=1000"]].concat());
        job.wait_until("it prints", |job| !job.stdout().is_empty());
        std::thread::sleep(Duration::from_millis(50));
        let stdout = job.kill().stdout;
        printed.extend(numbers(&parse_lines(&stdout[..stdout.rfind('\n').unwrap_or(0)])));
    }
    printed.extend(numbers(&project.run(&settings).succeeds().rows()));
    assert!(printed.is_sorted_by(|a, b| a < b), "a row was printed twice");
    assert_eq!(printed.last(), Some(&(RECORDS - 1)));
}

#[test]
fn a_stalled_sink_times_checkpoints_out_and_holds_the_source_back() {
    let project = Project::new(
        r#"
        checkpoint = { dir = "checkpoints", interval = "10ms", timeout = "50ms" }
        sources.events = { type = "file", path = "in.jsonl" }
        operators.each = { type = "window", input = "events", window = { type = "count", size = 1 }, aggregate = { n = "max(n)" } }
        sinks.out = { type = "stdout", input = "each" }
        sinks.copy = { type = "file", input = "events", path = "copy" }
        "#,
    );
    let input = to_lines((0..200_000).map(|n| json!({"n": n})));
    let (output, pipe) = std::io::pipe().unwrap();
    let mut job = Job::printing_to(pipe, project.write("in.jsonl", &input).command(&["run", "."]));
    job.wait_until("checkpoints time out", |job| {
        job.stderr().matches("a checkpoint timed out").count() >= 10
    });
    let read: u64 =
        project.files("copy", "").iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    assert!(read < input.len() as u64 / 2, "the source ran {read} bytes ahead");
    let reader = std::thread::spawn(|| std::io::read_to_string(output).unwrap());
    job.wait().succeeds();
    assert_eq!(numbers(&parse_lines(&reader.join().unwrap())), Vec::from_iter(0..200_000));
    assert_eq!(project.rows("copy").len(), 200_000);
}
