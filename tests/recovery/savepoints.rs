use std::fs;

use crate::{RECORDS, add_the_rest, assert_exact, assert_totals, halfway};

#[test]
fn a_savepoint_can_be_moved_and_outlives_the_checkpoints() {
    let (project, mut job) = halfway(&["state.backend=rocksdb"]);
    project.wasmill(&["savepoint", "pipeline.toml", "saved"]).succeeds();
    project.wasmill(&["savepoint", "pipeline.toml", "saved"]).exits(1).says(&["not empty"]);
    add_the_rest(&project);
    job.wait_until("the job has gone on", |_| project.rows("copy").len() as i64 == RECORDS);
    job.kill();
    fs::remove_dir_all(project.path("checkpoints")).unwrap();
    fs::rename(project.path("saved"), project.path("moved")).unwrap();
    let files = project.files("moved", "");

    project.run(&["--from", "moved"]).exits(2).says(&["--overwrite"]);
    project.run(&["checkpoint.dir=moved"]).exits(2).says(&["--from moved"]);
    project.run(&["--from", "nowhere"]).exits(2).says(&["no checkpoint or savepoint at nowhere"]);
    project.run(&["--from", "moved", "--overwrite", "parallelism=3"]).succeeds();
    assert_exact(&project);
    assert_eq!(project.files("moved", ""), files);
}

#[test]
fn stop_can_save_the_last_checkpoint() {
    let (project, job) = halfway(&[]);
    project.wasmill(&["stop", "pipeline.toml", "--savepoint", "saved"]).succeeds();
    add_the_rest(&project);
    project.run(&["--from", "saved", "checkpoint.dir=elsewhere"]).succeeds();
    assert_exact(&project);
    job.wait().succeeds();
}

#[test]
fn drain_closes_every_window_and_finishes_the_job() {
    let (project, job) = halfway(&[]);
    project.wasmill(&["stop", ".", "--drain"]).succeeds();
    assert_totals(&project, 2500);
    job.wait().succeeds().says(&["finished"]);
    project.run(&[]).succeeds().says(&["already finished"]);
    project.wasmill(&["stop", "."]).exits(1).says(&["no job"]);
}
