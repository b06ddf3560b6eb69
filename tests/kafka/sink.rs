//! What the sink produces, and what it refuses.

use wasmill_tests::broker::{self, Outage, Topic};
use wasmill_tests::{Value, assert_same_rows, json, to_lines, wait_until};

use crate::{numbered, staged_in_all, staged_log, writer};

const FOLLOW: &str = "sources.in.follow=true";

#[test]
fn keys_land_where_a_java_producer_puts_them() {
    let _broker = broker::steady();
    let ours = Topic::create("keyed", 7);
    let javas = Topic::create("keyed-java", 7);
    let keys =
        (0..200).map(|n| if n % 2 == 0 { json!(format!("é\"{n}")) } else { json!(n) }).chain([json!("")]);
    let rows: Vec<_> = keys.map(|key| json!({"k": key})).collect();
    writer("keyed", &rows, "key = 'k'").run(&[]).succeeds();
    let text = |key: &Value| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
    javas.produce(rows.iter().map(|row| json!({"key": text(&row["k"]), "value": row.to_string()})));
    let placed = |topic: &Topic| -> Vec<_> {
        topic
            .messages()
            .iter()
            .map(|message| json!([message["key"], message["value"], message["partition"]]))
            .collect()
    };
    assert_same_rows(&placed(&ours), &placed(&javas));
}

#[test]
fn values_pass_unchanged_with_headers_times_and_tombstones() {
    let _broker = broker::steady();
    let project = writer("parts", &[], "key = 'k'\nheaders = 'h'\ntimestamp = 'event'\ntombstones = true");
    let odd = r#"{"at": 5000, "k": {"base64": "/wA="}, "n": 1.10, "h": {"a": "b", "n": 1, "no": null}}"#;
    project.write("in.jsonl", format!("{odd}\n{}\n", json!({"at": 6000, "k": "gone", "_tombstone": true})));
    project.run(&["sources.in.time={ field = 'at', unit = 'ms' }"]).succeeds();
    let expected = [
        json!({"key": [255, 0], "value": odd, "timestamp": 5000, "partition": 0, "headers": {"a": "b", "n": "1", "no": null}}),
        json!({"key": "gone", "value": null, "timestamp": 6000, "partition": 0, "headers": {}}),
    ];
    assert_eq!(Topic("parts").messages(), expected);
}

#[test]
fn a_record_that_is_too_large_or_has_no_key_is_a_bad_record() {
    let _broker = broker::steady();
    let topic =
        Topic::create_with("small", 1, &json!({"max.message.bytes": 2000, "cleanup.policy": "compact"}));
    // Together they are far over the limit, which Kafka applies to a batch.
    let good: Vec<_> = (0..300).map(|n| json!({"k": n, "pad": "x".repeat(n * 6)})).collect();
    let bad = [json!({"k": 1, "pad": "x".repeat(2000)}), json!({"k": null}), json!({})];
    writer("small", &good, "").run(&[]).exits(1).says(&["compacted", "`key`"]);
    let project = writer("small", &[&bad, &good[..]].concat(), "key = 'k'");
    project.run(&[]).exits(1).says(&["line 1", "too large", "max.message.bytes", "out.errors"]);
    project.run(&["--fresh", "sinks.bad={ type = 'file', input = 'out.errors', path = 'bad' }"]).succeeds();
    assert_eq!((topic.rows(), project.rows("bad").len()), (good, 3));
}

#[test]
fn a_later_refusal_stops_the_job_and_names_the_setting_that_skips_it() {
    let _broker = broker::steady();
    let topic = Topic::create_with("picky", 1, &json!({"message.timestamp.before.max.ms": 3_600_000}));
    let now = jiff::Timestamp::now().as_millisecond();
    let mut rows: Vec<_> = (0..6).map(|n| json!({"n": n, "at": if n == 3 { 1000 } else { now }})).collect();
    let project = writer("picky", &rows, "timestamp = 'event'");
    let timed = "sources.in.time={ field = 'at', unit = 'ms' }";
    for _ in 0..2 {
        project.run(&[timed]).exits(1).says(&[
            "will never accept",
            "Invalid timestamp",
            "sinks.out.on_refusal = \"skip\"",
        ]);
        assert_eq!(topic.rows(), rows[..3]);
    }
    project.run(&[timed, "sinks.out.on_refusal=skip"]).succeeds().says(&["skips a record"]);
    project.run(&[timed]).succeeds().says(&["already finished"]);
    rows.remove(3);
    assert_eq!(topic.rows(), rows);
}

#[test]
fn staged_records_wait_for_a_checkpoint_and_immediate_ones_do_not() {
    let _broker = broker::steady();
    let staged = Topic::create("waits", 1);
    let prompt = Topic::create("prompt", 1);
    let second = "[sinks.now]\ntype = 'kafka'\ninput = 'in'\nbrokers = BROKERS\ntopic = 'prompt'\ndelivery = 'immediate'";
    let project = writer("waits", &numbered(0..100), second);
    let mut job = project.start(&[FOLLOW, "checkpoint.interval=1h"]);
    job.wait_until("the immediate sink has sent its rows", |_| prompt.rows().len() == 100);
    assert_eq!(staged.rows(), numbered(0..0));
    job.terminate().succeeds();
    assert_eq!((staged.rows(), prompt.rows()), (numbered(0..100), numbered(0..100)));
}

