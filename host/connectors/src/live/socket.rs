//! Opens and accepts TCP connections.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::info;
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::retry::{Backoff, FIRST_WAIT};
use wasmill_core::warn;

use super::pipe::{Inbox, spawn};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// Clients past this number wait until one leaves.
const MAX_CLIENTS: usize = 256;

/// One end of a socket.
pub enum Endpoint {
    Connect { address: String, follow: bool },
    Listen { address: String },
}

#[derive(Setting)]
pub struct EndpointSettings {
    /// The `HOST:PORT` of a server to read from.
    connect: Option<String>,
    /// With `connect`: connects again whenever the connection ends.
    follow: bool,
    /// The `HOST:PORT` at which to take clients.
    listen: Option<String>,
}

impl EndpointSettings {
    pub fn check(self, table: &Table<'_>) -> Option<Endpoint> {
        let Self { connect, follow, listen } = self;
        let listens = table.has("listen");
        if table.has("connect") == listens {
            table.problem(
                "connect",
                "a socket needs either `connect` or `listen`, such as \"127.0.0.1:9000\"",
            );
            return None;
        }
        let key = if listens { "listen" } else { "connect" };
        let address = listen.or(connect)?;
        if !address
            .rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
        {
            table.problem(key, "expected a host and a port, such as \"127.0.0.1:9000\"");
            return None;
        }
        Some(if listens { Endpoint::Listen { address } } else { Endpoint::Connect { address, follow } })
    }
}

impl Endpoint {
    pub fn address(&self) -> &str {
        let (Self::Connect { address, .. } | Self::Listen { address }) = self;
        address
    }

    /// Whether the source ends with its first connection.
    pub fn has_one_connection(&self) -> bool {
        matches!(self, Self::Connect { follow: false, .. })
    }

    /// Starts to hand connections to `inbox`.
    pub fn start(&self, inbox: &Arc<Inbox>) -> Result<()> {
        let inbox = inbox.clone();
        let address = self.address().to_owned();
        match self {
            Self::Connect { follow: false, .. } => {
                let hint = || {
                    format!("cannot connect to {address} (with `follow = true` the job would keep trying)")
                };
                inbox.pump_in_thread(connect(&address).with_context(hint)?)
            }
            Self::Connect { follow: true, .. } => spawn(move || keep_connected(&address, &inbox)),
            Self::Listen { .. } => {
                let listener =
                    TcpListener::bind(&address).with_context(|| format!("cannot listen on {address}"))?;
                info!("listening for records on {}", listener.local_addr()?);
                spawn(move || accept(&listener, &inbox))
            }
        }
    }
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for candidate in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
    }
    outcome
}

fn keep_connected(address: &str, inbox: &Inbox) {
    let mut backoff = Backoff::new(FIRST_WAIT, LONGEST_RETRY);
    loop {
        match connect(address) {
            Ok(stream) => {
                inbox.pump(stream, inbox.connect());
                backoff.reset();
                std::thread::sleep(FIRST_WAIT);
            }
            Err(error) => {
                if backoff.failures() == 0 {
                    warn!("cannot connect to {address}, and will keep trying: {error}");
                }
                std::thread::sleep(backoff.next_wait());
            }
        }
    }
}

fn accept(listener: &TcpListener, inbox: &Arc<Inbox>) {
    loop {
        while inbox.connections() >= MAX_CLIENTS {
            std::thread::sleep(FIRST_WAIT);
        }
        let client = listener.accept().map(|(stream, _)| stream);
        if let Err(error) = client.map_err(Into::into).and_then(|client| inbox.pump_in_thread(client)) {
            warn!("cannot accept a connection: {error:#}");
            std::thread::sleep(LONGEST_RETRY);
        }
    }
}
