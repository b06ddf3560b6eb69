//! Assembles a checkpoint from the snapshots of its nodes' instances.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Checkpoint, InstanceSnapshot, NodeOperatorState, NodeRecord, Saved};
use crate::key::KeyGroups;
use crate::plan::Node;
use crate::state::{Schema, StoredFile, StoredSnapshot};
use crate::storage::Content;
use crate::time::{Timestamp, rfc3339};
use crate::watermark::TimeRange;

/// A checkpoint that lacks some instances. Those of one node must be added in order.
pub struct CheckpointBuilder {
    run: String,
    barrier: u64,
    key_groups: KeyGroups,
    nodes: BTreeMap<String, NodeRecord>,
    operator_state: BTreeMap<String, NodeOperatorState>,
}

impl CheckpointBuilder {
    /// One with no node yet.
    pub fn new(run: &str, barrier: u64, key_groups: KeyGroups) -> Self {
        let (nodes, operator_state) = Default::default();
        Self { run: run.to_owned(), barrier, key_groups, nodes, operator_state }
    }

    /// Adds instance `index` of `count`, and returns what the checkpoint now has of its node. `put` stores a file
    /// of its keyed state.
    pub fn add(
        &mut self,
        node: &Node,
        schema: &Schema,
        (index, count): (usize, usize),
        snapshot: &InstanceSnapshot,
        mut put: impl FnMut(&str, Content<'_>) -> Result<StoredFile>,
    ) -> Result<(&mut NodeRecord, &mut NodeOperatorState)> {
        let record = self.nodes.entry(node.name.clone()).or_insert_with(|| NodeRecord {
            role: node.role,
            kind: node.kind.clone(),
            schema: schema.clone(),
            watermarks: Vec::new(),
            generators: Vec::new(),
            keyed: Vec::new(),
            log: Default::default(),
            upgraded: None,
            range: TimeRange::ALL,
        });
        record.watermarks.push(snapshot.watermark);
        record.generators.extend(snapshot.generator);
        if let Some(keyed) = &snapshot.keyed {
            let files = keyed.files()?.iter().map(|file| put(&file.name, &mut |out| (file.write)(out)));
            let files = files.collect::<Result<_>>()?;
            let groups = self.key_groups.range(index, count);
            record.keyed.push(StoredSnapshot { format: keyed.format, groups, files });
        }
        let operator_state = self.operator_state.entry(node.name.clone()).or_default();
        operator_state.instances.push(snapshot.operator_state.clone());
        Ok((record, operator_state))
    }

    /// Adds the instances that another checkpoint has. The caller copies the files of their keyed state.
    pub fn merge(&mut self, part: &Saved) -> Result<()> {
        for (name, own) in part.operator_state()? {
            self.operator_state.entry(name).or_default().instances.extend(own.instances);
        }
        for (name, own) in &part.checkpoint.nodes {
            let entry = self.nodes.entry(name.clone());
            entry.and_modify(|all| merge_records(all, own)).or_insert_with(|| own.clone());
        }
        Ok(())
    }

    /// `put` stores the file of the operator state, given its bytes.
    pub fn build(
        self,
        now: Timestamp,
        finished: bool,
        put: impl FnOnce(&[u8]) -> Result<StoredFile>,
    ) -> Result<Checkpoint> {
        let Self { run, barrier, key_groups, nodes, operator_state } = self;
        let operator_state = put(&postcard::to_stdvec(&operator_state)?)?;
        Ok(Checkpoint {
            run,
            branch: String::new(),
            barrier,
            taken_at: rfc3339(now),
            finished,
            key_groups,
            nodes,
            operator_state,
        })
    }
}

/// While a cluster's hosts are being upgraded their schemas differ, so the sum has each state in all its versions.
fn merge_records(all: &mut NodeRecord, one: &NodeRecord) {
    all.watermarks.extend(&one.watermarks);
    all.generators.extend(&one.generators);
    all.keyed.extend(one.keyed.iter().cloned());
    for table in &one.schema.tables {
        match all.schema.tables.iter_mut().find(|known| known.name == table.name) {
            Some(known) => {
                known.version = known.version.max(table.version);
                known.oldest = known.oldest.min(table.oldest);
            }
            None => all.schema.tables.push(table.clone()),
        }
    }
}
