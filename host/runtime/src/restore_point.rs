//! The state that an attempt starts from: a checkpoint matched to the pipeline, or empty state.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use tracing::info;
use wasmill_core::bail_usage;
use wasmill_core::checkpoint::{
    Kept, NodeOperatorState, NodeRecord, Saved, SplitState, SplitStatus, reconcile,
};
use wasmill_core::key::KeyGroups;
use wasmill_core::message::excerpt;
use wasmill_core::plan::Node;
use wasmill_core::sink::{Start, WriteAheadLog};
use wasmill_core::state::Schema;
use wasmill_core::warn;

use crate::Pipeline;
use crate::figures::{Figures, WARM_UP_STATE};
use crate::node::SourcePart;
use crate::preview::details;
use crate::version::{UPGRADE_STATE, Version};

/// A checkpoint, with the operator state that was read from it.
pub(super) struct Loaded {
    pub saved: Saved,
    pub operator_state: BTreeMap<String, NodeOperatorState>,
}

impl Loaded {
    pub fn new(saved: Saved) -> Result<Self> {
        Ok(Self { operator_state: saved.operator_state()?, saved })
    }

    /// For each node, what the checkpoint holds of its log.
    pub fn logs(&self, pipeline: &Pipeline) -> Vec<WriteAheadLog> {
        let log = |node: &Node| self.record_of(node).map(|stored| stored.log.clone()).unwrap_or_default();
        pipeline.plan.nodes.iter().map(log).collect()
    }

    fn record_of(&self, node: &Node) -> Option<&NodeRecord> {
        let stored = self.saved.checkpoint.nodes.get(&node.name);
        stored.filter(|stored| (stored.role, &stored.kind) == (node.role, &node.kind))
    }

    /// Commits what the checkpoint's sinks had prepared, in case the job died before it could.
    pub fn commit(&self, pipeline: &Pipeline) -> Result<()> {
        let mut work = vec![Vec::new(); pipeline.parts.len()];
        for (name, operator_state) in &self.operator_state {
            for pending in &operator_state.pending {
                if let Some(id) = self.heir(pipeline, name, pending) {
                    work[id].push(pending.clone());
                }
            }
        }
        for (id, sink) in pipeline.sinks().filter(|(id, _)| !work[*id].is_empty()) {
            sink.commit(&work[id]).with_context(|| pipeline.plan.nodes[id].to_string())?;
        }
        Ok(())
    }

    /// The sink that is to commit what the sink `name` had prepared. One that now writes to the same
    /// place comes first, since it would otherwise clean that work away.
    fn heir(&self, pipeline: &Pipeline, name: &str, pending: &[u8]) -> Option<usize> {
        let is_namesake = |node: &Node| node.name == name && self.record_of(node).is_some();
        let owner = pipeline.sinks().find(|(_, sink)| sink.has_place_of(pending));
        owner
            .or_else(|| pipeline.sinks().find(|(id, _)| is_namesake(&pipeline.plan.nodes[*id])))
            .map(|(id, _)| id)
    }
}

/// Reopens the finished splits of a source that is now followed.
fn reopen(splits: &mut [SplitState], node: &Node) -> Result<()> {
    if !splits.is_empty() && splits.iter().all(|split| split.status == SplitStatus::Ended) {
        bail_usage!(
            "{node} had reached its end, and has closed the windows after it, so it cannot be followed now; start \
             over with `--fresh`, and use `on_end = \"hold\"` for a source that is to go on later"
        );
    }
    let ended = splits.iter_mut().filter(|split| split.status == SplitStatus::Ended);
    ended.for_each(|split| split.status = SplitStatus::Held);
    Ok(())
}

/// The splits that a source goes on with, given what it has `kept`.
pub(super) fn resumed_splits(
    pipeline: &Pipeline,
    (id, source): (usize, &SourcePart),
    kept: Option<&Kept>,
) -> Result<Vec<SplitState>> {
    let node = &pipeline.plan.nodes[id];
    let mut stored = kept.map(Kept::splits).transpose()?.unwrap_or_default();
    if source.factory.rediscover_every().is_some() && !pipeline.has_time_end(id) {
        reopen(&mut stored, node)?;
    }
    source.factory.resume(&node.name, stored).with_context(|| node.to_string())
}

