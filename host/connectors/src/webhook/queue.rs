//! The requests that have no final answer yet, and which of them may be sent.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::request::Request;

struct Entry {
    request: Request,
    /// For how many of its keys an earlier request is still here.
    blocked: usize,
}

/// A request is known by the number of its first record. It is ready once it is the earliest of each of its keys.
#[derive(Default)]
pub struct Queue {
    entries: BTreeMap<u64, Entry>,
    by_key: HashMap<u64, BTreeSet<u64>>,
    /// For each number of requests that a key has, how many keys have that many.
    lengths: BTreeMap<usize, usize>,
    /// Those that are ready and not taken.
    ready: BTreeSet<u64>,
    bytes: usize,
}

fn keys(request: &Request) -> BTreeSet<u64> {
    request.records.iter().flat_map(|record| record.keys).flatten().collect()
}

impl Queue {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn earliest(&self) -> Option<u64> {
        self.entries.keys().next().copied()
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The most requests that one key has.
    pub fn longest_key(&self) -> usize {
        self.lengths.keys().next_back().copied().unwrap_or(0)
    }

    pub fn get(&mut self, id: u64) -> &mut Request {
        &mut self.entries.get_mut(&id).expect("a request stays until it is removed").request
    }

    /// Adds a request. No later one of its keys may be ready.
    pub fn push(&mut self, request: Request) {
        let id = request.first;
        let mut blocked = 0;
        for key in keys(&request) {
            self.change_key(key, |ids| {
                ids.insert(id);
                blocked += usize::from(ids.first() != Some(&id));
            });
        }
        self.bytes += request.bytes();
        self.ready.extend((blocked == 0).then_some(id));
        self.entries.insert(id, Entry { request, blocked });
    }

    /// Takes the earliest request that is ready. It keeps its keys' later ones waiting.
    pub fn take(&mut self) -> Option<u64> {
        self.ready.pop_first()
    }

    /// Makes a request that was taken ready again.
    pub fn put_back(&mut self, id: u64) {
        self.ready.insert(id);
    }

    /// Removes a request that was taken, and lets its keys go on.
    pub fn finish(&mut self, id: u64) {
        for key in keys(&self.remove(id)) {
            let Some(&next) = self.by_key.get(&key).and_then(BTreeSet::first) else { continue };
            let entry = self.entries.get_mut(&next).expect("a key lists only requests that are here");
            entry.blocked -= 1;
            self.ready.extend((entry.blocked == 0).then_some(next));
        }
    }

    /// Puts the halves of a request that was taken in its place.
    pub fn halve(&mut self, id: u64) {
        self.remove(id).halves().into_iter().for_each(|half| self.push(half));
    }

    fn remove(&mut self, id: u64) -> Request {
        let Entry { request, .. } = self.entries.remove(&id).expect("a request is removed once");
        for key in keys(&request) {
            self.change_key(key, |ids| _ = ids.remove(&id));
        }
        self.bytes -= request.bytes();
        request
    }

    fn change_key(&mut self, key: u64, change: impl FnOnce(&mut BTreeSet<u64>)) {
        let ids = self.by_key.entry(key).or_default();
        if let Some(count) = self.lengths.remove(&ids.len()).filter(|&count| count > 1) {
            self.lengths.insert(ids.len(), count - 1);
        }
        change(ids);
        match ids.len() {
            0 => drop(self.by_key.remove(&key)),
            length => *self.lengths.entry(length).or_default() += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::webhook::request::Record;

    #[test]
    fn each_keys_records_are_finished_in_order_through_retries_and_halving() {
        for seed in 0..200 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut queue = Queue::default();
            let mut all = Vec::new();
            for _ in 0..30 {
                let own = Vec::from_iter((0..rng.u8(1..6)).map(|_| rng.u64(..12)));
                let record = |&key| Record { json: vec![b'0'], keys: [Some(key), None], ..Record::default() };
                let records = own.iter().map(record).collect();
                let first = all.len() as u64;
                queue.push(Request { first, records, is_array: true, ..Request::default() });
                all.extend(own);
            }
            let mut taken = Vec::new();
            let mut finished = vec![false; all.len()];
            while queue.len() > 0 {
                while let Some(id) = queue.take() {
                    let own = keys(queue.get(id));
                    assert!(
                        (0..id as usize).all(|at| finished[at] || !own.contains(&all[at])),
                        "seed {seed}"
                    );
                    taken.push(id);
                }
                let id = taken.swap_remove(rng.usize(..taken.len()));
                let numbers = queue.get(id).numbers();
                match rng.u8(..3) {
                    0 => queue.put_back(id),
                    1 if numbers.end - id > 1 => queue.halve(id),
                    _ => {
                        finished[id as usize..numbers.end as usize].fill(true);
                        queue.finish(id);
                    }
                }
            }
            assert!(finished.iter().all(|&it| it) && queue.bytes() == 0 && queue.longest_key() == 0);
        }
    }
}
