//! The `webhook` sink.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wasmill_tests::receiver::Receiver;
use wasmill_tests::{Value, assert_same_rows, json, to_lines};

use crate::jobs::{self, FOLLOW, KEEP_ERRORS, SECRET, assert_bad, assert_keeps_secret, copying, numbered};

const OK: Option<&str> = Some("200 OK");

/// The body of each idempotency key, which is all that a server acts on if it ignores those it has seen.
#[track_caller]
fn distinct_bodies(receiver: &Receiver) -> Vec<Value> {
    let mut bodies = BTreeMap::new();
    for request in receiver.requests() {
        let first = bodies.entry(request.key().to_owned()).or_insert_with(|| request.body.clone());
        assert_eq!(*first, request.body, "one key has two bodies");
    }
    bodies.into_values().collect()
}

/// Answers slowly enough for most kills to find a request under way.
fn slowly(answer: Option<&str>) -> Option<&str> {
    std::thread::sleep(Duration::from_millis(3));
    answer
}

#[test]
fn every_record_has_one_idempotency_key_through_kills_and_rescales() {
    let receiver = Receiver::start(|_, _| slowly(OK));
    jobs::run_with_kills(&jobs::spreading(500, &receiver.sink), 500);
    assert_same_rows(&distinct_bodies(&receiver), &numbered(0..500));
}

#[test]
fn a_request_that_a_kill_leaves_in_doubt_comes_again_under_its_key() {
    let is_up = Arc::new(AtomicBool::new(false));
    let answers = is_up.clone();
    let receiver = Receiver::start(move |_, _| OK.filter(|_| answers.load(Ordering::SeqCst)));
    let project = copying(numbered(0..3), &receiver.sink);
    let mut job = project.start(&[FOLLOW]);
    jobs::wait_for_retries(&mut job);
    assert_keeps_secret(&project, &job.kill());
    is_up.store(true, Ordering::SeqCst);
    project.run(&[]).succeeds();
    assert!(receiver.requests().len() >= 5);
    assert_same_rows(&distinct_bodies(&receiver), &numbered(0..3));
}

#[test]
fn only_immediate_delivery_is_ahead_of_the_checkpoint_and_kills_lose_nothing() {
    let waiting = Receiver::start(|_, _| OK);
    let hasty = Receiver::start(|_, _| OK);
    let immediate = format!("{}\ndelivery = 'immediate'", hasty.sink);
    let project =
        copying(numbered(0..3), &format!("{}\n[sinks.now]\ninput = 'rows'\n{immediate}", waiting.sink));
    let mut job = project.start(&[FOLLOW, "checkpoint.interval=1h"]);
    job.wait_until("the records arrive", |_| hasty.requests().len() == 3);
    assert!(waiting.requests().is_empty());
    job.terminate().succeeds();
    assert_same_rows(&waiting.bodies(), &numbered(0..3));

    jobs::run_with_kills(&jobs::spreading(500, &immediate), 500);
    let mut records = distinct_bodies(&hasty);
    records.sort_by_key(|record| record["id"].as_u64());
    records.dedup();
    assert_eq!(records, numbered(0..500));
}

#[test]
fn a_busy_or_failing_server_is_tried_again_when_it_says() {
    for delivery in ["checkpoint", "immediate"] {
        let answers =
            ["429 Too Many Requests\r\nretry-after: 1", "201 Created", "503 Unavailable", "500 Oops"];
        let receiver = Receiver::start(move |_, number| answers.get(number).copied().or(OK));
        let project = copying(numbered(0..2), &format!("{}\nmethod = 'PUT'", receiver.sink));
        let outcome = project.run(&[&format!("sinks.out.delivery={delivery}")]).succeeds();
        assert_keeps_secret(&project, &outcome.says(&["429 Too Many Requests", "503 Service Unavailable"]));
        let requests = receiver.requests();
        assert_eq!(requests.iter().map(|request| &request.body["id"]).collect::<Vec<_>>(), [0, 0, 1, 1, 1]);
        assert_same_rows(&distinct_bodies(&receiver), &numbered(0..2));
        assert!(requests[1].time - requests[0].time >= Duration::from_secs(1));
        assert_eq!(requests[0].line, format!("PUT /hooks/{SECRET} HTTP/1.1"));
        assert_eq!(requests[0].headers["authorization"], format!("Bearer {SECRET}"));
        assert_eq!(requests[0].headers["content-type"], "application/json");
    }
}

