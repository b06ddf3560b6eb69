//! The built-in operators, each in a file or folder of its name.
//!
//! `filter` is the shortest. `expr` compiles and evaluates the expressions in their settings, and `aggregate` has the
//! accumulators of `window` and `rolling`.

mod aggregate;
mod buffer;
mod dedupe;
mod expr;
mod filter;
#[cfg(test)]
mod harness;
pub mod join;
mod key_state;
mod map;
pub mod rolling;
mod sort;
#[cfg(test)]
mod tests;
pub mod window;

use anyhow::Result;

pub use dedupe::define as define_dedupe;
pub use filter::define as define_filter;
pub use map::define as define_map;
pub use sort::define as define_sort;

use wasmill_core::operator::{Instance, Operator, OperatorFactory, RowByRow, RowOperator};
use wasmill_core::state::Schema;

/// A cell of a `sort` or a `dedupe`, for people to read.
pub fn describe_cell(_schema: &Schema, table: &str, sub: &[u8], value: &[u8]) -> serde_json::Value {
    match table {
        dedupe::TABLE => dedupe::describe(value),
        _ => buffer::describe(sub, value),
    }
}

/// The factory whose instances `make` gives.
pub(crate) fn factory<O: RowOperator + 'static>(
    make: impl Fn(&Instance) -> O + Send + Sync + 'static,
) -> Box<dyn OperatorFactory> {
    struct Factory<F>(F);
    impl<O: RowOperator + 'static, F: Fn(&Instance) -> O + Send + Sync> OperatorFactory for Factory<F> {
        fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
            Ok(RowByRow::boxed(self.0(&instance)))
        }
    }
    Box::new(Factory(make))
}
