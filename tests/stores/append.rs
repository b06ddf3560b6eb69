//! The `postgres` sink with no `key`.

use std::collections::BTreeSet;

use rustix::process::Signal;
use wasmill_tests::relay::{Mode, Relay};
use wasmill_tests::{Value, assert_same_rows, json, to_lines};

use crate::database::{rows, sink, sql, url};
use crate::jobs::{self, FOLLOW, KEEP_ERRORS, assert_bad, assert_keeps_secret, copying, numbered, poll};

const NUMBERS: &str = "id int, ts bigint";

#[test]
fn every_row_arrives_once_through_kills_and_rescales() {
    jobs::run_with_kills(&jobs::spreading(3000, &sink("append_killed", NUMBERS)), 3000);
    assert_same_rows(&rows("append_killed"), &numbered(0..3000));
}

#[test]
fn immediate_delivery_needs_no_checkpoint_and_loses_nothing_in_kills() {
    let sink = format!("{}\ndelivery = 'immediate'", sink("append_immediate", NUMBERS));
    let project = copying(numbered(0..3), &sink);
    let mut job = project.start(&[FOLLOW, "checkpoint.interval=1h"]);
    poll(&mut job, "the rows arrive", || rows("append_immediate").len() == 3);
    assert!(project.checkpoints().is_empty());
    job.terminate().succeeds();

    sql("TRUNCATE append_immediate");
    jobs::run_with_kills(&jobs::spreading(2000, &sink), 2000);
    assert_same_rows(&rows("(SELECT DISTINCT * FROM append_immediate)"), &numbered(0..2000));
}

