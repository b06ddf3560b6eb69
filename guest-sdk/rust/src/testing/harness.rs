//! Drives one operator as the host would: in batches, with timers placed among the records.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::open::open;
use super::plan::{KeyedTimer, Pending, Step};
use super::store::{Effect, Store, unpacked};
use super::{Record, from_json, key_text, to_json};
use crate::error::{Result, describe};
use crate::guest::{Guest, Role, Start};
use crate::operator::Operator;
use crate::state::{Domain, Kind, map_key};
use crate::time::{NO_TIME, Timer, Timestamp};
use crate::wire::Failure;

/// One instance of an operator, with its state, a watermark and a clock that starts at 0.
///
/// The methods that drive it return the error of the first bad record or timer. As in a job, that
/// one is undone and the others are handled. After each of them the operator is opened anew, which
/// shows up anything that it wrongly keeps in its own fields.
///
/// Unlike a job, it lets a panic through to the test, and sets no limit on time, memory or size.
pub struct Harness {
    start: Start,
    config: String,
    guest: Guest,
    store: Store,
    /// The version at which each state was first declared. Values of it may remain for good.
    first_versions: BTreeMap<String, u16>,
    timers: BTreeSet<KeyedTimer>,
    watermark: Timestamp,
    now: Timestamp,
    /// By the output's name, which is empty for the main one.
    outputs: BTreeMap<String, Vec<Vec<u8>>>,
    emitted_watermark: Option<Timestamp>,
    metrics: BTreeMap<String, f64>,
}

impl Harness {
    /// Opens an operator with an empty config.
    pub fn new<O: Operator>() -> Result<Self> {
        Self::with_config::<O>(json!({}))
    }

    /// Opens an operator.
    pub fn with_config<O: Operator>(config: impl Serialize) -> Result<Self> {
        let start: Start = <O as Role<[(); 0]>>::start;
        let config = to_json(config);
        let guest = open(start, config.clone())?;
        Ok(Self {
            start,
            config,
            first_versions: guest
                .setup
                .states
                .iter()
                .map(|state| (state.name.clone(), state.version))
                .collect(),
            guest,
            store: Store::default(),
            timers: BTreeSet::new(),
            watermark: NO_TIME,
            now: 0,
            outputs: BTreeMap::new(),
            emitted_watermark: None,
            metrics: BTreeMap::new(),
        })
    }

    /// Hands the state and timers to another operator. It is an error if a job would refuse that, or
    /// if a value cannot be migrated.
    pub fn upgrade<O: Operator>(mut self, config: impl Serialize) -> Result<Self> {
        let Self { start, config, mut guest, mut first_versions, .. } = Self::with_config::<O>(config)?;
        first_versions.append(&mut self.first_versions);
        for old in &self.guest.setup.states {
            let name = &old.name;
            let first = first_versions[&old.name];
            let problem =
                match guest.setup.states.iter().find(|new| (&new.name, new.kind) == (name, old.kind)) {
                    None => "is gone or of another kind".to_owned(),
                    Some(new) if new.version < old.version => {
                        format!("is at version {}, older than the stored {}", new.version, old.version)
                    }
                    Some(new) if new.oldest() > first => format!("has no migration from version {first}"),
                    Some(new) => {
                        self.store.try_migration(new, self.watermark, self.now)?;
                        continue;
                    }
                };
            return Err(format!("the state `{name}` {problem}").into());
        }
        if self.guest.keeps_memory() && !guest.keeps_memory() {
            return Err("the state `@memory` is gone, since the operator has no `save`".into());
        }
        guest.restore(&self.guest.save()?)?;
        Ok(Self { start, config, guest, first_versions, ..self })
    }

    /// Sends one JSON record.
    pub fn record(&mut self, key: impl Serialize, time: Timestamp, value: impl Serialize) -> Result {
        self.send([Record::new(value).key(key).at(time)])
    }

    /// Sends records as one batch.
    pub fn send(&mut self, records: impl IntoIterator<Item = Record>) -> Result {
        let mut records = VecDeque::from_iter(records);
        let mut until = self.watermark;
        for record in &mut records {
            until = until.max(record.watermark);
            record.watermark = until;
        }
        self.run(records, until)
    }

    /// Raises the watermark, and fires the timers that it passes.
    pub fn watermark(&mut self, time: Timestamp) -> Result {
        self.run(VecDeque::new(), self.watermark.max(time))
    }

    /// Moves the wall clock on, and fires the timers that it passes.
    pub fn advance_clock(&mut self, by: Duration) -> Result {
        self.now = self.now.saturating_add(by.as_millis().try_into().unwrap_or(Timestamp::MAX));
        self.send([])
    }

    /// Ends the input: the processing-time timers fire and then the event-time ones, and those that
    /// they set are dropped.
    pub fn finish(&mut self) -> Result {
        self.watermark(Timestamp::MAX)
    }

    /// Takes the JSON records emitted so far to the main output.
    pub fn output(&mut self) -> Vec<Value> {
        self.side_output("")
    }

