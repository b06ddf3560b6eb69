//! The functions: scalar, table and aggregate.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Result, aggregate, scalar, table};

use crate::Exact;

pub(crate) fn check(n: i64) -> Result {
    if n % 13 == 0 { Err(format!("refused {n}").into()) } else { Ok(()) }
}

#[scalar]
fn label(s: &str, n: i64) -> Result<String> {
    assert!(n != 77, "refused {n}");
    check(n).map(|()| format!("{s}:{}", 2 * n))
}

#[scalar]
fn half(x: Option<f64>) -> f64 {
    x.map_or(-1.5, |x| x / 2.0)
}

#[scalar]
fn flip(b: bool) -> Option<bool> {
    (!b).then_some(true)
}

#[scalar]
fn wrap(v: Exact) -> Vec<Exact> {
    vec![v]
}

#[table(s, i)]
fn repeat(s: &str, n: i64) -> impl Iterator<Item = Result<(&str, i64)>> {
    (0..n).map(move |i| if n == 13 && i == 1 { Err("refused 13".into()) } else { Ok((s, i)) })
}

/// The lowest and the highest.
#[derive(Default, Deserialize, Serialize)]
struct Spread(Option<(i64, i64)>);

#[aggregate]
impl Spread {
    fn add(&mut self, n: i64) -> Result {
        check(n).map(|()| self.merge(Self(Some((n, n)))))
    }

    fn merge(&mut self, later: Self) {
        self.0 = self.0.into_iter().chain(later.0).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    fn result(self) -> Option<i64> {
        self.0.map(|(lowest, highest)| highest - lowest)
    }
}