#[test]
fn a_marker_that_is_ahead_or_missing_is_refused_and_one_in_step_is_trusted() {
    let _broker = broker::steady();
    let topic = Topic::create("marked", 1);
    let project = writer("marked", &numbered(0..10), "");
    let job = project.start(&[FOLLOW, "checkpoint.interval=1h"]);
    let mut savepoints = 0;
    let mut save_until = |count: u64| {
        wait_until("a checkpoint has the rows", || {
            savepoints += 1;
            let saved = project.wasmill(&["savepoint", "pipeline.toml", &format!("saved-{savepoints}")]);
            saved.status == Some(0) && staged_in_all(&project) == count
        });
        format!("saved-{savepoints}")
    };
    let older = save_until(10);
    project.append("in.jsonl", to_lines(numbered(10..20)));
    save_until(20);
    // The kill falls after the commit, and before any checkpoint that knows of it.
    job.kill();
    assert_eq!(staged_log(&project)["files"][0]["records"], 10);
    project.run(&["sinks.out.topic=marked-elsewhere"]).exits(2).says(&[
        "no marker",
        "10 records",
        "--overwrite",
    ]);
    project.run(&["--from", &older]).exits(2).says(&["10 records that were sent after", "--overwrite"]);
    // Another job's markers must not hide this one's.
    Topic("marked-wasmill-markers").produce((0..300).map(|n| json!({"key": n.to_string(), "value": "{}"})));
    project.run(&[]).succeeds();
    assert_eq!(topic.rows(), numbered(0..20));
    project.run(&["--from", &older, "--overwrite"]).succeeds();
    assert_eq!(topic.rows(), [numbered(0..20), numbered(10..20)].concat());
}

#[test]
fn past_the_limit_it_checkpoints_early_and_pauses_the_sources() {
    const ROWS: usize = 3000;
    let mut outage = Outage::reserve();
    let topic = Topic::create("backlog", 1);
    let rows: Vec<_> = (0..ROWS).map(|n| json!({"n": n, "pad": "x".repeat(10_000)})).collect();
    let project = writer("backlog", &[], "max_staged = '10MiB'\n[sinks.seen]\ntype = 'stdout'\ninput = 'in'");
    let mut job = project.start(&[FOLLOW, "checkpoint.interval=1h", "sources.in.rate=500"]);
    project.append("in.jsonl", to_lines(rows[..1].iter().cloned()));
    job.wait_until("it runs", |job| !job.stdout().is_empty());
    outage.freeze();
    project.append("in.jsonl", to_lines(rows[1..].iter().cloned()));
    job.wait_until("it gives up on the broker once", |job| job.stderr().contains("keeps trying"));
    assert!(staged_in_all(&project) > 500);
    assert!(job.stdout().lines().count() < ROWS);
    outage.end();
    job.wait_until("it reads on", |_| staged_in_all(&project) > 2400);
    job.kill();
    project.run(&[]).succeeds();
    assert!(topic.rows() == rows);
}

#[test]
fn a_marker_topic_that_can_lose_markers_is_refused() {
    let _broker = broker::steady();
    let topic = Topic::create("guarded", 1);
    let project = writer("guarded", &numbered(0..3), "");
    for (name, policy) in [("expiring", "delete"), ("both", "compact,delete"), ("lasting", "compact")] {
        Topic::create_with(name, 1, &json!({"cleanup.policy": policy}));
        let outcome = project.run(&[&format!("sinks.out.marker_topic={name}")]);
        if policy == "compact" {
            outcome.succeeds();
        } else {
            outcome.exits(1).says(&[&format!("`{name}` has `cleanup.policy={policy}`"), "`marker_topic`"]);
        }
    }
    assert_eq!(topic.rows(), numbered(0..3));
}

#[test]
fn an_event_time_that_is_too_far_ahead_for_its_topic_becomes_the_present() {
    let _broker = broker::steady();
    let now = || jiff::Timestamp::now().as_millisecond();
    let started = now();
    let times = [started + 600_000, started + 20 * 3_600_000];
    let patient = json!({"message.timestamp.after.max.ms": 86_400_000});
    for (topic, kept) in [(Topic::create("ahead", 1), 1), (Topic::create_with("far-ahead", 1, &patient), 2)] {
        let project = writer(topic.0, &times.map(|at| json!({"at": at})), "timestamp = 'event'");
        project.run(&["sources.in.time={ field = 'at', unit = 'ms' }"]).succeeds();
        let sent: Vec<_> = topic.messages().iter().map(|it| it["timestamp"].as_i64().unwrap()).collect();
        assert_eq!((sent.len(), &sent[..kept]), (2, &times[..kept]));
        assert!(sent[kept..].iter().all(|time| (started..=now()).contains(time)), "{sent:?}");
    }
}
