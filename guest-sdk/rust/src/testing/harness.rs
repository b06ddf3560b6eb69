//! Drives one operator as the host would: in batches, with timers placed among the records.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::store::{Store, Transaction, encode_event, pack};
use super::{Record, from_json, to_json};
use crate::error::{Result, describe};
use crate::guest::{Guest, Role, Start};
use crate::operator::Operator;
use crate::state::{Domain, Kind, map_key};
use crate::time::{NO_TIME, Timer, Timestamp};
use crate::wire::{Batch, Event, Host, NO_SLOT, kind};

/// One instance of an operator, with its state, a watermark and a clock that starts at 0.
///
/// The methods that drive it return the error of the first bad record or timer. As in a job, that
/// one is undone and the others are handled. After each of them the operator is opened anew, which
/// shows up anything that it wrongly keeps in its own fields.
pub struct Harness {
    start: Start,
    config: String,
    guest: Guest,
    store: Store,
    watermark: Timestamp,
    now: Timestamp,
    metrics: BTreeMap<String, f64>,
}

impl Harness {
    /// Opens an operator with an empty config.
    pub fn new<O: Operator>() -> Result<Self> {
        Self::with_config::<O>(json!({}))
    }

    /// Opens an operator.
    pub fn with_config<O: Operator>(config: impl Serialize) -> Result<Self> {
        let (start, config): (Start, _) = (<O as Role<[(); 0]>>::start, to_json(config));
        let guest = Guest::open(start, config.clone())?;
        Ok(Self {
            start,
            config,
            guest,
            store: Store::default(),
            watermark: NO_TIME,
            now: 0,
            metrics: BTreeMap::new(),
        })
    }

    /// Hands the state and timers to another operator, and migrates the values that need it.
    pub fn upgrade<O: Operator>(mut self, config: impl Serialize) -> Result<Self> {
        let Self { start, config, mut guest, .. } = Self::with_config::<O>(config)?;
        for old in &self.guest.setup.states {
            let new = guest.setup.states.iter().find(|new| (&new.name, new.kind) == (&old.name, old.kind));
            let new = new.ok_or_else(|| format!("the state `{}` is gone or of another kind", old.name))?;
            let cells = self.store.cells.iter_mut().filter(|((name, _), _)| *name == old.name);
            for cell in
                cells.flat_map(|(_, cells)| cells.values_mut()).filter(|cell| cell.version != new.version)
            {
                cell.value = new.migrate(cell.version.into(), &cell.value)?;
                cell.version = new.version;
            }
        }
        guest.restore(&self.guest.save()?)?;
        Ok(Self { start, config, guest, ..self })
    }

    /// Sends one JSON record.
    pub fn record(&mut self, key: impl Serialize, time: Timestamp, value: impl Serialize) -> Result {
        self.send([Record::new(value).key(key).at(time)])
    }

    /// Sends records as one batch.
    pub fn send(&mut self, records: impl IntoIterator<Item = Record>) -> Result {
        let mut pending: VecDeque<_> = records.into_iter().collect();
        for record in &mut pending {
            self.watermark = self.watermark.max(record.watermark);
            record.watermark = self.watermark;
        }
        self.run(pending)
    }

    /// Raises the watermark, and fires the timers that it passes.
    pub fn watermark(&mut self, time: Timestamp) -> Result {
        self.watermark = self.watermark.max(time);
        self.send([])
    }

    /// Moves the wall clock on, and fires the timers that it passes.
    pub fn advance_clock(&mut self, by: Duration) -> Result {
        self.now = self.now.saturating_add(by.as_millis().try_into().unwrap_or(Timestamp::MAX));
        self.send([])
    }

    /// Ends the input: every timer fires, and those that they set are dropped.
    pub fn finish(&mut self) -> Result {
        self.watermark = Timestamp::MAX;
        self.send([])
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
        self.store.outputs.remove(name).unwrap_or_default()
    }

    /// The highest watermark that the operator has emitted.
    pub fn emitted_watermark(&self) -> Option<Timestamp> {
        self.store.emitted_watermark
    }

    /// What a state holds for a key: a value or `null`, an array for a list, and an array of
    /// `[key, value]` pairs for a map. State that is not keyed ignores `key`.
    pub fn state(&self, name: &str, key: impl Serialize) -> Value {
        let state = self.guest.setup.states.iter().find(|state| state.name == name);
        let kind = state.unwrap_or_else(|| panic!("the operator declares no state `{name}`")).kind;
        let place = (name.to_owned(), if kind.is_keyed() { to_json(key) } else { String::new() });
        let cells = self.store.live(&place, self.watermark, self.now);
        let mut values = cells.iter().map(|(_, value)| from_json(value));
        match kind {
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
        let key = to_json(key);
        self.store.timers.iter().filter(|(_, owner)| *owner == key).map(|(timer, _)| *timer).collect()
    }

    /// A counter's total or a gauge's value, once there is one.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).copied()
    }

