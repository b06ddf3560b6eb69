//! Guest code inside a window, as the window operator sees it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Component, Context, Instance, Reject};
use crate::key::Key;
use crate::manifest::{Keys, Table};
use crate::plan::Shape;
use crate::state::State;
use crate::time::Timestamp;

/// A window's `component`, and the keys that go with it.
pub trait LoadWindowGuest: Keys {
    /// Loads the guest, and adds its side outputs and code hash to the shape. It returns `None` only after it has
    /// reported a problem.
    fn load(self, table: &Table<'_>, shape: &mut Shape) -> Option<Arc<dyn WindowGuestFactory>>;
}

/// How a guest takes part in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowRole {
    /// It is a [`Fold`].
    Fold,
    /// It is a [`WindowFunction`].
    Function,
}

/// A window's loaded component.
pub trait WindowGuestFactory: Send + Sync {
    /// What [`WindowGuestFactory::open`] gives.
    fn role(&self) -> WindowRole;

    /// Makes the guest for one instance of the window operator.
    fn open(&self, instance: &Instance) -> Result<WindowGuest>;

    /// The component's file.
    fn component(&self) -> Option<&Path> {
        None
    }

    /// See [`super::OperatorFactory::succeed`].
    fn succeed(&self, _component: &Component, _shape: &mut Shape) -> Result<Arc<dyn WindowGuestFactory>> {
        bail!("it has no component")
    }
}

/// One instance of a window's component.
pub enum WindowGuest {
    /// An incremental aggregate.
    Fold(Box<dyn Fold>),
    /// A function over all of a window's records.
    Function(Box<dyn WindowFunction>),
}

/// An incremental aggregate. [`Reject::Bad`] is a guest's error, trap or time-out, after which it
/// can be called again.
pub trait Fold: Send {
    /// Adds records to an accumulator, or to a new one.
    fn add(&mut self, accumulator: Option<&[u8]>, records: &[&[u8]]) -> Result<Vec<u8>, Reject>;

    /// Combines the accumulators of an earlier and a later part of a window.
    fn merge(&mut self, first: &[u8], second: &[u8]) -> Result<Vec<u8>, Reject>;

    /// The result's fields, as a valid JSON object.
    fn result(&mut self, accumulator: &[u8]) -> Result<Vec<u8>, Reject>;
}

/// Gives a window's next records at each call, and none at the end.
pub type Pages = Box<dyn FnMut(&mut dyn State) -> Result<Vec<Vec<u8>>> + Send>;

/// A function over all of a window's records.
pub trait WindowFunction: Send {
    /// Runs it on one firing of a window. Its rows go to `cx.out` under the present cause, and none
    /// of them after [`Reject::Bad`]. `records` starts a pass over the window, once for each try.
    fn fire(
        &mut self,
        key: Key<'_>,
        bounds: Option<(Timestamp, Timestamp)>,
        records: &dyn Fn() -> Pages,
        cx: &mut Context<'_>,
    ) -> Result<(), Reject>;
}
