//! The config, and the declarations that it lists.

use std::collections::BTreeMap;

use serde::Deserialize;
use wasmill_sdk::{
    AggregatingState, Counter, Gauge, ListState, MapState, Millis, Output, ReducingState, Result, Setup,
    State, Stored, Timestamp, Value, ValueState,
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    declare: Vec<Declaration>,
    /// The script of every record, in place of its `do`.
    pub each: Option<String>,
    /// By clock and time, such as `event 10`, the script of a timer.
    pub timers: BTreeMap<String, String>,
    /// What the wall clock reads when the case starts. Scripts count processing time from there.
    pub epoch: Timestamp,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declaration {
    kind: String,
    name: String,
    event_ttl: Option<i64>,
    processing_ttl: Option<i64>,
    #[serde(default)]
    version: u16,
    #[serde(default)]
    migrates: Vec<u16>,
}

/// A state, an output or a metric.
pub enum Declared {
    Value(ValueState<Value>),
    List(ListState<Value>),
    Map(MapState<Value, Value>),
    Sum(ReducingState<i64>),
    Text(AggregatingState<String, i64>),
    Output(Output),
    Counter(Counter),
    Gauge(Gauge),
}

/// The names that `pattern` stands for: `n*3` is `n0`, `n1` and `n2`.
pub fn names(pattern: &str) -> Vec<String> {
    match pattern.split_once('*').and_then(|(stem, count)| Some((stem, count.parse::<u32>().ok()?))) {
        Some((stem, count)) => (0..count).map(|number| format!("{stem}{number}")).collect(),
        None => vec![pattern.to_owned()],
    }
}

impl Config {
    /// Makes the declarations, and returns them by name.
    pub fn declare(&self, setup: &mut Setup) -> Result<BTreeMap<String, Declared>> {
        let mut declared = BTreeMap::new();
        for declaration in &self.declare {
            for name in names(&declaration.name) {
                declared.insert(name.clone(), declaration.make(&name, setup)?);
            }
        }
        Ok(declared)
    }
}

impl Declaration {
    fn make(&self, name: &str, setup: &mut Setup) -> Result<Declared> {
        Ok(match &*self.kind {
            "value" => Declared::Value(setup.value(self.state(name))),
            "list" => Declared::List(setup.list(self.state(name))),
            "split-list" => Declared::List(setup.split_list(self.state(name))),
            "union-list" => Declared::List(setup.union_list(self.state(name))),
            "map" => Declared::Map(setup.map(self.state(name))),
            "broadcast" => Declared::Map(setup.broadcast(self.state(name))),
            "reducing" => Declared::Sum(setup.reducing(self.state(name), |sum, n| sum + n)),
            "aggregating" => {
                let add = |text: &mut String, n| *text += &format!("<{n}>");
                Declared::Text(setup.aggregating(self.state(name), add))
            }
            "output" => Declared::Output(setup.output(name)),
            "counter" => Declared::Counter(setup.counter(name)),
            "gauge" => Declared::Gauge(setup.gauge(name)),
            other => return Err(format!("there is no kind `{other}`").into()),
        })
    }

    fn state<T: Stored>(&self, name: &str) -> State<T> {
        let mut state = State::named(name).version(self.version);
        if let Some(ttl) = self.event_ttl {
            state = state.event_time_ttl(Millis(ttl));
        }
        if let Some(ttl) = self.processing_ttl {
            state = state.processing_time_ttl(Millis(ttl));
        }
        self.migrates
            .iter()
            .fold(state, |state, &from| state.migrate_from(from, move |old| migrate(old, from)))
    }
}

fn migrate<T: Stored>(old: String, from: u16) -> Result<T> {
    if old == "stuck" {
        return Err("the value is stuck".into());
    }
    Ok(serde_json::from_value(format!("{old} from {from}").into())?)
}
