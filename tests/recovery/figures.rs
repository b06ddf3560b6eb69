//! Changing the aggregates of a job that has state, and what `wasmill check` says of that beforehand.

use std::time::Duration;

use wasmill_tests::{Outcome, Project, Value, final_rows, json, to_lines};

use crate::{assert_exact, halfway, stopped_halfway};

fn check(project: &Project, args: &[&str]) -> Outcome {
    let args = args.iter().flat_map(|&arg| arg.contains('=').then_some("--set").into_iter().chain([arg]));
    project.wasmill(&["check", "pipeline.toml"].into_iter().chain(args).collect::<Vec<_>>())
}

/// What `check` has said of a node's state.
#[track_caller]
fn verdict<'a>(checked: &'a Outcome, node: &str) -> &'a str {
    let lines = checked.stdout.split_once("\nstate in ").expect("it has compared").1.lines();
    lines.filter_map(|line| line.trim().split_once(' ')).find(|(name, _)| *name == node).unwrap().1.trim()
}

/// For each second, whether the results in `folder` have a value for `figure`. It is the same for every key.
#[track_caller]
fn wholeness(project: &Project, folder: &str, figure: &str) -> Vec<(u8, bool)> {
    let of =
        |row: Value| (row["window_start"].as_str().unwrap()[17..19].parse().unwrap(), !row[figure].is_null());
    let rows = project.rows(folder).into_iter().filter(|row| row.get(figure).is_some());
    rows.map(of).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

const WARMS_UP: [(u8, bool); 5] = [(2, false), (3, true), (4, true), (5, true), (6, true)];

#[test]
fn check_says_what_a_run_would_do_beside_the_running_job() {
    let (project, job) = halfway(&[]);
    assert_eq!(verdict(&check(&project, &[]).succeeds(), "totals"), "kept");

    let edited =
        check(&project, &["operators.totals.aggregate={ mean = 'avg(n)', most = 'max(n)' }"]).succeeds();
    assert_eq!(
        verdict(&edited, "totals"),
        "migrated; complete at once: `mean`; removed: `total`; warming up until 1970-01-01T00:00:03Z, with null in `most`"
    );
    assert_eq!(verdict(&edited, "events"), "kept");

    let longer = "operators.totals.window.size=2s";
    let refused = check(&project, &[longer]).exits(2).says(&["--drop-state totals"]);
    assert!(verdict(&refused, "totals").starts_with("refused: its `window` changed"), "{}", refused.stdout);
    assert_eq!(verdict(&refused, "out"), "kept");
    let dropped = check(&project, &[longer, "--drop-state", "totals"]).succeeds();
    assert_eq!(
        verdict(&dropped, "totals"),
        "dropped; warming up until 1970-01-01T00:00:04Z, with null in `total`"
    );
    check(&project, &[longer, "--fresh"]).succeeds();
    project.write("other.jsonl", "");
    check(&project, &["sources.events.path=other.jsonl"]).exits(2).says(&["--drop-state events"]);

    job.terminate().succeeds();
    crate::add_the_rest(&project);
    project.run(&[]).succeeds();
    assert_exact(&project);
    assert!(check(&project, &[longer]).succeeds().stdout.contains("the job has finished"));
}

#[test]
fn check_leaves_a_job_with_no_state_as_it_is() {
    let project = crate::totals(10);
    assert!(!check(&project, &[]).succeeds().stdout.contains("state in"));
    assert!(!project.path("checkpoints").exists());
}

#[test]
fn a_figure_that_keeps_its_name_and_changes_its_definition_starts_anew() {
    let project = stopped_halfway(&[]);
    let figures = "operators.totals.aggregate={ total = 'max(n)', old = 'sum(n)', mean = 'avg(n)' }";
    project.run(&[figures, "sinks.new={ type = 'file', input = 'totals', path = 'new' }"]).succeeds();
    assert_eq!(wholeness(&project, "new", "total"), WARMS_UP);
    for answered in ["old", "mean"] {
        assert_eq!(wholeness(&project, "new", answered), WARMS_UP.map(|(second, _)| (second, true)));
    }
}

#[test]
fn a_new_node_and_those_after_it_warm_up_across_restarts() {
    let project = stopped_halfway(&[]);
    let added = [
        "operators.new={ type = 'window', input = 'events', key = 'k', window = { type = 'tumbling', size = '1s' }, aggregate.n = 'count()' }",
        "operators.keys={ type = 'window', input = 'new', window = { type = 'tumbling', size = '1s' }, aggregate.keys = 'count()' }",
        "sinks.new-out={ type = 'file', input = 'new', path = 'new' }",
        "sinks.keys-out={ type = 'file', input = 'keys', path = 'keys' }",
    ];
    let mut job = project.start(&[&added[..], &["sources.events.rate=20"]].concat());
    project.wait_for_later_checkpoint(&mut job);
    job.kill();
    project.run(&[&added[..], &["parallelism=3"]].concat()).succeeds();
    assert_eq!(wholeness(&project, "new", "n"), WARMS_UP);
    assert_eq!(wholeness(&project, "keys", "keys"), WARMS_UP);
}

#[test]
fn a_group_that_has_lost_its_state_counts_from_now_only_on_request() {
    let group = [
        "operators.all={ type = 'group', input = 'events', aggregate.n = 'count()' }",
        "sinks.all-out={ type = 'file', input = 'all', path = 'all' }",
    ];
    for (flags, n) in [(&[][..], Value::Null), (&["--drop-state", "all.@warm-up"], json!(3500))] {
        let project = stopped_halfway(&group);
        project.run(&[&group[..], &["--drop-state", "all"], flags].concat()).succeeds();
        assert_eq!(project.rows("all").last(), Some(&json!({ "n": n })));
    }
}

#[test]
fn a_script_gains_and_loses_aggregates() {
    let project = Project::new("");
    let run = |list: &str, rows: &[(&str, i64)], number: usize| {
        let table = "CREATE TABLE t (k STRING, v BIGINT)
            WITH ('connector' = 'filesystem', 'path' = 'in', 'format' = 'json', 'source.monitor-interval' = '50 ms');";
        project.write("job.sql", format!("{table} SELECT k, {list} GROUP BY k;"));
        project
            .write(&format!("{number}.jsonl"), to_lines(rows.iter().map(|(k, v)| json!({ "k": k, "v": v }))));
        std::fs::create_dir_all(project.path("in")).unwrap();
        std::fs::rename(
            project.path(&format!("{number}.jsonl")),
            project.path(&format!("in/{number}.jsonl")),
        )
        .unwrap();
        let mut job = project.start(&["checkpoint.dir=checkpoints"]);
        job.wait_until("all is read", |job| job.stdout().contains(rows[rows.len() - 1].0));
        final_rows(
            job.terminate().succeeds().rows().into_iter().filter(|row| row["_retract"].is_null()).collect(),
        )
    };
    run("COUNT(*) AS n, SUM(v) AS s FROM t", &[("old", 2), ("one", 0)], 1);
    let rows = run("MAX(v) AS most, AVG(v) AS mean, SUM(v) AS total FROM t", &[("old", 4), ("two", 7)], 2);
    assert!(rows.contains(&json!({ "k": "old", "most": null, "mean": 3, "total": 6 })), "{rows:?}");
    assert!(rows.contains(&json!({ "k": "two", "most": 7, "mean": 7, "total": 7 })), "{rows:?}");
    let rows = run("SUM(v) AS total FROM (SELECT k, v * 2 AS v FROM t)", &[("old", 1), ("three", 1)], 3);
    assert!(rows.contains(&json!({ "k": "old", "total": null })), "{rows:?}");
}

#[test]
fn a_figure_of_a_figure_does_not_mix_two_meanings() {
    let after = [
        "operators.all={ type = 'window', input = 'totals', window = { type = 'tumbling', size = '4s' }, aggregate = { sum = 'sum(total)', n = 'count()' } }",
        "sinks.all-out={ type = 'file', input = 'all', path = 'all' }",
    ];
    let project = stopped_halfway(&after);
    project.run(&[after[0], after[1], "operators.totals.aggregate.total=avg(n)"]).succeeds();
    assert_eq!(wholeness(&project, "all", "sum"), [(0, false), (4, true)]);
    assert_eq!(wholeness(&project, "all", "n"), [(0, true), (4, true)]);
}

/// Barriers that wait for a millisecond overtake rows, most of which a combiner has made.
#[test]
fn rows_in_flight_reach_aggregates_that_have_changed() {
    const RECORDS: i64 = 40_000;
    let project = Project::new(
        "parallelism = 2
         checkpoint = { dir = 'checkpoints', interval = '1ms' }
         sources.events = { type = 'file', path = 'in', time = { field = 'n', unit = 'ms', max_delay = '1s' } }
         operators.windows = { type = 'window', input = 'events', key = 'k', window = { type = 'tumbling', size = '1s' } }
         operators.groups = { type = 'group', input = 'events', key = 'k' }
         sinks.windows-out = { type = 'file', input = 'windows', path = 'windows' }
         sinks.groups-out = { type = 'file', input = 'groups', path = 'groups' }",
    );
    for file in 0..2 {
        let records = (file..RECORDS).step_by(2).map(|n| json!({ "k": n % 5, "n": n }));
        project.write(&format!("in/{file}.jsonl"), to_lines(records));
    }
    let others = ["a = 'count_distinct(n)'", "z = 'first(n)'", "a = 'count_distinct(k)', z = 'max(n)'"];
    project.run_with_kills(4, Duration::from_millis(20), |start| {
        let set = |node| format!("operators.{node}.aggregate={{ total = 'sum(n)', {} }}", others[start % 3]);
        vec![set("windows"), set("groups")]
    });
    for folder in ["windows", "groups"] {
        let total =
            |row: &Value| row["total"].as_i64().unwrap() * if row["_retract"] == true { -1 } else { 1 };
        assert_eq!(
            project.rows(folder).iter().map(total).sum::<i64>(),
            (0..RECORDS).sum::<i64>(),
            "{folder}"
        );
    }
}
