//! The idempotency keys of the latest requests.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

const KEY_BYTES: usize = 16;
const BODY_BYTES: usize = 8;

/// The hashes of a request's idempotency key and of its body.
#[derive(Clone, Copy)]
pub struct Receipt {
    key: [u8; KEY_BYTES],
    body: [u8; BODY_BYTES],
}

impl Receipt {
    pub fn new(key: &[u8], body: &[u8]) -> Self {
        Self { key: xxh3_128(key).to_le_bytes(), body: xxh3_64(body).to_le_bytes() }
    }

    /// The form that the log and checkpoints store.
    pub fn bytes(&self) -> Vec<u8> {
        [&self.key[..], &self.body].concat()
    }
}

/// A bounded set of receipts, which forgets the oldest.
pub struct Receipts {
    capacity: usize,
    bodies: HashMap<[u8; KEY_BYTES], [u8; BODY_BYTES]>,
    by_age: VecDeque<Receipt>,
}

impl Receipts {
    /// One that starts with what [`Receipts::store`] gave.
    pub fn restore(capacity: usize, stored: &[u8]) -> Self {
        let mut receipts = Self { capacity, bodies: HashMap::default(), by_age: VecDeque::new() };
        receipts.extend(stored);
        receipts
    }

    /// Appends them all to `out`, oldest first.
    pub fn store(&self, out: &mut Vec<u8>) {
        out.reserve(self.by_age.len() * (KEY_BYTES + BODY_BYTES));
        for Receipt { key, body } in &self.by_age {
            out.extend_from_slice(key);
            out.extend_from_slice(body);
        }
    }

    /// Adds those in their stored form.
    pub fn extend(&mut self, mut stored: &[u8]) {
        while let Some((&key, rest)) = stored.split_first_chunk()
            && let Some((&body, rest)) = rest.split_first_chunk()
        {
            self.add(Receipt { key, body });
            stored = rest;
        }
    }

    /// Adds one, unless its key is known.
    pub fn add(&mut self, receipt: Receipt) {
        let Entry::Vacant(new) = self.bodies.entry(receipt.key) else { return };
        new.insert(receipt.body);
        self.by_age.push_back(receipt);
        if self.by_age.len() > self.capacity
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.bodies.remove(&oldest.key);
        }
    }

    /// If the key of `receipt` is known, whether it came with the same body.
    pub fn matches(&self, receipt: &Receipt) -> Option<bool> {
        self.bodies.get(&receipt.key).map(|body| *body == receipt.body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_key_is_forgotten_and_the_others_are_restored() {
        let receipt = |key: u8| Receipt::new(&[key], b"body");
        let mut receipts = Receipts::restore(2, &[]);
        [1, 2, 1, 3].into_iter().for_each(|key| receipts.add(receipt(key)));
        let mut stored = Vec::new();
        receipts.store(&mut stored);
        let restored = Receipts::restore(2, &stored);
        assert_eq!([1, 2, 3].map(|key| restored.matches(&receipt(key))), [None, Some(true), Some(true)]);
        assert_eq!(restored.matches(&Receipt::new(&[3], b"other")), Some(false));
    }
}
