//! One item of `path`: a file, a folder or a glob, wherever it is.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::remote::Store;
use super::stamp::Stamp;

pub const GLOB_OPTIONS: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// The end of a message that says that there are no files.
pub const WAIT: &str = "`follow = true` waits for files to appear";

pub struct Found {
    pub name: String,
    pub stamp: Stamp,
    pub is_link: bool,
}

pub trait Pattern: Send + Sync {
    /// As it was written.
    fn text(&self) -> &str;

    /// Where its files are, unless they are local.
    fn store(&self) -> Option<&Store> {
        None
    }

    /// Whether it is a local folder.
    fn is_folder(&self) -> bool {
        false
    }

    /// Whether all its files end as its own text does.
    fn fixes_ending(&self) -> bool;

    /// The name that it gives the local file `name`.
    fn respell(&self, _name: &str) -> Option<String> {
        None
    }

    /// Whether a file of this name would be one of its files.
    fn covers(&self, name: &str) -> bool;

    /// Its files, in no order.
    fn find(&self) -> Result<Vec<Found>>;

    /// Says why it has no files.
    fn why_empty(&self) -> String;
}

pub fn is_url(text: &str) -> bool {
    text.contains("://")
}

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

pub fn glob(text: &str) -> Result<glob::Pattern> {
    glob::Pattern::new(text).map_err(|error| anyhow!("not a glob: {}", error.msg))
}

/// Whether `text` has an ending with no wildcard in it.
pub fn has_fixed_ending(text: &str) -> bool {
    let ending = Path::new(text).extension().and_then(|ending| ending.to_str());
    ending.is_some_and(|ending| !ending.contains(['*', '?', ']']))
}

/// Whether a name in a folder is not, by custom, that of work in progress or of a note about the data.
pub fn is_data(name: &[u8]) -> bool {
    let endings = [".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_", "~"];
    !matches!(name, [b'.' | b'_', ..]) && !endings.iter().any(|ending| name.ends_with(ending.as_bytes()))
}
