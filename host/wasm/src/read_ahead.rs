//! Guesses how many slots' values or maps a guest is going to read.

use std::ops::Range;

/// The guess for one state. It doubles while the guest asks for the very next slot, and otherwise
/// halves, so that a state which few records touch is not fetched for the others.
#[derive(Clone, Default)]
pub struct ReadAhead {
    slots: usize,
    /// The slot after those that this call has read.
    next: usize,
}

impl ReadAhead {
    /// A call that is answered in one read shows nothing of what it used, so the guess decays.
    pub fn begin_call(&mut self) {
        if self.next > 0 {
            self.slots /= 2;
            self.next = 0;
        }
    }

    /// The slots to read when `slot` of `count` is asked for.
    pub fn range(&mut self, slot: usize, count: usize) -> Range<usize> {
        self.slots = if slot == self.next { self.slots * 2 } else { self.slots / 2 }.clamp(1, count);
        slot..count.min(slot + self.slots)
    }

    /// Whether this call has read beyond `slot`.
    pub fn has_passed(&self, slot: usize) -> bool {
        slot < self.next
    }

    /// Notes that the read stopped before the slot `next`.
    pub fn ended_at(&mut self, next: usize) {
        self.next = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reads, and the slots fetched, in one call that uses every `step`th of 1000 slots.
    fn call(ahead: &mut ReadAhead, step: usize) -> (usize, usize) {
        ahead.begin_call();
        let mut reads = 0;
        let mut fetched = 0;
        let mut end = 0;
        for slot in (step - 1..1000).step_by(step) {
            if slot >= end {
                let range = ahead.range(slot, 1000);
                reads += 1;
                fetched += range.len();
                end = range.end;
                ahead.ended_at(end);
            }
        }
        (reads, fetched)
    }

    #[test]
    fn it_follows_the_share_of_slots_that_are_used() {
        let mut ahead = ReadAhead::default();
        assert_eq!(call(&mut ahead, 1), (10, 1000));
        assert_eq!(call(&mut ahead, 1), (2, 1000));
        // A step that divides the guess lands on the very next slot, and so looks like dense use.
        call(&mut ahead, 53);
        assert_eq!(call(&mut ahead, 53), (18, 18));
    }
}
