use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use wasmill_tests::{assert_same_rows, to_lines};

use crate::{RECORDS, add_the_rest, assert_exact, events, halfway, stopped_halfway, totals};

#[test]
fn kills_lose_and_double_nothing_while_everything_about_the_run_changes() {
    let project = totals(RECORDS);
    let landed = project.run_with_kills(20, Duration::from_millis(60), |start| {
        vec![
            format!("sources.events.rate={}", if start < 20 { 1200 } else { 1_000_000 }),
            format!("parallelism={}", 1 + start % 4),
            format!("batch_size={}", [1, 37, 1024][start % 3]),
            format!("state.backend={}", ["memory", "memory", "rocksdb", "rocksdb", "rocksdb"][start % 5]),
            format!("checkpoint.max_in_flight={}", 1 + start % 2 * 3),
            "checkpoint.interval=5ms".to_owned(),
        ]
    });
    assert!(landed >= 10, "only {landed} kills found the job running");
    assert_exact(&project);
}

#[test]
fn a_signal_stops_the_job_cleanly_and_closes_no_window() {
    for signal in [Signal::INT, Signal::TERM] {
        let (project, mut job) = halfway(&[]);
        job.signal(signal);
        job.wait().succeeds().says(&["stopped", "run it again to resume"]);
        assert_eq!(project.rows("out").len(), 2 * 17);
        add_the_rest(&project);
        project.run(&[]).succeeds().says(&["resuming from"]);
        assert_exact(&project);
    }
}

#[test]
fn a_finished_job_writes_nothing_until_it_starts_afresh() {
    let project = totals(RECORDS);
    project.run(&[]).succeeds();
    let files = (project.files("out", ""), project.checkpoints());
    project.run(&[]).succeeds().says(&["already finished", "--fresh"]);
    project.run(&["--fresh"]).exits(2).says(&["--overwrite"]);
    assert_eq!((project.files("out", ""), project.checkpoints()), files);
    project.run(&["--fresh", "--overwrite"]).succeeds();
    assert_ne!(project.files("out", ""), files.0);
    assert_exact(&project);
}

#[test]
fn a_second_job_on_the_same_folder_is_refused() {
    let (project, job) = halfway(&[]);
    for arguments in [&[][..], &["--fresh", "--overwrite"]] {
        project
            .run(arguments)
            .exits(1)
            .says(&["checkpoints is in use by another job", &job.id().to_string()]);
    }
    job.kill();
    add_the_rest(&project);
    project.run(&[]).succeeds();
    assert_exact(&project);
}

#[test]
fn only_the_retained_checkpoints_and_their_files_are_kept() {
    let project = totals(RECORDS);
    project.write("checkpoints/notes.txt", "mine").write("checkpoints/state-left-by-a-crash", "");
    let mut job =
        project.start(&["sources.events.rate=6000", "sources.events.follow=true", "checkpoint.retain=3"]);
    (0..5).for_each(|_| project.wait_for_later_checkpoint(&mut job));
    project.wasmill(&["stop", ".", "--drain"]).succeeds();
    job.wait().succeeds();
    let metadata: Vec<_> =
        project.checkpoints().iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    assert_eq!(metadata.len(), 3);
    for file in project.files("checkpoints", "state-") {
        let name = format!("\"{}\"", file.file_name().unwrap().display());
        assert!(metadata.iter().any(|text| text.contains(&name)), "nothing needs {name}");
    }
    assert!(project.path("checkpoints/notes.txt").exists());
}

#[test]
fn a_retryable_failure_restarts_the_job_in_its_process() {
    let (project, mut job) = halfway(&["restart.delay=20ms", "restart.attempts=100"]);
    fs::rename(project.path("copy"), project.path("aside")).unwrap();
    project.write("copy", "a file in the folder's place");
    add_the_rest(&project);
    job.wait_until("it backs off", |job| job.stderr().contains("in 40ms (attempt 2 of 100)"));
    job.signal(Signal::STOP);
    fs::remove_file(project.path("copy")).unwrap();
    fs::rename(project.path("aside"), project.path("copy")).unwrap();
    job.signal(Signal::CONT);
    job.wait_until("it has caught up", |_| project.rows("copy").len() as i64 >= RECORDS);
    project.wasmill(&["stop", "pipeline.toml", "--drain"]).succeeds();
    job.wait().succeeds();
    assert_exact(&project);
}

#[test]
fn a_failure_that_does_not_pass_ends_the_job_after_its_attempts() {
    let (project, job) = halfway(&["restart.delay=1ms", "restart.attempts=2"]);
    fs::rename(project.path("copy"), project.path("aside")).unwrap();
    project.write("copy", "a file in the folder's place");
    add_the_rest(&project);
    job.wait().exits(1).says(&["attempt 2 of 2", "error: sink `copy`"]);
}

#[test]
fn a_checkpoint_that_cannot_be_written_leaves_the_one_before_it_whole() {
    let (project, mut job) = halfway(&[]);
    // The metadata is written to this name first, so from now on the disk is as good as full.
    let draft = project.path("checkpoints/.draft");
    wasmill_tests::wait_until("the name is free", || fs::create_dir(&draft).is_ok());
    job.wait_until("a checkpoint fails", |job| job.stderr().contains("a checkpoint failed"));
    add_the_rest(&project);
    let failures = job.stderr().matches("a checkpoint failed").count();
    job.wait_until("more fail", |job| job.stderr().matches("a checkpoint failed").count() > failures + 5);
    assert_same_rows(&project.rows("copy"), &events(0..RECORDS / 2 - 500));
    project.wasmill(&["state", "ls", "checkpoints"]).succeeds();
    fs::remove_dir(&draft).unwrap();
    job.wait_until("the next one commits their rows", |_| project.rows("copy").len() as i64 >= RECORDS);
    job.kill();
    project.run(&[]).succeeds();
    assert_exact(&project);
}

#[test]
fn a_backfill_hands_its_open_windows_to_another_source() {
    let project = totals(2500);
    project.run(&["sources.events.on_end=hold"]).succeeds().says(&["held"]);
    assert_eq!(project.rows("out").len(), 2 * 17);
    project.write("live.jsonl", to_lines(events(2500..RECORDS)));
    project.edit("pipeline.toml", "events.jsonl", "live.jsonl");
    project.edit("pipeline.toml", "events", "live");
    project.run(&["parallelism=3"]).succeeds();
    assert_exact(&project);
}

#[test]
fn a_source_that_was_left_in_the_middle_is_not_dropped_in_silence() {
    let project = stopped_halfway(&[]);
    project.write("other.jsonl", to_lines(events(2500..RECORDS)));
    project.run(&["sources.events.path=other.jsonl"]).exits(2).says(&["events.jsonl", "--drop-state events"]);
    project.run(&["sources.events.path=other.jsonl", "--drop-state", "events"]).succeeds();
    assert_exact(&project);
}
