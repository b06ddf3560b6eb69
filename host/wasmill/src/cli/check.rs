//! `wasmill check`.

use anyhow::{Context, Result};
use itertools::Itertools;
use tracing::info;
use wasmill_core::error::ErrorClass;
use wasmill_core::message::excerpt;
use wasmill_core::plan::{Edge, Plan, Role, Routing};
use wasmill_core::warn;
use wasmill_runtime::{Pipeline, Preview, StartOptions, Watermarking};

use super::manifest::ManifestArgs;
use super::output::{aligned, print_lines};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    manifest: ManifestArgs,
    /// Compare with this savepoint, or with one checkpoint's metadata file
    #[arg(long, value_name = "SAVEPOINT")]
    from: Option<String>,
    /// Compare as a run that gives up the stored state of this node, or one state of it
    #[arg(long, value_name = "NODE[.STATE]")]
    drop_state: Vec<String>,
    /// Do not read the stored state, as a run that starts over would not
    #[arg(long, conflicts_with_all = ["from", "drop_state"])]
    fresh: bool,
}

pub fn run(Args { manifest, from, drop_state, fresh }: Args) -> Result<()> {
    let Some(pipeline) = manifest.explain_and_load()? else { return Ok(()) };
    let plan = &pipeline.plan;
    print_lines(&graph(&pipeline))?;
    for (id, source) in pipeline.sources() {
        let node = &plan.nodes[id];
        let columns = source.factory.columns().with_context(|| node.to_string())?;
        if !columns.is_empty() {
            let lines = columns.iter().map(|column| format!("  {}", excerpt(column.as_bytes())));
            print_lines(&[format!("\ncolumns of {node}")].into_iter().chain(lines).collect::<Vec<_>>())?;
        }
    }
    for (id, node) in plan.nodes.iter().enumerate() {
        if node.role != Role::Sink && !plan.edges.iter().any(|edge| edge.from.node == id) {
            warn!("nothing reads {node}");
        }
    }
    let growing =
        plan.nodes.iter().filter(|node| node.shape.is_unbounded).map(|node| format!("  {}", node.name));
    if let names @ [_, ..] = &growing.collect_vec()[..] {
        print_lines(
            &[&["\nstate grows without bound, as there is no time to live, in".to_owned()], names].concat(),
        )?;
    }
    if !fresh {
        compare(&pipeline, &StartOptions { from, drop_state, ..StartOptions::default() })?;
    }
    info!("{} is valid", manifest.path().display());
    Ok(())
}

/// Prints what a run would make of each node's state, and fails if that would.
fn compare(pipeline: &Pipeline, options: &StartOptions) -> Result<()> {
    if pipeline.settings.cluster.is_some() && options.from.is_none() {
        info!("a cluster's state was not compared; take a savepoint, and pass that with `--from`");
        return Ok(());
    }
    let Preview { place, taken_at, is_finished, nodes, outcome } = match Preview::new(pipeline, options) {
        Ok(Some(preview)) => preview,
        Ok(None) => return Ok(()),
        Err(error) if ErrorClass::of(&error) == ErrorClass::Retryable && options.from.is_none() => {
            warn!("the stored state was not compared: {error:#}");
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    let heading = format!("\nstate in {place}, taken at {}", excerpt(taken_at.as_bytes()));
    let rows = nodes.into_iter().map(|(name, verdict)| [format!("  {}", excerpt(name.as_bytes())), verdict]);
    let finished =
        is_finished.then(|| "  the job has finished, so a run does nothing without `--fresh`".to_owned());
    print_lines(&[heading].into_iter().chain(aligned(&rows.collect_vec(), 0)).chain(finished).collect_vec())?;
    outcome
}

/// A line for each node, after those that feed it.
fn graph(pipeline: &Pipeline) -> Vec<String> {
    let plan = &pipeline.plan;
    let row = |&id: &usize| {
        let node = &plan.nodes[id];
        let inputs: Vec<_> = plan.edges_into(id).map(|edge| input(plan, edge)).collect();
        let time = pipeline.times[id].as_ref().map(|time| match &time.field {
            Some((field, _)) => match (time.max_delay, pipeline.watermarking(id)) {
                (Some(delay), _) => format!("time from {field}, up to {delay} behind"),
                (None, Watermarking::Trailing) => format!("time from {field}"),
                (None, _) => format!("time from {field}, in any order"),
            },
            None => "ingestion time".to_owned(),
        });
        let range = pipeline.times[id].iter().filter(|time| !time.range.is_all());
        let range = range.map(|time| format!("only {}", time.range));
        let details = [node.shape.summary.clone()].into_iter().chain(time).chain(range);
        let details = details.filter(|text| !text.is_empty()).join("; ");
        let reads = if inputs.is_empty() { String::new() } else { format!("<- {}", inputs.join(", ")) };
        [node.role.to_string(), node.name.clone(), node.kind.clone(), reads, details]
            .map(|cell| excerpt(cell.as_bytes()))
    };
    aligned(&plan.order.iter().map(row).collect::<Vec<_>>(), 0)
}

fn input(plan: &Plan, edge: &Edge) -> String {
    let stream = &edge.written.0;
    match &plan.input(edge).routing {
        Routing::Keyed(key) if !key.is_empty() => format!("{stream} by {}", key.join("+")),
        Routing::Broadcast { .. } => format!("{stream} to all"),
        _ => stream.clone(),
    }
}
