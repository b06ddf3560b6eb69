//! The tables under `sinks`.

use serde_json::Value;

use super::shared::{self, delivery, server};
use super::types::{
    Key, any_table, boolean, count, duration, either, integer, key, list, required, size, table, text, typed,
    word,
};

pub fn sink() -> Value {
    let sink = |name, meaning, keys| typed(name, meaning, [vec![shared::input()], keys].concat());
    let format = key("format", word(&["jsonl", "raw"]), "`raw` prints the bytes that a guest emitted.");
    either([
        sink("file", "Writes files to a folder, S3 or HDFS.", file()),
        sink("stdout", "Prints each record at once.", vec![format]),
        sink("kafka", "Writes to a Kafka topic.", kafka()),
        sink("postgres", "Appends or upserts rows in PostgreSQL.", postgres()),
        sink("redis", "Keeps one value for each key in Redis.", redis()),
        sink("webhook", "Sends an HTTP request for each record.", webhook()),
    ])
}

fn file() -> Vec<Key> {
    let roll = vec![
        key("size", size(1), "The size at which a file is closed. Default `128MiB`."),
        key("age", duration(), "The age at which a file is closed. Default `1h`."),
    ];
    let own = vec![
        required("path", text(), "A local folder, `s3://BUCKET/PREFIX` or `hdfs://HOST:PORT/FOLDER`."),
        key("format", word(&["jsonl", "csv", "parquet"]), "Default `jsonl`."),
        shared::columns("For CSV and Parquet: field paths, or a table of paths and their types."),
        key("folders", text(), "Subfolders, from strftime directives and `{field}`."),
        key("timezone", text(), "The zone for `folders`. Default that of the window or the source, or UTC."),
        key(
            "escape_formulas",
            boolean(),
            "For CSV: puts `'` before text that a spreadsheet would run. Default true.",
        ),
        key("roll", table(roll), "Keeps a local text file open across checkpoints."),
    ];
    [own, shared::storage()].concat()
}

fn kafka() -> Vec<Key> {
    let own = vec![
        required("topic", text(), "The topic to write."),
        key("key", list(), "The field path of a message's key, or a list of them."),
        key("headers", text(), "The path of an object whose members become headers."),
        key("timestamp", word(&["send", "event"]), "The time that a message gets. Default `send`."),
        key("format", word(&["json", "raw"]), "`raw` lets any bytes through."),
        key("tombstones", boolean(), "Sends a retraction as a key with no value."),
        key("marker_topic", text(), "Where the sink notes its progress. Default `TOPIC-wasmill-markers`."),
        key("transaction_prefix", text(), "Starts the transactional id. Default `wasmill`."),
    ];
    [shared::kafka(), own, delivery()].concat()
}

fn postgres() -> Vec<Key> {
    let own = vec![
        shared::password(),
        required("table", text(), "`orders` or `sales.orders`. It must exist."),
        key("schema", text(), "With this, `table` is taken whole, dots and all."),
        key(
            "columns",
            shared::columns_and_fields(),
            "The only columns to write, or each with its field path.",
        ),
        key("key", list(), "The columns of a unique index. With them the sink upserts, and else appends."),
        key("marker_table", text(), "Where an appending sink notes its progress. Default `wasmill_markers`."),
    ];
    [server("postgres://USER:PASSWORD@HOST:PORT/DATABASE"), own, delivery()].concat()
}

fn redis() -> Vec<Key> {
    let own = vec![
        shared::password(),
        required("key", text(), "Text with field paths in braces, such as `card:{card}`."),
        key("value", text(), "A field to store in place of the whole record."),
        key("ttl", duration(), "How long a key lives after its last write. Left out, for ever."),
        key(
            "format",
            word(&["json", "text", "hash"]),
            "Stores JSON, which is the default, bare text, or a hash.",
        ),
    ];
    [server("redis://USER:PASSWORD@HOST:PORT/NUMBER"), own].concat()
}

fn webhook() -> Vec<Key> {
    let own = vec![
        key("headers", any_table(either([text(), integer()])), "Sent with every request."),
        key("method", word(&["POST", "PUT", "PATCH"]), "Default `POST`."),
        key(
            "batch_size",
            count(),
            "Sends arrays of up to this many records. Left out, a body is one record.",
        ),
        key("max_record", size(1), "A larger record is bad, and is never sent."),
        key("key", list(), "Records that share these fields are sent in order. Default the input's key."),
        key("max_in_flight", count(), "The most requests that await an answer at once. Default 128."),
    ];
    [server("An https:// or http:// URL."), own, delivery()].concat()
}
