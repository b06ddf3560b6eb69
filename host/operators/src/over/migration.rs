//! Changes the fields of an operator that has frames, and records that wait for theirs.

use anyhow::{Context, Error, Result};
use wasmill_core::function::Functions;
use wasmill_core::plan::Input;
use wasmill_core::state::{
    Aggregating, Entry, Lineage, Migration, Reached, Rewrite, Schema, Table, Times, VisitEntry, WarmUp, Whole,
};
use wasmill_core::time::TimeDomain;

use super::Preceding;
use super::frame;
use super::head::{self, Head, UNKNOWN};
use super::operator::WAITING;
use super::outputs::{Outputs, Source};
use crate::aggregate::Aggregates;
use crate::aggregate::codec::{Decoder, put_bytes};
use crate::aggregate::remap::{Remap, Schemas, lineage, move_to_sets, rewrite_value, subs_of_sets};

/// How far back the fields reach.
#[derive(Debug)]
pub struct Reaches {
    pub clock: TimeDomain,
    pub preceding: Preceding,
    /// The name of each lag, and by how many records it is.
    pub lags: Vec<(String, u64)>,
}

impl Aggregating for Reaches {
    fn whole(&self, figure: &str, missed: Times, _: bool) -> Whole {
        match (self.lags.iter().find(|(name, _)| name == figure), self.preceding) {
            (Some(&(_, records)), _) | (_, Preceding::Rows(records)) => Whole::AfterRecords(records),
            (_, Preceding::Range(range)) => Whole::after(self.clock, missed, |time| time + range.0 + 1),
            (_, Preceding::Unbounded) => Whole::Never,
        }
    }

    fn migration(&self, stored: &Schema, schema: &Schema, _: Reached) -> Result<Migration> {
        let (old, new, schemas) =
            (recorded_in(stored)?, recorded_in(schema)?, Schemas { stored, new: schema });
        let plain = Remap::new(&old.plain, &new.plain, schemas);
        let sets = Remap::of_sets(&old.sets, &new.sets, schemas);
        let lags = Vec::from_iter(new.lags.iter().map(|lag| {
            let mut stored = old.lags.iter();
            stored.position(|it| {
                (&it.path, it.by) == (&lag.path, lag.by) && schemas.mean_the_same(&it.path, &it.path)
            })
        }));
        let names = |source: Option<Source>| {
            old.list.iter().filter(|it| Some(it.source) == source).map(|it| it.name.clone()).collect()
        };
        let mut figures = plain.lineages();
        figures.extend(new.list.iter().filter_map(|added| match added.source {
            Source::Plain(_) => None,
            Source::Set(set) => Some(lineage(&new.sets[set].list()[0], names(sets[set].map(Source::Set)))),
            Source::Lag(lag) => Some(Lineage {
                name: added.name.clone(),
                answered_by: names(lags[lag].map(Source::Lag)),
                fields: vec![new.lags[lag].path.clone()],
            }),
        }));
        let rewrite = Box::new(Cells { old, new, plain, sets, lags });
        Ok(Migration { figures, warm_up: WarmUp::default(), rewrite })
    }
}

/// The outputs that [`Outputs::record_in`] was called on.
fn recorded_in(schema: &Schema) -> Result<Outputs> {
    let lags = schema.settings.iter().filter_map(|(key, text)| Some((key.strip_prefix("lag.")?, text)));
    let lags = lags.map(|(name, text)| {
        let (path, by) = text.rsplit_once(" by ")?;
        Some((name.to_owned(), path.to_owned(), by.parse().ok()?))
    });
    let lags = lags.collect::<Option<Vec<_>>>().context("its stored lags cannot be read")?;
    let input = &mut Input { functions: Functions::Unloaded, ..Input::default() };
    Ok(Outputs::new(Aggregates::recorded_in(schema)?.list(), &lags, input))
}

struct Cells {
    old: Outputs,
    new: Outputs,
    plain: Remap,
    /// For each new set, the stored one.
    sets: Vec<Option<usize>>,
    /// The same for the lags.
    lags: Vec<Option<usize>>,
}

impl Cells {
    /// Rewrites a waiting record and its contribution.
    fn waiting(&self, stored: &mut Decoder<'_>, out: &mut Vec<u8>) -> Result<()> {
        let (mut old, mut new) = (Decoder(stored.bytes()?), Vec::new());
        self.plain.decode(&mut old)?.encode(&mut new);
        for (count, origins, unknown) in
            [(self.old.sets.len(), &self.sets, UNKNOWN), (self.old.lags.len(), &self.lags, &b"null"[..])]
        {
            let values = (0..count).map(|_| old.bytes()).collect::<Result<Vec<_>>>()?;
            origins.iter().for_each(|origin| put_bytes(origin.map_or(unknown, |it| values[it]), &mut new));
        }
        put_bytes(&new, out);
        self.new.new_fields.copy_without(stored.0, out).map_err(Error::msg)
    }

    /// Renumbers the sets of an entry's members.
    fn members(&self, stored: &[u8]) -> Result<Vec<u8>> {
        let (mut stored, mut members) = (Decoder(stored), Vec::new());
        while !stored.0.is_empty() {
            subs_of_sets(&self.sets, stored.bytes()?, 0)?.iter().for_each(|sub| put_bytes(sub, &mut members));
        }
        Ok(members)
    }

    fn frame_entry(&self, stored: &mut Decoder<'_>, out: &mut Vec<u8>) -> Result<()> {
        let mut entry = head::Entry::new(&self.old);
        entry.decode(stored)?;
        entry.members = self.members(&entry.members)?;
        entry.total = self.plain.accumulators(&entry.total);
        entry.encode(out);
        Ok(())
    }

    fn head(&self, stored: &mut Decoder<'_>, out: &mut Vec<u8>) -> Result<()> {
        let mut head = Head::new(&self.old);
        head.decode(stored)?;
        head.back.total = self.plain.accumulators(&head.back.total);
        // An unbounded frame numbers no entries.
        if head.split == head.next && head.next > 0 {
            head.back.total.clear();
        }
        head.distinct = self.sets.iter().map(|origin| origin.map_or(0, |set| head.distinct[set])).collect();
        let whole_from = |origin: &Option<usize>| origin.map_or(head.next.max(1), |set| head.whole_from[set]);
        head.whole_from = self.sets.iter().map(whole_from).collect();
        let lagged = self.lags.iter().zip(&self.new.lags).map(|(origin, lag)| match *origin {
            Some(stored) => head.lagged[stored].clone(),
            None => (0..head.taken.min(lag.by + 1)).fold(Vec::new(), |mut values, _| {
                put_bytes(b"null", &mut values);
                values
            }),
        });
        head.lagged = lagged.collect();
        head.encode(out);
        Ok(())
    }
}

impl Rewrite for Cells {
    fn entry(&self, entry: Entry<'_>, visit: VisitEntry<'_>) -> Result<()> {
        let rewrite = match entry.cell.table {
            table if table == Table::ordered(WAITING) => Self::waiting,
            table if table == Table::point(frame::ENTRIES) => Self::frame_entry,
            table if table == Table::point(frame::HEADS) => Self::head,
            table if table == Table::ordered(frame::SEEN) => {
                return move_to_sets(&self.sets, entry, 0, visit);
            }
            _ => return visit(entry),
        };
        rewrite_value(entry, visit, |stored, out| rewrite(self, stored, out))
    }
}
