//! The built-in operators other than windows, through the real binary.

mod expressions;
mod joins;
mod mini_batch;
mod ordering;
mod rolling;
mod unnest;

use std::time::Duration;

use wasmill_tests::{Project, Value, json, to_lines};

/// How far out of order the source `events` may be.
const MAX_DELAY_MS: i64 = 20;

/// A pipeline from `events` through `operators`. The one named `op` is written to `out`, and each of
/// its `side_outputs` to a folder of that name.
fn pipeline(operators: &str, side_outputs: &[&str], events: &[Value]) -> Project {
    let mut manifest = format!(
        "[checkpoint]\ndir = 'checkpoints'\n\
         [sources.events]\ntype = 'file'\npath = 'events.jsonl'\n\
         time = {{ field = 'ts', unit = 'ms', max_delay = '{MAX_DELAY_MS}ms' }}\n\
         {operators}\n[sinks.out]\ntype = 'file'\ninput = 'op'\npath = 'out'\n"
    );
    for name in side_outputs {
        manifest += &format!("[sinks.{name}]\ntype = 'file'\ninput = 'op.{name}'\npath = '{name}'\n");
    }
    let project = Project::new(&manifest);
    project.write("events.jsonl", to_lines(events.iter().cloned()));
    project
}

/// Records `{id, k, ts, v, side}`. None is behind the watermark but the few that are an hour old.
fn events(count: i64) -> Vec<Value> {
    let mut rng = fastrand::Rng::with_seed(7);
    let event = |id: i64| {
        let ts = id - if id % 97 == 96 { 3_600_000 } else { rng.i64(0..=MAX_DELAY_MS) };
        let side = if rng.bool() { "left" } else { "right" };
        json!({ "id": id, "k": rng.u8(..8), "ts": ts, "v": rng.u8(..12), "side": side })
    };
    (0..count).map(event).collect()
}

/// The records of [`events`] that are on time, and those that are late.
fn split_late(events: &[Value]) -> (Vec<Value>, Vec<Value>) {
    events.iter().cloned().partition(|event| ts(event) >= -MAX_DELAY_MS)
}

fn ts(event: &Value) -> i64 {
    event["ts"].as_i64().unwrap()
}

/// Runs a pipeline through SIGKILLs, each time with another parallelism, batch size or backend.
fn kill_and_resume(project: &Project) {
    let landed = project.run_with_kills(6, Duration::from_millis(60), |start| {
        let mut settings = vec![
            "checkpoint.interval=25ms".to_owned(),
            format!("parallelism={}", 1 + start % 3),
            format!("batch_size={}", [7, 1024][start % 2]),
            format!("state.backend={}", ["memory", "rocksdb"][start / 2 % 2]),
        ];
        settings.extend((start < 6).then(|| "sources.events.rate=1000".to_owned()));
        settings
    });
    assert!(landed >= 2, "only {landed} kills found the job running");
}

/// The same, and at its end `op` must have no state.
fn run_through_kills(project: &Project) {
    kill_and_resume(project);
    assert_eq!(state_of_op(project), [] as [Value; 0]);
}

fn state_of_op(project: &Project) -> Vec<Value> {
    project.wasmill(&["state", "dump", "checkpoints", "op"]).succeeds().rows()
}
