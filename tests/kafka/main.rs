//! The Kafka source and sink, against a real broker and checked with Kafka's Java client.

mod avro;
mod cluster;
mod debezium;
mod deletes;
mod exactly_once;
mod exit;
mod formats;
mod identity;
mod mistakes;
mod rebuild;
mod schemas;
mod security;
mod sink;
mod source;
mod sql;

use std::ops::Range;

use wasmill_tests::{Job, Project, Value, broker, json};

/// A row for each number.
fn numbered(numbers: Range<usize>) -> Vec<Value> {
    numbers.map(|n| json!({"n": n})).collect()
}

/// A job that prints a topic. `more` goes in the source's table.
fn reader(topic: &str, more: &str) -> Project {
    broker::project(&format!(
        r#"
        checkpoint = {{ dir = "checkpoints", interval = "100ms" }}
        sinks.out = {{ type = "stdout", input = "in" }}
        [sources.in]
        type = "kafka"
        brokers = BROKERS
        topic = "{topic}"
        {more}"#
    ))
}

/// A job that sends `rows` from a file to a topic. `more` goes in the sink's table.
fn writer(topic: &str, rows: &[Value], more: &str) -> Project {
    let project = broker::project(&format!(
        r#"
        checkpoint = {{ dir = "checkpoints", interval = "100ms" }}
        sources.in = {{ type = "file", path = "in.jsonl" }}
        [sinks.out]
        type = "kafka"
        input = "in"
        brokers = BROKERS
        topic = "{topic}"
        {more}"#
    ));
    project.write("in.jsonl", wasmill_tests::to_lines(rows.iter().cloned()));
    project
}

/// The log of sink `out` in the newest checkpoint.
fn staged_log(project: &Project) -> Value {
    let newest = project.checkpoints().pop().and_then(|file| std::fs::read(file).ok());
    let metadata: Value = newest.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    metadata["content"]["checkpoint"]["nodes"]["out"]["log"].clone()
}

/// How many records sink `out` has staged in all, by the newest checkpoint.
fn staged_in_all(project: &Project) -> u64 {
    let log = staged_log(project);
    let last = log["files"].as_array().and_then(|files| files.last());
    let end = last.map(|last| last["first"].as_u64().unwrap() + last["records"].as_u64().unwrap());
    end.or(log["delivered"].as_u64()).unwrap_or(0)
}

#[test]
fn the_example_gives_what_its_readme_shows() {
    let _broker = broker::steady();
    let project = Project::example("kafka");
    let run = |manifest: &str| {
        let mut command = project.command(&["run", manifest]);
        command.env("KAFKA_BROKERS", broker::variable("KAFKA_BROKERS"));
        Job::spawn(command).wait().succeeds()
    };
    run("load.toml");
    run("pipeline.toml");
    let [shown] = project.rows_in_readme();
    wasmill_tests::assert_same_rows(&run("show.toml").rows(), &shown);
}
