//! The job's end of the control socket, which turns signals and clients' orders into requests.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::info;
use wasmill_core::error::ErrorClass;
use wasmill_core::storage::Storage;
use wasmill_core::warn;
use wasmill_runtime::{Handle, Request, Savepoint};

use super::address::Sockets;
use super::{Answer, Order};
use crate::Reply;
use crate::inspect::read_live_key;
use crate::trace;
use crate::upgrade::upgrade;

const LONGEST_ORDER: u64 = 64 << 10;

type Client = std::os::unix::net::UnixStream;

/// The clients that wait for the job's end, each with how its savepoint went.
type Stopping = Arc<Mutex<Vec<(Client, Arc<Mutex<Result<()>>>)>>>;

/// Listens on a thread of its own for as long as the process lives.
pub struct Server {
    socket: Option<PathBuf>,
    stopping: Stopping,
}

impl Server {
    /// From now on SIGINT and SIGTERM stop the job cleanly, and orders for `manifest` reach it.
    pub fn start(manifest: &Path, job: Handle) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let entered = runtime.enter();
        let interrupt = signal(SignalKind::interrupt())?;
        runtime.spawn(watch_signals(interrupt, signal(SignalKind::terminate())?, job.clone()));
        let mut server = Self { socket: None, stopping: Stopping::default() };
        match listen(manifest) {
            Ok((listener, socket)) => {
                server.socket = Some(socket);
                runtime.spawn(accept(listener, job, server.stopping.clone()));
            }
            // A manifest that is not there is about to be reported as that.
            Err(_) if !manifest.exists() => {}
            Err(error) => warn!("`wasmill stop` and `wasmill savepoint` cannot reach this job: {error:#}"),
        }
        drop(entered);
        std::thread::Builder::new()
            .name("control".to_owned())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        Ok(server)
    }

    /// Tells the clients that asked for a stop how the job ended.
    pub fn finish<T>(&self, outcome: &Result<T>) {
        for (client, savepoint) in self.stopping.lock().iter_mut() {
            answer(client, outcome.as_ref().err().or(savepoint.lock().as_ref().err()));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // What is left behind is removed by the next job.
        self.socket.iter().for_each(|socket| drop(std::fs::remove_file(socket)));
    }
}

fn listen(manifest: &Path) -> Result<(UnixListener, PathBuf)> {
    let sockets = Sockets::of(manifest)?;
    let socket = sockets.path(std::process::id());
    if sockets.processes()?.contains(&std::process::id()) {
        std::fs::remove_file(&socket)?;
    }
    let listener =
        UnixListener::bind(&socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    std::fs::set_permissions(&socket, std::fs::Permissions::from_mode(0o600))?;
    Ok((listener, socket))
}

async fn watch_signals(mut interrupt: Signal, mut terminate: Signal, job: Handle) {
    let mut was_interrupted = false;
    loop {
        // A supervisor may repeat its SIGTERM; only a person at the keyboard means "now".
        let is_interrupt = tokio::select! { _ = interrupt.recv() => true, _ = terminate.recv() => false };
        if is_interrupt && std::mem::replace(&mut was_interrupted, true) {
            tracing::error!("interrupted again; the next run resumes from the last complete checkpoint");
            std::process::exit(1);
        }
        let hint = if is_interrupt { "; Ctrl-C again quits at once" } else { "" };
        info!("stopping after a last checkpoint{hint}");
        job.request(Request::Stop { drain: false, savepoint: None });
    }
}

async fn accept(listener: UnixListener, job: Handle, stopping: Stopping) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process may be out of file descriptors for a while.
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            continue;
        };
        let job = job.clone();
        let stopping = stopping.clone();
        tokio::spawn(async move {
            if let Ok((order, client)) = receive(stream).await {
                // Looking at a savepoint's folder may wait for the network.
                tokio::task::spawn_blocking(move || carry_out(order, client, &job, &stopping));
            }
        });
    }
}

async fn receive(mut stream: UnixStream) -> Result<(Order, Client)> {
    let mut line = String::new();
    BufReader::new((&mut stream).take(LONGEST_ORDER)).read_line(&mut line).await?;
    Ok((serde_json::from_str(&line)?, stream.into_std()?))
}

fn carry_out(order: Order, mut client: Client, job: &Handle, stopping: &Stopping) {
    let outcome = match order {
        Order::Savepoint { to } => match Savepoint::target(&to) {
            Ok(target) => {
                let done = Box::new(move |result: Result<()>| answer(&mut client, result.as_ref().err()));
                return job.request(Request::Savepoint(Savepoint { target, done }));
            }
            Err(error) => return answer(&mut client, Some(&error)),
        },
        Order::Stop { drain, savepoint } => match savepoint.as_deref().map(Savepoint::target).transpose() {
            Ok(target) => {
                return job.request(Request::Stop { drain, savepoint: await_end(client, target, stopping) });
            }
            Err(error) => return answer(&mut client, Some(&error)),
        },
        Order::Upgrade { operator, component, mode } => upgrade(job, &operator, &component, mode),
        Order::Trace { operator, key, time } => {
            let _ = client.set_nonblocking(false);
            let mut print = |reply| {
                Ok(writeln!(client, "{}", serde_json::to_string(&Answer { reply, ..Answer::default() })?)?)
            };
            trace::live(job.live(), (&operator, &key), time, &mut print)
        }
        Order::State { name, key } => {
            read_live_key(job.live(), &name, &key).map(|lines| Reply { lines, ..Reply::default() })
        }
    };
    let answer = match outcome {
        Ok(reply) => Answer { reply, ..Answer::default() },
        Err(error) => {
            Answer { is_usage: ErrorClass::of(&error) == ErrorClass::Usage, ..failure(Some(&error)) }
        }
    };
    // A reply may be larger than the socket's buffer, and only this thread waits for its reader.
    let _ = client.set_nonblocking(false);
    send(&mut client, &answer);
}

/// Has `client` answered when the job ends, and returns the savepoint that it also waits for.
fn await_end(client: Client, target: Option<Arc<dyn Storage>>, stopping: &Stopping) -> Option<Savepoint> {
    let too_late = || anyhow!("the job had already taken its last checkpoint, so no savepoint was written");
    let saved = Arc::new(Mutex::new(if target.is_some() { Err(too_late()) } else { Ok(()) }));
    stopping.lock().push((client, saved.clone()));
    let done = Box::new(move |result: Result<()>| {
        *saved.lock() = result.context("the job has stopped, but its savepoint failed")
    });
    Some(Savepoint { target: target?, done })
}

fn failure(error: Option<&anyhow::Error>) -> Answer {
    Answer { error: error.map(|error| format!("{error:#}")), ..Answer::default() }
}

fn answer(client: &mut Client, error: Option<&anyhow::Error>) {
    send(client, &failure(error));
}

fn send(client: &mut Client, answer: &Answer) {
    // A client that has gone needs no answer.
    let _ = writeln!(client, "{}", serde_json::to_string(answer).unwrap_or_default());
}
