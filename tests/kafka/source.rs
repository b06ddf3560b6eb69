//! Where the source starts and stops, and what it makes of messages.

use std::ops::Range;

use wasmill_tests::broker::{self, Topic, message};
use wasmill_tests::{Client, Value, assert_same_rows, json};

use crate::{numbered, reader};

fn messages(numbers: Range<usize>) -> Vec<Value> {
    numbered(numbers).iter().map(message).collect()
}

#[test]
fn a_bounded_read_takes_only_what_is_committed_and_ends_past_the_markers() {
    let _broker = broker::steady();
    let topic = Topic::create("committed", 1);
    topic.transact("commit", messages(0..10));
    topic.transact("abort", messages(100..110));
    topic.transact("commit", messages(10..20));
    topic.transact("abort", messages(110..120));
    assert_eq!(topic.rows(), numbered(0..20));
    Topic::create("committed-empty", 2);
    let project = reader("", "stop = 'latest'\ngroup = 'committed'");
    let outcome =
        project.run(&["sources.in.topic=['committed', 'committed-empty']"]).succeeds().says(&["lag=0"]);
    assert_eq!(outcome.rows(), numbered(0..20));
    assert_eq!(broker::group_offsets("committed"), 44);
}

#[test]
fn it_starts_at_a_time_or_where_its_group_is() {
    let _broker = broker::steady();
    let topic = Topic::create("starts", 2);
    let timed = |n: usize| json!({"value": json!({"n": n}).to_string(), "timestamp": n * 1000, "partition": n / 10 % 2});
    topic.produce((0..20).map(timed));
    let project = reader("starts", "stop = 'latest'\ngroup = 'starts'");
    let read =
        |start: &str| project.run(&["--fresh", &format!("sources.in.start={start}")]).succeeds().rows();
    assert_same_rows(&read("group"), &numbered(0..20));
    topic.produce((20..25).map(timed));
    assert_same_rows(&read("group"), &numbered(20..25));
    assert_same_rows(&read("1970-01-01T00:00:21Z"), &numbered(21..25));
    assert_same_rows(&read("latest"), &[]);
}

#[test]
fn a_range_in_event_time_seeks_only_by_timestamps_and_ends_by_the_watermark() {
    let _broker = broker::steady();
    let topic = Topic::create("ranged", 3);
    // A record's own time is ahead of its timestamp, pairs of them are swapped, and one partition stays empty.
    let timed = |n: usize| json!({"value": json!({"n": n, "own": n + 30}).to_string(), "timestamp": n * 1000, "partition": n / 2 % 2});
    topic.produce((0..100).map(|n| timed(n ^ 1)));
    let time =
        "max_delay = '2s', idle_timeout = '1s', start = '1970-01-01T00:00:40Z', end = '1970-01-01T00:01:00Z'";
    let project = reader("ranged", &format!("metadata.timestamp = 'at'\ntime = {{ field = 'at', {time} }}"));
    let read = |settings: &[&str]| {
        let outcome = project.run(&[settings, &["--fresh"]].concat()).succeeds();
        let mut numbers = Vec::from_iter(outcome.rows().iter().map(|row| row["n"].as_i64().unwrap()));
        numbers.sort_unstable();
        (numbers, outcome)
    };
    assert_eq!(read(&["sources.in.time.field=own", "sources.in.time.unit=s"]).0, Vec::from_iter(10..30));
    let (numbers, outcome) = read(&["sources.in.stop=latest"]);
    assert_eq!(numbers, Vec::from_iter(40..60));
    outcome.says(&["out_of_range=40"]);
}

#[test]
fn latest_is_settled_once_and_new_partitions_are_read_from_their_start() {
    let _broker = broker::steady();
    let topic = Topic::create("growing", 1);
    let into = |partition: usize, numbers| {
        topic.produce(
            numbered(numbers).iter().map(|row| json!({"value": row.to_string(), "partition": partition})),
        )
    };
    into(0, 100..110);
    let project = reader("growing", "start = 'latest'");
    let mut job = project.start::<&str>(&[]);
    job.wait_until("it has a checkpoint", |_| !project.checkpoints().is_empty());
    assert_eq!(job.kill().stdout, "");
    topic.grow(2);
    into(0, 0..5);
    into(1, 5..10);
    let mut job = project.start::<&str>(&[]);
    job.wait_for_rows(10);
    topic.grow(3);
    into(2, 10..15);
    job.wait_for_rows(15);
    assert_same_rows(&job.terminate().succeeds().rows(), &numbered(0..15));
}

#[test]
fn the_lag_is_a_metric_that_falls_to_nothing() {
    let _broker = broker::steady();
    let topic = Topic::create("lagging", 2);
    topic.produce(numbered(0..3000).iter().map(broker::message));
    let project = reader("lagging", "");
    let series = r#"wasmill_kafka_lag_records{node="in"}"#;
    let mut job = project.start(&[Client::ANY_PORT, "sources.in.rate=10"]);
    let page = Client::of(&mut job);
    job.wait_until("it is behind", |_| {
        page.metric(series).is_some_and(|lag| (1000.0..3000.0).contains(&lag))
    });
    job.terminate().succeeds();
    let mut job = project.start(&[Client::ANY_PORT]);
    let page = Client::of(&mut job);
    job.wait_until("it has caught up", |job| page.metric(series) == Some(0.0) && !job.stdout().is_empty());
}

