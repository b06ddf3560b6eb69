//! The one error of the public API.

use wasmill_core::error::ErrorClass;

/// Why a pipeline could not be loaded or run. It shows as the message that the command would print.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// Who has to act on an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The manifest or the options are wrong, or do not fit the stored state. The command exits with 2.
    Usage,
    /// The job has failed, and the next run resumes from its last checkpoint. The command exits with 1.
    Failed,
}

impl Error {
    pub(super) fn of(error: &anyhow::Error) -> Self {
        let kind =
            if ErrorClass::of(error) == ErrorClass::Usage { ErrorKind::Usage } else { ErrorKind::Failed };
        Self { kind, message: format!("{error:#}") }
    }

    /// Who has to act.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}
