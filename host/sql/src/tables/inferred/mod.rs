//! Tables that nobody declared: a file or standard input, whose columns are found from a sample.
//!
//! The source itself reads the sample, so every format and dialect that it detects works here. `sample` gets the
//! records, and `tally` gives their values a type, unless `stored` has one from the file.

mod sample;
mod stored;
mod tally;

use std::io::BufRead;
use std::path::Path;

use sqlparser::tokenizer::Span;
use wasmill_core::manifest::{Document, Table};
use wasmill_core::plan::Role;
use wasmill_core::registry::Registry;

use self::sample::Sample;
use super::Scan;
use crate::error::{At, Result};
use crate::graph::{Graph, Node, table};
use crate::scalar::{Decoding, Expr, Type};

/// The path that stands for standard input.
pub const STDIN: &str = "-";

/// What a source needs to be read before its job is planned.
#[derive(Clone, Copy)]
pub struct Sampler<'a> {
    pub registry: &'a Registry,
    /// Where relative paths start.
    pub folder: &'a Path,
    /// The job's `--set` arguments, which may give the source a `format` or a `delimiter`.
    pub settings: &'a [String],
}

/// The columns of the source that a manifest's table defines. It must be one that can be read twice.
pub fn columns(source: &Table<'_>, registry: &Registry) -> anyhow::Result<Vec<(String, Type)>> {
    Ok(Sample::read(source, registry)?.columns)
}

/// Adds the source of a file, a folder, a glob or [`STDIN`].
pub fn scan(graph: &mut Graph, path: &str, sampler: &Sampler<'_>, span: Span) -> Result<Scan> {
    let name = source_name(path);
    let (kind, key, value) = source_keys(path, sampler.settings);
    // The rest of a problem's message shows a manifest that the user has never seen.
    let first_line = |error| format!("{error:#}").lines().next().unwrap_or_default().to_owned();
    let has_partitions = kind == "file";
    let sample =
        sampler.read(name, [("type", kind), (key, value)], has_partitions).map_err(first_line).at(span)?;
    let Sample { columns, cells, is_whole, updates } = sample;

    let mut source = Node::new(Role::Source, kind, span).with(key, value).with("changelog", updates);
    if has_partitions {
        source.set("partitions", true);
    }
    if !cells.is_empty() {
        // The job then reads each cell as the sample did, whatever the query does with it.
        source.set("columns", table(cells.into_iter().map(|(name, kind)| (name, kind.into()))));
    }
    // Past the sample, a value may have more digits than the type that was found.
    let decoding = if is_whole { Decoding::Strict } else { Decoding::Exact };
    let columns =
        columns.into_iter().map(|(name, ty)| (name.clone(), Expr::decode(&name, &ty, decoding))).collect();
    Ok(Scan {
        stream: graph.add(name, source),
        columns,
        time: None,
        updates,
        key: Vec::new(),
        is_bounded: true,
    })
}

impl Sampler<'_> {
    fn read(&self, name: &str, keys: [(&str, &str); 2], has_partitions: bool) -> anyhow::Result<Sample> {
        let quoted = |text: &str| serde_json::Value::from(text.replace("${", "$${"));
        let mut own = keys.map(|(key, value)| format!("sources.{name}.{key}={}", quoted(value))).to_vec();
        own.extend(has_partitions.then(|| format!("sources.{name}.partitions=true")));
        let document = Document::parse(&self.folder.join("query"), "", &[&own, self.settings].concat())?;
        let root = document.root();
        Sample::read(&root.at("sources").at(name), self.registry)
    }
}

/// What `--set sources.NAME…` calls the source: `flights` for `data/flights.csv.gz`, and `files` for a glob.
fn source_name(path: &str) -> &str {
    let stem = Path::new(path).file_name().and_then(|name| name.to_str()?.split('.').next());
    let is_name = |stem: &&str| stem.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    match stem.filter(is_name) {
        _ if path == STDIN => "stdin",
        None | Some("" | "result") => "files",
        Some(stem) => stem,
    }
}

/// The `type` of a source, and the key that says what it reads, with its value.
fn source_keys<'a>(path: &'a str, settings: &[String]) -> (&'static str, &'static str, &'a str) {
    if path != STDIN {
        return ("file", "path", path);
    }
    let has_pattern = settings.iter().any(|setting| setting.starts_with("sources.stdin.pattern"));
    ("stdin", "format", if has_pattern { "lines" } else { stdin_format() })
}

/// Standard input has no name to give its format. What is looked at here stays in its buffer for the source.
fn stdin_format() -> &'static str {
    static FORMAT: std::sync::OnceLock<&str> = std::sync::OnceLock::new();
    FORMAT.get_or_init(|| {
        let mut input = std::io::stdin().lock();
        // Byte-order marks and the zero bytes of UTF-16 are passed over. The source reports a failed read.
        let first = input.fill_buf().unwrap_or_default().iter().find(|byte| byte.is_ascii_graphic());
        if matches!(first, Some(b'{' | b'[')) { "json" } else { "csv" }
    })
}
