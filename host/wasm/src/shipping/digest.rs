//! What has been fetched, found again by its SHA-256 digest.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sha2::{Digest as _, Sha256};
use wasmill_core::message::excerpt;

use crate::cache;

const FOLDER: &str = "components";

/// It shows as `sha256:` and its 64 digits.
#[derive(Clone, PartialEq, Eq)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let digits = text
            .strip_prefix("sha256:")
            .filter(|it| it.len() == 64 && it.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let expected = || {
            format!(
                "`{}` is not a digest, which is `sha256:` and 64 hexadecimal digits",
                excerpt(text.as_bytes())
            )
        };
        Ok(Self(digits.with_context(expected)?.to_ascii_lowercase()))
    }

    /// Messages show a component by its file's name, so that keeps the plain part of the `name` that it came under.
    fn file_name(&self, name: &str) -> String {
        let plain = name.chars().filter(|&c| c.is_ascii_alphanumeric() || "-_.".contains(c)).take(80);
        format!("{}-{}", &self.0[..16], plain.collect::<String>())
    }

    /// The file in the cache that has this digest, and its content.
    pub fn cached(&self, name: &str) -> Option<(PathBuf, Vec<u8>)> {
        let file = cache::private_folder(FOLDER).ok()?.join(self.file_name(name));
        let content = std::fs::read(&file).ok().filter(|content| Self::of(content) == *self)?;
        Some((file, content))
    }

    /// Puts the `content` that has this digest into the cache, and returns its file.
    pub fn keep(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let name = self.file_name(name);
        let kept = cache::private_folder(FOLDER)
            .and_then(|folder| cache::put(&folder, &name, &[content]).map(|()| folder));
        Ok(kept.context("cannot keep the component; set WASMILL_CACHE to a folder of your own")?.join(name))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}
