//! Aggregates and window functions.

use serde::Serialize;
use wasmill_sdk::testing::{aggregate, fire_window};
use wasmill_sdk::*;

use crate::message;

struct Concatenate;

impl Aggregate for Concatenate {
    type Input<'a> = &'a str;
    type Accumulator = String;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn add(&self, text: &mut String, record: Self::Input<'_>) -> Result {
        text.push_str(record);
        Ok(())
    }

    fn merge(&self, text: &mut String, later: String) -> Result {
        self.add(text, &later)
    }

    fn result(&self, text: String) -> Result<impl Serialize> {
        Ok(if text.is_empty() { json!(null) } else { json!({"text": text}) })
    }
}

#[test]
fn an_aggregate_adds_and_merges_in_order() {
    assert_eq!(aggregate::<Concatenate>((), ["a", "b", "c", "d", "e"]).unwrap(), json!({"text": "abcde"}));
    assert!(message(aggregate::<Concatenate>((), [1])).starts_with("the record: invalid type"));
    assert!(message(aggregate::<Concatenate>((), [""])).ends_with("not a JSON object: null"));
}

struct FirstAndRest(Output);

impl WindowFunction for FirstAndRest {
    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.output("rest")))
    }

    fn on_window(&self, window: &Window) -> Result {
        let first = window.records::<i64>().next().transpose()?;
        window.emit(&(window.key(), window.bounds(), first))?;
        window.records::<i64>().try_for_each(|record| window.emit_to(self.0, &record?))
    }
}

#[test]
fn a_window_function_gets_each_record_once_across_pages() {
    let fired = fire_window::<FirstAndRest>((), "k", Some((0, 10)), 1..=5).unwrap();
    assert_eq!(fired.output, [json!(["k", [0, 10], 1])]);
    assert_eq!(fired.side_outputs["rest"], [2, 3, 4, 5]);
}
