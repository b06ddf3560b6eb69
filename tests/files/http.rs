//! The `http` source.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU16, AtomicUsize};

use wasmill_tests::{Client, Job, Project, Response, assert_same_rows, json, wait_until};

use crate::{KEEP_ERRORS, gzip};

const LOG: &str = "checkpoints/http-in";
const PROTOBUF: &str = "format = 'protobuf'\nschema = 'syntax = \"proto3\"; message A { int32 n = 1; }'";

/// Prints what is posted to a source with these keys. It takes no checkpoint by the clock.
fn receiving(keys: &str) -> Project {
    Project::new(&format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '1h' }}\nsinks.out = {{ type = 'stdout', input = 'in' }}\n\
         [sources.in]\ntype = 'http'\nlisten = '0'\n{keys}"
    ))
}

fn start(project: &Project, args: &[&str]) -> (Job, Client) {
    let mut job = project.start(args);
    let client = Client::of_source(&mut job);
    (job, client)
}

#[track_caller]
fn post(client: Client, headers: &[&str], body: &str) -> Response {
    client.send("POST", "/", headers, body)
}

#[track_caller]
fn assert_refused(response: Response, status: u16, cause: &str) {
    assert!(response.status == status && response.body.contains(cause), "{response:?}");
}

/// Posts a file with curl, and returns the answer's body and status.
fn curl(project: &Project, client: Client, body: &[u8], args: &[&str]) -> String {
    project.write("body", body);
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--write-out", " %{http_code}", "--data-binary", "@body"]);
    curl.args(args).arg(format!("http://127.0.0.1:{}/any/path", client.0)).current_dir(project.path(""));
    Job::spawn(curl).wait().succeeds().stdout
}

#[test]
fn each_acknowledged_request_counts_once_through_kills() {
    const SENDERS: usize = 4;
    const REQUESTS: usize = 60;
    const KILLS: usize = 6;
    let project = receiving("");
    project.edit("pipeline.toml", "'stdout'", "'file', path = 'out'");
    let (port, answered) = (AtomicU16::new(0), AtomicUsize::new(0));
    // A killed job's port may be anyone's, so no request goes out between a kill and the next start.
    let running = std::sync::RwLock::new(());
    let rows = |sender: usize, request: usize| [0, 1].map(|part| json!({"n": [sender, request, part]}));
    let send = |sender, request| {
        let key = format!("Idempotency-Key: {sender}-{request}");
        let body = json!(rows(sender, request)).to_string();
        let mut response = None;
        wait_until("a request is answered", || {
            let connection = running.read().map(|_running| Client(port.load(SeqCst)).connect()).unwrap();
            response = connection.and_then(|it| Client(0).exchange(&it, "POST", "/", &[&key], &body)).ok();
            response.is_some()
        });
        assert_eq!(response.as_ref().unwrap().json(), json!({"records": 2, "bad": 0}));
        response.unwrap()
    };
    let restart = |job: Option<Job>, round: usize| {
        let _stopped = running.write().unwrap();
        job.map(Job::kill);
        let (job, client) =
            start(&project, &[["checkpoint.interval=1h", "checkpoint.interval=20ms"][round % 2]]);
        port.store(client.0, SeqCst);
        job
    };
    let mut job = restart(None, 0);
    let job = std::thread::scope(|scope| {
        for sender in 0..SENDERS {
            let (send, answered) = (&send, &answered);
            scope.spawn(move || {
                (0..REQUESTS).for_each(|request| drop((send(sender, request), answered.fetch_add(1, SeqCst))))
            });
        }
        for kill in 1..=KILLS {
            job.wait_until("more is answered", |_| {
                answered.load(SeqCst) >= kill * SENDERS * REQUESTS / (KILLS + 1)
            });
            job = restart(Some(job), kill);
        }
        job
    });

    let mut job = restart(Some(job), 1);
    job.wait_until("only the start and the fence are left", |_| project.files(LOG, "").len() <= 2);
    let job = restart(Some(job), 0);
    assert!(send(0, 0).headers.contains("idempotent-replayed: true"));
    let client = Client(port.load(SeqCst));
    assert_refused(post(client, &["Idempotency-Key: \"0-0\""], "{}"), 422, "another body");
    job.terminate().succeeds();
    let expected =
        (0..SENDERS).flat_map(|sender| (0..REQUESTS).flat_map(move |request| rows(sender, request)));
    assert_same_rows(&project.rows("out"), &Vec::from_iter(expected));
}

