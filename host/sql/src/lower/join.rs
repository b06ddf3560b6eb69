//! Chooses how two streams are joined: in windows, within an interval, or with no bound in time.

use std::mem::discriminant;

use sqlparser::tokenizer::Span;
use wasmill_core::plan::Role;
use wasmill_core::time::Millis;

use super::Lowering;
use super::record::Record;
use super::stream::{Bounds, Stream, Time, Traits};
use crate::error::{At, Result};
use crate::graph::{Node, Setting, table};
use crate::plan::{ColumnSet, Comparison, Join, JoinKind, Rel, all, columns_in};
use crate::scalar::{ColumnId, Expr, Kind, Type};

/// The conditions of a join.
#[derive(Default)]
pub struct Conditions {
    /// What is equal on the left and on the right.
    pub keys: Vec<[Expr; 2]>,
    /// Whether null keys are equal.
    pub nulls_match: bool,
    pub rest: Vec<Expr>,
}

impl Conditions {
    pub fn new(on: &[Expr], left: &ColumnSet) -> Self {
        let compared =
            |condition| Comparison::of(condition, left).filter(|it| !columns_in([it.right]).is_empty());
        let nulls_match = !on.iter().filter_map(compared).any(|it| it.operator == "=");
        let mut conditions = Self::default();
        for condition in on {
            match compared(condition).filter(|it| it.is_equality() && (it.operator != "=") == nulls_match) {
                Some(Comparison { left, right, .. }) => conditions.keys.push([left.clone(), right.clone()]),
                None => conditions.rest.push(condition.clone()),
            }
        }
        Self { nulls_match: nulls_match && !conditions.keys.is_empty(), ..conditions }
    }

    /// The columns of one side that are keys as they are.
    fn key_columns(&self, side: usize) -> ColumnSet {
        self.keys
            .iter()
            .filter_map(|pair| if let Kind::Column(id) = pair[side].kind { Some(id) } else { None })
            .collect()
    }

    fn equates(&self, left: ColumnId, right: ColumnId) -> bool {
        self.keys.iter().any(|[a, b]| a.kind == Kind::Column(left) && b.kind == Kind::Column(right))
    }

    /// The windows of each side, if the keys make them the same.
    fn windows(&self, [left, right]: [&Traits; 2]) -> Option<[Bounds; 2]> {
        let mut pairs = left.windows.iter().flat_map(|&a| right.windows.iter().map(move |&b| [a, b]));
        pairs.find(|[a, b]| self.equates(a.start, b.start) && self.equates(a.end, b.end))
    }

    /// Takes out the conditions that bound a time attribute of the right side by one of the left from both ends.
    fn interval(&mut self, [left, right]: [&Traits; 2]) -> Option<Interval> {
        let own = left.times.keys().copied().collect();
        let bound = |condition: &Expr| {
            let compared = Comparison::of(condition, &own)?;
            let [(a, after_a), (b, after_b)] = [shifted(compared.left)?, shifted(compared.right)?];
            let is_alike = discriminant(left.times.get(&a)?) == discriminant(right.times.get(&b)?);
            let gap = after_a - after_b;
            let (lower, upper) = match compared.operator {
                "<" => (Some(gap + 1), None),
                "<=" => (Some(gap), None),
                ">=" => (None, Some(gap)),
                ">" => (None, Some(gap - 1)),
                "=" => (Some(gap), Some(gap)),
                _ => return None,
            };
            is_alike.then_some(([a, b], lower, upper))
        };
        let equalities = self.keys.iter().filter_map(|pair| Expr::call("=", pair.to_vec()).ok());
        let bounds = Vec::from_iter(self.rest.iter().cloned().chain(equalities).filter_map(|it| bound(&it)));
        let times = bounds.first()?.0;
        let bounds = || bounds.iter().filter(|(own, ..)| *own == times);
        let lower = bounds().filter_map(|(_, lower, _)| *lower).max()?;
        let upper = bounds().filter_map(|(.., upper)| *upper).min().filter(|&upper| lower <= upper)?;
        self.rest.retain(|condition| bound(condition).is_none_or(|(own, ..)| own != times));
        Some(Interval { times, lower, upper })
    }
}

/// How far after the left time the right one may be.
struct Interval {
    times: [ColumnId; 2],
    lower: i64,
    upper: i64,
}

/// The column and the milliseconds, if `expr` adds intervals to a column.
fn shifted(expr: &Expr) -> Option<(ColumnId, i64)> {
    let length = |expr: &Expr| expr.as_i64().filter(|_| expr.ty == Type::Millis);
    let (time, by) = match &expr.kind {
        Kind::Column(id) => return Some((*id, 0)),
        Kind::Call("+", both) if let Some(by) = length(&both[0]) => (both.get(1)?, by),
        Kind::Call("+", both) => (&both[0], length(both.get(1)?)?),
        Kind::Call("-", both) => (&both[0], -length(both.get(1)?)?),
        _ => return None,
    };
    shifted(time).map(|(id, earlier)| (id, earlier + by))
}

