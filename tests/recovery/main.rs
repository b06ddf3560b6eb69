//! Checkpoints, restarts, savepoints and upgrades, on the real process.

mod busy;
mod control;
mod damage;
mod edits;
mod figures;
mod guarantees;
mod rebuild;
mod resuming;
mod savepoints;
mod schedule;
mod upgrades;

use std::collections::BTreeMap;
use std::ops::Range;

use wasmill_tests::{Job, Project, Value, assert_same_rows, json, to_lines};

const RECORDS: i64 = 6000;

const TOTALS: &str = r#"
[checkpoint]
dir = "checkpoints"
interval = "20ms"

[sources.events]
type = "file"
path = "events.jsonl"
time = { field = "ts", unit = "ms", max_delay = "20ms" }

[operators.totals]
type = "window"
input = "events"
key = "k"
window = { type = "tumbling", size = "1s" }
aggregate = { total = "sum(n)" }

[sinks.copy]
type = "file"
input = "events"
path = "copy"

[sinks.out]
type = "file"
input = "totals"
path = "out"
"#;

fn events(numbers: Range<i64>) -> Vec<Value> {
    numbers.map(|n| json!({"n": n, "k": n % 17, "ts": n + n * 7 % 20})).collect()
}

/// Sums for each key and second, beside a copy of the input, with the first `records` in the file.
fn totals(records: i64) -> Project {
    let project = Project::new(TOTALS);
    project.write("events.jsonl", to_lines(events(0..records)));
    project
}

#[track_caller]
fn assert_totals(project: &Project, records: i64) {
    let mut sums = BTreeMap::<_, i64>::new();
    for event in events(0..records) {
        *sums.entry((event["k"].as_i64(), event["ts"].as_i64().unwrap() / 1000)).or_default() +=
            event["n"].as_i64().unwrap();
    }
    let time = |second: i64| format!("1970-01-01T00:00:{second:02}Z");
    let row = |((k, second), total)| json!({"k": k, "window_start": time(second), "window_end": time(second + 1), "total": total});
    assert_same_rows(&project.rows("out"), &sums.into_iter().map(row).collect::<Vec<_>>());
}

#[track_caller]
fn assert_exact(project: &Project) {
    assert_same_rows(&project.rows("copy"), &events(0..RECORDS));
    assert_totals(project, RECORDS);
}

/// A job that has committed the first half of the records, in the middle of a window, and waits for more.
fn halfway(settings: &[&str]) -> (Project, Job) {
    let project = totals(RECORDS / 2 - 500);
    let mut job = project.start(&[settings, &["sources.events.follow=true"]].concat());
    job.wait_until("all is committed", |_| project.rows("copy").len() as i64 == RECORDS / 2 - 500);
    (project, job)
}

/// The same job, stopped there, with the other records added to its file.
fn stopped_halfway(settings: &[&str]) -> Project {
    let (project, job) = halfway(settings);
    job.terminate().succeeds();
    add_the_rest(&project);
    project
}

fn add_the_rest(project: &Project) {
    project.append("events.jsonl", to_lines(events(RECORDS / 2 - 500..RECORDS)));
}
