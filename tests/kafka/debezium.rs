//! Debezium's change events in topics. The format's own cases are in the `files` suite.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::{Project, Value, assert_same_rows, final_rows, json};

/// Random changes of a table as PostgreSQL's connector sends them by default, and its amounts in cents at the end.
fn changes() -> (Vec<Value>, BTreeMap<u8, u8>) {
    let (mut rng, mut table, mut messages) = (fastrand::Rng::with_seed(1), BTreeMap::new(), Vec::new());
    for _ in 0..400 {
        // The Base64 of one byte that is a multiple of 4 is a letter and `A==`.
        let (id, letter) = (rng.u8(..30), rng.u8(..26));
        let after = json!({"id": id, "amount": format!("{}A==", char::from(b'A' + letter))});
        let (op, before, after) = match table.insert(id, letter * 4) {
            Some(_) if rng.u8(..3) == 0 => ("d", json!({"id": id, "amount": null}), Value::Null),
            known => (if known.is_some() { "u" } else { "c" }, Value::Null, after),
        };
        let event =
            json!({"before": before, "after": after, "op": op, "source": {"table": "orders", "ts_ms": 1}});
        let message = |value: Value| json!({"key": json!({"id": id}).to_string(), "value": value});
        messages.push(message(event.to_string().into()));
        if op == "d" {
            table.remove(&id);
            messages.push(message(Value::Null));
        }
    }
    (messages, table)
}

#[test]
fn the_sums_of_a_changing_table_stay_right_through_kills() {
    let _broker = broker::steady();
    let (messages, table) = changes();
    Topic::create("dbz-orders", 2).produce(messages);
    let sums = Topic::create("dbz-sums", 1);
    let kafka = format!(
        "'connector' = 'kafka', 'properties.bootstrap.servers' = '{}', 'format' = 'debezium-json'",
        broker::variable("KAFKA_BROKERS")
    );
    let script = format!(
        "CREATE TABLE orders (
           id INT PRIMARY KEY NOT ENFORCED, amount DECIMAL(9, 2), origin STRING METADATA FROM 'value.source.table' VIRTUAL
         ) WITH ({kafka}, 'topic' = 'dbz-orders', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset');
         CREATE TABLE sums (origin STRING, part INT, cents INT)
         WITH ({kafka}, 'topic' = 'dbz-sums', 'sink.delivery-guarantee' = 'exactly-once');
         INSERT INTO sums SELECT origin, MOD(id, 3), CAST(SUM(amount) * 100 AS INT) FROM orders GROUP BY origin, MOD(id, 3);"
    );
    let project = Project::new("");
    project.write("job.sql", script);
    let start = |rate: &str| {
        let sets =
            ["checkpoint.dir=checkpoints", "checkpoint.interval=100ms", rate].map(|set| ["--set", set]);
        wasmill_tests::Job::spawn(project.command(&[&["run", "job.sql"], sets.as_flattened()].concat()))
    };
    for _ in 0..2 {
        let (mut job, known) = (start("sources.orders.rate=20"), sums.messages().len());
        job.wait_until("it sends more", |_| {
            std::thread::sleep(Duration::from_millis(100));
            sums.messages().len() > known
        });
        job.kill();
    }
    start("parallelism=2").wait().succeeds();

    let change = |mut event: Value| match event["op"].as_str().unwrap() {
        "c" => event["after"].take(),
        _ => {
            event["before"]["_retract"] = true.into();
            event["before"].take()
        }
    };
    let sum = |part| {
        let cents: u32 =
            table.iter().filter(|(id, _)| *id % 3 == part).map(|(_, &cents)| u32::from(cents)).sum();
        json!({"origin": "orders", "part": part, "cents": cents})
    };
    assert_same_rows(&final_rows(sums.rows().into_iter().map(change).collect()), &[0, 1, 2].map(sum));
}
