//! When windows fire and when they are deleted, by either clock.

use anyhow::Result;
use wasmill_core::batch::Row;
use wasmill_core::key::Key;
use wasmill_core::operator::Context;
use wasmill_core::state::{State, Timer, Times};
use wasmill_core::time::{self, NO_TIME, TimeDomain, Timestamp};

use super::cache::Storable;
use crate::aggregate::codec::{Decoder, damaged, put_i64, put_u64};
use crate::key_state::{sortable, split};

/// What a timer is for. It is stored, in the last byte of the timer's namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    End = 0,
    Cleanup = 1,
    Early = 2,
    /// The result that a record brought to a window that had ended, when the output was full.
    DeferredLate = 3,
    /// The same for an early result.
    DeferredEarly = 4,
}

/// Whom a timer is for: a key, and a number that tells its windows apart.
#[derive(Clone, Copy)]
pub struct Owner<'a>(pub Key<'a>, pub i64);

impl<'a> Owner<'a> {
    pub fn of(timer: &'a Timer) -> Result<(Self, Purpose)> {
        let (number, purpose) = match split(&timer.namespace)? {
            (number, [0]) => (number, Purpose::End),
            (number, [1]) => (number, Purpose::Cleanup),
            (number, [2]) => (number, Purpose::Early),
            (number, [3]) => (number, Purpose::DeferredLate),
            (number, [4]) => (number, Purpose::DeferredEarly),
            _ => return Err(damaged()),
        };
        Ok((Self(timer.key(), number), purpose))
    }

    #[inline]
    pub fn timer(self, purpose: Purpose, time: Timestamp) -> Timer {
        let mut namespace = [purpose as u8; 9];
        namespace[..8].copy_from_slice(&sortable(self.1));
        Timer::new(time, self.0, &namespace)
    }
}

/// The clock that the windows follow, and how long they outlive their end.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub domain: TimeDomain,
    pub lateness: i64,
}

impl Timing {
    /// Records still come within the wall clock's present millisecond, so as a watermark it is one less.
    #[inline]
    fn lag(self) -> i64 {
        i64::from(self.domain == TimeDomain::Processing)
    }

    /// The time that decides a row's windows.
    #[inline]
    pub fn time_of(self, row: Row<'_>, cx: &Context<'_>) -> Result<Timestamp, String> {
        self.time_at(row.header.time, cx.now)
    }

    /// The same for a row of this event time.
    #[inline]
    pub fn time_at(self, event_time: Timestamp, now: Times) -> Result<Timestamp, String> {
        match self.domain {
            TimeDomain::Event => time::usable(event_time),
            TimeDomain::Processing => Ok(now.processing),
        }
    }

    #[inline]
    pub fn watermark(self, cx: &Context<'_>) -> Timestamp {
        cx.now.of(self.domain) - self.lag()
    }

    /// Whether a window with this end is past its firing.
    #[inline]
    pub fn has_ended(self, end: Timestamp, cx: &Context<'_>) -> bool {
        self.watermark(cx) >= end - 1
    }

    /// Whether a window with this end is past its deletion.
    #[inline]
    pub fn has_expired(self, end: Timestamp, cx: &Context<'_>) -> bool {
        self.has_ended(end + self.lateness, cx)
    }

    /// The time of the timer that fires a window with this end.
    #[inline]
    pub fn firing(self, end: Timestamp) -> Timestamp {
        end - 1 + self.lag()
    }

    /// The end of the window that a timer at `time` fires.
    #[inline]
    pub fn end_fired_at(self, time: Timestamp) -> Timestamp {
        time + 1 - self.lag()
    }

    /// The time of the timer that deletes it.
    #[inline]
    pub fn cleanup(self, end: Timestamp) -> Timestamp {
        self.firing(end) + self.lateness
    }

    /// Sets a window's timer for [`Purpose::End`] or [`Purpose::Cleanup`].
    pub fn set(
        self,
        owner: Owner<'_>,
        purpose: Purpose,
        end: Timestamp,
        state: &mut dyn State,
    ) -> Result<()> {
        let time = if purpose == Purpose::End { self.firing(end) } else { self.cleanup(end) };
        state.set_timer(self.domain, owner.timer(purpose, time))
    }

    /// Some of the first timers that are due by `until`.
    pub fn due(self, until: Times, state: &mut dyn State) -> Vec<Timer> {
        let mut timers = Vec::new();
        state.peek_timers(self.domain, until.of(self.domain), &mut timers);
        timers
    }

    /// Whether a row is to be turned away, whose first and last windows have these ends.
    #[inline]
    pub fn is_too_late(self, first_end: Timestamp, last_end: Timestamp, cx: &Context<'_>) -> bool {
        self.has_expired(if cx.out.stops_at_late { first_end.min(last_end) } else { last_end }, cx)
    }

    /// Disposes of a row that no window took. One between sliding windows is late only if it is behind.
    pub fn turn_away(self, row: Row<'_>, time: Timestamp, cx: &mut Context<'_>) {
        if time + self.lateness <= self.watermark(cx) {
            cx.out.late(row);
        }
    }
}

/// When a window gives a result before its end.
#[derive(Clone, Copy, Debug)]
pub enum Early {
    Records(u64),
    /// At each multiple of this many milliseconds, if a record has come since the last.
    Interval(i64, TimeDomain),
}

/// How far a window is on the way to its next early result.
#[derive(Clone, Copy, Debug)]
pub struct EarlyTrigger {
    pub records: u64,
    /// `NO_TIME` if it has none, which saves a word in each window.
    timer: Timestamp,
}

impl Default for EarlyTrigger {
    fn default() -> Self {
        Self { records: 0, timer: NO_TIME }
    }
}

impl EarlyTrigger {
    /// The time of its timer, if it has one.
    #[inline]
    pub fn timer(self) -> Option<Timestamp> {
        (self.timer != NO_TIME).then_some(self.timer)
    }

    pub fn set_timer(&mut self, time: Timestamp) {
        self.timer = time;
    }
}

impl Storable for EarlyTrigger {
    fn clear(&mut self) {
        *self = Self::default();
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        put_u64(self.records << 1 | u64::from(self.timer().is_some()), out);
        self.timer().iter().for_each(|&time| put_i64(time, out));
    }

    #[inline]
    fn decode(&mut self, stored: &mut Decoder<'_>) -> Result<()> {
        let head = stored.u64()?;
        *self = Self { records: head >> 1, timer: if head & 1 == 1 { stored.i64()? } else { NO_TIME } };
        Ok(())
    }
}
