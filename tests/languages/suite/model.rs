//! What the suite's pipeline must give, worked out one record at a time with no batches and no SDK.

use std::collections::{BTreeMap, BTreeSet};

use wasmill_tests::{Value, json};

use super::input::{MAX_DELAY, Step, rules, weights};

/// A number of a versioned state, and the watermark at which it expires.
type Cell = (i64, i64);

/// The `script` behaviour's state for one key.
#[derive(Clone, Default)]
struct Keyed {
    seq: i64,
    last: Option<Cell>,
    list: Vec<Cell>,
    by_n: BTreeMap<i64, Cell>,
    by_s: BTreeMap<&'static str, i64>,
    /// By the JSON text of the pair.
    by_pair: BTreeMap<String, (Value, i64)>,
    added: Vec<i64>,
}

/// A `script` node.
#[derive(Default)]
pub struct Script {
    keys: BTreeMap<String, Keyed>,
    /// Both the split list and the union list.
    shared: Vec<i64>,
    timers: BTreeSet<(i64, String)>,
    pub shown: Vec<Value>,
    pub alarms: Vec<Value>,
    /// The number in each error's message.
    pub refused: Vec<i64>,
    pub handled: usize,
}

fn stats(ns: &[i64]) -> Value {
    json!({"count": ns.len(), "sum": ns.iter().sum::<i64>()})
}

fn parse(key: &str) -> Value {
    key.parse().unwrap()
}

impl Script {
    /// Runs all the steps. The version rises by one before each step in `upgrades`.
    pub fn run(steps: &[Step], ttl: Option<i64>, upgrades: &[usize]) -> Self {
        let mut script = Self::default();
        let mut watermark = None;
        for (index, step) in steps.iter().enumerate() {
            if upgrades.contains(&index) {
                for Keyed { last, list, by_n, .. } in script.keys.values_mut() {
                    last.iter_mut().chain(list).chain(by_n.values_mut()).for_each(|cell| cell.0 += 1000);
                }
            }
            script.step(step, watermark, ttl);
            watermark = watermark.max(Some(step.time - MAX_DELAY - 1));
            while let Some(timer) = script.timers.first().filter(|timer| Some(timer.0) <= watermark).cloned()
            {
                script.timers.remove(&timer);
                script.fire(timer);
            }
        }
        std::mem::take(&mut script.timers).into_iter().for_each(|timer| script.fire(timer));
        script
    }

    fn fire(&mut self, (time, key): (i64, String)) {
        if time % 11 == 0 {
            return self.refused.push(time);
        }
        self.alarm(&key, time, Some(time));
        self.timers.extend((time % 5 == 0).then_some((time + 60_001, key)));
    }

    fn alarm(&mut self, key: &str, time: i64, watermark: Option<i64>) {
        let seq = &mut self.keys.get_mut(key).unwrap().seq;
        *seq += 1;
        self.alarms.push(json!({"key": parse(key), "seq": seq, "time": time, "watermark": watermark}));
    }

    fn step(&mut self, step: &Step, watermark: Option<i64>, ttl: Option<i64>) {
        let Step { time, op, n, s, .. } = *step;
        if matches!(op, "fail" | "panic") {
            return self.refused.push(n);
        }
        let key = step.key.to_string();
        let state = self.keys.entry(key.clone()).or_default();
        let live = |cell: &Cell| watermark < Some(cell.1);
        state.last = state.last.filter(live);
        state.list.retain(live);
        state.by_n.retain(|_, cell| live(cell));
        let expiry = ttl.map_or(i64::MAX, |ttl| time.max(watermark.unwrap_or(time)) + ttl);
        state.seq += 1;
        self.handled += 1;
        match op {
            "add" => {
                state.last = Some((n, expiry));
                state.list.push((n, expiry));
                state.by_n.insert(n, (state.seq, expiry));
                *state.by_s.entry(s).or_default() += n;
                state.by_pair.insert(json!([s, n]).to_string(), (json!([s, n]), n));
                state.added.push(n);
                self.shared.push(n);
            }
            "fill" => {
                state.list.extend((0..n).map(|i| (i, expiry)));
                state.by_n.extend((0..n).map(|i| (i, (i, expiry))));
            }
            "remove" => {
                state.last = None;
                state.by_n.remove(&n);
                state.by_s.remove(s);
            }
            "clear" => {
                *state = Keyed { seq: state.seq, ..Keyed::default() };
                self.shared.clear();
            }
            "show" => self.shown.push(show(state, &self.shared, step, watermark)),
            "set" => drop(self.timers.insert((n, key))),
            "cancel" => drop(self.timers.remove(&(n, key))),
            // The input's other processing-time timers lie far ahead, and are cancelled.
            "set-clock" if n < 1000 => self.alarm(&key, n, None),
            _ => {}
        }
    }
}

