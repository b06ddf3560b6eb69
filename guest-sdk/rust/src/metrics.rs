//! An operator's own figures. They reach the host once a call, and only if the call succeeds.

use std::cell::Cell;
use std::rc::Rc;

/// A figure that only grows, from [`Setup::counter`](crate::Setup::counter).
#[derive(Clone, Debug)]
pub struct Counter(Rc<Cell<u64>>);

impl Counter {
    pub(crate) fn new() -> Self {
        Self(Rc::default())
    }

    /// Adds to it.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.set(self.0.get().saturating_add(amount));
    }

    /// What was added since the last time.
    pub(crate) fn take(&self) -> Option<u64> {
        Some(self.0.take()).filter(|&amount| amount > 0)
    }
}

/// A figure that is set, from [`Setup::gauge`](crate::Setup::gauge).
#[derive(Clone, Debug)]
pub struct Gauge(Rc<Cell<Option<f64>>>);

impl Gauge {
    pub(crate) fn new() -> Self {
        Self(Rc::default())
    }

    /// Sets it.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.set(Some(value));
    }

    /// Its value, if it was set since the last time.
    pub(crate) fn take(&self) -> Option<f64> {
        self.0.take()
    }
}
