//! Runs an operator natively, under `cargo test`, with no Wasm build and no host.
//!
//! ```
//! # use wasmill_sdk::*;
//! # struct Count(ValueState<u64>);
//! # impl Operator for Count {
//! #     type Input<'a> = Ignored;
//! #     fn open(setup: &mut Setup) -> Result<Self> { Ok(Self(setup.value("count"))) }
//! #     fn on_record(&self, _: Ignored, cx: &Context) -> Result {
//! #         let count = self.0.get(cx)?.unwrap_or(0) + 1;
//! #         self.0.set(cx, count);
//! #         cx.emit(&json!({"word": cx.key(), "count": count}))
//! #     }
//! # }
//! use wasmill_sdk::testing::{Harness, Record};
//!
//! let mut test = Harness::new::<Count>()?;
//! test.send([Record::new(json!({})).key("mill"), Record::new(json!({})).key("mill")])?;
//! assert_eq!(test.output(), [json!({"word": "mill", "count": 1}), json!({"word": "mill", "count": 2})]);
//! assert_eq!(test.state("count", "mill"), json!(2));
//! # Ok::<(), Error>(())
//! ```

pub(crate) mod columns;
mod harness;
mod open;
mod plan;
mod record;
mod store;
mod window;

pub use harness::Harness;
pub use record::Record;
pub use window::{Fired, aggregate, fire_window};

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

fn to_json(value: impl Serialize) -> String {
    serde_json::to_string(&value).expect("a test's values can be written as JSON")
}

/// A key in the host's canonical form, in which `1.0` is `1` and no number has an exponent.
fn key_text(key: impl Serialize) -> String {
    let json = to_json(key);
    if let Ok(parts) = serde_json::from_str::<Vec<&RawValue>>(&json) {
        return format!("[{}]", Vec::from_iter(parts.into_iter().map(key_text)).join(","));
    }
    match json.parse::<f64>() {
        // Adding zero turns `-0.0` into `0.0`.
        Ok(number) if json.contains(['.', 'e', 'E']) => (number + 0.0).to_string(),
        _ => json,
    }
}

fn from_json(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_else(|_| panic!("{:?} is not JSON", String::from_utf8_lossy(json)))
}
