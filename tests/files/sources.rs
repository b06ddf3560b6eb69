//! Files, folders and globs that are read once, and what becomes of them between runs.

use std::fs;
use std::time::Duration;

use wasmill_tests::Project;

use crate::{assert_copied, copying, gzip, numbered, numbers, paced, printing, read, wait_for_rows, zstd};

fn found(project: &Project, path: &str) -> Vec<i64> {
    numbers(&project.run(&[&format!("sources.in.path={path}")]).succeeds().rows())
}

#[test]
fn folders_and_globs_are_read_in_name_order() {
    let project = printing("type = 'file'");
    project.write("in/c/d.jsonl.zst", zstd(numbered(4..5)));
    project.write("in/b.jsonl.gz", [gzip(numbered(2..3)), gzip(numbered(3..4))].concat());
    project
        .write("in/a.jsonl", numbered(0..2).trim_end())
        .write("in/e.csv", "n\n5\n")
        .write("in/f.jsonl", "");
    project.write("[1].jsonl", numbered(9..10));
    for ignored in ["in/.hidden.jsonl", "in/_SUCCESS", "in/g.jsonl.tmp"] {
        project.write(ignored, "not a record");
    }
    assert_eq!(found(&project, "in"), [0, 1, 2, 3, 4, 5]);
    assert_eq!(found(&project, "in/*.jsonl"), [0, 1]);
    assert_eq!(found(&project, "in/**/*.jsonl.[gz]*"), [2, 3, 4]);
    assert_eq!(found(&project, "[1].jsonl"), [9]);
}

#[test]
fn a_path_with_no_files_is_a_mistake() {
    let project = printing("type = 'file'");
    project.write("events.jsonl", "").write("empty/.keep", "");
    for (path, says) in [
        ("evnets.jsonl", "did you mean `events.jsonl`"),
        ("*.csv", "no file matches *.csv"),
        ("empty", "has no files"),
    ] {
        project.run(&[&format!("sources.in.path={path}")]).exits(2).says(&[says]);
    }
}

#[test]
fn compressed_data_that_is_cut_short_fails_the_job() {
    let text = numbered(0..5000);
    for packed in [gzip(&text), zstd(&text)] {
        for length in [packed.len() / 2, packed.len() - 1] {
            read("in.jsonl.gz", &packed[..length], "")
                .exits(1)
                .says(&["in.jsonl.gz", "damaged or cut short"]);
        }
    }
}

#[test]
fn every_format_resumes_exactly_through_kills() {
    let table: String = (600..900).map(|n| format!("{n};\"a\r\nb\"\r\n")).collect();
    let utf16: Vec<_> =
        format!("\u{feff}Title\r\nn;note\r\n{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for order in ["name", "any"] {
        let project = copying(&format!("path = 'in', order = '{order}'"));
        project.write("in/a.jsonl", numbered(0..300)).write("in/b.jsonl.gz", gzip(numbered(300..600)));
        project.write("in/c.csv", &utf16);
        project.write("in/d.json", format!("[{}]", numbered(900..1200).trim_end().replace('\n', ",")));
        let settings = |start| vec![paced(start), format!("parallelism={}", 1 + start % 3)];
        assert!(project.run_with_kills(12, Duration::from_millis(100), settings) > 0);
        assert_copied(&project, 1200);
    }
}

/// A job that was stopped in the middle of `in.jsonl`, which has the numbers below 5,000.
fn stopped_midway(keys: &str) -> Project {
    let project = copying(&format!("path = 'in.jsonl', {keys}"));
    let mut job = project.write("in.jsonl", numbered(0..5000)).start(&["sources.in.rate=100"]);
    wait_for_rows(&mut job, &project, 3);
    job.terminate().succeeds();
    project
}

#[test]
fn a_file_that_was_replaced_since_the_checkpoint_is_noticed() {
    for order in ["order = 'name'", "order = 'any'"] {
        let project = stopped_midway(order);
        let committed = project.rows("out");
        let same_size = numbered(0..5000).replacen(":1}", ":7}", 1);
        for other in [numbered(1..9000), same_size, String::new()] {
            project.write("in.jsonl", &other).run(&[]).exits(1).says(&["in.jsonl was replaced", "--fresh"]);
            fs::rename(project.write("new", other).path("new"), project.path("in.jsonl")).unwrap();
            project.run(&[]).exits(1).says(&["in.jsonl was replaced"]);
        }
        assert_eq!(project.rows("out"), committed);
        project.write("in.jsonl", numbered(0..5000)).run(&[]).succeeds();
        assert_copied(&project, 5000);
    }
}

#[test]
fn a_pipeline_goes_on_after_it_was_copied_and_its_file_has_grown() {
    let (old, new) = (stopped_midway(""), copying("path = 'in.jsonl'"));
    for file in ["checkpoints", "out"].into_iter().flat_map(|folder| old.files(folder, "")) {
        new.write(file.strip_prefix(old.path("")).unwrap().to_str().unwrap(), fs::read(&file).unwrap());
    }
    new.write("in.jsonl", numbered(0..6000)).run(&[]).succeeds();
    assert_copied(&new, 6000);
}

#[test]
fn a_finished_file_may_go_and_an_unfinished_one_may_not() {
    let project = copying("path = 'in'");
    project.write("in/a.jsonl", numbered(0..2)).write("in/b.jsonl", numbered(2..5000));
    let mut job = project.write("in/c.jsonl", "").start(&["sources.in.rate=100"]);
    wait_for_rows(&mut job, &project, 4);
    job.terminate().succeeds();
    fs::remove_file(project.path("in/a.jsonl")).unwrap();
    fs::rename(project.path("in/b.jsonl"), project.path("b.jsonl")).unwrap();
    project.run(&[]).exits(1).says(&["in/b.jsonl is gone", "put it back"]);
    fs::rename(project.path("b.jsonl"), project.path("in/b.jsonl")).unwrap();
    project.run(&[]).succeeds();
    assert_copied(&project, 5000);
}
