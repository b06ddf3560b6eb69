//! Bounds the time for which guests keep a task from its barriers.
//!
//! Time is counted in the Wasm engine's ticks, which cost far less to read than a clock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The time between two ticks. They pass only while a guest runs.
pub const TICK: Duration = Duration::from_millis(10);
/// The ticks after which an operator that calls a guest returns to its task.
pub const TURN_TICKS: u64 = 4;

static TICKS: AtomicU64 = AtomicU64::new(0);
static TICK_STEP: AtomicU64 = AtomicU64::new(1);

/// Counts a tick.
pub fn count_tick() {
    TICKS.fetch_add(TICK_STEP.load(Relaxed), Relaxed);
}

/// Has no more ticks counted in this process, since the simulator must run the same way each time.
pub fn stop_ticks() {
    TICK_STEP.store(0, Relaxed);
}

/// The ticks so far.
#[inline]
pub fn ticks_so_far() -> u64 {
    TICKS.load(Relaxed)
}
