//! The process's one Wasm engine, and the ticks that enforce deadlines.

use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};

use anyhow::{Result, anyhow};
use wasmill_core::operator::{TICK, count_tick};
use wasmill_core::time::Millis;
use wasmtime::{Config, WasmBacktraceDetails};

const STACK_FRAMES: usize = 48;

static ENGINE: LazyLock<Result<Engine>> = LazyLock::new(Engine::start);
/// How many calls are under way.
static CALLS: AtomicUsize = AtomicUsize::new(0);
static TICKER_RESTS: AtomicBool = AtomicBool::new(false);

/// The compiler and runtime, with the thread that ticks for them.
pub struct Engine {
    pub wasmtime: wasmtime::Engine,
    ticker: Thread,
}

/// Ticks pass for as long as one of these exists.
pub struct Ticking(());

impl Engine {
    /// Starts it on first use, so that a job with no guest pays nothing.
    pub fn get() -> Result<&'static Self> {
        ENGINE.as_ref().map_err(|error| anyhow!("cannot start the Wasm engine: {error:#}"))
    }

    fn start() -> Result<Self> {
        let mut config = Config::new();
        config
            .concurrency_support(false)
            .epoch_interruption(true)
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true)
            .wasm_backtrace_details(WasmBacktraceDetails::Disable)
            .wasm_backtrace_max_frames(NonZeroUsize::new(STACK_FRAMES));
        let wasmtime = wasmtime::Engine::new(&config)?;
        let ticked = wasmtime.clone();
        let ticker = thread::Builder::new().name("deadlines".into()).spawn(move || tick(&ticked))?;
        Ok(Self { wasmtime, ticker: ticker.thread().clone() })
    }

    /// Marks the start of a call.
    pub fn ticking(&self) -> Ticking {
        CALLS.fetch_add(1, SeqCst);
        if TICKER_RESTS.load(SeqCst) && TICKER_RESTS.swap(false, SeqCst) {
            self.ticker.unpark();
        }
        Ticking(())
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        CALLS.fetch_sub(1, SeqCst);
    }
}

/// The ticks after which at least `time` has passed. The first may come at once.
pub fn ticks(time: Millis) -> u64 {
    time.0.unsigned_abs().div_ceil(TICK.as_millis() as u64) + 1
}

/// Counting ticks, and not reading a clock, keeps a suspended process from timing its guests out.
fn tick(engine: &wasmtime::Engine) -> ! {
    loop {
        // The flag goes up before the count is read, so a call that starts in between sees it.
        TICKER_RESTS.store(true, SeqCst);
        if CALLS.load(SeqCst) == 0 {
            thread::park();
        }
        TICKER_RESTS.store(false, SeqCst);
        thread::sleep(TICK);
        engine.increment_epoch();
        count_tick();
    }
}
