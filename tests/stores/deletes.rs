//! Retractions and tombstones that come from Kafka delete in PostgreSQL and Redis.

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::{Value, json};

use crate::database::{sink, sql};
use crate::keyspace::{Client, redis_url};

#[test]
fn a_tombstone_or_a_retraction_deletes_through_a_filter_and_a_map() {
    let _broker = broker::steady();
    let topic = Topic::create("accounts", 1);
    let set = |key: &str, row: Value| json!({"key": key, "value": row.to_string()});
    topic.produce([
        set("a", json!({"n": 1})),
        set("b", json!({"n": 2})),
        set("c", json!({"n": 3, "note": "old"})),
        set("d", json!({"n": 4})),
        json!({"key": "a"}),
        set("b", json!({"_retract": true, "n": 2})),
        json!({"key": "c"}),
        set("c", json!({"n": 5})),
        json!({"key": "never"}),
    ]);
    let table = sink("deleting", "id text PRIMARY KEY, n int NOT NULL, note text");
    let project = broker::project(&format!(
        "checkpoint.dir = 'checkpoints'
         sources.in = {{ type = 'kafka', brokers = BROKERS, topic = 'accounts', stop = 'latest' }}
         operators.some = {{ type = 'filter', input = 'in', where = 'n > 0' }}
         operators.slim = {{ type = 'map', input = 'some', keep = ['id', 'note'], fields.n = 'n * 10' }}
         sinks.cache = {{ type = 'redis', input = 'in', url = '{}', key = 'deleting:{{id}}' }}
         [sinks.table]
         input = 'slim'
         key = 'id'
         {table}",
        redis_url()
    ));
    let mut redis = Client::new(redis_url());
    // With one row a batch, the tombstone of `c` and its next value are written apart.
    for settings in [&["batch_size=1"][..], &["batch_size=100"], &["sources.in.on_tombstone=keep"]] {
        sql("TRUNCATE deleting; INSERT INTO deleting VALUES ('c', 0, 'older')");
        project.run(&[&["--fresh", "sources.in.metadata.key=id"], settings].concat()).succeeds();
        assert_eq!(sql("SELECT * FROM deleting ORDER BY id"), "c|50|\nd|40|\n");
        let cached = ["a", "b", "c", "never"].map(|id| redis.get(&format!("deleting:{id}"))["n"].clone());
        assert_eq!(json!(cached), json!([null, null, 5, null]));
    }
    // Without the key, the records before the tombstone are bad, and must not stop the job first.
    let errors = "sinks.errors={ type = 'file', input = ['table.errors', 'cache.errors'], path = 'errors' }";
    project.run(&["--fresh", errors]).exits(1).says(&["accounts/0, offset 4 is a tombstone", "`metadata"]);
}
