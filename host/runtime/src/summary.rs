//! The summary that a job prints when it ends.

use serde_json::json;
use tracing::info;
use wasmill_core::json::missing_field;
use wasmill_core::message::{counted, excerpt, grouped};
use wasmill_core::operator::CUT_WINDOWS;
use wasmill_core::plan::{LATE, Role, Stream};
use wasmill_core::time::Millis;
use wasmill_core::warn;
use wasmill_core::watermark::TimeSpec;

use crate::{Job, Outcome};

/// Logs a line for each node, the warnings that their figures call for, and how the job ended.
pub fn log_summary(job: &Job, outcome: Outcome) {
    let name = excerpt(job.pipeline.settings.name.as_bytes());
    let nodes = &job.pipeline.plan.nodes;
    if outcome == Outcome::AlreadyFinished {
        return info!(
            "{name} has already finished, so nothing was written; `--fresh --overwrite` runs it again from the start"
        );
    }
    let width = nodes.iter().map(|node| node.name.chars().count()).max().unwrap_or(0);
    for &id in &job.pipeline.plan.order {
        let metrics = &job.metrics[id];
        let fields = json!({
            "node": nodes[id].name,
            "records_in": metrics.records_in.get(),
            "records_out": metrics.records_out.get(),
            "late": metrics.late.get(),
            "bad": metrics.bad.get(),
        });
        info!(json = %fields, "  {:width$}  {}", nodes[id].name, figures(job, id));
    }
    for &id in &job.pipeline.plan.order {
        lateness(job, id).into_iter().for_each(|warning| warn!("{warning}"));
        if let Some(&cut) = job.metrics[id].counters().get(CUT_WINDOWS) {
            warn!(
                "{} left out {}, since its windows reach beyond the records {}; widen `time.start` and `time.end`, or set \
                 `time.partial_windows = true` to get them as they are",
                nodes[id],
                counted(cut, "result"),
                job.pipeline.whole_windows(id)
            );
        }
        for (path, record) in job.metrics[id].fields_never_seen() {
            warn!("{} reads a field that no record had: {}", nodes[id], missing_field(&path, &record));
        }
    }
    let can_resume = job.pipeline.settings.checkpoint.storage.is_some();
    let (verb, next) = match outcome {
        Outcome::Finished | Outcome::AlreadyFinished => ("finished", ""),
        _ if !can_resume => ("stopped", "; it has no `checkpoint.dir`, so the next run starts anew"),
        Outcome::Held => {
            ("reached the end of its input", "; its windows and timers are held for the next run")
        }
        Outcome::Stopped => ("stopped", "; run it again to resume"),
    };
    let stats = job.live().checkpoints.read();
    let failed =
        if stats.failed > 0 { format!(" and {} failed", grouped(stats.failed)) } else { String::new() };
    info!(
        "{name} {verb} after {:.2} s ({}{failed}, longest pause {:.1} ms){next}",
        job.elapsed().as_secs_f64(),
        counted(stats.completed, "checkpoint"),
        stats.longest_pause.as_secs_f64() * 1000.0
    );
}

fn figures(job: &Job, id: usize) -> String {
    let metrics = &job.metrics[id];
    let taken = metrics.records_in.get();
    let given = metrics.records_out.get();
    let mut parts = vec![match job.pipeline.plan.nodes[id].role {
        Role::Source => format!("{} read", grouped(given)),
        Role::Operator => format!("{} in, {} out", grouped(taken), grouped(given)),
        Role::Sink => format!("{} written", grouped(taken.saturating_sub(metrics.bad.get()))),
    }];
    for (what, count) in [("late", metrics.late.get()), ("bad", metrics.bad.get())] {
        parts.extend((count > 0).then(|| format!("{} {what}", grouped(count))));
    }
    let named: Vec<_> =
        metrics.named().iter().map(|(name, value)| format!("{}={value}", excerpt(name.as_bytes()))).collect();
    if named.is_empty() { parts.join(", ") } else { format!("{}  ({})", parts.join(", "), named.join(" ")) }
}

/// The warning for late records that were dropped, or that were most of the input.
fn lateness(job: &Job, id: usize) -> Option<String> {
    let plan = &job.pipeline.plan;
    let metrics = &job.metrics[id];
    let node = &plan.nodes[id];
    let late = metrics.late.get();
    let taken = metrics.records_in.get();
    let is_dropped = !plan.is_read(Stream { node: id, port: LATE });
    let is_most = late > taken / 2;
    if late == 0 || !(is_dropped || is_most) {
        return None;
    }
    let count = format!("{} of {}", grouped(late), grouped(taken));
    let what = if is_most {
        format!("most records ({count}) were late")
    } else {
        format!("{count} records were late")
    };
    let aside = format!("; to set them aside, add a sink with `input = \"{}.late\"`", node.name);
    let (dropped, aside) = if is_dropped { (" and were dropped", &*aside) } else { ("", "") };
    let longer = |(stamper, time): (usize, &TimeSpec)| {
        let needed = Millis(time.delay().0.saturating_add(metrics.worst_lateness_ms()).saturating_add(1));
        format!("`max_delay = \"{needed}\"` in the `time` of {}", plan.nodes[stamper])
    };
    let settings: Vec<_> = job.pipeline.timed_inputs(id).into_iter().map(longer).collect();
    Some(format!("{node}: {what}{dropped}. {} would have kept them all{aside}", settings.join(" and ")))
}
