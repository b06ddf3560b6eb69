//! Where wasmill keeps what it can make or fetch again.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// `$WASMILL_CACHE`, or `wasmill` in the user's cache folder. It may not exist yet.
pub fn root() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("WASMILL_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("wasmill")))
        .or_else(|| Some(variable("HOME")?.join(".cache/wasmill")))
        .context("there is no home folder")
}
