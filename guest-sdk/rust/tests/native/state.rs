//! Every kind of state, with reads that must see the writes of the same batch.

use std::time::Duration;

use serde::Deserialize;
use wasmill_sdk::testing::{Harness, Record};
use wasmill_sdk::*;

use crate::{keyed, message};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Add(i64),
    Remove(i64),
    From(i64),
    Clear,
    Show,
}

struct Everything {
    last: ValueState<i64>,
    list: ListState<i64>,
    map: MapState<i64, u32>,
    most: ReducingState<i64>,
    text: AggregatingState<String, i64>,
    all: ListState<i64>,
    rules: MapState<String, i64>,
}

impl Operator for Everything {
    type Input<'a> = Step;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            last: setup.value("last"),
            list: setup.list("list"),
            map: setup.map("map"),
            most: setup.reducing("most", i64::max),
            text: setup.aggregating("text", |text: &mut String, n: i64| text.push_str(&n.to_string())),
            all: setup.split_list("all"),
            rules: setup.broadcast("rules"),
        })
    }

    fn on_record(&self, step: Step, cx: &Context) -> Result {
        match step {
            Step::Add(n) => {
                self.last.set(cx, n);
                self.list.push(cx, &n)?;
                self.map.update(cx, &n, |times| *times += 1)?;
                self.most.add(cx, n)?;
                self.text.add(cx, n)?;
                self.all.push(cx, &n)
            }
            Step::Remove(n) => self.map.remove(cx, &n),
            Step::From(n) => cx.emit(&self.map.iter_from(cx, &n)?.collect::<Result<Vec<_>>>()?),
            Step::Clear => {
                self.last.clear(cx);
                self.list.clear(cx);
                self.map.clear(cx);
                self.most.clear(cx);
                self.text.clear(cx);
                Ok(())
            }
            Step::Show => {
                let map = self.map.iter(cx).collect::<Result<Vec<_>>>()?;
                let keyed =
                    (self.last.get(cx)?, self.list.to_vec(cx)?, map, self.most.get(cx)?, self.text.get(cx)?);
                cx.emit(&(keyed, self.all.to_vec(cx)?, self.rules.get(cx, "limit")?))
            }
        }
    }

    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        self.rules.insert(cx, "limit", &record.parse()?)
    }
}

#[test]
fn reads_see_the_writes_of_their_own_batch() {
    let mut test = Harness::new::<Everything>().unwrap();
    let add = |key, n| Record::new(json!({"add": n})).key(key);
    let [show, clear] = ["show", "clear"].map(|step| Record::new(step).key("a"));
    let first = [add("a", 5), add("a", -2), add("b", 9), add("a", 5), Record::broadcast(3), show.clone()];
    test.send(first.into_iter().chain([clear, show])).unwrap();
    assert_eq!(
        test.output(),
        [
            json!([[5, [5, -2, 5], [[-2, 1], [5, 2]], 5, "5-25"], [5, -2, 9, 5], 3]),
            json!([[null, [], [], null, null], [5, -2, 9, 5], 3])
        ]
    );
    let stored = ["last", "list", "map", "most", "text", "rules"].map(|name| test.state(name, "b"));
    assert_eq!(json!(stored), json!([9, [9], [[9, 1]], 9, "9", [["limit", 3]]]));
}

#[test]
fn reading_ahead_keeps_a_value_that_the_batch_has_set() {
    let mut test = Harness::new::<Everything>().unwrap();
    test.record("b", 0, json!({"add": 1})).unwrap();
    let steps =
        [("a", json!({"remove": 0})), ("b", json!({"add": 2})), ("a", json!("show")), ("b", json!("show"))];
    test.send(steps.map(|(key, step)| Record::new(step).key(key))).unwrap();
    assert_eq!(test.output()[1][0][0], 2);
}

#[test]
fn long_maps_and_lists_are_read_whole_and_in_order() {
    let mut test = Harness::new::<Everything>().unwrap();
    let added: Vec<i64> = (-300..300).rev().collect();
    let steps = added.iter().map(|n| json!({"add": n}));
    test.send(keyed(steps.chain([json!("show"), json!({"remove": 298}), json!({"from": 297})]))).unwrap();
    let output = test.output();
    assert_eq!(output[0][0][1], json!(added));
    assert_eq!(output[0][0][2], json!((-300..300).map(|n| (n, 1)).collect::<Vec<_>>()));
    assert_eq!(output[1], json!([[297, 1], [299, 1]]));
}

struct Forgetful {
    by_event: ValueState<i64>,
    by_clock: ListState<i64>,
}

impl Operator for Forgetful {
    type Input<'a> = i64;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            by_event: setup.value(State::named("by_event").event_time_ttl(Millis(10))),
            by_clock: setup.list(State::named("by_clock").processing_time_ttl(Duration::from_secs(2))),
        })
    }

    fn on_record(&self, n: i64, cx: &Context) -> Result {
        cx.emit(&self.by_event.get(cx)?)?;
        self.by_event.set(cx, n);
        self.by_clock.push(cx, &n)
    }
}

#[test]
fn values_and_elements_expire() {
    let mut test = Harness::new::<Forgetful>().unwrap();
    test.send([0, 9, 19].map(|time| Record::new(time).key("k").at(time).after_watermark(time))).unwrap();
    assert_eq!(json!(test.output()), json!([null, 0, null]));
    test.advance_clock(Duration::from_secs(1)).unwrap();
    test.record("k", 20, 20).unwrap();
    test.advance_clock(Duration::from_secs(1)).unwrap();
    assert_eq!(test.state("by_clock", "k"), json!([20]));
}

/// Keeps its last record at the config's version, and can migrate from the versions that it lists.
struct Versioned(ValueState<String>);

impl Operator for Versioned {
    type Input<'a> = String;

    fn open(setup: &mut Setup) -> Result<Self> {
        let (version, readable): (u16, Vec<u16>) = setup.config()?;
        let state = readable.into_iter().fold(State::named("last").version(version), |state, from| {
            state.migrate_from(from, move |old: String| Ok(format!("{old} from {from}")))
        });
        Ok(Self(setup.value(state)))
    }

    fn on_record(&self, text: String, cx: &Context) -> Result {
        self.0.set(cx, text);
        Ok(())
    }
}

#[test]
fn an_upgrade_migrates_or_is_refused() {
    let at_version_1 = || {
        let mut test = Harness::with_config::<Versioned>(json!([1, []])).unwrap();
        test.record("k", 0, "x").unwrap();
        test
    };
    assert_eq!(
        at_version_1().upgrade::<Versioned>(json!([3, [1, 2]])).unwrap().state("last", "k"),
        "x from 1"
    );
    let at_version_2 = || at_version_1().upgrade::<Versioned>(json!([2, [1]])).unwrap();
    assert_eq!(
        at_version_2().upgrade::<Versioned>(json!([3, [1, 2]])).unwrap().state("last", "k"),
        "x from 1"
    );
    for (config, reason) in [
        (json!([1, []]), "is at version 1, older than the stored 2"),
        (json!([3, [2]]), "has no migration from version 1"),
        (json!([3, [1]]), "needs a `migrate_from` for version 2 too"),
        (json!([1, [1]]), "is at version 1, so it cannot migrate from 1"),
    ] {
        assert_eq!(
            message(at_version_2().upgrade::<Versioned>(config)),
            format!("the state `last` {reason}")
        );
    }
}
