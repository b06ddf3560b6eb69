//! The forms in which records and their times are written.

mod column;
#[cfg(test)]
mod fuzz;
pub mod read;
pub mod retraction;
mod timestamp;
pub mod write;
mod year_first;

pub use timestamp::{TimeFormat, time_zone};