fn show(state: &Keyed, shared: &[i64], step: &Step, watermark: Option<i64>) -> Value {
    let rules: BTreeMap<_, _> = rules().into_iter().collect();
    let by_n = |from| state.by_n.range(from..).map(|(n, cell)| (n, cell.0));
    json!({
        "key": step.key,
        "time": step.time,
        "watermark": watermark,
        "clock": true,
        "seq": state.seq,
        "last": state.last.map(|cell| cell.0),
        "most": state.added.iter().max(),
        "stats": (!state.added.is_empty()).then(|| stats(&state.added)),
        "list": Vec::from_iter(state.list.iter().map(|cell| cell.0)),
        "split": shared,
        "union": shared,
        "by_n": Vec::from_iter(by_n(i64::MIN)),
        "by_s": Vec::from_iter(&state.by_s),
        "by_pair": Vec::from_iter(state.by_pair.values()),
        "rules": Vec::from_iter(rules.iter().filter(|(_, n)| n.is_some())),
        "from": Vec::from_iter(by_n(step.n).take(3)),
        "rule": rules.get(step.s),
    })
}

pub fn pair(steps: &[Step]) -> Vec<Value> {
    let mut sums = BTreeMap::<String, [i64; 2]>::new();
    for step in steps {
        sums.entry(step.key.to_string()).or_default()[0] += step.n;
    }
    for record in weights() {
        sums.entry(record["k"].to_string()).or_default()[1] += record["weight"].as_i64().unwrap();
    }
    sums.iter().map(|(key, sums)| json!({"key": parse(key), "sums": sums})).collect()
}

pub fn memory(steps: &[Step]) -> Vec<Value> {
    let row = |total: usize| {
        let key = &steps[total - 1].key;
        json!({"key": key, "count": steps[..total].iter().filter(|step| step.key == *key).count(), "total": total})
    };
    (1..=steps.len()).map(row).collect()
}

/// The key, start and numbers of each window that slides by ten minutes, under the watermarks that
/// the node `restored` emits.
fn windows(steps: &[Step], size: i64) -> impl Iterator<Item = (Value, i64, Vec<i64>)> {
    const SLIDE: i64 = 600_000;
    const LAG: i64 = 30_000;
    let mut windows = BTreeMap::<_, Vec<_>>::new();
    let mut watermark = i64::MIN;
    for step in steps {
        let starts = (0..size / SLIDE).map(|back| (step.time / SLIDE - back) * SLIDE);
        for start in starts.filter(|start| start + size - 1 > watermark) {
            windows.entry((step.key.to_string(), start)).or_default().push(step.n);
        }
        watermark = watermark.max(step.time - LAG);
    }
    windows.into_iter().map(|((key, start), ns)| (parse(&key), start, ns))
}

pub fn totals(steps: &[Step]) -> Vec<Value> {
    const SIZE: i64 = 1_200_000;
    let text = |millis| jiff::Timestamp::from_millisecond(millis).unwrap().to_string();
    let row = |(key, start, ns): (Value, i64, Vec<i64>)| {
        let mut row = stats(&ns);
        row["k"] = key;
        row["window_start"] = text(start).into();
        row["window_end"] = text(start + SIZE).into();
        row
    };
    windows(steps, SIZE).map(row).collect()
}

/// The main output, and `sizes`.
pub fn listing(steps: &[Step]) -> (Vec<Value>, Vec<Value>) {
    const SIZE: i64 = 600_000;
    let rows = |(key, start, ns): (Value, i64, Vec<i64>)| {
        let size = json!({"key": key, "start": start, "size": ns.len()});
        (json!({"key": key, "start": start, "end": start + SIZE, "ns": ns}), size)
    };
    windows(steps, SIZE).map(rows).unzip()
}
