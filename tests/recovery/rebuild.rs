//! `--rebuild`: after it a node's rows are those of a job that had always been so.

use std::time::Duration;

use wasmill_tests::strain::{guest_job, slowness};
use wasmill_tests::{Project, Value, assert_same_rows, json, to_lines};

use crate::{RECORDS, TOTALS, add_the_rest, events, halfway, stopped_halfway, totals};

const HOLD: &str = "sources.events.on_end=hold";
const REBUILD: &str = "--rebuild=totals";

/// The rows in `folder` of a job with these settings from the start, for the windows that end after `second`.
fn always_so(settings: &[&str], folder: &str, second: &str) -> Vec<Value> {
    let project = totals(RECORDS);
    project.run(settings).succeeds();
    let after = format!("1970-01-01T00:00:{second}");
    let is_later = |row: &Value| *row["window_end"].as_str().unwrap().trim_end_matches('Z') > *after;
    let rows = Vec::from_iter(project.rows(folder).into_iter().filter(is_later));
    assert!(!rows.is_empty());
    rows
}

#[test]
fn any_change_of_a_window_is_exact_and_leaves_other_output_alone() {
    for change in [
        &["operators.totals.window.size=4s", "state.backend=rocksdb"][..],
        &["operators.totals.window.size=200ms", "parallelism=3"],
        &["operators.totals.key=ts", "operators.totals.aggregate.total=max(n)"],
    ] {
        let (project, job) = halfway(&[]);
        job.kill();
        add_the_rest(&project);
        let before = project.rows("out");
        project.run(change).exits(2).says(&["`--rebuild totals`, or give up"]);
        project.run(&[change, &[REBUILD]].concat()).succeeds().says(&["rebuilt `totals`"]);
        assert_same_rows(&project.rows("out"), &[before, always_so(change, "out", "02.5")].concat());
        assert_same_rows(&project.rows("copy"), &events(0..RECORDS));
    }
}

#[test]
fn the_nodes_that_hold_its_results_are_rebuilt_too() {
    let next = "operators.next={ type = 'window', input = 'totals', key = 'k', aggregate = { n = 'count()' }, \
                window = { type = 'tumbling', size = '1m' } }";
    let sink = "sinks.next_out={ type = 'file', input = 'next', path = 'next' }";
    let project = stopped_halfway(&[next, sink]);
    let change = [next, sink, "operators.totals.window.size=250ms"];
    project.run(&[&change[..], &[REBUILD]].concat()).succeeds().says(&["rebuilt `totals`, `next`"]);
    assert_same_rows(&project.rows("next"), &always_so(&change, "next", "00"));
}

#[test]
fn a_new_node_is_filled_from_the_past_and_a_repeated_flag_does_nothing() {
    let project = totals(2500);
    project.run(&[HOLD]).succeeds();
    let new = [
        "operators.long={ type = 'window', input = 'events', key = 'k', aggregate = { total = 'sum(n)' }, \
         window = { type = 'sliding', size = '4s', slide = '1s' } }",
        "sinks.long_out={ type = 'file', input = 'long', path = 'long' }",
    ];
    let rebuild = [&new[..], &[HOLD, "--rebuild=long"]].concat();
    project.run(&rebuild).succeeds().says(&["rebuilt `long`"]);
    add_the_rest(&project);
    project.run(&rebuild).succeeds().says(&["needs no rebuild"]);
    project.run(&new).succeeds();
    assert_same_rows(&project.rows("long"), &always_so(&new, "long", "02.5"));
    assert!(project.files("checkpoints", "rebuild-").is_empty());
}

