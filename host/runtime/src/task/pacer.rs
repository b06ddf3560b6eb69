//! Limits a source to its `rate`.

use std::time::Duration;

use parking_lot::Mutex;

/// Spaces the records of a source's tasks evenly, from the first on.
pub struct Pacer {
    seconds_a_record: f64,
    /// When the next record is due, in seconds of the steady clock.
    next: Mutex<Option<f64>>,
}

impl Pacer {
    /// A task that was held up makes good at most this much, so that no burst follows a stall.
    const MOST_CATCH_UP: f64 = 0.05;
    /// Shorter waits would cost more than the records that they space.
    const LEAST_WAIT: f64 = 0.0005;

    /// Paces at `rate` records a second.
    pub fn new(rate: f64) -> Self {
        Self { seconds_a_record: 1.0 / rate, next: Mutex::default() }
    }

    /// Takes the records that are due, up to `most`, so that no other task reads them too. If none is,
    /// returns how long until one is.
    pub(super) fn claim(&self, elapsed: Duration, most: usize) -> Result<usize, Duration> {
        let now = elapsed.as_secs_f64();
        let mut next = self.next.lock();
        let due_at = next.unwrap_or(now).max(now - Self::MOST_CATCH_UP);
        *next = Some(due_at);
        if due_at > now {
            return Err(Duration::from_secs_f64((due_at - now).clamp(Self::LEAST_WAIT, 3600.0)));
        }
        let claimed = (((now - due_at) / self.seconds_a_record) as usize).saturating_add(1).min(most);
        *next = Some(due_at + claimed as f64 * self.seconds_a_record);
        Ok(claimed)
    }

    /// Gives back what a task has claimed and not read.
    pub(super) fn settle(&self, claimed: usize, read: usize) {
        let unused = claimed as f64 - read as f64;
        self.next.lock().iter_mut().for_each(|next| *next -= unused * self.seconds_a_record);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_paced_from_the_first_and_a_stall_gives_no_burst() {
        let pacer = Pacer::new(128.0);
        let at = Duration::from_secs_f64;
        assert_eq!(pacer.claim(at(8.0), 100), Ok(1));
        assert_eq!(pacer.claim(at(8.0), 100), Err(at(1.0 / 128.0)));
        assert_eq!(pacer.claim(at(8.0 + 3.0 / 128.0), 100), Ok(3));
        assert_eq!(pacer.claim(at(100.0), 100), Ok(7));
    }

    #[test]
    fn tasks_share_the_records_that_are_due() {
        let pacer = Pacer::new(128.0);
        let at = Duration::from_secs_f64;
        assert_eq!(pacer.claim(at(0.0), 4), Ok(1));
        let later = at(6.0 / 128.0);
        assert_eq!([pacer.claim(later, 4), pacer.claim(later, 4)], [Ok(4), Ok(2)]);
        assert!(pacer.claim(later, 4).is_err());
        pacer.settle(4, 1);
        assert_eq!(pacer.claim(later, 4), Ok(3));
    }
}
