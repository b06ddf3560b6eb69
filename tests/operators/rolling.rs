//! Rolling aggregates.

use std::collections::BTreeSet;

use wasmill_tests::{Value, assert_same_rows, json};

use crate::{events, pipeline, run_through_kills, split_late, ts};

const FIGURES: &str = "
[operators.op]
type = 'rolling'
input = 'events'
key = 'k'
bucket = '10ms'

[operators.op.aggregate]
n = { of = 'count()', over = '10ms' }
total = { of = 'sum(v)', over = '3s' }
lefts = { of = 'count()', over = '100ms', where = 'side == \"left\"' }
kinds = { of = 'count_distinct(v)', over = '100ms' }";

#[test]
fn each_record_gets_its_figures_once_through_kills() {
    let events = events(2000);
    let project = pipeline(FIGURES, &["late"], &events);
    run_through_kills(&project);
    let (mut expected, late) = split_late(&events);
    let plain = |event: &Value| {
        (event["k"].as_i64(), ts(event).div_euclid(10), event["v"].as_i64().unwrap(), event["side"] == "left")
    };
    let facts: Vec<_> = expected.iter().map(plain).collect();
    for (index, event) in expected.iter_mut().enumerate() {
        let (key, bucket, ..) = facts[index];
        let over = |buckets| {
            facts[..=index].iter().filter(move |old| old.0 == key && (0..buckets).contains(&(bucket - old.1)))
        };
        event["n"] = over(1).count().into();
        event["total"] = over(300).map(|old| old.2).sum::<i64>().into();
        event["lefts"] = over(10).filter(|old| old.3).count().into();
        event["kinds"] = over(10).map(|old| old.2).collect::<BTreeSet<_>>().len().into();
    }
    assert_same_rows(&project.rows("out"), &expected);
    assert_same_rows(&project.rows("late"), &late);
}

#[test]
fn only_the_first_record_of_a_bucket_reads_the_earlier_ones() {
    let events: Vec<_> = (0..2000).map(|ts| json!({ "k": 1, "ts": ts, "v": ts, "side": "left" })).collect();
    let project = pipeline(FIGURES, &[], &events);
    // Bucket b has b earlier ones. In the first five, which are too few for totals to be kept, every
    // record reads them, and all but the first read their own too. The fifth's second record has five.
    let at_the_start: usize = (0..4).map(|earlier| 9 * (earlier + 1)).sum::<usize>() + 5;
    let reads = (0..200).sum::<usize>() + at_the_start;
    project.run(&[]).succeeds().says(&[&format!("buckets_read={reads}")]);
    let last = project.rows("out").into_iter().max_by_key(ts).unwrap();
    assert_eq!([&last["n"], &last["total"], &last["kinds"]], [10, 1_999_000, 100]);
}

#[test]
fn a_record_behind_the_watermark_is_counted_until_its_bucket_is_gone() {
    let events = [0, 2000, 3500, 2500, 100].map(|ts| json!({ "k": 1, "ts": ts, "v": 1, "side": "left" }));
    let project = pipeline(FIGURES, &["late"], &events);
    project.run(&["parallelism=1"]).succeeds().says(&["incomplete=1"]);
    let totals: Vec<_> = project.rows("out").iter().map(|row| row["total"].clone()).collect();
    assert_eq!(totals, [1, 2, 2, 2]);
    assert_eq!(project.rows("late"), events[4..]);
}

#[test]
fn a_figure_may_be_of_an_expression_and_null_keys_are_one_key() {
    let rolling = "[operators.op]\ntype = 'rolling'\ninput = 'events'\nkey = 'k'\nbucket = '1s'\n\
                   aggregate.paid = { of = 'sum(price * qty)', over = '2s' }\n\
                   aggregate.dearest = { of = 'max_by(ts, price)', over = '2s' }";
    let event = |(ts, price)| json!({ "ts": ts, "k": null, "price": price, "qty": 3 });
    let project = pipeline(rolling, &[], &[(0, 1.1), (1000, 0.1), (2000, 0.2)].map(event));
    project.run(&[]).succeeds();
    let figures: Vec<_> =
        project.rows("out").iter().map(|row| json!([row["paid"], row["dearest"]])).collect();
    assert_eq!(figures, [json!([3.3, 0]), json!([3.6, 0]), json!([0.9, 2000])]);
}
