//! Changelogs, tombstones, keys and headers on their way through topics.

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::{Value, json};

use crate::{reader, writer};

const SUM: &str = "stop = 'latest'
    [operators.sum]
    type = 'window'
    input = 'in'
    window = { type = 'count', size = 2 }
    aggregate.total = 'sum(n)'";

fn changelog() -> [Value; 3] {
    [json!({"k": "a", "n": 1}), json!({"_retract": true, "k": "a", "n": 1}), json!({"k": "a", "n": 2})]
}

#[test]
fn a_changelog_comes_back_as_one_or_stops_the_job() {
    let _broker = broker::steady();
    writer("changes", &changelog(), "key = 'k'").run(&[]).succeeds();
    let project =
        reader("changes", "stop = 'latest'\n[operators.only]\ntype = 'map'\ninput = 'in'\nkeep = ['k', 'n']");
    assert_eq!(project.run(&["sinks.out.input=only"]).succeeds().rows(), changelog());
    let summed = reader("changes", SUM).run(&["sinks.out.input=sum"]).exits(1);
    let place = format!("changes/0, offset {} is a retraction", Topic("changes").offset(1));
    assert_eq!(summed.says(&[&place, "operator `sum`"]).stdout, "");
}

#[test]
fn a_changelog_with_no_key_keeps_its_order_among_many_partitions() {
    let _broker = broker::steady();
    let topic = Topic::create("unkeyed-changes", 8);
    let rows: Vec<_> = (0..20).flat_map(|_| changelog()).collect();
    writer(topic.0, &rows, "").run(&["sources.in.changelog=true", "sources.in.rate=50"]).succeeds();
    assert_eq!(topic.rows(), rows);
    let messages = topic.messages();
    assert!(messages.iter().all(|message| message["partition"] == messages[0]["partition"]));
}

#[test]
fn a_retraction_that_became_a_tombstone_is_not_skipped_in_silence() {
    let _broker = broker::steady();
    writer("upserts", &changelog(), "key = 'k'\ntombstones = true").run(&[]).succeeds();
    assert_eq!(Topic("upserts").messages()[1]["value"], Value::Null);
    let project = reader("upserts", SUM);
    let place = format!("upserts/0, offset {} is a tombstone", Topic("upserts").offset(1));
    project.run(&["sinks.out.input=sum"]).exits(1).says(&[&place, "on_tombstone"]);
    let skipped = project.run(&["--fresh", "sinks.out.input=sum", "sources.in.on_tombstone=skip"]);
    assert_eq!(skipped.succeeds().rows()[0]["total"], 3);
}

#[test]
fn a_copy_keeps_keys_headers_and_tombstones() {
    let _broker = broker::steady();
    let original = Topic::create("original", 1);
    original.produce([
        json!({"key": "a", "value": r#"{"n": 1, "by": "x"}"#, "headers": {"trace": "4bf9", "bin": [255], "no": null}}),
        json!({"key": [255, 0], "value": r#"{"n": 0, "by": "y"}"#}),
        json!({"key": "a", "headers": {"why": "gone"}}),
        json!({"key": "", "value": r#"{"_retract":true,"n":2,"by":"z"}"#}),
    ]);
    let parts = |topic: &Topic| -> Vec<_> {
        topic.messages().iter().map(|it| json!([it["key"], it["value"], it["headers"]])).collect()
    };
    let copy = Topic::create_with("original-copy", 1, &json!({"cleanup.policy": "compact"}));
    let project = broker::project(
        "checkpoint.dir = 'checkpoints'
         sources.in = { type = 'kafka', brokers = BROKERS, topic = 'original', stop = 'latest' }
         operators.some = { type = 'filter', input = 'in', where = 'n > 0' }
         sinks.copy = { type = 'kafka', input = 'in', brokers = BROKERS, topic = 'original-copy' }
         sinks.part = { type = 'kafka', input = 'some', brokers = BROKERS, topic = 'original-part' }",
    );
    project.run(&[]).succeeds();
    let mut expected = parts(&original);
    assert_eq!(parts(&copy), expected);
    expected.remove(1);
    assert_eq!(parts(&Topic("original-part")), expected);

    let rekeyed = ["--fresh", "sinks.part.topic=original-rekeyed", "sinks.part.key=by"];
    project.run(&rekeyed).exits(1).says(&["is a tombstone, and only some"]);
    project.run(&[&rekeyed[..], &["sources.in.on_tombstone=skip"]].concat()).succeeds();
    assert_eq!(parts(&Topic("original-rekeyed"))[0], json!(["x", expected[0][1], expected[0][2]]));
}
