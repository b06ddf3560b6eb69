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

/// Counts a tick, except in unit tests: the simulator must run the same way each time.
pub fn count_tick() {
    TICKS.fetch_add(u64::from(!cfg!(test)), Relaxed);
}

/// The ticks so far.
#[inline]
pub fn ticks_so_far() -> u64 {
    TICKS.load(Relaxed)
}
