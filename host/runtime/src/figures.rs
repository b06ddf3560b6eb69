//! Carries each node's figures over from a checkpoint, and works out what they lack of the input.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use wasmill_core::batch::RowKind;
use wasmill_core::checkpoint::{IN_FLIGHT, Kept};
use wasmill_core::plan::Node;
use wasmill_core::source::Places;
use wasmill_core::state::{Lineage, Migration, Reached, Rewrite, Schema, Times, WarmUp, Whole};
use wasmill_core::time::{END_OF_TIME, NO_TIME, TimeDomain};

use crate::Pipeline;
use crate::read_until::read_until;
use crate::restore_point::Loaded;
use crate::task::{restore_in_flight, rewrite_in_flight};

/// The name under which `--drop-state NODE.NAME` accepts figures that lack input.
pub const WARM_UP_STATE: &str = "@warm-up";

/// How one node's figures start.
#[derive(Default)]
pub(super) struct Figures {
    /// What they lack of the input.
    pub warm_up: WarmUp,
    /// Present if they are not the stored ones.
    pub rewrite: Option<Box<dyn Rewrite>>,
    /// If so, those that are not stored as they are now, and that stored state answers.
    pub answered: Vec<String>,
    /// If so, the stored ones that are gone.
    pub removed: Vec<String>,
    /// If so, those that have kept their name and changed their definition.
    redefined: Vec<String>,
    /// The figures that are not yet whole at the checkpoint. A guest's result has the empty name.
    pub pending: Vec<Pending>,
    /// Whether the node starts with other figures than the checkpoint has, or with none of their state.
    is_changed: bool,
}

/// A figure that is warming up.
pub(super) struct Pending {
    pub name: String,
    pub whole: Whole,
    /// Whether that concerns only the keys that had state when it was added.
    pub is_marked: bool,
}

impl Figures {
    /// Those of each node. Combined rows that were in flight are rewritten in `kept`.
    pub fn of_all(
        pipeline: &Pipeline,
        loaded: Option<&Loaded>,
        kept: &mut [Option<Kept>],
        drops: &[String],
    ) -> Result<Vec<Self>> {
        let nodes = &pipeline.plan.nodes;
        let mut all = Vec::from_iter(nodes.iter().map(|_| Self::default()));
        let Some(loaded) = loaded else { return Ok(all) };
        let taken_at = loaded.saved.checkpoint.taken_at_ms();
        for &id in pipeline.plan.order.iter().filter(|&&id| nodes[id].shape.aggregating.is_some()) {
            let node = &nodes[id];
            let read =
                read_until(pipeline, id, loaded, kept)?.map(|event| Times { event, processing: taken_at });
            let watermarks = kept[id].iter().flat_map(|kept| &kept.record.watermarks);
            let now = Times { event: watermarks.copied().max().unwrap_or(NO_TIME), processing: taken_at };
            let mut own = match &mut kept[id] {
                Some(kept) => Self::restored(node, kept, now, read).with_context(|| node.to_string())?,
                None => Self::default(),
            };
            if let Some(read) = read.filter(|_| kept[id].as_ref().is_none_or(|kept| !kept.dropped.is_empty()))
            {
                own.warm_up.miss_all(read);
                own.is_changed = true;
            }
            let is_changed = own.is_changed;
            for other in pipeline.upstream(id).into_iter().filter(|&it| is_changed || all[it].is_changed) {
                own.follow(&node.shape.schema, (&nodes[other], &all[other]), read);
            }
            if drops.contains(&format!("{}.{WARM_UP_STATE}", node.name)) {
                own.warm_up = WarmUp { added: own.warm_up.added, ..WarmUp::default() };
            }
            own.pending = own.pending_at(node, now);
            all[id] = own;
        }
        Ok(all)
    }

