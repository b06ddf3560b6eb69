//! Sends an order to a running job.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use wasmill_core::bail_usage;
use wasmill_core::error::Mark;

use super::address::Sockets;
use super::{Answer, Order};
use crate::Reply;

/// Whether a job of this user runs `manifest`.
pub fn is_running(manifest: &Path) -> bool {
    connect(manifest, None).is_ok_and(|jobs| !jobs.is_empty())
}

/// The jobs that run `manifest`, or only the one with this `process` id.
fn connect(manifest: &Path, process: Option<u32>) -> Result<Vec<(u32, UnixStream)>> {
    let sockets = Sockets::of(manifest).usage()?;
    let wanted = sockets.processes()?.into_iter().filter(|&found| process.is_none_or(|it| it == found));
    Ok(wanted.filter_map(|found| Some((found, UnixStream::connect(sockets.path(found)).ok()?))).collect())
}

/// Has the job that runs `manifest` carry out `order`, and waits until it has. `process` chooses
/// among several such jobs.
pub fn send(manifest: &Path, process: Option<u32>, order: &Order) -> Result<Reply> {
    let mut jobs = connect(manifest, process)?;
    let stream = match &mut jobs[..] {
        [] => bail!("no job of this user is running {}", manifest.display()),
        [(_, only)] => only,
        several => {
            let processes = several.iter().map(|(process, _)| process).join(", ");
            bail_usage!("several jobs run {}; choose one of {processes} with `--pid`", manifest.display());
        }
    };
    writeln!(stream, "{}", serde_json::to_string(order)?)?;
    // After a stop the stream ends with the job's process, whose folders are free from then on.
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    let answer: Answer =
        serde_json::from_slice(&answer).ok().context("the job ended before it could answer")?;
    let outcome = answer.error.map_or(Ok(answer.reply), |error| Err(anyhow!(error)));
    if answer.is_usage { outcome.usage() } else { outcome }
}
