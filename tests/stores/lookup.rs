//! The `lookup` operator.

use std::time::Duration;

use wasmill_tests::relay::{Mode, Relay};
use wasmill_tests::{Job, Project, Value, assert_same_rows, json, to_lines};

use crate::database::{create, sql};
use crate::jobs::{self, FOLLOW, KEEP_ERRORS, assert_bad, numbered};
use crate::keyspace::{Client, ignite_url, redis_url};

/// A job that prints what the lookup `out`, which has the keys in `lookup`, makes of these records.
pub fn looking(records: impl IntoIterator<Item = Value>, lookup: &str) -> Project {
    let printing = "sinks.print = { type = 'stdout', input = 'out' }";
    jobs::project(records, &format!("{printing}\n[operators.out]\ntype = 'lookup'\ninput = 'rows'\n{lookup}"))
}

fn in_keyspace(url: &str, prefix: &str) -> String {
    format!("url = '{url}'\nkey = '{prefix}:{{id}}'\ntimeout = '2m'")
}

pub fn ids(ids: impl IntoIterator<Item = usize>) -> Vec<Value> {
    ids.into_iter().map(|id| json!({ "id": id })).collect()
}

pub fn found(rows: &[Value]) -> Vec<Value> {
    rows.iter().map(|row| row["out"].clone()).collect()
}

/// Adds a record, and returns what the running job finds for it.
#[track_caller]
fn ask(project: &Project, job: &mut Job, id: usize) -> Value {
    let before = job.rows().len();
    project.append("rows.jsonl", to_lines(ids([id])));
    job.wait_for_rows(before + 1);
    job.rows()[before]["out"].clone()
}

#[test]
fn each_record_gets_its_own_value_in_order_from_every_store() {
    let stored = |id: usize| (id % 3 != 1).then(|| json!({ "name": format!("é{id}") }));
    let table = create("lookup_all", "id int PRIMARY KEY, name text");
    sql("INSERT INTO lookup_all SELECT id, 'é' || id FROM generate_series(0, 59) id WHERE id % 3 <> 1");
    let mut lookups = vec![format!("{table}\nkey = 'id'\ncolumns = ['name']")];
    for url in [redis_url(), ignite_url()] {
        let mut client = Client::new(url);
        for (id, value) in (0..60).filter_map(|id| Some((id, stored(id)?))) {
            client.run(&["SET", &format!("all:{id}"), &value.to_string()]);
        }
        lookups.push(in_keyspace(url, "all"));
    }
    let wanted: Vec<_> = (0..300).map(|number| number * 7 % 60).collect();
    let expected: Vec<_> = wanted.iter().map(|&id| json!({ "id": id, "out": stored(id) })).collect();
    for lookup in lookups {
        let project = looking(ids(wanted.clone()), &format!("{lookup}\ncache.ttl = '1h'"));
        for batch_size in ["batch_size=1024", "batch_size=7"] {
            let outcome = project.run(&["--fresh", batch_size]).succeeds();
            assert_eq!(outcome.says(&["keys_fetched=60 misses=100"]).rows(), expected);
        }
    }
}

