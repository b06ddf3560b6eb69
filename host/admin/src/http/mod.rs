//! Serves a job's metrics, health, JSON API and page. It only reads: no request can change the job.

mod guard;
mod prometheus;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tracing::info;
pub use wasmill_http::Server;
use wasmill_http::{Limits, Listen};
use wasmill_runtime::{Job, Live};

use crate::monitor::Monitor;

/// The threads on which requests wait for tasks.
const WAITING_THREADS: usize = 16;
/// Each connection takes a file descriptor that the job may need.
const LIMITS: Limits =
    Limits { connections: 64, idle: Duration::from_secs(30), blocking_threads: WAITING_THREADS };

/// Serves a job on a thread of its own, if its manifest gives an address.
pub fn serve(job: &Job) -> Result<Option<Server>> {
    job.pipeline.settings.http.clone().map(|listen| start(listen, job.live())).transpose()
}

fn start(mut listen: Listen, live: Arc<Live>) -> Result<Server> {
    let socket = listen.bind()?;
    let monitor = Arc::new(Monitor::new(live)?);
    info!("the page and metrics are at http://{}/", listen.address);
    let server = Server::start(socket, routes::router(monitor.clone(), listen), LIMITS)?;
    server.spawn(async move {
        loop {
            monitor.tick();
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    Ok(server)
}
