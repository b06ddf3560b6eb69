//! The tables under `sources`.

use serde_json::{Value, json};

use super::shared;
use super::types::{
    Key, boolean, count, duration, either, key, list, matching, required, table, text, texts, typed, word,
};

pub fn source() -> Value {
    let source = |name, meaning, keys: &[Vec<Key>]| typed(name, meaning, [keys.concat(), common()].concat());
    either([
        source("file", "Reads a file, a folder or a glob.", &[file(), format()]),
        source("kafka", "Reads Kafka topics.", &[shared::kafka(), kafka()]),
        source("stdin", "Reads standard input.", &[format()]),
        source("socket", "Reads a TCP socket, as a client or a server.", &[socket(), format()]),
    ])
}

fn common() -> Vec<Key> {
    let of_splits = vec![
        key("follow_clock", boolean(), "While every split is idle, the watermark follows the wall clock."),
        key("max_drift", duration(), "A split is not read while it is this far ahead of the slowest."),
    ];
    vec![
        shared::time(&["record"], of_splits),
        key("rate", json!({ "type": "number", "exclusiveMinimum": 0 }), "Records a second, evenly paced."),
        key(
            "changelog",
            boolean(),
            "Whether `\"_retract\": true` marks a retraction. Left out, one that cannot be applied stops the job.",
        ),
        key("on_end", word(&["finish", "hold"]), "`hold` leaves windows and timers open, for a backfill."),
    ]
}

fn file() -> Vec<Key> {
    vec![
        required("path", list(), "A local file, folder or glob, or a list of them."),
        key("follow", boolean(), "Keeps reading as files grow, appear and are rotated."),
        key(
            "order",
            word(&["name", "any"]),
            "`name`, the default, merges files by time or reads them in turn, and `any` in parallel.",
        ),
    ]
}

fn socket() -> Vec<Key> {
    vec![
        key("connect", text(), "The `HOST:PORT` of a server to read from."),
        key("follow", boolean(), "With `connect`: connects again whenever the connection ends."),
        key("listen", text(), "The `HOST:PORT` at which to take clients."),
    ]
}

fn format() -> Vec<Key> {
    let format = word(&["jsonl", "json", "csv", "tsv", "lines"]);
    vec![
        key("format", format, "Default: by the ending of a file's name, and else `jsonl`."),
        key(
            "pattern",
            text(),
            "For text logs: a regular expression with named groups, or `combined`, `syslog` or `logfmt`.",
        ),
        key("encoding", text(), "A WHATWG name such as `windows-1252`. Default UTF-8."),
        key("delimiter", text(), "CSV: the character between cells. Left out, it is detected."),
        key("decimal", word(&[".", ","]), "CSV and `pattern`: the decimal mark. Left out, it is detected."),
        key("header_line", count(), "CSV: the line of the header. Left out, it is detected."),
        key("header", texts(1), "CSV: the columns' names, for a file that has none."),
        key(
            "quoted",
            boolean(),
            "CSV: whether a cell in quotes may hold delimiters. Default true, unless tab-separated rows show otherwise.",
        ),
        key("null", either([text(), texts(0)]), "CSV and `pattern`: the cells that stand for null."),
        shared::columns(
            "CSV and `pattern`: the names that a guest reads, or a table of names and their types.",
        ),
    ]
}

fn kafka() -> Vec<Key> {
    let start = either([word(&["earliest", "latest", "group"]), matching("[-+0-9].+", &[])]);
    let metadata = ["key", "headers", "timestamp", "topic", "partition", "offset"]
        .map(|name| key(name, text(), &format!("The field that gets the message's {name}.")));
    vec![
        required("topic", list(), "One topic, or a list. It must exist."),
        key("start", start, "Where a new job starts: a word, or an RFC 3339 time. Default `earliest`."),
        key(
            "stop",
            word(&["never", "latest"]),
            "`latest` ends at what was there when the job first started.",
        ),
        key("group", text(), "Gets the offsets of each complete checkpoint, for lag monitors."),
        key("format", word(&["json", "text", "avro", "raw"]), "The form of values. Default `json`."),
        key("key_format", word(&["json", "text", "avro"]), "The form of keys. Default `text`."),
        key("metadata", table(metadata.into()), "The fields that get a message's key, headers and so on."),
        key(
            "on_tombstone",
            word(&["skip", "keep"]),
            "What becomes of a message with no value. Left out, it deletes its key where the sinks can.",
        ),
        key("schema_registry", text(), "Its URL, for Avro."),
        key(
            "on_lost_offsets",
            word(&["stop", "skip"]),
            "When unread records are gone, or the topic was made anew.",
        ),
        key(
            "resume",
            boolean(),
            "`false` says that a job with no `checkpoint.dir` is meant to start anew each time.",
        ),
    ]
}
