//! The stored records of one ranking, in two tables that meet after the last leading record.
//!
//! A record's place is its sort key and then the number of its arrival. The state only scans forwards, so the leading
//! records are stored under their inverted places, the worst first, and the trailing ones the best first. The record
//! that crosses from one table to the other is then always the first of its own.

use anyhow::{Error, Result};
use wasmill_core::state::Table;

use super::Scope;
use super::changes::Records;
use crate::aggregate::codec::{Decoder, damaged, put_u64};
use crate::key_state::record::Timed;
use crate::key_state::{Deadline, KeyState};
use crate::sort_key::invert;

/// A ranking's count of records and of arrivals, its deadline, and its bar.
pub const HEADS: &str = "heads";
pub const LEADING: &str = "leading";
pub const TRAILING: &str = "trailing";

/// One of the two tables of records.
#[derive(Clone, Copy, PartialEq)]
pub enum Tier {
    Leading,
    Trailing,
}

/// The ranking that was loaded last.
pub struct Ranking {
    pub heads: Table,
    tiers: [Table; 2],
    /// The most records that lead.
    pub capacity: u64,
    pub scope: Scope,
    /// How many records it holds.
    pub count: u64,
    /// How many it has ever taken.
    pub arrivals: u64,
    pub deadline: Deadline,
    /// The place of the worst leading record, or nothing while there is room for more.
    bar: Vec<u8>,
    sub: Vec<u8>,
    value: Vec<u8>,
}

impl Ranking {
    pub fn new(capacity: u64) -> Self {
        let (scope, count, arrivals, bar, sub, value) = Default::default();
        let (heads, tiers) = (Table::point(HEADS), [LEADING, TRAILING].map(Table::ordered));
        Self { heads, tiers, capacity, scope, count, arrivals, deadline: Deadline::NEVER, bar, sub, value }
    }

    #[inline]
    pub fn load(&mut self, scope: Scope, state: &mut KeyState<'_>) -> Result<()> {
        self.bar.clear();
        (self.count, self.arrivals, self.deadline) = match state.get(self.heads, &scope)?.map(Decoder) {
            None => (0, 0, Deadline::NEVER),
            Some(mut head) => {
                let numbers = (head.u64()?, head.u64()?, Deadline(i64::from_le_bytes(head.array()?)));
                self.bar.extend_from_slice(head.0);
                numbers
            }
        };
        self.scope = scope;
        Ok(())
    }

    pub fn store(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        if self.count == 0 {
            return state.delete(self.heads, &self.scope);
        }
        self.value.clear();
        put_u64(self.count, &mut self.value);
        put_u64(self.arrivals, &mut self.value);
        self.value.extend_from_slice(&self.deadline.0.to_le_bytes());
        self.value.extend_from_slice(&self.bar);
        state.put(self.heads, &self.scope, &self.value)
    }

    /// How many records lead.
    pub fn leading(&self) -> u64 {
        self.count.min(self.capacity)
    }

    /// The table in which a record of this place is, or belongs.
    #[inline]
    pub fn tier_of(&self, place: &[u8]) -> Tier {
        let leads = self.count < self.capacity || place <= &self.bar[..];
        if leads { Tier::Leading } else { Tier::Trailing }
    }

    /// Finds the bar, after the leading records have changed.
    pub fn find_bar(&mut self, state: &mut KeyState<'_>) -> Result<()> {
        let mut bar = std::mem::take(&mut self.bar);
        bar.clear();
        if self.count >= self.capacity {
            self.scan(Tier::Leading, state, |place, _| {
                bar.extend_from_slice(place);
                false
            })?;
        }
        self.bar = bar;
        Ok(())
    }

    /// Makes `self.sub` that of a record, and returns its table.
    fn address(&mut self, tier: Tier, place: &[u8]) -> Table {
        self.sub.clear();
        self.sub.extend_from_slice(&self.scope);
        self.sub.extend_from_slice(place);
        if tier == Tier::Leading {
            invert(&mut self.sub[self.scope.len()..]);
        }
        self.tiers[tier as usize]
    }

    pub fn get<'a>(&mut self, tier: Tier, place: &[u8], state: &'a mut KeyState<'_>) -> Result<Timed<'a>> {
        let table = self.address(tier, place);
        Timed::decode(state.get(table, &self.sub)?.ok_or_else(damaged)?)
    }

    pub fn put(
        &mut self,
        tier: Tier,
        place: &[u8],
        record: Timed<'_>,
        state: &mut KeyState<'_>,
    ) -> Result<()> {
        let table = self.address(tier, place);
        self.value.clear();
        record.encode(&mut self.value);
        state.put(table, &self.sub, &self.value)
    }

    pub fn delete(&mut self, tier: Tier, place: &[u8], state: &mut KeyState<'_>) -> Result<()> {
        let table = self.address(tier, place);
        state.delete(table, &self.sub)
    }

    /// Visits the places and records of a table, away from where the two meet, for as long as `visit` returns true.
    pub fn scan(
        &mut self,
        tier: Tier,
        state: &mut KeyState<'_>,
        mut visit: impl FnMut(&[u8], Timed<'_>) -> bool,
    ) -> Result<()> {
        let from = self.tiers[tier as usize].cell(state.key, &self.scope);
        state.state.scan_while::<Error>(from, |sub, stored| {
            let Some(place) = sub.strip_prefix(&self.scope[..]) else { return Ok(false) };
            place.clone_into(&mut self.sub);
            if tier == Tier::Leading {
                invert(&mut self.sub);
            }
            Ok(visit(&self.sub, Timed::decode(stored.value)?))
        })
    }

    /// Adds the leading records of a key that has one ranking, the worst first.
    pub fn list_leading(&self, state: &mut KeyState<'_>, records: &mut Records) -> Result<()> {
        state.state.scan_while(self.table(Tier::Leading).cell(state.key, &[]), |_, stored| {
            records.push(Timed::decode(stored.value)?);
            Ok(true)
        })
    }

    /// Deletes the cells that the ranking has in an ordered table, for as long as `takes` returns true for their values.
    pub fn delete_while(
        &self,
        table: Table,
        state: &mut KeyState<'_>,
        mut takes: impl FnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let from = table.cell(state.key, &self.scope);
        state.state.delete_while(from, |sub, value| sub.starts_with(&self.scope) && takes(value))
    }

    pub fn table(&self, tier: Tier) -> Table {
        self.tiers[tier as usize]
    }
}
