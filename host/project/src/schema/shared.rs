//! The keys that several kinds of table have.

use serde_json::{Value, json};

use super::types::{
    Key, any_table, boolean, count, duration, either, integer, key, list, matching, required, size, table,
    text, texts, word,
};

pub fn input() -> Key {
    required(
        "input",
        list(),
        "A stream, or a list of them: `NAME`, `NAME.late`, `NAME.errors` or `NAME.OUTPUT`.",
    )
}

/// `watermarks` are the words that `watermark` takes, and `more` the keys that only this kind of node has.
pub fn time(watermarks: &[&str], more: Vec<Key>) -> Key {
    let pace = table(vec![
        key("every", either([count(), duration()]), "A number of records, or an interval of the wall clock."),
        key("marker", text(), "After a record in which this field is present, and neither false nor null."),
    ]);
    let max_ahead = either([duration(), word(&["off"])]);
    let keys = vec![
        required("field", text(), "The path of the field that holds the time."),
        key("unit", word(&["s", "ms", "us", "µs", "ns"]), "The unit of an epoch number. Default `ms`."),
        key("format", text(), "A strptime pattern with a whole date."),
        key("timezone", text(), "The zone of text with no offset. Default UTC."),
        key(
            "max_delay",
            duration(),
            "How far out of order records may be. Left out, none is dropped as late.",
        ),
        key(
            "idle_timeout",
            duration(),
            "A split with no records for this long stops holding the watermark back.",
        ),
        key("max_ahead", max_ahead, "A record further ahead of the wall clock is bad. Default `1d`."),
        key("watermark", either([word(watermarks), pace]), "When the watermark rises. Default `record`."),
    ];
    key("time", either([table([keys, more].concat()), word(&["ingestion"])]), "How records get their times.")
}

/// The columns of a CSV or Parquet file.
pub fn columns(meaning: &str) -> Key {
    let names = word(&["text", "integer", "number", "decimal", "boolean", "time", "date", "json", "any"]);
    let types =
        any_table(either([names, matching(r"decimal\( *[0-9]+ *, *[0-9]+ *\)", &["decimal(12, 2)"])]));
    key("columns", either([texts(1), types]), meaning)
}

/// The names of a table's columns, or each name with a field path.
pub fn columns_and_fields() -> Value {
    either([list(), json!({ "type": "object", "additionalProperties": text(), "minProperties": 1 })])
}

pub fn storage() -> Vec<Key> {
    let s3 = vec![
        key("endpoint", text(), "The server's URL. Default: `AWS_ENDPOINT_URL`, or AWS."),
        key("region", text(), "Default: `AWS_REGION`, or `us-east-1`."),
        key("access_key_id", text(), "Default: `AWS_ACCESS_KEY_ID`."),
        key("secret_access_key", text(), "Default: `AWS_SECRET_ACCESS_KEY`."),
        key("session_token", text(), "Default: `AWS_SESSION_TOKEN`."),
        key("allow_http", boolean(), "Allows an endpoint that is not encrypted."),
        key("instance_credentials", boolean(), "With no keys, asks the cloud for this machine's role."),
        key("timeout", duration(), "Bounds one request. Default `30s`."),
    ];
    let hdfs = vec![
        key("user", text(), "Whom the job acts as. Default: `HADOOP_USER_NAME`, or your own name."),
        key("config", any_table(either([text(), integer(), boolean()])), "Hadoop properties."),
        key("timeout", duration(), "Bounds one request. Default `30s`."),
    ];
    vec![
        key("s3", table(s3), "How to reach an s3:// URL."),
        key("hdfs", table(hdfs), "How to reach an hdfs:// URL."),
    ]
}

pub fn kafka() -> Vec<Key> {
    let property = either([text(), json!({ "type": "number" }), boolean(), json!({ "type": "object" })]);
    vec![
        required("brokers", list(), "`HOST:PORT`, several with commas, or a list."),
        key("properties", any_table(property), "librdkafka's properties, as for TLS and SASL."),
    ]
}

/// `url` says what its URL looks like.
pub fn server(url: &str) -> Vec<Key> {
    vec![
        required("url", text(), url),
        key("timeout", duration(), "How long a connection or a request may take. Default `10s`."),
    ]
}

pub fn password() -> Key {
    key("password", text(), "Replaces the one in `url`, and needs no percent-encoding.")
}

/// The keys of a sink that holds its records in the checkpoint.
pub fn delivery() -> Vec<Key> {
    let delivery = word(&["checkpoint", "immediate"]);
    vec![
        key("delivery", delivery, "`checkpoint`, the default, is exact. `immediate` is at least once."),
        key("max_staged", size(1), "The sources pause while this much waits to be sent. Default `128MiB`."),
        key("on_refusal", word(&["stop", "skip"]), "When the server refuses a record. Default `stop`."),
    ]
}
