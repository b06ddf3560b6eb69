//! Event time: where a record's time comes from, and how watermarks follow it.

mod disorder;
mod generator;
mod minimum;
mod range;
mod spec;
mod stamp;

pub use disorder::Disorder;
pub use generator::Generator;
pub use minimum::Minimum;
pub use range::TimeRange;
pub use spec::{Emit, TimeSpec};
pub use stamp::{InputTime, RecordTimes, Stamper, Stamping};
