//! An operator whose component an upgrade has replaced.
//!
//! Checkpoints hold that component, so the code and the state that it wrote survive a crash together.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use wasmill_core::checkpoint::{Saved, Upgraded};
use wasmill_core::operator::{Adapted, Component, OperatorFactory, hash_of};
use wasmill_core::plan::{FIRST_SIDE_OUTPUT, Plan, Stream, TimeUse};
use wasmill_core::state::Schema;

use crate::{Part, Pipeline};

/// The name under which `--drop-state NODE.NAME` gives up an upgrade.
pub const UPGRADE_STATE: &str = "@upgrade";

/// A component that runs in the place of the manifest's.
pub struct Version {
    /// Makes instances that fit the running graph.
    pub factory: Arc<dyn OperatorFactory>,
    /// What its state means.
    pub schema: Schema,
    /// The side outputs that it declares.
    pub outputs: Vec<String>,
    /// The component.
    pub component: Component,
    /// The hash of the manifest's file at the upgrade. It gives way once that file has changed.
    pub replaces: String,
}

/// A swap that is to happen at the next barrier.
pub struct Upgrade {
    /// The operator.
    pub node: usize,
    /// What it is to run.
    pub version: Arc<Version>,
    /// Called once a checkpoint with the new version is complete. Dropped if none ever will be.
    pub done: Box<dyn FnOnce() + Send>,
}

impl Version {
    /// Compiles and opens `component`, and checks that it fits where the `listed` operator is.
    pub fn load(plan: &Plan, id: usize, listed: &dyn OperatorFactory, component: Component) -> Result<Self> {
        let node = &plan.nodes[id];
        let (old, mut new) = (&node.shape, node.shape.clone());
        let factory = listed.succeed(&component, &mut new)?;
        for (port, name) in (FIRST_SIDE_OUTPUT..).zip(&old.side_outputs) {
            if plan.is_read(Stream { node: id, port }) && !new.side_outputs.contains(name) {
                bail!("it does not declare the output `{name}`, and `{}.{name}` is being read", node.name);
            }
        }
        let stamps = |other: usize| {
            other != id && plan.nodes[other].stamps_time && plan.downstream(other).contains(&id)
        };
        ensure!(
            new.time != TimeUse::Needs || (0..plan.nodes.len()).any(stamps),
            "its state expires in event time, and its input has no `time`"
        );
        let on_disk = listed.component().and_then(|path| std::fs::read(path).ok());
        let replaces = on_disk.map(|wasm| hash_of(&wasm)).or(old.schema.code.clone()).unwrap_or_default();
        let factory = Adapted::to(old, &new, factory);
        Ok(Self { factory, schema: new.schema, outputs: new.side_outputs, component, replaces })
    }

    /// For each node, the version in `saved` that it resumes with, if not the manifest's.
    /// `drops` is `None` if this very process wrote `saved`, so that the files no longer count.
    pub(super) fn resume(
        pipeline: &Pipeline,
        saved: Option<&Saved>,
        drops: Option<&[String]>,
    ) -> Result<Vec<Option<Arc<Self>>>> {
        let mut versions = vec![None; pipeline.parts.len()];
        for (id, node) in pipeline.plan.nodes.iter().enumerate() {
            let (Some(saved), Part::Operator(listed)) = (saved, &pipeline.parts[id]) else { continue };
            let Some(record) = saved.checkpoint.nodes.get(&node.name) else { continue };
            let Some(Upgraded { path, replaces, file }) = &record.upgraded else { continue };
            let own = format!("{}.{UPGRADE_STATE}", node.name);
            let code = &node.shape.schema.code;
            let gives_way = |drops: &[String]| {
                code.as_ref() != Some(replaces)
                    || *code == record.schema.code
                    || drops.iter().any(|drop| [&node.name, &own].contains(&drop))
            };
            if drops.is_some_and(gives_way) {
                continue;
            }
            let component = Component { path: path.into(), wasm: file.read(&*saved.storage)? };
            let version = Self::load(&pipeline.plan, id, &**listed, component).with_context(|| {
                format!("{node} cannot resume with its upgrade, which `--drop-state {own}` gives up")
            })?;
            versions[id] = Some(Arc::new(Self { replaces: replaces.clone(), ..version }));
        }
        Ok(versions)
    }
}
