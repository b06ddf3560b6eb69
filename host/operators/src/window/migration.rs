//! Changes the aggregates of windows that are open, and finds the windows that lack input.

use anyhow::Result;
use wasmill_core::batch::RowKind;
use wasmill_core::state::{
    Aggregating, Entry, Migration, Reached, Rewrite, Schema, Times, VisitEntry, VisitRow, WarmUp, Whole,
};
use wasmill_core::time::NO_TIME;

use super::cache::Storable;
use super::cells::{
    BLOCKS, COUNTS, EARLIER_SESSIONS, PANES, PIVOTS, SESSIONS, SLIDING_DISTINCT, SLIDING_DISTINCT_MEMBERS,
    SUFFIXES, WINDOWS,
};
use super::contents::Totals;
use super::grid::Bounds;
use super::kinds::{self, Counted, Session};
use super::settings::{Kind, Settings};
use crate::aggregate::codec::Decoder;
use crate::aggregate::remap::{Remap, Schemas, rewrite_value};
use crate::aggregate::{Aggregates, Coverage};

/// Which windows have seen all their records, for each figure.
#[derive(Default)]
pub struct WindowCoverage {
    coverage: Coverage,
    /// How long before its start a record may have belonged to a window, if there is a bound.
    lead: Option<i64>,
}

impl WindowCoverage {
    pub fn new<'a>(warm_up: &WarmUp, settings: &Settings, names: impl Iterator<Item = &'a str>) -> Self {
        let lead = if let Kind::Session(gap) = &settings.kind { gap.longest() } else { Some(0) };
        Self { coverage: Coverage::new(warm_up, settings.timing.domain, names), lead }
    }

    /// Whether figure number `figure` is whole in the window with these `bounds`. Where a count window starts depends
    /// on every record before it.
    #[inline]
    pub fn covers(&self, figure: usize, bounds: Option<Bounds>) -> bool {
        self.coverage.covers(figure, bounds.zip(self.lead).map_or(NO_TIME, |(it, lead)| it.start - lead))
    }
}

impl Aggregating for Settings {
    fn whole(&self, _: &str, missed: Times, is_marked: bool) -> Whole {
        let domain = self.timing.domain;
        match &self.kind {
            Kind::Grid(grid) => Whole::after(domain, missed, |time| grid.end(*grid.pane(time).windows.end())),
            Kind::Session(gap) => {
                match gap.longest().map(|gap| Whole::after(domain, missed, |time| time + gap)) {
                    Some(Whole::From(domain, time)) => Whole::InSessionsAfter(domain, time),
                    _ => Whole::Never,
                }
            }
            &Kind::Count { size, slide } if is_marked => Whole::AfterRecords((size + slide) as u64),
            Kind::Count { .. } => Whole::Never,
        }
    }

    fn migration(&self, stored: &Schema, new: &Schema, _: Reached) -> Result<Migration> {
        let lists = (Aggregates::recorded_in(stored)?, Aggregates::recorded_in(new)?);
        let remap = Remap::new(&lists.0, &lists.1, Schemas { stored, new });
        Ok(Migration {
            figures: remap.lineages(),
            warm_up: WarmUp::default(),
            rewrite: Box::new(Cells(remap)),
        })
    }
}

struct Cells(Remap);

impl Cells {
    /// Rewrites a cell that `wrap` makes of a part, and in which `part_of` finds that.
    fn part<V: Storable>(
        &self,
        (entry, visit): (Entry<'_>, VisitEntry<'_>),
        wrap: impl FnOnce(Totals) -> V,
        part_of: impl FnOnce(&mut V) -> &mut Totals,
    ) -> Result<()> {
        rewrite_value(entry, visit, |stored, out| {
            let mut cell = wrap(Totals::new(&self.0.old));
            cell.decode(stored)?;
            part_of(&mut cell).remap(&self.0);
            cell.encode(out);
            Ok(())
        })
    }
}

impl Rewrite for Cells {
    fn entry(&self, entry: Entry<'_>, visit: VisitEntry<'_>) -> Result<()> {
        let is_in = |tables: &[super::Named]| tables.iter().any(|it| it.table() == entry.cell.table);
        if is_in(&[WINDOWS]) {
            self.part((entry, visit), kinds::Whole::new, |it| &mut it.part)
        } else if is_in(&[PANES]) {
            self.part((entry, visit), |it| it, |it| it)
        } else if is_in(&[SESSIONS, EARLIER_SESSIONS]) {
            self.part((entry, visit), Session::new, |it| &mut it.part)
        } else if is_in(&[COUNTS]) {
            self.part((entry, visit), |part| Counted { records: 0, part }, |it| &mut it.part)
        } else if is_in(&[SUFFIXES, PIVOTS, BLOCKS, SLIDING_DISTINCT, SLIDING_DISTINCT_MEMBERS]) {
            // They only save work, and are made again from the panes.
            Ok(())
        } else {
            self.0.view(entry, visit)
        }
    }

    /// The row's records take its place, since the new aggregates may be ones that cannot be combined.
    fn partial_row(&self, row: &[u8], visit: VisitRow<'_>) -> Result<()> {
        let mut stored = Decoder(row);
        stored.u64()?;
        self.0.old.accumulators().decode(&mut stored)?;
        while !stored.0.is_empty() {
            visit(RowKind::Insert, stored.i64()?, stored.bytes()?)?;
        }
        Ok(())
    }
}
