//! The `script` behaviour: each record says what to do with state and timers.

use std::time::Duration;

use serde::Deserialize;
use wasmill_sdk::{
    AggregatingState, Context, Counter, Gauge, ListState, MapState, Operator, Output, Raw, ReducingState,
    Result, Setup, State, Stored, Timer, Timestamp, ValueState, json, log,
};

use crate::Stats;

#[derive(Deserialize)]
struct Config {
    version: u16,
    ttl_ms: Option<u64>,
}

impl Config {
    fn versioned(&self, name: &str) -> State<i64> {
        let mut state = State::named(name).version(self.version);
        for from in 0..self.version {
            let raise = 1000 * i64::from(self.version - from);
            state = state.migrate_from(from, move |old: i64| Ok(old + raise));
        }
        match self.ttl_ms {
            Some(millis) => state.event_time_ttl(Duration::from_millis(millis)),
            None => state,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Step<'a> {
    op: &'a str,
    n: i64,
    s: String,
}

#[derive(Deserialize)]
struct Rule {
    s: String,
    n: Option<i64>,
}

pub(crate) struct Script {
    seq: ValueState<i64>,
    last: ValueState<i64>,
    list: ListState<i64>,
    by_n: MapState<i64, i64>,
    by_s: MapState<String, i64>,
    by_pair: MapState<(String, i64), i64>,
    most: ReducingState<i64>,
    stats: AggregatingState<Stats, i64>,
    split: ListState<i64>,
    union: ListState<i64>,
    rules: MapState<String, i64>,
    alarms: Output,
    handled: Counter,
    last_n: Gauge,
}

fn entries<K: Stored>(map: &MapState<K, i64>, cx: &Context) -> Result<Vec<(K, i64)>> {
    map.iter(cx).collect()
}

impl Script {
    fn next_seq(&self, cx: &Context) -> Result<i64> {
        let seq = self.seq.get(cx)?.unwrap_or(0) + 1;
        self.seq.set(cx, seq);
        Ok(seq)
    }

    fn act(&self, op: &str, step: &Step, seq: i64, cx: &Context) -> Result {
        let n = step.n;
        let s = &step.s;
        match op {
            "add" => {
                self.last.set(cx, n);
                [&self.list, &self.split, &self.union].iter().try_for_each(|list| list.push(cx, &n))?;
                self.most.add(cx, n)?;
                self.stats.add(cx, n)?;
                self.by_n.insert(cx, &n, &seq)?;
                self.by_pair.insert(cx, &(s.clone(), n), &n)?;
                self.by_s.update(cx, s, |sum| *sum += n)?;
            }
            "fill" => {
                for i in 0..n {
                    self.list.push(cx, &i)?;
                    self.by_n.insert(cx, &i, &i)?;
                }
            }
            "remove" => {
                self.last.clear(cx);
                self.by_n.remove(cx, &n)?;
                self.by_s.remove(cx, s)?;
            }
            "clear" => {
                self.last.clear(cx);
                [&self.list, &self.split, &self.union].iter().for_each(|list| list.clear(cx));
                self.most.clear(cx);
                self.stats.clear(cx);
                self.by_n.clear(cx);
                self.by_pair.clear(cx);
                self.by_s.clear(cx);
            }
            "show" => self.show(n, s, cx)?,
            "set" => cx.set_timer(Timer::Event(n)),
            "cancel" => cx.cancel_timer(Timer::Event(n)),
            "set-clock" => cx.set_timer(Timer::Processing(n)),
            "cancel-clock" => cx.cancel_timer(Timer::Processing(n)),
            "log" => log::warn!("note {n}"),
            "fail" | "panic" => {
                ["add", "show", "set"].iter().try_for_each(|op| self.act(op, step, seq, cx))?;
                assert!(op == "fail", "refused {n}");
                return Err(format!("refused {n}").into());
            }
            _ => return Err(format!("there is no op {op:?}").into()),
        }
        Ok(())
    }

    fn show(&self, n: i64, s: &str, cx: &Context) -> Result {
        cx.emit(&json!({
            "key": cx.key(),
            "time": cx.time()?,
            "watermark": (cx.watermark() > Timestamp::MIN).then_some(cx.watermark()),
            "clock": cx.now() > 1_600_000_000_000,
            "seq": self.seq.get(cx)?,
            "last": self.last.get(cx)?,
            "most": self.most.get(cx)?,
            "stats": self.stats.get(cx)?,
            "list": self.list.to_vec(cx)?,
            "split": self.split.to_vec(cx)?,
            "union": self.union.to_vec(cx)?,
            "by_n": entries(&self.by_n, cx)?,
            "by_s": entries(&self.by_s, cx)?,
            "by_pair": entries(&self.by_pair, cx)?,
            "rules": entries(&self.rules, cx)?,
            "from": self.by_n.iter_from(cx, &n)?.take(3).collect::<Result<Vec<_>>>()?,
            "rule": self.rules.get(cx, s)?,
        }))
    }
}

impl Operator for Script {
    type Input<'a> = Step<'a>;

    fn open(setup: &mut Setup) -> Result<Self> {
        let config: Config = setup.config()?;
        Ok(Self {
            seq: setup.value("seq"),
            last: setup.value(config.versioned("last")),
            list: setup.list(config.versioned("list")),
            by_n: setup.map(config.versioned("by_n")),
            by_s: setup.map("by_s"),
            by_pair: setup.map("by_pair"),
            most: setup.reducing(State::named("most").processing_time_ttl(Duration::from_hours(1)), i64::max),
            stats: setup.aggregating("stats", Stats::add),
            split: setup.split_list("split"),
            union: setup.union_list("union"),
            rules: setup.broadcast("rules"),
            alarms: setup.output("alarms"),
            handled: setup.counter("handled"),
            last_n: setup.gauge("last_n"),
        })
    }

    fn on_record(&self, step: Step<'_>, cx: &Context) -> Result {
        self.handled.add(1);
        self.last_n.set(step.n as f64);
        self.act(step.op, &step, self.next_seq(cx)?, cx)
    }

    fn on_timer(&self, timer: Timer, cx: &Context) -> Result {
        let seq = self.next_seq(cx)?;
        let watermark = matches!(timer, Timer::Event(_)).then_some(cx.watermark());
        let alarm = json!({"key": cx.key(), "seq": seq, "time": timer.time(), "watermark": watermark});
        cx.emit_to(self.alarms, &alarm)?;
        let Timer::Event(time) = timer else { return Ok(()) };
        if time % 5 == 0 {
            cx.set_timer(Timer::Event(time + 60_001));
        }
        if time % 11 == 0 { Err(format!("refused {time}").into()) } else { Ok(()) }
    }

    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        match record.parse()? {
            Rule { s, n: Some(n) } => self.rules.insert(cx, &s, &n),
            Rule { s, n: None } => self.rules.remove(cx, &s),
        }
    }
}
