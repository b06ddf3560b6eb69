//! Runs the scripts of records and timers.

use std::cell::RefCell;
use std::collections::BTreeMap;

use wasmill_sdk::{
    Context, Input, Operator, Raw, Result, Saved, Setup, Snapshot, Timer, Timestamp, Value, json,
};

use crate::config::{Config, Declared, names};

thread_local! {
    static FIELDS: RefCell<Option<Vec<&'static str>>> = const { RefCell::new(None) };
}

/// Makes the operators that this thread opens from now on ask for the `fields` of `config`.
pub fn select_fields(config: &Value) {
    let patterns = config["fields"].as_array().map(|patterns| patterns.iter().filter_map(Value::as_str));
    FIELDS.set(patterns.map(|patterns| patterns.flat_map(names).map(|name| &*name.leak()).collect()));
}

/// A record or a timer, as a script can show it.
pub struct Event {
    input: &'static str,
    value: Value,
}

impl Input<'_> for Event {
    fn decode(record: &[u8], right: bool) -> Result<Self> {
        Ok(Self { input: if right { "right" } else { "left" }, value: Raw(record).parse()? })
    }

    fn fields() -> Option<Vec<&'static str>> {
        FIELDS.with_borrow(Clone::clone)
    }
}

/// The operator of a case.
pub struct Interpreter {
    config: Config,
    declared: BTreeMap<String, Declared>,
    memory: RefCell<Vec<Value>>,
}

/// The operator of a case whose config has `memory = true`.
pub struct Remembering(Interpreter);

fn integer(word: &Value) -> Result<i64> {
    Ok(word.as_i64().ok_or_else(|| format!("{word} is not an integer"))?)
}

/// TOML has no null.
fn or_none(value: Option<impl Into<Value>>) -> Value {
    value.map_or(json!("none"), Into::into)
}

impl Interpreter {
    fn run(&self, script: &str, event: &Event, cx: &Context) -> Result {
        for call in script.split(';') {
            let mut words = call.split_whitespace();
            let Some(verb) = words.next() else { continue };
            let arguments: Vec<Value> =
                words.map(|word| serde_json::from_str(word).unwrap_or_else(|_| word.into())).collect();
            self.call(verb, &arguments, event, cx)?;
        }
        Ok(())
    }

    fn call(&self, verb: &str, arguments: &[Value], event: &Event, cx: &Context) -> Result {
        match (verb, arguments) {
            ("emit", [value]) => cx.emit(value)?,
            ("show", [Value::String(what)]) => cx.emit(&self.shown(what, event, cx)?)?,
            ("timer", [clock, time]) => cx.set_timer(self.timer(clock, time)?),
            ("cancel", [clock, time]) => cx.cancel_timer(self.timer(clock, time)?),
            ("watermark", [time]) => cx.emit_watermark(integer(time)?),
            ("remember", [value]) => self.memory.borrow_mut().push(value.clone()),
            ("fail", []) => return Err("the script fails".into()),
            (_, [Value::String(name), rest @ ..]) if let Some(declared) = self.declared.get(name) => {
                call_on(declared, verb, rest, cx)?;
            }
            _ => return Err(format!("there is no call `{verb}` with {arguments:?}").into()),
        }
        Ok(())
    }

    fn shown(&self, what: &str, event: &Event, cx: &Context) -> Result<Value> {
        Ok(match what {
            "record" | "timer" => event.value.clone(),
            "input" => event.input.into(),
            "key" => format!("key {}", cx.key()).trim_end().into(),
            "time" => cx.time()?.into(),
            "watermark" => or_none(Some(cx.watermark()).filter(|&time| time != Timestamp::MIN)),
            "now" => (cx.now() - self.config.epoch).into(),
            "memory" => self.memory.borrow().clone().into(),
            _ => return Err(format!("`{what}` cannot be shown").into()),
        })
    }

    fn timer(&self, clock: &Value, time: &Value) -> Result<Timer> {
        let time = integer(time)?;
        Ok(if clock == "event" { Timer::Event(time) } else { Timer::Processing(self.config.epoch + time) })
    }

    fn handle(&self, event: &Event, cx: &Context) -> Result {
        let script = self.config.each.as_deref().or(event.value["do"].as_str());
        self.run(script.unwrap_or_default(), event, cx)
    }
}

