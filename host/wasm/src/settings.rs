//! What the manifest says about a component and its sandbox.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::manifest::{Bytes, Json, Keys, Named, Positive, Setting, Table, defaults};
use wasmill_core::storage::Access;
use wasmill_core::time::Millis;

use crate::shipping;

/// A component, its config and what it may use.
#[derive(Clone)]
pub struct Settings {
    pub component: PathBuf,
    /// A JSON object.
    pub config: serde_json::Value,
    pub limits: Limits,
    pub grants: Grants,
}

/// What one instance of a guest may use.
#[derive(Clone, Copy, Serialize, Deserialize, Setting)]
pub struct Limits {
    /// The memory of one instance.
    #[setting(default = "256MiB", via = Positive<Bytes>)]
    pub memory: usize,
    /// How long one call may take.
    #[setting(default = "10s", via = Positive<Millis>)]
    pub call_time: Millis,
    /// What one call emits and writes.
    #[setting(default = "64MiB", via = Positive<Bytes>)]
    pub call_bytes: usize,
    /// One emitted record or state value. It can only be lowered.
    #[setting(default = shown_size(MAX_RECORD_BYTES), via = Positive<Bytes>)]
    pub value_bytes: usize,
    /// Log lines a second, of all instances together.
    #[setting(default = 100)]
    pub log_rate: usize,
    /// From [`OperatorLimits`].
    #[setting(skip)]
    pub error_rate: f64,
}

/// The `limits` of a guest that is an operator of its own.
#[derive(Setting)]
pub struct OperatorLimits {
    #[setting(flatten)]
    limits: Limits,
    /// The share of records and timers that may fail, from 0 to 1.
    #[setting(default = 0.9)]
    error_rate: f64,
}

impl From<OperatorLimits> for Limits {
    fn from(OperatorLimits { limits, error_rate }: OperatorLimits) -> Self {
        Self { error_rate, ..limits }
    }
}

impl Default for Limits {
    fn default() -> Self {
        defaults::<OperatorLimits>().into()
    }
}

/// What a guest may see of the machine.
#[derive(Clone, Default)]
pub struct Grants {
    /// Each folder by the name that the guest opens it under, which is how the manifest spells it.
    pub folders: Vec<(String, PathBuf)>,
    pub variables: Vec<(String, String)>,
}

impl Settings {
    /// A component with no config or grants, under the default limits.
    pub fn of(component: PathBuf) -> Self {
        Self {
            component,
            config: serde_json::json!({}),
            limits: Limits::default(),
            grants: Grants::default(),
        }
    }
}

/// The keys of a guest, whose `limits` are `L`.
#[derive(Setting)]
pub struct Guest<L: Keys + Setting> {
    #[setting(flatten)]
    sandbox: Sandbox<L>,
    /// What the guest gets as its config.
    config: Option<Named<Json>>,
}

impl<L: Keys + Setting + Into<Limits>> Guest<L> {
    pub fn check(self, table: &Table<'_>) -> Option<Settings> {
        let settings = self.sandbox.check(table);
        let Named(config) = self.config.or_else(|| (!table.has("config")).then(Named::default))?;
        let config = config.into_iter().map(|(name, value)| Some((name, value?))).collect::<Option<_>>()?;
        Some(Settings { config, ..settings? })
    }
}

/// The same without `config`.
#[derive(Setting)]
pub struct Sandbox<L: Keys + Setting> {
    /// The component's file, or its s3:// URL or oci:// reference.
    #[setting(required)]
    component: Option<String>,
    #[setting(flatten)]
    access: Access,
    /// What the guest may use.
    #[setting(table)]
    limits: L,
    /// What the guest may see.
    #[setting(table, check = Allow)]
    allow: Option<Grants>,
}

impl<L: Keys + Setting + Into<Limits>> Sandbox<L> {
    pub fn check(self, table: &Table<'_>) -> Option<Settings> {
        let limits: Limits = self.limits.into();
        let own = table.at("limits");
        if limits.value_bytes > MAX_RECORD_BYTES {
            own.problem("value_bytes", format_args!("can be at most {}", shown_size(MAX_RECORD_BYTES)));
        }
        if !(0.0..=1.0).contains(&limits.error_rate) {
            own.problem("error_rate", "must be from 0 to 1: the share of records that may fail");
        }
        let access = self.access.owned_by(table.path());
        let component =
            table.report("component", shipping::locate(&self.component?, table.folder(), &access));
        Some(Settings { limits, grants: self.allow?, ..Settings::of(component?) })
    }
}

#[derive(Setting)]
struct Allow {
    /// Environment variables that the guest gets.
    env: Vec<String>,
    /// Folders that the guest may read.
    folders: Vec<String>,
}

impl Allow {
    fn check(self, table: &Table<'_>) -> Option<Grants> {
        // A variable that is not set here is not set for the guest either.
        let variables =
            self.env.into_iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect();
        let folders: Vec<_> =
            self.folders.into_iter().map(|name| (name.clone(), table.folder().join(name))).collect();
        let missing: Vec<_> = folders.iter().map(|(_, path)| path).filter(|path| !path.is_dir()).collect();
        for path in &missing {
            table.problem("folders", format_args!("{} is not a folder", path.display()));
        }
        missing.is_empty().then_some(Grants { folders, variables })
    }
}

/// A size as a manifest would give it.
pub fn shown_size(bytes: usize) -> String {
    let unit = [("GiB", 1 << 30), ("MiB", 1 << 20), ("MB", 1_000_000), ("KiB", 1 << 10)]
        .into_iter()
        .find(|(_, scale)| bytes.is_multiple_of(*scale));
    unit.map_or_else(|| format!("{bytes} bytes"), |(name, scale)| format!("{}{name}", bytes / scale))
}
