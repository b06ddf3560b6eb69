//! A write-back cache of event-time timers, in front of either backend.
//!
//! In a busy job most timers fire before the next checkpoint. They wait in a wheel, unsorted until their slot comes
//! up, and only those that a snapshot or the limit catches reach the backend.

use std::collections::BTreeMap;

use anyhow::Result;

use super::keyed::MOST_PEEKED;
use super::{Cell, Snapshot, State, Stored, Timer, Times, Visit};
use crate::key::rank;
use crate::time::TimeDomain::{self, Event};
use crate::time::Timestamp;

/// A slot of the wheel covers two to the power of this many milliseconds.
const SLOT_BITS: u32 = 6;
/// One timer is held for so many of the [`State::cache_bytes`], which makes them about an eighth of that.
const BYTES_PER_TIMER: usize = 768;
/// A slot with more timers than this is not searched for one that is deleted, but written back.
const MOST_SEARCHED: usize = 256;

/// Timers that are not sorted, and may repeat.
struct Slot {
    first: Timestamp,
    timers: Vec<Timer>,
}

/// State that holds its newest event-time timers back. A timer may be both here and in the backend.
pub struct HeldTimers {
    backend: Box<dyn State>,
    /// The first slot, sorted with its first timer last.
    front: Vec<Timer>,
    later: BTreeMap<i64, Slot>,
    /// The backend's first timer, which was taken out to compare it.
    taken: Option<Timer>,
    /// The time of the first of all these.
    first: Option<Timestamp>,
    count: usize,
    most: usize,
}

/// Sorts them with the first last, and each once.
fn sort(timers: &mut Vec<Timer>) {
    // Small items sort faster, and these seldom tie.
    let mut order: Vec<_> =
        timers.iter().zip(0_u32..).map(|(it, place)| ((it.time, rank(&it.key)), place)).collect();
    order.sort_unstable_by(|(a, one), (b, other)| {
        b.cmp(a).then_with(|| timers[*other as usize].cmp(&timers[*one as usize]))
    });
    *timers = order.iter().map(|&(_, place)| std::mem::take(&mut timers[place as usize])).collect();
    timers.dedup();
}

impl HeldTimers {
    /// Puts it in front of `backend`.
    pub fn before(backend: Box<dyn State>) -> Box<dyn State> {
        let most = backend.cache_bytes() / BYTES_PER_TIMER;
        Box::new(Self {
            most,
            backend,
            front: Vec::new(),
            later: BTreeMap::new(),
            taken: None,
            first: None,
            count: 0,
        })
    }

    #[inline]
    fn find_first(&mut self) {
        let held = self.front.last().map(|timer| timer.time);
        let held = held.or_else(|| self.later.first_key_value().map(|(_, slot)| slot.first));
        self.first = earlier(held, self.taken.as_ref().map(|timer| timer.time));
    }

    /// Sorts the first slot, if it is due by `until`.
    #[inline]
    fn fill_front(&mut self, until: Timestamp) {
        if self.front.is_empty()
            && let Some(slot) = self.later.first_entry().filter(|slot| slot.get().first <= until)
        {
            self.front = slot.remove().timers;
            self.count -= self.front.len();
            sort(&mut self.front);
            self.count += self.front.len();
        }
    }

    fn write_back(&mut self, mut timers: Vec<Timer>) -> Result<()> {
        self.count -= timers.len();
        sort(&mut timers);
        timers.into_iter().rev().try_for_each(|timer| self.backend.set_timer(Event, timer))
    }

    fn put_back_taken(&mut self) -> Result<()> {
        self.taken.take().map_or(Ok(()), |timer| self.backend.set_timer(Event, timer))
    }

    fn write_all_back(&mut self) -> Result<()> {
        self.first = None;
        self.put_back_taken()?;
        let later = std::mem::take(&mut self.later).into_values().map(|slot| slot.timers);
        [std::mem::take(&mut self.front)]
            .into_iter()
            .chain(later)
            .try_for_each(|timers| self.write_back(timers))
    }
}

#[inline]
fn earlier(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.zip(b).map(|(a, b)| a.min(b)).or(a).or(b)
}

