//! What a checkpoint holds of one split of a source.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::state::{Deal, Share};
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
}

impl SplitState {
    /// A split that has not been read.
    pub fn new(name: String) -> Self {
        Self { name, status: SplitStatus::Reading, position: None, generator: Generator::default() }
    }

    /// The form in which a source's instance hands it to a checkpoint.
    pub fn to_share(&self) -> Result<Share> {
        Ok(Share { name: "splits".to_owned(), deal: Deal::Split, value: postcard::to_stdvec(self)? })
    }

    /// The reverse of [`SplitState::to_share`].
    pub fn from_share(share: &Share) -> Result<Self> {
        postcard::from_bytes(&share.value)
            .context("the checkpoint holds a split that this version cannot read")
    }
}