/// What a pipeline asks of a checkpoint.
pub(super) struct Claims {
    /// For each node, the upgraded component that replaces the manifest's, if any.
    pub versions: Vec<Option<Arc<Version>>>,
    /// The nodes, with the schemas of those.
    pub nodes: Vec<Node>,
    /// The nodes and the declared states that are to be dropped.
    pub drops: Vec<String>,
}

impl Claims {
    /// `drops` is as in [`RestorePoint::new`].
    pub fn new(pipeline: &Pipeline, saved: Option<&Saved>, drops: Option<&[String]>) -> Result<Self> {
        let versions = Version::resume(pipeline, saved, drops)?;
        let mut nodes = pipeline.plan.nodes.clone();
        for (node, version) in nodes.iter_mut().zip(&versions) {
            version.iter().for_each(|version| node.shape.schema.clone_from(&version.schema));
        }
        let is_undeclared = |drop: &String| {
            drop.split_once('.').is_some_and(|(name, state)| {
                [UPGRADE_STATE, WARM_UP_STATE].contains(&state) && nodes.iter().any(|node| node.name == name)
            })
        };
        let drops = drops.into_iter().flatten().filter(|drop| !is_undeclared(drop)).cloned().collect();
        Ok(Self { versions, nodes, drops })
    }
}

/// The state that one attempt starts from.
pub(super) struct RestorePoint {
    pub loaded: Option<Loaded>,
    pub run: String,
    pub barrier: u64,
    pub key_groups: KeyGroups,
    /// For each node, the state that it restores.
    pub kept: Vec<Option<Kept>>,
    /// For each node, how its figures start.
    pub figures: Vec<Figures>,
    /// For each node, whether it applies a changelog to plain state.
    pub have_plain_state: Vec<bool>,
    /// For each node, the splits of a source.
    pub splits: Vec<Vec<SplitState>>,
    /// For one partition of a cluster, the splits that it owned at its snapshot.
    pub own_splits: Option<Vec<SplitState>>,
    /// For each node, what a sink has staged.
    pub logs: Vec<WriteAheadLog>,
    /// For each node, the upgraded component that replaces the manifest's, if any.
    pub versions: Vec<Option<Arc<Version>>>,
}

impl RestorePoint {
    /// Changes nothing, and fails if the pipeline does not fit. `new_run` names a fresh start.
    /// `drops` is `None` for a checkpoint that this very process wrote.
    pub fn new(
        pipeline: &Pipeline,
        loaded: Option<Loaded>,
        drops: Option<&[String]>,
        new_run: &str,
    ) -> Result<Self> {
        let given = drops.unwrap_or_default();
        let Claims { versions, nodes, drops } =
            Claims::new(pipeline, loaded.as_ref().map(|it| &it.saved), drops)?;
        let (nodes, drops) = (&nodes, &drops);
        let (run, barrier, key_groups, mut kept) = match &loaded {
            None => (new_run.to_owned(), 0, KeyGroups::DEFAULT, vec![None; nodes.len()]),
            Some(Loaded { saved, operator_state }) => {
                let kept = reconcile(saved, operator_state.clone(), nodes, drops)?;
                (saved.checkpoint.run.clone(), saved.checkpoint.barrier, saved.checkpoint.key_groups, kept)
            }
        };
        (0..nodes.len()).try_for_each(|id| pipeline.check_stored_range(id, kept[id].as_ref()))?;
        let figures = Figures::of_all(pipeline, loaded.as_ref(), &mut kept, given)?;
        let mut splits = vec![Vec::new(); nodes.len()];
        for (id, source) in pipeline.sources() {
            let node = &nodes[id];
            splits[id] = resumed_splits(pipeline, (id, source), kept[id].as_ref())?;
            for split in splits[id].iter_mut().filter(|_| kept[id].is_none()) {
                split.position =
                    source.factory.first_position(&split.name).with_context(|| node.to_string())?;
            }
        }
        let log = |kept: &Option<Kept>| kept.as_ref().map(|kept| kept.record.log.clone()).unwrap_or_default();
        let logs = kept.iter().map(log).collect();
        let is_plain = |(node, kept): (&Node, &Option<Kept>)| {
            kept.as_ref().is_some_and(|kept| node.shape.keeps_plain(&kept.record.schema))
        };
        let have_plain_state = nodes.iter().zip(&kept).map(is_plain).collect();
        Ok(Self {
            loaded,
            run,
            barrier,
            key_groups,
            kept,
            figures,
            have_plain_state,
            splits,
            own_splits: None,
            logs,
            versions,
        })
    }

