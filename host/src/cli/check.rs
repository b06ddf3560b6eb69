//! `wasmill check`.

use std::io::Write;

use anyhow::Result;

use super::manifest::ManifestArgs;
use crate::error::Verdict;
use crate::log;
use crate::plan::{Edge, Plan, Role, Routing};
use crate::runtime::Pipeline;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
}

pub fn run(Args { manifest }: Args) -> Result<()> {
    let pipeline = manifest.load()?;
    let plan = &pipeline.plan;
    std::io::stdout()
        .write_all(graph(&pipeline).as_bytes())
        .map_err(|error| Verdict::OutputClosed.mark(error))?;
    for (id, node) in plan.nodes.iter().enumerate() {
        if node.role != Role::Sink && !plan.edges.iter().any(|edge| edge.from.node == id) {
            log::warn(format_args!("nothing reads {node}"));
        }
    }
    log::info(format_args!("{} is valid", manifest.path().display()));
    Ok(())
}

/// A line for each node, after those that feed it.
fn graph(pipeline: &Pipeline) -> String {
    let plan = &pipeline.plan;
    let row = |&id: &usize| {
        let node = &plan.nodes[id];
        let inputs: Vec<_> = plan.edges_into(id).map(|edge| input(plan, edge)).collect();
        let time = pipeline.times[id].as_ref().map(|time| match &time.field {
            Some((field, _)) => format!("time from {field}, up to {} behind", time.max_delay),
            None => "ingestion time".to_owned(),
        });
        let details: Vec<_> = [Some(node.shape.summary.clone()), time]
            .into_iter()
            .flatten()
            .filter(|text| !text.is_empty())
            .collect();
        let reads = if inputs.is_empty() { String::new() } else { format!("<- {}", inputs.join(", ")) };
        [node.role.to_string(), node.name.clone(), node.kind.clone(), reads, details.join("; ")]
            .map(|cell| log::excerpt(cell.as_bytes()))
    };
    let rows: Vec<_> = plan.order.iter().map(row).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let line = |row: &[String; 5]| {
        let cells: Vec<_> =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

fn input(plan: &Plan, edge: &Edge) -> String {
    let stream = &edge.written.0;
    match &plan.input(edge).routing {
        Routing::Keyed(key) if !key.is_empty() => format!("{stream} by {}", key.join("+")),
        Routing::Broadcast { .. } => format!("{stream} to all"),
        _ => stream.clone(),
    }
}
