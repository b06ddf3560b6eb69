//! What a guest costs: the SDK's per-key counter beside the same logic as a native operator.
//!
//! It needs the crate's private parts, so it is built with the unit tests.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use wasmill_core::batch::{Batch, Header, Origin, Row};
use wasmill_core::key::Key;
use wasmill_core::manifest::Document;
use wasmill_core::operator::{Context, Harness, OperatorFactory, Reject, RowOperator, WithTimers};
use wasmill_core::plan::{MAIN, Shape};
use wasmill_core::registry::NodeType;
use wasmill_core::state::memory::MemoryState;
use wasmill_core::state::{Stored, Table, Times};
use wasmill_core::time::NO_TIME;

const KEYS: usize = 100_000;
const RECORD_BYTES: usize = 100;
const BATCH_ROWS: usize = 1024;
/// The two take turns, and the best round of each counts.
const ROUNDS: usize = 5;
const TARGET_RATIO: f64 = 2.0;

/// What `tests/components/counter-guest` does, with the count kept in binary.
struct NativeCounter(Table);

impl RowOperator for NativeCounter {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let cell = self.0.cell(row.key, &[]);
        let count =
            cx.state.get(cell)?.and_then(|old| old.value.try_into().ok()).map_or(0, u64::from_le_bytes) + 1;
        cx.state.put(cell, Stored::plain(&count.to_le_bytes()))?;
        cx.out.emit(MAIN, itoa::Buffer::new().format(count).as_bytes());
        Ok(())
    }
}

fn guest_counter() -> Result<Box<dyn OperatorFactory>> {
    let manifest =
        "input = 'in'\nkey = 'k'\ncomponent = '../../target/wasm32-wasip2/release/counter_guest.wasm'";
    let document = Document::parse(&Path::new(env!("CARGO_MANIFEST_DIR")).join("bench.toml"), manifest, &[])?;
    let factory = (NodeType::of::<crate::Wasm>("wasm").define)(&document.root(), &mut Shape::default());
    document.problems.check()?;
    factory.context("the guest is not defined")
}

/// Refills `batch`, as a task's input would be just before the operator reads it.
fn fill(batch: &mut Batch, rng: &mut fastrand::Rng) {
    batch.clear();
    for _ in 0..BATCH_ROWS {
        let key = format!("\"user-{}\"", rng.usize(..KEYS));
        let record = format!("{{\"k\":{key},\"padding\":\"{}\"}}", "x".repeat(RECORD_BYTES - 19 - key.len()));
        batch.push_with(Header::new(Origin::NONE), Key::new(key.as_bytes()), [], |bytes| {
            bytes.extend(record.bytes())
        });
    }
}

fn cpu_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// The CPU time that the operator spends on the batches, and a hash of its output.
fn measure(mut harness: Harness, batches: usize) -> Result<(Duration, u64)> {
    let mut batch = Batch::default();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut spent = Duration::ZERO;
    let mut hash = 0;
    for _ in 0..batches {
        fill(&mut batch, &mut rng);
        let mut start = cpu_time();
        harness.process(&batch, |output| {
            spent += cpu_time() - start;
            hash =
                output.rows().fold(hash, |hash, row| xxhash_rust::xxh3::xxh3_64_with_seed(row.value, hash));
            start = cpu_time();
            Ok(())
        })?;
    }
    Ok((spent, hash))
}

#[test]
#[ignore = "a benchmark, which `make bench ONLY=guest` runs"]
fn guest_against_native() -> Result<()> {
    let records = std::env::var("RECORDS").map_or(Ok(5_000_000usize), |text| text.parse())?;
    let batches = records.div_ceil(BATCH_ROWS);
    let factory = guest_counter()?;
    let mut best = [Duration::MAX; 2];
    for _ in 0..ROUNDS {
        let now = Times { event: NO_TIME, processing: 0 };
        let native = WithTimers::boxed(NativeCounter(Table::point("count")));
        let native = measure(Harness::new(native, Box::<MemoryState>::default(), now), batches)?;
        let guest = measure(Harness::open(&*factory, "counter", Default::default(), now)?, batches)?;
        ensure!(native.1 == guest.1, "the two operators emit different rows");
        best = [best[0].min(native.0), best[1].min(guest.0)];
    }
    let [native, guest] = best.map(|time| time.as_nanos() as f64 / (batches * BATCH_ROWS) as f64);
    println!("{records} records of {RECORD_BYTES} bytes over {KEYS} keys");
    println!("native operator: {native:.0} ns a record");
    println!("Rust SDK guest:  {guest:.0} ns a record");
    println!("ratio:           {:.2} (target: at most {TARGET_RATIO})", guest / native);
    Ok(())
}
