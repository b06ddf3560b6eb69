//! The SDK, through its native harness.
//! What the harness must share with the host is in `tests/sdk/semantics.toml`.

mod batches;
mod floats;
mod functions;
mod overlay;
mod records;
mod setup;
mod state;
mod timers;
mod windows;

use wasmill_sdk::testing::Record;
use wasmill_sdk::{Result, Value};

/// Records for the key `"k"`.
fn keyed(values: impl IntoIterator<Item = Value>) -> impl Iterator<Item = Record> {
    values.into_iter().map(|value| Record::new(value).key("k").at(0))
}

#[track_caller]
fn message<T>(result: Result<T>) -> String {
    result.err().expect("it should fail").to_string()
}
