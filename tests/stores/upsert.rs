//! The `postgres` sink with a `key`.

use wasmill_tests::relay::{Mode, Relay};
use wasmill_tests::{assert_same_rows, json, to_lines};

use crate::database::{POSTGRES, rows, sink, sql, url};
use crate::jobs::{self, FOLLOW, KEEP_ERRORS, assert_bad, copying, numbered, poll};

fn by_id(table: &str, columns: &str) -> String {
    format!("{}\nkey = 'id'", sink(table, &format!("id int PRIMARY KEY, {columns}")))
}

#[test]
fn a_changelog_leaves_the_final_answer_through_kills_and_rescales() {
    let columns = r#""user" text, window_start text, clicks int, PRIMARY KEY ("user", window_start)"#;
    let sink = format!("{}\nkey = ['user', 'window_start']", sink("upsert_killed", columns));
    let standing = jobs::run_sessions_with_kills(&sink);
    assert_same_rows(&rows("upsert_killed"), &standing);
}

#[test]
fn a_record_sets_only_its_own_columns_at_any_batch_size() {
    let records = [
        json!({ "id": 1, "a": 1, "b": 1 }),
        json!({ "id": 2, "b": 2 }),
        json!({ "id": 1.0, "a": 3 }),
        json!({ "id": "2", "a": null, "b": 4 }),
        json!({ "id": 3 }),
    ];
    let project = copying(records, &by_id("upsert_partial", "a int DEFAULT 9, b int"));
    for batch_size in ["batch_size=1", "batch_size=100"] {
        sql("TRUNCATE upsert_partial");
        project.run(&[batch_size, "--fresh"]).succeeds();
        assert_eq!(sql("SELECT * FROM upsert_partial ORDER BY id"), "1|3|1\n2||4\n3|9|\n");
    }
}

#[test]
fn what_the_server_refuses_is_a_bad_record_and_its_neighbours_are_written() {
    let mut records = numbered(0..20);
    records.extend([json!({ "ts": 1 }), json!({ "id": 50, "ts": "soon" })]);
    let project = copying(records, &by_id("upsert_bad", "ts int CHECK (ts <> 7)"));
    project.run(&[]).exits(1).says(&["line 8", "upsert_bad_ts_check", "out.errors"]);
    project.run(&[KEEP_ERRORS]).succeeds();
    assert_bad(&project, &[(8, "refuses it"), (21, "column `id` needs a value"), (22, "a whole number")]);
    assert_same_rows(&rows("upsert_bad"), &[numbered(0..7), numbered(8..20)].concat());
}

#[test]
fn the_job_holds_its_place_while_the_server_is_away_and_can_be_stopped_then() {
    let project = copying(numbered(0..1), &by_id("upsert_away", "ts int"));
    let relay = Relay::start(&url());
    let mut job = project.start(&[FOLLOW, &format!("sinks.out.url={}", relay.url)]);
    poll(&mut job, "the first row arrives", || rows("upsert_away").len() == 1);
    relay.set(Mode::Close);
    project.append("rows.jsonl", to_lines(numbered(1..2)));
    jobs::wait_for_retries(&mut job);
    relay.set(Mode::Pass);
    job.wait_until("the server is back", |job| job.stderr().contains("is back"));
    assert_eq!(rows("upsert_away").len(), 2);

    relay.set(Mode::Close);
    project.append("rows.jsonl", to_lines(numbered(2..3)));
    job.wait_until("it is away again", |job| job.stderr().matches("(attempt 1)").count() == 2);
    job.terminate().exits(1).says(&["is away, so the next run resumes"]);
    project.run(&[]).succeeds();
    assert_same_rows(&rows("upsert_away"), &numbered(0..3));
}

#[test]
fn tls_is_used_when_offered_and_verified_when_asked() {
    let encrypted = "CREATE FUNCTION is_encrypted() RETURNS bool \
                     RETURN (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())";
    sql(encrypted);
    let project = copying(numbered(0..1), &by_id("upsert_tls", "ts int, tls bool DEFAULT is_encrypted()"));
    let plain = POSTGRES.variable("POSTGRES_URL");
    let authority = POSTGRES.variable("POSTGRES_CA");
    let run = |url: &str, options: &str| project.run(&["--fresh", &format!("sinks.out.url={url}{options}")]);
    let verified = format!("?sslmode=verify-full&sslrootcert={authority}");
    for (options, expected) in [("", "t\n"), (&verified, "t\n"), ("?sslmode=disable", "f\n")] {
        run(plain, options).succeeds();
        assert_eq!(sql("DELETE FROM upsert_tls RETURNING tls"), expected);
    }
    run(plain, "?sslmode=verify-full").exits(1).says(&["authority"]);
    run(&plain.replace("127.0.0.1", "other.invalid"), &format!("{verified}&hostaddr=127.0.0.1"))
        .exits(1)
        .says(&["not valid for name"]);
}
