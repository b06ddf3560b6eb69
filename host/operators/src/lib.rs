//! The built-in operators, each in a file or folder of its name.
//!
//! `filter` is the shortest. `expr` compiles and evaluates the expressions in their settings, and `aggregate` has the
//! accumulators of `window` and `rolling`.

mod aggregate;
mod buffer;
pub mod dedupe;
pub mod expr;
pub mod filter;
pub mod group;
pub mod join;
mod key_state;
pub mod map;
mod mini_batch;
pub mod normalize;
pub mod over;
pub mod pattern;
pub mod rank;
pub mod rolling;
mod select;
pub mod sort;
mod sort_key;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
pub mod unnest;
pub mod upsert;
pub mod window;

use anyhow::Result;

use wasmill_core::operator::{Instance, Operator, OperatorFactory, RowOperator, WithTimers};

/// The factory whose instances `make` gives.
pub(crate) fn factory<O: RowOperator + 'static>(
    make: impl Fn(&Instance) -> O + Send + Sync + 'static,
) -> Box<dyn OperatorFactory> {
    struct Factory<F>(F);
    impl<O: RowOperator + 'static, F: Fn(&Instance) -> O + Send + Sync> OperatorFactory for Factory<F> {
        fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
            Ok(WithTimers::boxed(self.0(&instance)))
        }
    }
    Box::new(Factory(make))
}
