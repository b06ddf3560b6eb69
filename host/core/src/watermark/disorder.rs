//! Keeps a watermark behind the out-of-order records that a first pass has found further on.

use std::collections::VecDeque;

use crate::time::{END_OF_TIME, NO_TIME, Timestamp};

/// Limits are rounded down to this many milliseconds, so dense input has few of them.
const GRAIN: i64 = 1000;

/// How high a split's watermark may rise before each of its records. Input that is in order has no limits.
///
/// A limit depends only on the records after it, so a pass that starts at a checkpoint finds the same ones.
#[derive(Clone, Debug, Default)]
pub struct Disorder {
    /// The number of a record, and the limit that holds until it has passed. Both rise.
    limits: VecDeque<(u64, Timestamp)>,
    /// The number of the first record of the batch at hand.
    first: u64,
    is_measuring: bool,
}

impl Disorder {
    /// For input that may be in any order: the watermark waits for its end.
    pub fn unknown() -> Self {
        Self { limits: [(u64::MAX, NO_TIME)].into(), ..Self::default() }
    }

    /// For a first pass, which ends with [`Disorder::measured`].
    pub fn measuring() -> Self {
        Self { is_measuring: true, ..Self::default() }
    }

    /// The limits for a second pass over the same records.
    pub fn measured(self) -> Self {
        Self { limits: self.limits, ..Self::default() }
    }

    /// Whether the rest of the input is known to need no limits.
    pub(super) fn is_none(&self) -> bool {
        self.limits.is_empty() && !self.is_measuring
    }

    /// The highest watermark that leaves no later record late.
    #[inline]
    pub fn limit(&self) -> Timestamp {
        self.limits.front().map_or(END_OF_TIME, |&(_, limit)| limit)
    }

    /// Moves on to row number `row` of the batch. `late_time` is its time, if it is out of order.
    #[inline]
    pub(super) fn reach(&mut self, row: u32, late_time: Option<Timestamp>) {
        let number = self.first + u64::from(row);
        if !self.is_measuring {
            self.drop_before(number);
        } else if let Some(time) = late_time {
            let limit = time - time.rem_euclid(GRAIN) - 1;
            while self.limits.pop_back_if(|(_, earlier)| *earlier >= limit).is_some() {}
            self.limits.push_back((number, limit));
        }
    }

    /// Moves past a batch of `rows` records.
    pub fn pass(&mut self, rows: usize) {
        self.first += rows as u64;
        if !self.is_measuring {
            self.drop_before(self.first);
        }
    }

    #[inline]
    fn drop_before(&mut self, number: u64) {
        while self.limits.pop_front_if(|(last, _)| *last < number).is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The watermark that each record meets, in a run that starts at record `from`.
    fn watermarks(times: &[i64], from: usize, batch_size: usize) -> Vec<i64> {
        let run = |disorder: &mut Disorder| {
            let mut highest = times[..from].iter().copied().max().unwrap_or(NO_TIME + 1);
            let mut met = Vec::new();
            for batch in times[from..].chunks(batch_size) {
                for (row, &time) in (0..).zip(batch) {
                    disorder.reach(row, (time < highest).then_some(time));
                    met.push(disorder.limit().min(highest - 1));
                    highest = highest.max(time);
                }
                disorder.pass(batch.len());
            }
            met
        };
        let mut disorder = Disorder::measuring();
        run(&mut disorder);
        run(&mut disorder.measured())
    }

    #[test]
    fn no_record_is_late_and_a_resumed_run_has_the_same_watermarks() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let jitter = [1, 50, 5_000, 500_000][rng.usize(..4)];
            let times: Vec<_> = (0..rng.i64(1..200)).map(|n| n * 700 - rng.i64(0..jitter)).collect();
            let met = watermarks(&times, 0, rng.usize(1..40));
            assert!(met.is_sorted() && met.iter().zip(&times).all(|(watermark, time)| watermark < time));
            let from = rng.usize(..times.len());
            assert_eq!(watermarks(&times, from, rng.usize(1..40)), met[from..]);
        }
    }

    #[test]
    fn only_the_records_before_a_stray_one_wait_for_it() {
        assert_eq!(watermarks(&[5000, 6000, 6000, 7000], 0, 3), [NO_TIME, 4999, 5999, 5999]);
        assert_eq!(watermarks(&[5000, 6000, 1500, 7000, 8000], 0, 2), [NO_TIME, 999, 999, 5999, 6999]);
    }
}
