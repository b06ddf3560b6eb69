//! Asks the processor to bring memory into its cache, without waiting for it.
//!
//! State is spread over far more memory than the cache holds, and a batch that another core has made is as far away.
//! So work on many rows first announces what it will read, a level of pointers at a time, and the misses overlap.

use std::cell::Cell;

use hashbrown::HashTable;

const LINE: usize = 64;

/// On an AMD EPYC, two lines at a random place cost 7 ns this way, 24 ns by loads that do not depend on each other,
/// and 200 ns by loads that do.
#[inline(always)]
#[cfg_attr(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    expect(unsafe_code, reason = "the standard library has no stable, safe prefetch")
)]
fn line(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and the instruction neither reads nor faults, whatever the address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction neither reads nor faults, whatever the address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    _ = address;
}

#[inline(always)]
fn lines(start: usize, len: usize) {
    (0..len).step_by(LINE).for_each(|offset| line(start.wrapping_add(offset)));
    line(start.wrapping_add(len.saturating_sub(1)));
}

/// Prefetches all of `value`, but not what it points to.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: &T) {
    lines(std::ptr::from_ref(value).addr(), size_of_val(value));
}

/// Prefetches the line in which `value` starts.
#[inline(always)]
pub fn prefetch_start<T: ?Sized>(value: &T) {
    line(std::ptr::from_ref(value).addr());
}

/// For a walk over rows, in which each start follows from the one before and so would wait for every cache miss. It
/// prefetches as much as the row of `size` bytes that `rest` starts with, some way ahead.
#[inline(always)]
pub fn prefetch_walk(rest: &[u8], size: usize) {
    const AHEAD: usize = 4096;
    lines(rest.as_ptr().addr().wrapping_add(AHEAD), size.min(AHEAD));
}

/// Prefetches what a search of one hash table reads first.
///
/// It counts on hashbrown's layout: the buckets run downwards from the control bytes, and a search starts at the low
/// bits of the hash. Were that to change, only time would be lost.
#[derive(Default)]
pub struct Probe {
    /// The table's number of buckets, and the address of its control bytes.
    known: Cell<(usize, usize)>,
    /// Counts the calls, since a table may move and come to have the same size again.
    calls: Cell<u16>,
}

impl Probe {
    /// Announces a search of `table` for `hash`.
    #[inline(always)]
    pub fn expect<T>(&self, table: &HashTable<T>, hash: u64) {
        self.calls.set(self.calls.get().wrapping_add(1));
        if self.known.get().0 != table.num_buckets() || self.calls.get() == 0 {
            self.locate(table);
        }
        if let (buckets @ 1.., control) = self.known.get() {
            let index = hash as usize & (buckets - 1);
            line(control.wrapping_add(index));
            lines(control.wrapping_sub((index + 1) * size_of::<T>()), size_of::<T>());
        }
    }

    #[cold]
    fn locate<T>(&self, table: &HashTable<T>) {
        let first = table.iter_buckets().next().and_then(|index| Some((index, table.get_bucket(index)?)));
        let control =
            first.map(|(index, item)| std::ptr::from_ref(item).addr() + (index + 1) * size_of::<T>());
        self.known.set(control.map_or((0, 0), |control| (table.num_buckets(), control)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_starts_at_the_bucket_that_is_prefetched() {
        let mut table = HashTable::with_capacity(1000);
        let probe = Probe::default();
        for hash in [700_u64, 5, 1 << 40 | 300] {
            let item = std::ptr::from_ref(table.insert_unique(hash, hash, |&it| it).into_mut()).addr();
            probe.expect(&table, hash);
            let (buckets, control) = probe.known.get();
            assert_eq!(item, control - (hash as usize % buckets + 1) * size_of::<u64>());
        }
    }
}
