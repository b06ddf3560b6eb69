//! The trait that an operator implements.

use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::context::Context;
use crate::error::Result;
use crate::finite;
use crate::input::{Input, Key, Raw};
use crate::parse::parse;
use crate::setup::Setup;
use crate::time::Timer;

pub(crate) const NO_ON_BROADCAST: &str =
    "the manifest gives the operator a `broadcast` input, but it has no `on_broadcast`";

/// The code of a `type = "wasm"` node.
///
/// Handling a record is a transaction. After an error or a panic its state writes, timers and output
/// are undone, and it goes to the operator's `errors` stream. The methods take `&self` because the
/// host may replace the instance at any time: what must last belongs in state.
pub trait Operator: Sized + 'static {
    /// The form in which it takes records. It may borrow from the record for `'a`. Borrow text as a
    /// `Cow<'a, str>` with `#[serde(borrow)]`: a `&'a str` refuses a record whose text has an escape.
    type Input<'a>: Input<'a>;

    /// What a [`BatchOperator`](crate::BatchOperator) has in place of `on_record`.
    #[doc(hidden)]
    const ON_BATCH: Option<fn(&Self, &Batch) -> Result> = None;

    /// Reads the config and declares state, outputs and metrics, the same ones every time.
    fn open(setup: &mut Setup) -> Result<Self>;

    /// Handles a record.
    fn on_record(&self, record: Self::Input<'_>, cx: &Context) -> Result;

    /// Handles a timer that is due.
    fn on_timer(&self, timer: Timer, cx: &Context) -> Result {
        let _ = (timer, cx);
        Err("a timer fired, but the operator has no `on_timer`".into())
    }

    /// Handles a record of the `broadcast` input, which every instance gets. It has no key.
    fn on_broadcast(&self, record: Raw<'_>, cx: &Context) -> Result {
        let _ = (record, cx);
        Err(NO_ON_BROADCAST.into())
    }

    /// Hands over what the operator keeps in its own memory, behind a `RefCell`, for a checkpoint.
    ///
    /// The host cannot undo changes to that memory, so an operator that implements this gets one
    /// record a call, and a panic sends the job back to its last checkpoint. Prefer state.
    fn save(&self, snapshot: &mut Snapshot) -> Result {
        snapshot.unused = true;
        Ok(())
    }

    /// Takes back one entry that [`Operator::save`] made, when the job resumes.
    fn restore(&mut self, entry: Saved<'_>) -> Result {
        let _ = entry;
        Err("the checkpoint holds what `save` handed over, but the operator has no `restore`".into())
    }
}

/// An entry of a snapshot: the JSON text of its key, if it has one, and its value.
pub(crate) type SnapshotEntry = (Option<String>, Vec<u8>);

/// Collects an operator's own memory, in entries that a rescale can redistribute.
pub struct Snapshot {
    pub(crate) entries: Vec<SnapshotEntry>,
    /// Set by the default `save`, so that implementing it is all that an operator has to do.
    pub(crate) unused: bool,
}

impl Snapshot {
    /// Adds an entry that follows a key. `key` is the text that [`Key::as_json`] gave.
    pub fn keyed<T: Serialize + ?Sized>(&mut self, key: &str, value: &T) -> Result {
        if serde_json::from_str::<serde::de::IgnoredAny>(key).is_err() {
            return Err(format!("{key:?} is not a key's JSON text; save what `Key::as_json` gives").into());
        }
        self.entries.push((Some(key.to_owned()), finite::to_vec(value)?));
        Ok(())
    }

    /// Adds an entry with no key. A rescale splits these evenly.
    pub fn unkeyed<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        self.entries.push((None, finite::to_vec(value)?));
        Ok(())
    }
}

/// An entry of a [`Snapshot`], on its way back.
#[derive(Clone, Copy, Debug)]
pub struct Saved<'a>(pub(crate) &'a SnapshotEntry);

impl<'a> Saved<'a> {
    /// Its key, if it was saved with one.
    pub fn key(self) -> Option<Key<'a>> {
        self.0.0.as_ref().map(|key| Key(key))
    }

    /// Its value.
    pub fn value<T: Deserialize<'a>>(self) -> Result<T> {
        parse(&self.0.1, || "the saved entry".to_owned())
    }
}
