//! What `--overwrite` removes, and what it leaves.

use std::ops::Range;
use std::time::Duration;

use wasmill_tests::{Project, Value, json, parse_lines, to_lines};

use crate::sinks::tree;
use crate::{copying, paced};

const ROWS_A_DAY: usize = 40;
const ANEW: [&str; 2] = ["--fresh", "--overwrite"];

/// The records of these days of March, in one `edition`.
fn days(days: Range<usize>, edition: &str) -> String {
    let record = |day, n| json!({"at": format!("2024-03-{day:02}T12:{n:02}:00Z"), "edition": edition});
    to_lines(days.flat_map(|day| (0..ROWS_A_DAY).map(move |n| record(day, n))))
}

/// A job that files its records by day.
fn daily() -> Project {
    let project = copying("path = 'in.jsonl', time = { field = 'at', max_delay = '0s' }");
    project.edit("pipeline.toml", "path = 'out'", "path = 'out', folders = 'day=%F'");
    project
}

/// The same, once it has written the first five days in the edition `a`.
fn five_days() -> Project {
    let project = daily();
    project.write("in.jsonl", days(1..6, "a")).run(&[]).succeeds();
    project
}

/// For each folder, its rows.
fn folders(project: &Project) -> Vec<Vec<Value>> {
    let texts = tree(&project.path("out")).into_iter().filter(|(folder, _)| !folder.is_empty());
    texts.map(|(_, text)| parse_lines(&text)).collect()
}

/// For each folder, the one edition that it holds.
#[track_caller]
fn editions(project: &Project) -> String {
    let edition = |rows: Vec<Value>| {
        assert!(rows.iter().all(|row| row["edition"] == rows[0]["edition"]), "a folder is mixed: {rows:?}");
        rows[0]["edition"].as_str().unwrap().to_owned()
    };
    folders(project).into_iter().map(edition).collect()
}

#[track_caller]
fn assert_whole(project: &Project, expected: &str) {
    assert_eq!(editions(project), expected);
    assert_eq!(Vec::from_iter(folders(project).iter().map(Vec::len)), vec![ROWS_A_DAY; expected.len()]);
}

#[test]
fn a_refusal_counts_what_would_go_and_overwrite_keeps_the_other_days() {
    let project = daily();
    project.write("in.jsonl", days(1..15, "a")).run(&["checkpoint.interval=1h"]).succeeds();
    project.write("in.jsonl", days(3..4, "b"));
    let all = "14 files in 14 folders (day=2024-03-01, day=2024-03-02";
    project.run(&["--fresh"]).exits(2).says(&["--overwrite-all removes", all, "day=2024-03-14), written "]);
    project.run(&ANEW).succeeds().says(&["replacing 1 old file in", "out/day=2024-03-03"]);
    assert_whole(&project, "aabaaaaaaaaaaa");
    project.run(&["--fresh", "--overwrite-all"]).succeeds().says(&["removed from", "in 14 folders"]);
    assert_whole(&project, "b");
    assert_eq!(project.files("out", "").len(), 1);
    project.run(&ANEW).succeeds();
    assert_eq!(project.files("out", "").len(), 1);
}

#[test]
fn no_kill_mixes_a_folder_or_harms_another() {
    let project = five_days();
    project.write("in.jsonl", days(1..6, "b"));
    let range = ["sources.in.time.start=2024-03-02", "sources.in.time.end=2024-03-05"];
    let mut first =
        project.start(&[&range[..], &ANEW, &["sources.in.rate=100", "sources.in.follow=true"]].concat());
    first.wait_for_line("replacing ");
    first.kill();
    project.run_with_kills(6, Duration::from_millis(20), |start| {
        let found = editions(&project);
        assert!(found.starts_with('a') && found.ends_with('a'), "{found}");
        [range[0], range[1], &paced(start)].map(String::from).into()
    });
    assert_whole(&project, "abbba");
}

#[test]
fn a_range_that_cuts_a_folder_does_not_replace_it() {
    let project = five_days();
    let cut = [ANEW[0], ANEW[1], "sources.in.time.start=2024-03-02", "sinks.out.timezone=Asia/Tokyo"];
    project.run(&cut).exits(2).says(&["2024-03-02T00:00:00Z, in the middle of a folder"]);
    assert_whole(&project, "aaaaa");
}

#[test]
fn a_day_is_done_again_beside_a_job_that_then_goes_on() {
    let project = daily();
    let hold = "sources.in.on_end=hold";
    project.write("in.jsonl", days(1..2, "a"));
    let mut job = project.start(&["sources.in.follow=true"]);
    job.wait_until("a day is committed", |_| project.rows("out/day=2024-03-01").len() == ROWS_A_DAY);
    project.wasmill(&["stop", ".", "--savepoint", "saved"]).succeeds();
    job.wait().succeeds();
    project.append("in.jsonl", days(2..5, "a"));
    project.run(&[hold]).succeeds();

    // From the savepoint, with a mended operator.
    let mended =
        ["operators.m={ type = 'map', input = 'in', fields.edition = '\"b\"' }", "sinks.out.input=m"];
    let from = ["--from", "saved", "checkpoint.dir=second", "sources.in.time.end=2024-03-03"];
    project
        .run(&[&mended[..], &from].concat())
        .exits(2)
        .says(&["would now be written again", "in 3 folders"]);
    project.run(&[&mended[..], &from, &["--overwrite"]].concat()).succeeds();
    assert_whole(&project, "abaa");

    // From another file, as a run of its own.
    project.write("third.jsonl", days(3..4, "c"));
    project.run(&["--overwrite", "checkpoint.dir=third", "sources.in.path=third.jsonl"]).succeeds();
    assert_whole(&project, "abca");

    project.append("in.jsonl", days(4..6, "a"));
    project.run(&[hold]).succeeds().says(&["another start has replaced"]);
    assert_eq!(Vec::from_iter(folders(&project).iter().map(Vec::len)), [40, 40, 40, 80, 40]);
    project.run(&[hold]).succeeds();
    assert_eq!(editions(&project), "abcaa");
}

#[test]
fn a_script_replaces_only_its_partitions() {
    let project = Project::new("");
    let run = |rows: &str| {
        let table = "CREATE TABLE t (edition STRING, d INT) PARTITIONED BY (d)
                     WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json')";
        project
            .write("job.sql", format!("{table}; INSERT INTO t VALUES {rows}"))
            .run(&["--overwrite"])
            .succeeds();
    };
    run("('a', 1), ('a', 2), ('a', 3)");
    run("('b', 2), ('b', 4)");
    assert_eq!(editions(&project), "abab");
}
