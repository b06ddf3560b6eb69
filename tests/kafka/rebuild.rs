//! `--rebuild` and `wasmill trace` over a topic.

use std::ops::Range;

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::json;

use crate::reader;

const SUMS: &str = "stop = 'latest'\non_end = 'hold'\ntime = { field = 'n', unit = 's', max_delay = '0s' }
[operators.sums]\ntype = 'window'\ninput = 'in'\nkey = 'k'\naggregate = { total = 'sum(n)' }
window = { type = 'tumbling', size = '10s' }";

fn fill(topic: &Topic, numbers: Range<u64>) {
    topic.produce(numbers.map(|n| json!({"value": json!({"n": n, "k": "a"}).to_string(), "partition": 0})));
}

#[test]
fn a_rebuild_needs_only_the_offsets_that_its_windows_cover() {
    let _broker = broker::steady();
    let topic = Topic::create("rebuilt", 1);
    fill(&topic, 0..95);
    let project = reader(topic.0, SUMS);
    let sums = "sinks.out.input=sums";
    assert_eq!(project.run(&[sums]).succeeds().rows().len(), 9);
    topic.trim(20);
    fill(&topic, 95..121);

    let traced = project.wasmill(&["trace", "sums", "a", "--from", "checkpoints"]).succeeds().rows();
    let offsets = traced.iter().filter_map(|line| line["offset"].as_u64());
    assert_eq!(Vec::from_iter(offsets), Vec::from_iter(95..121));

    let rebuild =
        |size: &str| project.run(&[sums, &format!("operators.sums.window.size={size}"), "--rebuild=sums"]);
    rebuild("2m").exits(2).says(&["no longer has the offsets 0 to 19 of rebuilt/0"]);
    let rows = rebuild("1m").succeeds().rows();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["total"])), [&json!((60..120).sum::<u64>())]);
}
