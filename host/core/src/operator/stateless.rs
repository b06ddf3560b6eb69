//! Operators that keep nothing, so that any thread can run them on any batch.

use std::sync::Arc;

use anyhow::Result;

use super::{Context, Instance, Operator, OperatorFactory, Output, Progress};
use crate::batch::Batch;

/// An operator whose output for a row follows from that row's record and kind alone, and has its header.
pub trait Stateless: Send + Sync {
    /// Handles the rows from number `from` on. It may pause before a row once `out` is full.
    fn apply(&self, batch: &Batch, from: usize, out: &mut Output) -> Progress;
}

impl OperatorFactory for Arc<dyn Stateless> {
    fn open(&self, _: Instance) -> Result<Box<dyn Operator>> {
        Ok(Box::new(self.clone()))
    }
}

impl Operator for Arc<dyn Stateless> {
    fn process(&mut self, batch: &Batch, from: usize, cx: &mut Context<'_>) -> Result<Progress> {
        let progress = self.apply(batch, from, cx.out);
        Ok(cx.reach(batch, progress))
    }

    fn stateless(&self) -> Option<Arc<dyn Stateless>> {
        Some(self.clone())
    }
}
