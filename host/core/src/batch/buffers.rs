//! The bytes of a batch's records, which batches share and do not copy.

use std::collections::VecDeque;
use std::sync::Arc;

use super::PADDING;
use crate::limits::BATCH_BYTES;

/// So many buffers are kept to be written again once no batch shares them.
const MOST_SPARE: usize = 12;

/// Buffers by number. The last is the batch's own, and the only one that grows.
#[derive(Debug, Default)]
pub(super) struct Buffers {
    pub shared: Vec<Arc<Vec<u8>>>,
    pub own: Vec<u8>,
    /// Those that were its own, oldest first.
    spare: VecDeque<Arc<Vec<u8>>>,
}

impl Clone for Buffers {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), own: self.own.clone(), spare: VecDeque::new() }
    }
}

impl Buffers {
    #[inline(always)]
    pub fn get(&self, number: u32) -> &[u8] {
        self.shared.get(number as usize).map_or(&self.own, |shared| shared)
    }

    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        self.shared.iter().map(|shared| &shared[..]).chain([&self.own[..]])
    }

    /// Makes its own buffer a shared one, under the same number.
    pub fn freeze(&mut self) {
        if self.own.is_empty() {
            return;
        }
        self.own.extend([0; PADDING]);
        let frozen = Arc::new(std::mem::take(&mut self.own));
        if frozen.capacity() <= BATCH_BYTES / 2 {
            self.spare.drain(..self.spare.len().saturating_sub(MOST_SPARE - 1));
            self.spare.push_back(frozen.clone());
        }
        self.shared.push(frozen);
    }

    /// Lets go of all bytes, and keeps memory for its own buffer unless that is large.
    pub fn clear(&mut self) {
        self.shared.clear();
        // The newest is the likeliest to be in the processor's cache.
        if self.own.capacity() == 0
            && let Some(free) = self.spare.iter().rposition(|spare| Arc::strong_count(spare) == 1)
        {
            self.own = self.spare.remove(free).and_then(Arc::into_inner).unwrap_or_default();
        }
        self.own.clear();
        self.own.shrink_to(2 * BATCH_BYTES);
    }
}
