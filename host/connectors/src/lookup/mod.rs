//! The `lookup` operator, which enriches each record with the value that an external store has for its key.

mod cache;
mod operator;

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use wasmill_core::batch::Row;
use wasmill_core::manifest::Table;
use wasmill_core::operator::edit::Editor;
use wasmill_core::operator::{Instance, Operator, OperatorFactory};
use wasmill_core::plan::{Input, Shape};
use wasmill_core::retry::Failure;
use wasmill_core::sink::SinkContext;

use crate::link::{Link, Server};

/// The JSON text that a store holds under a key, if any, or why records with that key are bad.
pub type Answer = Result<Option<Arc<[u8]>>, String>;

/// A store in which keys can be looked up.
pub trait LookupSource: Server {
    /// A row's key, or `None` if part of it is null. An error makes the row a bad record.
    fn key(&self, row: Row<'_>) -> Result<Option<Vec<u8>>, String>;

    /// Gives `answer` each key's number and its answer, in any order and as soon as it is known. After a
    /// failure, only the keys that have no answer are asked for again.
    fn fetch(
        &self,
        connection: &mut Self::Connection,
        keys: &[&[u8]],
        answer: impl FnMut(usize, Answer),
    ) -> Result<(), Failure>;
}

#[derive(Clone, Copy)]
enum OnMiss {
    Null,
    Drop,
    Error,
}

/// The keys that a lookup has whatever its store.
struct Settings {
    editor: Editor,
    /// The number of the top-level field that the editor sets, or sets a field in.
    target: usize,
    on_miss: OnMiss,
    cache: cache::Settings,
}

/// Reads an operator of type `lookup`. `source` reads the keys that belong to its store.
pub fn define<D: LookupSource>(
    table: &Table<'_>,
    shape: &mut Shape,
    source: impl FnOnce(&mut Input) -> Option<D>,
) -> Option<Box<dyn OperatorFactory>> {
    let mut input = <Input as wasmill_core::manifest::Keys>::from_table(table);
    let source = source(&mut input);
    let into = table.optional("into").unwrap_or_else(|| table.name().to_owned());
    let names: Vec<_> = into.split('.').collect();
    if names.contains(&"") {
        table.problem("into", "expected the path of a field, such as \"customer\"");
    }
    let mut editor = Editor::default();
    editor.set(&names, 0);
    let on_miss = [("null", OnMiss::Null), ("drop", OnMiss::Drop), ("error", OnMiss::Error)];
    let settings = Settings {
        editor,
        target: input.probe(names[0]),
        on_miss: table.choice("on_miss", &on_miss).unwrap_or(OnMiss::Null),
        cache: cache::Settings::from_manifest(table),
    };
    shape.inputs.push(input);
    let source = Arc::new(source?);
    shape.summary = source.describe();
    Some(Box::new(Factory { source, settings: Arc::new(settings), cx: OnceLock::new() }))
}

struct Factory<D> {
    source: Arc<D>,
    settings: Arc<Settings>,
    cx: OnceLock<Arc<SinkContext>>,
}

impl<D: LookupSource> OperatorFactory for Factory<D> {
    fn attach(&self, cx: SinkContext) {
        self.cx.get_or_init(|| Arc::new(cx));
    }

    fn check(&self) -> Result<()> {
        self.source.check()
    }

    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        let cx = self.cx.get().context("a lookup can only run as part of a job")?;
        let link = Link::new(self.source.clone(), format!("operator `{}`", instance.name), cx.clone());
        let source = self.source.clone();
        let settings = self.settings.clone();
        Ok(Box::new(operator::Lookup::new(source, link, settings, &instance.metrics)?))
    }
}
