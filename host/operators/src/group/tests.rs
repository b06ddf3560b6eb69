use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;
use wasmill_core::batch::{Batch, Header, Origin};
use wasmill_core::operator::Harness;
use wasmill_core::state::Times;

use super::*;
use crate::aggregate::model::{BY_ARRIVAL, Choice, MERGEABLE, apply, final_table, sorted};
use crate::testing::{Emitted, Event, Subject, random_events, with_retractions};

const NOW: Times = Times { event: 0, processing: 0 };

fn group(settings: &str) -> Subject {
    let subject = Subject::define::<Settings>(&format!("input = 'in'\n{settings}")).unwrap();
    Subject { always_ends: true, follows_clock: false, ..subject }
}

/// Records `{"v": …}` of these JSON texts. One that follows a `~` is retracted.
fn changelog<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> Vec<Event> {
    let event = |value: &str| Event::new(0, &format!(r#"{{"v":{}}}"#, value.trim_start_matches('~')));
    let change = |value: &str| if value.starts_with('~') { event(value).retraction() } else { event(value) };
    values.into_iter().map(|value| change(value.as_ref())).collect()
}

fn run(subject: &Subject, events: &[Event]) -> Emitted {
    subject.run_with(events, 1024, usize::MAX, &mut Rng::with_seed(1))
}

#[test]
fn results_match_a_model_that_keeps_every_record() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        // Counts and sums alone are added a column at a time.
        let models = if seed % 6 == 1 { &MERGEABLE[..2] } else { &[&MERGEABLE[..], &BY_ARRIVAL].concat() };
        let choice = Choice::random(models, rng);
        let optimize = rng.u8(..4) > 0;
        let ttl = if rng.u8(..3) == 0 { "ttl = '1h'" } else { "" };
        let settings = format!("key = 'k'\noptimize = {optimize}\n{ttl}\n{}", choice.setting());
        let (mut subject, mut events) = (group(&settings), random_events(rng, 1));
        if seed % 2 == 0 {
            events = with_retractions(events, rng);
        }
        if seed % 5 < 2 {
            subject = subject.holding(seed % 2 == 0);
        } else if seed % 2 == 0 {
            subject = subject.over_changelog();
        }

        let mut groups = BTreeMap::<_, Vec<_>>::new();
        let mut changes = 0;
        for event in &events {
            let records = groups.entry(event.record["k"].as_u64()).or_default();
            let result = |records: &[_]| (!records.is_empty()).then(|| choice.fill(json!({}), records));
            let before = result(records);
            apply(records, event);
            let after = result(records);
            changes += if before == after { 0 } else { before.iter().chain(&after).count() };
        }
        groups.retain(|_, records| !records.is_empty());
        let expected = sorted(groups.iter().map(|(key, records)| choice.fill(json!({ "k": key }), records)));

        let emitted = subject.run(&events, rng);
        assert_eq!(final_table(&emitted.changes()), expected, "seed {seed}:\n{settings}");
        let found = emitted.main.len();
        assert!(found == changes || (optimize && found < changes), "seed {seed}: {found} of {changes}");
    }
}

#[test]
fn a_change_waits_only_for_as_long_as_records_come_quickly() {
    for (settings, records, wait) in [
        ("", 49, None),
        ("", 1000, Some(20)),
        ("", 30_000, Some(500)),
        ("max_latency = '7ms'", 1000, Some(7)),
        ("max_latency = '0s'", 1000, None),
    ] {
        let subject = group(&format!("aggregate.n = 'count()'\n{settings}")).holding(false);
        let mut harness = Harness::open(&*subject.factory, "op", Default::default(), NOW).unwrap();
        let mut batch = Batch::default();
        (0..records).for_each(|_| batch.push(Header::new(Origin::NONE), b"{}"));
        harness.call(&batch, 0).unwrap();
        assert_eq!(harness.operator.holds_until(), wait, "{records} records, {settings}");
        for now in wait.into_iter().flat_map(|wait| [wait - 1, wait]) {
            assert!(harness.out.batch.is_empty());
            harness.now.processing = now;
            harness.call(&Batch::default(), 0).unwrap();
        }
        assert!(
            harness.out.batch.rows().map(|row| row.value).eq([format!("{{\"n\":{records}}}").as_bytes()])
        );
    }
}

