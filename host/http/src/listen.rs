//! The keys `listen`, `token` and `hosts`.

use std::net::{Ipv4Addr, SocketAddr};

use wasmill_core::manifest::{Setting, Table};

const SHORTEST_TOKEN: usize = 8;

/// Where a server listens, and to whom.
#[derive(Clone)]
pub struct Listen {
    /// The address to bind.
    pub address: SocketAddr,
    /// What a request must show, if anything.
    pub(crate) token: Option<String>,
    /// In lower case, the names that clients may call it by, beside its address.
    pub(crate) hosts: Vec<String>,
    /// The path of the table that has these keys, for messages.
    pub(crate) table: String,
}

/// The keys of a [`Listen`].
#[derive(Setting)]
pub struct ListenSettings {
    /// An address and a port, such as `127.0.0.1:9800`. A port alone is on loopback.
    listen: Option<String>,
    /// What each request must show. Needed unless the address is loopback.
    token: Option<String>,
    /// Names by which clients may call the job, beside `localhost` and its address.
    hosts: Vec<String>,
}

impl ListenSettings {
    /// `None` if no port is to be opened.
    pub fn check(self, table: &Table<'_>) -> Option<Listen> {
        let Self { listen, token, hosts } = self;
        let is_unfit = |it: &String| it.len() < SHORTEST_TOKEN || !it.bytes().all(|c| c.is_ascii_graphic());
        if token.as_ref().is_some_and(is_unfit) {
            table.problem("token", format!("needs {SHORTEST_TOKEN} or more ASCII characters, and no spaces"));
        }
        if hosts.iter().any(|host| host.contains('/') || (host.contains(':') && !host.ends_with(']'))) {
            table.problem("hosts", "expected names with no scheme and no port, such as \"jobs.example.com\"");
        }
        let listen = listen?;
        let on_loopback = |port: &str| Some(SocketAddr::from((Ipv4Addr::LOCALHOST, port.parse().ok()?)));
        let address =
            listen.parse().ok().or_else(|| on_loopback(listen.strip_prefix("localhost:").unwrap_or(&listen)));
        match address {
            None => table.problem("listen", "expected an address and a port, such as \"127.0.0.1:9800\""),
            Some(address) if !address.ip().is_loopback() && !table.has("token") => table.problem(
                "listen",
                format!(
                    "other machines can reach this address, so it needs `{}.token`, such as \
                     `token = \"${{WASMILL_TOKEN}}\"`; or listen on 127.0.0.1",
                    table.path()
                ),
            ),
            Some(_) => {}
        }
        let hosts = hosts.iter().map(|host| host.to_lowercase()).collect();
        Some(Listen { address: address?, token, hosts, table: table.path().to_owned() })
    }
}
