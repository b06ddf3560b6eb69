//! Pairs each left record with the right ones from `lower` to `upper` after it, as they arrive.

use std::ops::ControlFlow;

use anyhow::Result;

use super::Sides;
use super::result::write_pair;
use crate::batch::{Header, Row};
use crate::operator::{Context, Reject, RowOperator};
use crate::state::Timer;
use crate::time::{Millis, TimeDomain};
use crate::transform::buffer::Place;

/// A cell's value is a byte and then the record. The byte is this while the record, whose side is
/// an outer one, has matched nothing, and 0 otherwise.
pub const UNMATCHED: u8 = 1;

pub struct IntervalJoin {
    sides: Sides,
    /// By side, how far from a record's time those of its matches may lie.
    reach_ms: [(i64, i64); 2],
    value: Vec<u8>,
    first_matches: Vec<Place>,
}

impl IntervalJoin {
    pub fn new(sides: Sides, Millis(lower): Millis, Millis(upper): Millis) -> Self {
        Self {
            sides,
            reach_ms: [(lower, upper), (-upper, -lower)],
            value: Vec::new(),
            first_matches: Vec::new(),
        }
    }

    /// How long after its time a record of `side` is kept.
    fn life_ms(&self, side: usize) -> i64 {
        self.reach_ms[side].1.max(0)
    }

    fn fill(&mut self, flag: u8, record: &[u8]) {
        self.value.clear();
        self.value.push(flag);
        self.value.extend_from_slice(record);
    }
}

impl RowOperator for IntervalJoin {
    fn on_row(&mut self, row: Row<'_>, cx: &mut Context<'_>) -> Result<(), Reject> {
        let is_null = self.sides.check(row)?;
        let side = usize::from(row.header.port);
        let time = row.header.time;
        let state = &mut **cx.state;
        if time < cx.now.event {
            cx.out.late(row);
            return Ok(());
        } else if is_null && !self.sides.is_outer[side] {
            return Ok(());
        }
        let (others, (lower, upper)) = (self.sides.buffer(1 - side, row.key), self.reach_ms[side]);
        let mut is_unmatched = self.sides.is_outer[side];
        others.scan(state, Place::first_at(time + lower), time + upper, |place, value| {
            if let [flag, other @ ..] = value {
                let header = Header { time: time.max(place.time()), ..cx.out.cause };
                cx.out.emit_with(header, |out| write_pair(side, row.value, Some(other), b"", out));
                self.first_matches.extend((*flag == UNMATCHED).then_some(place));
                is_unmatched = false;
            }
            ControlFlow::Continue(())
        })?;
        while let Some(place) = self.first_matches.pop() {
            if let Some([_, other @ ..]) = others.get(state, place)? {
                self.fill(0, other);
                others.put(state, place, &self.value)?;
            }
        }
        self.fill(if is_unmatched { UNMATCHED } else { 0 }, row.value);
        self.sides.buffer(side, row.key).add(state, time, &self.value)?;
        // As in Flink, a record that arrives already due stays until the watermark next rises.
        let due = (time + self.life_ms(side)).max(cx.now.event + 1);
        Ok(state.set_timer(TimeDomain::Event, Timer::new(due, row.key, &[side as u8]))?)
    }

    /// An unmatched record leaves with the timer's time, so it is never late downstream.
    fn on_timer(&mut self, domain: TimeDomain, timer: &Timer, cx: &mut Context<'_>) -> Result<()> {
        let side = usize::from(*timer.namespace == [1]);
        let last = timer.time - self.life_ms(side);
        let flow = self.sides.buffer(side, timer.key()).drain(&mut **cx.state, last - 1..=last, |value| {
            if let [UNMATCHED, record @ ..] = value {
                cx.out.emit_with(cx.out.cause, |out| write_pair(side, record, None, b"", out));
            }
            if cx.out.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if flow.is_break() { cx.state.set_timer(domain, timer.clone()) } else { Ok(()) }
    }
}