#[test]
fn a_body_is_in_any_format() {
    for (keys, body, expected) in [
        ("", b"{\"n\":1}\r\n{\"n\":2}".to_vec(), json!([{"n": 1}, {"n": 2}])),
        ("", gzip("{\n  \"n\": 1\n}\n"), json!([{"n": 1}])),
        (
            "format = 'csv'\ncolumns.n = 'integer'",
            b"zip;n\n01067;1".to_vec(),
            json!([{"zip": "01067", "n": 1}]),
        ),
        ("format = 'lines'", b"x".to_vec(), json!([{"line": "x"}])),
        (PROTOBUF, b"\x08\x07".to_vec(), json!([{"n": 7}])),
        (
            "format = 'debezium-json'",
            br#"{"op": "u", "before": {"n": 1}, "after": {"n": 2}}"#.to_vec(),
            json!([{"n": 1, "_retract": true}, {"n": 2}]),
        ),
        ("pattern = 'logfmt'", b"level=info".to_vec(), json!([{"level": "info"}])),
    ] {
        let project = receiving(keys);
        let (mut job, client) = start(&project, &[]);
        let count = expected.as_array().unwrap().len();
        let answer = curl(&project, client, &body, &["--header", "Transfer-Encoding: chunked"]);
        assert_eq!(answer, format!(r#"{{"records":{count},"bad":0}} 200"#));
        job.wait_for_rows(count);
        assert_eq!(json!(job.rows()), expected);
    }
}

#[test]
fn the_headers_say_how_protobuf_is_framed() {
    let project = receiving(PROTOBUF);
    let (mut job, client) = start(&project, &[]);
    let delimited = ["Content-Type: application/x-protobuf; delimited=true"];
    assert_eq!(post(client, &delimited, "").json()["records"], 0);
    assert_eq!(post(client, &delimited, "\x02\x08\x01\x02\x08\x02").json()["records"], 2);
    assert_refused(post(client, &[], "\x02\x08\x01"), 400, "line 1");
    curl(&project, client, &gzip("\x08\x03"), &["--header", "Content-Encoding: gzip"]);
    job.wait_for_rows(3);
    assert_eq!(job.rows(), [1, 2, 3].map(|n| json!({ "n": n })));
}

#[test]
fn a_bad_record_spoils_its_request_unless_a_node_keeps_it() {
    let project = receiving("time = { field = 'at', unit = 's' }");
    let (job, client) = start(&project, &[]);
    let mixed = "{\"at\":1}\n{\"at\":oops}\n{\"at\":2}";
    assert_refused(post(client, &["Idempotency-Key: k"], mixed), 400, "line 2 of the request");
    assert_refused(
        post(client, &[], "{\"at\":1}\n\n{\"time\":1}"),
        400,
        "line 3 of the request: the field `at`",
    );
    assert_refused(post(client, &[], &"[".repeat(100_000)), 400, "line 1");
    assert!(curl(&project, client, &gzip("{\"at\":1}\n")[..20], &[]).ends_with(" 400"));
    assert_eq!(job.terminate().succeeds().stdout, "");

    let (mut job, client) = start(&project, &[KEEP_ERRORS]);
    assert_eq!(post(client, &["Idempotency-Key: k"], mixed).json(), json!({"records": 2, "bad": 1}));
    job.wait_for_rows(2);
    job.terminate().succeeds();
    let [error] = &project.rows("errors")[..] else { panic!("there is not one bad record") };
    assert_eq!(error["raw"], "{\"at\":oops}");
    assert!(error["error"].as_str().unwrap().starts_with("line 2 of the request"), "{error}");
}

#[test]
fn a_request_needs_the_token_and_must_keep_to_the_limits() {
    let project = receiving("token = 'open-sesame'\nmax_body = '10KB'\nmax_connections = 8");
    let (job, client) = start(&project, &[]);
    let token = "Authorization: Bearer open-sesame";
    assert_refused(post(client, &[], "{}"), 401, "`sources.in.token`");
    assert_refused(post(client, &["Authorization: Bearer open-barley"], "{}"), 401, "`sources.in.token`");
    assert_refused(post(client, &[token, "Origin: http://other.example"], "{}"), 403, "other sites");
    assert_refused(post(client, &[token, "Host: other.example"], "{}"), 403, "`sources.in.hosts`");
    assert_refused(client.send("PUT", "/", &[token], "{}"), 405, "POST");
    assert_refused(post(client, &[token, "Content-Encoding: br"], "{}"), 415, "gzip");
    assert_refused(post(client, &[token, "Idempotency-Key: \"\""], "{}"), 400, "empty");
    let large = "{}\n".repeat(300_000);
    assert_refused(post(client, &[token], &large), 413, "`max_body`");
    for (body, header) in
        [(gzip(&large), "Content-Encoding: gzip"), (large.into(), "Transfer-Encoding: chunked")]
    {
        assert!(curl(&project, client, &body, &["--header", token, "--header", header]).ends_with(" 413"));
    }
    let _idle = Vec::from_iter((0..30).map(|_| client.connect().unwrap()));
    assert_eq!(post(client, &[token], "{\"n\":1}").status, 200);
    job.kill();

    let (mut job, client) = start(&project, &["sources.in.max_rate=2", "sources.in.timeout=2s"]);
    job.wait_for_rows(1);
    let mut slow = client.connect().unwrap();
    write!(slow, "POST / HTTP/1.1\r\nHost: localhost\r\n{token}\r\nContent-Length: 9\r\n\r\n{{}}\n").unwrap();
    let mut status = [0; 12];
    slow.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 408");
    wait_until("the rate is exceeded", || post(client, &[token], "").headers.starts_with("http/1.1 429"));
    assert_eq!(job.terminate().succeeds().rows(), [json!({"n": 1})]);
}

#[test]
fn a_full_log_refuses_requests_and_a_drain_reads_all_that_was_acknowledged() {
    let project = receiving("max_buffered = '64KiB'");
    let body = format!("{}\n", json!({"pad": "x".repeat(1000)})).repeat(10);
    // With no checkpoint by the clock, only those that the source asks for make room.
    let (job, client) = start(&project, &[]);
    (0..20).for_each(|_| wait_until("there is room", || post(client, &[], &body).status == 200));
    let mut rows = job.terminate().succeeds().rows().len();

    let (job, client) = start(&project, &["sources.in.rate=0.01"]);
    let answers = Vec::from_iter((0..8).map(|_| post(client, &[], &body)));
    let full = answers.last().unwrap();
    assert!(full.status == 503 && full.headers.contains("retry-after: 1"), "{full:?}");
    let stored: u64 = project.files(LOG, "").iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(stored <= 64 << 10, "{stored}");
    job.kill();

    let (job, _) = start(&project, &["sources.in.rate=100"]);
    project.wasmill(&["stop", "pipeline.toml", "--drain"]).succeeds();
    rows += job.wait().succeeds().rows().len();
    assert_eq!(rows, 10 * (20 + answers.iter().filter(|answer| answer.status == 200).count()));
}

#[test]
fn a_log_that_lacks_acknowledged_records_is_refused() {
    let project = receiving("");
    let (mut job, client) = start(&project, &[]);
    post(client, &[], "{\"n\":1}").json();
    job.wait_for_rows(1);
    project.wasmill(&["savepoint", "pipeline.toml", "saved"]).succeeds();
    job.terminate().succeeds();
    let (mut job, client) = start(&project, &[]);
    post(client, &[], "{\"n\":2}").json();
    job.wait_for_rows(1);
    job.kill();
    project
        .run(&["--from", "saved", "checkpoint.dir=other"])
        .exits(2)
        .says(&["is not the log", "--drop-state in"]);

    let newest = project.files(LOG, "entry-").pop().unwrap();
    let whole = std::fs::read(&newest).unwrap();
    std::fs::write(&newest, &whole[1..]).unwrap();
    project.run(&[]).exits(1).says(&["is damaged", "acknowledged"]);
    std::fs::write(&newest, whole).unwrap();
    let (mut job, _) = start(&project, &[]);
    job.wait_for_rows(1);
    assert_eq!(job.terminate().succeeds().rows(), [json!({"n": 2})]);
    project.run(&["--from", "saved"]).exits(2).says(&["the job went on after this checkpoint"]);
}

#[test]
fn check_refuses_what_is_not_durable_or_not_guarded() {
    let check = |old, new| {
        let project = receiving("");
        project.edit("pipeline.toml", old, new);
        project.check().exits(2)
    };
    check("dir = 'checkpoints',", "").says(&["source `in`", "`checkpoint.dir`; set that"]);
    check("'checkpoints'", "'hdfs://127.0.0.1:1/job'").says(&["must be a folder or an s3:// URL"]);
    check("'0'", "'0.0.0.0:8080'").says(&["needs `sources.in.token`"]);
    check("listen = '0'", "").says(&["needs `listen`"]);
    check("'0'", "'0'\nmax_body = '1GB'").says(&["half of `max_buffered`"]);
}

#[test]
fn a_table_of_sql_listens() {
    let project = Project::new("");
    let script = "SET 'execution.checkpointing.dir' = 'checkpoints';
        CREATE TABLE clicks (page STRING, seen TIMESTAMP(3), WATERMARK FOR seen AS seen) WITH (
          'connector' = 'http', 'listen' = '0', 'token' = 'open-sesame', 'max-body' = '1kb', 'format' = 'csv');
        SELECT page, COUNT(*) AS n FROM TUMBLE(TABLE clicks, DESCRIPTOR(seen), INTERVAL '1' MINUTE)
        GROUP BY page, window_start, window_end";
    let (job, client) = start(project.write("job.sql", script), &[]);
    let headers = ["Authorization: Bearer open-sesame", "Idempotency-Key: first"];
    let first = "/cart,2024-05-06 09:00:01\n/cart,2024-05-06 09:00:02";
    assert_eq!(post(client, &[], first).status, 401);
    assert_refused(post(client, &headers, &first.repeat(100)), 413, "1,024 bytes");
    assert_refused(post(client, &headers, "/cart,soon"), 400, "line 1");
    assert_eq!(post(client, &headers, first).status, 200);
    job.kill();
    let (mut job, client) = start(&project, &[]);
    assert_eq!(post(client, &headers, first).status, 200);
    assert_eq!(post(client, &headers[..1], "/,2024-05-06 09:05:00").status, 200);
    job.wait_for_rows(1);
    assert_eq!(job.rows(), [json!({"page": "/cart", "n": 2})]);
    let forgetful = script.split_once(';').unwrap().1;
    project.write("job.sql", forgetful).wasmill(&["check", "job.sql"]).exits(2).says(&["`checkpoint.dir`"]);
}
