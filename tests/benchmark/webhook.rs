//! Benchmark: requests a second to a receiver that takes 20 ms, under default settings.
//!
//! `RECORDS` in the environment sets the smaller size. Arguments with a `=` are passed to `--set`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use wasmill_tests::receiver;
use wasmill_tests::{Cost, Project, json, size, to_lines};

const ANSWER_TIME: Duration = Duration::from_millis(20);
const KEYS: u64 = 1000;

fn measure(case: &str, sink: &str, records: u64) {
    let requests = Arc::new(AtomicU64::new(0));
    let own = requests.clone();
    let receiver = receiver::listen(move |_| {
        own.fetch_add(1, SeqCst);
        std::thread::sleep(ANSWER_TIME);
        Some("200 OK")
    });
    let project = Project::new(&format!(
        "checkpoint.dir = 'checkpoints'\nsources.alerts = {{ type = 'file', path = 'alerts.jsonl' }}\n\
         [sinks.out]\ninput = 'alerts'\n{sink}\n{receiver}"
    ));
    let mut rng = fastrand::Rng::with_seed(1);
    project
        .write("alerts.jsonl", to_lines((0..records).map(|id| json!({ "id": id, "card": rng.u64(..KEYS) }))));
    let settings = Vec::from_iter(std::env::args().skip(1).filter(|argument| argument.contains('=')));
    let cost = Cost::of(project.run_command(&settings));
    assert_eq!(requests.load(SeqCst), records);
    let cpu = cost.cpu.as_secs_f64();
    let wall = cost.wall.as_secs_f64();
    let rate = records as f64 / wall;
    println!(
        "{case:<24} {records:>9} {rate:>11.0} {cpu:>7.1} {wall:>7.1} {:>8}",
        cost.peak_bytes / 1_000_000
    );
}

fn main() {
    let records = size("RECORDS", 10_000);
    println!(
        "{:<24} {:>9} {:>11} {:>7} {:>7} {:>8}",
        "case", "records", "requests/s", "CPU s", "wall s", "peak MB"
    );
    for records in [records, 10 * records] {
        for delivery in ["checkpoint", "immediate"] {
            measure(delivery, &format!("delivery = '{delivery}'"), records);
            measure(
                &format!("{delivery}, {KEYS} keys"),
                &format!("delivery = '{delivery}'\nkey = 'card'"),
                records,
            );
        }
    }
}
