//! The watermarks of a node's instances, and the time that they spend busy or blocked.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::time::Timestamp;

/// Adds up the time of any number of laps, those that are still running included.
#[derive(Default)]
pub struct Stopwatch {
    /// Without one no time passes.
    clock: Option<Arc<dyn Clock>>,
    /// The laps' ends less their starts, in nanoseconds, and how many have not ended.
    laps: Mutex<(i128, i128)>,
}

/// Time passes on its stopwatch until it is dropped.
pub struct Lap(Arc<Stopwatch>);

impl std::fmt::Debug for Stopwatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.total().fmt(f)
    }
}

impl Stopwatch {
    pub(super) fn new(clock: &Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self { clock: Some(clock.clone()), laps: Mutex::default() })
    }

    /// What its clock reads.
    pub fn now(&self) -> Duration {
        self.clock.as_ref().map_or(Duration::ZERO, |clock| clock.elapsed())
    }

    /// Starts a lap.
    pub fn start(self: &Arc<Self>) -> Lap {
        self.change(1);
        Lap(self.clone())
    }

    /// Adds time that was measured elsewhere.
    pub fn add(&self, time: Duration) {
        self.laps.lock().0 += time.as_nanos() as i128;
    }

    fn change(&self, running: i128) {
        // The clock is read under the lock, so that the total never falls.
        let mut laps = self.laps.lock();
        *laps = (laps.0 - running * self.now().as_nanos() as i128, laps.1 + running);
    }

    /// The time of all laps so far.
    pub fn total(&self) -> Duration {
        let laps = self.laps.lock();
        Duration::from_nanos((laps.0 + laps.1 * self.now().as_nanos() as i128) as u64)
    }
}

impl Drop for Lap {
    fn drop(&mut self) {
        self.0.change(-1);
    }
}

/// The watermark of each instance that exists.
#[derive(Debug, Default)]
pub struct Watermarks(Mutex<Vec<Weak<AtomicI64>>>);

impl Watermarks {
    /// Where a new instance keeps its watermark up to date.
    pub fn join(&self, watermark: Timestamp) -> Arc<AtomicI64> {
        let own = Arc::new(AtomicI64::new(watermark));
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&own));
        own
    }

    /// One for each instance.
    pub fn all(&self) -> Vec<Timestamp> {
        self.0.lock().iter().filter_map(|own| Some(own.upgrade()?.load(Relaxed))).collect()
    }
}
