//! `wasmill trace`, live and from a savepoint.

use wasmill_tests::{Job, Project, Value, json, to_lines};

use crate::{WINDOW, exact_rows, records, serve, tallies};

fn events(lines: &[Value]) -> Vec<&str> {
    lines.iter().map(|line| line["event"].as_str().unwrap()).collect()
}

#[test]
fn a_live_trace_shows_what_the_job_does_for_one_key() {
    let project = tallies(20);
    let (mut job, _) = serve(&project, &[WINDOW], 20);
    let [mut guest, mut window] = [&["trace", "tally", "k3"][..], &["trace", "pipeline.toml", "sums", "k3"]]
        .map(|args| {
            let mut trace = Job::spawn(project.command(args));
            trace.wait_for_line("tracing operator");
            trace
        });
    project.append("in.jsonl", records(20..40));
    let rows = exact_rows(&project, &mut job, 40);
    let of = |trace: &Job, event: &str, field: &str| {
        Vec::from_iter(trace.rows().iter().filter(|it| it["event"] == event).map(|it| it[field].clone()))
    };
    guest.wait_until("both rows are shown", |trace| of(trace, "output", "record").contains(&rows[33]));
    assert_eq!(of(&guest, "record", "line"), [24, 34]);
    assert_eq!(of(&guest, "output", "record"), [rows[23].clone(), rows[33].clone()]);
    assert!(!of(&guest, "stored", "value").is_empty() && of(&guest, "state", "old").len() >= 2);
    window.wait_until("both records are shown", |trace| of(trace, "state", "value").len() == 2);
    assert_eq!(of(&window, "record", "line"), [24, 34]);

    // Neither a reader that goes nor one that stays changes what the job does.
    guest.kill();
    project.wasmill(&["trace", "tally", "k3", "--for", "10ms"]).succeeds();
    project.wasmill(&["trace", "taly", "k3"]).exits(2).says(&["did you mean `tally`?"]);
    project.wasmill(&["trace", "out", "k3"]).exits(2).says(&["has no `key`", "`tally`, `sums`"]);
    project.append("in.jsonl", records(40..50));
    exact_rows(&project, &mut job, 50);
    job.terminate().succeeds();
    window.wait().succeeds();
    project.wasmill(&["trace", "tally", "k3"]).exits(1).says(&["no job of this user is running"]);
}

#[test]
fn a_trace_from_a_savepoint_shows_each_step_and_changes_nothing() {
    let project = Project::new(
        "checkpoint.dir = 'checkpoints'
        sources.in = { type = 'file', path = 'in.jsonl', follow = true, time = { field = 't', unit = 's' } }
        sinks.out = { type = 'file', input = 'sums', path = 'out' }
        sinks.all = { type = 'stdout', input = 'in' }
        [operators.sums]
        type = 'window'
        input = 'in'
        key = 'k'
        window = { type = 'tumbling', size = '10s' }
        aggregate = { total = 'sum(t)' }",
    );
    let hostile = "\u{1b}[2J\u{9b}\u{202e}";
    let record = |(t, k): (i32, i32)| json!({"t": t, "k": k, "note": hostile});
    project.write("in.jsonl", to_lines([(1, 7), (2, 8)].map(record)));
    let mut job = project.start::<&str>(&[]);
    job.wait_for_rows(2);
    project.wasmill(&["stop", ".", "--savepoint", "saved"]).succeeds();
    project.append("in.jsonl", to_lines([(3, 7), (12, 8), (13, 7)].map(record)));
    let checkpoints = project.checkpoints();

    let traced = project.wasmill(&["trace", "sums", "7", "--from", "saved"]).succeeds();
    let lines = traced.rows();
    assert_eq!(
        events(&lines),
        [
            "stored",
            "stored-timer",
            "record",
            "state",
            "timer",
            "state",
            "output",
            "record",
            "state",
            "timer-set"
        ]
    );
    assert_eq!((&lines[2]["line"], &lines[2]["record"]), (&json!(3), &record((3, 7))));
    assert_eq!(lines[4]["time"], "1970-01-01T00:00:09.999Z");
    assert_eq!(lines[6]["record"]["total"], 4);
    assert!(traced.stdout.is_ascii() && !traced.stdout.contains('\u{1b}'));
    assert_eq!((project.rows("out"), project.checkpoints()), (Vec::new(), checkpoints));
}

#[test]
fn an_operator_of_a_script_is_traced() {
    let project = Project::new("");
    project.write("in.jsonl", records(0..10)).write(
        "job.sql",
        "CREATE TABLE t (k STRING) WITH ('connector' = 'filesystem', 'path' = 'in.jsonl', 'format' = 'json');
         SELECT k, COUNT(*) AS n FROM t GROUP BY k;",
    );
    project.run(&["checkpoint.dir=checkpoints", "sources.t.on_end=hold"]).succeeds();
    project.append("in.jsonl", records(10..20));
    let args = ["trace", "job.sql", "result-group", "k3", "--from", "checkpoints"];
    let lines = project.wasmill(&args).succeeds().rows();
    assert_eq!(events(&lines), ["stored", "record", "state", "output", "output"]);
    assert_eq!((&lines[3]["retract"]["count"], &lines[4]["record"]["count"]), (&json!(1), &json!(2)));
}
