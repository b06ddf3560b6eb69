//! An operator's own figures. They reach the host once a call, and only if the call succeeds.

use std::cell::Cell;
use std::rc::Rc;

/// A metric's value, which the current event's changes can be taken back from.
#[derive(Debug)]
struct Figure<T: Copy> {
    value: Cell<T>,
    /// The last event to change it, and its value before that.
    before: Cell<(u64, T)>,
    event: Rc<Cell<u64>>,
}

impl<T: Copy + Default> Figure<T> {
    fn new(event: &Rc<Cell<u64>>) -> Rc<Self> {
        Rc::new(Self { value: Cell::default(), before: Cell::default(), event: event.clone() })
    }

    #[inline]
    fn set(&self, value: T) {
        if self.before.get().0 != self.event.get() {
            self.before.set((self.event.get(), self.value.get()));
        }
        self.value.set(value);
    }

    fn undo_event(&self) {
        if self.before.get().0 == self.event.get() {
            self.value.set(self.before.get().1);
        }
    }
}

/// A figure that only grows, from [`Setup::counter`](crate::Setup::counter).
#[derive(Clone, Debug)]
pub struct Counter(Rc<Figure<u64>>);

impl Counter {
    /// Adds to it.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.set(self.0.value.get().saturating_add(amount));
    }

    /// What was added since the last time.
    pub(crate) fn take(&self) -> Option<u64> {
        Some(self.0.value.take()).filter(|&amount| amount > 0)
    }
}

/// A figure that is set, from [`Setup::gauge`](crate::Setup::gauge).
#[derive(Clone, Debug)]
pub struct Gauge(Rc<Figure<Option<f64>>>);

impl Gauge {
    /// Sets it.
    #[inline]
    pub fn set(&self, value: f64) {
        self.0.set(Some(value));
    }

    /// Its value, if it was set since the last time.
    pub(crate) fn take(&self) -> Option<f64> {
        self.0.value.take()
    }
}

/// All the metrics of an operator, by name.
#[derive(Default)]
pub(crate) struct Metrics {
    pub counters: Vec<(String, Counter)>,
    pub gauges: Vec<(String, Gauge)>,
    /// How many events have begun.
    event: Rc<Cell<u64>>,
}

impl Metrics {
    pub fn counter(&mut self, name: &str) -> Counter {
        named(&mut self.counters, name, Counter(Figure::new(&self.event)))
    }

    pub fn gauge(&mut self, name: &str) -> Gauge {
        named(&mut self.gauges, name, Gauge(Figure::new(&self.event)))
    }

    #[inline]
    pub fn begin_event(&self) {
        self.event.update(|count| count + 1);
    }

    /// Takes back what the current event has changed.
    pub fn undo_event(&self) {
        self.counters.iter().for_each(|(_, counter)| counter.0.undo_event());
        self.gauges.iter().for_each(|(_, gauge)| gauge.0.undo_event());
    }
}

/// The metric of this name, which is `new` unless there is one.
fn named<M: Clone>(metrics: &mut Vec<(String, M)>, name: &str, new: M) -> M {
    match metrics.iter().find(|(known, _)| known == name) {
        Some((_, known)) => known.clone(),
        None => metrics.push_mut((name.to_owned(), new)).1.clone(),
    }
}
