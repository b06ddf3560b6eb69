//! The watermark of several inputs together: a task's splits, or its channels.

use std::collections::BTreeSet;

use crate::time::{END_OF_TIME, NO_TIME, Timestamp};

#[derive(Clone, Copy, PartialEq, Eq)]
struct Input {
    /// Its last watermark before the end.
    watermark: Timestamp,
    is_idle: bool,
    has_ended: bool,
}

impl Input {
    const ENDED: Self = Self { watermark: NO_TIME, is_idle: false, has_ended: true };

    fn is_active(self) -> bool {
        !self.is_idle && !self.has_ended
    }
}

/// The lowest watermark among the inputs that are neither idle nor ended. It never falls.
///
/// With no such input it is the highest that any has reached. An idle input may wake, so time ends
/// only when all have ended.
#[derive(Clone)]
pub struct Minimum {
    inputs: Vec<Input>,
    /// The watermark and the number of each active input.
    active: BTreeSet<(Timestamp, usize)>,
    unended: usize,
    highest: Timestamp,
    current: Timestamp,
}

impl Minimum {
    /// No inputs yet, and a watermark of `floor`.
    pub fn new(floor: Timestamp) -> Self {
        Self { inputs: Vec::new(), active: BTreeSet::new(), unended: 0, highest: NO_TIME, current: floor }
    }

    /// Adds an input that has no watermark yet, and returns its number.
    pub fn add(&mut self) -> usize {
        self.reset(self.inputs.len());
        self.inputs.len() - 1
    }

    /// Gives a number, new or used, to an input that has no watermark yet.
    pub fn reset(&mut self, input: usize) {
        self.inputs.resize(self.inputs.len().max(input + 1), Input::ENDED);
        self.replace(input, Input { has_ended: false, ..Input::ENDED });
    }

    /// The watermark as of the last [`Minimum::advance`].
    pub fn current(&self) -> Timestamp {
        self.current
    }

    /// The highest watermark that any input has had before its end.
    pub fn highest(&self) -> Timestamp {
        self.highest
    }

    /// Notes where an input is.
    pub fn set(&mut self, input: usize, watermark: Timestamp, is_idle: bool) {
        let has_ended = watermark == END_OF_TIME;
        let watermark = self.inputs[input].watermark.max(if has_ended { NO_TIME } else { watermark });
        self.highest = self.highest.max(watermark);
        self.replace(input, Input { watermark, is_idle, has_ended });
    }

    fn replace(&mut self, number: usize, new: Input) {
        let old = std::mem::replace(&mut self.inputs[number], new);
        if old == new {
            return;
        }
        self.unended = self.unended + usize::from(old.has_ended) - usize::from(new.has_ended);
        self.active.remove(&(old.watermark, number));
        if new.is_active() {
            self.active.insert((new.watermark, number));
        }
    }

    /// The watermark of an input, if it is active.
    pub fn of(&self, input: usize) -> Option<Timestamp> {
        Some(self.inputs[input]).filter(|input| input.is_active()).map(|input| input.watermark)
    }

    /// The lowest watermark of an active input.
    pub fn slowest(&self) -> Option<Timestamp> {
        self.active.first().map(|&(watermark, _)| watermark)
    }

    /// The active input that has the lowest watermark.
    pub fn slowest_input(&self) -> Option<usize> {
        self.active.first().map(|&(_, input)| input)
    }

    /// How high `input` alone can take the watermark.
    pub fn ceiling_for(&self, input: usize) -> Timestamp {
        self.active
            .iter()
            .find(|&&(_, other)| other != input)
            .map_or(END_OF_TIME, |&(watermark, _)| watermark)
    }

    /// Whether every input that has not ended is idle, and there is one.
    pub fn is_idle(&self) -> bool {
        self.active.is_empty() && self.unended > 0
    }

    /// Works out the watermark anew.
    pub fn advance(&mut self) -> Timestamp {
        let reached = match self.slowest() {
            Some(slowest) => slowest,
            None if self.is_idle() || self.inputs.is_empty() => self.highest,
            None => END_OF_TIME,
        };
        self.current = self.current.max(reached);
        self.current
    }

    /// Like [`Minimum::advance`], where more inputs may come, so that time does not end with the present ones.
    pub fn advance_short_of_end(&mut self) -> Timestamp {
        self.current = self.current.max(self.slowest().unwrap_or(self.highest));
        self.current
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_slowest_active_input_and_never_falls() {
        let mut minimum = Minimum::new(NO_TIME);
        let (a, b) = (minimum.add(), minimum.add());
        let mut step = |input, watermark, is_idle| {
            minimum.set(input, watermark, is_idle);
            minimum.advance()
        };
        assert_eq!(step(a, 50, false), NO_TIME);
        assert_eq!(step(b, 10, false), 10);
        assert_eq!(step(b, 10, true), 50);
        assert_eq!(step(b, 20, false), 50);
        assert_eq!(step(a, 90, false), 50);
        assert_eq!(step(a, END_OF_TIME, false), 50);
        assert_eq!(step(b, 20, true), 90, "an idle input keeps time from ending");
        assert_eq!(step(b, END_OF_TIME, false), END_OF_TIME);
    }
}
