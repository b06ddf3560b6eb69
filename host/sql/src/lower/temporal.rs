//! Joins `FOR SYSTEM_TIME AS OF`: with the versions of a table, or with what a database has now.

use super::Lowering;
use super::join::Conditions;
use super::record::Record;
use super::stream::{Stream, Time};
use crate::catalog::Source;
use crate::error::{At, Error, Result};
use crate::plan::{ColumnSet, JoinKind, Op, Rel, all};
use crate::scalar::{ColumnId, Expr, Kind};
use crate::tables::Table;

impl Lowering<'_> {
    pub(super) fn temporal_join(
        &mut self,
        rel: &Rel,
        (kind, time): (JoinKind, ColumnId),
        mut conditions: Conditions,
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let span = rel.span;
        let mut left = self.side(rel, 0, needed)?;
        if let Op::Scan(Source::Table(table), ids) = &rel.inputs[1].op
            && table.is_lookup()
        {
            if left.stream.traits.times.get(&time) != Some(&Time::Processing) {
                return Err(Error::new(
                    span,
                    "a database is looked up as it is now; write `AS OF` a `PROCTIME()` column",
                ));
            }
            return self.lookup(left, rel, (table, ids), (kind, conditions), needed);
        }
        if left.stamp(time).at(span)? == Time::Processing {
            return Err(Error::unsupported(
                span,
                "`FOR SYSTEM_TIME AS OF` processing time, but for a `jdbc` or `http` table,",
            ));
        }
        self.reads_versions = true;
        let right = self.side(rel, 1, needed)?;
        let versions = &right.stream.traits;
        let Some(key) = versions.key.as_ref().filter(|_| !versions.stamp.is_empty()) else {
            let why = "this table has no versions; it needs a `PRIMARY KEY` and a `WATERMARK`, or to be a view of the \
                       latest row of each key";
            return Err(Error::new(span, why));
        };
        // A version replaces that of its primary key, whatever else the join compares.
        let mut unmatched = key.clone();
        for pair in std::mem::take(&mut conditions.keys) {
            match pair[1].kind {
                Kind::Column(id) if unmatched.remove(&id) => conditions.keys.push(pair),
                _ => conditions.rest.push(conditions.equality(pair).at(span)?),
            }
        }
        if let Some(&id) = unmatched.first() {
            let why = format!(
                "a temporal join must compare all of the table's key, and `{}` is left out",
                self.columns.name(id)
            );
            return Err(Error::new(span, why));
        }
        let mut traits = left.stream.traits.clone();
        traits.is_bounded &= versions.is_bounded;
        traits.times.retain(|id, _| *id == time);
        traits.windows.clear();
        self.paired([left, right], (kind, conditions), ("temporal", true.into()), (needed, traits), span)
    }

    fn lookup(
        &mut self,
        mut record: Record<'_>,
        rel: &Rel,
        (table, ids): (&Table, &[ColumnId]),
        (kind, mut conditions): (JoinKind, Conditions),
        needed: &ColumnSet,
    ) -> Result<Stream> {
        let span = rel.span;
        let mut keys = Vec::new();
        // A service may need a column that is set equal to a constant, too.
        let constants = conditions.rest.iter().filter(|_| table.may_ignore_keys());
        let constants = Vec::from_iter(constants.filter_map(|condition| constant_key(condition, ids)));
        for pair in std::mem::take(&mut conditions.keys) {
            let place = ids.iter().position(|&id| pair[1].kind == Kind::Column(id));
            let place =
                place.filter(|_| !conditions.nulls_match && !keys.iter().any(|(at, _)| place == Some(*at)));
            if let Some(place) = place {
                keys.push((place, record.key(&pair[0]).at(span)?));
            }
            if place.is_none() || table.may_ignore_keys() {
                conditions.rest.push(conditions.equality(pair).at(span)?);
            }
        }
        for (place, constant) in constants {
            if keys.iter().all(|(at, _)| *at != place) {
                keys.push((place, record.key(&constant).at(span)?));
            }
        }
        if keys.is_empty() {
            return Err(Error::new(
                span,
                "a lookup needs a column of the table to be equal to something of the left side",
            ));
        }
        record.keep(&(needed | &crate::plan::columns_in(&conditions.rest)));
        let into = record.claim("found");
        let mut stream = record.write_exactly(self, span);
        let name = format!("{}-lookup", self.owner);
        let found =
            table.lookup(self.graph, &name, &stream.inputs[0], &keys, &into, kind == JoinKind::Inner)?;
        stream.values.extend(ids.iter().copied().zip(found.columns.into_iter().map(|(_, value)| value)));
        stream = Stream { inputs: vec![found.stream], fields: None, ..stream };
        if kind == JoinKind::Inner || conditions.rest.is_empty() {
            return self.filter(stream, &conditions.rest, span);
        }
        let matches = stream.value_of(&all(conditions.rest).at(span)?);
        for id in ids {
            let value = stream.values[id].clone();
            let branches = vec![matches.clone(), value.clone(), Expr::null(value.ty)];
            stream.values.insert(*id, Expr::call("CASE", branches).at(span)?);
        }
        Ok(stream)
    }
}

/// The place among `ids` of the column that `condition` sets equal to a literal, and that literal.
fn constant_key(condition: &Expr, ids: &[ColumnId]) -> Option<(usize, Expr)> {
    let Kind::Call("=", sides) = &condition.kind else { return None };
    let place = ids.iter().position(|&id| sides.iter().any(|side| side.kind == Kind::Column(id)))?;
    Some((place, sides.iter().find(|side| matches!(side.kind, Kind::Literal(_)))?.clone()))
}

impl Conditions {
    /// The condition that a pair of keys was taken from.
    fn equality(&self, pair: [Expr; 2]) -> Result<Expr, String> {
        Expr::call(if self.nulls_match { "IS NOT DISTINCT FROM" } else { "=" }, pair.into())
    }
}
