//! Runs some of a pipeline's nodes apart from its job, with no sinks: for a rebuild, or for a trace.

use std::sync::Arc;

use anyhow::{Result, bail};
use wasmill_core::operator::{Instance, Operator, OperatorFactory};

use crate::{Guarantee, Part, Pipeline, Version};

/// Stands in for a node that a side job leaves out, so that the others keep their places in the plan.
struct Absent;

impl OperatorFactory for Absent {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        bail!("`{}` is no part of this job", instance.name)
    }
}

impl Pipeline {
    /// The pipeline that runs only `nodes`, which must include all that feed them. It keeps the whole graph, so each
    /// node treats time, late records and bad records as it does in the job.
    pub(super) fn side_pipeline(&self, nodes: &[usize]) -> Self {
        let mut side = self.clone();
        side.plan.order.retain(|id| nodes.contains(id));
        for (id, part) in side.parts.iter_mut().enumerate() {
            match part {
                _ if !nodes.contains(&id) => *part = Part::Operator(Arc::new(Absent)),
                Part::Source(source) => (source.rate, source.is_aside) = (None, true),
                Part::Operator(_) | Part::Sink(_) => {}
            }
        }
        // A split that has come to its stop would hold the others back for ever.
        side.times.iter_mut().flatten().for_each(|time| time.max_drift = None);
        side.settings.checkpoint.storage = None;
        side.settings.checkpoint.savepoints = None;
        side.settings.checkpoint.guarantee = Guarantee::ExactlyOnce;
        side
    }

    /// Puts the components that `wasmill upgrade` gave in the place of the manifest's. `versions` are by node.
    pub(super) fn adopt(&mut self, versions: &[Option<Arc<Version>>]) {
        for (id, version) in versions.iter().enumerate() {
            if let Some(version) = version {
                self.parts[id] = Part::Operator(version.factory.clone());
                self.plan.nodes[id].shape.schema.clone_from(&version.schema);
            }
        }
    }
}
