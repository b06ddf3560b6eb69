//! Input, output, errors, config, metrics and own memory.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Deserialize;
use wasmill_sdk::testing::{Harness, Record};
use wasmill_sdk::*;

use crate::{keyed, message};

#[derive(Deserialize)]
struct Config {
    most: i64,
}

#[derive(Deserialize)]
struct Payment {
    amount: i64,
}

struct Balance {
    config: Config,
    total: ValueState<i64>,
    seen: Counter,
    last: Gauge,
}

impl Operator for Balance {
    type Input<'a> = Payment;

    fn open(setup: &mut Setup) -> Result<Self> {
        let seen = setup.counter("seen");
        let last = setup.gauge("last");
        Ok(Self { config: setup.config()?, total: setup.value("total"), seen, last })
    }

    fn on_record(&self, Payment { amount }: Payment, cx: &Context) -> Result {
        self.seen.add(1);
        self.last.set(amount as f64);
        self.total.update(cx, |total| *total += amount)?;
        cx.emit(&(cx.key(), cx.time()?, self.total.get(cx)?))?;
        if amount > self.config.most { Err("too much".into()) } else { Ok(()) }
    }
}

fn balance() -> Harness {
    Harness::with_config::<Balance>(json!({"most": 10})).unwrap()
}

#[test]
fn a_bad_record_leaves_no_trace_and_its_neighbours_count_once() {
    let mut test = balance();
    let sent = test.send(keyed([1, 11, 2, 12].map(|amount| json!({"amount": amount}))));
    assert_eq!(message(sent), "too much");
    assert_eq!(test.output(), [json!(["k", 0, 1]), json!(["k", 0, 3])]);
    assert_eq!(test.state("total", "k"), 3);
    assert_eq!((test.metric("seen"), test.metric("last")), (Some(2.0), Some(2.0)));
}

#[test]
fn errors_name_the_field_or_the_setting() {
    let mut test = balance();
    let mut refusal = |record: Record| message(test.send([record.key("k")]));
    assert_eq!(refusal(Record::new(json!({}))), "the record: missing field `amount`");
    assert_eq!(
        refusal(Record::new(json!({"amount": "1"}))),
        "`amount` in the record: invalid type: string \"1\", expected i64"
    );
    assert!(refusal(Record::raw("{oops")).starts_with("the record is not JSON"));
    assert!(refusal(Record::new(json!({"amount": 1}))).contains("give its source a `time`"));
    assert_eq!(message(Harness::new::<Balance>()), "the config: missing field `most`");
}

#[test]
#[should_panic(expected = "the state `total` needs a key")]
fn keyed_state_without_a_key_says_so() {
    drop(balance().record((), 0, json!({"amount": 1})));
}

#[test]
fn a_key_is_emitted_as_the_value_that_it_was() {
    let mut test = balance();
    for key in [json!("a\"\n"), json!("é"), json!(u64::MAX), json!(["EWR", 7])] {
        test.record(&key, 5, json!({"amount": 1})).unwrap();
        assert_eq!(test.output(), [json!([key, 5, 1])]);
    }
}

struct Mixer(Output);

impl Operator for Mixer {
    type Input<'a> = Side<Payment, Raw<'a>>;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.output("bytes")))
    }

    fn on_record(&self, record: Self::Input<'_>, cx: &Context) -> Result {
        match record {
            Side::Left(payment) => {
                // JSON has no keys of this type, so the attempt fails half way.
                assert!(cx.emit(&BTreeMap::from([((1, 2), 3)])).is_err());
                cx.emit_watermark(payment.amount);
                cx.emit(&(cx.key(), payment.amount))?;
            }
            Side::Right(Raw(bytes)) => cx.emit_raw(self.0, bytes),
        }
        Ok(())
    }
}

#[test]
fn two_inputs_have_a_type_each_and_bytes_pass_untouched() {
    let mut test = Harness::new::<Mixer>().unwrap();
    test.send([Record::raw([0xff, 0]).right(), Record::new(json!({"amount": 7}))]).unwrap();
    assert_eq!(test.raw_output("bytes"), [[0xff, 0]]);
    assert_eq!(test.output(), [json!([null, 7])]);
    assert_eq!(test.emitted_watermark(), Some(7));
}

#[test]
fn two_inputs_select_the_fields_of_both_unless_one_needs_all() {
    assert_eq!(Side::<Payment, Config>::fields(), Some(vec!["amount", "most"]));
    assert_eq!(Side::<Payment, Payment>::fields(), Some(vec!["amount"]));
    assert_eq!(Side::<Payment, Raw>::fields(), None);
}

#[derive(Deserialize)]
struct Dotted {
    #[serde(rename = "a.b")]
    inner: Option<i64>,
}

struct Nested;

impl Operator for Nested {
    type Input<'a> = Dotted;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn on_record(&self, record: Dotted, cx: &Context) -> Result {
        cx.emit(&record.inner)
    }
}

#[test]
fn a_field_with_dots_is_a_path_or_a_name() {
    let mut test = Harness::new::<Nested>().unwrap();
    test.send([r#"{"a":{"b":1,"c":2}}"#, r#"{"a.b":3}"#, r#"{"a":["b"]}"#].map(Record::raw)).unwrap();
    assert_eq!(test.output(), [json!(1), json!(3), json!(null)]);
}

struct Tally(RefCell<BTreeMap<String, u64>>);

impl Operator for Tally {
    type Input<'a> = Ignored;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self(RefCell::default()))
    }

    fn on_record(&self, _: Ignored, cx: &Context) -> Result {
        let mut counts = self.0.borrow_mut();
        cx.emit(counts.entry(cx.key().to_string()).and_modify(|count| *count += 1).or_insert(1))
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result {
        assert!(snapshot.keyed("not JSON", &0).is_err());
        self.0.borrow().iter().try_for_each(|(key, count)| snapshot.keyed(key, count))
    }

    fn restore(&mut self, entry: Saved<'_>) -> Result {
        self.0.get_mut().insert(entry.key().ok_or("no key")?.to_string(), entry.value()?);
        Ok(())
    }
}

#[test]
fn saved_memory_comes_back_in_a_new_instance() {
    let mut test = Harness::new::<Tally>().unwrap();
    for key in ["a", "b", "a"] {
        test.record(key, 0, ()).unwrap();
    }
    assert_eq!(test.output(), [1, 1, 2]);
}
