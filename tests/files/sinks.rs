//! What the file sink writes, where, and when it may be seen.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use wasmill_tests::{Project, Value, json, to_lines};

use crate::{KEEP_ERRORS, assert_copied, copying, numbered, numbers, paced, printing, wait_for_rows};

/// Writes `records` to a sink with these further keys, in one checkpoint.
fn writing(keys: &str, records: impl IntoIterator<Item = Value>) -> Project {
    let project = printing("type = 'file', path = 'in.jsonl'");
    project.edit(
        "pipeline.toml",
        "'stdout', input = 'in'",
        &format!("'file', input = 'in', path = 'out', {keys}"),
    );
    project.write("in.jsonl", to_lines(records));
    project
}

/// The text of the files under a folder, joined for each subfolder.
pub fn tree(root: &Path) -> BTreeMap<String, String> {
    let mut texts = BTreeMap::<_, String>::new();
    let mut paths = vec![root.to_owned()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let folder = path.parent().unwrap().strip_prefix(root).unwrap().display().to_string();
            texts.entry(folder).or_default().push_str(&fs::read_to_string(&path).unwrap());
        }
    }
    texts
}

#[test]
fn csv_has_a_header_and_reads_back_the_same() {
    let records = [
        json!({"id": "007", "n": -9007199254740993_i64, "note": "a, \"b\"\nc", "ok": true}),
        json!({"id": "é", "n": 0.5, "note": "x;y", "ok": null}),
    ];
    let project = writing("format = 'csv'", records.clone());
    project.run(&[]).succeeds();
    let text = "id,n,note,ok\n007,-9007199254740993,\"a, \"\"b\"\"\nc\",true\né,0.5,\"x;y\",\n";
    assert_eq!(tree(&project.path("out"))[""], text);
    let back =
        project.run(&["sources.in.path=out/part-*.csv", "sinks.out={ type = 'stdout', input = 'in' }"]);
    assert_eq!(back.succeeds().rows(), records);
}

#[test]
fn csv_is_safe_to_open_in_a_spreadsheet() {
    let cells = ["=1+1", "+1+1", "-A1", "-", "@SUM(A1)", "\t-1", " =1", "a;=1", "+4930123", "-.5e-3", "-1,5"];
    let project = writing("format = 'csv'", cells.map(|cell| json!({"=name": cell})));
    project.run(&[]).succeeds();
    let text = "'=name\n'=1+1\n'+1+1\n'-A1\n'-\n'@SUM(A1)\n\"'\t-1\"\n\"' =1\"\n\"a;=1\"\n+4930123\n-.5e-3\n\"-1,5\"\n";
    assert_eq!(tree(&project.path("out"))[""], text);
    project.run(&["sinks.out.escape_formulas=false", "--overwrite"]).succeeds();
    assert_eq!(tree(&project.path("out"))[""], text.replace('\'', ""));
    project
        .run(&["sinks.out.escape_formulas=false", "sinks.out.format=jsonl"])
        .exits(2)
        .says(&["applies only"]);
}

#[test]
fn a_field_that_comes_later_is_not_dropped() {
    let project = writing("format = 'csv'", [json!({"a": 1}), json!({"a": 2, "b": {"c": 3}})]);
    project.run(&["sinks.out.roll.size=1"]).succeeds().says(&["its files differ", "`columns`"]);
    let texts: Vec<_> =
        project.files("out", "").iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    assert_eq!(texts, ["a\n1\n", "a,b\n2,\"{\"\"c\"\":3}\"\n"]);

    project.run(&["sinks.out.columns=['b.c', 'a']", "--overwrite"]).succeeds();
    assert_eq!(tree(&project.path("out"))[""], "b.c,a\n,1\n3,2\n");
}

#[test]
fn csv_holds_values_to_their_declared_types() {
    let records = [json!({"at": "2024-03-01", "n": 1e300}), json!({"at": "soon"}), json!({"n": "1"})];
    let project = writing("format = 'csv', columns = { at = 'time', n = 'decimal' }", records);
    project.run(&[KEEP_ERRORS, "sinks.errors.input=out.errors"]).succeeds();
    assert_eq!(tree(&project.path("out"))[""], "at,n\n2024-03-01,1e+300\n");
    assert_eq!(project.rows("errors").len(), 2);
}

#[test]
fn a_file_is_private_until_it_is_committed() {
    let mode = |file: &Path| fs::metadata(file).unwrap().permissions().mode() & 0o777;
    let project = copying("path = 'in.jsonl', follow = true");
    let mut job = project.write("in.jsonl", numbered(0..5)).start(&["sinks.out.roll.age=1h"]);
    job.wait_until("the rows are written", |_| !project.files("out", ".").is_empty());
    assert_eq!(mode(&project.files("out", ".")[0]), 0o600);
    job.terminate().succeeds();
    assert_eq!(mode(&project.files("out", "part-")[0]), mode(&project.path("in.jsonl")));
}

