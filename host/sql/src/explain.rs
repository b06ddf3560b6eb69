//! What `EXPLAIN` prints: each node, with the settings that a manifest would give it.

use itertools::Itertools;
use wasmill_core::message::excerpt;
use wasmill_core::plan::Role;

use crate::graph::{Graph, Keys, Setting};

/// Of a source or sink only these are shown, since others may be secret.
const SHOWN: [&str; 2] = ["input", "time"];

/// These say how a component is loaded, and may hold secrets too.
const SECRET: [&str; 4] = ["functions", "config", "s3", "hdfs"];

pub fn explain(graph: &Graph) -> String {
    let mut lines = Vec::new();
    for (name, node) in &graph.nodes {
        lines.push(format!("{} {name}: {}", node.role, node.kind()));
        for (key, value) in &node.keys {
            match value {
                _ if key == "type"
                    || (node.role != Role::Operator || node.kind() == "lookup")
                        && !SHOWN.contains(&&**key) => {}
                Setting::Fixed(_) | Setting::Meanings(_) => {}
                _ if SECRET.contains(&&**key) => {}
                Setting::Table(fields) if key == "select" || key == "aggregate" => {
                    lines.extend(
                        fields.iter().map(|(name, value)| format!("  {key}.{name} = {}", shown(value))),
                    );
                }
                _ => lines.push(format!("  {key} = {}", shown(value))),
            }
        }
    }
    lines.iter().map(|line| excerpt(line.as_bytes()) + "\n").collect()
}

fn shown(setting: &Setting) -> String {
    let pairs = |keys: &Keys| keys.iter().map(|(key, value)| format!("{key} = {}", shown(value))).join(", ");
    match setting {
        Setting::Text(text) | Setting::Written(text, _) | Setting::Fixed(text) => text.clone(),
        Setting::Meanings(meanings) => meanings.keys().join(", "),
        Setting::Int(number) => number.to_string(),
        Setting::Float(number) => number.to_string(),
        Setting::Bool(flag) => flag.to_string(),
        Setting::List(only) if only.len() == 1 => shown(&only[0]),
        Setting::List(values) => format!("[{}]", values.iter().map(shown).join(", ")),
        Setting::Table(keys) => format!("{{ {} }}", pairs(keys)),
        Setting::Expr(expr) => expr.to_string(),
    }
}
