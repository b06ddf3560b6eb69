//! Incremental aggregates, which keep an accumulator and never the records.
//!
//! A row is added in two steps, so that a bad one changes nothing: [`ArgumentReader::read`] checks every
//! value, and [`Accumulators::add`] cannot fail. Apart from ties in `first` and `last`, a result does
//! not depend on the order in which rows were added or accumulators merged.

mod accumulator;
mod argument;
mod cardinality;
pub mod codec;
mod decimal;
mod distinct;
mod layout;
mod quantiles;
mod ranking;
mod reader;
mod spec;
mod sum;
#[cfg(test)]
mod tests;
mod user;

pub use accumulator::Accumulators;
pub use distinct::Member;
pub use layout::Aggregates;
pub use reader::ArgumentReader;
pub use spec::{Aggregate, AggregateTable};
