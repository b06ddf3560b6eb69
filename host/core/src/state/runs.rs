//! A sorted list in runs, such as that of the cells that one key has in an ordered table.
//!
//! A B-tree takes up to three times the memory, and far more for a key with one cell.

use std::cmp::Ordering;
use std::ops::{Index, IndexMut};

use smallvec::SmallVec;

use crate::prefetch::prefetch;

/// A longer run makes an insertion move more, and a shorter one makes a search visit more runs.
const LONGEST_RUN: usize = 128;
/// Lists, panes and maps by time or id are mostly used near their end, so these items are tried first.
const TAIL: usize = 4;
/// Then these, which are prefetched for a search if they are small.
pub const NEAR_END: usize = 16;

/// Where an item is or would go, until the list changes.
#[derive(Clone, Copy)]
pub struct Spot {
    run: usize,
    at: usize,
}

impl Spot {
    pub const FIRST: Self = Self { run: 0, at: 0 };

    /// The item before this place, where a search found none.
    #[inline]
    pub fn before(self) -> Option<Self> {
        Some(Self { at: self.at.checked_sub(1)?, ..self })
    }
}

/// No run is empty. Up to `INLINE` items need no allocation.
pub struct Runs<T, const INLINE: usize = 0>(SmallVec<[SmallVec<[T; INLINE]>; 1]>);

impl<T, const INLINE: usize> Default for Runs<T, INLINE> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T, const INLINE: usize> Runs<T, INLINE> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The items that a search tries first.
    #[inline]
    pub fn tail(&self) -> &[T] {
        self.0.last().map_or(&[], |last| &last[last.len().saturating_sub(TAIL)..])
    }

    /// Prefetches what says where the last run is.
    #[inline]
    pub fn prefetch_last_run(&self) {
        if let [_, .., last] = &self.0[..] {
            prefetch(last);
        }
    }

    /// The first run.
    #[inline]
    pub fn first_run(&self) -> &[T] {
        self.0.first().map_or(&[], |first| first)
    }

    /// The last run, which for most lists is the only one.
    #[inline]
    pub fn last_run(&self) -> &[T] {
        self.0.last().map_or(&[], |last| last)
    }

    /// Finds an item, or its place. `compare` says how an item stands to the wanted one.
    #[inline]
    pub fn search(&self, compare: impl Fn(&T) -> Ordering) -> Result<Spot, Spot> {
        let Some((last, earlier)) = self.0.split_last() else { return Err(Spot::FIRST) };
        for (at, item) in last.iter().enumerate().rev().take(TAIL) {
            match compare(item) {
                Ordering::Less => return Err(Spot { run: earlier.len(), at: at + 1 }),
                Ordering::Equal => return Ok(Spot { run: earlier.len(), at }),
                Ordering::Greater => {}
            }
        }
        // Each other run, and each step of a wider search, is a likely cache miss.
        let (run, from) = match [last.len().saturating_sub(NEAR_END), 0]
            .into_iter()
            .find(|&at| compare(&last[at]).is_le())
        {
            Some(from) => (earlier.len(), from),
            None => (earlier.get(1..).unwrap_or_default().partition_point(|run| compare(&run[0]).is_le()), 0),
        };
        let spot = |at| Spot { run, at: from + at };
        self.0[run][from..].binary_search_by(compare).map(spot).map_err(spot)
    }

    #[inline]
    pub fn insert(&mut self, Spot { mut run, mut at }: Spot, item: T) -> &mut T {
        if self.0.is_empty() {
            self.0.push(SmallVec::new());
        } else if self.0[run].len() == LONGEST_RUN {
            let is_at_end = (run + 1, at) == (self.0.len(), LONGEST_RUN);
            let middle = if is_at_end { LONGEST_RUN } else { LONGEST_RUN / 2 };
            let upper = self.0[run].drain(middle..).collect();
            self.0[run].shrink_to_fit();
            self.0.insert(run + 1, upper);
            if at >= middle {
                run += 1;
                at -= middle;
            }
        }
        let items = &mut self.0[run];
        if items.len() == items.capacity() {
            items.reserve_exact((2 + items.len() / 4).min(LONGEST_RUN - items.len()));
        }
        items.insert(at, item);
        &mut items[at]
    }

    pub fn remove(&mut self, Spot { run, at }: Spot) -> T {
        let item = self.0[run].remove(at);
        if !tidy(&mut self.0[run]) {
            self.0.remove(run);
        }
        item
    }

    pub fn retain(&mut self, mut keeps: impl FnMut(&mut T) -> bool) {
        self.0.retain(|items| {
            items.retain_mut(&mut keeps);
            tidy(items)
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut T> {
        self.0.iter_mut().flatten()
    }

    /// The items from `spot` on, in order.
    #[inline]
    pub fn from(&self, Spot { run, at }: Spot) -> impl Iterator<Item = &T> {
        let (first, later) = self.0[run..].split_first().map_or((&[][..], &[][..]), |(a, b)| (&a[at..], b));
        first.iter().chain(later.iter().flatten())
    }
}

/// Gives back the memory of a run that has shrunk, and says whether it has items left.
fn tidy<T, const INLINE: usize>(items: &mut SmallVec<[T; INLINE]>) -> bool {
    if items.spilled() && items.capacity() > 4 + 2 * items.len() {
        items.grow(items.len() + items.len() / 4);
    }
    !items.is_empty()
}

impl<T, const INLINE: usize> Index<Spot> for Runs<T, INLINE> {
    type Output = T;

    #[inline]
    fn index(&self, Spot { run, at }: Spot) -> &T {
        &self.0[run][at]
    }
}

impl<T, const INLINE: usize> IndexMut<Spot> for Runs<T, INLINE> {
    #[inline]
    fn index_mut(&mut self, Spot { run, at }: Spot) -> &mut T {
        &mut self.0[run][at]
    }
}
