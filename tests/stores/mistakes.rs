//! Wrong settings end a job at its start, with the cause and without the secret.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use wasmill_tests::Project;
use wasmill_tests::relay::{Mode, Relay, address};

use crate::database::{create, sql, url};
use crate::jobs::{SECRET, assert_keeps_secret, copying, numbered};
use crate::keyspace::redis_url;
use crate::lookup::looking;

#[track_caller]
fn assert_fails(project: &Project, settings: &[&str], status: i32, parts: &[&str]) {
    let outcome = project.run(settings).exits(status).says(parts);
    assert!(!outcome.stderr.contains("keeps trying"), "{}", outcome.stderr);
    assert_keeps_secret(project, &outcome);
}

/// Each kind of node that reaches a store, with its name and its URL.
fn nodes(table: &str) -> [(Project, &'static str, String); 5] {
    let table = create(table, "id int PRIMARY KEY, ts int");
    let keyspace = format!("url = '{}'\nkey = 'k:{{id}}'\ntimeout = '2m'", redis_url());
    let sink = |keys: &str| copying(numbered(0..1), keys);
    [
        (sink(&format!("type = 'postgres'\n{table}")), "sinks.out", url()),
        (sink(&format!("type = 'postgres'\n{table}\nkey = 'id'")), "sinks.out", url()),
        (looking(numbered(0..1), &format!("{table}\nkey = 'id'")), "operators.out", url()),
        (sink(&format!("type = 'redis'\n{keyspace}")), "sinks.out", redis_url().to_owned()),
        (looking(numbered(0..1), &keyspace), "operators.out", redis_url().to_owned()),
    ]
}

#[test]
fn a_wrong_address_or_password() {
    // The near end of a connection holds a port on which nothing listens.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let holder = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let closed = holder.local_addr().unwrap().to_string();
    for (project, node, url) in nodes("mistaken_address") {
        let at = |url: &str| format!("{node}.url={url}");
        assert_fails(&project, &[&at(&url.replace(address(&url), &closed))], 1, &[&closed, "refused"]);
        assert_fails(&project, &[&format!("{node}.password={SECRET}2")], 1, &["check the user and password"]);
        assert_fails(&project, &[&at(&url.replace(&format!(":{SECRET}"), ""))], 1, &["password"]);
        let unescaped = url.replace(SECRET, &format!("a@/{SECRET}"));
        assert_fails(&project, &[&at(&unescaped)], 2, &["percent-encode"]);
        let silent = Relay::start(&url);
        silent.set(Mode::Swallow);
        assert_fails(
            &project,
            &[&at(&silent.url), &format!("{node}.timeout=200ms")],
            1,
            &["raise `timeout`"],
        );
    }
    let webhook = copying(numbered(0..1), &format!("type = 'webhook'\nurl = 'http://{closed}/{SECRET}'"));
    assert_fails(&webhook, &[], 1, &[&closed, "refused"]);
}

#[test]
fn https_to_a_server_that_does_not_speak_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sink = format!(
        "type = 'webhook'\nurl = 'https://{}/{SECRET}'\ntimeout = '2m'",
        listener.local_addr().unwrap()
    );
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
            let _ = std::io::copy(&mut client, &mut std::io::sink());
        }
    });
    assert_fails(&copying(numbered(0..1), &sink), &[], 1, &["TLS failed"]);
}

#[test]
fn a_wrong_table_column_or_privilege() {
    let [append, upsert, lookup, ..] = nodes("mistaken_table");
    sql(&format!("CREATE USER guest PASSWORD '{SECRET}'"));
    let as_guest = |node: &str| format!("{node}.url={}", url().replace("wasmill:", "guest:"));
    for (project, node, _) in [&append, &upsert, &lookup] {
        assert_fails(
            project,
            &[&format!("{node}.table=mistaken_tabel")],
            1,
            &["did you mean `mistaken_table`?"],
        );
        assert_fails(project, &[&format!("{node}.columns=['id', 'tss']")], 1, &["no column `tss`", "`ts`"]);
        assert_fails(project, &[&as_guest(node)], 1, &["permission denied"]);
    }
    assert_fails(&upsert.0, &["sinks.out.key=ts"], 1, &["primary key, or of a unique index"]);

    // The statement in the message is all that a user who may not create tables needs.
    sql("GRANT INSERT ON mistaken_table TO guest");
    let settings = [&as_guest("sinks.out"), "sinks.out.marker_table=guest_markers"];
    let message = append.0.run(&settings).exits(1).stderr;
    sql(&message[message.find("CREATE TABLE").unwrap()..]);
    sql("GRANT SELECT, INSERT, UPDATE ON guest_markers TO guest");
    append.0.run(&settings).succeeds();
    assert_eq!(sql("SELECT * FROM mistaken_table"), "0|0\n");
}

#[test]
fn mistakes_in_the_manifest_are_all_shown_with_no_server() {
    let project = Project::new(&format!(
        r#"sources.rows = {{ type = 'stdin', time.field = 'ts' }}
        operators.sums = {{ type = 'window', input = 'rows', window = {{ type = 'tumbling', size = '1s' }}, changelog = true, aggregate.n = 'count()' }}
        operators.found = {{ type = 'lookup', input = 'rows', url = 'mysql://u:{SECRET}@127.0.0.1' }}
        sinks.a = {{ type = 'postgres', input = 'sums', url = 'postgres://u:{SECRET}@127.0.0.1/d', table = 't' }}
        sinks.b = {{ type = 'postgres', input = 'rows', url = 'postgres://127.0.0.1/d?ssl=1', table = 't', key = 'k', marker_table = 'm' }}
        sinks.c = {{ type = 'redis', input = 'rows', url = 'redis://:{SECRET}@127.0.0.1', key = '{{a}}{{b}}' }}
        sinks.d = {{ type = 'redis', input = 'rows', url = '127.0.0.1', key = 'a{{' }}
        sinks.e = {{ type = 'webhook', input = 'found', url = 'http://127.0.0.1/{SECRET}', methd = 'PUT' }}
        sinks.f = {{ type = 'webhook', input = 'rows', url = 'hooks', headers = {{ X-Key = "{SECRET}\n" }} }}
        sinks.h = {{ type = 'redis', input = 'rows', key = 'a', url = "redis://u:it's a/{SECRET}@127.0.0.1" }}
        [sinks.g]
        type = 'webhook'
        input = 'rows'
        url = 'http://127.0.0.1'
        [sinks.g.headers]
        X-Key = "{SECRET}\n"
        Idempotency-Key = 'same'"#
    ));
    let outcome = project.check().exits(2).says(&[
        "`operators.found.url`: expected",
        "cannot apply the retractions in `sums`",
        "unknown option `ssl`",
        "only for a sink that appends",
        "put a separator",
        "expected redis://",
        "between each `{` and `}`",
        "did you mean `method`?",
        "expected https://",
        "`X-Key` must be text with no line break",
        "`Idempotency-Key` is set by wasmill",
    ]);
    assert_keeps_secret(&project, &outcome);
}
