//! What a receiver that honours idempotency keys acts on when the `webhook` sink is killed.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use wasmill_tests::receiver::{Receiver, Request};
use wasmill_tests::{Project, Value, assert_same_rows, json, wait_until};

use crate::jobs::{self, FOLLOW, copying, numbered};

const OK: &str = "200 OK";

/// A flag for the test and one for its receiver.
fn flag() -> [Arc<AtomicBool>; 2] {
    let flag = Arc::new(AtomicBool::new(false));
    [flag.clone(), flag]
}

fn ids(request: &Request) -> Vec<u64> {
    request.records().iter().map(|record| record["id"].as_u64().unwrap()).collect()
}

#[test]
fn a_request_that_is_still_in_progress_after_a_kill_is_waited_for() {
    for sink in ["batch_size = 4", "batch_size = 4\non_refusal = 'skip'", ""] {
        let [is_released, may_end] = flag();
        let (receiver, acted) = Receiver::honouring_keys(move |_| {
            wait_until("the test lets the request end", || may_end.load(SeqCst));
            OK
        });
        let project = copying(numbered(0..4), &format!("{}\n{sink}", receiver.sink));
        let mut job = project.start(&[FOLLOW]);
        job.wait_until("a request is under way", |_| receiver.count() == 1);
        job.kill();
        let mut job = project.start(&[FOLLOW]);
        job.wait_until("it has had some conflicts", |_| receiver.count() >= 4);
        assert!(receiver.requests().iter().all(|request| request.key() == receiver.requests()[0].key()));
        is_released.store(true, SeqCst);
        job.wait_until("all are acted on", |_| acted().len() >= 4);
        job.terminate().succeeds();
        assert_same_rows(&acted(), &numbered(0..4));
    }
}

#[test]
fn staged_records_keep_their_requests_when_the_settings_change() {
    let (receiver, acted) = Receiver::honouring_keys(|_| {
        std::thread::sleep(Duration::from_millis(30));
        OK
    });
    let project = copying(numbered(0..1000), &receiver.sink);
    let changes: [&[&str]; 4] = [
        &["sinks.out.batch_size=20"],
        &["sinks.out.batch_size=7", "sinks.out.key=id"],
        &["parallelism=2"],
        &["sinks.out.batch_size=1", "sinks.out.max_in_flight=2"],
    ];
    for settings in changes {
        let before = receiver.count();
        let mut job = project.start(&[&[FOLLOW], settings].concat());
        job.wait_until("some requests are answered", |_| receiver.count() >= before + 4);
        job.kill();
    }
    project.run(&["sinks.out.batch_size=50"]).succeeds();
    assert_same_rows(&acted(), &numbered(0..1000));
}

#[test]
fn a_kill_while_halving_doubles_nothing_although_the_server_would_now_take_the_whole() {
    // The kill comes during the request with these records, at each depth of the halving.
    for last in [vec![4, 5, 6, 7], vec![6, 7], vec![7]] {
        let [is_mended, takes_all] = flag();
        let held = last.clone();
        let (receiver, acted) = Receiver::honouring_keys(move |request| {
            if ids(request) == held {
                wait_until("the job is killed", || takes_all.load(SeqCst));
            }
            if takes_all.load(SeqCst) || !ids(request).contains(&7) { OK } else { "422 No" }
        });
        let project = copying(numbered(0..8), &format!("{}\nbatch_size = 8", receiver.sink));
        let mut job = project.start(&[FOLLOW, "checkpoint.interval=1s"]);
        job.wait_until("it halves", |_| receiver.requests().iter().any(|request| ids(request) == last));
        job.kill();
        is_mended.store(true, SeqCst);
        project.run(&[]).succeeds();
        assert_same_rows(&acted(), &numbered(0..8));
    }
}

#[test]
fn a_server_that_refuses_with_409_is_not_waited_for_without_end() {
    let (receiver, acted) =
        Receiver::honouring_keys(|request| if ids(request)[0] % 2 == 1 { "409 Exists" } else { OK });
    let project = copying(numbered(0..4), &receiver.sink);
    let settings = ["sinks.out.max_in_flight=1", "sinks.out.timeout=1s"];
    project.run(&settings).exits(1).says(&["409", "will never accept a record"]);
    // The checkpoint has that refusal. Of record 3 it cannot tell whether it was sent.
    let outcome = project.run(&[settings[0], settings[1], "sinks.out.on_refusal=skip"]).succeeds();
    let place = |words: &str| outcome.stderr.find(words).unwrap();
    assert!(place("skips a record") < place("keeps trying"), "{}", outcome.stderr);
    assert_eq!(acted(), [0, 2].map(|id| json!({ "id": id, "ts": id })));
}

/// 0.1.0 has stopped at record 5, in the second of three batches. `requests.json` has what it sends from there.
#[test]
fn what_an_earlier_release_staged_is_sent_as_it_would_have_sent_it() {
    let project = Project::copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("stores/webhook-0.1.0"));
    let [is_up, answers] = flag();
    let receiver = Receiver::start(move |_, _| answers.load(SeqCst).then_some(OK));
    project.append("pipeline.toml", &receiver.sink);
    let mut job = project.start::<&str>(&[]);
    jobs::wait_for_retries(&mut job);
    job.kill();
    is_up.store(true, SeqCst);
    project.run(&["sinks.out.batch_size=3"]).succeeds();
    let sent = receiver.requests().into_iter().map(|request| (request.key().to_owned(), request.body));
    let expected: Value =
        serde_json::from_slice(&std::fs::read(project.path("requests.json")).unwrap()).unwrap();
    assert_eq!(Value::Object(sent.collect()), expected);
}