    /// Takes the JSON records emitted so far to a side output.
    pub fn side_output(&mut self, name: &str) -> Vec<Value> {
        self.raw_output(name).iter().map(|record| from_json(record)).collect()
    }

    /// Takes the records emitted so far to a side output, or to the main one if `name` is empty.
    pub fn raw_output(&mut self, name: &str) -> Vec<Vec<u8>> {
        let declared = name.is_empty() || self.guest.setup.outputs.iter().any(|output| output == name);
        assert!(declared, "the operator declares no output `{name}`");
        self.outputs.remove(name).unwrap_or_default()
    }

    /// The highest watermark that the operator has emitted.
    pub fn emitted_watermark(&self) -> Option<Timestamp> {
        self.emitted_watermark
    }

    /// What a state holds for a key: a value or `null`, an array for a list, and an array of
    /// `[key, value]` pairs for a map. State that is not keyed ignores `key`.
    pub fn state(&self, name: &str, key: impl Serialize) -> Value {
        let state = self.guest.setup.states.iter().find(|state| state.name == name);
        let state = state.unwrap_or_else(|| panic!("the operator declares no state `{name}`"));
        let cells = self.store.live(state, Some(&key_text(key)), self.watermark, self.now);
        let mut values = cells.iter().map(|(_, value)| from_json(&unpacked(value)));
        match state.kind {
            Kind::Value | Kind::Reducing | Kind::Aggregating => values.next().unwrap_or_default(),
            Kind::List | Kind::SplitList | Kind::UnionList => values.collect(),
            Kind::Map | Kind::Broadcast => {
                let keys =
                    cells.iter().map(|(key, _)| map_key::decode::<Value>(key).expect("the SDK wrote it"));
                keys.zip(values).map(|entry| json!(entry)).collect()
            }
        }
    }

    /// The timers that a key has set.
    pub fn timers(&self, key: impl Serialize) -> Vec<Timer> {
        let key = key_text(key);
        self.timers.iter().filter(|(_, owner)| *owner == key).map(|(timer, _)| *timer).collect()
    }

    /// A counter's total or a gauge's value, once there is one.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).copied()
    }

    /// Handles the records, and the timers that are due until the watermark is at `until`.
    fn run(&mut self, records: VecDeque<Record>, until: Timestamp) -> Result {
        let mut pending = Pending::new(records, std::mem::replace(&mut self.watermark, until), until);
        // A value is read once a call, so one that can expire must not be held while the watermark moves.
        let expires =
            self.guest.setup.states.iter().any(|state| matches!(state.ttl, Some((_, Domain::Event))));
        let mut most = if expires || self.guest.keeps_memory() { 1 } else { usize::MAX };
        let mut first_error = None;
        loop {
            let steps = pending.plan(&self.timers, self.now, most);
            let Some(first) = steps.first() else { break };
            let (handled, mut effects) =
                match pending.check(first).map_err(Failure::from).and_then(|()| self.call(&steps)) {
                    Ok(outcome) => outcome,
                    Err(Failure { event, .. }) if steps.len() > 1 => {
                        most = event.unwrap_or(0).max(1) as usize;
                        continue;
                    }
                    Err(Failure { error, .. }) => {
                        first_error.get_or_insert(error);
                        (1, Vec::new())
                    }
                };
            for effect in &mut effects {
                if let Effect::Fail(message) = effect {
                    first_error.get_or_insert(std::mem::take(message).into());
                }
            }
            for step in &steps[..handled] {
                pending.pass(step);
                if let Some(timer) = step.timer() {
                    self.timers.remove(&timer);
                }
            }
            effects.into_iter().for_each(|effect| self.take_effect(effect));
        }
        let saved = self.guest.save()?;
        self.guest = Guest::open(self.start, self.config.clone())?;
        self.guest.restore(&saved)?;
        first_error.map_or(Ok(()), |error| Err(describe(error).into()))
    }

    /// Makes one call, and keeps its metrics if it succeeds.
    fn call(&mut self, steps: &[Step]) -> Result<(usize, Vec<Effect>), Failure> {
        let result = self.store.call(&self.guest, steps, self.now);
        let metrics = &self.guest.setup.metrics;
        for (name, counter) in &metrics.counters {
            if let (Some(amount), Ok(_)) = (counter.take(), &result) {
                *self.metrics.entry(name.clone()).or_default() += amount as f64;
            }
        }
        let gauges = metrics.gauges.iter().filter_map(|(name, gauge)| Some((name.clone(), gauge.take()?)));
        self.metrics.extend(gauges.filter(|_| result.is_ok()));
        result
    }

    fn take_effect(&mut self, effect: Effect) {
        match effect {
            Effect::Emit { output, record } => {
                let name =
                    output.checked_sub(1).map_or("", |side| &self.guest.setup.outputs[usize::from(side)]);
                self.outputs.entry(name.to_owned()).or_default().push(record);
            }
            Effect::EmitWatermark(time) => self.emitted_watermark = self.emitted_watermark.max(Some(time)),
            Effect::SetTimer(timer) => _ = self.timers.insert(timer),
            Effect::CancelTimer(timer) => _ = self.timers.remove(&timer),
            Effect::Fail(_) => {}
        }
    }
}
