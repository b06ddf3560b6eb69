//! Reads `semantics.toml`, whose format `tests/sdk/README.md` gives.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Deserialize;
use wasmill_tests::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cases {
    pub operator: Vec<OperatorCase>,
    pub window: Vec<WindowCase>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OperatorCase {
    pub name: String,
    #[serde(default = "empty_table")]
    pub config: Value,
    pub refused: Option<Vec<String>>,
    #[serde(default)]
    pub steps: Vec<Step>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub records: Vec<Value>,
    pub input: Option<String>,
    pub watermark: Option<Value>,
    pub clock: Option<u64>,
    pub upgrade: Option<Value>,
    pub error: Option<Vec<String>>,
    pub output: Vec<Value>,
    pub outputs: BTreeMap<String, Vec<Value>>,
    pub state: BTreeMap<String, Value>,
    pub metrics: BTreeMap<String, f64>,
    pub emitted_watermark: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WindowCase {
    pub name: String,
    pub config: Value,
    pub records: Vec<Value>,
    pub error: Option<Vec<String>>,
    #[serde(default)]
    pub output: Vec<Value>,
}

fn empty_table() -> Value {
    json!({})
}

pub fn cases() -> Cases {
    toml::from_str(include_str!("../semantics.toml")).unwrap()
}

impl OperatorCase {
    pub fn records(&self) -> impl Iterator<Item = &Value> {
        self.steps.iter().flat_map(|step| &step.records)
    }

    /// The kind of the last declaration of this name.
    pub fn kind_of(&self, name: &str) -> Option<&str> {
        self.config["declare"].as_array()?.iter().rfind(|it| it["name"] == name)?["kind"].as_str()
    }
}

/// A record as it is sent. Text stands for its own bytes.
pub fn text_of(record: &Value) -> String {
    record.as_str().map_or_else(|| record.to_string(), str::to_owned)
}

/// Asserts that there is no error if none is expected, and otherwise one that has all of `parts`.
#[track_caller]
pub fn assert_errors(errors: &[String], parts: Option<&[String]>) {
    assert_eq!(errors.len(), usize::from(parts.is_some()), "expected {parts:?}, found {errors:?}");
    for part in parts.unwrap_or_default() {
        assert!(errors[0].contains(part), "{part:?} is not in {:?}", errors[0]);
    }
}

/// Plays every case, and then fails with the names of all that panicked.
#[track_caller]
pub fn play_all<C>(cases: &[C], name: impl Fn(&C) -> &str, play: impl Fn(&C)) {
    assert!(!cases.is_empty());
    let fails = |case: &&C| {
        let outcome = catch_unwind(AssertUnwindSafe(|| play(case)));
        outcome.inspect_err(|_| eprintln!("in the case {:?}\n", name(case))).is_err()
    };
    let failed: Vec<_> = cases.iter().filter(fails).map(&name).collect();
    assert!(failed.is_empty(), "these cases failed: {failed:#?}");
}
