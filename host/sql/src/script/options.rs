//! What `SET` sets, under Flink's keys.

use indexmap::IndexMap;
use jiff::tz::TimeZone;
use wasmill_core::message::suggestion;
use wasmill_core::time::Millis;
use wasmill_core::timestamp::{nearest_zone, parse_zone};

use super::Emit;
use crate::graph::{self, Keys, Setting};

/// The settings that hold for a statement.
#[derive(Clone, Debug)]
pub struct Options {
    pub zone: TimeZone,
    /// The zone as a manifest names it.
    pub zone_name: String,
    pub ttl: Option<Millis>,
    pub emit: Emit,
    pub allowed_lateness: Option<Millis>,
    pub idle_timeout: Option<Millis>,
    /// How long a group or a top-N may hold a change back.
    pub max_latency: Option<Millis>,
    pub max_partial_matches: Option<i64>,
    /// Whether a row with a null in a sink's `NOT NULL` column is dropped, and not a bad record.
    pub drops_nulls: bool,
    /// The manifest's keys for the whole job.
    pub job: Keys,
    /// The text of each key that is set.
    given: IndexMap<&'static str, String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            zone: TimeZone::UTC,
            zone_name: "UTC".to_owned(),
            ttl: None,
            emit: Emit::default(),
            allowed_lateness: None,
            idle_timeout: None,
            max_latency: None,
            max_partial_matches: None,
            drops_nulls: false,
            job: Keys::new(),
            given: IndexMap::new(),
        }
    }
}

type Apply = fn(&mut Options, &str) -> Result<(), String>;

const KEYS: &[(&str, Apply)] = &[
    ("table.local-time-zone", Options::set_zone),
    ("table.exec.state.ttl", |it, text| unless_zero(text).map(|ttl| it.ttl = ttl)),
    ("table.exec.source.idle-timeout", |it, text| unless_zero(text).map(|limit| it.idle_timeout = limit)),
    ("table.exec.mini-batch.allow-latency", |it, text| {
        parse_duration(text).map(|most| it.max_latency = Some(most))
    }),
    ("table.exec.emit.allow-lateness", |it, text| unless_zero(text).map(|limit| it.allowed_lateness = limit)),
    ("table.exec.emit.early-fire.enabled", |_, text| parse_flag(text).map(drop)),
    ("table.exec.emit.early-fire.delay", |_, text| parse_duration(text).map(drop)),
    ("table.exec.emit.late-fire.enabled", |_, text| parse_flag(text).map(drop)),
    ("table.exec.emit.late-fire.delay", |_, text| parse_duration(text).map(drop)),
    ("table.exec.pattern.max-partial-matches", |it, text| {
        count(text).map(|most| it.max_partial_matches = Some(most))
    }),
    ("table.exec.sink.not-null-enforcer", |it, text| {
        word(text, &[("error", false), ("drop", true)]).map(|drops| it.drops_nulls = drops)
    }),
    ("table.exec.sink.type-length-enforcer", |_, text| word(text, &[("ignore", ())])),
    ("table.exec.legacy-cast-behaviour", |_, text| word(text, &[("disabled", ())])),
    ("table.sql-dialect", |_, text| word(text, &[("default", ())])),
    ("execution.runtime-mode", |_, text| word(text, &[("streaming", ())])),
    ("pipeline.name", |it, text| it.set_job("name", text)),
    ("parallelism.default", |it, text| it.set_job("parallelism", count(text)?)),
    ("table.exec.resource.default-parallelism", |it, text| it.set_job("parallelism", count(text)?)),
    ("execution.checkpointing.dir", Options::set_checkpoint_dir),
    ("state.checkpoints.dir", Options::set_checkpoint_dir),
    ("execution.checkpointing.interval", |it, text| it.set_job("checkpoint.interval", parse_duration(text)?)),
    ("execution.checkpointing.min-pause", |it, text| {
        it.set_job("checkpoint.min_pause", parse_duration(text)?)
    }),
    ("execution.checkpointing.timeout", |it, text| it.set_job("checkpoint.timeout", parse_duration(text)?)),
    ("execution.checkpointing.max-concurrent-checkpoints", |it, text| {
        it.set_job("checkpoint.max_in_flight", count(text)?)
    }),
    ("execution.checkpointing.num-retained", |it, text| it.set_job("checkpoint.retain", count(text)?)),
    ("state.checkpoints.num-retained", |it, text| it.set_job("checkpoint.retain", count(text)?)),
    ("execution.checkpointing.mode", |it, text| {
        let modes = [("exactly_once", "exactly-once"), ("at_least_once", "at-least-once")];
        it.set_job("checkpoint.guarantee", word(text, &modes)?)
    }),
    ("state.backend.type", Options::set_backend),
    ("state.backend", Options::set_backend),
    ("state.backend.rocksdb.localdir", |it, text| it.set_job("state.dir", text)),
    ("restart-strategy.type", |it, text| {
        let restarts =
            [("fixed-delay", true), ("exponential-delay", true), ("none", false), ("disable", false)];
        if word(text, &restarts)? { Ok(()) } else { it.set_job("restart.attempts", 0) }
    }),
    ("restart-strategy.fixed-delay.attempts", |it, text| it.set_job("restart.attempts", count(text)?)),
    ("restart-strategy.fixed-delay.delay", |it, text| it.set_job("restart.delay", parse_duration(text)?)),
];

