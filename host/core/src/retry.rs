//! Which requests are made again, and after how long.
//!
//! The wait starts at [`FIRST_WAIT`] and doubles with each failure in a row, up to 10 seconds. It has no jitter,
//! so that a simulation depends on its seed alone.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// The wait after a first failure.
pub const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Counts failures in a row, for a caller that does its own waiting.
#[derive(Clone, Copy)]
pub struct Backoff {
    waits: ExponentialBuilder,
    failures: usize,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(FIRST_WAIT, LONGEST_WAIT)
    }
}

impl Backoff {
    /// For the waits whose bounds the manifest or the manual sets.
    pub fn new(first: Duration, longest: Duration) -> Self {
        let waits = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
        Self { waits: waits.without_max_times(), failures: 0 }
    }

    /// The wait after this many failures in a row.
    pub fn wait_after(&self, failures: usize) -> Duration {
        // No wait is still doubling after 64 failures.
        let wait = self.waits.build().take(failures.min(64)).last().unwrap_or_default();
        // The library doubles in floating point, and messages show whole milliseconds.
        Duration::from_millis(((wait.as_micros() + 500) / 1000) as u64)
    }

    /// Counts a failure, and returns how long to wait.
    pub fn next_wait(&mut self) -> Duration {
        self.failures += 1;
        self.wait_after(self.failures)
    }

    /// How many failures there have been since the last success.
    pub fn failures(&self) -> usize {
        self.failures
    }

    /// Notes a success.
    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// Repeats `request` while `may_pass` accepts its outcome, and returns the last outcome. It sleeps between
/// tries, for no more than `patience` in all.
pub fn repeat<T>(
    patience: Duration,
    mut request: impl FnMut() -> T,
    mut may_pass: impl FnMut(&T) -> bool,
) -> T {
    let mut waits = Backoff::default().waits.with_total_delay(Some(patience)).build();
    loop {
        let outcome = request();
        match waits.next() {
            Some(wait) if may_pass(&outcome) => std::thread::sleep(wait),
            _ => return outcome,
        }
    }
}

/// Like [`repeat`], for something that a server may not know of yet.
pub fn until_found<T>(
    patience: Duration,
    request: impl FnMut() -> Result<Option<T>, Failure>,
) -> Result<Option<T>, Failure> {
    repeat(patience, request, |found| matches!(found, Ok(None)))
}

/// Why a server did not do what it was asked. No message may hold a secret.
#[derive(Debug)]
pub enum Failure {
    /// It may pass. The chunk may or may not have been stored.
    Away(anyhow::Error),
    /// Nothing was stored, because the server will never accept some record of the chunk.
    Refused(anyhow::Error),
    /// It will not pass and no record is to blame, as with a wrong password.
    Fatal(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<Failure> for anyhow::Error {
    fn from(failure: Failure) -> Self {
        failure.into_error()
    }
}

impl Failure {
    /// The cause, whatever its kind.
    pub fn cause(&self) -> &anyhow::Error {
        let (Self::Away(error) | Self::Refused(error) | Self::Fatal(error)) = self;
        error
    }

    /// Like [`Failure::cause`], by value.
    pub fn into_error(self) -> anyhow::Error {
        let (Self::Away(error) | Self::Refused(error) | Self::Fatal(error)) = self;
        error
    }

    /// The same kind of failure, with `context` before its cause.
    pub fn context(self, context: String) -> Self {
        match self {
            Self::Away(error) => Self::Away(error.context(context)),
            Self::Refused(error) => Self::Refused(error.context(context)),
            Self::Fatal(error) => Self::Fatal(error.context(context)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits_ms(mut backoff: Backoff, count: usize) -> Vec<u128> {
        (0..count).map(|_| backoff.next_wait().as_millis()).collect()
    }

    #[test]
    fn a_wait_doubles_in_whole_milliseconds_up_to_its_limit() {
        assert_eq!(waits_ms(Backoff::default(), 9), [100, 200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);
        assert_eq!(Backoff::default().wait_after(usize::MAX), LONGEST_WAIT);
        for first in 0..2000 {
            let backoff = Backoff::new(Duration::from_millis(first), Duration::from_secs(30));
            let doubled = Vec::from_iter((0..17).map(|times| u128::from(first << times).min(30_000)));
            assert_eq!(waits_ms(backoff, 17), doubled);
        }
    }

    #[test]
    fn a_request_is_repeated_until_it_succeeds_or_the_patience_is_used_up() {
        let mut tries = 1..;
        assert_eq!(repeat(Duration::MAX, || tries.next(), |&tries| tries < Some(2)), Some(2));
        let mut tries = 1..;
        assert_eq!(repeat(4 * FIRST_WAIT, || tries.next(), |_| true), Some(3));
    }
}
