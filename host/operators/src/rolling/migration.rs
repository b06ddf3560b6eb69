//! Changes the figures of an operator that has buckets.
//!
//! A bucket serves every length, so a new length of a known aggregate is whole as far back as buckets were kept.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use wasmill_core::state::{
    Aggregating, Entry, Expiry, Lineage, Migration, Reached, Rewrite, Schema, Stamp, Stored, Table, Times,
    VisitEntry, WarmUp, Whole,
};
use wasmill_core::time::{NO_TIME, TimeDomain, Timestamp, is_usable};

use super::figures::{Figure, Figures, Source};
use super::history::Bucket;
use super::{BUCKETS, REPEATS, RUNNING, SEEN};
use crate::aggregate::remap::{AREA_BYTES, Remap, Schemas, lineage, move_to_sets, rewrite_value};

/// How far back each figure reaches.
#[derive(Debug)]
pub struct Lengths {
    width_ms: i64,
    /// By name, in buckets.
    spans: BTreeMap<String, i64>,
}

impl Lengths {
    pub fn of(figures: &Figures) -> Self {
        let spans = figures.list.iter().map(|it| (it.name.clone(), figures.spans[it.span])).collect();
        Self { width_ms: figures.width_ms, spans }
    }
}

impl Aggregating for Lengths {
    fn whole(&self, figure: &str, missed: Times, _: bool) -> Whole {
        let span = self.spans.get(figure).copied().unwrap_or(1);
        Whole::after(TimeDomain::Event, missed, |time| {
            (time.div_euclid(self.width_ms) + span) * self.width_ms
        })
    }

    fn migration(&self, stored: &Schema, schema: &Schema, reached: Reached) -> Result<Migration> {
        let read = |schema| Figures::recorded_in(schema).context("its stored figures cannot be read");
        let (old, new, schemas) = (read(stored)?, read(schema)?, Schemas { stored, new: schema });
        let plain = Remap::new(&old.plain, &new.plain, schemas);
        let sets = Remap::of_sets(&old.sets, &new.sets, schemas);
        // The end of the bucket before the `span` that ends with the one of `time`.
        let before = |time: Timestamp, span: i64| Times {
            event: if is_usable(time) { old.last_moment(time.div_euclid(old.width_ms) - span) } else { time },
            processing: NO_TIME,
        };
        let mut warm_up = WarmUp::default();
        let longer_by = (new.longest() - old.longest()).max(0) * new.width_ms;
        if longer_by > 0 {
            warm_up.miss_all(before(reached.watermark.saturating_add(1), old.longest()));
        }
        let mut figures = plain.lineages();
        for figure in &new.list {
            let Source::Set(set) = figure.source else { continue };
            let is_of_set = |it: &&Figure| matches!(it.source, Source::Set(own) if Some(own) == sets[set]);
            let answering = old.list.iter().filter(is_of_set);
            // A value counted as new if it was further back than the longest figure reached at that time.
            let told_apart = answering.clone().map(|it| old.spans[it.span]).max();
            let told_apart =
                told_apart.map(|own| if stored.warm_up.all.is_some() { own } else { old.longest() });
            if let Some(span) = told_apart.filter(|&span| span < new.spans[figure.span]) {
                warm_up.miss(&figure.name, before(reached.read, span));
            }
            let of_set = lineage(&new.sets[set].list()[0], answering.map(|it| it.name.clone()).collect());
            figures.push(Lineage { name: figure.name.clone(), ..of_set });
        }
        let rewrite = Box::new(Cells { old, plain, sets, longer_by, watermark: reached.watermark });
        Ok(Migration { figures, warm_up, rewrite })
    }
}

struct Cells {
    old: Figures,
    plain: Remap,
    /// For each new set, the stored one.
    sets: Vec<Option<usize>>,
    /// How much longer cells are kept from now on.
    longer_by: i64,
    watermark: Timestamp,
}

impl Cells {
    /// `stored` with its new expiry. What has expired must not come back, since cells that go with it may be gone.
    fn prolonged<'a>(&self, stored: Stored<'a>) -> Option<Stored<'a>> {
        let Some(expiry) = stored.stamp.expiry.filter(|_| self.longer_by > 0) else { return Some(stored) };
        let stamp =
            Stamp { expiry: Some(Expiry { time: expiry.time + self.longer_by, ..expiry }), ..stored.stamp };
        (expiry.time > self.watermark).then_some(Stored { stamp, ..stored })
    }
}

impl Rewrite for Cells {
    fn entry(&self, entry: Entry<'_>, visit: VisitEntry<'_>) -> Result<()> {
        let entry = Entry { stored: entry.stored.and_then(|stored| self.prolonged(stored)), ..entry };
        match entry.cell.table {
            table if table == Table::ordered(BUCKETS) => rewrite_value(entry, visit, |stored, out| {
                let mut bucket = Bucket::new(&self.old);
                bucket.decode(stored.0)?;
                bucket.remap(&self.plain, &self.sets);
                bucket.encode(out);
                Ok(())
            }),
            table if table == Table::point(SEEN) => move_to_sets(&self.sets, entry, 0, visit),
            table if table == Table::point(REPEATS) => move_to_sets(&self.sets, entry, AREA_BYTES, visit),
            table if table == Table::point(RUNNING) => Ok(()),
            _ => self.plain.view(entry, visit),
        }
    }
}
