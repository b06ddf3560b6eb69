//! Finds the rows that sinks have taken and that no reader can see yet.

use wasmill_core::message::counted;
use wasmill_core::time::Millis;
use wasmill_runtime::Outline;

use super::findings::names;
use super::{Finding, Level, NodeStatus, Status};

/// A checkpoint that takes longer is worth a warning, and a longer wait for the next one a note.
const LONG_MS: i64 = 5000;

/// What keeps rows from being committed.
pub fn uncommitted(status: &Status, outline: &Outline) -> Vec<Finding> {
    let rolling = status.nodes.iter().filter(|node| node.own_backlog.in_open_files > 0).map(open_files);
    checkpoints(status, outline).into_iter().chain(rolling).collect()
}

fn checkpoints(status: &Status, outline: &Outline) -> Option<Finding> {
    let finding = |level, title, detail| Some(Finding::new(level, "checkpoint", None, title, detail));
    let last_ended = status.checkpoints.iter().rfind(|checkpoint| checkpoint.status != "running");
    if let Some(error) = last_ended.and_then(|checkpoint| checkpoint.error.as_ref()) {
        let detail = format!("Sinks commit nothing until one completes. The cause: {error}");
        return finding(Level::Warning, "The last checkpoint failed".to_owned(), detail);
    }
    let running = status.checkpoints.iter().find(|checkpoint| checkpoint.status == "running");
    if let Some(slow) = running.filter(|checkpoint| checkpoint.duration_ms >= LONG_MS as f64) {
        let time = Millis(slow.duration_ms as i64).rounded();
        let detail = "Sinks commit nothing until it completes. It waits for every node, sink and store.";
        return finding(
            Level::Warning,
            format!("A checkpoint has been running for {time}"),
            detail.to_owned(),
        );
    }
    let is_waiting = |node: &&NodeStatus| {
        let own = &node.own_backlog;
        outline.transactional.contains(&node.id) && own.records > own.in_open_files && own.due_since.is_none()
    };
    let sinks = Vec::from_iter(status.nodes.iter().filter(is_waiting));
    let interval = Millis(outline.checkpoint_interval.as_millis() as i64);
    let title = match status.checkpoints_completed {
        _ if sinks.is_empty() => return None,
        0 => "No checkpoint of this run has committed any output yet",
        _ if interval.0 > LONG_MS => "Rows wait for the next checkpoint",
        _ => return None,
    };
    let records = sinks.iter().map(|sink| sink.own_backlog.records).sum();
    let detail = format!(
        "{} in {} will show when a checkpoint commits them, which is every {interval} (`checkpoint.interval`).",
        counted(records, "record"),
        names(&sinks)
    );
    Some(Finding { backlog: Some(records), ..finding(Level::Note, title.to_owned(), detail)? })
}

fn open_files(sink: &NodeStatus) -> Finding {
    let name = &sink.name;
    let records = sink.own_backlog.in_open_files;
    let title = format!("`{name}` has {} in files that are still open", counted(records, "record"));
    let detail = format!(
        "A file is hidden until it reaches the `size` or `age` in `sinks.{name}.roll`, or the job ends."
    );
    Finding { backlog: Some(records), ..Finding::new(Level::Note, "roll", Some(sink), title, detail) }
}
