//! Checkpoints and savepoints on HDFS, of a job whose output is there too.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;
use wasmill_tests::{assert_same_rows, json};

use crate::Copying;
use crate::stores::Store;

const SLOWLY: [&str; 2] = ["sources.in.follow=true", "sources.in.rate=100"];
const RECORDS: i64 = 20_000;

/// Its results are right only if no record was lost or counted twice.
fn summing(name: &str) -> Copying {
    let job = Copying::new(Store::Hdfs, name, "");
    let dir = job.store.url(job.relay.address(), &format!("{name}-checkpoints"));
    job.project.edit("pipeline.toml", "dir = 'checkpoints'", &format!("dir = '{dir}'"));
    job.project.edit("pipeline.toml", "input = 'in'", "input = 'sums'");
    job.project.append(
        "pipeline.toml",
        "operators.sums = { type = 'window', input = 'in', key = 'k', window = { type = 'count', size = 5 }, \
         aggregate = { sum = 'sum(n)' } }",
    );
    job.give(0..RECORDS);
    job
}

#[track_caller]
fn assert_sums(job: &Copying) {
    let pair =
        |first: i64| [json!({"k": "é", "sum": 5 * first + 20}), json!({"k": "../up", "sum": 5 * first + 25})];
    assert_same_rows(&job.rows(), &(0..RECORDS).step_by(10).flat_map(pair).collect::<Vec<_>>());
}

#[test]
fn a_job_resumes_through_kills_on_either_backend() {
    let job = summing("resumed");
    for start in 0..6 {
        let backend = ["state.backend=rocksdb", "state.backend=rocksdb", "state.backend=memory"][start % 3];
        let mut running = job.start(&[SLOWLY[0], SLOWLY[1], backend]);
        job.wait_for_commit(&mut running);
        std::thread::sleep(Duration::from_millis(17 * start as u64));
        running.kill();
    }
    job.start(&["parallelism=3"]).wait().succeeds().says(&["resuming from hdfs://"]);
    assert_sums(&job);
}

#[test]
fn a_successor_fences_out_a_job_that_was_frozen() {
    let [old, new] = [(); 2].map(|()| summing("fenced"));
    let mut frozen = old.start(&SLOWLY);
    old.wait_for_commit(&mut frozen);
    frozen.signal(Signal::STOP);
    let mut successor = new.start(&SLOWLY);
    for _ in 0..3 {
        new.wait_for_commit(&mut successor);
    }
    frozen.signal(Signal::CONT);
    frozen.wait().exits(1).says(&["another job has taken over"]);
    new.wait_for_commit(&mut successor);
    successor.kill();
    new.start(&[]).wait().succeeds();
    assert_sums(&new);
}

#[test]
fn a_job_with_no_file_sink_is_fenced_out_too() {
    let [old, new] = [(); 2].map(|()| summing("printing"));
    let printing = [SLOWLY[0], SLOWLY[1], "sinks.out={ type = 'stdout', input = 'sums' }"];
    let mut first = old.start(&printing);
    first.wait_until("it runs", |job| !job.stdout().is_empty());
    let _second = new.start(&printing);
    first.wait().exits(1).says(&["another job has taken over the checkpoints in hdfs://"]);
}

#[test]
fn a_savepoint_is_written_inspected_and_started_from() {
    let job = summing("saved");
    let savepoint = job.store.url(job.relay.address(), "savepoints/one");
    let mut running = job.start(&SLOWLY);
    job.wait_for_commit(&mut running);
    job.spawn(&["savepoint", "pipeline.toml", &savepoint]).wait().succeeds();
    job.spawn(&["savepoint", "pipeline.toml", &savepoint]).wait().exits(1).says(&["is not empty"]);
    job.wait_for_commit(&mut running);
    running.kill();
    assert!(job.spawn(&["state", "ls", &savepoint]).wait().succeeds().stdout.contains("sums"));
    job.start(&["--from", &savepoint, "--overwrite", "checkpoint.dir=local"]).wait().succeeds();
    assert_sums(&job);
}

#[test]
fn checkpoints_and_savepoints_are_for_their_owner_and_output_is_for_all() {
    let job = summing("private");
    let store = Store::Hdfs;
    let modes = |files: Vec<String>| BTreeSet::from_iter(files.iter().map(|file| store.mode(file)));
    let mut running = job.start(&SLOWLY);
    job.wait_for_commit(&mut running);
    let savepoint = store.url(job.relay.address(), "private-savepoint");
    job.spawn(&["stop", "pipeline.toml", "--savepoint", &savepoint]).wait().succeeds();
    running.wait().succeeds();
    assert_eq!(store.mode("private-checkpoints"), "700");
    for folder in ["private-checkpoints", "private-savepoint"] {
        assert_eq!(modes(store.list(folder)), ["600".to_owned()].into());
    }
    assert_eq!(modes(job.files("part-")), ["644".to_owned()].into());

    // As 0.1.0 left them.
    store.list("private-checkpoints").iter().for_each(|file| store.set_mode(file, "644"));
    job.start(&["checkpoint.retain=100"]).wait().succeeds();
    assert_eq!(modes(store.list("private-checkpoints")), ["600".to_owned()].into());
}
