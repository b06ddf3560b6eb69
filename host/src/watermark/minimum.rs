//! The watermark of several inputs together: a task's splits, or its channels.

use crate::time::{END_OF_TIME, NO_TIME, Timestamp};

#[derive(Clone, Copy)]
struct Input {
    /// Its last watermark before the end.
    watermark: Timestamp,
    is_idle: bool,
    has_ended: bool,
}

/// The lowest watermark among the inputs that are neither idle nor ended. It never falls.
///
/// With no such input it is the highest that any has reached. An idle input may wake, so time ends
/// only when all have ended.
pub struct Minimum {
    inputs: Vec<Input>,
    current: Timestamp,
}

impl Minimum {
    /// No inputs yet, and a watermark of `floor`.
    pub fn new(floor: Timestamp) -> Self {
        Self { inputs: Vec::new(), current: floor }
    }

    /// Adds an input that has no watermark yet, and returns its number.
    pub fn add(&mut self) -> usize {
        self.inputs.push(Input { watermark: NO_TIME, is_idle: false, has_ended: false });
        self.inputs.len() - 1
    }

    /// The watermark as of the last [`Minimum::advance`].
    pub fn current(&self) -> Timestamp {
        self.current
    }

    /// Notes where an input is.
    pub fn set(&mut self, input: usize, watermark: Timestamp, is_idle: bool) {
        let input = &mut self.inputs[input];
        input.is_idle = is_idle;
        input.has_ended = watermark == END_OF_TIME;
        if !input.has_ended {
            input.watermark = input.watermark.max(watermark);
        }
    }

    fn active(&self) -> impl Iterator<Item = (usize, Timestamp)> {
        let active = self.inputs.iter().enumerate().filter(|(_, input)| !input.is_idle && !input.has_ended);
        active.map(|(index, input)| (index, input.watermark))
    }

    /// The watermark of an input, if it is active.
    pub fn of(&self, input: usize) -> Option<Timestamp> {
        self.active().find(|&(other, _)| other == input).map(|(_, watermark)| watermark)
    }

    /// The lowest watermark of an active input.
    pub fn slowest(&self) -> Option<Timestamp> {
        self.active().map(|(_, watermark)| watermark).min()
    }

    /// How high `input` alone can take the watermark.
    pub fn ceiling_for(&self, input: usize) -> Timestamp {
        self.active()
            .filter(|&(other, _)| other != input)
            .map(|(_, watermark)| watermark)
            .min()
            .unwrap_or(END_OF_TIME)
    }

    /// Whether every input that has not ended is idle, and there is one.
    pub fn is_idle(&self) -> bool {
        self.slowest().is_none() && self.inputs.iter().any(|input| !input.has_ended)
    }

    /// Works out the watermark anew.
    pub fn advance(&mut self) -> Timestamp {
        let reached = match self.slowest() {
            Some(slowest) => slowest,
            None if self.is_idle() || self.inputs.is_empty() => {
                self.inputs.iter().map(|input| input.watermark).max().unwrap_or(NO_TIME)
            }
            None => END_OF_TIME,
        };
        self.current = self.current.max(reached);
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
