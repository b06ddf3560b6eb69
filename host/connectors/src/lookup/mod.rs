//! The `lookup` operator, which enriches each record with the value that an external store has for its key.
//!
//! A `database` is asked for many keys at once. A `service` is asked for one at a time, with many `questions` in flight.

mod cache;
mod database;
mod operator;
mod questions;
mod service;
mod store;

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use wasmill_core::manifest::{Key, Keys, Setting, Table};
use wasmill_core::operator::edit::Editor;
use wasmill_core::operator::{Instance, Operator, OperatorFactory};
use wasmill_core::plan::{Input, Shape};
use wasmill_core::registry::Define;
use wasmill_core::sink::SinkContext;

use self::service::ServiceSettings;
use self::store::Store;
use crate::postgres::{ColumnPaths, RowsSettings};
use crate::redis::KeyspaceSettings;

/// Adds to each record what Redis, PostgreSQL or an HTTP service holds under its key.
#[derive(Setting)]
pub struct Settings {
    #[setting(flatten)]
    input: Input,
    #[setting(flatten)]
    store: StoreSettings,
    /// The path of the new field. Default: the operator's name.
    into: Option<String>,
    /// When nothing is found.
    #[setting(default = "null")]
    on_miss: OnMiss,
    /// How answers are kept.
    #[setting(table)]
    cache: cache::Settings,
}

#[derive(Clone, Copy, Setting)]
enum OnMiss {
    Null,
    Drop,
    Error,
}

/// The keys of the kind of store that `url` names.
enum StoreSettings {
    Postgres(Box<RowsSettings>),
    Redis(Box<KeyspaceSettings>),
    Service(Box<ServiceSettings>),
    Unknown,
}

impl Keys for StoreSettings {
    fn keys() -> Vec<Key> {
        let of_one = [ServiceSettings::keys(), KeyspaceSettings::keys(), RowsSettings::keys()];
        // The schema keeps the last key of each name.
        let about_key = "Redis: a template. PostgreSQL: the columns to compare. A service: its parameters.";
        let of_all = [
            Key::of::<String>("url", "A redis://, rediss://, postgres://, http:// or https:// URL.", true),
            Key::of::<ColumnPaths>("key", about_key, false),
        ];
        of_one.into_iter().flatten().map(|key| key.required_only_if(false)).chain(of_all).collect()
    }

    fn from_table(table: &Table<'_>) -> Self {
        let url = table.required::<String>("url");
        match url.as_deref().and_then(|url| url.split(':').next()) {
            Some("postgres" | "postgresql") => return Self::Postgres(Box::new(Keys::from_table(table))),
            Some("redis" | "rediss" | "redis+unix") => return Self::Redis(Box::new(Keys::from_table(table))),
            Some("http" | "https") => return Self::Service(Box::new(Keys::from_table(table))),
            Some(_) => table.problem(
                "url",
                "expected a URL that starts with redis://, rediss://, postgres://, http:// or https://",
            ),
            None => {}
        }
        table.ignore_rest();
        Self::Unknown
    }
}

impl Define for Settings {
    type Factory = dyn OperatorFactory;

    fn define(self, table: &Table<'_>, shape: &mut Shape) -> Option<Box<dyn OperatorFactory>> {
        let input = shape.inputs.push_mut(self.input);
        let into = self.into.unwrap_or_else(|| table.name().to_owned());
        let names: Vec<_> = into.split('.').collect();
        if names.contains(&"") {
            table.problem("into", "expected the path of a field, such as \"customer\"");
        }
        let mut editor = Editor::default();
        editor.set(&names, 0);
        let spec = |input: &mut Input| {
            editor.watch(input);
            Spec { editor, on_miss: self.on_miss, cache: self.cache }
        };
        Some(match self.store {
            StoreSettings::Postgres(rows) => factory(rows.open(input)?, spec(input), shape),
            StoreSettings::Redis(keyspace) => factory(keyspace.open(table, input)?, spec(input), shape),
            StoreSettings::Service(service) => {
                shape.waits_long = true;
                factory(service.open(table, input)?, spec(input), shape)
            }
            StoreSettings::Unknown => return None,
        })
    }
}

/// What a lookup does whatever its store.
struct Spec {
    editor: Editor,
    on_miss: OnMiss,
    cache: cache::Settings,
}

fn factory(store: impl Store, spec: Spec, shape: &mut Shape) -> Box<dyn OperatorFactory> {
    shape.summary = store.describe();
    Box::new(Factory { store: Arc::new(store), spec: Arc::new(spec), cx: OnceLock::new() })
}

struct Factory<S> {
    store: Arc<S>,
    spec: Arc<Spec>,
    cx: OnceLock<Arc<SinkContext>>,
}

impl<S: Store> OperatorFactory for Factory<S> {
    fn attach(&self, cx: SinkContext) {
        self.cx.get_or_init(|| Arc::new(cx));
    }

    fn check(&self) -> Result<()> {
        self.store.check()
    }

    fn open(&self, instance: Instance) -> Result<Box<dyn Operator>> {
        let cx = self.cx.get().context("a lookup can only run as part of a job")?;
        let fetcher = self.store.clone().start(cx.clone())?;
        Ok(Box::new(operator::Lookup::new(self.store.clone(), fetcher, self.spec.clone(), &instance.metrics)))
    }
}
