//! The built-in operators, each in a file or folder of its name.
//!
//! `filter` is the shortest. `expr` compiles and evaluates the expressions in their settings, and `aggregate` has the
//! accumulators of `window` and `rolling`.

mod aggregate;
mod buffer;
pub mod dedupe;
mod expr;
pub mod filter;
#[cfg(test)]
mod harness;
pub mod join;
pub mod map;
pub mod rolling;
pub mod sort;
#[cfg(test)]
mod tests;
pub mod window;

use anyhow::Result;

use wasmill_core::operator::{Instance, Operator, OperatorFactory, RowByRow, RowOperator};
use wasmill_core::state::{Expiry, Stamp, Stored};
use wasmill_core::time::{TimeDomain, Timestamp};

/// A value that is gone once the watermark reaches `time`.
#[inline]
pub(crate) fn until(time: Timestamp, value: &[u8]) -> Stored<'_> {
    Stored { value, stamp: Stamp { version: 0, expiry: Some(Expiry { domain: TimeDomain::Event, time }) } }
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
