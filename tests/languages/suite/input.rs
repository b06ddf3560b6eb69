//! The suite's seeded input.

use wasmill_tests::{Value, json};

pub const STEPS: usize = 900;
/// The `max_delay` of the source `steps`.
pub const MAX_DELAY: i64 = 120_000;

const START: i64 = 1_700_000_000_000;
const MINUTE: i64 = 60_000;
/// A processing time that no run reaches.
const NEVER: i64 = 4_100_000_000_000;
const TEXTS: [&str; 6] = ["", "a", "12", "é", "say \"hi\"\n", "𝄞"];

/// A record of the source `steps`.
pub struct Step {
    pub key: Value,
    pub time: i64,
    pub op: &'static str,
    pub n: i64,
    pub s: &'static str,
}

impl Step {
    pub fn to_json(&self) -> Value {
        json!({"k": self.key, "t": self.time, "op": self.op, "n": self.n, "s": self.s, "unread": [1.5, {}]})
    }
}

fn keys() -> [Value; 5] {
    [json!("a"), json!("7"), json!(7), json!("é \"x\""), json!(-3)]
}

/// About three hours of records, up to four minutes out of order.
pub fn steps() -> Vec<Step> {
    let mut rng = fastrand::Rng::with_seed(5);
    let mut steps = Vec::<Step>::new();
    let mut timers = Vec::new();
    let mut push = |key: &Value, time, op, n, s| steps.push(Step { key: key.clone(), time, op, n, s });
    // The first record meets no watermark, and leaves a timer that only its cancelling can stop.
    push(&json!("a"), START, "show", 0, "a");
    push(&json!("a"), START, "set-clock", NEVER, "");
    for index in 2..STEPS - 1 {
        let mut key = rng.choice(keys()).unwrap();
        // Times are whole seconds, so that timers, expiries and watermarks often coincide.
        let mut time = START + index as i64 * 12_000 - rng.i64(0..240) * 1_000;
        let mut n = rng.i64(-9..10);
        let op = match (index, rng.u8(0..100)) {
            // More than one page of a list and of a map.
            (280 | 580, _) => {
                n = 600;
                "fill"
            }
            (150 | 450 | 750, _) => "panic",
            (_, 0..30) => "add",
            (_, 30..52) => "show",
            (_, 52..58) => "remove",
            (_, 58..61) => "clear",
            (_, 61..82) => {
                n = time + rng.i64(-2 * 60..10 * 60) * 1_000 + rng.i64(-1..=1);
                timers.push((key.clone(), n));
                "set"
            }
            (_, 82..93) if !timers.is_empty() => {
                (key, n) = timers[rng.usize(timers.len().saturating_sub(6)..timers.len())].clone();
                if rng.u8(0..4) == 0 { "set" } else { "cancel" }
            }
            (_, 93..96) => {
                // The watermark stays, since timers of both kinds that are due together have no order.
                time = START;
                n += 10;
                "set-clock"
            }
            (_, 96..98) => "fail",
            _ => "log",
        };
        push(&key, time, op, n, rng.choice(TEXTS).unwrap());
    }
    push(&json!("a"), START + MINUTE, "cancel-clock", NEVER, "");
    steps
}

/// The right input of `pair`.
pub fn weights() -> Vec<Value> {
    let keys = keys().into_iter().skip(1).chain([json!("right only")]).cycle();
    keys.zip(0..40)
        .map(|(key, index)| json!({"k": key, "t": START + index * MINUTE, "weight": index}))
        .collect()
}

/// The broadcast input.
pub fn rules() -> Vec<(&'static str, Option<i64>)> {
    vec![("a", Some(1)), ("é", Some(2)), ("12", Some(3)), ("a", Some(4)), ("12", None), ("", Some(5))]
}
