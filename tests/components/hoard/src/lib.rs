//! Counts each key's records, and keeps the count with padding that does not compress.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Context, Ignored, Millis, Operator, Result, Setup, State, ValueState, json};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    padding: usize,
    /// In event time.
    ttl: Option<Millis>,
    silent: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Kept {
    count: u64,
    padding: String,
}

struct Hoard {
    config: Config,
    kept: ValueState<Kept>,
}

fn noise(mut seed: u64, length: usize) -> Result<String> {
    let mut bytes = Vec::with_capacity(length + 8);
    while bytes.len() < length {
        seed = (seed ^ (seed >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        // Letters from `]` to `|` need no escape in JSON.
        bytes.extend((((seed >> 3) & 0x1f1f_1f1f_1f1f_1f1f) + 0x5d5d_5d5d_5d5d_5d5d).to_le_bytes());
    }
    bytes.truncate(length);
    Ok(String::from_utf8(bytes)?)
}

impl Operator for Hoard {
    type Input<'a> = Ignored;

    fn open(setup: &mut Setup) -> Result<Self> {
        let config: Config = setup.config()?;
        let mut state = State::named("kept");
        if let Some(ttl) = config.ttl {
            state = state.event_time_ttl(ttl);
        }
        Ok(Self { kept: setup.value(state), config })
    }

    fn on_record(&self, _: Ignored, cx: &Context) -> Result {
        let count = self.kept.take(cx)?.unwrap_or_default().count + 1;
        let key = json!(cx.key());
        let padding = noise(key.as_u64().unwrap_or(0) << 20 | count, self.config.padding)?;
        self.kept.set(cx, Kept { count, padding });
        if self.config.silent { Ok(()) } else { cx.emit(&json!({"k": key, "n": count})) }
    }
}

wasmill_sdk::export!(Hoard);
