//! Benchmark: the time from a socket to standard output through a stateful guest, and the CPU used
//! while nothing comes.
//!
//! A record's latency counts from when it was due to be sent, so a sender that falls behind hides
//! nothing. `SECONDS` in the environment sets the length.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::time::{Duration, Instant};

use wasmill_tests::{Project, Value, guest, size};

const RATE: u64 = 100_000;
const BIDDERS: u64 = 100_000;
const BURST: u64 = 20;
const IDLE: Duration = Duration::from_secs(10);

/// When record `number` is due. Its burst leaves with its last record.
fn due(number: u64) -> Duration {
    Duration::from_nanos(number * 1_000_000_000 / RATE)
}

/// The guest emits each bidder's count, from which the record's number follows.
fn send(socket: &mut TcpStream, records: u64, start: Instant) {
    for first in (0..records).step_by(BURST as usize) {
        let line = |number| format!("{{\"bidder\":{},\"price\":1}}\n", number % BIDDERS);
        let burst: String = (first..first + BURST).map(line).collect();
        std::thread::sleep(due(first + BURST - 1).saturating_sub(start.elapsed()));
        socket.write_all(burst.as_bytes()).unwrap();
    }
}

/// The time that all threads of a process have been on a core.
fn cpu_time(process: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let figures =
        threads.map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    figures.map(|text| Duration::from_nanos(text.split(' ').next().unwrap().parse().unwrap())).sum()
}

fn main() {
    let records = RATE * size("SECONDS", 20);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new(&format!(
        r#"
        parallelism = 2
        checkpoint = {{ dir = "checkpoints", interval = "1s" }}
        sources.bids = {{ type = "socket", connect = "{}" }}
        sinks.out = {{ type = "stdout", input = "sums" }}

        [operators.sums]
        type = "wasm"
        input = "bids"
        key = "bidder"
        component = {:?}
        config = {{ operator = "running-sum", every = 1 }}
        "#,
        listener.local_addr().unwrap(),
        guest("bids-guest")
    ));
    let mut job = project.command(&["run", "pipeline.toml"]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut socket, _) = listener.accept().unwrap();
    socket.set_nodelay(true).unwrap();
    let rows = BufReader::with_capacity(1 << 16, job.stdout.take().unwrap()).lines();
    let start = Instant::now();
    let arrivals: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| send(&mut socket, records, start));
        rows.take(records as usize).map(|row| (start.elapsed(), row.unwrap())).collect()
    });
    let busy = cpu_time(job.id());
    std::thread::sleep(IDLE);
    let idle = cpu_time(job.id()) - busy;
    drop(socket);
    assert!(job.wait().unwrap().success() && arrivals.len() as u64 == records);

    let latency = |(arrived, row): &(Duration, String)| {
        let row: Value = serde_json::from_str(row).unwrap();
        *arrived - due((row["n"].as_u64().unwrap() - 1) * BIDDERS + row["bidder"].as_u64().unwrap())
    };
    let mut latencies: Vec<_> = arrivals.iter().map(latency).collect();
    latencies.sort_unstable();
    println!("{records} records at {RATE} a second, with a checkpoint every second");
    for percent in [50.0, 99.0, 99.9, 100.0] {
        let rank = ((latencies.len() - 1) as f64 * percent / 100.0) as usize;
        println!("p{percent}: {:.2} ms", latencies[rank].as_secs_f64() * 1e3);
    }
    println!("idle, with its checkpoints: {:.2}% of a core", 100.0 * idle.div_duration_f64(IDLE));
}
