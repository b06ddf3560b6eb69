//! Each optimisation shows in a counter, and none changes a result.

use wasmill_tests::{Value, assert_same_rows, json};

use crate::{project, side_sink};

const RECORDS: u64 = 6000;
const TUMBLING: &str = "window = { type = 'tumbling', size = '1s' }";

/// The counter of this name in a closing summary.
fn counter(summary: &str, name: &str) -> Option<u64> {
    summary.split([' ', '(', ')']).find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}

/// Runs the operator with and without the optimisations, and returns both summaries.
fn compare(operator: &str, mut record: impl FnMut(u64, &mut fastrand::Rng) -> Value) -> [String; 2] {
    let rng = &mut fastrand::Rng::with_seed(1);
    let records: Vec<_> = (0..RECORDS).map(|id| record(id, rng)).collect();
    let operator = format!("key = 'k'\n{operator}\n{}{}", side_sink("late"), side_sink("errors"));
    let runs = ["operators.op.optimize=true", "operators.op.optimize=false"].map(|setting| {
        let project = project("unit = 'ms'", &operator, records.clone());
        let outcome = project.run(&["parallelism=2", setting]).succeeds().says(&["6,000 in"]);
        (project, outcome.stderr)
    });
    assert!(!runs[0].0.rows("out").is_empty());
    for folder in ["out", "late", "errors"] {
        assert_same_rows(&runs[0].0.rows(folder), &runs[1].0.rows(folder));
    }
    runs.map(|(_, summary)| summary)
}

fn counters(summaries: &[String; 2], name: &str) -> [u64; 2] {
    summaries
        .each_ref()
        .map(|summary| counter(summary, name).unwrap_or_else(|| panic!("no {name} in {summary}")))
}

#[test]
fn panes_add_a_record_once() {
    // `last` keeps local-global aggregation out of the count.
    let operator = "window = { type = 'sliding', size = '3s', slide = '100ms' }\n\
                    aggregate = { total = 'sum(v)', closer = 'last(v)' }";
    let summaries = compare(operator, |id, rng| json!({ "ts": id, "k": rng.u8(..5), "v": rng.f64() }));
    assert_eq!(counters(&summaries, "adds"), [RECORDS, 30 * RECORDS]);
}

#[test]
fn a_batch_reads_and_writes_each_key_once() {
    let operator = "window = { type = 'session', gap = '1h' }\naggregate.n = 'count()'";
    let summaries = compare(operator, |id, _| json!({ "ts": id, "k": id % 4 }));
    for name in ["state_reads", "state_writes"] {
        let [batched, single] = counters(&summaries, name);
        assert!(batched < RECORDS / 20 && single >= RECORDS, "{name}: {batched} and {single}");
    }
}

/// Nine records in ten have one key. A few are stragglers, and a few are bad.
fn skewed(id: u64, rng: &mut fastrand::Rng) -> Value {
    let time = id as i64 - if rng.u8(..50) == 0 { rng.i64(0..3000) } else { 0 };
    let key = if rng.u8(..10) > 0 { 0 } else { rng.u16(1..1000) };
    let value = if rng.u8(..100) == 0 { json!("none") } else { json!(rng.f64() * 1e6) };
    json!({ "ts": time, "k": key, "v": value, "u": rng.u8(..) })
}

#[test]
fn a_hot_key_is_combined_before_the_shuffle() {
    let rest = "allowed_lateness = '500ms'\n\
                aggregate = { total = 'sum(v)', p = 'approx_percentile(v, 0.9)', users = 'count_distinct(u)' }";
    for window in [TUMBLING, "window = { type = 'sliding', size = '1s', slide = '400ms' }"] {
        let [on, off] = compare(&format!("{window}\n{rest}"), skewed);
        assert!(counter(&on, "combined").unwrap() > RECORDS * 8 / 10, "{on}");
        assert!(counter(&on, "adds").unwrap() < RECORDS * 2 / 10, "{on}");
        assert!(on.contains(" late") && on.contains(" bad"), "{on}");
        assert_eq!(counter(&off, "combined"), None);
    }
}

#[test]
fn nothing_is_combined_where_it_would_not_pay_or_order_matters() {
    let [many_keys, _] = compare(
        &format!("{TUMBLING}\naggregate.n = 'count()'"),
        |id, _| json!({ "ts": id, "k": id / 3 * 2 + id % 3 / 2 }),
    );
    assert_eq!(counter(&many_keys, "combined"), Some(0));
    for operator in [
        format!("{TUMBLING}\naggregate.x = 'first(v)'"),
        format!("{TUMBLING}\naggregate.n = 'count()'\nearly.every = 100"),
        "window = { type = 'count', size = 100 }\naggregate.n = 'count()'".to_owned(),
    ] {
        assert_eq!(counter(&compare(&operator, skewed)[0], "combined"), None, "{operator}");
    }
}

#[test]
fn distinct_counts_over_one_field_share_a_set() {
    let operator = "window = { type = 'tumbling', size = '1h' }\n\
                    aggregate.all = 'count_distinct(u)'\n\
                    aggregate.early_birds = 'count_distinct(u) where ts < 3000'\n\
                    aggregate.even = 'count_distinct(u) where u % 2 == 0'";
    let summaries = compare(operator, |id, _| json!({ "ts": id, "k": 0, "u": id % 1000 }));
    assert_eq!(counters(&summaries, "set_cells"), [1000, 2500]);
}
