//! Benchmark: the host's CPU for a record that goes from Kafka to Kafka, exactly once, as JSON and as Avro.
//!
//! The broker shares this machine. `RECORDS` in the environment sets the size.

#[allow(dead_code, reason = "the jobs there read files")]
mod bids;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use wasmill_tests::{Cost, Project, Value, broker, json, size};

const NUMBERS: [&str; 4] = ["auction", "bidder", "price", "ts"];
const TEXTS: [&str; 2] = ["channel", "extra"];

/// Starts a stand-in for a schema registry, which gives the schema of a bid for any id. Returns its URL.
fn start_registry() -> String {
    let fields = NUMBERS.map(|name| (name, "long")).into_iter().chain(TEXTS.map(|name| (name, "string")));
    let fields: Vec<_> = fields.map(|(name, kind)| json!({ "name": name, "type": kind })).collect();
    let body = json!({ "schema": json!({ "type": "record", "name": "Bid", "fields": fields }).to_string() });
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    url
}

/// A bid as a line that holds an Avro message. A number is raised where a byte of it would end the line.
fn avro_line(bid: &Value) -> Vec<u8> {
    let mut line = vec![1; 17];
    let push_long = |number: u64, line: &mut Vec<u8>| {
        let mut rest = 2 * number;
        while rest >= 0x80 {
            line.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        line.push(if rest as u8 == b'\n' { b'\n' + 2 } else { rest as u8 });
    };
    NUMBERS.iter().for_each(|name| push_long(bid[name].as_u64().unwrap(), &mut line));
    for text in TEXTS.map(|name| bid[name].as_str().unwrap()) {
        push_long(text.len() as u64, &mut line);
        line.extend(text.bytes());
    }
    line.push(b'\n');
    line
}

fn main() {
    let records = size("RECORDS", 5_000_000);
    let scratch = Project::new("");
    bids::write(&scratch.path("json"), records, 100_000);
    let lines = BufReader::new(std::fs::File::open(scratch.path("json")).unwrap()).lines();
    let avro: Vec<_> = lines.flat_map(|line| avro_line(&line.unwrap().parse().unwrap())).collect();
    std::fs::write(scratch.path("avro"), avro).unwrap();

    println!("| format | host, µs a record | wall s | peak MiB |\n|---|---|---|---|");
    let registry = format!(", schema_registry = {:?}", start_registry());
    for (format, out, more) in [("json", "json-out", ""), ("avro", "avro-out", &registry)] {
        let load = broker::project(&format!(
            r#"
            sources.bids = {{ type = "file", path = {:?}, format = "raw" }}
            sinks.out = {{ type = "kafka", input = "bids", brokers = BROKERS, topic = "{format}", format = "raw" }}"#,
            scratch.path(format)
        ));
        let _topics = [format, out].map(|name| broker::Topic::create(name, 2));
        load.run(&[]).succeeds();
        let project = broker::project(&format!(
            r#"
            parallelism = 2
            checkpoint = {{ dir = "checkpoints", interval = "1s" }}
            sources.bids = {{ type = "kafka", brokers = BROKERS, topic = "{format}", stop = "latest", format = "{format}"{more} }}
            operators.paid = {{ type = "filter", input = "bids", where = "price > 0" }}
            sinks.out = {{ type = "kafka", input = "paid", brokers = BROKERS, topic = "{out}", key = "auction" }}"#
        ));
        let cost = Cost::of(project.command(&["run", "pipeline.toml"]));
        let written = cost.stderr.lines().find(|line| line.trim_start().starts_with("out")).unwrap();
        assert!(written.replace(',', "").contains(&format!(" {records} written")), "{written}");
        let micros = cost.cpu.as_secs_f64() * 1e6 / records as f64;
        println!("| {format} | {micros:.2} | {:.1} | {} |", cost.wall.as_secs_f64(), cost.peak_bytes >> 20);
    }
}
