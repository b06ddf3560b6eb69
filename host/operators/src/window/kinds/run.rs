//! Adds a run of rows to windows that lie on a grid: first it finds the cell of each row, and then it adds each column.

use anyhow::Result;
use wasmill_core::operator::Run;
use wasmill_core::state::State;
use wasmill_core::time::{TimeDomain, is_usable};

use super::Core;
use crate::window::cache::{Cache, Storable};
use crate::window::contents::Contents;
use crate::window::grid::{Locator, Place};
use crate::window::timing::{Owner, Purpose};

/// So many rows are checked for their types at first, and twice as many each time after that. Little is then wasted
/// on a run that ends early.
const FIRST_STRIDE: usize = 4;

impl<C: Contents> Core<C> {
    /// Whether a record that is in time does nothing but change its part and set its window's timer.
    pub(super) fn takes_runs(&self) -> bool {
        self.contents.has_columns() && self.early.is_none() && self.timing.domain == TimeDomain::Event
    }

    /// Adds the rows up to the first that is not typed, has a window that ends by the run's watermark, or has no one
    /// cell. Returns how many they are. `number_of` gives the number of a place's cell.
    #[inline(always)]
    pub(super) fn add_run<V: Storable>(
        &mut self,
        Run { batch, rows, watermark }: Run<'_>,
        (locator, number_of): (&mut Locator, impl Fn(&Place) -> Option<i64>),
        (cache, part_of): (&mut Cache<V>, impl Fn(&mut V) -> &mut C::Part),
        state: &mut dyn State,
    ) -> Result<usize> {
        cache.make_room(state)?;
        self.places.clear();
        let mut typed = rows.start;
        let headers = &batch.headers()[rows.clone()];
        for (index, header) in rows.clone().zip(headers) {
            if index == typed {
                let stride = FIRST_STRIDE.max(2 * self.places.len());
                typed += self.contents.typed_rows(batch, index..rows.end.min(index + stride));
            }
            if index == typed || !is_usable(header.time) {
                break;
            }
            let place = locator.locate(header.time);
            let Some(number) = number_of(&place).filter(|_| watermark < place.first_end - 1) else { break };
            let key = batch.key(index);
            let at = cache.find(key, Some(number), state)?;
            self.places.push(at);
            if cache.slots()[at as usize].save() {
                self.timing.set(Owner(key, place.first), Purpose::End, place.first_end, state)?;
            }
        }
        self.contents
            .add_columns((batch, rows.start), &self.places, cache.slots(), |it| part_of(&mut it.value));
        self.adds.pending += self.places.len() as u64;
        Ok(self.places.len())
    }
}
