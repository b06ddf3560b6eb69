//! The tables under `operators`.

use serde_json::{Value, json};

use super::shared::{self, input};
use super::types::{
    Key, any_table, anything, at_least, boolean, count, duration, either, key, list, matching, required,
    size, table, text, texts, typed, word,
};

pub fn operator() -> Value {
    let time = vec![shared::time(&["record", "guest"], Vec::new())];
    let operator = |name, meaning, keys| typed(name, meaning, [keys, time.clone()].concat());
    let condition = required("where", text(), "A CEL expression that gives true or false.");
    either([
        operator("wasm", "Runs a Wasm component.", wasm()),
        operator("window", "Aggregates the records of each key and window.", window()),
        operator("rolling", "Adds figures over the key's recent past to each record.", rolling()),
        operator("join", "Pairs the records of two streams.", join()),
        operator("filter", "Passes the records for which an expression holds.", vec![input(), condition]),
        operator("map", "Sets, keeps and drops fields.", map()),
        operator("sort", "Restores event-time order.", vec![input(), keyed()]),
        operator("dedupe", "Drops repeats of a key.", dedupe()),
        operator("lookup", "Adds to each record what Redis or PostgreSQL holds under its key.", lookup()),
    ])
}

fn keyed() -> Key {
    key("key", list(), "A field path, or a list of them. Each key has its own state.")
}

