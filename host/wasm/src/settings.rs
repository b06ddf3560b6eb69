//! What the manifest says about a component and its sandbox.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::manifest::{Bytes, Positive, Table};
use wasmill_core::time::Millis;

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
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub memory: usize,
    pub call_time: Millis,
    /// What one call may emit and write.
    pub call_bytes: usize,
    pub value_bytes: usize,
    /// Lines a second, of all instances together.
    pub log_rate: usize,
    /// The share of records and timers that may fail.
    pub error_rate: f64,
}

/// What a guest may see of the machine.
#[derive(Clone, Default)]
pub struct Grants {
    /// Each folder by the name that the guest opens it under, which is how the manifest spells it.
    pub folders: Vec<(String, PathBuf)>,
    pub variables: Vec<(String, String)>,
}

impl Settings {
    /// Reads `component`, `config`, `limits` and `allow`. Only an operator has an error rate.
    pub fn read(table: &Table<'_>, has_error_rate: bool) -> Option<Self> {
        let component = table.required("component");
        let config = table.optional("config").unwrap_or_else(|| serde_json::json!({}));
        let is_table = config.is_object();
        if !is_table {
            table.problem("config", "expected a table");
        }
        let limits = table.table("limits").map(|limits| Limits::read(&limits, has_error_rate));
        let grants =
            table.table("allow").map_or_else(|| Some(Grants::default()), |allow| Grants::read(&allow));
        is_table.then_some(Self {
            component: component?,
            config,
            limits: limits.unwrap_or_default(),
            grants: grants?,
        })
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 256 << 20,
            call_time: Millis(10_000),
            call_bytes: 64 << 20,
            value_bytes: MAX_RECORD_BYTES,
            log_rate: 100,
            error_rate: 0.9,
        }
    }
}

impl Limits {
    fn read(table: &Table<'_>, has_error_rate: bool) -> Self {
        let default = Self::default();
        let size = |key, default| table.optional(key).map_or(default, |Positive(Bytes(size))| size);
        let limits = Self {
            memory: size("memory", default.memory),
            call_time: table.optional("call_time").map_or(default.call_time, |Positive(time)| time),
            call_bytes: size("call_bytes", default.call_bytes),
            value_bytes: size("value_bytes", default.value_bytes),
            log_rate: table.optional("log_rate").unwrap_or(default.log_rate),
            error_rate: has_error_rate
                .then(|| table.optional("error_rate"))
                .flatten()
                .unwrap_or(default.error_rate),
        };
        if limits.value_bytes > MAX_RECORD_BYTES {
            table.problem("value_bytes", format_args!("can be at most {}", shown_size(MAX_RECORD_BYTES)));
        }
        if !(0.0..=1.0).contains(&limits.error_rate) {
            table.problem("error_rate", "must be from 0 to 1: the share of records that may fail");
        }
        limits
    }
}

impl Grants {
    fn read(table: &Table<'_>) -> Option<Self> {
        let names = |key| table.optional::<Vec<String>>(key).unwrap_or_default().into_iter();
        // A variable that is not set here is not set for the guest either.
        let variables =
            names("env").filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect();
        let folders: Vec<_> =
            names("folders").map(|name| (name.clone(), table.folder().join(name))).collect();
        let is_missing = |path: &&Path| !path.is_dir();
        let missing: Vec<_> = folders.iter().map(|(_, path)| path.as_path()).filter(is_missing).collect();
        for path in &missing {
            table.problem("folders", format_args!("{} is not a folder", path.display()));
        }
        missing.is_empty().then_some(Self { folders, variables })
    }
}

/// A size as a manifest would give it.
pub fn shown_size(bytes: usize) -> String {
    let unit = [("GiB", 1 << 30), ("MiB", 1 << 20), ("MB", 1_000_000), ("KiB", 1 << 10)]
        .into_iter()
        .find(|(_, scale)| bytes.is_multiple_of(*scale));
    unit.map_or_else(|| format!("{bytes} bytes"), |(name, scale)| format!("{}{name}", bytes / scale))
}
