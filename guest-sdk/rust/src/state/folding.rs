//! Values into which inputs are folded.

use super::{Stored, ValueState};
use crate::context::Context;
use crate::error::Result;

/// The reduction of the values added for each key, from [`Setup::reducing`](crate::Setup::reducing).
pub struct ReducingState<T> {
    pub(crate) value: ValueState<T>,
    pub(crate) reduce: Box<dyn Fn(T, T) -> T>,
}

impl<T: Stored> ReducingState<T> {
    /// Folds a value in. The first is kept as it is.
    pub fn add(&self, cx: &Context, value: T) -> Result {
        let reduced = match self.value.take(cx)? {
            Some(earlier) => (self.reduce)(earlier, value),
            None => value,
        };
        self.value.set(cx, reduced);
        Ok(())
    }

    /// The reduction so far, if anything was added.
    pub fn get(&self, cx: &Context) -> Result<Option<T>>
    where
        T: Clone,
    {
        self.value.get(cx)
    }

    /// Forgets what was added.
    pub fn clear(&self, cx: &Context) {
        self.value.clear(cx);
    }
}

type Add<A, I> = Box<dyn Fn(&mut A, I)>;

/// An accumulator `A` of inputs `I` for each key, from
/// [`Setup::aggregating`](crate::Setup::aggregating).
pub struct AggregatingState<A, I> {
    pub(crate) value: ValueState<A>,
    pub(crate) add: Add<A, I>,
}

impl<A: Stored + Default, I> AggregatingState<A, I> {
    /// Folds an input in. The accumulator starts as its default.
    pub fn add(&self, cx: &Context, input: I) -> Result {
        self.value.update(cx, |accumulator| (self.add)(accumulator, input))
    }

    /// The accumulator, if anything was added.
    pub fn get(&self, cx: &Context) -> Result<Option<A>>
    where
        A: Clone,
    {
        self.value.get(cx)
    }

    /// Forgets what was added.
    pub fn clear(&self, cx: &Context) {
        self.value.clear(cx);
    }
}
