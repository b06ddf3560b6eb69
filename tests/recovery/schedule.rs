//! Savepoints on a schedule.

use std::fs;
use std::path::PathBuf;

use wasmill_tests::{Job, Project};

use crate::{add_the_rest, assert_exact, halfway, totals};

const FOLLOW: &str = "sources.events.follow=true";

fn schedule(keys: &str) -> String {
    format!("checkpoint.savepoints={{ dir = 'saved', {keys} }}")
}

/// The folders that the schedule has named, oldest first.
fn scheduled(project: &Project) -> Vec<PathBuf> {
    project.files("saved", "2")
}

fn wait_for_savepoints(job: &mut Job, count: usize) {
    job.wait_until("savepoints are taken", |job| job.stderr().matches("took the savepoint").count() >= count);
}

#[test]
fn only_the_schedules_own_old_savepoints_go_and_never_the_newest() {
    let (project, mut job) = halfway(&[&schedule("interval = '50ms'")]);
    wait_for_savepoints(&mut job, 3);
    project.wasmill(&["savepoint", "pipeline.toml", "saved/mine"]).succeeds();
    job.kill();
    let [first, second, ..] = &scheduled(&project)[..] else { panic!("without `keep` none is removed") };
    let lookalike = project.path("saved/1999-01-01T000000Z-000abcde");
    fs::rename(first, &lookalike).unwrap();
    fs::write(second.join("notes.txt"), "").unwrap();

    let briefly = schedule("interval = '50ms', keep = '1ms'");
    for count in 1..4 {
        let mut job = project.start(&[FOLLOW, &briefly]);
        wait_for_savepoints(&mut job, count);
        job.kill();
        assert!(scheduled(&project).iter().any(|folder| folder.join("savepoint.json").exists()));
    }
    let mut job = project.start(&[FOLLOW, &briefly]);
    wait_for_savepoints(&mut job, 2);
    job.terminate().succeeds();
    let [emptied, newest] = &scheduled(&project)[..] else { panic!("{:?}", scheduled(&project)) };
    assert_eq!((emptied, fs::read_dir(emptied).unwrap().count()), (second, 1));
    assert!(lookalike.join("savepoint.json").exists() && project.path("saved/mine/savepoint.json").exists());

    add_the_rest(&project);
    project.run(&["--from", newest.to_str().unwrap(), "--overwrite", "checkpoint.dir=elsewhere"]).succeeds();
    assert_exact(&project);
}

#[test]
fn a_restart_takes_no_second_savepoint_unless_the_first_is_incomplete() {
    let project = totals(100);
    let run = || {
        let mut job = project.start(&[FOLLOW, &schedule("interval = '365000d'")]);
        project.wait_for_later_checkpoint(&mut job);
        job.kill();
        scheduled(&project)
    };
    let first = run();
    assert_eq!((first.len(), &run()), (1, &first));
    fs::remove_file(first[0].join("savepoint.json")).unwrap();
    let again = run();
    assert!(again.len() == 1 && again != first, "{again:?}");
}

#[test]
fn a_savepoint_that_fails_does_not_end_a_script() {
    let project = Project::new("");
    let table = "CREATE TABLE t (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '10')";
    project.write("job.sql", format!("{table}; SELECT * FROM t")).write("saved", "a file");
    let often = schedule("interval = '50ms'");
    project.run(&[&often]).exits(2).says(&["set `checkpoint.dir`"]);
    let mut job = project.start(&["checkpoint.dir=checkpoints", &often]);
    job.wait_for_line("the schedule of savepoints failed");
    fs::remove_file(project.path("saved")).unwrap();
    wait_for_savepoints(&mut job, 1);
    job.terminate().succeeds();
}
