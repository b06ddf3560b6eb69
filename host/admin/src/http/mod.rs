//! Serves a job's metrics, health, JSON API and page. It only reads: no request can change the job.

mod farewell;
mod guard;
mod prometheus;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tracing::info;
use wasmill_http::{Limits, Listen};
use wasmill_runtime::{Job, Live, Outcome};

use self::farewell::Farewell;
use crate::monitor::Monitor;

/// The threads on which requests wait for tasks.
const WAITING_THREADS: usize = 16;
/// Each connection takes a file descriptor that the job may need.
const LIMITS: Limits =
    Limits { connections: 64, idle: Duration::from_secs(30), blocking_threads: WAITING_THREADS };

/// Serves until it is dropped, which frees its port.
pub struct Server {
    _server: wasmill_http::Server,
    monitor: Arc<Monitor>,
    farewell: Arc<Farewell>,
}

impl Server {
    /// Tells the open pages how the job has ended, and stops serving.
    pub fn finish(self, outcome: &Result<Outcome>) {
        self.farewell.give(self.monitor.last_status(outcome));
    }
}

/// Serves a job on a thread of its own, if its manifest gives an address.
pub fn serve(job: &Job) -> Result<Option<Server>> {
    job.pipeline.settings.http.clone().map(|listen| start(listen, job.live())).transpose()
}

fn start(mut listen: Listen, live: Arc<Live>) -> Result<Server> {
    let socket = listen.bind()?;
    let monitor = Arc::new(Monitor::new(live)?);
    info!("the page and metrics are at http://{}/", listen.address);
    let farewell = Arc::<Farewell>::default();
    let router = routes::router(monitor.clone(), farewell.clone(), listen);
    let server = wasmill_http::Server::start(socket, router, LIMITS)?;
    let ticking = monitor.clone();
    server.spawn(async move {
        loop {
            ticking.tick();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    Ok(Server { _server: server, monitor, farewell })
}
