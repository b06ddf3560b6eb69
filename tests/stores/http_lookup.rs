//! The `lookup` operator, against an HTTP service.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use wasmill_tests::receiver::{Receiver, Request, answer, echo};
use wasmill_tests::{Project, Value, assert_same_rows, json, to_lines, wait_until};

use crate::jobs::{self, FOLLOW, KEEP_ERRORS, SECRET, assert_bad, assert_keeps_secret, numbered};
use crate::lookup::{found, ids, looking};

/// The keys of a lookup at `path` of the service.
fn at(service: &Receiver, path: &str) -> String {
    format!(
        "url = '{}{path}'\nheaders = {{ Authorization = 'Bearer {SECRET}' }}\ntimeout = '2m'",
        service.origin
    )
}

fn last_segment(request: &Request) -> &str {
    request.target().1.rsplit('/').next().unwrap()
}

/// Answers with the number that ends the path.
fn own_id(request: &Request) -> Option<String> {
    Some(answer("200 OK", last_segment(request)))
}

fn targets(service: &Receiver) -> Vec<String> {
    let mut lines = Vec::from_iter(service.requests().iter().map(|it| it.line.replace(" HTTP/1.1", "")));
    lines.sort();
    lines
}

/// Has the job write its results to the folder `found`.
fn to_files(project: Project) -> Project {
    project.edit("pipeline.toml", "type = 'stdout'", "type = 'file', path = 'found'");
    project
}

#[test]
fn each_distinct_key_is_asked_once_with_many_in_flight_and_records_keep_their_order() {
    let [now, most] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let noted = most.clone();
    let service = Receiver::answering(move |request, _| {
        let id: u64 = last_segment(request).parse().unwrap();
        noted.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(10 + id * 7 % 30));
        now.fetch_sub(1, SeqCst);
        Some(if id % 3 == 1 {
            answer("404 No", "")
        } else {
            answer("200 OK", format!("{{\n \"n\": {id}\n}}\n"))
        })
    });
    let wanted = Vec::from_iter((0..3000).map(|number| number * 7 % 600));
    let project = looking(ids(wanted.clone()), &format!("{}\ncache.ttl = '1h'", at(&service, "/cards/{id}")));
    let rows = project.run(&["operators.out.max_in_flight=40"]).succeeds().says(&["misses=1000"]).rows();
    let row = |&id: &usize| json!({ "id": id, "out": (id % 3 != 1).then(|| json!({ "n": id })) });
    assert_eq!(rows, Vec::from_iter(wanted.iter().map(row)));
    assert_eq!(service.count(), 600);
    assert!((8..=40).contains(&most.load(SeqCst)), "{most:?}");
    let request = &service.requests()[0];
    assert_eq!(request.headers["authorization"], format!("Bearer {SECRET}"));
    assert_eq!(
        (&*request.headers["accept"], request.headers.get("content-type")),
        ("application/json", None)
    );
}

#[test]
fn a_value_changes_neither_the_path_nor_the_query() {
    let service = Receiver::answering(|_, _| Some(answer("200 OK", 1)));
    let values =
        [json!("../a?b#c"), json!("é &=%2e"), json!(1.0), json!(".."), json!("."), json!(""), json!(null)];
    let records =
        values.into_iter().chain([json!([1]), json!("x".repeat(40_000))]).map(|id| json!({ "id": id }));
    let project = looking(records.chain([json!({})]), &at(&service, "/cards/{id}/x?q={id}&r=1"));
    let rows = project.run(&[KEEP_ERRORS]).succeeds().rows();
    assert_eq!(found(&rows), [json!(1), json!(1), json!(1), Value::Null]);
    let line = |value| format!("GET /cards/{value}/x?q={value}&r=1");
    assert_eq!(targets(&service), ["%C3%A9%20%26%3D%252e", "..%2Fa%3Fb%23c", "1"].map(line));
    let path = "would change the path";
    assert_bad(
        &project,
        &[(4, path), (5, path), (6, path), (8, "array"), (9, "32 KiB"), (10, "no field `id`")],
    );
}

