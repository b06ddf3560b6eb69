//! Serves a job's metrics, health, JSON API and page. It only reads: no request can change the job.
//!
//! It has threads of its own and a bounded number of connections, so no client can hold the job up.

mod guard;
mod peer;
mod prometheus;
mod routes;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing::info;
use wasmill_runtime::{Job, Listen, Live};

use self::peer::Peer;
use crate::monitor::Monitor;

/// Past this, the oldest is closed. Each takes a file descriptor that the job may need.
const MOST_CONNECTIONS: usize = 64;
/// How long a connection may be without a whole request.
const IDLE_PATIENCE: Duration = Duration::from_secs(30);
/// The threads on which requests wait for tasks.
const WAITING_THREADS: usize = 16;

/// Serves until it is dropped, which frees its port.
pub struct Server(Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>);

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.0.take() {
            drop(end);
            drop(thread.join());
        }
    }
}

/// Serves a job on a thread of its own, if its manifest gives an address.
pub fn serve(job: &Job) -> Result<Option<Server>> {
    job.pipeline.settings.http.clone().map(|listen| start(listen, job.live())).transpose()
}

fn start(mut listen: Listen, live: Arc<Live>) -> Result<Server> {
    let fix = "change `http.listen`, in which port 0 takes any free one";
    let socket = std::net::TcpListener::bind(listen.address)
        .with_context(|| format!("cannot listen on {}; {fix}", listen.address))?;
    socket.set_nonblocking(true)?;
    listen.address = socket.local_addr()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(WAITING_THREADS)
        .build()?;
    let listener = runtime.block_on(async { TcpListener::from_std(socket) })?;
    let monitor = Arc::new(Monitor::new(live)?);
    info!("the page and metrics are at http://{}/", listen.address);
    runtime.spawn(accept(listener, routes::router(monitor.clone(), listen)));
    runtime.spawn(async move {
        loop {
            monitor.tick();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    let (end, ended) = oneshot::channel();
    let work = move || {
        drop(runtime.block_on(ended));
        // A request may still be waiting for a task.
        runtime.shutdown_background();
    };
    Ok(Server(Some((end, std::thread::Builder::new().name("http".to_owned()).spawn(work)?))))
}

async fn accept(listener: TcpListener, router: Router) {
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let accepted = listener.accept().await;
        let Ok((server, (stream, client))) = accepted.and_then(|it| Ok((it.0.local_addr()?, it))) else {
            // The process may be out of file descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MOST_CONNECTIONS {
            connections.pop_front().iter().for_each(JoinHandle::abort);
        }
        let router = router.clone().layer(Extension(Arc::new(Peer::new(client, server))));
        let connection = hyper::server::conn::http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_PATIENCE)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
        connections.push_back(tokio::spawn(connection));
    }
}
