//! A batch of writes that is applied to the database at once.

use std::ops::Range;
use std::sync::OnceLock;

use rocksdb::{DB, WriteBatch, WriteOptions};

use super::value::Value;
use crate::key::rank;

/// Puts and deletions. Of two at one address, the later stands.
#[derive(Default)]
pub struct Writes {
    addresses: Vec<u8>,
    /// Where each address is, and its value. `None` is a deletion.
    list: Vec<(Range<u32>, Option<Value>)>,
    /// The least and the greatest [`rank`] of an address.
    ranks: Option<(u128, u128)>,
    /// The places in `list` by address. A snapshot leaves the sorting to whoever first needs it.
    order: OnceLock<Vec<usize>>,
    /// Roughly the memory that they hold.
    pub bytes: usize,
}

impl Writes {
    pub fn push(&mut self, address: &[u8], value: Option<Value>) {
        let start = self.addresses.len() as u32;
        let rank = rank(address);
        self.addresses.extend_from_slice(address);
        self.bytes += address.len() + size_of::<Value>() + value.as_ref().map_or(0, Value::heap);
        self.ranks = Some(self.ranks.map_or((rank, rank), |(least, most)| (least.min(rank), most.max(rank))));
        self.list.push((start..self.addresses.len() as u32, value));
    }

    fn address(&self, place: usize) -> &[u8] {
        let Range { start, end } = self.list[place].0;
        &self.addresses[start as usize..end as usize]
    }

    fn order(&self) -> &[usize] {
        self.order.get_or_init(|| {
            let mut order: Vec<_> = (0..self.list.len()).map(|at| (rank(self.address(at)), at)).collect();
            order.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| self.address(a.1).cmp(self.address(b.1))));
            order.into_iter().map(|(_, at)| at).collect()
        })
    }

    /// The order, unless it is plain that no address lies from `first` to `last`.
    fn order_near(&self, first: &[u8], last: &[u8]) -> &[usize] {
        let is_near = self.ranks.is_some_and(|(least, most)| least <= rank(last) && rank(first) <= most);
        if is_near { self.order() } else { &[] }
    }

    /// What it leaves at `address`, if it writes there.
    pub fn get(&self, address: &[u8]) -> Option<&Option<Value>> {
        let order = self.order_near(address, address);
        let &last = order[..order.partition_point(|&at| self.address(at) <= address)].last()?;
        (self.address(last) == address).then(|| &self.list[last].1)
    }

    /// Whether it writes to an address in `range`.
    pub fn touches(&self, range: &Range<&[u8]>) -> bool {
        let order = self.order_near(range.start, range.end);
        let first = order.get(order.partition_point(|&at| self.address(at) < range.start));
        first.is_some_and(|&at| self.address(at) < range.end)
    }

    pub fn write_to(&self, db: &DB) -> Result<(), rocksdb::Error> {
        let mut batch = WriteBatch::with_capacity_bytes(self.bytes);
        // Sorted writes go into the write buffer much faster.
        for &at in self.order() {
            match &self.list[at].1 {
                Some(value) => batch.put(self.address(at), &value[..]),
                None => batch.delete(self.address(at)),
            }
        }
        let mut options = WriteOptions::new();
        // Recovery is from checkpoints.
        options.disable_wal(true);
        options.set_memtable_insert_hint_per_batch(true);
        db.write_opt(batch, &options)
    }
}
