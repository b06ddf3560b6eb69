//! An HTTP server on loopback for the `webhook` sink.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::Value;

/// The token in a sink's address and headers.
pub const SECRET: &str = "test-secret";

/// What a sink has sent.
#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `POST /path HTTP/1.1`.
    pub line: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// Its JSON.
    pub body: Value,
    /// When it came.
    pub time: Instant,
}

impl Request {
    /// Its idempotency key.
    pub fn key(&self) -> &str {
        &self.headers["idempotency-key"]
    }

    /// Those of an array, or else its one record.
    pub fn records(&self) -> Vec<Value> {
        self.body.as_array().cloned().unwrap_or_else(|| vec![self.body.clone()])
    }
}

/// A server that keeps the requests that it gets.
pub struct Receiver {
    /// The keys of a sink that sends to it.
    pub sink: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    /// One that answers as for [`listen`]. `rule` is also given the number of the requests before.
    pub fn start(rule: impl Fn(&Request, usize) -> Option<&'static str> + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let own = requests.clone();
        let sink = listen(move |request| {
            let number = {
                let mut requests = own.lock().unwrap();
                requests.push(request.clone());
                requests.len() - 1
            };
            rule(request, number)
        });
        Self { sink, requests }
    }

    /// One that acts once on each idempotency key, as the IETF's draft says. It answers 409 while `work` is under
    /// way for the key, and later repeats the answer if that was a success. Also returns the records it has acted on.
    pub fn honouring_keys(
        work: impl Fn(&Request) -> &'static str + Send + Sync + 'static,
    ) -> (Self, impl Fn() -> Vec<Value>) {
        let answers = Mutex::new(BTreeMap::new());
        let acted = Arc::new(Mutex::new(Vec::new()));
        let own = acted.clone();
        let receiver = Self::start(move |request, _| {
            let key = request.key().to_owned();
            match answers.lock().unwrap().entry(key.clone()) {
                Entry::Occupied(known) => return Some(*known.get()),
                Entry::Vacant(new) => new.insert("409 In Progress"),
            };
            let answer = work(request);
            let mut answers = answers.lock().unwrap();
            answers.remove(&key);
            if answer.starts_with('2') {
                own.lock().unwrap().extend(request.records());
                answers.insert(key, answer);
            }
            Some(answer)
        });
        (receiver, move || acted.lock().unwrap().clone())
    }

    /// How many requests have come.
    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// In the order in which they came.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Those of [`Receiver::requests`].
    pub fn bodies(&self) -> Vec<Value> {
        self.requests().into_iter().map(|request| request.body).collect()
    }
}

/// Starts a server with a thread for each connection, and returns the keys of a sink that sends to it. `rule` gives
/// the status and any headers of each answer. For none, the connection is closed.
pub fn listen(rule: impl Fn(&Request) -> Option<&'static str> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let rule = Arc::new(rule);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let rule = rule.clone();
            std::thread::spawn(move || serve(&client, &*rule));
        }
    });
    format!(
        "type = 'webhook'\nurl = 'http://{address}/hooks/{SECRET}'\nheaders = {{ Authorization = 'Bearer {SECRET}' }}\n\
         timeout = '2m'"
    )
}

fn read(client: &mut BufReader<&TcpStream>) -> Option<Request> {
    let mut lines = client.by_ref().lines().map_while(Result::ok);
    let line = lines.next()?;
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = lines.map_while(header).collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    client.read_exact(&mut body).ok()?;
    Some(Request { line, headers, body: serde_json::from_slice(&body).ok()?, time: Instant::now() })
}

/// Answers until the job goes. The body of each answer repeats the request, secrets and all.
fn serve(mut client: &TcpStream, rule: impl Fn(&Request) -> Option<&'static str>) -> Option<()> {
    let mut reader = BufReader::new(client);
    loop {
        let request = read(&mut reader)?;
        let head = rule(&request);
        let body = format!("{} {:?}", request.line, request.headers);
        let answer = format!("HTTP/1.1 {}\r\ncontent-length: {}\r\n\r\n{body}", head?, body.len());
        client.write_all(answer.as_bytes()).ok()?;
    }
}
