use std::collections::BTreeSet;

use wasmill_tests::{guest, json, to_lines};

use crate::{ERRORS, WINDOW, exact_rows, records, serve, tallies};

#[test]
fn each_node_has_its_figures() {
    let project = tallies(1000);
    let (mut job, client) =
        serve(&project, &[ERRORS, WINDOW, "sources.in.time.max_delay=0s", "name=a \"b\\\n\u{1b}"], 1000);
    exact_rows(&project, &mut job, 1000);
    let stragglers = [json!({ "t": 7_200_000, "k": "x" }), json!({ "id": 1, "t": 0, "k": "x" })];
    project.append("in.jsonl", to_lines(stragglers.clone()));
    let bytes = records(0..1000).len() + to_lines(stragglers).len() - 1002;
    for (series, value) in [
        (r#"wasmill_records_out_total{node="in"}"#, 1002.0),
        (r#"wasmill_bytes_out_total{node="in"}"#, bytes as f64),
        (r#"wasmill_records_in_total{node="tally"}"#, 1002.0),
        (r#"wasmill_bad_records_total{node="tally"}"#, 1.0),
        (r#"wasmill_late_records_total{node="sums"}"#, 1.0),
        (r#"wasmill_records_in_total{node="out"}"#, 1001.0),
        (r#"wasmill_watermark_seconds{node="sums"}"#, 7199.999),
        (r#"wasmill_instances{node="sums"}"#, 2.0),
        (r#"wasmill_counter_total{node="tally",name="seen \"\\<b>"}"#, 1001.0),
        ("wasmill_ready", 1.0),
    ] {
        job.wait_until(&format!("{series} is {value}"), |_| client.metric(series) == Some(value));
    }
    let of_tally = ["busy_seconds_total", "guest_seconds_total", "guest_memory_bytes", "state_size_bytes"]
        .into_iter()
        .chain(["watermark_lag_seconds", "bytes_in_total"])
        .map(|name| format!("wasmill_{name}{{node=\"tally\"}}"));
    let of_job = ["checkpoints_completed_total", "checkpoint_duration_seconds", "checkpoint_size_bytes"];
    for series in of_tally.chain(of_job.map(|name| format!("wasmill_{name}"))) {
        job.wait_until(&format!("{series} is positive"), |_| client.metric(&series) > Some(0.0));
    }

    let response = client.get("/metrics");
    assert!(response.headers.contains("content-type: text/plain; version=0.0.4"));
    assert!(response.body.contains(r#"wasmill_info{pipeline="a \"b\\\n\\u{1b}","#), "{}", response.body);
    let mut family = "";
    let mut seen = BTreeSet::new();
    for line in response.body.lines().filter(|line| !line.starts_with("# HELP ")) {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            family = declared.split(' ').next().unwrap();
            continue;
        }
        let (series, value) = line.rsplit_once(' ').unwrap();
        assert_eq!(series.split('{').next(), Some(family));
        assert!(value.parse::<f64>().is_ok() && seen.insert(series), "{line}");
    }
}

#[test]
fn a_job_is_alive_but_not_ready_while_it_restarts() {
    let project = tallies(0);
    std::fs::copy(guest("record-interface-guest"), project.path("1.wasm")).unwrap();
    let settings = ["sinks.tens.input=in", "operators.tally.config.keeps_memory=true", "restart.delay=1h"];
    let (mut job, client) = serve(&project, &settings, 0);
    project.append("in.jsonl", to_lines([json!({ "id": 0, "t": 0, "k": 0, "do": [["panic", "oops"]] })]));
    job.wait_until("it has failed", |job| job.stderr().contains("restarting"));
    let alive = client.get("/healthz");
    let ready = client.get("/readyz");
    assert_eq!((alive.status, ready.status, &*ready.body), (200, 503, "restarting\n"));
    assert_eq!(client.get("/api/state/tally/0").status, 503);
    assert!(client.json("/api/errors")["errors"][0]["error"].as_str().unwrap().contains("oops"));
}