#[test]
fn a_bounded_read_keeps_its_end_through_a_stop_and_reports_its_lag() {
    let _broker = broker::steady();
    let topic = Topic::create("bounded", 1);
    topic.produce(messages(0..5000));
    let project = reader("bounded", "stop = 'latest'");
    let mut job = project.start(&["sources.in.rate=10"]);
    job.wait_for_rows(1);
    let first = job.terminate().succeeds();
    let mut rows = first.rows();
    first.says(&[&format!("lag={}", 5000 - rows.len())]);
    topic.produce(messages(5000..5010));
    rows.extend(project.run(&[]).succeeds().rows());
    assert_eq!(rows, numbered(0..5000));
}

#[test]
fn each_partition_has_a_watermark_and_an_empty_one_turns_idle() {
    let _broker = broker::steady();
    let topic = Topic::create("timed", 3);
    let at = |partition: usize, second: usize| json!({"value": "{}", "partition": partition, "timestamp": second * 1000});
    // One partition is far ahead of the other, and the third stays empty.
    topic.produce((100..=200).map(|second| at(0, second)).chain((1..=200).map(|second| at(1, second))));
    let more = r#"
        metadata.timestamp = "at"
        time = { field = "at", idle_timeout = "2s" }
        [operators.counts]
        type = "window"
        input = "in"
        window = { type = "tumbling", size = "100s" }
        aggregate.n = "count()""#;
    let project = reader("timed", more);
    let mut job = project.start(&["sinks.out.input=counts", "parallelism=1"]);
    job.wait_for_rows(2);
    let counts: Vec<_> = job.terminate().succeeds().rows().iter().map(|row| row["n"].clone()).collect();
    assert_eq!(counts, [99, 200]);
}

#[test]
fn keys_headers_and_tombstones_become_fields_and_the_rest_are_bad_records() {
    let _broker = broker::steady();
    let topic = Topic::create("details", 1);
    topic.produce([
        json!({"key": "a\"b", "value": r#" {"k": 1, "n": 1.10} "#, "timestamp": 1500, "headers": {"h": "é", "bin": [255], "no": null}}),
        json!({"key": [255, 0], "value": "{ }", "timestamp": 2000}),
        json!({"key": "gone", "timestamp": 3000}),
        json!({"value": "{} and more"}),
        json!({"value": "[1]"}),
    ]);
    let more = r#"
        stop = "latest"
        on_tombstone = "keep"
        metadata = { key = "k", headers = "h", timestamp = "at", topic = "t", partition = "p", offset = "o" }
        [sinks.bad]
        type = "file"
        input = "in.errors"
        path = "bad""#;
    let project = reader("details", more);
    let place = |offset: usize| format!(r#""t":"details","p":0,"o":{offset}}}"#);
    let expected = [
        r#"{"n":1.10,"k":"a\"b","h":{"bin":{"base64":"/w=="},"h":"é","no":null},"at":"1970-01-01T00:00:01.500Z","#,
        r#"{"k":{"base64":"/wA="},"h":{},"at":"1970-01-01T00:00:02Z","#,
        r#"{"_tombstone":true,"k":"gone","h":{},"at":"1970-01-01T00:00:03Z","#,
    ];
    let expected: Vec<_> =
        expected.iter().enumerate().map(|(offset, row)| format!("{row}{}", place(offset))).collect();
    assert_eq!(project.run(&[]).succeeds().stdout.lines().collect::<Vec<_>>(), expected);
    let bad: Vec<_> =
        project.rows("bad").iter().map(|row| json!([row["partition"], row["offset"], row["raw"]])).collect();
    assert_eq!(bad, [json!(["details/0", 3, "{} and more"]), json!(["details/0", 4, "[1]"])]);

    let plain = reader("details", "stop = 'latest'");
    plain.run(&[]).exits(1).says(&["bad record at details/0, offset 3", "in.errors"]);
    let as_text = plain.run(&["--fresh", "sources.in.format=text"]).succeeds().says(&["tombstones=1"]).rows();
    assert_eq!(as_text[2..], [json!({"line": "{} and more"}), json!({"line": "[1]"})]);
}

#[test]
fn nan_in_a_message_is_null() {
    let _broker = broker::steady();
    let topic = Topic::create("non-finite", 1);
    topic.produce([json!({"value": r#"{"a": NaN, "b": -Infinity}"#})]);
    let project = reader("non-finite", "stop = 'latest'");
    assert_eq!(project.run(&[]).succeeds().rows(), [json!({"a": null, "b": null})]);
    let rows = project.run(&["--fresh", "sources.in.metadata={ offset = 'o' }"]).succeeds().rows();
    assert_eq!(rows, [json!({"a": null, "b": null, "o": 0})]);
}

#[test]
fn offsets_lost_to_retention_are_an_error_until_the_user_skips_them() {
    let _broker = broker::steady();
    let topic = Topic::create("retention", 1);
    topic.produce(messages(0..5));
    let project = reader("retention", "stop = 'latest'\non_end = 'hold'");
    assert_eq!(project.run(&[]).succeeds().rows(), numbered(0..5));
    topic.produce(messages(5..20));
    topic.trim(10);
    let refused = project.run(&[]).exits(1).says(&["retention/0 no longer has offset 5", "on_lost_offsets"]);
    assert_eq!(refused.stdout, "");
    let skipped = project.run(&["sources.in.on_lost_offsets=skip"]).succeeds().says(&["has lost records"]);
    assert_eq!(skipped.rows(), numbered(10..20));
}
