//! An HTTP server on loopback that keeps the requests that it gets.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use wasmill_tests::Value;

use crate::jobs::SECRET;

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `POST /path HTTP/1.1`.
    pub line: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    pub time: Instant,
}

impl Request {
    pub fn key(&self) -> &str {
        &self.headers["idempotency-key"]
    }
}

/// Given a request and the number of those before it, gives the status and any headers of the answer.
/// For none, the connection is closed.
type Rule = dyn Fn(&Request, usize) -> Option<&'static str> + Send + Sync;

pub struct Receiver {
    /// The keys of a sink that sends to it.
    pub sink: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Receiver {
    pub fn start(rule: impl Fn(&Request, usize) -> Option<&'static str> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let sink = format!(
            "type = 'webhook'\nurl = 'http://{}/hooks/{SECRET}'\nheaders = {{ Authorization = 'Bearer {SECRET}' }}\n\
             timeout = '2m'",
            listener.local_addr().unwrap()
        );
        let (receiver, rule) = (Self { sink, requests: Arc::default() }, Arc::new(rule));
        let requests = receiver.requests.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (rule, requests) = (rule.clone(), requests.clone());
                std::thread::spawn(move || serve(&client, &*rule, &requests));
            }
        });
        receiver
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.requests().into_iter().map(|request| request.body).collect()
    }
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
fn serve(mut client: &TcpStream, rule: &Rule, requests: &Mutex<Vec<Request>>) -> Option<()> {
    let mut reader = BufReader::new(client);
    loop {
        let request = read(&mut reader)?;
        let mut requests = requests.lock().unwrap();
        let (head, body) =
            (rule(&request, requests.len()), format!("{} {:?}", request.line, request.headers));
        requests.push(request);
        drop(requests);
        let answer = format!("HTTP/1.1 {}\r\ncontent-length: {}\r\n\r\n{body}", head?, body.len());
        client.write_all(answer.as_bytes()).ok()?;
    }
}
