//! The items of `path` that name files in S3 or HDFS. Such a file is named by its URL.

use anyhow::{Context, Result, ensure};
use wasmill_core::storage::{Access, RemoteFile};

use super::pattern::{Found, GLOB_OPTIONS, Pattern, WAIT, glob, has_fixed_ending, is_data, is_glob};
use super::remote::Store;

pub struct UrlPattern {
    text: String,
    store: Store,
    /// The path up to the first part that has a wildcard.
    fixed: String,
    /// The other parts, each of them and all together, if there are any.
    glob: Option<(Vec<glob::Pattern>, glob::Pattern)>,
    /// Whether those ask for names that are otherwise passed over.
    takes_hidden: bool,
}

impl UrlPattern {
    pub fn new(text: String, access: &Access) -> Result<Self> {
        let (scheme, rest) = text.split_once("://").context("expected a URL")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let store = Store::new(format!("{scheme}://{authority}/"), access.file_store(scheme, authority)?);
        let parts = Vec::from_iter(path.split_terminator('/'));
        ensure!(
            parts.iter().all(|part| !matches!(*part, "" | "." | "..")),
            "the path in a URL can have no empty part, and no `.` or `..`"
        );
        let (fixed, rest) = parts.split_at(parts.iter().take_while(|part| !is_glob(part)).count());
        let globs = || {
            anyhow::Ok((rest.iter().map(|part| glob(part)).collect::<Result<_>>()?, glob(&rest.join("/"))?))
        };
        Ok(Self {
            store,
            fixed: fixed.join("/"),
            glob: (!rest.is_empty()).then(globs).transpose()?,
            takes_hidden: !rest.iter().all(|part| is_data(part.as_bytes())),
            text,
        })
    }

    /// What follows the fixed part in `path`, unless it lies elsewhere or is passed over.
    fn rest_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        let rest = path.strip_prefix(&self.fixed)?;
        let rest = if rest.is_empty() || self.fixed.is_empty() { rest } else { rest.strip_prefix('/')? };
        (self.takes_hidden || rest.split('/').all(|name| is_data(name.as_bytes()))).then_some(rest)
    }

    fn has(&self, path: &str) -> bool {
        self.rest_of(path).is_some_and(|rest| {
            let mut ancestors = rest.match_indices('/').map(|(end, _)| &rest[..end]).chain([rest]);
            let matches = |(_, whole): &(_, glob::Pattern)| {
                !rest.is_empty() && ancestors.any(|path| whole.matches_with(path, GLOB_OPTIONS))
            };
            self.glob.as_ref().is_none_or(matches)
        })
    }

    /// Whether any of its files may lie under `folder`.
    fn enters(&self, folder: &str) -> bool {
        let parts = self.glob.iter().flat_map(|(parts, _)| parts).take_while(|part| part.as_str() != "**");
        self.rest_of(folder).is_some_and(|rest| {
            parts.zip(rest.split('/')).all(|(part, name)| part.matches_with(name, GLOB_OPTIONS))
        })
    }

    fn files(&self) -> Result<Vec<RemoteFile>> {
        let may_be_file = self.glob.is_none() && !self.fixed.is_empty() && !self.text.ends_with('/');
        // The keys may allow reading a file and not listing its folder.
        if may_be_file && let Some(file) = self.store.ask(|store| store.find_file(&self.fixed))? {
            return Ok(vec![file]);
        }
        let mut files =
            self.store.ask(|store| store.list_files(&self.fixed, &|folder| self.enters(folder)))?;
        files.retain(|file| self.has(&file.path));
        Ok(files)
    }
}

impl Pattern for UrlPattern {
    fn text(&self) -> &str {
        &self.text
    }

    fn store(&self) -> Option<&Store> {
        Some(&self.store)
    }

    /// Without a glob it may be a folder, which only the server knows.
    fn fixes_ending(&self) -> bool {
        self.glob.is_some() && has_fixed_ending(&self.text)
    }

    fn covers(&self, name: &str) -> bool {
        self.store.path_of(name).is_some_and(|path| self.has(path))
    }

    fn find(&self) -> Result<Vec<Found>> {
        let found =
            |file| Found { name: self.store.url(&file), stamp: self.store.stamp(&file), is_link: false };
        Ok(self.files()?.into_iter().map(found).collect())
    }

    fn why_empty(&self) -> String {
        format!("there is no file at {}; {WAIT}", self.text)
    }
}
