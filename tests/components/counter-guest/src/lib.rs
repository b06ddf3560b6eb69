//! Counts each key's records, and emits every count.

use wasmill_sdk::{Context, Ignored, Operator, Result, Setup, ValueState};

struct Counter(ValueState<u64>);

impl Operator for Counter {
    type Input<'a> = Ignored;

    fn open(setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.value("count")))
    }

    fn on_record(&self, _: Ignored, cx: &Context) -> Result {
        let count = self.0.get(cx)?.unwrap_or(0) + 1;
        self.0.set(cx, count);
        cx.emit(&count)
    }
}

wasmill_sdk::export!(Counter);

/// Does no work of its own, so it shows what a call costs.
#[wasmill_sdk::scalar]
fn same(n: i64) -> i64 {
    n
}