/// The checkpoint falls at any record, while the files are merged and have records that wait for their turn.
#[test]
fn it_stops_at_the_very_record_in_every_format() {
    let lines = |rows: &[Value]| to_lines(rows.iter().cloned());
    let array = |rows: &[Value]| json!(rows).to_string();
    let csv = |rows: &[Value]| {
        let line = |row: &Value| format!("{},{},{},\"a\nb\"\n\n", row["n"], row["k"], row["ts"]);
        format!("n,k,ts,note\n{}", String::from_iter(rows.iter().map(line)))
    };
    type Format<'a> = &'a dyn Fn(&[Value]) -> String;
    let formats: [(&str, Format<'_>); 3] = [("jsonl", &lines), ("json", &array), ("csv", &csv)];
    for (ending, write) in formats {
        for files in [1, 3] {
            let project = Project::new(&TOTALS.replace("events.jsonl", "in").replace("\"1s\"", "\"1m\""));
            for file in 0..files {
                let own = Vec::from_iter(events(0..RECORDS).into_iter().skip(file).step_by(files));
                project.write(&format!("in/{file}.{ending}"), write(&own));
            }
            let mut job = project.start(&["sources.events.rate=1000"]);
            job.wait_until("some is committed", |_| project.rows("copy").len() > 30);
            job.kill();
            project.run(&["operators.totals.aggregate.total=count()", REBUILD]).succeeds();
            let counted: i64 = project.rows("out").iter().map(|row| row["total"].as_i64().unwrap()).sum();
            assert_eq!(counted, RECORDS, "{files} of {ending}");
        }
    }
}

#[test]
fn it_survives_kills_and_keeps_the_rows_that_were_in_flight() {
    let (project, undisturbed) = (guest_job(1500, true), guest_job(1500, true));
    // Records that set no timers leave no checkpoint that falls among the timers of one time.
    let record = |id: i64| json!({"id": id, "t": id, "k": id * id % 23, "do": [["count", "n"]]});
    for project in [&project, &undisturbed] {
        project.write("in.jsonl", to_lines((0..1500).map(record)));
    }
    undisturbed.run(&[]).succeeds();
    let mut job = project.start(&[slowness(5), "checkpoint.interval=50ms".to_owned()]);
    job.wait_until("rows are committed", |_| project.rows("out").len() > 200);
    job.kill();
    let committed = project.checkpoints();

    let slow = [&slowness(20), "--rebuild=op", "--progress=50ms"];
    for is_killed in [true, false] {
        let mut job = project.start(&slow);
        job.wait_for_line("progress: rebuilding");
        drop(if is_killed { job.kill() } else { job.terminate().succeeds().says(&["not finished"]) });
        assert_eq!(project.checkpoints(), committed);
    }
    let args = |_| vec![slowness(1), "--rebuild=op".to_owned(), "checkpoint.interval=20ms".to_owned()];
    project.run_with_kills(3, Duration::from_millis(150), args);
    assert_same_rows(&project.rows("out"), &undisturbed.rows("out"));
}

#[test]
fn files_that_are_gone_matter_only_if_the_node_needs_them() {
    let project = Project::new(&TOTALS.replace("events.jsonl", "in"));
    for (file, numbers) in [0..900, 900..2200, 2200..2500].into_iter().enumerate() {
        project.write(&format!("in/{file}.jsonl"), to_lines(events(numbers)));
    }
    project.run(&[HOLD]).succeeds();
    std::fs::remove_file(project.path("in/0.jsonl")).unwrap();
    // This run forgets the file, but not that it is gone.
    project.run(&[HOLD]).succeeds();
    let (checkpoints, before) = (project.checkpoints(), project.rows("out"));
    let refused = project.run(&["operators.totals.window.size=4s", REBUILD]).exits(2);
    refused.says(&[
        "needs the input since 1969-12-31T23:59:58",
        "no longer has what it has read of",
        "0.jsonl",
    ]);
    assert_eq!(project.checkpoints(), checkpoints);

    project.write("in/3.jsonl", to_lines(events(2500..RECORDS)));
    let change = "operators.totals.aggregate.total=max(n)";
    project.run(&[change, REBUILD]).succeeds();
    assert_same_rows(&project.rows("out"), &[before, always_so(&[change], "out", "02.5")].concat());
}

#[test]
fn what_could_not_be_exact_is_refused_before_anything_changes() {
    let project = stopped_halfway(&[]);
    let checkpoints = project.checkpoints();
    for (args, why) in [
        (&["--rebuild=total"][..], "did you mean `totals`?"),
        (&["--rebuild=out"], "name an operator, such as `totals`"),
        (&[REBUILD, "--drop-state=totals"], "leave one out"),
        (&[REBUILD, "operators.totals.window.time=processing"], "goes by the wall clock"),
        (&[REBUILD, "operators.totals.changelog=true"], "sink `out` holds a table of the earlier results"),
        (
            &[REBUILD, "sources.events={ type = 'stdin', time = { field = 'ts' } }"],
            "came from another source",
        ),
    ] {
        project.run(args).exits(2).says(&[why]);
    }
    project.write("events.jsonl", to_lines(events(1..RECORDS)));
    project.run(&[REBUILD]).exits(2).says(&["no longer has", "events.jsonl"]);
    assert_eq!(project.checkpoints(), checkpoints);
}

#[test]
fn a_sink_of_a_script_stands_for_its_query() {
    let script = |query: &str| {
        format!(
            "CREATE TABLE events (n BIGINT, k INT, ts BIGINT, t AS TO_TIMESTAMP_LTZ(ts, 3),
               WATERMARK FOR t AS t - INTERVAL '1' SECOND)
             WITH ('connector' = 'filesystem', 'path' = 'events.jsonl', 'format' = 'json');
             CREATE TABLE sums (k INT, total BIGINT) WITH ('connector' = 'filesystem', 'path' = 'out', 'format' = 'json');
             INSERT INTO sums {query};"
        )
    };
    let query = |key: &str, seconds: u32| {
        script(&format!(
            "SELECT {key}, SUM(n) FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(t), INTERVAL '{seconds}' SECOND)) \
             GROUP BY {key}, window_start, window_end"
        ))
    };
    let (project, always) = (totals(2500), totals(RECORDS));
    always.write("job.sql", query("MOD(k, 3)", 4)).run(&[]).succeeds();
    let stored = "checkpoint.dir=checkpoints";
    project.write("job.sql", query("k", 1)).run(&[stored, HOLD]).succeeds();
    let before = project.rows("out");
    assert_eq!(before.len(), 17);
    add_the_rest(&project);
    project.write("job.sql", query("MOD(k, 3)", 4)).run(&[stored]).exits(2).says(&["`--rebuild sums`"]);
    project.run(&[stored, "--rebuild=sums"]).succeeds();
    assert_same_rows(&project.rows("out"), &[before, always.rows("out")].concat());
}
