//! Benchmark: how soon the demo gives its first record, with and without its component in the cache.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use wasmill_tests::Project;

const RUNS: usize = 21;

/// The time from the start of the process to the first row that its guest has emitted.
fn first_record(project: &Project) -> Duration {
    let mut command = project.command(&["run", "pipeline.toml", "--fresh", "--overwrite"]);
    command.args(["--set", "sinks.first.type=stdout", "--set", "sinks.first.input=aircraft"]);
    command.env("WASMILL_CACHE", project.path("cache")).stdout(Stdio::piped()).stderr(Stdio::null());
    let start = Instant::now();
    let mut job = command.spawn().unwrap();
    let mut rows = BufReader::new(job.stdout.take().unwrap()).lines();
    assert!(rows.next().unwrap().unwrap().contains("\"legs\":1"));
    let elapsed = start.elapsed();
    assert_eq!(rows.count() + 1, 26_483);
    assert!(job.wait().unwrap().success());
    elapsed
}

fn main() {
    let project = Project::example("flight-delays");
    let millis = || first_record(&project).as_secs_f64() * 1e3;
    println!("first record, compiling the component: {:.0} ms", millis());
    let mut warm: Vec<_> = (0..RUNS).map(|_| millis()).collect();
    warm.sort_by(f64::total_cmp);
    let median = warm[RUNS / 2];
    let slowest = warm[RUNS - 1];
    println!("from the cache: {median:.0} ms median, {slowest:.0} ms slowest of {RUNS} (target: 200 ms)");
}