#[test]
fn rows_staged_while_the_server_is_away_survive_a_kill() {
    let project = copying(numbered(0..10), &sink("append_away", NUMBERS));
    let relay = Relay::start(&url());
    let mut job = project.start(&[FOLLOW, &format!("sinks.out.url={}", relay.url)]);
    poll(&mut job, "the first rows arrive", || rows("append_away").len() == 10);
    relay.set(Mode::Close);
    project.append("rows.jsonl", to_lines(numbered(10..30)));
    jobs::wait_for_retries(&mut job);
    assert_keeps_secret(&project, &job.kill());
    assert_eq!(rows("append_away").len(), 10);

    project.run(&[]).succeeds();
    assert_same_rows(&rows("append_away"), &numbered(0..30));
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_repeated() {
    let project = copying(numbered(0..5), &sink("append_doubt", NUMBERS));
    let relay = Relay::start(&url());
    let mut job = project.start(&[FOLLOW, &format!("sinks.out.url={}", relay.url)]);
    poll(&mut job, "the first rows arrive", || rows("append_doubt").len() == 5);
    // The commit is still under way when the job asks what became of it.
    sql("CREATE FUNCTION dawdle() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(0.5); RETURN NULL; END' LANGUAGE plpgsql;
         CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON append_doubt INITIALLY DEFERRED
         FOR EACH ROW WHEN (NEW.id = 5) EXECUTE FUNCTION dawdle()");
    relay.set(Mode::LoseAnswerTo("COMMIT\0"));
    project.append("rows.jsonl", to_lines(numbered(5..10)));
    job.wait_until("it has connected again", |job| job.stderr().contains("is back"));
    assert_eq!(relay.mode(), Mode::Pass);
    job.terminate().succeeds();
    project.run(&[]).succeeds();
    assert_same_rows(&rows("append_doubt"), &numbered(0..10));
}

#[test]
fn a_copy_of_a_running_job_takes_over_from_it() {
    let project = copying(numbered(0..5), &sink("append_rival", NUMBERS));
    let mut first = project.start(&[FOLLOW]);
    poll(&mut first, "the first rows arrive", || rows("append_rival").len() == 5);
    project.wasmill(&["savepoint", "pipeline.toml", "saved"]).succeeds();
    project.write("copy.toml", std::fs::read(project.path("pipeline.toml")).unwrap());
    project.wasmill(&["run", "copy.toml", "--from", "saved", "--set", "checkpoint.dir=other"]).succeeds();
    project.append("rows.jsonl", to_lines(numbered(5..10)));
    first.wait().exits(1).says(&["has taken it over"]);
    assert_same_rows(&rows("append_rival"), &numbered(0..5));
}

#[test]
fn values_keep_their_meaning_and_missing_ones_take_defaults() {
    let columns = "n serial, big bigint, exact numeric, at timestamptz, ok bool, tags text[], doc jsonb, \
                   userId text, note text DEFAULT 'none', twice bigint GENERATED ALWAYS AS (big * 2) STORED";
    let project = copying([], &sink("append_types", columns));
    project.write(
        "rows.jsonl",
        r#"{"big":9007199254740993,"exact":0.12345678901234567890123,"at":"2030-01-31T14:00:00+02:00","ok":true}
           {"big":2.0e1,"tags":["a,b","\"",null],"doc":{"k":[1]},"userId":7,"note":null,"nite":1}
           {"big":"3","doc":"plain","note":"é\\u0000\n"}"#,
    );
    project.run(&[]).succeeds().says(&["leaves out the field `nite`", "did you mean `note`?"]);
    let found = sql(
        "SELECT n, big, exact, at, ok, tags, doc, userid, to_json(note), twice FROM append_types ORDER BY n",
    );
    let expected = [
        r#"1|9007199254740993|0.12345678901234567890123|2030-01-31 12:00:00+00|t||||"none"|18014398509481986"#,
        r#"2|20||||{"a,b","\"",NULL}|{"k": [1]}|7||40"#,
        r#"3|3|||||"plain"||"é\\u0000\n"|6"#,
    ];
    assert_eq!(found.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn names_and_values_that_look_like_sql_stay_text() {
    let text = "'); DROP TABLE t; -- $1 \\";
    sql(
        r#"CREATE SCHEMA "odd.""one"; CREATE TABLE "odd.""one"."t; --" ("a""b" text PRIMARY KEY, "select" text)"#,
    );
    let place = format!("url = '{}'\nschema = 'odd.\"one'\ntable = 't; --'\ntimeout = '2m'", url());
    let sink = format!("type = 'postgres'\n{place}\ncolumns = {{ 'a\"b' = 'id', select = 'inner.text' }}");
    let record = |inner: &str| json!({ "id": text, "inner": { "text": inner } });
    let stored = |inner: &str| [json!({ "a\"b": text, "select": inner })];
    copying([record(text)], &format!("{sink}\nmarker_table = 'm\"; --'")).run(&[]).succeeds();
    assert_eq!(rows(r#""odd.""one"."t; --""#), stored(text));
    copying([record("new")], &format!("{sink}\nkey = 'a\"b'")).run(&[]).succeeds();
    assert_eq!(rows(r#""odd.""one"."t; --""#), stored("new"));
    let found = crate::lookup::looking([record("")], &format!("{place}\nkey = {{ 'a\"b' = 'id' }}")).run(&[]);
    assert_eq!([found.succeeds().rows()[0]["out"].clone()], stored("new"));
}

#[test]
fn what_a_column_never_takes_is_a_bad_record_before_it_is_staged() {
    sql("CREATE TYPE mood AS ENUM ('glad', 'sad')");
    let columns =
        "id smallint NOT NULL, code varchar(3), price numeric(4, 2), day date, ok bool, u uuid, m mood";
    let cases: [(Value, &str); 13] = [
        (json!({ "id": "x" }), "`id` does not fit column `id`, which is smallint"),
        (json!({ "id": 32768 }), "from -32768 to 32767"),
        (json!({ "id": 1.5 }), "a whole number"),
        (json!({ "id": null }), "`id` is null"),
        (json!({ "code": "a" }), "column `id` needs a value"),
        (json!({ "id": 1, "code": "abcd" }), "at most 3 characters"),
        (json!({ "id": 1, "code": "\0" }), "U+0000"),
        (json!({ "id": 1, "price": 100 }), "a smaller number"),
        (json!({ "id": 1, "day": "2030-02-30" }), "such as"),
        (json!({ "id": 1, "ok": 2 }), "true or false"),
        (json!({ "id": 1, "u": "1234" }), "a UUID"),
        (json!({ "id": 1, "m": "mad" }), "one of glad, sad"),
        (json!([1]), "not a JSON object"),
    ];
    let good = json!({
        "id": -32768, "code": "ééé", "price": 99.99, "day": "2030-02-28", "ok": false,
        "u": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "m": "sad",
    });
    let project =
        copying(cases.iter().map(|case| case.0.clone()).chain([good.clone()]), &sink("append_bad", columns));
    project.run(&[]).exits(1).says(&["line 1", "out.errors"]);
    project.run(&[KEEP_ERRORS, "--fresh"]).succeeds();
    assert_bad(&project, &(1..).zip(cases.iter().map(|case| case.1)).collect::<Vec<_>>());
    assert_eq!(rows("append_bad"), [good]);
}

#[test]
fn a_later_refusal_stops_the_job_and_names_the_setting_that_skips_it() {
    let project =
        copying(numbered(0..40), &sink("append_refused", "id int CHECK (id NOT IN (13, 29)), ts int"));
    project.run(&[]).exits(1).says(&["append_refused_id_check", "sinks.out.on_refusal"]);
    assert_same_rows(&rows("append_refused"), &numbered(0..13));
    project.run(&["sinks.out.key=id"]).exits(2).says(&["rows staged from when it appended"]);
    project.run(&["sinks.out.on_refusal=skip"]).succeeds().says(&["skips a record"]);
    let found: Vec<_> = rows("append_refused").iter().map(|row| row["id"].as_u64().unwrap()).collect();
    assert_eq!(found.len(), 38);
    assert_eq!(BTreeSet::from_iter(found), (0..40).filter(|id| ![13, 29].contains(id)).collect());
}

#[test]
fn overwrite_holds_for_the_start_and_not_for_a_later_restart() {
    let sink = format!("{}\nmarker_table = 'own_markers'", sink("append_overwritten", NUMBERS));
    let project = copying(
        numbered(0..5),
        &format!("{sink}\n[sinks.copy]\ntype = 'file'\ninput = 'rows'\npath = 'copy'"),
    );
    let mut job = project.start(&[FOLLOW, "--overwrite"]);
    poll(&mut job, "the rows arrive", || {
        rows("append_overwritten").len() == 5 && project.rows("copy").len() == 5
    });
    project.wait_for_later_checkpoint(&mut job);
    // The server goes back to a backup, and the other sink fails for a moment.
    sql("UPDATE own_markers SET records = 2");
    std::fs::rename(project.path("copy"), project.path("aside")).unwrap();
    project.write("copy", "a file in the folder's place").append("rows.jsonl", to_lines(numbered(5..6)));
    job.wait_for_line("restarting from the last checkpoint");
    job.signal(Signal::STOP);
    std::fs::remove_file(project.path("copy")).unwrap();
    std::fs::rename(project.path("aside"), project.path("copy")).unwrap();
    job.signal(Signal::CONT);
    job.wait().exits(2).says(&["lacks 3 records"]);
}

#[test]
fn a_database_from_before_the_run_is_refused() {
    let sink = format!("{}\nmarker_table = 'lost_markers'", sink("append_restored", NUMBERS));
    let project = copying(numbered(0..5), &sink);
    let mut job = project.start(&[FOLLOW]);
    poll(&mut job, "the rows arrive", || rows("append_restored").len() == 5);
    job.terminate().succeeds();
    sql("TRUNCATE append_restored; DROP TABLE lost_markers");
    project.append("rows.jsonl", to_lines(numbered(5..8)));
    // The first refusal must not leave a marker that lets the next start pass.
    for _ in 0..2 {
        project.run(&[]).exits(2).says(&["no marker of this run", "the 5 records", "--fresh", "--overwrite"]);
    }
    assert_eq!(rows("append_restored"), numbered(0..0));
    project.run(&["--overwrite"]).succeeds();
    assert_same_rows(&rows("append_restored"), &numbered(5..8));
}

#[test]
fn a_slow_table_keeps_the_job_from_neither_checkpoints_nor_a_stop() {
    let project = copying(numbered(0..3000), &sink("append_slow", NUMBERS));
    sql("CREATE FUNCTION crawl() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(0.05); RETURN NEW; END' LANGUAGE plpgsql;
         CREATE TRIGGER crawl BEFORE INSERT ON append_slow FOR EACH ROW EXECUTE FUNCTION crawl()");
    let mut job = project.start(&[FOLLOW]);
    poll(&mut job, "some rows arrive", || !rows("append_slow").is_empty());
    project.wait_for_later_checkpoint(&mut job);
    job.terminate().succeeds().says(&["records undelivered", "the next run delivers them"]);
    assert!(rows("append_slow").len() < 900);
    sql("DROP TRIGGER crawl ON append_slow");
    project.run(&[]).succeeds();
    assert_same_rows(&rows("append_slow"), &numbered(0..3000));
}
