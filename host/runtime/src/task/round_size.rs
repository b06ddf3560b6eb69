//! Sizes a task's rounds by their duration, since a barrier must wait for the current round however slow a
//! guest or a sink is.

use std::time::Duration;

/// How long a round is to take.
const TARGET: Duration = Duration::from_millis(200);
/// Waiting for a server counts for less, since it takes a round trip however few the rows are.
const WAITING_DISCOUNT: u32 = 4;
/// The speed of a few rows says little, so a round has at most this many times the rows of the one before.
const GROWTH: usize = 4;

/// The most rows that the next round is to take in or put out. It starts at one.
pub(super) struct RoundSize {
    rows: usize,
    most: usize,
    /// What the round at hand has handled, and has cost so far.
    handled: usize,
    cost: Duration,
    /// What the last round handled.
    last: usize,
}

impl RoundSize {
    pub fn new(most: usize) -> Self {
        Self { rows: 1, most, handled: 0, cost: Duration::ZERO, last: 0 }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds to the round at hand.
    pub fn note(&mut self, handled: usize, working: Duration, waiting: Duration) {
        self.handled += handled;
        self.cost += working + waiting / WAITING_DISCOUNT;
    }

    /// Ends the round at hand. One with no rows says nothing of their speed.
    pub fn finish(&mut self) {
        let handled = std::mem::take(&mut self.handled);
        let cost = std::mem::take(&mut self.cost);
        if handled > 0 {
            let fitting = TARGET.as_nanos() * handled as u128 / cost.as_nanos().max(1);
            // A round that was read ahead at a smaller size says nothing for a larger one.
            let grown = self.rows.max(self.rows.min(handled) * GROWTH);
            self.rows = fitting.clamp(1, self.most.min(grown) as u128) as usize;
            self.last = handled;
        }
    }

    /// Notes that a sink which sends in the background took `time` to make room after the last round.
    pub fn note_backlog(&mut self, time: Duration) {
        let fitting = TARGET.as_nanos() * self.last as u128 / time.as_nanos().max(1);
        self.rows = fitting.clamp(1, self.rows as u128) as usize;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(per_row: Duration, round_trip: Duration) -> Vec<usize> {
        let mut size = RoundSize::new(1024);
        let round = |_| {
            size.note(size.rows(), per_row * size.rows() as u32, round_trip);
            size.finish();
            size.rows()
        };
        (0..6).map(round).collect()
    }

    #[test]
    fn a_round_grows_until_it_takes_its_time() {
        assert_eq!(sizes(Duration::from_micros(1), Duration::ZERO), [4, 16, 64, 256, 1024, 1024]);
        assert_eq!(sizes(Duration::from_millis(7), Duration::ZERO), [4, 16, 28, 28, 28, 28]);
        assert_eq!(sizes(Duration::from_secs(2), Duration::ZERO), [1; 6]);
        assert_eq!(sizes(Duration::ZERO, Duration::from_millis(400)), [2, 4, 8, 16, 32, 64]);
    }
}
