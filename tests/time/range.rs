//! `time.start` and `time.end`.

use wasmill_tests::{Outcome, Project, assert_same_rows, json, to_lines};

use crate::{at, counting, late, windows};

/// Counts the records of `in.jsonl`, whose `time` has these further keys.
fn ranged(keys: &str, times: impl IntoIterator<Item = i64>) -> Project {
    let time = format!("time = {{ field = 'ts', unit = 'ms', {keys} }}");
    let project = counting(&format!("sources.in = {{ type = 'file', path = 'in.jsonl', {time} }}"), "'in'");
    project.write("in.jsonl", at(times));
    project
}

fn sorted_windows(outcome: &Outcome) -> Vec<(i64, i64)> {
    let mut found = windows(&outcome.rows());
    found.sort_unstable();
    found
}

#[test]
fn a_file_is_cut_exactly_in_any_order() {
    let mut times = Vec::from_iter(0..100);
    fastrand::Rng::with_seed(1).shuffle(&mut times);
    let project = ranged("start = 20, end = '1970-01-01T00:00:00.050Z'", times);
    for batch_size in ["batch_size=1", "batch_size=1024"] {
        let outcome = project.run(&["--fresh", batch_size]).succeeds().says(&["30 read"]);
        assert_eq!(sorted_windows(&outcome), [(20, 10), (30, 10), (40, 10)]);
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    }
    let copied = project.run(&["--fresh", "sinks.out.input=in", "sources.in.time.max_delay=0s"]).succeeds();
    assert_same_rows(&copied.rows(), &Vec::from_iter((20..50).map(|ts| json!({"ts": ts}))));
}

#[test]
fn a_record_that_is_late_in_a_whole_run_is_late_in_the_range() {
    let project = ranged("start = 10, end = 30, max_delay = '5ms'", [3, 12, 21, 90, 13, 4]);
    let outcome = project.run(&[]).succeeds();
    assert_eq!((sorted_windows(&outcome), late(&outcome.rows())), (vec![(12, 1), (21, 1)], vec![13]));
}

#[test]
fn a_window_that_is_cut_gives_no_result_unless_asked_to() {
    let project = ranged("start = 15, end = 45", 0..100);
    let outcome = project.run(&[]).succeeds().says(&["`counts` left out 2 results", "partial_windows"]);
    assert_eq!(sorted_windows(&outcome), [(20, 10), (30, 10)]);
    let partial = project.run(&["--fresh", "sources.in.time.partial_windows=true"]).succeeds();
    assert_eq!(sorted_windows(&partial), [(15, 5), (20, 10), (30, 10), (40, 5)]);
    let sliding = "operators.counts.window={ type = 'sliding', size = '20ms', slide = '5ms' }";
    assert_eq!(
        sorted_windows(&project.run(&["--fresh", sliding]).succeeds()),
        [(15, 20), (20, 20), (25, 20)]
    );

    project.write("in.jsonl", at([13, 16, 25, 27, 43, 46]));
    let sessions = project.run(&["--fresh", "operators.counts.window={ type = 'session', gap = '4ms' }"]);
    assert_eq!(sorted_windows(&sessions.succeeds().says(&["may differ"])), [(25, 2)]);

    let join = "operators.counts={ type = 'join', left = 'in', right = 'in', key = 'ts', \
                window = { type = 'tumbling', size = '10ms' } }";
    let pairs = project.run(&["--fresh", join]).succeeds().says(&["left out 2 results"]).rows();
    assert_eq!(
        Vec::from_iter(pairs.iter().map(|pair| pair["window_end"].clone())),
        ["1970-01-01T00:00:00.030Z"; 2]
    );
}

