//! Incremental aggregates, which keep an accumulator and never the records.
//!
//! A row is added in two steps, so that a bad one changes nothing: [`ArgumentReader::read`] checks every
//! value, and [`Accumulators::add`] cannot fail. Apart from ties in `first`, `last` and `list`, a result does
//! not depend on the order in which rows were added or accumulators merged.
//!
//! Over a changelog, rows are added and retracted through [`Views`].

mod accumulator;
mod area;
mod argument;
pub mod candidates;
mod cardinality;
pub mod codec;
mod coverage;
mod decimal;
mod distinct;
mod layout;
mod ledger;
mod list;
pub mod members;
#[cfg(test)]
pub mod model;
mod modifiers;
mod pick;
mod quantiles;
mod ranking;
mod reader;
pub mod remap;
mod spec;
mod sum;
#[cfg(test)]
mod tests;
mod user;
mod views;

pub use accumulator::Accumulators;
pub use coverage::Coverage;
pub use distinct::Member;
pub use layout::Aggregates;
pub use ledger::Ledger;
pub use reader::ArgumentReader;
pub use spec::{Aggregate, AggregateTable};
pub use views::{Views, count_unmatched};