#[test]
fn a_request_is_made_of_an_expression_of_parameters_or_of_the_record() {
    let record = json!({ "id": 7, "shop": { "name": "a b" } });
    let key = "key = { card = 'id', shop = 'shop.name' }";
    for (path, keys, line, body) in [
        ("/score", "body = \"{'n': id * 2}\"", "POST /score", json!({ "n": 14 })),
        ("/score", "method = 'PUT'", "PUT /score", record.clone()),
        ("/cards?v=1", key, "GET /cards?v=1&card=7&shop=a%20b", Value::Null),
        ("/cards/{card}", &format!("{key}\nmethod = 'POST'"), "POST /cards/7", json!({ "shop": "a b" })),
    ] {
        let service = Receiver::answering(|_, _| Some(answer("200 OK", true)));
        let project = looking([record.clone(), record.clone()], &format!("{}\n{keys}", at(&service, path)));
        assert_eq!(found(&project.run(&["operators.out.cache.ttl=1h"]).succeeds().rows()), [true, true]);
        assert_eq!((targets(&service), service.bodies()), (vec![line.to_owned()], vec![body]));
    }
}

#[test]
fn an_answer_is_a_value_a_miss_or_a_bad_record() {
    let service = Receiver::answering(|request, _| {
        Some(match last_segment(request) {
            "1" => answer("200 OK", "\u{feff}[1]"),
            "2" => "HTTP/1.1 204 No Content\r\n\r\n".to_owned(),
            "3" => answer("410 Gone", "<html>"),
            "4" => echo(request, "200 OK"),
            "5" => echo(request, "422 No"),
            // Neither of these ever ends.
            "6" => "HTTP/1.1 200 OK\r\ncontent-length: 9000000000\r\n\r\n".to_owned(),
            "7" => format!("HTTP/1.1 200 OK\r\n\r\n{}", "1".repeat(1_100_000)),
            _ => answer("200 OK", "[".repeat(100_000)),
        })
    });
    let project = looking(ids(1..9), &at(&service, &format!("/{SECRET}/{{id}}")));
    let outcome = project.run(&[KEEP_ERRORS]).succeeds();
    assert_eq!(found(&outcome.rows()), [json!([1]), Value::Null, Value::Null]);
    assert_bad(
        &project,
        &[(4, "not JSON"), (5, "422"), (6, "`max_answer`"), (7, "`max_answer`"), (8, "not JSON")],
    );
    assert!(project.rows("errors").iter().all(|row| !row.to_string().contains(SECRET)));
    assert_keeps_secret(&project, &outcome);

    let project = looking(ids([1]), &format!("{}\nformat = 'text'", at(&service, "/{id}")));
    assert_eq!(found(&project.run(&[]).succeeds().rows()), ["[1]"]);
}

#[test]
fn a_redirect_is_followed_only_within_the_service() {
    let other = Receiver::answering(|request, _| own_id(request));
    let elsewhere = other.origin.clone();
    let service = Receiver::answering(move |request, _| {
        let head = match request.target().1 {
            "/1" => "301 Moved\r\nlocation: /new/1",
            "/2" => &format!("307 Moved\r\nlocation: {elsewhere}/2"),
            "/3" => "302 Found\r\nlocation: /3",
            "/4" => "401 No",
            _ => return own_id(request),
        };
        Some(echo(request, head))
    });
    let project = |id| looking(ids([id]), &at(&service, "/{id}"));
    assert_eq!(found(&project(1).run(&[]).succeeds().rows()), [1]);
    project(1).run(&["operators.out.method=POST"]).exits(1).says(&["301", "redirects"]);
    for (id, hint) in [(2, "redirects"), (3, "redirects"), (4, "check the credentials")] {
        let project = project(id);
        assert_keeps_secret(&project, &project.run(&[KEEP_ERRORS]).exits(1).says(&[hint, "***"]));
    }
    assert_eq!(other.count(), 0);
}

