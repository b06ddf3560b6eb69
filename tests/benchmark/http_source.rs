//! Benchmark: what the `http` source takes from clients that each wait for their answer, under default settings.
//!
//! `DURATION` in the environment sets how many seconds each case lasts. Arguments with a `=` are passed to `--set`.

use std::time::{Duration, Instant};

use wasmill_tests::{Client, Project, json, size, to_lines};

const MANIFEST: &str = "checkpoint.dir = 'checkpoints'
sources.in = { type = 'http', listen = '0' }
sinks.out = { type = 'blackhole', input = 'in' }";

/// The time that each acknowledged request of one client took.
fn send(client: Client, number: usize, body: &str, end: Instant) -> Vec<Duration> {
    let connection = client.connect().unwrap();
    let mut times = Vec::new();
    while Instant::now() < end {
        let (start, key) = (Instant::now(), format!("Idempotency-Key: {number}-{}", times.len()));
        let response = client.exchange(&connection, "POST", "/", &[&key], body).unwrap();
        assert!([200, 503].contains(&response.status), "{response:?}");
        times.extend((response.status == 200).then(|| start.elapsed()));
    }
    times
}

fn measure(clients: usize, records: usize) {
    let project = Project::new(MANIFEST);
    let settings = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument.contains('=')));
    let mut job = project.start(&settings);
    let client = Client::of_source(&mut job);
    let body = &to_lines((0..records).map(|id| json!({"id": id, "user": "ana", "page": "/cart", "ms": 120})));
    let start = Instant::now();
    let end = start + Duration::from_secs(size("DURATION", 5));
    let mut times = std::thread::scope(|scope| {
        let senders =
            Vec::from_iter((0..clients).map(|number| scope.spawn(move || send(client, number, body, end))));
        Vec::from_iter(senders.into_iter().flat_map(|sender| sender.join().unwrap()))
    });
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    times.sort();
    let [median, slow] = [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e3);
    let (taken, peak) = (rate * records as f64, job.peak_bytes() / 1_000_000);
    println!("{clients:>7} {records:>8} {rate:>11.0} {taken:>11.0} {median:>7.1} {slow:>7.1} {peak:>8}");
    job.terminate().succeeds();
}

fn main() {
    println!("clients  records  requests/s   records/s  p50 ms  p99 ms  peak MB");
    for (clients, records) in [(1, 1), (128, 1), (1, 1000), (16, 1000)] {
        measure(clients, records);
    }
}
