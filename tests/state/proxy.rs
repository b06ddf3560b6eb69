//! A loopback proxy in front of the S3 server, which a test can make fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// What the proxy does with a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Pass,
    /// The connection is closed, and the server sees nothing.
    Drop,
    /// No answer ever comes.
    Hang,
    /// The server carries it out, and the client is told of an internal error.
    LoseAnswer,
    /// A write whose `If-None-Match` fails is reported as done, as by a server that ignores that header.
    Unconditional,
    /// It is refused with a message that repeats its headers.
    Echo,
}

/// Decides from a request's line and headers, in lower case.
type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

pub struct Proxy {
    pub endpoint: String,
    rule: Arc<Mutex<Rule>>,
}

impl Proxy {
    pub fn start(server: &str) -> Self {
        let server = server.strip_prefix("http://").unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let rule: Arc<Mutex<Rule>> = Arc::new(Mutex::new(Box::new(|_| Fate::Pass)));
        let proxy =
            Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), rule: rule.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = server.clone();
                let rule = rule.clone();
                // An error means that the job has gone.
                std::thread::spawn(move || serve(&client, &server, &rule));
            }
        });
        proxy
    }

    pub fn decide(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }
}

/// Handles one request, and has both sides close their connections after it.
fn serve(mut client: &TcpStream, server: &str, rule: &Mutex<Rule>) -> std::io::Result<()> {
    let mut reader = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Ok(());
        }
    }
    let lower = head.to_lowercase();
    let length = lower.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let forward = |to: &mut dyn Write| {
        let mut server = TcpStream::connect(server)?;
        server.write_all(
            &[head.replace("\r\n\r\n", "\r\nconnection: close\r\n\r\n").as_bytes(), &body].concat(),
        )?;
        std::io::copy(&mut server, to).map(drop)
    };
    let answer = |status, body: &str| {
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    };
    let fate = rule.lock().unwrap()(&lower);
    match fate {
        Fate::Pass => forward(&mut client)?,
        Fate::Drop => {}
        Fate::Hang => drop(reader.read(&mut [0])?),
        Fate::LoseAnswer => {
            forward(&mut std::io::sink())?;
            client.write_all(answer("500 Internal Server Error", "").as_bytes())?;
        }
        Fate::Unconditional => {
            let mut real = Vec::new();
            forward(&mut real)?;
            let done = answer("200 OK\r\netag: \"0\"", "");
            client.write_all(if real.starts_with(b"HTTP/1.1 412") { done.as_bytes() } else { &real })?;
        }
        Fate::Echo => {
            let body = format!("<Error><Code>Echo</Code><Message>{head}</Message></Error>");
            client.write_all(answer("403 Forbidden", &body).as_bytes())?;
        }
    }
    client.shutdown(Shutdown::Both)
}
