//! Runs the side job of a rebuild, while the job that waits for it takes requests and shows its progress.

use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use wasmill_core::source::Extent;

use crate::event::Event;
use crate::task::TaskRequest;
use crate::threads::{STACK_BYTES, guarded};
use crate::{Inbox, Job, Live, Pipeline, Request, StartOptions};

/// How often the progress is noted, and the end looked for.
const POLL: Duration = Duration::from_millis(50);

/// How far a rebuild is.
#[derive(Clone, Copy, Debug, Default)]
pub struct RebuildProgress {
    /// How many records this process has read for it.
    pub records: u64,
    /// From 0 to 1, if its sources can tell.
    pub share: Option<f64>,
}

/// Returns whether the side job has come to its end. If not, `job` was told to stop.
pub(super) fn run(job: &mut Job, side: Pipeline) -> Result<bool> {
    let sources = Vec::from_iter(side.sources().map(|(id, _)| id));
    let mut side = Job::aside(side, Inbox::with_last_resort(|_| {}));
    let (handle, metrics) = (side.inbox.handle(), side.metrics.clone());
    let outcome = std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().name("rebuild".to_owned()).stack_size(STACK_BYTES);
        let work = || guarded(|| side.run(&StartOptions::default()));
        let thread = builder.spawn_scoped(scope, work).context("cannot start a thread")?;
        let mut share = None;
        while !thread.is_finished() {
            let records = sources.iter().map(|&id| metrics[id].records_out.get()).sum();
            share = share_read(handle.live(), &sources).or(share);
            job.live().set_rebuilding(Some(RebuildProgress { records, share }));
            if let Ok(Event::Request(request)) = job.inbox.next(Some(POLL)) {
                if matches!(request, Request::Stop { .. }) {
                    handle.request(Request::Stop { drain: false, savepoint: None });
                }
                job.requests.add(request);
            }
        }
        thread.join().map_err(|_| anyhow!("a bug in wasmill stopped the rebuild"))?
    });
    job.live().set_rebuilding(None);
    // A stop that meets the end of the input may leave a node short of its cut, whatever the outcome says.
    outcome.map(|_| job.requests.stop.is_none())
}

/// The least share that any of the `sources` has read, unless one does not know or is too busy to say.
fn share_read(live: &Live, sources: &[usize]) -> Option<f64> {
    let share = |&source: &usize| {
        let (reply, answers) = mpsc::channel();
        let tasks = live.task_handles_of(source);
        tasks.iter().for_each(|task| task.send(TaskRequest::Progress(reply.clone())));
        let mut sum = Extent::default();
        for _ in &tasks {
            for split in answers.recv_timeout(POLL).ok()?.splits {
                let Extent { done, total, .. } = split.extent?;
                sum = Extent { done: sum.done + done, total: sum.total + total, ..sum };
            }
        }
        (sum.total > 0).then(|| sum.done as f64 / sum.total as f64)
    };
    sources.iter().try_fold(1.0, |least, source| Some(share(source)?.min(least)))
}
