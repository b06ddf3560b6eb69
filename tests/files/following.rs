//! Files that grow, appear and are rotated, while the job runs and while it is stopped.

use std::fs;
use std::time::{Duration, SystemTime};

use wasmill_tests::{Job, Project, json};

use crate::{assert_copied, copying, gzip, numbered, wait_for_rows};

const LOG: &str = "logs/app.jsonl";
/// The ways to name the log: alone, by a glob that its rotated copies do not match, and by its folder.
const PATHS: [&str; 4] =
    ["path = 'logs/app.jsonl'", "path = 'logs/*.jsonl'", "path = 'logs'", "path = 'logs', order = 'any'"];

/// A job that has read and committed the numbers below 10 from [`LOG`].
fn following(path: &str) -> (Project, Job) {
    let project = copying(&format!("follow = true, {path}"));
    project.write(LOG, numbered(0..10));
    // File times are coarse, and they order rotated copies.
    age(&project, LOG, 60);
    let mut job = project.start(&[""; 0]);
    wait_for_rows(&mut job, &project, 10);
    (project, job)
}

fn age(project: &Project, name: &str, seconds: u64) {
    let file = fs::File::options().write(true).open(project.path(name)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
}

fn rename(project: &Project, from: &str, to: &str) {
    fs::rename(project.path(from), project.path(to)).unwrap();
}

/// Waits for the numbers below `count`, and then for one more, so that a repeat has had its turn.
#[track_caller]
fn finish(project: &Project, mut job: Job, count: i64) {
    wait_for_rows(&mut job, project, count as usize);
    project.append(LOG, numbered(count..count + 1));
    job.wait_until("the last row is committed", |_| project.rows("out").contains(&json!({"n": count})));
    job.terminate().succeeds();
    assert_copied(project, count + 1);
}

#[test]
fn a_half_written_line_waits_for_its_end_also_across_a_kill() {
    for (name, start, rest, expected) in [
        ("in.jsonl", &b"{\"n\":1}\n{\"n\":2"[..], &b"3}\n"[..], json!({"n": 23})),
        ("in.csv", b"a,n\nx,1\ny,2", b"3\n", json!({"a": "y", "n": 23})),
        ("in.csv", b"n,a\n1,x\n2,\"two\n", b"lines\"\n", json!({"n": 2, "a": "two\nlines"})),
        ("in.log", b"one\ncaf\xc3", b"\xa9\r\n", json!({"line": "café"})),
    ] {
        let project = copying(&format!("path = '{name}', follow = true"));
        let mut job = project.write(name, start).start(&[""; 0]);
        wait_for_rows(&mut job, &project, 1);
        job.kill();
        let mut job = project.start(&[""; 0]);
        project.wait_for_later_checkpoint(&mut job);
        assert_eq!(project.rows("out").len(), 1);
        project.append(name, rest);
        wait_for_rows(&mut job, &project, 2);
        assert_eq!(project.rows("out")[1..], [expected]);
    }
}

#[test]
fn new_files_are_found_whatever_their_names() {
    for path in ["path = 'logs'", "path = 'logs/**/*.jsonl*', order = 'any'"] {
        let project = copying(&format!("follow = true, {path}"));
        let mut job = project.start(&["parallelism=2"]);
        job.wait_until("it runs with no files", |_| !project.checkpoints().is_empty());
        project.write(LOG, numbered(0..5));
        wait_for_rows(&mut job, &project, 5);
        project.write("logs/a.jsonl", numbered(5..10)).write("logs/z/z.jsonl.gz", gzip(numbered(10..15)));
        wait_for_rows(&mut job, &project, 15);
        job.kill();
        project.write("logs/b.jsonl", numbered(15..20)).append("logs/a.jsonl", numbered(20..25));
        finish(&project, project.start(&["parallelism=3"]), 25);
    }
}

#[test]
fn a_renamed_log_is_read_to_its_end_and_the_new_one_from_its_start() {
    for path in PATHS {
        let (project, mut job) = following(path);
        project.append(LOG, numbered(10..15));
        rename(&project, LOG, "logs/app.jsonl.1");
        project.write(LOG, numbered(15..20));
        wait_for_rows(&mut job, &project, 20);
        // Its writer has not yet opened the new file.
        project.append("logs/app.jsonl.1", numbered(20..25));
        finish(&project, job, 25);
    }
}

#[test]
fn a_log_that_is_copied_and_truncated_loses_and_repeats_nothing() {
    for path in PATHS {
        let (project, job) = following(path);
        // The copy has lines that the job never saw in the log.
        project.write("logs/app.jsonl.1", numbered(0..15)).write(LOG, numbered(15..40));
        finish(&project, job, 40);
    }
}

#[test]
fn a_log_that_is_truncated_with_no_copy_is_read_anew_with_a_warning() {
    for count in [12, 40] {
        let (project, mut job) = following(PATHS[0]);
        project.write(LOG, numbered(10..count));
        job.wait_until("it warns", |job| job.stderr().contains("logs/app.jsonl was truncated or replaced"));
        finish(&project, job, count);
    }
}

#[test]
fn rotation_while_the_job_is_stopped_loses_and_repeats_nothing() {
    let by_renaming: fn(&Project) = |project| {
        project.append(LOG, numbered(10..30));
        rename(project, LOG, "logs/app.jsonl.1");
    };
    let by_truncating: fn(&Project) = |project| _ = project.write("logs/app.jsonl-20240301", numbered(0..30));
    let twice_and_compressed: fn(&Project) = |project| {
        project
            .write("logs/app.jsonl.2.gz", gzip(numbered(0..20)))
            .write("logs/app.jsonl.1", numbered(20..30));
        age(project, "logs/app.jsonl.2.gz", 30);
        fs::remove_file(project.path(LOG)).unwrap();
    };
    for rotate in [by_renaming, by_truncating, twice_and_compressed] {
        for path in PATHS {
            let (project, job) = following(path);
            job.kill();
            rotate(&project);
            project.write(LOG, numbered(30..50));
            finish(&project, project.start(&[""; 0]), 50);
            assert!(crate::numbers(&project.rows("out")).is_sorted(), "{path}");
        }
    }
}

#[test]
fn an_old_rotated_copy_is_not_read_for_a_file_that_is_named_alone() {
    let (project, job) = following(PATHS[0]);
    job.terminate().succeeds();
    project.write("logs/app.jsonl.7", numbered(100..110));
    age(&project, "logs/app.jsonl.7", 3600);
    finish(&project, project.start(&[""; 0]), 10);
}

#[test]
fn a_dated_log_is_no_copy_of_the_one_before_though_it_starts_alike() {
    let project = copying("follow = true, path = 'logs', format = 'jsonl'");
    let mut job = project.write("logs/app.log.2024-01-01", numbered(0..5)).start(&[""; 0]);
    wait_for_rows(&mut job, &project, 5);
    project.write("logs/app.log.2024-01-02", numbered(0..7));
    wait_for_rows(&mut job, &project, 12);
    job.terminate().succeeds();
    assert_eq!(crate::numbers(&project.rows("out")), Vec::from_iter((0..5).chain(0..7)));
}

#[test]
fn a_file_that_had_ended_is_read_on_once_the_source_is_followed() {
    let project = copying("path = 'logs', order = 'any'");
    project.write(LOG, numbered(0..2)).write("logs/long.jsonl", numbered(2..1000));
    let mut job = project.start(&["parallelism=2", "sources.in.rate=20"]);
    job.wait_until("the short file has ended", |_| {
        let rows = project.rows("out");
        rows.len() > 30 && rows.contains(&json!({"n": 1}))
    });
    job.terminate().succeeds();
    finish(&project, project.start(&["sources.in.follow=true"]), 1000);
}

/// Rotates [`LOG`] as logrotate does with `delaycompress`, and starts it anew with `text`.
fn rotate(project: &Project, text: &str) {
    // File times are coarse, and they tell a rotated file from an old one.
    std::thread::sleep(Duration::from_millis(30));
    for number in (2..5).rev().filter(|number| project.path(&format!("{LOG}.{number}.gz")).exists()) {
        rename(project, &format!("{LOG}.{number}.gz"), &format!("{LOG}.{}.gz", number + 1));
    }
    if let Ok(first) = fs::read(project.path(&format!("{LOG}.1"))) {
        project.write(&format!("{LOG}.2.gz"), gzip(first));
        fs::remove_file(project.path(&format!("{LOG}.1"))).unwrap();
    }
    rename(project, LOG, &format!("{LOG}.1"));
    project.write(LOG, text);
}

#[test]
fn files_that_are_rotated_and_compressed_before_their_turn_are_read() {
    for (path, is_stopped) in PATHS.into_iter().flat_map(|path| [(path, true), (path, false)]) {
        let project = copying(&format!("follow = true, {path}"));
        let mut job = project.write(LOG, numbered(0..300)).start(&["sources.in.rate=200"]);
        wait_for_rows(&mut job, &project, 3);
        rotate(&project, &numbered(300..310));
        project.wait_for_later_checkpoint(&mut job);
        let job = if is_stopped {
            job.terminate().succeeds();
            None
        } else {
            Some(job)
        };
        rotate(&project, &numbered(310..320));
        rotate(&project, "");
        rotate(&project, &numbered(320..330));
        finish(&project, job.unwrap_or_else(|| project.start(&[""; 0])), 330);
    }
}

#[test]
fn a_log_is_still_watched_while_it_has_no_file() {
    let (project, mut job) = following(PATHS[0]);
    rename(&project, LOG, "logs/app.jsonl.3");
    project.append("logs/app.jsonl.3", numbered(10..11));
    wait_for_rows(&mut job, &project, 11);
    job.terminate().succeeds();
    project.write(LOG, numbered(11..20));
    rotate(&project, &numbered(20..30));
    finish(&project, project.start(&[""; 0]), 30);
}

#[test]
fn a_copy_stays_one_whatever_becomes_of_its_original() {
    let changes: [fn(&Project); 3] = [
        |project| fs::remove_file(project.path(LOG)).unwrap(),
        |project| rename(project, LOG, "logs/other.jsonl"),
        |project| _ = project.write(LOG, ""),
    ];
    for (change, copy) in changes.into_iter().zip([
        "logs/app.jsonl.gz",
        "logs/old/app-20240301.jsonl.gz",
        "logs/app.jsonl.1.gz",
    ]) {
        let (project, mut job) = following(PATHS[2]);
        project.write("staged.gz", gzip(numbered(0..10))).write("logs/old/.keep", "");
        age(&project, "staged.gz", 2);
        rename(&project, "staged.gz", copy);
        // The look that finds the second of these began after the copy was there.
        for count in [11, 12] {
            project.append(LOG, numbered(count - 1..count));
            wait_for_rows(&mut job, &project, count as usize);
        }
        change(&project);
        fs::File::options().create(true).append(true).open(project.path(LOG)).unwrap();
        finish(&project, job, 12);
    }
}
