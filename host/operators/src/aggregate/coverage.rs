//! Tells the figures that have seen all their input from those that lack some.

use wasmill_core::state::WarmUp;
use wasmill_core::time::{TimeDomain, Timestamp};

/// For each figure, the time up to which it lacks input for any key.
#[derive(Clone, Default)]
pub struct Coverage(Vec<Option<Timestamp>>);

impl Coverage {
    /// That of the figures with these `names`, by the clock of `domain`.
    pub fn new<'a>(warm_up: &WarmUp, domain: TimeDomain, names: impl Iterator<Item = &'a str>) -> Self {
        let missed = Vec::from_iter(names.map(|name| warm_up.missed_by(name).map(|it| it.of(domain))));
        if missed.iter().any(Option::is_some) { Self(missed) } else { Self::default() }
    }

    /// Whether figure number `figure` has seen all records from the time `start` on. With `NO_TIME`, whether it has
    /// seen all that there ever were.
    #[inline]
    pub fn covers(&self, figure: usize, start: Timestamp) -> bool {
        self.0.get(figure).copied().flatten().is_none_or(|missed| missed < start)
    }
}
