//! The `webhook` sink with fields in its URL, a `body`, and deletes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use wasmill_tests::receiver::{Receiver, answer};
use wasmill_tests::{Value, assert_same_rows, json};

use crate::jobs::{self, FOLLOW, KEEP_ERRORS, SECRET, assert_bad, assert_keeps_secret, copying};

/// A server that keeps what is put at each path, and a function that gives all that it has.
pub fn resources() -> (Receiver, impl Fn() -> BTreeMap<String, Value>) {
    let stored = Arc::new(Mutex::new(BTreeMap::new()));
    let own = stored.clone();
    let server = Receiver::answering(move |request, number| {
        // Without this no request would overtake another.
        std::thread::sleep(Duration::from_millis(number as u64 % 3));
        let mut stored = own.lock().unwrap();
        let found = match request.target() {
            ("GET", path) => stored.get(path).cloned(),
            ("DELETE", path) => stored.remove(path),
            (_, path) => stored.insert(path.to_owned(), request.body.clone()).or(Some(Value::Null)),
        };
        Some(found.map_or_else(|| answer("404 No", ""), |value| answer("200 OK", value)))
    });
    (server, move || stored.lock().unwrap().clone())
}

fn sink(server: &Receiver, path: &str, keys: &str) -> String {
    format!("type = 'webhook'\nurl = '{}{path}'\ntimeout = '2m'\n{keys}", server.origin)
}

/// The method, path and body of each request.
fn sent(server: &Receiver) -> Vec<Value> {
    server
        .requests()
        .iter()
        .map(|request| json!([request.target().0, request.target().1, request.body]))
        .collect()
}

#[test]
fn a_changelog_leaves_the_rows_that_stand_through_kills() {
    for delivery in ["checkpoint", "immediate"] {
        let (server, stored) = resources();
        let keys = format!("method = 'PUT'\ndelivery = '{delivery}'");
        let standing = jobs::run_sessions_with_kills(&sink(&server, "/{user}/{window_start}", &keys));
        let slim = |row: &Value| json!([row["user"], row["window_start"], row["clicks"]]);
        let stored = Vec::from_iter(stored().values().map(slim));
        assert_same_rows(&stored, &Vec::from_iter(standing.iter().map(slim)));
    }
}

#[test]
fn a_retraction_is_deleted_or_marked_and_an_update_is_one_write() {
    let [old, new] = [1, 2].map(|n| json!({ "id": "a/b", "n": n }));
    let retraction = |n: u64| json!({ "_retract": true, "id": "a/b", "n": n });
    let put = |body: Value| json!(["PUT", "/a%2Fb", body]);
    let delete = json!(["DELETE", "/a%2Fb", null]);
    let run = |keys: &str| {
        let (server, _) = resources();
        // The first batches of a job are too small to hold a pair.
        let before = (0..100).map(|_| json!({ "id": "x", "n": 0 }));
        let changes = [old.clone(), retraction(1), new.clone(), retraction(2), retraction(2)];
        let project = copying(before.chain(changes), &sink(&server, "/{id}", keys));
        project.run(&["sources.rows.changelog=true"]).succeeds();
        Vec::from_iter(sent(&server).into_iter().filter(|request| request[1] != "/x"))
    };
    assert_eq!(run("method = 'PUT'\nbody = 'n'"), [put(json!(1)), put(json!(2)), delete.clone(), delete]);
    let mark = |n| put(json!({ "_retract": true, "m": n }));
    assert_eq!(
        run("method = 'PUT'\non_retraction = 'mark'\nbody = \"{'m': n}\""),
        [put(json!({ "m": 1 })), mark(1), put(json!({ "m": 2 })), mark(2), mark(2)]
    );
}

#[test]
fn a_body_is_json_unless_its_type_says_otherwise() {
    for (keys, method, body) in [
        ("body = 'string(id)'", "POST", json!("7")),
        ("body = 'string(id)'\nheaders.Content-Type = 'text/plain'", "POST", json!(7)),
        ("body = \"'a\\\\n' + string(id)\"\nheaders.Content-Type = 'text/plain'", "POST", json!("a\n7")),
        ("body = 'id + 1'\nbatch_size = 5", "POST", json!([8])),
        ("method = 'DELETE'", "DELETE", Value::Null),
    ] {
        let server = Receiver::start(|_, _| Some("200 OK"));
        copying([json!({ "id": 7 })], &sink(&server, "/x", keys)).run(&[]).succeeds();
        assert_eq!(sent(&server), [json!([method, "/x", body])], "{keys}");
    }
}

#[test]
fn a_record_that_cannot_make_its_url_is_bad_and_a_404_is_its_refusal() {
    let server =
        Receiver::start(|request, _| Some(if request.body["id"] == 5 { "404 No" } else { "200 OK" }));
    let records = [json!(".."), json!(""), json!(null), json!(4), json!(5)].map(|id| json!({ "id": id }));
    let project = copying(records, &sink(&server, "/cards/{id}", "method = 'PATCH'\non_refusal = 'skip'"));
    project.run(&[KEEP_ERRORS]).succeeds().says(&["skips a record", "404"]);
    assert_bad(&project, &[(1, "would change the path"), (2, "would change the path"), (3, "`id` is null")]);
    assert_same_rows(
        &sent(&server),
        &[4, 5].map(|id| json!(["PATCH", format!("/cards/{id}"), { "id": id }])),
    );
}

#[test]
fn a_staged_request_keeps_its_body_and_no_checkpoint_has_its_url() {
    let is_up = Arc::new(AtomicBool::new(false));
    let answers = is_up.clone();
    let server = Receiver::start(move |_, _| Some(if answers.load(SeqCst) { "200 OK" } else { "503 No" }));
    let project =
        copying([json!({ "id": 1 })], &sink(&server, &format!("/{SECRET}/{{id}}"), "body = 'id * 2'"));
    let mut job = project.start(&[FOLLOW]);
    jobs::wait_for_retries(&mut job);
    assert_keeps_secret(&project, &job.kill());
    is_up.store(true, SeqCst);
    project
        .run(&[&format!("sinks.out.url={}/{{other}}", server.origin)])
        .exits(1)
        .says(&["no field `other`"]);
    project.run(&["sinks.out.body=id * 3"]).succeeds();
    let requests = server.requests();
    assert!(
        requests
            .iter()
            .all(|it| it.body == 2 && (it.key(), &it.line) == (requests[0].key(), &requests[0].line))
    );
}
