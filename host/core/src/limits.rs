//! Bounds on what one record may be, past which it is a bad record, and on the files that the process keeps open.

use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The largest record.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// The deepest nesting of JSON objects and arrays.
pub const MAX_DEPTH: usize = 100;
/// The largest key in its canonical encoding, and the largest key of a map state.
pub const MAX_KEY_BYTES: usize = 32 << 10;
/// A batch counts as full at this size, however few rows it has.
pub const BATCH_BYTES: usize = 1 << 20;

/// How many files the process may keep open. The first call raises its soft limit to its hard one.
pub fn open_files() -> usize {
    static LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| {
        let limit = getrlimit(Resource::Nofile);
        let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        if raised.is_ok() { limit.maximum } else { limit.current }
    });
    LIMIT.map_or(usize::MAX, |limit| limit as usize)
}
