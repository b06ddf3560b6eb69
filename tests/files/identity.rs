//! A file is read once, whatever it is called, in every order and whether or not it is followed.

use std::fs;
use std::os::unix::fs::{FileExt, symlink};

use wasmill_tests::{Job, Project, json};

use crate::{assert_copied, copying, gzip, numbered, numbers, printing, wait_for_rows};

const ORDERS: [&str; 2] = ["order = 'name'", "order = 'any'"];
const HOLD: &str = "sources.in.on_end=hold";

fn rename(project: &Project, from: &str, to: &str) {
    fs::rename(project.path(from), project.path(to)).unwrap();
}

fn compress(project: &Project, from: &str, to: &str) {
    project.write(to, gzip(fs::read(project.path(from)).unwrap()));
    fs::remove_file(project.path(from)).unwrap();
}

/// What people and tools do to `in/app.jsonl`.
const MOVES: [fn(&Project); 7] = [
    |project| rename(project, "in/app.jsonl", "in/app-2024-03-01.jsonl"),
    |project| rename(project.write("in/done/.keep", ""), "in/app.jsonl", "in/done/first.jsonl"),
    |project| compress(project, "in/app.jsonl", "in/app.jsonl.gz"),
    |project| compress(project, "in/app.jsonl", "in/app-2024-03-01-1.jsonl.gz"),
    |project| compress(project, "in/app.jsonl", "in/archive.jsonl.gz"),
    |project| symlink("app.jsonl", project.path("in/a-link.jsonl")).unwrap(),
    |project| fs::hard_link(project.path("in/app.jsonl"), project.path("in/a-link.jsonl")).unwrap(),
];

/// Adds the numbers from 10 to 19 to a followed folder, and stops the job once a repeat has had its turn.
#[track_caller]
fn finish(project: &Project, mut job: Job) {
    // A file with a rotated name is the last to be taken, since it may be a copy in the making.
    project.write("in/zz.jsonl", "").write("in/zz.jsonl.gz", gzip(numbered(10..20)));
    job.wait_until("the last row is committed", |_| project.rows("out").contains(&json!({"n": 19})));
    project.wait_for_later_checkpoint(&mut job);
    job.terminate().succeeds();
    assert_copied(project, 20);
}

#[test]
fn a_file_that_is_moved_between_runs_is_not_read_again() {
    for (order, change) in ORDERS.into_iter().flat_map(|order| MOVES.map(|change| (order, change))) {
        let project = copying(&format!("path = 'in', {order}"));
        project.write("in/app.jsonl", numbered(0..10)).run(&[HOLD]).succeeds();
        change(&project);
        project.write("in/next.jsonl", numbered(10..20)).run(&[]).succeeds();
        assert_copied(&project, 20);
    }
}

#[test]
fn an_unfinished_file_that_is_moved_between_runs_is_read_on() {
    for (order, change) in ORDERS.into_iter().flat_map(|order| MOVES.map(|change| (order, change))) {
        let project = copying(&format!("path = 'in', {order}"));
        let mut job = project.write("in/app.jsonl", numbered(0..3000)).start(&["sources.in.rate=100"]);
        wait_for_rows(&mut job, &project, 3);
        job.kill();
        change(&project);
        project.run(&[]).succeeds();
        assert_copied(&project, 3000);
    }
}

#[test]
fn a_followed_file_that_is_moved_is_not_read_again() {
    std::thread::scope(|scope| {
        for (order, change) in ORDERS.into_iter().flat_map(|order| MOVES.map(|change| (order, change))) {
            scope.spawn(move || {
                let project = copying(&format!("path = 'in', follow = true, {order}"));
                let mut job = project.write("in/app.jsonl", numbered(0..5)).start(&["parallelism=2"]);
                wait_for_rows(&mut job, &project, 5);
                project.append("in/app.jsonl", numbered(5..10));
                change(&project);
                finish(&project, job);
            });
        }
    });
}

#[test]
fn files_that_are_renamed_before_their_turn_are_read_under_their_new_names() {
    for order in ORDERS {
        let project = copying(&format!("path = 'in', {order}"));
        (0..300).for_each(|n| _ = project.write(&format!("in/{n}.jsonl"), numbered(n * 2..n * 2 + 2)));
        let mut job = project.start(&["sources.in.rate=300"]);
        wait_for_rows(&mut job, &project, 1);
        (0..300).for_each(|n| rename(&project, &format!("in/{n}.jsonl"), &format!("in/old-{n}.jsonl")));
        job.wait().succeeds();
        assert_copied(&project, 600);
    }
}