#[test]
fn a_batch_is_one_query() {
    // The view gives the time of the statement that reads it.
    let table = create("lookup_batch", "id int PRIMARY KEY").replace("lookup_batch", "lookup_timed");
    sql("INSERT INTO lookup_batch SELECT generate_series(0, 4999);
         CREATE VIEW lookup_timed AS SELECT id, statement_timestamp() AS asked FROM lookup_batch");
    let project = looking(ids(0..5000), &format!("{table}\nkey = 'id'\ncolumns = 'asked'"));
    let mut times = found(&project.run(&[]).succeeds().rows());
    assert_eq!(times.len(), 5000);
    // A job's first batches are small.
    times.drain(..4000);
    times.dedup();
    assert!(times.len() < 20 && times[0]["asked"].is_string(), "{times:?}");
}

#[test]
fn a_miss_gives_null_or_is_dropped_or_is_a_bad_record() {
    Client::new(redis_url()).run(&["SET", "miss:1", "plain text"]);
    let records = [json!({ "id": 1, "a": { "b": 0 } }), json!({ "id": 2 }), json!({ "id": null })];
    let project = looking(records, &format!("{}\ninto = 'a.b'", in_keyspace(redis_url(), "miss")));
    let run = |on_miss: &str| {
        let on_miss = format!("operators.out.on_miss={on_miss}");
        project.run(&["--fresh", "--overwrite", KEEP_ERRORS, &on_miss]).succeeds().rows()
    };
    let row = |id: Value, value: Value| json!({ "id": id, "a": { "b": value } });
    let all = [row(json!(1), json!("plain text")), row(json!(2), Value::Null), row(Value::Null, Value::Null)];
    assert_eq!(run("null"), all);
    assert_eq!(run("drop"), all[..1]);
    assert_bad(&project, &[]);
    assert_eq!(run("error"), all[..1]);
    assert_bad(&project, &[(2, "nothing under the key miss:2"), (3, "a null key")]);
}

#[test]
fn the_cache_holds_a_value_until_it_expires_or_needs_the_room() {
    let mut client = Client::new(redis_url());
    let project = looking([], &in_keyspace(redis_url(), "cached"));
    let mut job =
        project.start(&[FOLLOW, "operators.out.cache={ ttl = '1h', size = '3KB', misses = false }"]);
    assert_eq!(ask(&project, &mut job, 1), Value::Null);
    client.run(&["MSET", "cached:1", "10", "cached:2", &"x".repeat(2750)]);
    assert_eq!(ask(&project, &mut job, 1), 10);
    client.run(&["SET", "cached:1", "20"]);
    assert_eq!(ask(&project, &mut job, 1), 10);
    assert!(ask(&project, &mut job, 2).is_string());
    assert_eq!(ask(&project, &mut job, 1), 20);
    job.terminate().succeeds();

    let mut job = project.start(&[FOLLOW, "operators.out.cache.ttl=50ms"]);
    assert_eq!(ask(&project, &mut job, 1), 20);
    client.run(&["SET", "cached:1", "30"]);
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!(ask(&project, &mut job, 1), 30);
}

#[test]
fn a_hash_is_an_object_and_a_key_of_the_other_type_is_no_miss() {
    let mut client = Client::new(redis_url());
    client.run(&["HSET", "typed:1", "zip", "02134", "name", "\"Ann\""]);
    client.run(&["SET", "typed:2", "{}"]);
    let project = looking(ids(1..4), &format!("{}\nformat = 'hash'", in_keyspace(redis_url(), "typed")));
    let rows = project.run(&[KEEP_ERRORS]).succeeds().rows();
    assert_eq!(found(&rows), [json!({ "name": "\"Ann\"", "zip": "02134" }), Value::Null]);
    assert_bad(&project, &[(2, "WRONGTYPE")]);
    project.run(&["--fresh", "operators.out.format=json"]).exits(1).says(&["line 1", "check `format`"]);
}

#[test]
fn a_key_of_the_wrong_type_or_with_several_rows_is_a_bad_record() {
    let table = create("lookup_bad", "shop varchar(2), item int, found numeric");
    sql("INSERT INTO lookup_bad VALUES ('ab', 1, 1.10), ('ab', 2, 2), ('ab', 2, 3)");
    let record = |shop: &str, item: Value| json!({ "shop": shop, "line": { "item": item } });
    let records = [
        record("ab", json!("x")),
        record("ab", json!(1.0)),
        record("ab", json!(2)),
        record("abc", json!(1)),
        json!({}),
    ];
    let project = looking(records, &format!("{table}\nkey = {{ shop = 'shop', item = 'line.item' }}"));
    let outcome = project.run(&[KEEP_ERRORS]).succeeds();
    assert_eq!(found(&outcome.rows()), [json!({ "shop": "ab", "item": 1, "found": 1.1 }), Value::Null]);
    assert_bad(
        &project,
        &[(1, "invalid input syntax for type integer"), (3, "has 2 rows"), (5, "no field `shop`")],
    );
}

#[test]
fn an_outage_is_no_miss_and_kills_lose_no_record() {
    let relay = Relay::start(redis_url());
    let mut client = Client::new(redis_url());
    for id in (0..1000).map(|id| id.to_string()) {
        client.run(&["SET", &format!("away:{id}"), &id]);
    }
    let project = looking([], &in_keyspace(&relay.url, "away"));
    let mut job = project.start(&[FOLLOW]);
    assert_eq!(ask(&project, &mut job, 1), 1);
    relay.set(Mode::Close);
    project.append("rows.jsonl", to_lines(ids([2])));
    jobs::wait_for_retries(&mut job);
    relay.set(Mode::Pass);
    job.wait_until("the record is printed", |job| job.stdout().contains(r#"{"id":2,"out":2}"#));

    let project = looking(numbered(0..1000), &in_keyspace(redis_url(), "away"));
    project.edit("pipeline.toml", "type = 'stdout'", "type = 'file', path = 'found'");
    jobs::run_with_kills(&project, 1000);
    let expected: Vec<_> = (0..1000).map(|id| json!({ "id": id, "ts": id, "out": id })).collect();
    assert_same_rows(&project.rows("found"), &expected);
}
