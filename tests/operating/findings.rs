//! Why is there no output?

use wasmill_tests::{Client, Job, Project, Value, json, to_lines};

use crate::{NO_CHECKPOINTS, WINDOW, node, records, serve, tallies};

/// Settings under which the window `sums` waits for the quiet `logs/b.jsonl`.
pub fn with_a_quiet_split(project: &Project) -> [&'static str; 3] {
    let at = |t: u64| to_lines([json!({ "id": 1, "t": t, "k": "x" })]);
    project.write("logs/a.jsonl", at(0) + &at(7_200_000)).write("logs/b.jsonl", at(60_000));
    [WINDOW, "sources.in.path=logs", "sources.in.order=any"]
}

/// Waits for a finding that has all the fields of `wanted`, and `detail` in its detail.
#[track_caller]
fn await_finding(job: &mut Job, client: Client, wanted: Value, detail: &str) {
    let fits = |found: &Value| {
        wanted.as_object().unwrap().iter().all(|(field, value)| found[field] == *value)
            && found["detail"].as_str().unwrap().contains(detail)
    };
    job.wait_until(&format!("it finds {wanted}"), |_| {
        client.json("/api/status")["findings"].as_array().unwrap().iter().any(fits)
    });
}

#[test]
fn the_split_that_holds_the_watermark_back_is_named() {
    let project = tallies(0);
    let (mut job, client) = serve(&project, &with_a_quiet_split(&project), 3);
    let held = json!({ "level": "warning", "kind": "watermark", "node": "in", "split": "logs/b.jsonl" });
    let advice = "due at 1970-01-01T01:00:00Z. To go on without it, set `sources.in.time.idle_timeout`";
    await_finding(&mut job, client, held, advice);
    assert_eq!(node(client, "in")["splits"][0]["watermark"], 59_999);

    project.append("logs/b.jsonl", to_lines([json!({ "id": 1, "t": 9_000_000, "k": "x" })]));
    job.wait_until("the window closes", |_| node(client, "sums")["records_out"] == 1);
    job.wait_until("the other split is the slowest", |_| {
        node(client, "in")["splits"][0]["name"] == "logs/a.jsonl"
    });
}

#[test]
fn so_is_a_source_that_has_no_split_yet() {
    let project = tallies(10);
    let source = "sources.more={ type = 'file', path = '*.none.jsonl', follow = true, order = 'any', \
                  time = { field = 't', unit = 'ms' } }";
    let (mut job, client) = serve(&project, &[source, &WINDOW.replace("'in'", "['in', 'more']")], 10);
    let held = json!({ "level": "warning", "kind": "watermark", "node": "more" });
    await_finding(&mut job, client, held, "`sources.more.time.idle_timeout`");
}

#[test]
fn so_are_a_filter_that_passes_nothing_a_missing_field_and_an_awaited_checkpoint() {
    let project = tallies(0);
    let filter = "operators.none={ type = 'filter', input = 'in', where = 'id < 0' }";
    let (mut job, client) =
        serve(&project, &[filter, &WINDOW.replace("sum(id)", "sum(idd)"), NO_CHECKPOINTS], 0);
    await_finding(&mut job, client, json!({ "kind": "no-input", "node": "in" }), "`in.jsonl`");
    project.append("in.jsonl", records(0..10));
    await_finding(
        &mut job,
        client,
        json!({ "kind": "no-output", "node": "none" }),
        "None has met its `where`",
    );
    await_finding(&mut job, client, json!({ "kind": "field", "node": "sums" }), "idd");
    await_finding(&mut job, client, json!({ "kind": "checkpoint" }), "every 1h");
}

#[test]
fn a_stalled_sink_is_the_bottleneck_and_the_server_still_answers() {
    let project = tallies(30_000);
    let (_never_read, pipe) = std::io::pipe().unwrap();
    let printing = "sinks.out={ type = 'stdout', input = 'tally' }";
    let mut job = Job::printing_to(pipe, project.run_command(&[printing, Client::ANY_PORT]));
    let client = Client::of(&mut job);
    await_finding(&mut job, client, json!({ "kind": "backpressure", "node": "out" }), "holds up `in`");
    assert!(client.metric(r#"wasmill_blocked_seconds_total{node="in"}"#) > Some(0.0));
    assert_eq!(client.metric(r#"wasmill_blocked_seconds_total{node="out"}"#), Some(0.0));
}
