//! Jobs on the RocksDB backend.

use std::process::Command;
use std::time::Duration;

use wasmill_tests::{Job, Outcome, Project, binary, json, to_lines};

use crate::counting::Counting;

/// The least memory, which holds a small part of these jobs' cells and timers.
const SMALL: [&str; 3] = ["state.backend=rocksdb", "state.memory=1MB", "state.dir=work"];

fn small_and(more: &[&str]) -> Vec<String> {
    SMALL.iter().chain(more).map(|&setting| setting.to_owned()).collect()
}

#[test]
fn state_far_larger_than_the_budget_is_exact_through_kills() {
    let job = Counting::new(5000);
    let settings = |start| small_and(&[&job.lasting(if start < 6 { 4 } else { 1 })]);
    assert!(job.project.run_with_kills(6, Duration::from_millis(200), settings) > 0);
    job.assert_exact();
    assert!(job.project.files("work", "").is_empty());
}

#[test]
fn every_restart_may_change_the_backend_and_the_parallelism() {
    let job = Counting::new(3000);
    let settings = |start: usize| {
        let backend = ["state.backend=rocksdb", "state.backend=rocksdb", "state.backend=memory"][start % 3];
        small_and(&[backend, &format!("parallelism={}", [2, 3, 1, 4][start % 4]), &job.lasting(3)])
    };
    assert!(job.project.run_with_kills(9, Duration::from_millis(200), settings) > 0);
    job.assert_exact();
}

#[test]
fn a_later_job_removes_a_killed_jobs_working_files_and_not_a_live_ones() {
    let [live, killed, later] = [(); 3].map(|()| Counting::new(1000));
    let shared = format!("state.dir={}", live.project.path("work").display());
    let start = |counting: &Counting| {
        let mut job = counting.project.start(&small_and(&[&shared, "sources.rows.follow=true"]));
        // Each instance has its folder by the time that a checkpoint completes.
        job.wait_until("a checkpoint completes", |_| !counting.project.checkpoints().is_empty());
        job
    };
    let live_job = start(&live);
    let in_use = live.project.files("work", "");
    start(&killed).kill();
    assert!(!in_use.is_empty() && live.project.files("work", "").len() == 2 * in_use.len());

    later.project.start(&small_and(&[&shared])).wait().succeeds();

    assert_eq!(live.project.files("work", ""), in_use);
    live_job.terminate().succeeds();
    assert!(live.project.files("work", "").is_empty());
}

#[test]
fn a_damaged_file_stops_the_restore_and_is_named() {
    let job = Counting::new(1000);
    let mut running = job.project.start(&small_and(&["sources.rows.follow=true"]));
    running.wait_until("output is committed", |_| job.commits() > 0);
    running.terminate().succeeds();
    for file in job.project.files("checkpoints", "") {
        if file.extension().is_some_and(|extension| extension == "sst") {
            std::fs::File::options().write(true).open(file).unwrap().set_len(100).unwrap();
        }
    }
    job.project.run(&SMALL).exits(1).says(&[".sst is damaged", "truncated"]);
}

/// Runs three keyed operators on standard input, after `ulimit` with these arguments.
fn run_under(limit: &str, parallelism: usize) -> Outcome {
    let dedupe = |name, input| {
        format!(
            "operators.{name} = {{ type = 'dedupe', input = '{input}', key = '{name}', within = '1h' }}\n"
        )
    };
    let project = Project::new(&format!(
        "parallelism = {parallelism}\nstate = {{ backend = 'rocksdb', dir = 'work' }}\ncheckpoint.dir = 'checkpoints'\n\
         sources.in = {{ type = 'stdin', format = 'json', time = {{ field = 't', unit = 'ms' }} }}\n\
         sinks.out = {{ type = 'stdout', input = 'c' }}\n{}",
        [dedupe("a", "in"), dedupe("b", "a"), dedupe("c", "b")].concat()
    ));
    project.write("in.jsonl", to_lines((0..1000).map(|id| json!({ "t": 0, "a": id, "b": id, "c": id }))));
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit {limit} && exec \"$0\" run pipeline.toml < in.jsonl")]);
    shell.arg(binary()).current_dir(project.path(""));
    Job::spawn(shell).wait()
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    assert_eq!(run_under("-Sn 128", 16).succeeds().rows().len(), 1000);
}

#[test]
fn a_low_hard_limit_on_open_files_is_kept_to_or_refused_at_the_start() {
    assert_eq!(run_under("-n 256", 4).succeeds().rows().len(), 1000);
    run_under("-n 256", 16).exits(1).says(&["48 instances", "the hard limit is 256", "`parallelism`"]);
}

#[test]
fn wrong_settings_are_explained() {
    let job = Counting::new(1);
    job.project.run(&["state.backend=rocks"]).exits(2).says(&["did you mean `rocksdb`"]);
    job.project.run(&[SMALL[0], "state.memory=512"]).exits(2).says(&["state.memory", "at least 1MB"]);
    job.project
        .run(&[SMALL[0], "state.dir=rows.jsonl/work"])
        .exits(1)
        .says(&["rows.jsonl/work", "`state.dir`"]);
}
