//! Errors are `anyhow` chains. An [`ErrorClass`] anywhere in the chain decides what the job does next.

use std::fmt;

/// What an error means for the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// The call or the manifest is wrong: exit status 2.
    Usage,
    /// The cause may be temporary, so the job restarts from its last checkpoint.
    Retryable,
    /// The job has failed: exit status 1. This is what an unmarked error means.
    Fatal,
    /// Whoever read the output has gone, so the job ends quietly.
    OutputClosed,
}

/// Shows as the error that it wraps, so a mark adds nothing to the message.
#[derive(Debug)]
struct Marked(ErrorClass, anyhow::Error);

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.1)
    }
}

impl std::error::Error for Marked {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.1.source()
    }
}

impl ErrorClass {
    /// Marks `error` with this class, in place of any that it had.
    pub fn mark(self, error: impl Into<anyhow::Error>) -> anyhow::Error {
        Marked(self, error.into()).into()
    }

    /// The class that `error` was marked with.
    pub fn of(error: &anyhow::Error) -> Self {
        error.chain().find_map(|cause| cause.downcast_ref::<Marked>()).map_or(Self::Fatal, |mark| mark.0)
    }
}

/// Like [`anyhow::bail`], with an error of the class [`ErrorClass::Usage`].
#[macro_export]
macro_rules! bail_usage {
    ($($message:tt)*) => {
        return Err($crate::error::ErrorClass::Usage.mark(::anyhow::anyhow!($($message)*)))
    };
}

/// Marks the error of a `Result`.
pub trait Mark<T> {
    /// See [`ErrorClass::Usage`].
    fn usage(self) -> anyhow::Result<T>;
    /// See [`ErrorClass::Retryable`].
    fn retryable(self) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Mark<T> for Result<T, E> {
    fn usage(self) -> anyhow::Result<T> {
        self.map_err(|error| ErrorClass::Usage.mark(error))
    }

    fn retryable(self) -> anyhow::Result<T> {
        self.map_err(|error| ErrorClass::Retryable.mark(error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use anyhow::{Context, anyhow};

    #[test]
    fn a_mark_survives_context_and_stays_out_of_the_message() {
        let error =
            Err::<(), _>(anyhow!("disk full")).context("write").retryable().context("sink").unwrap_err();
        assert_eq!(ErrorClass::of(&error), ErrorClass::Retryable);
        assert_eq!(format!("{error:#}"), "sink: write: disk full");
        assert_eq!(ErrorClass::of(&ErrorClass::Fatal.mark(error)), ErrorClass::Fatal);
        assert_eq!(ErrorClass::of(&anyhow!("plain")), ErrorClass::Fatal);
    }
}
