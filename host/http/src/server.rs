//! Accepts connections on a thread of its own. Their number is bounded, so no client can hold the job up.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::Listen;
use crate::peer::Peer;

/// How many connections may wait to be accepted. The kernel makes any others try again after a second.
const BACKLOG: u32 = 4096;
/// The most bytes in a request's line and headers.
const LONGEST_HEAD: usize = 128 << 10;
/// How long a client that was refused in the middle of its request may go on sending it.
const LINGER: Duration = Duration::from_secs(2);

/// What a server spends on its clients.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Past this many, one is closed: the oldest that was never let in, or else the one that has been quiet longest.
    pub connections: usize,
    /// How long a connection may be without the whole head of a request.
    pub idle: Duration,
    /// The threads for `spawn_blocking`.
    pub blocking_threads: usize,
}

/// A bound address. Clients that connect to it wait until it is served.
pub struct Socket(std::net::TcpListener);

impl Listen {
    /// Takes the address, and fills in the port if that was 0.
    pub fn bind(&mut self) -> Result<Socket> {
        let fix = format!("change `{}.listen`, in which port 0 takes any free one", self.table);
        let socket = std::net::TcpListener::bind(self.address)
            .with_context(|| format!("cannot listen on {}; {fix}", self.address))?;
        socket.set_nonblocking(true)?;
        self.address = socket.local_addr()?;
        Ok(Socket(socket))
    }
}

/// Serves until it is dropped, which frees its port.
pub struct Server {
    runtime: Handle,
    thread: Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>,
}

impl Server {
    /// Hands the requests that come to `socket` to `router`.
    pub fn start(socket: Socket, router: Router, limits: Limits) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(limits.blocking_threads)
            .build()?;
        // Listening again raises the backlog from the standard library's 128.
        let socket = TcpSocket::from_std_stream(OwnedFd::from(socket.0).into());
        let listener = runtime.block_on(async { socket.listen(BACKLOG) })?;
        runtime.spawn(accept(listener, router, limits));
        let handle = runtime.handle().clone();
        let (end, ended) = oneshot::channel();
        let work = move || {
            drop(runtime.block_on(ended));
            // The answers that are ready go out, and nobody waits for the others.
            runtime.block_on(tokio::task::yield_now());
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new().name("http".to_owned()).spawn(work)?;
        Ok(Self { runtime: handle, thread: Some((end, thread)) })
    }

    /// Runs `task` beside the requests.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(task);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.thread.take() {
            drop(end);
            drop(thread.join());
        }
    }
}

async fn accept(listener: TcpListener, router: Router, limits: Limits) {
    let mut connections = Vec::<(Arc<Peer>, JoinHandle<()>)>::new();
    loop {
        let accepted = listener.accept().await;
        let Ok((server, (stream, client))) = accepted.and_then(|it| Ok((it.0.local_addr()?, it))) else {
            // The process may be out of file descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|(_, connection)| !connection.is_finished());
        if connections.len() >= limits.connections
            && let Some(least) = (0..connections.len()).min_by_key(|&at| connections[at].0.admitted_at())
        {
            connections.remove(least).1.abort();
        }
        let peer = Arc::new(Peer::new(client, server));
        connections.push((peer.clone(), tokio::spawn(converse(stream, peer, router.clone(), limits.idle))));
    }
}

async fn converse(mut stream: TcpStream, peer: Arc<Peer>, router: Router, idle: Duration) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        router.call(request)
    });
    let connection = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(idle)
        .max_buf_size(LONGEST_HEAD)
        .serve_connection(TokioIo::new(&mut stream), service);
    if connection.await.is_ok() {
        // Closing a socket with unread input resets it, and the client would never see its answer.
        drop(tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await);
    }
}
