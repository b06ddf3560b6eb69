//! The forms in which records and their times are written.

mod column;
#[cfg(test)]
mod fuzz;
mod local_times;
pub mod read;
pub mod retraction;
mod timestamp;
pub mod write;
mod year_first;

pub use column::{Column, ColumnType};
pub use local_times::LocalTimes;
pub use timestamp::{TimeFormat, time_zone};