#[test]
fn a_refusal_stops_the_job_and_batches_keep_their_keys_when_it_is_skipped() {
    let is_good = |record: &Value| record["id"].as_u64().unwrap() % 23 != 5;
    let is_taken = move |body: &Value| body.as_array().unwrap().iter().all(is_good);
    let receiver =
        Receiver::start(move |request, _| slowly(if is_taken(&request.body) { OK } else { Some("422 No") }));
    let project = copying(numbered(0..10), &format!("{}\nbatch_size = 7", receiver.sink));
    let stopped = project.run(&[FOLLOW]).exits(1).says(&["422", "sinks.out.on_refusal"]);
    assert_keeps_secret(&project, &stopped);

    project.edit("pipeline.toml", "batch_size = 7", "batch_size = 7\non_refusal = 'skip'");
    project.append("rows.jsonl", to_lines(numbered(10..600)));
    jobs::run_with_kills(&project, 600);
    let taken: Vec<_> = distinct_bodies(&receiver).into_iter().filter(is_taken).collect();
    let taken: Vec<_> = taken.iter().map(|body| body.as_array().unwrap().clone()).collect();
    assert!(taken.iter().all(|records| records.len() <= 7));
    assert_same_rows(&taken.concat(), &numbered(0..600).into_iter().filter(is_good).collect::<Vec<_>>());
}

#[test]
fn a_wrong_token_or_path_is_neither_retried_nor_skipped() {
    for (answer, hint) in [
        ("401 No", "check the credentials"),
        ("404 No", "check `url`"),
        ("302 Found\r\nlocation: /b", "redirects"),
    ] {
        let receiver = Receiver::start(move |_, _| Some(answer));
        let project = copying(numbered(0..2), &receiver.sink);
        assert_keeps_secret(
            &project,
            &project.run(&["sinks.out.on_refusal=skip"]).exits(1).says(&[hint, "***"]),
        );
        assert_eq!(receiver.requests().len(), 1);
    }
}

#[test]
fn a_record_over_the_limit_is_never_sent() {
    let receiver = Receiver::start(|_, _| OK);
    let project = copying([json!({ "text": "x".repeat(2000) }), json!({ "id": 1 })], &receiver.sink);
    project.run(&["sinks.out.max_record=1KB", KEEP_ERRORS]).succeeds();
    assert_bad(&project, &[(1, "`max_record`")]);
    assert_eq!(receiver.bodies(), [json!({ "id": 1 })]);
}

#[test]
fn the_accepted_part_of_a_refused_batch_is_not_sent_again_once_the_server_is_mended() {
    for settings in [&[][..], &[FOLLOW]] {
        let is_mended = Arc::new(AtomicBool::new(false));
        let mended = is_mended.clone();
        let taken = Arc::new(Mutex::new(Vec::new()));
        let own = taken.clone();
        let receiver = Receiver::start(move |request, _| {
            let records = request.body.as_array().unwrap();
            if !mended.load(Ordering::SeqCst) && records.iter().any(|record| record["id"] == 3) {
                return Some("422 No");
            }
            own.lock().unwrap().extend(records.clone());
            OK
        });
        let project = copying(numbered(0..4), &format!("{}\nbatch_size = 4", receiver.sink));
        project.run(settings).exits(1).says(&["422"]);
        is_mended.store(true, Ordering::SeqCst);
        project.run(&[]).succeeds();
        assert_same_rows(&taken.lock().unwrap(), &numbered(0..4));
    }
}

#[test]
fn a_conflict_is_waited_out_if_the_request_may_still_be_under_way() {
    let answers = [None, Some("409 Busy"), OK, Some("409 No")];
    let receiver = Receiver::start(move |_, number| answers[number]);
    copying(numbered(0..2), &receiver.sink).run(&[]).exits(1).says(&["409", "will never accept a record"]);
    assert_eq!(receiver.bodies().iter().map(|body| &body["id"]).collect::<Vec<_>>(), [0, 0, 0, 1]);
}
