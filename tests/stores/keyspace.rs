//! The Redis server and the Ignite node that all tests share.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::LazyLock;

use wasmill_tests::relay::address;
use wasmill_tests::{PATIENCE, Service, Value, json};

use crate::jobs::SECRET;

pub fn redis_url() -> &'static str {
    static REDIS: LazyLock<Service> = LazyLock::new(|| Service::start("redis"));
    REDIS.variable("REDIS_URL")
}

pub fn ignite_url() -> &'static str {
    static IGNITE: LazyLock<Service> = LazyLock::new(|| Service::start("ignite"));
    IGNITE.variable("IGNITE_URL")
}

/// A client that owes nothing to the one under test.
pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn new(url: &str) -> Self {
        let stream = TcpStream::connect(address(url)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut client = Self(BufReader::new(stream));
        if url.contains(SECRET) {
            client.run(&["AUTH", SECRET]);
        }
        client
    }

    /// Runs a command, which must succeed.
    #[track_caller]
    pub fn run(&mut self, words: &[&str]) -> Value {
        let parts: Vec<_> = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
        self.0.get_mut().write_all(format!("*{}\r\n{}", words.len(), parts.concat()).as_bytes()).unwrap();
        self.read()
    }

    /// The JSON under a key, or null.
    #[track_caller]
    pub fn get(&mut self, key: &str) -> Value {
        self.run(&["GET", key]).as_str().map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
    }

    #[track_caller]
    fn read(&mut self) -> Value {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        match line.trim_end().split_at(1) {
            ("+", text) => json!(text),
            (":", number) => json!(number.parse::<i64>().unwrap()),
            ("$", "-1") => Value::Null,
            ("$", length) => {
                let mut bytes = vec![0; length.parse::<usize>().unwrap() + 2];
                self.0.read_exact(&mut bytes).unwrap();
                json!(String::from_utf8(bytes).unwrap().strip_suffix("\r\n"))
            }
            ("*", count) => (0..count.parse().unwrap()).map(|_: usize| self.read()).collect(),
            _ => panic!("the server answered {line}"),
        }
    }
}
