use wasmill_tests::{Value, json, parse_lines, to_lines, wait_until};

use crate::{ERRORS, NO_CHECKPOINTS, WINDOW, feeding, node, record, serve, tallies};

#[test]
fn a_keys_state_is_read_as_it_is_now() {
    for backend in ["state.backend=memory", "state.backend=rocksdb"] {
        let project = tallies(95);
        let odd_keys = [json!(42), json!("a/b ?<"), json!(9_007_199_254_740_993_u64)];
        project.append("in.jsonl", to_lines(odd_keys.map(|key| json!({ "id": 1, "t": 99, "k": key }))));
        let (mut job, client) = serve(&project, &[backend, WINDOW, NO_CHECKPOINTS], 98);
        job.wait_until("the windows have all", |_| node(client, "sums")["records_in"] == 98);
        let state = |path: &str| client.json(&format!("/api/state/{path}"))["state"].clone();
        let count = |key: Value, n| json!([{ "node": "tally", "state": "count", "key": key, "value": n }]);
        assert_eq!(state("tally/k3"), count(json!("k3"), 10));
        assert_eq!(state("tally.count?key=%22k7%22"), count(json!("k7"), 9));
        assert_eq!(state("tally/42"), count(json!(42), 1));
        assert_eq!(state("tally/a%2Fb%20%3F%3C"), count(json!("a/b ?<"), 1));
        assert_eq!(state("tally/9007199254740993"), count(json!(9_007_199_254_740_993_u64), 1));
        assert_eq!(state("tally/9007199254740992"), json!([]));
        let windows = state("sums/k3");
        assert_eq!(windows[0]["value"]["total"], (3..95).step_by(10).sum::<u64>());
        assert_eq!(windows[1]["state"], "(timers)");
        for (path, why) in [
            ("taly/k3", "did you mean `tally`"),
            ("tally.cont/k3", "did you mean `count`"),
            ("out/k3", "no `key`"),
            (&format!("tally?key={}", "%01".repeat(11_000)), "no key is that long"),
        ] {
            let response = client.get(&format!("/api/state/{path}"));
            assert!(response.status == 404 && response.body.contains(why), "{response:?}");
        }

        let get = |rest: &[&str]| project.wasmill(&[&["state", "get", "pipeline.toml"], rest].concat());
        assert_eq!(json!(get(&["tally", "k3"]).succeeds().rows()), count(json!("k3"), 10));
        get(&["tally", "absent"]).exits(1).says(&["holds nothing for the key absent"]);
        get(&["taly", "k3"]).exits(2);
        get(&["tally", "k3", "--checkpoint"]).exits(2).says(&["there is no checkpoint"]);
        // Freezing the state for a query has not spoilt it for checkpoints.
        job.terminate().succeeds();
        assert_eq!(json!(get(&["sums", "k3"]).succeeds().rows()), windows);
    }
}

#[test]
fn any_stream_is_sampled_even_one_that_nothing_reads() {
    let project = tallies(0);
    let mut count = 0;
    let (_job, client) = serve(&project, &["sinks.tens.input=in"], count);
    assert_eq!(client.json("/api/sample/in?wait_ms=0")["records"], json!([]));
    let sample = |stream: &str| {
        let mut records = Vec::new();
        wait_until("the sample is full", || {
            records.clone_from(client.json(&format!("/api/sample/{stream}"))["records"].as_array().unwrap());
            records.len() == 20
        });
        let rows = records.into_iter().flat_map(|it| parse_lines(it["text"].as_str().unwrap()));
        rows.map(|row| (row["id"].as_u64().unwrap(), row))
    };
    feeding(&project, &mut count, || {
        sample("in").for_each(|(id, row)| assert_eq!(row, record(id)));
        sample("tally.tens").for_each(|(id, row)| assert_eq!((id % 10, row), (0, json!({ "id": id }))));
    });
    assert!(client.get("/api/sample/tally.ten").body.contains("did you mean `tally.tens`"));
}

#[test]
fn hot_keys_are_counted_before_any_combiner() {
    let project = tallies(0);
    let (mut job, client) = serve(&project, &[WINDOW], 0);
    let hot_keys = |name: &str| client.json(&format!("/api/hot-keys/{name}?wait_ms=0"));
    assert_eq!(["tally", "sums"].map(|name| hot_keys(name)["records"].clone()), [0, 0]);
    let skewed = |id: u64| json!({ "id": id, "t": 0, "k": if id.is_multiple_of(4) { json!(id) } else { json!("hot") } });
    project.append("in.jsonl", to_lines((0..400).map(skewed)));
    for name in ["tally", "sums"] {
        job.wait_until("all are counted", |_| hot_keys(name)["records"] == 400);
        let found = hot_keys(name);
        assert_eq!(found["keys"][0], json!({ "key": "\"hot\"", "records": 300, "share": 0.75 }));
        assert_eq!(found["distinct"], 101);
    }
    assert_eq!(client.get("/api/hot-keys/out").status, 404);
}

#[test]
fn errors_come_with_their_record_and_stack_and_checkpoints_with_their_history() {
    let project = tallies(3);
    project.append("in.jsonl", to_lines([json!({ "id": 3, "t": 3, "k": 0, "act": { "panic": "no luck" } })]));
    let (mut job, client) = serve(&project, &[ERRORS], 4);
    job.wait_until("the error is committed", |_| project.rows("errors").len() == 1);
    let error = &client.json("/api/errors")["errors"][0];
    assert_eq!((&error["node"], &error["place"]), (&json!("tally"), &json!("in.jsonl, line 4")));
    let cause = error["error"].as_str().unwrap();
    assert!(cause.contains("no luck") && cause.contains("\n    at "), "{cause}");
    assert!(error["record"].as_str().unwrap().contains("\"id\":3"));

    job.wait_until("three are complete", |_| {
        client.metric("wasmill_checkpoints_completed_total") > Some(2.0)
    });
    let status = client.json("/api/status");
    let oldest = &status["checkpoints"][0];
    let last = &status["last_checkpoint"];
    assert!(oldest["status"] == "complete" && oldest["id"].as_u64() < last["id"].as_u64(), "{status}");
    assert!(last["bytes"].as_u64() >= last["new_bytes"].as_u64().max(Some(1)), "{last}");

    let times = |since: &Value| client.json(&format!("/api/history?since={since}"))["times"].clone();
    job.wait_until("the charts have two points", |_| times(&json!(0))[1].is_number());
    let all = times(&json!(0));
    assert_eq!(times(&all[0])[0], all[1]);
}