#[test]
fn rows_go_to_folders_by_event_time() {
    let times =
        ["2024-03-01T22:59:59Z", "2024-03-01T23:00:00Z", "2024-03-01T22:00:00Z"].map(|t| json!({"t": t}));
    let project = writing("folders = 'day=%Y-%m-%d/%H', timezone = 'Europe/Berlin'", times.clone());
    project.check().exits(2).says(&["has no time"]);
    project.run(&["sources.in.time.field=t"]).succeeds();
    let [first, second, third] = times;
    let expected =
        [("day=2024-03-01/23", to_lines([first, third])), ("day=2024-03-02/00", to_lines([second]))];
    assert_eq!(tree(&project.path("out")), expected.map(|(folder, text)| (folder.to_owned(), text)).into());
    project.run(&["sources.in.time.field=t"]).exits(2).says(&["another run", "--overwrite"]);
}

#[test]
fn a_field_in_a_path_cannot_leave_the_folder() {
    let names = ["..", "../up", "/etc", ".hidden", "", "a\0\n\\b", "Köln", &"x".repeat(300)];
    let project = writing("folders = '{name}'", names.map(|name| json!({"name": name})));
    project.run(&[KEEP_ERRORS, "sinks.errors.input=out.errors"]).succeeds();
    let folders: Vec<_> = tree(&project.path("")).into_keys().collect();
    let expected = [
        "",
        "errors",
        "out/%2E.",
        "out/%2E.%2Fup",
        "out/%2Ehidden",
        "out/%2Fetc",
        "out/Köln",
        "out/a%00%0A%5Cb",
        "out/empty",
    ];
    assert_eq!(folders, expected);
    assert_eq!(project.rows("errors")[0]["line"], 8);
    project.run(&["sinks.out.folders=../%Y"]).exits(2).says(&["subfolders of `path`"]);
}

#[test]
fn text_is_exact_through_kills() {
    let kill = |keys: &[&str]| {
        let project = copying("path = 'in.jsonl'");
        project.write("in.jsonl", numbered(0..600));
        let settings =
            |start| keys.iter().map(|key| format!("sinks.out.{key}")).chain([paced(start)]).collect();
        assert!(project.run_with_kills(6, Duration::from_millis(60), settings) > 0);
        assert_eq!(project.files("out", "."), [""; 0].map(std::path::PathBuf::from));
        project
    };
    assert_copied(&kill(&["roll.size=1KB"]), 600);
    let tables = kill(&["format=csv", "roll.age=1h"]);
    let back =
        printing(&format!("type = 'file', path = {:?}", tables.path("out"))).run(&[]).succeeds().rows();
    assert_eq!(numbers(&back), (0..600).collect::<Vec<_>>());
}

#[test]
fn files_roll_by_size_across_checkpoints() {
    let project = copying("path = 'in.jsonl', rate = 2000");
    project.write("in.jsonl", numbered(0..1000)).run(&["sinks.out.roll.size=4000"]).succeeds();
    let sizes: Vec<_> =
        project.files("out", "").iter().map(|file| fs::metadata(file).unwrap().len()).collect();
    assert_eq!(sizes, [4000, 4000, 1890]);
    assert_copied(&project, 1000);
}

#[test]
fn a_file_rolls_by_age_with_no_further_row() {
    let project = copying("path = 'in.jsonl', follow = true");
    let mut job = project.write("in.jsonl", numbered(0..5)).start(&["sinks.out.roll.age=200ms"]);
    wait_for_rows(&mut job, &project, 5);
}

#[test]
fn a_restore_cuts_an_open_file_back_to_its_checkpoint() {
    let project = copying("path = 'in.jsonl', follow = true");
    let mut job = project.write("in.jsonl", numbered(0..5)).start(&["sinks.out.roll.age=1h"]);
    job.wait_until("the rows are written", |_| !project.files("out", ".").is_empty());
    project.wait_for_later_checkpoint(&mut job);
    job.kill();
    let [open] = &project.files("out", "")[..] else { panic!("expected one file") };
    assert_eq!(project.rows("out").len(), 0);

    let name = open.to_str().unwrap();
    let text = fs::read_to_string(open).unwrap();
    project.write("in.jsonl", numbered(0..9)).write(name, &text[..3]);
    project.run(&["sources.in.follow=false"]).exits(1).says(&["is shorter than it was"]);
    project.write(name, text + "{\"n\":5}\n{\"n\"").run(&["sources.in.follow=false"]).succeeds();
    assert_copied(&project, 9);
}

#[test]
fn a_consumer_may_take_committed_files() {
    let project = copying("path = 'in.jsonl', follow = true");
    let mut job = project.write("in.jsonl", numbered(0..5)).start(&[""; 0]);
    wait_for_rows(&mut job, &project, 5);
    job.terminate().succeeds();
    project.files("out", "part-").iter().for_each(|file| fs::remove_file(file).unwrap());
    project.write("in.jsonl", numbered(0..7)).run(&["sources.in.follow=false"]).succeeds();
    assert_eq!(numbers(&project.rows("out")), [5, 6]);
}
