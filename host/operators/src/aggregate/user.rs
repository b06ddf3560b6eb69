//! The accumulator of a user's aggregate.
//!
//! The function makes an accumulator of each row alone when the row is read, so a row on which it fails changes
//! nothing. Those are kept in order, and merged now and then.

use std::sync::Arc;

use anyhow::Result;
use wasmill_core::function::Function;

use super::codec::{Decoder, put_bytes, put_u64};

/// Fewer accumulators than this are not worth a call.
const LEAST_MERGED: u64 = 16;

/// Accumulators that have yet to be merged.
#[derive(Clone)]
pub struct Parts {
    function: Arc<dyn Function>,
    /// Their JSON texts, with commas between them.
    json: Vec<u8>,
    count: u64,
    /// The length of the first, if that came of a merge.
    merged_bytes: u64,
}

impl Parts {
    pub fn new(function: Arc<dyn Function>) -> Self {
        Self { function, json: Vec::new(), count: 0, merged_bytes: 0 }
    }

    /// Adds the accumulator of a row.
    pub fn add(&mut self, json: &[u8]) {
        self.append(json, 1);
    }

    pub fn merge(&mut self, later: &Self) {
        if later.count > 0 {
            self.append(&later.json, later.count);
        }
    }

    fn append(&mut self, json: &[u8], count: u64) {
        self.json.extend((self.count > 0).then_some(b','));
        self.json.extend_from_slice(json);
        // Waiting until both have doubled bounds the work for each row, also where merging fails or saves nothing.
        let has_doubled = (self.count + count).ilog2() > self.count.max(LEAST_MERGED - 1).ilog2();
        self.count += count;
        if has_doubled
            && self.json.len() as u64 >= 2 * self.merged_bytes
            // A failure comes again with the result, where it can be reported.
            && let Ok(merged) = self.function.merge(&self.json, false)
        {
            (self.count, self.merged_bytes, self.json) = (1, merged.len() as u64, merged);
        }
    }

    pub fn clear(&mut self) {
        self.json.clear();
        (self.count, self.merged_bytes) = (0, 0);
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_u64(self.count, out);
        put_u64(self.merged_bytes, out);
        put_bytes(&self.json, out);
    }

    pub fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        (self.count, self.merged_bytes) = (stored.u64()?, stored.u64()?);
        stored.bytes()?.clone_into(&mut self.json);
        Ok(())
    }

    /// Appends the result. An error says why that is null.
    pub fn write(&self, out: &mut Vec<u8>) -> Result<(), String> {
        let result = self.function.merge(&self.json, true);
        out.extend_from_slice(result.as_deref().unwrap_or(b"null"));
        result.map(drop).map_err(|cause| format!("failed: {cause}"))
    }
}

impl std::fmt::Debug for Parts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "[{}]", self.json.escape_ascii())
    }
}
