//! The attributes take the forms that a signature can have, and leave their items as they are.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Json, Result, aggregate, scalar, table};

#[scalar]
fn answer() -> u8 {
    42
}

/// Its parameter has its own name.
#[scalar]
pub(crate) fn r#type<'a>(r#type: &'a str, mut most: usize, _: BTreeMap<&str, u8>) -> Option<&'a str> {
    most += 1;
    r#type.get(..most)
}

#[scalar]
fn swap((a, b): (i64, i64)) -> std::io::Result<Json<(i64, i64)>> {
    Ok(Json((b, a)))
}

#[table(word)]
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(' ')
}

#[table(n, square)]
fn squares(below: &str) -> Result<Vec<(u32, u32)>, std::num::ParseIntError> {
    Ok((0..below.parse()?).map(|n| (n, n * n)).collect())
}

#[derive(Default, Deserialize, Serialize)]
struct WeightedMean {
    sum: f64,
    weight: f64,
}

#[aggregate]
impl WeightedMean {
    fn add(&mut self, x: f64, weight: f64) {
        *self = Self { sum: self.sum + x * weight, weight: self.weight + weight };
    }

    fn merge(&mut self, later: Self) -> Result {
        *self = Self { sum: self.sum + later.sum, weight: self.weight + later.weight };
        Ok(())
    }

    fn result(&self) -> Result<f64> {
        if self.weight > 0.0 { Ok(self.sum / self.weight) } else { Err("no weight".into()) }
    }
}

#[test]
fn functions_are_called_as_ordinary_ones() {
    assert_eq!((answer(), r#type("abc", 1, BTreeMap::new())), (42, Some("ab")));
    assert_eq!(swap((1, 2)).unwrap(), Json((2, 1)));
    assert_eq!((words("a b").count(), squares("3").unwrap()[2]), (2, (2, 4)));
    let mut mean = WeightedMean::default();
    mean.add(3.0, 2.0);
    assert_eq!(mean.result().unwrap(), 3.0);
}