/// The results of one aggregate as these values come and go.
fn results(aggregate: &str, values: &str) -> String {
    let subject = group(&format!("optimize = false\naggregate.a = {{ {aggregate} }}")).over_changelog();
    let emitted = subject.run(&changelog(values.split(' ')), &mut Rng::with_seed(1));
    assert_eq!(emitted.bad, [""; 0]);
    let changes = emitted.changes();
    let results = changes.iter().filter_map(|change| change.strip_prefix("+{\"a\":")?.strip_suffix('}'));
    results.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_retraction_brings_the_next_value_out() {
    let binary = "of = 'max(v)', collate = 'binary'";
    for (aggregate, values, expected) in [
        (
            "of = 'min(v)'",
            "1e30 -0.5 -12 0.25 0 -1e-3 ~-12 ~-0.5 ~-1e-3 ~0",
            "1000000000000000000000000000000 -0.5 -12 -0.5 -0.001 0 0.25",
        ),
        ("of = 'max(v)'", "1.0 1 1.00 ~1.00 ~1.0", "1.0 1.00 1.0 1"),
        ("of = 'max(v)'", r#""9s" "10s" "11s" ~"11s""#, r#""9s" "10s" "11s" "10s""#),
        (binary, r#""9s" "10s" "a" "" ~"a" ~"9s""#, r#""9s" "a" "9s" "10s""#),
        (
            binary,
            r#""-Infinity" 2 "NaN" "Infinity" ~"NaN" ~"Infinity" ~2"#,
            r#""-Infinity" 2 "NaN" "Infinity" 2 "-Infinity""#,
        ),
        (binary, "false true ~true", "false true false"),
        (
            "of = 'sum(v)'",
            r#"1 "Infinity" "-Infinity" ~"Infinity" ~"-Infinity""#,
            r#"1 "Infinity" "NaN" "-Infinity" 1"#,
        ),
        (
            "of = 'sum(v)'",
            "null 9223372036854775807 0.5 ~9223372036854775807 ~0.5",
            "null 9223372036854775807 9223372036854775807.5 0.5 null",
        ),
        ("of = 'avg(v)', distinct = true", "1 1.0 4 ~1 ~1.0", "1.0 2.5 4.0"),
        ("of = 'list(v)', distinct = true", "2 1 2.0 ~2 ~2 2", "[2] [2,1] [1] [1,2]"),
        ("of = 'list(this)'", "2 null ~2", r#"[{"v":2}] [{"v":2},{"v":null}] [{"v":null}]"#),
        // The group has never had these.
        ("of = 'min(v)'", "~5 3 ~2 4 ~3", "3 4"),
        ("of = 'count_distinct(v)'", "~5 3 ~2 4", "1 2"),
    ] {
        assert_eq!(results(aggregate, values), expected, "{aggregate} of {values}");
    }
}

#[test]
fn times_and_long_texts_keep_their_order_under_retractions() {
    let long = |end| format!("\"{}{end}\"", "x".repeat(70_000));
    let times = ["2024-03-01T11:00:00+02:00", "2024-03-01T10:00:00Z", "2024-03-01T10:00:00.5Z"];
    for ascending in [times.map(|time| format!("{time:?}")).to_vec(), ('a'..'g').map(long).collect()] {
        let retractions = ascending.iter().map(|value| format!("~{value}"));
        let values: Vec<_> = ascending.iter().cloned().chain(retractions).collect();
        assert!(results("of = 'min(v)'", &values.join(" ")) == ascending.join(" "));
    }
}

#[test]
fn distinct_gives_each_key_once_and_groups_nulls() {
    let subject = group("key = 'v'\noptimize = false");
    assert_eq!(subject.shape.retractions, Retractions::Follows);
    let emitted = run(&subject, &changelog(["1", "null", "1.0", "null"]));
    assert_eq!(emitted.changes(), [r#"+{"v":1}"#, r#"+{"v":null}"#]);
}

#[test]
fn a_group_is_forgotten_a_ttl_after_its_last_record() {
    let subject = group("ttl = '10ms'\naggregate.n = 'count_distinct(v)'");
    let event = |(time, v)| Event::new(time, &json!({ "v": v }).to_string());
    let events = [(0, 1), (9, 2), (18, 2), (27, 3), (37, 3)].map(event);
    let changes = run(&Subject { follows_clock: true, ..subject }, &events).changes();
    let expected = [('+', 1), ('-', 1), ('+', 2), ('-', 2), ('+', 3), ('+', 1)];
    assert_eq!(changes, expected.map(|(sign, n)| format!(r#"{sign}{{"n":{n}}}"#)));
}

#[test]
fn an_emptied_group_leaves_no_state() {
    let subject =
        group("aggregate = { a = 'min(v)', b = 'count_distinct(v)', c = 'last(v)' }").over_changelog();
    let emitted = run(&Subject { keeps_state: false, ..subject }, &changelog(["1", "2", "~1", "~2"]));
    assert_eq!(final_table(&emitted.changes()), [""; 0]);
}

#[test]
fn a_row_reads_and_writes_the_same_however_many_values_its_key_has() {
    let aggregates = "aggregate = { lo = 'min(v)', hi = 'max(v)', n = 'count_distinct(v)', \
                      sum = { of = 'sum(v)', distinct = true } }\noptimize = false";
    let [small, large] = [50, 2000].map(|count| {
        // The least and the greatest go in turn.
        let retracted =
            (0..count).map(|n| format!("~{}", if n % 2 == 0 { n / 2 } else { count - 1 - n / 2 }));
        let events = changelog((0..count).map(|n| n.to_string()).chain(retracted));
        let subject = group(aggregates).over_changelog();
        let mut harness = Harness::open(&*subject.factory, "op", Default::default(), NOW).unwrap();
        let (mut batch, header) = (Batch::default(), Header::new(Origin::NONE));
        for event in &events[..count] {
            Harness::push(&mut batch, &subject.shape.inputs[0], header, event.text.as_bytes()).unwrap();
        }
        harness.process(&batch, |_| Ok(())).unwrap();
        let (state, _) = harness.snapshot().unwrap();
        assert!(state.entries().all(|entry| entry.stored.unwrap().value.len() < 128), "a cell has grown");
        run(&subject, &events).cells_read / events.len()
    });
    assert!(large <= small, "{small} and then {large} cells for each row");
}

#[test]
fn cells_are_described_from_the_schema_alone() {
    let mut subject =
        group("aggregate = { hi = { of = 'max(v)', collate = 'binary' }, n = 'count_distinct(v)' }");
    subject.shape.schema.fix("input", "a changelog");
    let subject = subject.over_changelog();
    let cells = |table| subject.describe(&changelog(["1", "2", "2"]), table);
    assert_eq!(cells("groups"), [json!({ "hi": 2, "n": 2 })]);
    assert_eq!(cells("members")[0], json!({ "member": 1 }));
    assert_eq!(cells("candidates")[0], json!({ "of": "max(v)", "value": 2, "records": 2 }));
}