impl State for HeldTimers {
    fn get(&mut self, cell: Cell<'_>) -> Result<Option<Stored<'_>>> {
        self.backend.get(cell)
    }

    fn put(&mut self, cell: Cell<'_>, stored: Stored<'_>) -> Result<()> {
        self.backend.put(cell, stored)
    }

    fn delete(&mut self, cell: Cell<'_>) -> Result<()> {
        self.backend.delete(cell)
    }

    fn scan(&mut self, from: Cell<'_>, visit: Visit<'_>) -> Result<()> {
        self.backend.scan(from, visit)
    }

    fn prefetch(&mut self, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        self.backend.prefetch(cells)
    }

    fn prefetch_scans(&mut self, cells: &mut dyn Iterator<Item = Cell<'_>>) -> Result<()> {
        self.backend.prefetch_scans(cells)
    }

    fn peek_timers(&mut self, domain: TimeDomain, until: Timestamp, timers: &mut Vec<Timer>) {
        self.backend.peek_timers(domain, until, timers);
        if domain == Event {
            self.fill_front(until);
            let later =
                self.later.values().take_while(|slot| slot.first <= until).flat_map(|slot| &slot.timers);
            let first = self
                .front
                .iter()
                .rev()
                .take_while(|timer| timer.time <= until)
                .chain(later)
                .take(MOST_PEEKED);
            timers.extend(first.filter(|timer| timer.time <= until).cloned());
        }
    }

    fn cache_bytes(&self) -> usize {
        self.backend.cache_bytes()
    }

    fn set_timer(&mut self, domain: TimeDomain, timer: Timer) -> Result<()> {
        let number = timer.time >> SLOT_BITS;
        let is_sorted = self.front.last().is_some_and(|first| number <= first.time >> SLOT_BITS);
        if domain != Event || is_sorted || timer.key.spilled() {
            self.put_back_taken()?;
            self.find_first();
            return self.backend.set_timer(domain, timer);
        }
        self.first = earlier(self.first, Some(timer.time));
        self.count += 1;
        let slot = self.later.entry(number).or_insert(Slot { first: timer.time, timers: Vec::new() });
        slot.first = slot.first.min(timer.time);
        slot.timers.push(timer);
        if self.count > self.most { self.write_all_back() } else { Ok(()) }
    }

    fn delete_timer(&mut self, domain: TimeDomain, timer: &Timer) -> Result<()> {
        if domain == Event {
            let number = timer.time >> SLOT_BITS;
            self.taken.take_if(|taken| taken == timer);
            if self.front.binary_search_by(|held| timer.cmp(held)).is_ok() {
                let front = std::mem::take(&mut self.front);
                self.put_back_taken()?;
                self.write_back(front)?;
            }
            match self.later.remove(&number) {
                Some(Slot { mut timers, .. }) if timers.len() <= MOST_SEARCHED => {
                    self.count -= timers.extract_if(.., |held| held == timer).count();
                    let first = timers.iter().map(|held| held.time).min();
                    self.later.extend(first.map(|first| (number, Slot { first, timers })));
                }
                Some(slot) => {
                    self.put_back_taken()?;
                    self.write_back(slot.timers)?;
                }
                None => {}
            }
            self.find_first();
        }
        self.backend.delete_timer(domain, timer)
    }

    #[inline]
    fn next_timer(&self, domain: TimeDomain) -> Option<Timestamp> {
        earlier(self.first.filter(|_| domain == Event), self.backend.next_timer(domain))
    }

    fn pop_timer(&mut self, domain: TimeDomain) -> Result<Option<Timer>> {
        let Some(first) = self.first.filter(|_| domain == Event) else {
            return self.backend.pop_timer(domain);
        };
        if self.taken.is_none() && self.backend.next_timer(Event).is_some_and(|stored| stored <= first) {
            self.taken = self.backend.pop_timer(Event)?;
        }
        self.fill_front(self.taken.as_ref().map_or(Timestamp::MAX, |taken| taken.time));
        let held = self.front.pop_if(|held| self.taken.as_ref().is_none_or(|taken| *held <= *taken));
        self.count -= usize::from(held.is_some());
        let taken = self.taken.take_if(|taken| held.as_ref().is_none_or(|held| held == taken));
        self.find_first();
        Ok(held.or(taken))
    }

    fn maintain(&mut self, now: Times) -> Result<()> {
        self.backend.maintain(now)
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        self.write_all_back()?;
        self.backend.snapshot()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::key::Key;
    use crate::state::memory::MemoryState;

    #[test]
    fn timers_fire_once_and_in_order_wherever_they_wait() {
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..60 {
            let mut state = HeldTimers::before(Box::new(MemoryState::default()));
            let mut model = BTreeSet::new();
            let (times, keys) = [(3, 2000), (300, 20), (5000, 3)][round % 3];
            for _ in 0..4000 {
                let key = rng.u32(..keys).to_string().repeat([1, 3, 30][rng.usize(..20).saturating_sub(17)]);
                let timer = Timer::new(rng.i64(-times..times), Key::new(key.as_bytes()), &[rng.u8(..2)]);
                match rng.u32(..1000) {
                    0 => {
                        let mut stored = BTreeSet::new();
                        let mut restored = MemoryState::default();
                        let snapshot = state.snapshot().unwrap();
                        snapshot.read_entries(&mut |entry| <dyn State>::load(&mut restored, entry)).unwrap();
                        stored.extend(std::iter::from_fn(|| restored.pop_timer(Event).unwrap()));
                        assert_eq!(stored, model);
                    }
                    1..=4 => {
                        let timer = rng.choice(&model).cloned().unwrap_or(timer);
                        state.delete_timer(Event, &timer).unwrap();
                        model.remove(&timer);
                    }
                    5..20 => state.peek_timers(Event, timer.time, &mut Vec::new()),
                    roll if roll < 20 + 9 * round as u32 => {
                        assert_eq!(state.pop_timer(Event).unwrap(), model.pop_first());
                    }
                    _ => {
                        state.set_timer(Event, timer.clone()).unwrap();
                        model.insert(timer);
                    }
                }
                assert_eq!(state.next_timer(Event), model.first().map(|timer| timer.time));
            }
        }
    }
}
