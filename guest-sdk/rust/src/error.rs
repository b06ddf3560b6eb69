//! Errors.

/// Any error. `?` converts the standard ones, and `"text".into()` makes one.
pub type Error = Box<dyn std::error::Error>;

/// What an operator's methods return. An error while handling a record makes it a bad record.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// The error and its causes, on one line.
pub(crate) fn describe(error: Error) -> String {
    let causes = std::iter::successors(Some(&*error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
