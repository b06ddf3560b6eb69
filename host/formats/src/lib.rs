//! The forms in which records are read and written, apart from where the bytes come from or go.
//!
//! [`read`] turns bytes into records, and [`write`](mod@write) turns records into bytes.

#[cfg(test)]
mod fuzz;
pub mod read;
pub mod write;
