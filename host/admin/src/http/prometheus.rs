//! A job's status in Prometheus's text format.

use std::fmt::Write;

use itertools::Itertools;
use wasmill_core::plan::Role;
use wasmill_runtime::Phase;

use crate::monitor::{CheckpointStatus, NodeStatus, Status};

/// A metric's name after `wasmill_`, its help, and its value where it has one. Those whose names end in
/// `_total` are counters.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const OF_JOB: &[Metric<Status>] = &[
    ("ready", "Whether the job's tasks are at work.", |job| Some(f64::from(job.phase == Phase::Running))),
    ("uptime_seconds", "Time since the job was loaded.", |job| Some(job.uptime_seconds)),
    ("restarts_total", "Restarts from a checkpoint.", |job| Some(job.restarts as f64)),
    ("input_read_ratio", "The share of a bounded input that was read.", |job| Some(job.completion?.share)),
    ("checkpoints_completed_total", "Checkpoints that completed.", |job| {
        Some(job.checkpoints_completed as f64)
    }),
    ("checkpoints_failed_total", "Checkpoints that failed or timed out.", |job| {
        Some(job.checkpoints_failed as f64)
    }),
];

const OF_LAST_CHECKPOINT: &[Metric<CheckpointStatus>] = &[
    ("checkpoint_timestamp_seconds", "When the last complete checkpoint began.", |it| {
        Some(it.started as f64 / 1e3)
    }),
    ("checkpoint_duration_seconds", "The last checkpoint, from barrier to commit.", |it| {
        Some(it.duration_ms / 1e3)
    }),
    ("checkpoint_pause_seconds", "The longest that a task stood still for it.", |it| Some(it.pause_ms / 1e3)),
    ("checkpoint_size_bytes", "The size of the last checkpoint.", |it| Some(it.bytes as f64)),
    ("checkpoint_written_bytes", "The part of the last checkpoint that was new.", |it| {
        Some(it.new_bytes as f64)
    }),
];

const OF_NODE: &[Metric<NodeStatus>] = &[
    ("records_in_total", "Records that a node was given.", |it| {
        (it.role != Role::Source).then_some(it.records_in as f64)
    }),
    ("records_out_total", "Records that a node emitted.", |it| {
        (it.role != Role::Sink).then_some(it.records_out as f64)
    }),
    ("bytes_in_total", "Bytes of records and keys given.", |it| {
        (it.role != Role::Source).then_some(it.bytes_in as f64)
    }),
    ("bytes_out_total", "Bytes of records emitted.", |it| {
        (it.role != Role::Sink).then_some(it.bytes_out as f64)
    }),
    ("late_records_total", "Records that came too late.", |it| Some(it.late as f64)),
    ("bad_records_total", "Records that could not be processed.", |it| Some(it.bad as f64)),
    ("watermark_seconds", "The watermark of the slowest instance.", |it| Some(it.watermark? as f64 / 1e3)),
    ("watermark_lag_seconds", "The wall clock less the watermark.", |it| {
        Some(it.watermark_lag_ms? as f64 / 1e3)
    }),
    ("instances", "Parallel instances.", |it| Some(it.instances as f64)),
    ("busy_seconds_total", "Time at work, over all instances.", |it| Some(it.busy_seconds)),
    ("blocked_seconds_total", "Time spent waiting for room downstream.", |it| Some(it.blocked_seconds)),
    ("state_size_bytes", "The size of keyed state in the last checkpoint.", |it| {
        Some(it.state_bytes? as f64)
    }),
    ("kafka_lag_records", "Records in Kafka that a source has yet to read.", |it| {
        it.gauges.get("lag").copied().filter(|_| it.kind == "kafka")
    }),
    ("guest_seconds_total", "Time spent in a guest's calls.", |it| Some(it.guest.as_ref()?.seconds)),
    ("guest_memory_bytes", "The memory of a guest's instances.", |it| {
        Some(it.guest.as_ref()?.memory_bytes as f64)
    }),
];

/// A series: its labels and its value.
type Series<'a> = (Vec<(&'static str, &'a str)>, f64);

pub fn render(status: &Status) -> String {
    let mut text = String::new();
    let nodes = &status.nodes;
    let info = vec![("pipeline", &*status.name), ("version", env!("CARGO_PKG_VERSION"))];
    family(&mut text, "info", "The pipeline and the release that runs it.", [(info, 1.0)]);
    for (name, help, value) in OF_JOB {
        family(&mut text, name, help, value(status).map(|value| (Vec::new(), value)));
    }
    for (name, help, value) in OF_LAST_CHECKPOINT {
        let value = status.last_checkpoint.as_ref().and_then(value);
        family(&mut text, name, help, value.map(|value| (Vec::new(), value)));
    }
    for (name, help, value) in OF_NODE {
        let series = nodes.iter().filter_map(|it| Some((vec![("node", &*it.name)], value(it)?)));
        family(&mut text, name, help, series);
    }
    let components = nodes.iter().filter_map(|node| {
        let guest = node.guest.as_ref()?;
        Some((vec![("node", &*node.name), ("file", &guest.file), ("hash", &guest.hash)], 1.0))
    });
    family(&mut text, "component_info", "The component that a node runs.", components);
    let counters =
        nodes.iter().flat_map(|node| node.counters.iter().map(|(name, &n)| named(node, name, n as f64)));
    family(&mut text, "counter_total", "A counter that a guest or a node declares.", counters);
    let gauges =
        nodes.iter().flat_map(|node| node.gauges.iter().map(|(name, &value)| named(node, name, value)));
    family(&mut text, "gauge", "A gauge that a guest or a node declares.", gauges);
    text
}

fn named<'a>(node: &'a NodeStatus, name: &'a str, value: f64) -> Series<'a> {
    (vec![("node", &node.name), ("name", name)], value)
}

fn family<'a>(text: &mut String, name: &str, help: &str, series: impl IntoIterator<Item = Series<'a>>) {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let _ = writeln!(text, "# HELP wasmill_{name} {help}\n# TYPE wasmill_{name} {kind}");
    for (labels, value) in series {
        let labels = labels.iter().map(|(label, value)| format!("{label}=\"{}\"", escaped(value))).join(",");
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        let _ = match value {
            f64::INFINITY => writeln!(text, "wasmill_{name}{labels} +Inf"),
            f64::NEG_INFINITY => writeln!(text, "wasmill_{name}{labels} -Inf"),
            _ => writeln!(text, "wasmill_{name}{labels} {value}"),
        };
    }
}

/// The format has three escapes. Other control characters are spelt out, so that none reaches a terminal.
fn escaped(value: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '"' | '\n' => c.escape_default().to_string(),
        _ if c.is_control() => format!("\\{}", c.escape_default()),
        _ => c.to_string(),
    };
    value.chars().map(escape).collect()
}