impl<'a> Lowering<'a> {
    pub(super) fn join(&mut self, rel: &Rel, join: &Join, needed: &ColumnSet) -> Result<Stream> {
        let span = rel.span;
        let mut conditions = Conditions::new(&join.on, &rel.inputs[0].outputs());
        if let Some(time) = join.as_of {
            return self.temporal_join(rel, (join.kind, time), conditions, needed);
        }
        let mut sides = [self.side(rel, 0, needed)?, self.side(rel, 1, needed)?];
        let inputs = sides.each_ref().map(|side| side.stream.traits.clone());
        let updates = inputs[0].updates || inputs[1].updates;
        let mut traits =
            Traits { is_bounded: inputs[0].is_bounded && inputs[1].is_bounded, ..Traits::default() };
        let has_pairs = !matches!(join.kind, JoinKind::Semi | JoinKind::Anti);
        let matching = if let Some(windows) = conditions.windows(inputs.each_ref()).filter(|_| !updates) {
            for (side, window) in sides.iter_mut().zip(windows) {
                side.stamp_window(window).at(span)?;
                traits.belong_to(window);
            }
            ("window", super::window::of_one_time())
        } else if has_pairs
            && !updates
            && let Some(Interval { times, lower, upper }) = conditions.interval(inputs.each_ref())
        {
            for ((side, id), reach) in sides.iter_mut().zip(times).zip([upper, -lower]) {
                let time = side.stamp(id).at(span)?;
                if time == Time::Processing {
                    side.stamp_on_arrival();
                }
                let later = Time::Event { lag: reach.max(0) + 1 };
                traits.times.insert(id, if time == Time::Processing { time } else { later });
            }
            ("interval", table([("lower", Millis(lower).into()), ("upper", Millis(upper).into())]))
        } else {
            traits.updates = updates || !matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
            ("unbounded", true.into())
        };
        let is_unique = |side: usize| {
            inputs[side].key.as_ref().is_some_and(|key| key.is_subset(&conditions.key_columns(side)))
        };
        traits.key = match join.kind {
            JoinKind::Full => None,
            _ if !has_pairs || is_unique(1) => inputs[0].key.clone(),
            JoinKind::Inner if is_unique(0) => inputs[1].key.clone(),
            _ => None,
        };
        self.paired(sides, (join.kind, conditions), matching, (needed, traits), span)
    }

    /// One input of a join, with what the join reads and hands on.
    pub(super) fn side(&mut self, rel: &Rel, side: usize, needed: &ColumnSet) -> Result<Record<'a>> {
        let input = &rel.inputs[side];
        let stream = self.lower(input, &(&(needed | &rel.op.reads()) & &input.outputs()))?;
        Ok(Record::new(stream, self.columns))
    }

    /// Adds the `join`. `matching` is the setting that says which records of a key match.
    pub(super) fn paired(
        &mut self,
        sides: [Record<'_>; 2],
        (kind, conditions): (JoinKind, Conditions),
        matching: (&str, Setting),
        (needed, traits): (&ColumnSet, Traits),
        span: Span,
    ) -> Result<Stream> {
        let kept = needed | &columns_in(&conditions.rest);
        let mut node = Node::new(Role::Operator, "join", span);
        let mut stream = Stream { inputs: Vec::new(), values: Default::default(), fields: None, traits };
        let (mut layouts, mut packed) = (Vec::new(), Vec::new());
        for (side, (mut record, name)) in sides.into_iter().zip(["left", "right"]).enumerate() {
            record.keep(&kept);
            let key =
                conditions.keys.iter().map(|pair| record.key(&pair[side])).collect::<Result<Vec<_>, _>>();
            layouts.push(format!("({})", record.layout()));
            packed.extend((record.has_timestamp() && !record.stream.traits.updates).then_some(name));
            let input = record.write_exactly(self, span);
            stream.values.extend(input.values_inside(name));
            node.set(name, input.inputs);
            node.set(&format!("{name}_key"), key.at(span)?);
        }
        node.set("kind", kind.name());
        if kind == JoinKind::Inner && matching.0 == "unbounded" && !packed.is_empty() {
            node.set("packed", packed);
        }
        if conditions.nulls_match {
            node.set("nulls_match", true);
        }
        if !conditions.rest.is_empty() {
            node.set("where", stream.value_of(&all(conditions.rest).at(span)?));
        }
        let node = node.with(matching.0, matching.1).with("columns", Setting::Fixed(layouts.join(" and ")));
        stream.inputs =
            vec![if matching.0 == "unbounded" { self.add_expiring(node) } else { self.add(node) }];
        Ok(stream)
    }
}
