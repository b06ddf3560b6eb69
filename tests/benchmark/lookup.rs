//! Benchmark: lookups a second in an HTTP service that takes 20 ms, under default settings.
//!
//! `RECORDS` in the environment sets the smaller size. Arguments with a `=` are passed to `--set`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use wasmill_tests::receiver::{answer, serve};
use wasmill_tests::{Cost, Project, json, size, to_lines};

const ANSWER_TIME: Duration = Duration::from_millis(20);

/// Looks up records that each have a key of their own. The service fails one request in `fails_every`.
fn measure(case: &str, lookup: &str, fails_every: u64, records: u64) {
    let requests = Arc::new(AtomicU64::new(0));
    let own = requests.clone();
    let origin = serve(move |_| {
        let fails = (own.fetch_add(1, SeqCst) + 1).is_multiple_of(fails_every);
        std::thread::sleep(ANSWER_TIME);
        Some(if fails { answer("503 Unavailable", "") } else { answer("200 OK", json!({ "tier": "gold" })) })
    });
    let project = Project::new(&format!(
        "checkpoint.dir = 'checkpoints'
         sources.payments = {{ type = 'file', path = 'payments.jsonl' }}
         sinks.out = {{ type = 'blackhole', input = 'found' }}
         [operators.found]\ntype = 'lookup'\ninput = 'payments'\non_miss = 'error'
         url = '{origin}/cards/{{card}}'\n{lookup}"
    ));
    project.write("payments.jsonl", to_lines((0..records).map(|card| json!({ "card": card, "amount": 10 }))));
    let settings = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument.contains('=')));
    let cost = Cost::of(project.run_command(&settings));
    let requests = requests.load(SeqCst);
    assert_eq!(requests - requests / fails_every, records);
    let wall = cost.wall.as_secs_f64();
    println!(
        "{case:<16} {records:>9} {:>10.0} {:>7.1} {wall:>7.1} {:>8}",
        records as f64 / wall,
        cost.cpu.as_secs_f64(),
        cost.peak_bytes / 1_000_000
    );
}

fn main() {
    println!(
        "{:<16} {:>9} {:>10} {:>7} {:>7} {:>8}",
        "case", "records", "records/s", "CPU s", "wall s", "peak MB"
    );
    for records in [1, 10].map(|times| times * size("RECORDS", 10_000)) {
        measure("GET", "", u64::MAX, records);
        measure("POST", "body = \"{'amount': amount}\"", u64::MAX, records);
        measure("GET, 1% fail", "", 100, records);
    }
}
