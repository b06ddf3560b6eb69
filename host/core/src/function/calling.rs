//! An operator that calls the functions of a component, which an upgrade may replace.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;

use super::{Functions, Library};
use crate::batch::Batch;
use crate::error::Mark;
use crate::manifest::{Document, Table};
use crate::operator::{self, Component, Instance, Operator, OperatorFactory, Progress, Stateless};
use crate::plan::Shape;
use crate::registry::NodeType;
use crate::state::{OperatorStateEntry, State};

/// It has no combiner, since an upgrade replaces only the operator's own instances.
struct Calling {
    factory: Box<dyn OperatorFactory>,
    library: Arc<dyn Library>,
    /// The operator's table, from which an upgrade defines it again.
    table: Mutex<Document>,
    node_type: &'static NodeType<dyn OperatorFactory>,
}

/// Defines the operator in `table`, whose expressions may call the functions of `library`.
pub fn with_library(
    library: Arc<dyn Library>,
    node_type: &'static NodeType<dyn OperatorFactory>,
    table: &Table<'_>,
    shape: &mut Shape,
) -> Option<Box<dyn OperatorFactory>> {
    let functions = Functions::of(library.clone());
    table.offer(functions.clone());
    let factory = (node_type.define)(table, shape)?;
    if functions.are_unused() {
        let names = functions.names().collect::<Vec<_>>().join(", ");
        table.problem("functions", format_args!("the operator calls none of them; they are {names}"));
        return None;
    }
    shape.schema.code = Some(library.hash().to_owned());
    Some(Box::new(Calling { factory, library, table: Mutex::new(table.detached()), node_type }))
}

impl OperatorFactory for Calling {
    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        self.library.recover();
        Ok(Box::new(Checked { operator: self.factory.open(instance)?, library: self.library.clone() }))
    }

    fn cached(&self, state: Box<dyn State>) -> Box<dyn State> {
        self.factory.cached(state)
    }

    fn component(&self) -> Option<&Path> {
        Some(self.library.component())
    }

    fn succeed(&self, component: &Component, shape: &mut Shape) -> Result<Box<dyn OperatorFactory>> {
        let document = self.table.lock().root().detached();
        let table = document.root();
        table.ignore_rest();
        let mut new = Shape::default();
        let factory = with_library(self.library.succeed(component)?, self.node_type, &table, &mut new);
        // The fault is the component's, and no mistake of usage.
        document.problems.check().map_err(|error| anyhow!("{error:#}"))?;
        // The plan has told the old definition these.
        shape.graph_context.get().into_iter().for_each(|&context| _ = new.graph_context.set(context));
        for (old, new) in shape.inputs.iter().zip(&new.inputs) {
            old.time_forms.get().into_iter().for_each(|forms| _ = new.time_forms.set(forms.clone()));
        }
        shape.schema.code = new.schema.code;
        factory.context("it does not fit the operator")
    }
}

/// Fails once the host could not make a call. Other threads may make the calls, so a snapshot is checked too.
struct Checked {
    operator: Box<dyn Operator>,
    library: Arc<dyn Library>,
}

impl Operator for Checked {
    fn process(&mut self, batch: &Batch, from: usize, cx: &mut operator::Context<'_>) -> Result<Progress> {
        let progress = self.operator.process(batch, from, cx);
        self.library.check().retryable().and(progress)
    }

    fn stateless(&self) -> Option<Arc<dyn Stateless>> {
        self.operator.stateless()
    }

    fn is_mid_event(&self) -> bool {
        self.operator.is_mid_event()
    }

    fn settle(&mut self, state: &mut dyn State) -> Result<()> {
        let settled = self.operator.settle(state);
        self.library.check().retryable().and(settled)
    }

    fn operator_state(&mut self) -> Result<Vec<OperatorStateEntry>> {
        self.operator.operator_state()
    }
}
