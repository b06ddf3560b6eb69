//! Seeing and steering a running job: logs, HTTP, the page, upgrades and `--watch`.

mod api;
mod bottlenecks;
mod dry_run;
mod findings;
mod logs;
mod metrics;
mod page;
mod page_life;
mod page_reading;
mod privacy;
mod safety;
mod trace;
mod upgrade;
mod watch;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use wasmill_tests::{Browser, Client, Job, Outcome, Project, Value, edition, json, to_lines};

const KEYS: u64 = 10;

/// `tally` counts the records of each `k` in `in.jsonl`, which it follows.
const MANIFEST: &str = r#"
name = "tallies"
parallelism = 2
checkpoint = { dir = "checkpoints", interval = "50ms" }
sources.in = { type = "file", path = "in.jsonl", follow = true, time = { field = "t", unit = "ms" } }
operators.tally = { type = "wasm", input = "in", key = "k", component = "1.wasm" }
sinks.out = { type = "file", input = "tally", path = "out" }
sinks.tens = { type = "file", input = "tally.tens", path = "tens" }
"#;

/// Settings that add to [`MANIFEST`].
const ERRORS: &str = "sinks.errors={ type = 'file', input = 'tally.errors', path = 'errors' }";
const WINDOW: &str = "operators.sums={ type = 'window', input = 'in', key = 'k', window = { type = 'tumbling', \
                      size = '1h' }, aggregate = { total = 'sum(id)' } }";
const NO_CHECKPOINTS: &str = "checkpoint.interval=1h";

fn record(id: u64) -> Value {
    json!({ "id": id, "t": id, "k": format!("k{}", id % KEYS), "extra": id + 1 })
}

fn records(ids: Range<u64>) -> String {
    to_lines(ids.map(record))
}

/// [`MANIFEST`], with this many records.
fn tallies(count: u64) -> Project {
    let project = Project::new(MANIFEST);
    project.write("1.wasm", edition('1')).write("in.jsonl", records(0..count));
    project
}

/// Starts the job with a server, and waits until `tally` has been given this many records.
#[track_caller]
fn serve(project: &Project, settings: &[&str], count: u64) -> (Job, Client) {
    let mut job = project.start(&[&[Client::ANY_PORT], settings].concat());
    let client = Client::of(&mut job);
    job.wait_until("the records are in", |_| node(client, "tally")["records_in"].as_u64() >= Some(count));
    (job, client)
}

/// The address of a job's page.
fn page_of(client: Client) -> String {
    format!("http://127.0.0.1:{}/", client.0)
}

/// Selects all the text of an element, as a user would to copy it.
fn select_text(browser: &Browser, selector: &str) {
    browser
        .evaluate(&format!("getSelection().selectAllChildren(document.querySelector({}))", json!(selector)));
}

/// A node's part of `/api/status`.
#[track_caller]
fn node(client: Client, name: &str) -> Value {
    let status = client.json("/api/status");
    status["nodes"].as_array().unwrap().iter().find(|node| node["name"] == name).unwrap().clone()
}

/// Runs `wasmill upgrade` on `tally` with one of the guest's editions.
#[track_caller]
fn upgrade_to(project: &Project, mark: char, arguments: &[&str]) -> Outcome {
    let file = format!("new-{mark}.wasm");
    project.write(&file, edition(mark));
    project.wasmill(&[&["upgrade", "pipeline.toml", "tally", &file], arguments].concat())
}

/// Appends records from id `count` on for as long as `work` lasts, and leaves the next id in `count`.
fn feeding<T>(project: &Project, count: &mut u64, work: impl FnOnce() -> T) -> T {
    struct Finished<'a>(&'a AtomicBool);
    impl Drop for Finished<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_finished.load(Relaxed) {
                project.append("in.jsonl", records(*count..*count + KEYS));
                *count += KEYS;
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let _even_after_a_panic = Finished(&is_finished);
        work()
    })
}

/// Waits for the rows of this many records, asserts that each was counted once, and returns them by id.
#[track_caller]
fn exact_rows(project: &Project, job: &mut Job, count: u64) -> Vec<Value> {
    job.wait_until("all rows are committed", |_| project.rows("out").len() as u64 >= count);
    let mut rows = project.rows("out");
    rows.sort_by_key(|row| row["id"].as_u64());
    let counts: Vec<_> = rows.iter().map(|row| json!([row["id"], row["n"]])).collect();
    assert_eq!(counts, (0..count).map(|id| json!([id, id / KEYS + 1])).collect::<Vec<_>>());
    rows
}
