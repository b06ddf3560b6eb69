//! Compares the outputs of two versions of an operator on the same input, event by event.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use wasmill_core::batch::{BadRecord, Batch, Origin, RowKind};
use wasmill_core::json::as_json;
use wasmill_core::message::excerpt;
use wasmill_core::plan::{ERRORS, FIRST_SIDE_OUTPUT, Node};
use wasmill_core::source::Places;
use wasmill_core::time::{NO_TIME, Timestamp, rfc3339};
use wasmill_runtime::task::Round;

/// How many events' differences are shown.
const MOST_SHOWN: usize = 100;

/// What one version did in all.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// The rows that it emitted.
    pub rows: u64,
    /// The records and timers that it failed on.
    pub failures: u64,
}

/// The outputs of the running version and a new one.
#[derive(Default)]
pub struct Comparison {
    /// The name of each port's stream.
    streams: BTreeMap<u16, String>,
    /// How many records both were given.
    pub records: u64,
    /// The running version.
    pub old: Tally,
    /// The new one.
    pub new: Tally,
    /// For how many events they differ.
    pub differing: u64,
    /// The first of those, as JSON.
    pub differences: Vec<String>,
    /// How often only the new version failed.
    pub new_failures: u64,
    /// The cause of the first such failure, and its record.
    pub first_new_failure: Option<String>,
}

/// Tells events apart: a record by where it was read, and a timer or a window's result by its time.
type Event = (u32, u64, Timestamp);

fn event(origin: Origin, time: Timestamp) -> Event {
    (origin.place, origin.position, if origin.place == 0 { time } else { NO_TIME })
}

/// A row or a failure. Two failures on one record are the same, whatever their causes.
type Effect<'a> = (u16, bool, &'a [u8]);

/// For each effect of an event, how many more times the new version had it, and a failure's record.
type Effects<'a> = BTreeMap<Effect<'a>, (i64, Option<&'a BadRecord>)>;

impl Comparison {
    /// `outputs` are the side outputs that the new version of `node` declares.
    pub fn new(node: &Node, outputs: &[String]) -> Self {
        let added = (FIRST_SIDE_OUTPUT + node.shape.side_outputs.len() as u16..).zip(outputs);
        let added = added.map(|(port, name)| (port, format!("{}.{name}", node.name)));
        Self { streams: node.outputs().into_iter().chain(added).collect(), ..Self::default() }
    }

    /// Adds a round of the running version, and the new version's `output` for it.
    pub fn add(&mut self, round: &Round, output: &Batch, places: &Places) {
        self.records += round.input.len() as u64;
        let mut events = BTreeMap::<Event, Effects<'_>>::new();
        for (batch, tally, weight) in [(&round.output, &mut self.old, -1), (output, &mut self.new, 1)] {
            for row in batch.rows().filter(|row| row.header.kind != RowKind::Watermark) {
                let effect = (row.header.port, row.header.kind == RowKind::Retract, row.value);
                let effects = events.entry(event(row.header.origin, row.header.time)).or_default();
                effects.entry(effect).or_default().0 += weight;
                tally.rows += 1;
            }
            for bad in &batch.bad {
                let effects = events.entry(event(bad.origin, NO_TIME)).or_default();
                let failure = effects.entry((ERRORS, false, &bad.raw)).or_default();
                *failure = (failure.0 + weight, Some(bad));
                tally.failures += 1;
            }
        }
        for (event, mut effects) in events {
            effects.retain(|_, (surplus, _)| *surplus != 0);
            for (surplus, bad) in effects.values().filter_map(|&(surplus, bad)| Some((surplus, bad?))) {
                if surplus > 0 {
                    self.new_failures += surplus.unsigned_abs();
                    let place = places.describe(bad.origin).map(|(name, [_, unit])| {
                        format!("\n  at {}, {unit} {}", excerpt(name.as_bytes()), bad.origin.position)
                    });
                    let shown = || format!("{}{}", bad.cause, place.unwrap_or_default());
                    self.first_new_failure.get_or_insert_with(shown);
                }
            }
            self.differing += u64::from(!effects.is_empty());
            if !effects.is_empty() && self.differences.len() < MOST_SHOWN {
                self.differences.push(self.show(event, &effects, &round.input, places).to_string());
            }
        }
    }

    fn show(&self, which: Event, effects: &Effects<'_>, input: &Batch, places: &Places) -> Value {
        let mut line = Map::new();
        let (place, position, time) = which;
        if let Some((name, words)) = places.describe(Origin { place, position }) {
            line.extend(words.map(str::to_owned).into_iter().zip([json!(name), json!(position)]));
        }
        line.extend((time != NO_TIME).then(|| ("time".to_owned(), json!(rfc3339(time)))));
        let mut causes = input.rows().filter(|row| event(row.header.origin, row.header.time) == which);
        if let (Some(only), None) = (causes.next(), causes.next()) {
            line.insert("input".to_owned(), as_json(only.value));
        }
        for (side, sign) in [("old", -1), ("new", 1)] {
            let own = effects.iter().filter(|(_, (surplus, _))| surplus.signum() == sign);
            let shown = own.flat_map(|(&(port, is_retraction, value), &(surplus, bad))| {
                let mut shown = json!({ "stream": self.streams.get(&port) });
                match bad {
                    Some(bad) => shown["error"] = json!(bad.cause),
                    None => shown[if is_retraction { "retract" } else { "record" }] = as_json(value),
                }
                std::iter::repeat_n(shown, surplus.unsigned_abs() as usize)
            });
            line.insert(side.to_owned(), shown.collect());
        }
        line.into()
    }
}