    pub fn start(&self, sink: usize, overwrite: bool) -> Start<'_> {
        let anew = self.loaded.is_none();
        let log = &self.logs[sink];
        Start {
            run: &self.run,
            branch: self.branch(),
            checkpoint: self.barrier,
            anew,
            overwrite,
            overwrite_all: false,
            log,
        }
    }

    /// The branch of the run that the attempt goes on with.
    pub fn branch(&self) -> &str {
        self.loaded.as_ref().map_or("", |loaded| &loaded.saved.checkpoint.branch)
    }

    /// For each node, the schema that its checkpoints store from now on.
    pub fn schemas(&self, pipeline: &Pipeline) -> Vec<Schema> {
        let schema = |(id, node): (usize, &Node)| {
            let schema = self.versions[id].as_ref().map_or(&node.shape.schema, |new| &new.schema);
            let mut schema =
                schema.succeeding(self.kept[id].as_ref().map_or(&[][..], |kept| &kept.record.schema.tables));
            if self.have_plain_state[id] {
                schema.fix_changelog(true);
            }
            schema.warm_up.clone_from(&self.figures[id].warm_up);
            // A watermark that was earned under a longer delay may still stand.
            let stored = self.kept[id].as_ref().and_then(|kept| kept.record.schema.delay);
            schema.delay = pipeline.times[id].as_ref().map(|time| time.delay().0).max(stored);
            schema
        };
        pipeline.plan.nodes.iter().enumerate().map(schema).collect()
    }

    /// Tells the user where the job starts, and what has changed since.
    pub fn announce(&self, pipeline: &Pipeline) {
        let Some(loaded @ Loaded { saved, operator_state }) = &self.loaded else { return };
        if pipeline.settings.checkpoint.storage.is_some() {
            info!("resuming from {}, taken at {}", saved.place(), saved.checkpoint.taken_at);
        }
        for ((node, kept), version) in pipeline.plan.nodes.iter().zip(&self.kept).zip(&self.versions) {
            if let Some(version) = version {
                info!(
                    "{node} runs the checkpoint's copy of {}, which `wasmill upgrade` gave it, until the manifest's \
                     component changes; `--drop-state {}.{UPGRADE_STATE}` goes back to that now",
                    excerpt(version.component.path.as_os_str().as_encoded_bytes()),
                    node.name
                );
                continue;
            }
            match kept {
                Some(kept) if kept.record.schema.code != node.shape.schema.code => {
                    info!("{node}: its component differs from the one that wrote the checkpoint");
                }
                Some(Kept { record, .. }) if node.shape.keeps_plain(&record.schema) => info!(
                    "{node} has state from before its input retracted the results that it replaces, so only counts, \
                     sums, means and percentiles take those back; `--drop-state {}` starts it over",
                    node.name
                ),
                None if node.key().is_some() => info!("{node} starts with no state"),
                _ => {}
            }
        }
        for (node, figures) in pipeline.plan.nodes.iter().zip(&self.figures) {
            details(node, figures).iter().for_each(|detail| info!("{node}: {detail}"));
        }
        let is_orphaned = |(name, operator_state): &(&String, &NodeOperatorState)| {
            operator_state.pending.iter().any(|pending| loaded.heir(pipeline, name, pending).is_none())
        };
        for (name, _) in operator_state.iter().filter(is_orphaned) {
            warn!("sink `{name}` is gone; if the job was killed, its last rows may not be committed");
        }
    }
}
