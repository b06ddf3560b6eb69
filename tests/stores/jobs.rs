//! Pipelines that the tests of several stores run.

use std::collections::BTreeSet;
use std::time::Duration;

use wasmill_tests::{Job, Outcome, Project, Value, json, to_lines};

/// The password of the servers, and the token of the webhooks.
pub const SECRET: &str = wasmill_tests::receiver::SECRET;

/// A source `rows` of these records, and the tables in `rest`.
pub fn project(records: impl IntoIterator<Item = Value>, rest: &str) -> Project {
    let project = Project::new(&format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '30ms' }}
         sources.rows = {{ type = 'file', path = 'rows.jsonl' }}
         {rest}"
    ));
    project.write("rows.jsonl", to_lines(records));
    project
}

/// A job that sends these records to the sink `out`, which has the keys in `sink`.
pub fn copying(records: impl IntoIterator<Item = Value>, sink: &str) -> Project {
    project(records, &format!("[sinks.out]\ninput = 'rows'\n{sink}"))
}

/// Has the bad records of the node `out` written to the folder `errors`.
pub const KEEP_ERRORS: &str = "sinks.errors={ type = 'file', input = 'out.errors', path = 'errors' }";
/// Has the job wait for more records when it has read those that are there.
pub const FOLLOW: &str = "sources.rows.follow=true";

/// Asserts the line and part of the cause of each bad record.
#[track_caller]
pub fn assert_bad(project: &Project, expected: &[(u64, &str)]) {
    let mut found = project.rows("errors");
    found.sort_by_key(|row| row["line"].as_u64());
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (row, (line, cause)) in found.iter().zip(expected) {
        assert!(
            row["line"] == *line && row["error"].as_str().unwrap().contains(cause),
            "{row} lacks {cause:?}"
        );
    }
}

#[track_caller]
pub fn assert_keeps_secret(project: &Project, outcome: &Outcome) {
    assert!(!outcome.stderr.contains(SECRET), "{}", outcome.stderr);
    for file in project.files("checkpoints", "").iter().filter(|file| file.is_file()) {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(SECRET),
            "{}",
            file.display()
        );
    }
}

/// Waits for a condition that is too dear to try all the time.
#[track_caller]
pub fn poll(job: &mut Job, what: &str, mut condition: impl FnMut() -> bool) {
    job.wait_until(what, |_| {
        std::thread::sleep(Duration::from_millis(50));
        condition()
    });
}

/// Waits until the job has warned of a second failure in a row.
#[track_caller]
pub fn wait_for_retries(job: &mut Job) {
    job.wait_until("it tries again", |job| job.stderr().contains("keeps trying (attempt 2)"));
}

/// Runs a job of `records` records through kills, at changing parallelism.
#[track_caller]
pub fn run_with_kills(project: &Project, records: usize) {
    const KILLS: usize = 6;
    let settings = |start: usize| {
        // So slow that the job cannot end before the last kill, however late that comes.
        let (rate, end) = if start < KILLS { (records / 2, "true") } else { (1_000_000, "false") };
        vec![
            format!("parallelism={}", 1 + start % 3),
            format!("sources.rows.rate={rate}"),
            format!("sources.rows.follow={end}"),
        ]
    };
    assert_eq!(project.run_with_kills(KILLS, Duration::from_millis(150), settings), KILLS);
}

pub fn numbered(ids: std::ops::Range<usize>) -> Vec<Value> {
    ids.map(|id| json!({ "id": id, "ts": id })).collect()
}

/// A job whose sink gets `numbered(0..records)` from several writers.
pub fn spreading(records: usize, sink: &str) -> Project {
    let spread = "operators.spread = { type = 'dedupe', input = 'rows', key = 'id', within = '1s' }";
    let project = project(numbered(0..records), &format!("{spread}\n[sinks.out]\ninput = 'spread'\n{sink}"));
    project.edit(
        "pipeline.toml",
        "'rows.jsonl'",
        "'rows.jsonl', time = { field = 'ts', unit = 'ms', max_delay = '0s' }",
    );
    project
}

/// Sends a changelog of sessions, which late records merge, to a sink through kills. Returns the
/// sessions that stand at the end, each with `user`, `window_start` and `clicks`.
#[track_caller]
pub fn run_sessions_with_kills(sink: &str) -> Vec<Value> {
    const RECORDS: i64 = 1500;
    let rng = &mut fastrand::Rng::with_seed(7);
    let click =
        |id: i64| json!({ "ts": 1000 + id * 3 - rng.i64(0..300), "user": format!("é{}", rng.u8(..8)) });
    let clicks: Vec<_> = (0..RECORDS).map(click).collect();
    let sessions = |sink: &str| {
        let project = project(
            clicks.clone(),
            &format!(
                "operators.slim = {{ type = 'map', input = 'sessions', keep = ['user', 'window_start', 'clicks'] }}
                 [operators.sessions]
                 type = 'window'
                 input = 'rows'
                 key = 'user'
                 window = {{ type = 'session', gap = '50ms' }}
                 allowed_lateness = '1s'
                 changelog = true
                 aggregate.clicks = 'count()'
                 [sinks.out]
                 input = 'slim'
                 {sink}"
            ),
        );
        project.edit(
            "pipeline.toml",
            "'rows.jsonl'",
            "'rows.jsonl', time = { field = 'ts', unit = 'ms', max_delay = '0s' }",
        );
        project
    };
    run_with_kills(&sessions(sink), RECORDS as usize);

    let keys = |rows: &[Value]| -> BTreeSet<_> {
        rows.iter().map(|row| format!("{}{}", row["user"], row["window_start"])).collect()
    };
    let printing = sessions("type = 'stdout'");
    let changelog = printing.run(&[]).succeeds().rows();
    let patiently = ["--fresh", "sources.rows.time.max_delay=1s", "operators.sessions.changelog=false"];
    let standing = printing.run(&patiently).succeeds().rows();
    assert!(keys(&changelog).len() > keys(&standing).len() + 20, "too few keys are deleted");
    standing
}
