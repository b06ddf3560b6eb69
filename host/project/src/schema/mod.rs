//! The manifest's JSON Schema, from which editors complete keys and mark mistakes.
//!
//! It has each key's name, type and meaning. What depends on other keys, on files or on the graph is left
//! to `wasmill check`. `tests/manual/schema.rs` holds it to the code that reads a manifest.

mod operators;
mod shared;
mod sinks;
mod sources;
mod types;

use types::{
    Key, any_table, at_least, boolean, count, duration, key, list, required, size, table, text, word,
};

/// The schema, as the text of a file.
pub fn manifest_schema() -> String {
    let mut schema = serde_json::json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A wasmill pipeline",
    });
    types::merge(&mut schema, table(job()));
    format!("{schema:#}\n")
}

fn job() -> Vec<Key> {
    vec![
        key("name", text(), "Names the job in messages."),
        key(
            "parallelism",
            count(),
            "Instances of each keyed operator, up to 256. Default: one for each core.",
        ),
        key("batch_size", count(), "The most records that move together. Default 1024."),
        key("state", table(state()), "Where a running job keeps its state, windows and timers."),
        key("checkpoint", table(checkpoint()), "When checkpoints are taken, and where they go."),
        key("restart", table(restart()), "What follows a failure that may pass."),
        key("http", table(http()), "The status page, the metrics and the JSON API."),
        key("cluster", table(cluster()), "Runs the job on several hosts, which meet in Kafka."),
        required("sources", any_table(sources::source()), "Where records come from, by name."),
        key("operators", any_table(operators::operator()), "What is done to records, by name."),
        required("sinks", any_table(sinks::sink()), "Where records go, by name."),
    ]
}

fn state() -> Vec<Key> {
    vec![
        key(
            "backend",
            word(&["memory", "rocksdb"]),
            "Default `memory`. With `rocksdb` state can outgrow RAM.",
        ),
        key("memory", size(1_000_000), "RocksDB's budget for the whole job. Default `512MB`."),
        key("dir", text(), "Where working folders are made. Default `$TMPDIR`."),
    ]
}

fn checkpoint() -> Vec<Key> {
    let guarantee = word(&["exactly-once", "at-least-once", "at-most-once"]);
    let own = vec![
        key("dir", text(), "A folder, or an s3:// or hdfs:// URL. Left out, each run starts anew."),
        key(
            "interval",
            duration(),
            "From the start of one checkpoint to the next. Default `10s`, or `1s` in a cluster.",
        ),
        key("min_pause", duration(), "From the end of one checkpoint to the next. Default `0s`."),
        key("timeout", duration(), "How long a barrier may take to pass every task. Default `10m`."),
        key("max_in_flight", count(), "How many may be under way at once. Default 1."),
        key("retain", count(), "How many complete ones are kept. Default 2."),
        key("guarantee", guarantee, "How often a record counts after a crash. Default `exactly-once`."),
    ];
    [own, shared::storage()].concat()
}

fn restart() -> Vec<Key> {
    vec![
        key("attempts", at_least(0), "Restarts in a row with no checkpoint between them. Default 5."),
        key("delay", duration(), "The first wait, which doubles each time. Default `250ms`."),
    ]
}

fn http() -> Vec<Key> {
    vec![
        key("listen", text(), "An address and a port, such as `127.0.0.1:9800`. Left out, none is opened."),
        key("token", text(), "What each request must show. Needed unless the address is loopback."),
        key("hosts", list(), "Names by which clients may call the job, beside `localhost` and its address."),
    ]
}

fn cluster() -> Vec<Key> {
    let own = vec![
        required("group", text(), "The consumer group, which also starts the names of wasmill's topics."),
        key("partitions", count(), "Instances of each keyed stage, up to 1024. Default 12."),
        key("session_timeout", duration(), "How long a silent host keeps its partitions. Default `10s`."),
        key("replication_factor", count(), "Of the topics that wasmill creates. Default: the brokers'."),
        key("shared_folder", boolean(), "Your word that `checkpoint.dir` is one folder on all hosts."),
    ];
    [shared::kafka(), own].concat()
}
