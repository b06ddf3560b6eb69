//! A plain HTTP client for servers that a test has started on loopback.

use std::io::{BufRead, BufReader, Read, Write};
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
        job.wait_until("it is ready", |job| client(job).is_some_and(|it| it.get("/readyz").status == 200));
        client(job).unwrap()
    }

    /// Opens a connection.
    #[track_caller]
    pub fn connect(self) -> TcpStream {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.0)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Makes a request. It has the usual `Host` unless `headers` give one.
    #[track_caller]
    pub fn send(self, method: &str, path: &str, headers: &[&str], body: &str) -> Response {
        let host = format!("Host: 127.0.0.1:{}", self.0);
        let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then_some(&*host);
        let headers: String = headers.iter().copied().chain(host).map(|line| format!("{line}\r\n")).collect();
        let request =
            format!("{method} {path} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        let mut stream = BufReader::new(self.connect());
        stream.get_mut().write_all(request.as_bytes()).unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut head).unwrap() > 0, "no answer to {method} {path}");
        }
        let headers = head.to_lowercase();
        let length =
            headers.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
        let body = std::io::read_to_string(stream.take(length.unwrap_or(0))).unwrap();
        Response { status: head[9..12].parse().unwrap(), headers, body }
    }

    /// Whether a `GET` of `path` succeeds, for a server that may come or go meanwhile.
    pub fn answers(self, path: &str) -> bool {
        let ask = |mut stream: TcpStream| {
            stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes())?;
            std::io::read_to_string(stream)
        };
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.0))
            .and_then(ask)
            .is_ok_and(|it| it.get(9..12) == Some("200"))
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