/// `side` says whether the two inputs are required.
fn two_sides(side: fn(&'static str, Value, &str) -> Key) -> Vec<Key> {
    vec![
        side("left", list(), "The streams of the left side."),
        side("right", list(), "The streams of the right side."),
        keyed(),
        key("left_key", list(), "The left side's key, in place of `key`."),
        key("right_key", list(), "The right side's key, in place of `key`."),
    ]
}

/// The keys of a guest, but for `component`. `more_limits` are those that only this kind of node has.
fn guest(more_limits: Vec<Key>) -> Vec<Key> {
    let limits = vec![
        key("memory", size(1), "The memory of one instance. Default `256MiB`."),
        key("call_time", duration(), "One call. Default `10s`."),
        key("call_bytes", size(1), "What one call emits and writes. Default `64MiB`."),
        key("value_bytes", size(1), "One emitted record or state value. Default and at most `16MiB`."),
        key("log_rate", at_least(0), "Log lines a second. Default 100."),
    ];
    let allow = vec![
        key("folders", list(), "Folders that the guest may read."),
        key("env", list(), "Environment variables that the guest gets."),
    ];
    vec![
        key("config", any_table(anything()), "What the guest gets as its config."),
        key("limits", table([limits, more_limits].concat()), "What the guest may use."),
        key("allow", table(allow), "What the guest may see."),
    ]
}

fn wasm() -> Vec<Key> {
    let share = json!({ "type": "number", "minimum": 0, "maximum": 1 });
    let error_rate = key("error_rate", share, "The share of records that may fail. Default 0.9.");
    let own = vec![
        required("component", text(), "The component's file."),
        key("input", list(), "A stream, or a list of them. For two inputs, give `left` and `right`."),
        key("broadcast", list(), "Streams whose records every instance gets."),
        key("broadcast_first", boolean(), "Reads the `broadcast` streams to their end before the others."),
        key("replay_dir", text(), "A folder in which to save failures, for `wasmill replay`."),
    ];
    [own, two_sides(key), guest(vec![error_rate])].concat()
}

/// Tumbling and sliding windows, each with `more` keys.
fn grids(more: &[Key]) -> Value {
    let length = || either([duration(), matching("[0-9]+ *mo", &["1mo"])]);
    let keys = [
        required("size", length(), "A window's length: a duration, or months."),
        key("offset", duration(), "Shifts the windows, which are aligned to 1970."),
        key("timezone", text(), "The zone on whose clocks the bounds are read, such as `Europe/Berlin`."),
    ];
    let slide = [required("slide", length(), "From the start of one window to the start of the next.")];
    either([
        typed("tumbling", "Windows that follow one another.", [&keys, more].concat()),
        typed("sliding", "Windows that may overlap.", [&keys, &slide[..], more].concat()),
    ])
}

fn session(keys: Vec<Key>) -> Value {
    typed("session", "Windows that end after a gap with no record.", keys)
}

fn aggregate() -> Vec<Key> {
    vec![
        required("of", text(), "An aggregate, such as `count()` or `sum(price * qty)`."),
        key("where", text(), "A CEL expression. Only the records that it holds for are counted."),
    ]
}

fn window() -> Vec<Key> {
    let clock = |meaning| key("time", word(&["event", "processing"]), meaning);
    let time = clock("The clock that windows follow. Default `event`.");
    let gap = vec![
        key("gap", duration(), "How long a session stays open after a record."),
        key("gap_field", text(), "The field that holds a record's own gap."),
        time.clone(),
    ];
    let counted = vec![
        required("size", count(), "The records in a window."),
        key("slide", count(), "The records from one result to the next. Default: `size`."),
    ];
    let kinds =
        either([grids(&[time]), session(gap), typed("count", "Windows of so many records.", counted)]);
    let early = vec![
        required("every", either([count(), duration()]), "A number of records, or an interval."),
        clock("The clock of an interval. Default: the window's."),
    ];
    let own = vec![
        input(),
        keyed(),
        required("window", kinds, "Which records belong together."),
        key("aggregate", any_table(either([text(), table(aggregate())])), "The fields of a result."),
        key("component", text(), "A guest to run in place of `aggregate`."),
        key("allowed_lateness", duration(), "How long a window that has fired still takes records."),
        key("early", table(early), "Gives results before a window closes."),
        key("changelog", boolean(), "A result that replaces another first retracts it."),
        key("optimize", boolean(), "`false` turns the optimisations off, for comparison."),
    ];
    [own, guest(Vec::new())].concat()
}

fn rolling() -> Vec<Key> {
    let over = vec![required("over", duration(), "How far back it reaches: a whole number of buckets.")];
    vec![
        input(),
        keyed(),
        required("bucket", duration(), "The width of a bucket of time."),
        required("aggregate", any_table(table([aggregate(), over].concat())), "The figures to add."),
    ]
}

fn join() -> Vec<Key> {
    let interval = vec![
        required("lower", duration(), "The least that the right time may be after the left."),
        required("upper", duration(), "The most that the right time may be after the left."),
    ];
    let gap = required("gap", duration(), "How long a session stays open after a record of either side.");
    let own = vec![
        key("interval", table(interval), "Records match if their times are this close."),
        key("window", either([grids(&[]), session(vec![gap])]), "Records match if they share a window."),
        key("kind", word(&["inner", "left", "full"]), "Which unmatched records are kept. Default `inner`."),
    ];
    [two_sides(required), own].concat()
}

fn map() -> Vec<Key> {
    let paths = || either([text(), texts(0)]);
    let fields = any_table(either([text(), json!({ "type": "object" })]));
    vec![
        input(),
        key("fields", fields, "A CEL expression for each field to set."),
        key("drop", paths(), "Field paths to remove."),
        key("keep", paths(), "The only field paths to keep, beside those in `fields`."),
    ]
}

fn dedupe() -> Vec<Key> {
    vec![
        input(),
        required("key", list(), "The field paths that are equal in a record and its repeat."),
        required("within", duration(), "How close in event time a repeat is."),
    ]
}

fn lookup() -> Vec<Key> {
    let cache = vec![
        key("ttl", duration(), "How long an answer is used. Default `10s`; `0s` turns the cache off."),
        key("size", size(0), "The most that each instance keeps. Default `32MiB`."),
        key("misses", boolean(), "Whether a miss is remembered too. Default true."),
    ];
    let own = vec![
        input(),
        shared::password(),
        required(
            "key",
            shared::columns_and_fields(),
            "Redis: a template. PostgreSQL: the columns to compare.",
        ),
        key("into", text(), "The path of the new field. Default: the operator's name."),
        key("on_miss", word(&["null", "drop", "error"]), "When nothing is found. Default `null`."),
        key("cache", table(cache), "How answers are kept."),
        key("format", word(&["json", "text", "hash"]), "Redis: the type of the values. Default `json`."),
        key("table", text(), "PostgreSQL: the table or view."),
        key("schema", text(), "PostgreSQL: with this, `table` is taken whole, dots and all."),
        key("columns", list(), "PostgreSQL: the only columns to fetch."),
    ];
    [shared::server("A redis://, rediss:// or postgres:// URL."), own].concat()
}