#[test]
fn a_job_resumes_with_its_path_spelt_another_way_or_in_another_order() {
    for (before, after) in [("any", "any"), ("name", "name"), ("name", "any"), ("any", "name")] {
        let project = copying(&format!("path = 'in', order = '{before}'"));
        project.write("in/a.jsonl", numbered(0..2)).write("in/b.jsonl", numbered(2..3000));
        symlink("in", project.path("linked")).unwrap();
        let mut job = project.start(&["sources.in.rate=100"]);
        wait_for_rows(&mut job, &project, 6);
        job.terminate().succeeds();
        project
            .write("other.jsonl", "")
            .run(&["sources.in.path=other.jsonl"])
            .exits(2)
            .says(&["--drop-state in"]);
        let absolute = project.path("in").display().to_string();
        for path in [&*absolute, "./in/*.jsonl", "linked", "in/../in"] {
            project
                .run(&[&format!("sources.in.path={path}"), &format!("sources.in.order={after}"), HOLD])
                .succeeds();
            assert_copied(&project, 3000);
        }
    }
}

#[test]
fn a_link_or_a_compressed_copy_beside_a_file_adds_nothing_and_its_twin_does() {
    for order in ORDERS {
        let project = printing(&format!("type = 'file', path = 'in', {order}"));
        let text = numbered(0..1000);
        project.write("in/a.jsonl", &text).write("in/a.jsonl.gz", gzip(&text));
        symlink("a.jsonl", project.path("in/LATEST")).unwrap();
        assert_eq!(numbers(&project.run(&[]).succeeds().rows()), Vec::from_iter(0..1000));
        project.write("in/b.jsonl", &text).write("in/b.jsonl.gz", gzip(numbered(0..1001)));
        assert_eq!(project.run(&[]).succeeds().rows().len(), 3001);
    }
}

#[test]
fn the_next_file_of_a_spool_may_hold_what_a_deleted_one_did() {
    for order in ORDERS {
        let project = copying(&format!("path = 'in', follow = true, {order}"));
        let mut job = project.write("in/first.jsonl", numbered(0..3)).start(&[""; 0]);
        wait_for_rows(&mut job, &project, 3);
        fs::remove_file(project.path("in/first.jsonl")).unwrap();
        project.write("in/second.jsonl", numbered(0..3));
        wait_for_rows(&mut job, &project, 6);
    }
}

#[test]
fn a_rewritten_file_is_noticed_at_any_size_and_though_its_time_is_put_back() {
    let line = format!("{}\n", json!({"text": "x".repeat(1 << 20)}));
    for (order, lines, grows) in [(ORDERS[0], 66, true), (ORDERS[1], 2, true), (ORDERS[1], 2, false)] {
        let project = copying(&format!("path = 'in.txt', {order}"));
        let none = [
            "operators.none={ type = 'window', input = 'in', window = { type = 'count', size = 99 }, \
                     aggregate = { n = 'count()' } }",
            "sinks.out.input=none",
            HOLD,
        ];
        project.write("in.txt", line.repeat(lines)).run(&none).succeeds();
        let file = fs::File::options().write(true).open(project.path("in.txt")).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(b"y", 1 << 19).unwrap();
        if grows {
            project.append("in.txt", &line);
        }
        file.set_modified(modified).unwrap();
        project.run(&none).exits(1).says(&["in.txt was replaced or changed"]);
    }
}

#[test]
fn deleted_files_are_forgotten() {
    // A split keeps the name of the latest for a rebuild's refusal. In any order, no split is left.
    for (order, kept) in ORDERS.into_iter().zip([1, 0]) {
        let project = copying(&format!("path = 'in', follow = true, {order}"));
        let names: Vec<_> = (0..300).map(|n| format!("in/spooled-{n}.jsonl")).collect();
        (0..).zip(&names).for_each(|(n, name)| _ = project.write(name, numbered(n..n + 1)));
        let mut job = project.start(&["parallelism=2"]);
        wait_for_rows(&mut job, &project, 300);
        let remembered = || {
            let stored = project.files("checkpoints", "state-").into_iter().flat_map(fs::read);
            let text: String = stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect();
            names.iter().filter(|name| text.contains(*name)).count()
        };
        job.wait_until("a checkpoint names them all", |_| remembered() == names.len());
        names.iter().for_each(|name| fs::remove_file(project.path(name)).unwrap());
        job.wait_until("they are forgotten", |_| remembered() == kept);
        project.write(&names[7], numbered(300..301));
        wait_for_rows(&mut job, &project, 301);
        job.terminate().succeeds();
        assert_copied(&project, 301);
    }
}

#[test]
fn a_rotated_name_is_a_copy_only_if_all_its_text_starts_the_original() {
    let project = copying("path = 'in'");
    project.write("in/app.jsonl", numbered(0..1000)).write("in/app.jsonl.1", numbered(0..900));
    project.write("in/app-2024-03-01-1.jsonl.gz", gzip(numbered(0..1000))).run(&[HOLD]).succeeds();
    assert_copied(&project, 1000);
    project.write("in/app-20240302.jsonl", numbered(0..800) + &numbered(5000..5001)).run(&[]).succeeds();
    assert_eq!(project.rows("out").len(), 1801);
}