#[test]
fn failures_are_tried_again_when_the_service_says_and_kills_lose_no_record() {
    let service = Receiver::answering(|request, number| match number {
        0 => Some(answer("429 Slow Down\r\nretry-after: 1", "")),
        1 => {
            Some("HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n?\r\n".to_owned())
        }
        _ if number % 97 == 2 => None,
        _ if number % 41 == 3 => Some(answer("500 Oops", "")),
        _ => own_id(request),
    });
    let lookup = at(&service, "/{id}");
    assert_eq!(found(&looking(ids([5]), &lookup).run(&[]).succeeds().says(&["429"]).rows()), [5]);
    let requests = service.requests();
    assert!(requests.len() == 5 && requests[1].time - requests[0].time >= Duration::from_secs(1));

    let project = to_files(looking(numbered(0..1000), &lookup));
    jobs::run_with_kills(&project, 1000);
    let expected = Vec::from_iter((0..1000).map(|id| json!({ "id": id, "ts": id, "out": id })));
    assert_eq!(project.rows("found"), expected);
}

#[test]
fn a_service_that_hangs_keeps_the_job_from_neither_checkpoints_nor_a_stop() {
    let is_up = Arc::new(AtomicBool::new(false));
    let answers = is_up.clone();
    let service = Receiver::answering(move |request, _| {
        wait_until("the service is up", || last_segment(request) != "1" || answers.load(SeqCst));
        own_id(request)
    });
    let project = to_files(looking(ids(0..2), &at(&service, "/{id}")));
    let mut job = project.start(&[FOLLOW]);
    job.wait_until("the record before is committed", |_| {
        service.count() == 2 && project.rows("found").len() == 1
    });
    // More than a channel holds.
    let later = (0..10_000).map(|number| 2 + number % 50);
    project.append("rows.jsonl", to_lines(ids(later.clone())));
    project.wait_for_later_checkpoint(&mut job);
    job.kill();

    let mut job = project.start(&[FOLLOW, "parallelism=3"]);
    project.wait_for_later_checkpoint(&mut job);
    assert_keeps_secret(&project, &job.terminate().succeeds());
    is_up.store(true, SeqCst);
    project.run(&[]).succeeds();
    assert_eq!(found(&project.rows("found")), Vec::from_iter((0..2).chain(later)));
}

#[test]
fn windows_after_a_lookup_get_every_record_of_several_splits() {
    let service = Receiver::answering(|request, _| own_id(request));
    let time = "time={ field = 'ts', unit = 'ms', max_delay = '0s' }";
    for node in ["sources.rows", "operators.out"] {
        let project = looking([], &at(&service, "/{id}"));
        project.edit("pipeline.toml", "input = 'out'", "input = 'sums'");
        project.append(
            "pipeline.toml",
            "\n[operators.sums]\ntype = 'window'\ninput = 'out'\nwindow = { type = 'tumbling', size = '1s' }
             aggregate.total = 'sum(out)'",
        );
        for split in 1..4 {
            project.write(
                &format!("{split}.jsonl"),
                to_lines((0..2000).map(|ts| json!({ "id": split, "ts": ts }))),
            );
        }
        let time = format!("{node}.{time}");
        let outcome =
            project.run(&["sources.rows.path=*.jsonl", "sources.rows.order=any", "parallelism=2", &time]);
        let totals = Vec::from_iter(outcome.succeeds().rows().iter().map(|row| row["total"].clone()));
        assert_same_rows(&totals, &[json!(6000), json!(6000)]);
    }
}

#[test]
fn mistakes_in_a_url_or_a_body_are_shown_with_no_server() {
    let project = Project::new(&format!(
        r#"sources.rows = {{ type = 'stdin' }}
        operators.a = {{ type = 'lookup', input = 'rows', url = 'http://{{host}}/{SECRET}' }}
        operators.b = {{ type = 'lookup', input = 'a', url = 'http://127.0.0.1/{SECRET}/{{x}}', key = 'y' }}
        operators.c = {{ type = 'lookup', input = 'b', url = 'http://127.0.0.1/%{{x}}', body = '1 +' }}
        sinks.d = {{ type = 'webhook', input = 'c', url = 'http://127.0.0.1/{{x}}', batch_size = 2 }}
        sinks.e = {{ type = 'webhook', input = 'c', url = 'http://127.0.0.1/', on_retraction = 'delete' }}"#
    ));
    let outcome = project.check().exits(2).says(&[
        "a field may only be in the path or the query",
        "`x` is no part of the lookup's key",
        "write `%25`",
        "`operators.c.body`",
        "a batch has one URL",
        "says what to delete",
    ]);
    assert_keeps_secret(&project, &outcome);
}