    fn run(&mut self, mut pending: VecDeque<Record>) -> Result {
        let (mut first_error, mut one_at_a_time) = (None, self.guest.keeps_memory());
        loop {
            let mut steps = self.plan(&pending);
            if steps.is_empty() {
                break;
            }
            if one_at_a_time {
                steps.truncate(1);
            }
            let handled = match self.call(&steps) {
                Ok(handled) => handled,
                Err(_) if steps.len() > 1 => {
                    one_at_a_time = true;
                    0
                }
                Err(error) => {
                    self.store.timers.retain(|timer| Some(timer) != timer_of(&steps[0]).as_ref());
                    first_error.get_or_insert(error);
                    1
                }
            };
            pending.drain(..steps[..handled].iter().filter(|step| timer_of(step).is_none()).count());
        }
        let saved = self.guest.save()?;
        self.guest = Guest::open(self.start, self.config.clone())?;
        self.guest.restore(&saved)?;
        first_error.map_or(Ok(()), |error| Err(describe(error).into()))
    }

    /// The records, with the timers that are due placed among them as records of a timer's kind.
    fn plan(&self, pending: &VecDeque<Record>) -> Vec<Record> {
        let ended = self.watermark == Timestamp::MAX;
        let first_watermark = pending.front().map_or(self.watermark, |record| record.watermark);
        let mut steps = Vec::new();
        for (timer, key) in &self.store.timers {
            let (kind, watermark) = match *timer {
                Timer::Event(time) if time <= self.watermark => (kind::EVENT_TIMER, time),
                Timer::Processing(time) if time <= self.now || ended => {
                    (kind::PROCESSING_TIMER, first_watermark)
                }
                _ => continue,
            };
            steps.push(Record {
                key: Some(key.clone()),
                time: timer.time(),
                watermark,
                kind,
                ..Record::raw([])
            });
        }
        steps.extend(pending.iter().cloned());
        // The sort is stable, so a timer comes before the records that meet its time.
        steps.sort_by_key(|step| step.watermark);
        // A value is read once a call, so one that can expire must not be held while the watermark moves.
        if self.guest.setup.states.iter().any(|state| matches!(state.ttl, Some((_, Domain::Event)))) {
            steps.truncate(steps.partition_point(|step| step.watermark == steps[0].watermark));
        }
        steps
    }

    /// Makes one `on-batch` call, and keeps its effects if it succeeds.
    fn call(&mut self, steps: &[Record]) -> Result<usize> {
        let (events, keys, values) = lay_out(steps);
        let mut store = self.store.clone();
        for timer in steps.iter().filter_map(timer_of) {
            store.timers.remove(&timer);
        }
        let (setup, now) = (&self.guest.setup, self.now);
        let host = Transaction {
            setup,
            events: &events,
            keys: &keys,
            now,
            store: store.into(),
            cancelled: Default::default(),
        };
        let packed_events: Vec<_> = events.iter().flat_map(encode_event).collect();
        let batch =
            Batch { events: &packed_events, keys: &pack(keys.iter().map(Some)), values: &values, now };
        let result = self.guest.on_batch(&host, batch);
        for (name, counter) in &setup.counters {
            if let (Some(amount), Ok(_)) = (counter.take(), &result) {
                *self.metrics.entry(name.clone()).or_default() += amount as f64;
            }
        }
        let gauges = setup.gauges.iter().filter_map(|(name, gauge)| Some((name.clone(), gauge.take()?)));
        self.metrics.extend(gauges.filter(|_| result.is_ok()));
        let (handled, commands) = result?;
        host.apply(&commands);

        let (mut store, cancelled) = (host.store.into_inner(), host.cancelled.into_inner());
        let (done, left) = steps.split_at(handled as usize);
        if self.watermark == Timestamp::MAX && done.iter().all(|step| timer_of(step).is_some()) {
            let fired: Vec<_> = done.iter().filter_map(timer_of).collect();
            store.timers.retain(|timer| self.store.timers.contains(timer) && !fired.contains(timer));
        }
        store.timers.extend(left.iter().filter_map(timer_of).filter(|timer| !cancelled.contains(timer)));
        self.store = store;
        Ok(done.len())
    }
}

fn timer_of(step: &Record) -> Option<(Timer, String)> {
    Some((Event { time: step.time, kind: step.kind, ..Event::default() }.timer()?, step.key.clone()?))
}

/// The events, the keys by slot, and the records' bytes.
fn lay_out(steps: &[Record]) -> (Vec<Event>, Vec<&str>, Vec<u8>) {
    let (mut events, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for Record { value, key, time, watermark, kind, right } in steps {
        let slot = key.as_deref().map_or(NO_SLOT, |key| {
            let slot = keys.iter().position(|known| *known == key).unwrap_or(keys.len());
            keys.extend((slot == keys.len()).then_some(key));
            slot as u32
        });
        let (start, length) = (values.len() as u32, value.len() as u32);
        events.push(Event {
            time: *time,
            watermark: *watermark,
            slot,
            start,
            length,
            kind: *kind,
            input: (*right).into(),
        });
        values.extend(value);
    }
    (events, keys, values)
}
