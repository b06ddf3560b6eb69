//! Event time: where a record's time comes from, and how watermarks follow it.

mod generator;
mod minimum;
mod spec;

pub use generator::{Generator, Stamper};
pub use minimum::Minimum;
pub use spec::{Emit, TimeSpec};
