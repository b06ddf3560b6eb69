//! A plain HTTP client for servers that a test has started on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::{Job, PATIENCE, Value};

/// Calls one port of 127.0.0.1.
#[derive(Clone, Copy)]
pub struct Client(pub u16);

/// What a server answered.
#[derive(Debug)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers, in lower case.
    pub headers: String,
    /// The body.
    pub body: String,
}

/// The digits after the last `label` in `text`, once something follows them.
pub fn port_after(label: &str, text: &str) -> Option<u16> {
    let (_, rest) = text.rsplit_once(label)?;
    rest[..rest.find(|c: char| !c.is_ascii_digit())?].parse().ok()
}

impl Client {
    /// The setting with which a job serves on a free port.
    pub const ANY_PORT: &str = "http.listen=127.0.0.1:0";

    /// Waits until `job` says where it listens, and is ready.
    #[track_caller]
    pub fn of(job: &mut Job) -> Self {
        let client = |job: &Job| port_after("http://127.0.0.1:", &job.stderr()).map(Self);
        job.wait_until("it is ready", |job| client(job).is_some_and(|it| it.answers("/readyz")));
        client(job).unwrap()
    }

    /// Waits until `job` says where its `http` source listens.
    #[track_caller]
    pub fn of_source(job: &mut Job) -> Self {
        Self(job.wait_for_line("takes POST requests at 127.0.0.1:").parse().unwrap())
    }

    /// Opens a connection.
    pub fn connect(self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.0))?;
        stream.set_read_timeout(Some(PATIENCE)).map(|()| stream)
    }

    /// Makes a request. It has the usual `Host` unless `headers` give one.
    #[track_caller]
    pub fn send(self, method: &str, path: &str, headers: &[&str], body: &str) -> Response {
        self.try_send(method, path, headers, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    pub(crate) fn try_send(
        self,
        method: &str,
        path: &str,
        headers: &[&str],
        body: &str,
    ) -> io::Result<Response> {
        self.exchange(&self.connect()?, method, path, headers, body)
    }

    /// Makes a request on a connection that is open.
    pub fn exchange(
        self,
        connection: &TcpStream,
        method: &str,
        path: &str,
        headers: &[&str],
        body: &str,
    ) -> io::Result<Response> {
        let host = format!("Host: 127.0.0.1:{}", self.0);
        let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then_some(&*host);
        let headers: String = headers.iter().copied().chain(host).map(|line| format!("{line}\r\n")).collect();
        let request =
            format!("{method} {path} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        let mut stream = BufReader::new(connection);
        stream.get_mut().write_all(request.as_bytes())?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let headers = head.to_lowercase();
        let length =
            headers.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
        let body = io::read_to_string(stream.take(length.unwrap_or(0)))?;
        Ok(Response { status: head[9..12].parse().unwrap(), headers, body })
    }

    /// Whether a `GET` of `path` succeeds, for a server that may come or go meanwhile.
    pub fn answers(self, path: &str) -> bool {
        self.try_send("GET", path, &[], "").is_ok_and(|response| response.status == 200)
    }

    /// Makes a `GET` request.
    #[track_caller]
    pub fn get(self, path: &str) -> Response {
        self.send("GET", path, &[], "")
    }

    /// The JSON at `path`, which must be there.
    #[track_caller]
    pub fn json(self, path: &str) -> Value {
        self.get(path).json()
    }

    /// The value of a series in `/metrics`, such as `wasmill_ready`, if it has one.
    #[track_caller]
    pub fn metric(self, series: &str) -> Option<f64> {
        self.get("/metrics")
            .body
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

impl Response {
    /// The body of a success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}
