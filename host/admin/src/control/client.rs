//! Sends an order to a running job.

use std::io::{BufReader, Read, Write};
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
    let mut stream = place(manifest, process, order)?;
    // After a stop the stream ends with the job's process, whose folders are free from then on.
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    serde_json::from_slice::<Answer>(&answer)
        .ok()
        .context("the job ended before it could answer")?
        .into_reply()
}

/// Like [`send`], for an order that is answered many times. It returns when the job has no more to say.
pub fn follow(
    manifest: &Path,
    process: Option<u32>,
    order: &Order,
    mut take: impl FnMut(Reply) -> Result<()>,
) -> Result<()> {
    let answers = serde_json::Deserializer::from_reader(BufReader::new(place(manifest, process, order)?));
    // A job that ends may cut its last answer short.
    answers.into_iter().map_while(Result::ok).try_for_each(|answer: Answer| take(answer.into_reply()?))
}

impl Answer {
    fn into_reply(self) -> Result<Reply> {
        let outcome = self.error.map_or(Ok(self.reply), |error| Err(anyhow!(error)));
        if self.is_usage { outcome.usage() } else { outcome }
    }
}

fn place(manifest: &Path, process: Option<u32>, order: &Order) -> Result<UnixStream> {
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
    Ok(stream.try_clone()?)
}