/// Keys that tune Flink or its client, and cannot change a result.
const TUNING: &[&str] = &[
    "execution.buffer-timeout",
    "execution.checkpointing.externalized-checkpoint-retention",
    "execution.checkpointing.incremental",
    "execution.checkpointing.unaligned.enabled",
    "pipeline.auto-watermark-interval",
    "pipeline.max-parallelism",
    "pipeline.object-reuse",
    "pipeline.operator-chaining.enabled",
    "sql-client.execution.result-mode",
    "sql-client.verbose",
    "state.backend.incremental",
    "table.dml-sync",
    "table.dynamic-table-options.enabled",
    "table.exec.mini-batch.enabled",
    "table.exec.mini-batch.size",
    "table.exec.rank.topn-cache-size",
    "table.exec.sink.keyed-shuffle",
    "table.exec.sink.upsert-materialize",
    "table.exec.source.cdc-events-duplicate",
    "table.optimizer.agg-phase-strategy",
    "table.optimizer.distinct-agg.split.bucket-num",
    "table.optimizer.distinct-agg.split.enabled",
    "table.optimizer.incremental-agg-enabled",
    "table.optimizer.join-reorder-enabled",
    "table.optimizer.reuse-source-enabled",
    "table.optimizer.reuse-sub-plan-enabled",
];

impl Options {
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        let Some(&(key, apply)) = find(key)? else { return Ok(()) };
        apply(self, value).map_err(|cause| format!("`{key}`: {cause}"))?;
        self.given.shift_remove(key);
        self.given.insert(key, value.to_owned());
        self.emit = Emit { early: self.firing("early"), late: self.firing("late") };
        Ok(())
    }

    /// Gives one key its default again, or all of them.
    pub fn reset(&mut self, key: Option<&str>) -> Result<(), String> {
        key.map(find).transpose()?;
        let given = std::mem::take(self).given;
        let mut kept = given.iter().filter(|(known, _)| key.is_some_and(|key| key != **known));
        kept.try_for_each(|(key, value)| self.set(key, value))
    }

    /// The delay of `early` or `late` results, if they are enabled.
    fn firing(&self, when: &str) -> Option<Millis> {
        let given = |key: &str| self.given.get(&*format!("table.exec.emit.{when}-fire.{key}"));
        let delay = given("delay").and_then(|text| parse_duration(text).ok());
        (parse_flag(given("enabled")?) == Ok(true)).then(|| delay.unwrap_or_default())
    }

    fn set_zone(&mut self, name: &str) -> Result<(), String> {
        let offset = name.strip_prefix("GMT").filter(|offset| offset.contains(':'));
        let name = if name == "default" { "UTC" } else { offset.unwrap_or(name) };
        self.zone = parse_zone(name).ok_or_else(|| {
            format!("'{name}' is no time zone such as 'Europe/Berlin' or 'GMT+05:30'{}", nearest_zone(name))
        })?;
        self.zone_name = name.to_owned();
        Ok(())
    }

    fn set_checkpoint_dir(&mut self, url: &str) -> Result<(), String> {
        self.set_job("checkpoint.dir", local_path(url))
    }

    fn set_backend(&mut self, name: &str) -> Result<(), String> {
        self.set_job("state.backend", word(name, &[("hashmap", "memory"), ("rocksdb", "rocksdb")])?)
    }

    fn set_job(&mut self, path: &str, value: impl Into<Setting>) -> Result<(), String> {
        graph::set(&mut self.job, path, value.into());
        Ok(())
    }
}

/// The entry of a key, which one that only tunes Flink lacks.
fn find(key: &str) -> Result<Option<&'static (&'static str, Apply)>, String> {
    let found = KEYS.iter().find(|(known, _)| *known == key);
    if found.is_none() && !TUNING.contains(&key) {
        let nearest = suggestion(key, KEYS.iter().map(|(known, _)| known).chain(TUNING));
        return Err(format!("the setting `{key}` is not supported{nearest}"));
    }
    Ok(found)
}

/// The path of a `file:` URL. Any other text stays as it is.
pub fn local_path(url: &str) -> &str {
    url.strip_prefix("file://").or(url.strip_prefix("file:")).unwrap_or(url)
}

/// Reads one of Flink's durations: a whole number and a unit, which by default is milliseconds.
pub fn parse_duration(text: &str) -> Result<Millis, String> {
    let (count, unit) =
        text.trim().split_at(text.trim().find(|c: char| !c.is_ascii_digit()).unwrap_or(text.trim().len()));
    let unit = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => "ms",
        "s" | "sec" | "secs" | "second" | "seconds" => "s",
        "m" | "min" | "minute" | "minutes" => "m",
        "h" | "hour" | "hours" => "h",
        "d" | "day" | "days" => "d",
        _ => "",
    };
    let length = format!("{count}{unit}").parse();
    length
        .map_err(|_| format!("'{text}' is not a duration such as '500 ms', '10 s', '5 min', '1 h' or '7 d'"))
}

pub fn parse_flag(text: &str) -> Result<bool, String> {
    word(text, &[("true", true), ("false", false)])
}

/// The meaning of one of these words, in any case.
pub fn word<T: Copy>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
    found.map(|(_, meaning)| *meaning).ok_or_else(|| {
        let words: Vec<_> = words.iter().map(|(word, _)| *word).collect();
        format!("'{text}' is not supported; it may be '{}'", words.join("' or '"))
    })
}

fn unless_zero(text: &str) -> Result<Option<Millis>, String> {
    parse_duration(text).map(|length| Some(length).filter(|length| length.0 > 0))
}

pub fn count(text: &str) -> Result<i64, String> {
    let count = text.trim().parse().ok().filter(|count| *count >= 0);
    count.ok_or_else(|| format!("'{text}' is not a whole number from 0 up"))
}
