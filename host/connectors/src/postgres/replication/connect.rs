//! Opens a replication connection, and logs in.
//!
//! `tokio-postgres` cannot ask for one. So the startup message is ours, and the client then only answers the server's
//! challenges. Passwords, SCRAM and channel binding are therefore those of any other connection.

use std::cell::Cell;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::anyhow;
use bytes::BytesMut;
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpStream, UnixStream};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, SslNegotiation};
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres_rustls::MakeRustlsConnect;
use wasmill_core::retry::Failure;

use crate::postgres::server::classify;

/// A socket, with TLS or without.
pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// The failure of a socket.
pub fn broken(error: io::Error) -> Failure {
    Failure::Away(error.into())
}

/// Connects to the first host as the user of `config`, with these server `settings`.
pub async fn connect(
    mut config: Config,
    tls: MakeRustlsConnect,
    settings: &[(&str, &str)],
) -> Result<Box<dyn Transport>, Failure> {
    let (mut transport, binding) = open(&config, tls).await.map_err(broken)?;
    let given = [
        ("user", config.get_user()),
        ("database", config.get_dbname()),
        ("options", config.get_options()),
        ("application_name", config.get_application_name()),
        ("replication", Some("database")),
    ];
    let given = given.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let mut startup = BytesMut::new();
    frontend::startup_message(given.chain(settings.iter().copied()), &mut startup).map_err(broken)?;
    transport.write_all(&startup).await.map_err(broken)?;
    // In this mode the client hands the stream to `Opened` at once.
    config.ssl_mode(SslMode::Require).ssl_negotiation(SslNegotiation::Direct);
    let login = Login { transport: &mut *transport, binding: Cell::new(Some(binding)), has_started: false };
    drop(config.connect_raw(login, Opened).await.map_err(|error| classify(error, None))?);
    Ok(transport)
}

async fn open(
    config: &Config,
    mut tls: MakeRustlsConnect,
) -> io::Result<(Box<dyn Transport>, ChannelBinding)> {
    let port = config.get_ports().first().copied().unwrap_or(5432);
    let host = match &config.get_hosts()[0] {
        Host::Tcp(host) => host,
        Host::Unix(folder) => {
            let socket = UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?;
            return Ok((Box::new(socket), ChannelBinding::none()));
        }
    };
    let mut socket = match config.get_hostaddrs().first() {
        Some(&address) => TcpStream::connect((address, port)).await?,
        None => TcpStream::connect((&**host, port)).await?,
    };
    socket.set_nodelay(true)?;
    if config.get_ssl_mode() != SslMode::Disable {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await?;
        if socket.read_u8().await? == b'S' {
            let Ok(tls) = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut tls, host);
            let stream = tls.connect(socket).await?;
            let binding = stream.channel_binding();
            return Ok((Box::new(stream), binding));
        } else if config.get_ssl_mode() == SslMode::Require {
            return Err(io::Error::other(anyhow!("the server does not support TLS")));
        }
    }
    Ok((Box::new(socket), ChannelBinding::none()))
}

/// The transport as the client has it while it logs in. The client's own startup message is dropped.
struct Login<'a> {
    transport: &'a mut dyn Transport,
    binding: Cell<Option<ChannelBinding>>,
    has_started: bool,
}

impl AsyncRead for Login<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.transport).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Login<'_> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if !std::mem::replace(&mut self.has_started, true) {
            return Poll::Ready(Ok(bytes.len()));
        }
        Pin::new(&mut *self.transport).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.transport).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Login<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        self.binding.take().unwrap_or_else(ChannelBinding::none)
    }
}

/// Stands for a handshake that has already been made, or declined.
struct Opened;

impl<'a> TlsConnect<Login<'a>> for Opened {
    type Stream = Login<'a>;
    type Error = io::Error;
    type Future = Ready<io::Result<Login<'a>>>;

    fn connect(self, login: Login<'a>) -> Self::Future {
        ready(Ok(login))
    }
}