fn call_on(declared: &Declared, verb: &str, arguments: &[Value], cx: &Context) -> Result {
    use Declared::{Counter, Gauge, List, Map, Output, Sum, Text};
    match (declared, verb, arguments) {
        (_, "get", []) => cx.emit(&read(declared, cx)?)?,
        (_, "ends", []) => {
            let all = read(declared, cx)?;
            let all = all.as_array().ok_or("only a list or a map has ends")?;
            cx.emit(&(all.len(), all.first(), all.last()))?;
        }
        (Declared::Value(state), "set", [value]) => state.set(cx, value.clone()),
        (Declared::Value(state), "clear", []) => state.clear(cx),
        (List(state), "add", [element]) => state.push(cx, element)?,
        (List(state), "fill", [count]) => (0..integer(count)?).try_for_each(|n| state.push(cx, &n.into()))?,
        (List(state), "clear", []) => state.clear(cx),
        (Map(state), "get", [key]) => cx.emit(&or_none(state.get(cx, key)?))?,
        (Map(state), "from", [key]) => cx.emit(&state.iter_from(cx, key)?.collect::<Result<Vec<_>>>()?)?,
        (Map(state), "set", [key, value]) => state.insert(cx, key, value)?,
        (Map(state), "fill", [count]) => {
            (0..integer(count)?).map(Value::from).try_for_each(|n| state.insert(cx, &n, &n))?;
        }
        (Map(state), "remove", [key]) => state.remove(cx, key)?,
        (Map(state), "clear", []) => state.clear(cx),
        (Sum(state), "add", [n]) => state.add(cx, integer(n)?)?,
        (Sum(state), "clear", []) => state.clear(cx),
        (Text(state), "add", [n]) => state.add(cx, integer(n)?)?,
        (Text(state), "clear", []) => state.clear(cx),
        (Output(output), "emit", [value]) => cx.emit_to(*output, value)?,
        (Counter(counter), "add", [n]) => counter.add(integer(n)?.try_into()?),
        (Gauge(gauge), "set", [value]) => gauge.set(value.as_f64().ok_or("a gauge takes a number")?),
        _ => return Err(format!("it has no call `{verb}` with {arguments:?}").into()),
    }
    Ok(())
}

fn read(declared: &Declared, cx: &Context) -> Result<Value> {
    Ok(match declared {
        Declared::Value(state) => or_none(state.get(cx)?),
        Declared::List(state) => state.to_vec(cx)?.into(),
        Declared::Map(state) => json!(state.iter(cx).collect::<Result<Vec<_>>>()?),
        Declared::Sum(state) => or_none(state.get(cx)?),
        Declared::Text(state) => or_none(state.get(cx)?),
        _ => return Err("only a state can be read".into()),
    })
}

impl Operator for Interpreter {
    type Input<'a> = Event;

    fn open(setup: &mut Setup) -> Result<Self> {
        let config: Config = setup.config()?;
        Ok(Self { declared: config.declare(setup)?, config, memory: RefCell::default() })
    }

    fn on_record(&self, event: Event, cx: &Context) -> Result {
        self.handle(&event, cx)
    }

    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        self.handle(&Event { input: "broadcast", value: record.parse()? }, cx)
    }

    fn on_timer(&self, timer: Timer, cx: &Context) -> Result {
        let name = match timer {
            Timer::Event(time) => format!("event {time}"),
            Timer::Processing(time) => format!("processing {}", time - self.config.epoch),
        };
        let script = self.config.timers.get(&name).map_or("show timer", String::as_str);
        let value = format!("{} {name}", cx.key().as_json().trim_matches('"')).into();
        self.run(script, &Event { input: "timer", value }, cx)
    }
}

impl Operator for Remembering {
    type Input<'a> = Event;

    fn open(setup: &mut Setup) -> Result<Self> {
        Interpreter::open(setup).map(Self)
    }

    fn on_record(&self, event: Event, cx: &Context) -> Result {
        self.0.on_record(event, cx)
    }

    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        self.0.on_broadcast(record, cx)
    }

    fn on_timer(&self, timer: Timer, cx: &Context) -> Result {
        self.0.on_timer(timer, cx)
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result {
        self.0.memory.borrow().iter().try_for_each(|value| snapshot.unkeyed(value))
    }

    fn restore(&mut self, entry: Saved<'_>) -> Result {
        self.0.memory.get_mut().push(entry.value()?);
        Ok(())
    }
}