    /// Those of a node that has its state, which is migrated if they have changed.
    fn restored(node: &Node, kept: &mut Kept, now: Times, read: Option<Times>) -> Result<Self> {
        let stored = &kept.record.schema;
        let schema = &node.shape.schema_after(stored);
        let Some(aggregating) = node.shape.aggregating.as_ref().filter(|_| schema.has_other_figures(stored))
        else {
            return Ok(Self { warm_up: stored.warm_up.clone(), ..Self::default() });
        };
        let reached = Reached { watermark: now.event, read: read.map_or(NO_TIME, |read| read.event) };
        let Migration { figures, mut warm_up, rewrite } = aggregating.migration(stored, schema, reached)?;
        let mut in_flight = Vec::new();
        for entries in &mut kept.operator_state.instances {
            rewrite_in_flight(entries, &*rewrite)?;
            in_flight.extend(entries.iter().filter(|entry| entry.name == IN_FLIGHT).cloned());
        }
        // The nodes before it made these rows for the old figures, and may have left out what a new one reads.
        let in_flight = restore_in_flight(&in_flight, node, NO_TIME, &Places::default())?;
        let is_lacking = |path: &String| {
            let field = node.shape.inputs[0].fields.iter().position(|known| known == path);
            let mut records = in_flight.rows().filter(|row| row.header.kind != RowKind::Partial);
            field.is_some_and(|field| records.any(|row| row.fields[field].is_missing()))
        };
        let [before, after] = [stored, schema].map(|it| BTreeMap::from_iter(it.figures()));
        let mut answered = Vec::new();
        stored.warm_up.all.into_iter().for_each(|all| warm_up.miss_all(all));
        for Lineage { name, mut answered_by, fields } in figures {
            if answered_by.contains(&name) && before.get(&*name) == after.get(&*name) {
                answered_by = vec![name.clone()];
            } else if !answered_by.is_empty() {
                answered.push(name.clone());
            } else if let Some(read) = read {
                warm_up.added.insert(name.clone(), read);
                if fields.iter().any(is_lacking) {
                    warm_up.miss(&name, read);
                }
            }
            for origin in &answered_by {
                stored.warm_up.missed.get(origin).into_iter().for_each(|&until| warm_up.miss(&name, until));
                warm_up.added.extend(stored.warm_up.added.get(origin).map(|&at| (name.clone(), at)));
            }
        }
        let removed =
            before.keys().filter(|&name| !after.contains_key(name)).map(|&it| it.to_owned()).collect();
        let redefined = answered.iter().filter(|name| before.contains_key(name.as_str())).cloned().collect();
        Ok(Self {
            warm_up,
            rewrite: Some(rewrite),
            answered,
            removed,
            redefined,
            is_changed: true,
            pending: Vec::new(),
        })
    }

    /// Notes what the figures of `schema` lack because those of a `node` before it are warming up, or have changed
    /// their meaning since input was `read`.
    fn follow(&mut self, schema: &Schema, (node, theirs): (&Node, &Self), read: Option<Times>) {
        let readers = |name| schema.figures().filter(move |(_, definition)| schema.names(definition, name));
        for (name, read) in theirs.redefined.iter().filter_map(|name| Some((name, read?))) {
            readers(name).for_each(|(figure, _)| self.warm_up.miss(figure, read));
        }
        // A node that makes its own rows and has lost its state also lacks rows.
        let lacks_rows = node.shape.results.are_new && theirs.warm_up.all.is_some();
        for Pending { name, whole, is_marked } in &theirs.pending {
            let never = Times { event: END_OF_TIME, processing: END_OF_TIME };
            let until = match *whole {
                Whole::From(TimeDomain::Event, time) => Times { event: time - 1, ..never },
                Whole::From(TimeDomain::Processing, time) => Times { processing: time, ..never },
                _ => never,
            };
            if lacks_rows && !is_marked {
                self.warm_up.miss_all(until);
            }
            readers(name).for_each(|(figure, _)| self.warm_up.miss(figure, until));
        }
    }

    fn pending_at(&self, node: &Node, now: Times) -> Vec<Pending> {
        let Some(aggregating) = &node.shape.aggregating else { return Vec::new() };
        let schema = &node.shape.schema;
        let of_guest = schema.settings.contains_key("component").then_some("");
        let pending = |name: &str| {
            let whole = |until: Times, is_marked| {
                let whole = aggregating.whole(name, until, is_marked);
                let has_passed = matches!(whole, Whole::From(domain, time) | Whole::InSessionsAfter(domain, time)
                    if time <= now.of(domain).saturating_add(1));
                (!has_passed).then(|| Pending { name: name.to_owned(), whole, is_marked })
            };
            let added = self.warm_up.added.get(name).copied();
            let missed = self.warm_up.missed_by(name).filter(|&missed| whole(missed, false).is_some());
            match missed {
                Some(missed) => whole(added.map_or(missed, |added| added.max(missed)), false),
                None => whole(added?, true),
            }
        };
        schema.figures().map(|(name, _)| name).chain(of_guest).filter_map(pending).collect()
    }
}
