//! Filter, map, sort and dedupe.

pub(crate) mod buffer;
mod dedupe;
pub(crate) mod edit;
mod filter;
#[cfg(test)]
pub(crate) mod harness;
mod map;
mod sort;
#[cfg(test)]
mod tests;

use anyhow::Result;

pub use dedupe::define as define_dedupe;
pub use filter::define as define_filter;
pub use map::define as define_map;
pub use sort::define as define_sort;

use crate::operator::{Instance, Operator, OperatorFactory, RowByRow, RowOperator};
use crate::state::{Expiry, Schema, Stamp, Stored};
use crate::time::{TimeDomain, Timestamp};

/// A cell of a `sort` or a `dedupe`, for people to read.
pub fn describe_cell(_schema: &Schema, table: &str, sub: &[u8], value: &[u8]) -> serde_json::Value {
    match table {
        dedupe::TABLE => dedupe::describe(value),
        _ => buffer::describe(sub, value),
    }
}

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
