//! Bounds on what one record may be. Past them it is a bad record.

/// The largest record.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// The deepest nesting of JSON objects and arrays.
pub const MAX_DEPTH: usize = 100;
/// The largest key in its canonical encoding, and the largest key of a map state.
pub const MAX_KEY_BYTES: usize = 32 << 10;
/// A batch counts as full at this size, however few rows it has.
pub const BATCH_BYTES: usize = 1 << 20;
