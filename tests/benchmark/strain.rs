//! Benchmark: how long a busy job takes to stop, and what many instances, folders and files cost.
//!
//! Each case runs at one size and at ten times that size.

use std::time::{Duration, Instant};

use wasmill_tests::strain::{burst_job, guest_job, slowness};
use wasmill_tests::{Cost, Project, json, to_lines};

/// Lets a job work for three seconds, and prints how long it then takes to stop with a checkpoint.
fn stop(case: &str, project: &Project, settings: &[String]) {
    project.check().succeeds();
    let mut job = project.start(settings);
    std::thread::sleep(Duration::from_secs(3));
    assert!(!job.has_ended(), "{case} is not busy for long enough");
    let start = Instant::now();
    let summary = job.terminate().succeeds().stderr;
    let checkpoints = summary.rsplit_once(" s (").and_then(|(_, rest)| rest.split(' ').next()).unwrap();
    println!("| {case} | {checkpoints} | {:.2} |", start.elapsed().as_secs_f64());
}

fn cost(case: &str, project: &Project, settings: &[&str]) {
    let cost = Cost::of(project.run_command(&[&["--overwrite"], settings].concat()));
    let cpu = cost.cpu.as_secs_f64();
    let wall = cost.wall.as_secs_f64();
    println!("| {case} | {cpu:.2} | {wall:.2} | {} |", cost.peak_bytes >> 20);
}

fn write_events(project: &Project, count: i64) {
    project.write("in.jsonl", "");
    for first in (0..count).step_by(10_000) {
        let event = |n: i64| json!({"t": n, "k": n * 7919 % 100_003, "g": n % 1000, "n": n});
        project.append("in.jsonl", to_lines((first..first + 10_000).map(event)));
    }
}

fn main() {
    println!("| busy with | checkpoints in 3 s | seconds to stop |\n|---|---|---|");
    for (kind, is_keyed) in [("with a key", true), ("with none", false)] {
        for millis in [7, 70] {
            stop(
                &format!("a guest {kind}, {millis} ms a record"),
                &guest_job(20_000, is_keyed),
                &[slowness(millis)],
            );
        }
    }
    for keys in [47_000, 470_000] {
        stop(&format!("one watermark, {} million results", keys / 1000), &burst_job(keys, 1000, true), &[]);
    }

    println!("\n| job | CPU s | wall s | peak MiB |\n|---|---|---|---|");
    let project = Project::new(
        "sources.in = { type = 'file', path = 'in.jsonl', time = { field = 't', unit = 'ms', max_delay = '0s' } }
         operators.once = { type = 'dedupe', input = 'in', key = 'k', within = '1s' }
         sinks.out = { type = 'file', input = 'sums', path = 'out' }
         [operators.sums]
         type = 'window'
         input = 'once'
         key = 'g'
         window = { type = 'tumbling', size = '1m' }
         aggregate = { n = 'count()' }",
    );
    write_events(&project, 2_000_000);
    for parallelism in [2, 25, 64, 256] {
        cost(
            &format!("two shuffles, parallelism {parallelism}"),
            &project,
            &[&format!("parallelism={parallelism}")],
        );
    }
    for folders in [4200, 42_000] {
        let project = Project::new(&format!(
            "sources.in = {{ type = 'file', path = 'in.jsonl' }}
             operators.named = {{ type = 'map', input = 'in', fields.folder = 'n % {folders}' }}
             sinks.out = {{ type = 'file', input = 'named', path = 'out', folders = '{{folder}}' }}"
        ));
        write_events(&project, 420_000);
        cost(&format!("{folders} folders"), &project, &[]);
    }
    for files in [5000, 50_000] {
        let project = Project::new(
            "sources.in = { type = 'file', path = 'in', order = 'any' }
             sinks.out = { type = 'file', input = 'in', path = 'out' }",
        );
        (0..files).for_each(|n| _ = project.write(&format!("in/{n}.jsonl"), to_lines([json!({"n": n})])));
        cost(&format!("{files} files"), &project, &[]);
    }
}
