//! An HTTP server on loopback for the `webhook` sink, and for lookups.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Display;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::Value;

/// The token in a sink's address and headers.
pub const SECRET: &str = "test-secret";

/// What a job has sent.
#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `POST /path HTTP/1.1`.
    pub line: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// Its JSON, or else its text. It is null if there is none.
    pub body: Value,
    /// When it came.
    pub time: Instant,
}

impl Request {
    /// Its method, and its path with the query.
    pub fn target(&self) -> (&str, &str) {
        self.line.trim_end_matches(" HTTP/1.1").split_once(' ').unwrap()
    }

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
    /// Such as `http://127.0.0.1:4000`.
    pub origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    /// One that answers as for [`listen`]. `rule` is also given the number of the requests before.
    pub fn start(rule: impl Fn(&Request, usize) -> Option<&'static str> + Send + Sync + 'static) -> Self {
        Self::answering(move |request, number| Some(echo(request, rule(request, number)?)))
    }

    /// Like [`Receiver::start`], with answers as for [`serve`].
    pub fn answering(rule: impl Fn(&Request, usize) -> Option<String> + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let own = requests.clone();
        let origin = serve(move |request| {
            let number = {
                let mut requests = own.lock().unwrap();
                requests.push(request.clone());
                requests.len() - 1
            };
            rule(request, number)
        });
        Self { sink: sink_at(&origin), origin, requests }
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

/// A response with this status and any headers in `head`.
pub fn answer(head: &str, body: impl Display) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// An [`answer`] whose body repeats the request, secrets and all.
pub fn echo(request: &Request, head: &str) -> String {
    answer(head, format!("{} {:?}", request.line, request.headers))
}

/// Starts a server, and returns the keys of a sink that sends to it. `rule` gives the head of each [`echo`].
pub fn listen(rule: impl Fn(&Request) -> Option<&'static str> + Send + Sync + 'static) -> String {
    sink_at(&serve(move |request| Some(echo(request, rule(request)?))))
}

fn sink_at(origin: &str) -> String {
    format!(
        "type = 'webhook'\nurl = '{origin}/hooks/{SECRET}'\nheaders = {{ Authorization = 'Bearer {SECRET}' }}\n\
         timeout = '2m'"
    )
}

/// Starts a server with a thread for each connection, and returns its origin. `rule` gives the whole of each
/// response. For none, the connection is closed.
pub fn serve(rule: impl Fn(&Request) -> Option<String> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let rule = Arc::new(rule);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let rule = rule.clone();
            std::thread::spawn(move || converse(&client, &*rule));
        }
    });
    format!("http://{address}")
}

fn read(client: &mut BufReader<&TcpStream>) -> Option<Request> {
    let mut lines = client.by_ref().lines().map_while(Result::ok);
    let line = lines.next()?;
    let header =
        |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let headers: BTreeMap<_, _> = lines.map_while(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
    client.read_exact(&mut body).ok()?;
    let as_text = |_| (!body.is_empty()).then(|| String::from_utf8_lossy(&body)).into();
    let body = serde_json::from_slice(&body).unwrap_or_else(as_text);
    Some(Request { line, headers, body, time: Instant::now() })
}

/// Answers until the job goes.
fn converse(mut client: &TcpStream, rule: impl Fn(&Request) -> Option<String>) -> Option<()> {
    let mut reader = BufReader::new(client);
    loop {
        client.write_all(rule(&read(&mut reader)?)?.as_bytes()).ok()?;
    }
}
