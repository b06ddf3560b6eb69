//! The checkpointed state of one source split.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::state::{OperatorStateEntry, Redistribution};
use crate::timestamp::LocalTimes;
use crate::watermark::Generator;

/// How far a split is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SplitStatus {
    /// It may have more.
    Reading,
    /// It was read to its end, which raised its watermark to the end of time.
    Ended,
    /// It was read to its end under `on_end = "hold"`, so a later run may read on or leave it.
    Held,
}

/// A split's position and watermark.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SplitState {
    /// The name that its source gives it.
    pub name: String,
    /// How far it is.
    pub status: SplitStatus,
    /// The source's own encoding of where to read on. `None` before the first read.
    pub position: Option<Vec<u8>>,
    /// Its watermark.
    pub generator: Generator,
    /// Its event time for each node that keeps one. In a state entry these follow the other fields.
    #[serde(skip)]
    pub times: Vec<StoredTime>,
}

/// The event time that one node keeps for a split.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredTime {
    /// The name of the source, or of an operator in its task.
    pub node: String,
    /// Its watermark.
    pub generator: Generator,
    /// The course of its times.
    pub local_times: LocalTimes,
}

impl SplitState {
    /// A split that has not been read.
    pub fn new(name: String) -> Self {
        let status = SplitStatus::Reading;
        Self { name, status, position: None, generator: Generator::default(), times: Vec::new() }
    }

    /// The form in which a source's instance hands it to a checkpoint.
    pub fn to_state_entry(&self) -> Result<OperatorStateEntry> {
        let mut value = postcard::to_stdvec(self)?;
        if !self.times.is_empty() {
            value = postcard::to_extend(&self.times, value)?;
        }
        Ok(OperatorStateEntry { name: "splits".to_owned(), redistribution: Redistribution::Split, value })
    }

    /// The reverse of [`SplitState::to_state_entry`].
    pub fn from_state_entry(entry: &OperatorStateEntry) -> Result<Self> {
        let read = || -> postcard::Result<_> {
            let (split, rest) = postcard::take_from_bytes(&entry.value)?;
            let times = if rest.is_empty() { Vec::new() } else { postcard::from_bytes(rest)? };
            Ok(Self { times, ..split })
        };
        read().context("the checkpoint holds a split that this version cannot read")
    }
}
