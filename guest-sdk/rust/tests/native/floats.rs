//! NaN and the infinities, which JSON cannot hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_sdk::testing::{Harness, aggregate};
use wasmill_sdk::*;

use crate::message;

#[derive(Serialize, Deserialize)]
enum Reading {
    Range { low: Option<f32> },
}

/// A record is the kind of state to write, and a float as text.
struct Floats {
    value: ValueState<Option<f64>>,
    list: ListState<Reading>,
    map: MapState<f64, BTreeMap<u8, Vec<(u8, f64)>>>,
    sum: ReducingState<f64>,
}

impl Operator for Floats {
    type Input<'a> = (String, String);

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            value: setup.value("value"),
            list: setup.list("list"),
            map: setup.map("map"),
            sum: setup.reducing("sum", |a, b| a + b),
        })
    }

    fn on_record(&self, (kind, text): (String, String), cx: &Context) -> Result {
        let number: f64 = text.parse()?;
        match &*kind {
            "list" => self.list.push(cx, &Reading::Range { low: Some(number as f32) })?,
            "map" => self.map.insert(cx, &0.5, &[(1, vec![(2, number)])].into())?,
            "key" => self.map.insert(cx, &number, &BTreeMap::new())?,
            "sum" => self.sum.add(cx, number)?,
            _ => self.value.set(cx, Some(number)),
        }
        Ok(())
    }
}

#[test]
fn no_kind_of_state_takes_them_at_any_depth() {
    let mut test = Harness::new::<Floats>().unwrap();
    for kind in ["value", "list", "map", "key", "sum"] {
        test.record("k", 0, (kind, "1.5")).unwrap();
        for text in ["NaN", "inf", "-inf"] {
            let error = message(test.record("k", 0, (kind, text)));
            assert!(
                error.ends_with(&format!("cannot be written as JSON: {text} is not a JSON number")),
                "{error}"
            );
        }
    }
    assert_eq!([test.state("value", "k"), test.state("sum", "k")], [json!(1.5), json!(1.5)]);
}

struct Inverse;

impl Aggregate for Inverse {
    type Input<'a> = f64;
    type Accumulator = Option<f64>;

    fn open(_: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn add(&self, inverse: &mut Option<f64>, number: f64) -> Result {
        *inverse = Some(number.recip());
        Ok(())
    }

    fn merge(&self, inverse: &mut Option<f64>, later: Option<f64>) -> Result {
        *inverse = later.or(*inverse);
        Ok(())
    }

    fn result(&self, inverse: Option<f64>) -> Result<impl Serialize> {
        Ok(json!({"inverse": inverse}))
    }
}

#[test]
fn an_accumulator_does_not_take_them() {
    assert_eq!(aggregate::<Inverse>((), [4.0]).unwrap(), json!({"inverse": 0.25}));
    assert_eq!(message(aggregate::<Inverse>((), [0.0])), "inf is not a JSON number");
}
