//! The only way to the time, so that a test can replace it.

use std::time::{Duration, Instant};

use crate::time::Timestamp;

/// A wall clock and a steady one.
pub trait Clock: Send + Sync {
    /// The wall clock, which may jump.
    fn now(&self) -> Timestamp;
    /// The time since some fixed moment, which never falls.
    fn elapsed(&self) -> Duration;
}

/// The machine's clocks.
pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        jiff::Timestamp::now().as_millisecond()
    }

    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }
}
