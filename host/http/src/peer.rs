//! The client of a connection: when it was last let in, and which user of this machine it is.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

/// The kernel's tables of TCP sockets.
const TABLES: [&str; 2] = ["/proc/net/tcp", "/proc/net/tcp6"];
/// The kernel may leave a socket out of a table that changes while it is read.
const READINGS: usize = 3;

/// The client of one connection.
pub struct Peer {
    client: SocketAddr,
    server: SocketAddr,
    user: OnceLock<Option<u32>>,
    admitted_at: Mutex<Option<Instant>>,
}

impl Peer {
    pub fn new(client: SocketAddr, server: SocketAddr) -> Self {
        // An IPv6 socket that reaches an IPv4 address is listed under the mapped form of it.
        let canonical = |end: SocketAddr| SocketAddr::new(end.ip().to_canonical(), end.port());
        let (user, admitted_at) = Default::default();
        Self { client: canonical(client), server: canonical(server), user, admitted_at }
    }

    /// Notes that one of its requests was let in.
    pub fn admit(&self) {
        *self.admitted_at.lock() = Some(Instant::now());
    }

    pub fn admitted_at(&self) -> Option<Instant> {
        *self.admitted_at.lock()
    }

    /// Whether it is this process's user. A client whose user cannot be told is not.
    pub async fn is_owner(self: Arc<Self>) -> bool {
        let user = match self.user.get().copied() {
            Some(user) => user,
            None => tokio::task::spawn_blocking(move || self.user()).await.ok().flatten(),
        };
        user == Some(rustix::process::geteuid().as_raw())
    }

    /// The user who opened the client's socket, if that can be told. The first call reads the tables.
    fn user(&self) -> Option<u32> {
        *self.user.get_or_init(|| {
            let tables = std::iter::repeat_n(TABLES, READINGS).flatten().flat_map(File::open);
            let mut rows = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
            rows.find_map(|row| self.user_in(&row))
        })
    }

    fn user_in(&self, row: &str) -> Option<u32> {
        let [_, local, remote, _, _, _, _, user, _, inode, ..] =
            row.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        // A socket that was closed has no inode, and is listed as root's whoever had it.
        let is_client = inode != "0" && address(local)? == self.client && address(remote)? == self.server;
        user.parse().ok().filter(|_| is_client)
    }
}

/// A table writes an address as 32-bit words in the machine's byte order, and all in hexadecimal.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |start| Some(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(bytes) => IpAddr::from(bytes),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn an_open_socket_has_its_user_and_a_closed_one_has_none() {
        for (listen, connect) in
            [("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("::1", "::1")]
        {
            let listener = TcpListener::bind((listen, 0)).unwrap();
            let client = TcpStream::connect((connect, listener.local_addr().unwrap().port())).unwrap();
            let (served, from) = listener.accept().unwrap();
            let user = || Peer::new(from, served.local_addr().unwrap()).user();
            assert_eq!(user(), Some(rustix::process::geteuid().as_raw()), "{connect}");
            drop(client);
            assert_eq!(user(), None, "{connect}");
        }
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn the_user_is_that_of_the_clients_end() {
        let peer = Peer::new("127.0.0.1:50000".parse().unwrap(), "127.0.0.1:9800".parse().unwrap());
        let row = |ends: &str| format!("7: {ends} 01 00000000:00000000 00:00000000 00000000 1234 0 5678 1");
        assert_eq!(peer.user_in(&row("0100007F:C350 0100007F:2648")), Some(1234));
        assert_eq!(peer.user_in(&row("0100007F:2648 0100007F:C350")), None);
        assert_eq!(peer.user_in(&row("0200007F:C350 0100007F:2648")), None);
    }
}
