//! The order in which a source reads its files.

use std::time::Duration;

use wasmill_tests::{Project, json, to_lines};

use crate::{copying, gzip, numbered, numbers, paced, printing, wait_for_rows};

const TIME: &str = "time = { field = 'n', unit = 'ms', max_delay = '0s' }";

fn printed(project: &Project) -> Vec<i64> {
    numbers(&project.run(&[]).succeeds().rows())
}

/// Deals the numbers below `count` out to `files` files at random, in runs, and compresses every third.
fn deal(project: &Project, count: i64, files: usize) {
    let mut rng = fastrand::Rng::with_seed(files as u64);
    let mut file = 0;
    let mut texts = vec![String::new(); files];
    for n in 0..count {
        file = if rng.u8(..3) == 0 { file } else { rng.usize(..files) };
        texts[file] += &numbered(n..n + 1);
    }
    for (number, text) in texts.iter().enumerate() {
        match number % 3 {
            0 => project.write(&format!("in/{number}.jsonl.gz"), gzip(text)),
            _ => project.write(&format!("in/{number}.jsonl"), text),
        };
    }
}

#[test]
fn files_with_no_time_come_in_natural_order_and_a_rotated_log_oldest_first() {
    for names in [
        ["part-8.jsonl", "part-9.jsonl", "part-10.jsonl", "part-100.jsonl"],
        ["app.jsonl.10.gz", "app.jsonl.2.gz", "app.jsonl.1", "app.jsonl"],
        ["app-2024-02-29-1.jsonl", "app-2024-03-01-2.jsonl.gz", "app-2024-03-01-10.jsonl", "app.jsonl"],
    ] {
        let project = printing("type = 'file', path = 'in'");
        for (n, name) in (0..4).zip(names).collect::<Vec<_>>().into_iter().rev() {
            let text = numbered(n..n + 1);
            project
                .write(&format!("in/{name}"), if name.ends_with(".gz") { gzip(text) } else { text.into() });
        }
        assert_eq!(printed(&project), [0, 1, 2, 3], "{names:?}");
    }
}

#[test]
fn a_list_of_paths_is_read_in_its_order_and_each_file_once() {
    let project = printing("type = 'file', path = ['z.csv', 'in/*.jsonl', 'a.jsonl', 'in', './z.csv']");
    project.write("z.csv", "n\n0\n").write("in/b.jsonl", numbered(1..2)).write("in/a.csv", "n\n3\n");
    project.run(&[]).exits(2).says(&["a.jsonl does not exist"]);
    assert_eq!(printed(project.write("a.jsonl", numbered(2..3))), [0, 1, 2, 3]);
}

#[test]
fn files_with_a_time_are_merged_by_it_however_many_overlap() {
    for (count, files) in [(5000, 2), (5000, 40), (12_000, 900)] {
        let project = printing(&format!("type = 'file', path = 'in', {TIME}"));
        deal(&project, count, files);
        assert_eq!(printed(&project), Vec::from_iter(0..count));
    }
}

#[test]
fn a_merge_resumes_exactly_through_kills() {
    let project = copying(&format!("path = 'in', {TIME}"));
    deal(&project, 1200, 5);
    let sorted = "operators.sorted={ type = 'sort', input = 'in' }";
    let settings = |start| vec![paced(start), sorted.to_owned(), "sinks.out.input=sorted".to_owned()];
    assert!(project.run_with_kills(10, Duration::from_millis(100), settings) > 0);
    crate::assert_copied(&project, 1200);
}

#[test]
fn a_bad_record_holds_up_no_other_in_a_merge() {
    let project = printing(&format!("type = 'file', path = 'in', {TIME}"));
    let rows = [json!({"n": 0}), json!({"n": 99_999_999_999_999_i64}), json!({}), json!({"n": 2})];
    project.write("in/a.jsonl", to_lines(rows) + "{\n{\"n\":4}\n").write("in/b.csv", "n\n1\n3\n5\n");
    assert_eq!(numbers(&project.run(&[crate::KEEP_ERRORS]).succeeds().rows()), [0, 1, 2, 3, 4, 5]);
    let places: Vec<_> = project.rows("errors").iter().map(|row| json!([row["file"], row["line"]])).collect();
    assert_eq!(places, [2, 3, 5].map(|line| json!(["in/a.jsonl", line])));
}

#[test]
fn followed_files_are_merged_too_and_a_finished_one_holds_nothing_back() {
    let project = copying(&format!("path = 'in', follow = true, {TIME}"));
    deal(&project, 300, 3);
    let mut job =
        project.start(&["operators.sorted={ type = 'sort', input = 'in' }", "sinks.out.input=sorted"]);
    wait_for_rows(&mut job, &project, 299);
    project.append("in/1.jsonl", numbered(300..310));
    wait_for_rows(&mut job, &project, 309);
    job.terminate().succeeds();
    crate::assert_copied(&project, 309);
}
