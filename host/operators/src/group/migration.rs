//! Changes the aggregates of groups that are stored. A result that stands downstream is retracted as it was given.

use anyhow::Result;
use wasmill_core::batch::RowKind;
use wasmill_core::state::{
    Aggregating, Entry, Migration, Reached, Rewrite, Schema, Times, VisitEntry, VisitRow, WarmUp, Whole,
};

use super::cell::{GROUPS, Group};
use crate::aggregate::Aggregates;
use crate::aggregate::codec::{Decoder, put_u64};
use crate::aggregate::remap::{Remap, Schemas, rewrite_value};
use crate::window::Storable;

/// The figures of a `group`, which cover all of a key's records.
#[derive(Debug)]
pub struct Grouping;

impl Aggregating for Grouping {
    fn whole(&self, _: &str, _: Times, _: bool) -> Whole {
        Whole::Never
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

impl Rewrite for Cells {
    fn entry(&self, entry: Entry<'_>, visit: VisitEntry<'_>) -> Result<()> {
        if entry.cell.table != GROUPS.table() {
            return self.0.view(entry, visit);
        }
        rewrite_value(entry, visit, |stored, out| {
            let mut group = Group::new(&self.0.old);
            group.decode(stored)?;
            group.accumulators = self.0.accumulators(&group.accumulators);
            self.0.ledger(&mut group.ledger);
            group.encode(out);
            Ok(())
        })
    }

    fn partial_row(&self, row: &[u8], visit: VisitRow<'_>) -> Result<()> {
        let (mut stored, mut out) = (Decoder(row), Vec::new());
        put_u64(stored.u64()?, &mut out);
        self.0.decode(&mut stored)?.encode(&mut out);
        visit(RowKind::Partial, 0, &out)
    }
}
