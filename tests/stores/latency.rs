//! Servers that are far away, or slow.

use std::time::{Duration, Instant};

use wasmill_tests::relay::{Mode, Relay};
use wasmill_tests::{json, to_lines};

use crate::database::{create, sink, sql, url};
use crate::jobs::{self, FOLLOW, copying, numbered, poll};
use crate::keyspace::{Client, redis_url};
use crate::lookup::looking;

const DELAY: Duration = Duration::from_millis(50);
/// A round trip for each record would take 150 seconds.
const RECORDS: usize = 3000;
const LIMIT: Duration = Duration::from_secs(75);

/// Writes each of 100 keys several times, a record to a batch, through a relay that delays each answer.
#[track_caller]
fn write_from_afar(sink: &str, url: &str) {
    let relay = Relay::delayed(url, DELAY);
    let project = copying((0..RECORDS).map(|ts| json!({ "id": ts % 100, "ts": ts })), sink);
    let start = Instant::now();
    project
        .run(&["batch_size=1", "checkpoint.interval=1s", &format!("sinks.out.url={}", relay.url)])
        .succeeds();
    assert!(start.elapsed() < LIMIT, "{:?}", start.elapsed());
}

#[test]
fn upserts_do_not_wait_for_each_other_and_keep_each_keys_order() {
    write_from_afar(&format!("{}\nkey = 'id'", sink("far_upsert", "id int PRIMARY KEY, ts int")), &url());
    assert_eq!(sql("SELECT count(*) FROM far_upsert WHERE ts = 2900 + id"), "100\n");
}

#[test]
fn writes_to_redis_do_not_wait_for_each_other_and_keep_each_keys_order() {
    write_from_afar("type = 'redis'\nkey = 'far:{id}'\nvalue = 'ts'", redis_url());
    let mut client = Client::new(redis_url());
    assert!((0..100).all(|id| client.get(&format!("far:{id}")) == 2900 + id));
}

#[test]
fn a_job_whose_table_is_slow_stops_in_good_order() {
    sql("CREATE FUNCTION slowly() RETURNS bool RETURN pg_sleep(0.02) IS NOT NULL");
    let sink = sink("slow_upsert", "id int PRIMARY KEY, ts int CHECK (slowly())");
    let project = copying(numbered(0..RECORDS), &format!("{sink}\nkey = 'id'"));
    let written = || sql("SELECT count(*) FROM slow_upsert").trim().parse::<usize>().unwrap();
    let mut job = project.start(&[FOLLOW, "checkpoint.interval=1h"]);
    poll(&mut job, "some rows arrive", || written() > 100);
    let before = written();
    job.terminate().succeeds();
    assert!(written() < before + 250, "{before}, then {}", written());
    sql("ALTER TABLE slow_upsert DROP CONSTRAINT slow_upsert_check");
    project.run(&[]).succeeds();
    assert_eq!(written(), RECORDS);
}

#[test]
fn a_lookup_that_is_stopped_in_an_outage_loses_no_record() {
    let table = create("away_lookup", "id int PRIMARY KEY");
    sql("INSERT INTO away_lookup VALUES (0), (1)");
    let relay = Relay::start(&url());
    let project = looking(numbered(0..1), &format!("{table}\nkey = 'id'"));
    let mut job = project.start(&[FOLLOW, &format!("operators.out.url={}", relay.url)]);
    job.wait_for_rows(1);
    relay.set(Mode::Close);
    project.append("rows.jsonl", to_lines(numbered(1..2)));
    jobs::wait_for_retries(&mut job);
    job.terminate().exits(1).says(&["is away, so the next run resumes"]);
    assert_eq!(project.run(&[]).succeeds().rows().last().unwrap()["out"], json!({ "id": 1 }));
}

#[test]
fn at_most_once_leaves_nothing_in_the_queue() {
    let sink = format!("{}\nkey = 'id'", sink("far_withheld", "id int PRIMARY KEY, ts int CHECK (ts < 500)"));
    let relay = Relay::delayed(&url(), DELAY);
    let settings = ["checkpoint.guarantee=at-most-once", &format!("sinks.out.url={}", relay.url)];
    copying(numbered(0..500), &sink).run(&settings).succeeds();
    assert_eq!(sql("SELECT count(*) FROM far_withheld"), "500\n");
    copying(numbered(500..501), &sink).run(&settings).exits(1).says(&["far_withheld_ts_check"]);
}