#[test]
fn a_followed_source_ends_at_the_end_through_a_kill() {
    for order in ["sources.in.order=name", "sources.in.order=any"] {
        let project = ranged("start = 10, end = 40, max_delay = '5ms'", 0..33);
        let settings =
            [order, "sources.in.follow=true", "sinks.out={ type = 'file', input = 'counts', path = 'out' }"];
        let mut job = project.start(&settings);
        job.wait_until("a window is committed", |_| !project.rows("out").is_empty());
        job.kill();
        project.append("in.jsonl", at([44, 39, 39, 39, 45]));
        project.run(&settings).succeeds().says(&["finished"]);
        assert_eq!(windows(&project.rows("out")), [(10, 10), (20, 10), (30, 6)]);
    }
}

#[test]
fn an_idle_split_does_not_keep_a_source_from_ending() {
    let project = ranged("end = 20, max_delay = '0s', idle_timeout = '50ms'", 0..30);
    project.write("quiet.jsonl", "");
    let settings =
        ["sources.in.path=*.jsonl", "sources.in.order=any", "sources.in.follow=true", "sinks.out.input=in"];
    assert_eq!(project.run(&settings).succeeds().rows().len(), 20);
}

#[test]
fn one_source_hands_over_to_another_in_the_middle_of_a_window() {
    let project = ranged("end = 25, partial_windows = true", 0..40);
    assert_eq!(sorted_windows(&project.run(&["sources.in.on_end=hold"]).succeeds()), [(0, 10), (10, 10)]);
    project
        .run(&["sources.in.time.end=30"])
        .exits(2)
        .says(&["only the records before", "put `time.end` back"]);
    project
        .wasmill(&["check", "pipeline.toml", "--set", "sources.in.time.end=30"])
        .exits(2)
        .says(&["put `time.end` back"]);
    project.edit("pipeline.toml", "end = 25", "start = 25");
    assert_eq!(sorted_windows(&project.run(&["--drop-state", "in"]).succeeds()), [(20, 10), (30, 10)]);
}

#[test]
fn a_date_is_read_in_the_sources_zone_and_mistakes_are_named() {
    let hours = |hours: i64| hours * 3_600_000;
    let project =
        ranged("timezone = '+02:00', start = 1970-01-02, end = '1970-01-03'", [21, 22, 45, 46].map(hours));
    assert_eq!(late(&project.run(&["sinks.out.input=in"]).succeeds().rows()), [22, 45].map(hours));
    for (setting, words) in [
        ("sources.in.time.start=yesterday", "expected a time such as"),
        ("sources.in.time.end=1970-01-02", "later than `start`"),
        ("sources.in.follow=true", "time.max_delay"),
    ] {
        project.run(&["--fresh", setting]).exits(2).says(&[words]);
    }
}

#[test]
fn a_table_takes_a_range_whether_its_time_is_stored_or_computed() {
    let project = Project::new("");
    let record = |second: i64| json!({"ms": second * 1000, "ts": format!("1970-01-01 00:00:{second:02}")});
    project.write("in.jsonl", to_lines((0..60).map(record)));
    let script = |columns: &str| {
        format!(
            "CREATE TABLE t ({columns}) WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'format' = 'json',
               'source.monitor-interval' = '1s',
               'scan.event-time.start' = '1970-01-01T00:00:15Z', 'scan.event-time.end' = '1970-01-01T00:00:40Z');
             SELECT COUNT(*) n FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND) GROUP BY window_start, window_end"
        )
    };
    for time in ["ts TIMESTAMP(3)", "ms BIGINT, ts AS TO_TIMESTAMP_LTZ(ms, 3)"] {
        project.write("job.sql", script(&format!("{time}, WATERMARK FOR ts AS ts")));
        let outcome = project.run(&[]).succeeds().says(&["left out 1 result"]);
        assert_eq!(outcome.rows(), [json!({"n": 10}), json!({"n": 10})]);
    }
    project.write("job.sql", script("ts TIMESTAMP(3)").replace("SELECT COUNT", "SELECT * FROM t; -- "));
    project.run(&[]).exits(2).says(&["give it a WATERMARK"]);
}
