//! Benchmark: how long a swap under full load holds the stream up, and what watching a job costs.
//!
//! `RECORDS`, `KEYS`, `SWAPS` and `ROUNDS` in the environment set the sizes.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wasmill_tests::{Client, Cost, Project, edition, guest, size, wait_until};

fn write_record(out: &mut impl Write, id: u64, keys: u64) {
    writeln!(out, r#"{{"id":{id},"t":{id},"k":{},"extra":"some more text"}}"#, id % keys).unwrap();
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// The number after `label` in a row.
fn field(row: &str, label: &str) -> u64 {
    row.split_once(label).unwrap().1.split([',', '}']).next().unwrap().parse().unwrap()
}

/// Feeds a job as fast as it takes records, swaps its guest again and again, and checks every row.
fn swaps(keys: u64, swaps: u64) {
    let project = Project::new(
        "parallelism = 2\ncheckpoint.dir = 'checkpoints'\nsources.in.type = 'stdin'\n\
         operators.tally = { type = 'wasm', input = 'in', key = 'k', component = '1.wasm' }\n\
         sinks.out = { type = 'stdout', input = 'tally' }",
    );
    for mark in ['1', '2', '3'] {
        project.write(&format!("{mark}.wasm"), edition(mark));
    }
    let mut command = project.command(&["run", ".", "--progress=off"]);
    let mut job =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (input, output) = (job.stdin.take().unwrap(), job.stdout.take().unwrap());
    let (is_done, is_swapping, rows) = (&AtomicBool::new(false), &AtomicBool::new(false), &AtomicU64::new(0));
    let feed = move || {
        let mut input = BufWriter::with_capacity(1 << 16, input);
        (0..).take_while(|_| !is_done.load(Relaxed)).map(|id| write_record(&mut input, id, keys)).count()
            as u64
    };
    let check = move || {
        let (mut counts, mut gaps, mut last) = (vec![0; keys as usize], [Duration::ZERO; 2], None);
        for row in BufReader::with_capacity(1 << 16, output).lines().map(Result::unwrap) {
            let (id, now) = (field(&row, "\"id\":"), Instant::now());
            // A row that was lost or doubled would put its key's next one out of step.
            let count = &mut counts[(id % keys) as usize];
            *count += 1;
            assert_eq!([id / keys + 1, field(&row, "\"n\":")], [*count; 2], "{row}");
            let longest = &mut gaps[usize::from(is_swapping.load(Relaxed))];
            *longest = (*longest).max(now - last.replace(now).unwrap_or(now));
            rows.fetch_add(1, Relaxed);
        }
        gaps
    };
    let start = Instant::now();
    let (sent, [between, during]) = std::thread::scope(|scope| {
        let (feeder, checker) = (scope.spawn(feed), scope.spawn(check));
        wait_until("every key has state", || rows.load(Relaxed) > keys);
        let mut refused = None;
        for swap in 0..swaps {
            std::thread::sleep(Duration::from_secs(1));
            is_swapping.store(true, Relaxed);
            let outcome = project.wasmill(&["upgrade", ".", "tally", &format!("{}.wasm", 2 + swap % 2)]);
            refused = refused.or(Some(outcome).filter(|outcome| outcome.status != Some(0)));
            // The new instances start with their first rows.
            std::thread::sleep(Duration::from_millis(500));
            is_swapping.store(false, Relaxed);
        }
        is_done.store(true, Relaxed);
        assert!(refused.is_none(), "{refused:?}");
        (feeder.join().unwrap(), checker.join().unwrap())
    });
    let log = String::from_utf8(job.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(rows.load(Relaxed), sent, "{log}");
    let rate = sent as f64 / start.elapsed().as_secs_f64();
    println!(
        "{swaps} swaps with {keys} keys at {rate:.0} records/s: each of {sent} rows came once, with its count"
    );
    println!("  longest gap in the output during a swap  {:>8.1} ms", millis(during));
    println!("  longest gap between swaps                {:>8.1} ms", millis(between));
    println!("  {}", log.lines().last().unwrap());
}

/// What an open page asks every second, and a scrape as often.
const POLLED: [&str; 6] = [
    "/api/status",
    "/api/history",
    "/api/errors",
    "/api/sample/counts?wait_ms=0",
    "/api/hot-keys/counts?wait_ms=0",
    "/metrics",
];

fn run(project: &Project, is_watched: bool) -> Cost {
    if !is_watched {
        return Cost::of(project.command(&["run", ".", "--progress=off"]));
    }
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (client, is_over) = (Client(port), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let poller = scope.spawn(|| {
            let mut answered = 0;
            while !is_over.load(Relaxed) {
                let round = POLLED.iter().filter(|path| client.answers(path)).count();
                answered += round;
                std::thread::park_timeout(Duration::from_millis(if round > 0 { 1000 } else { 20 }));
            }
            answered
        });
        let cost =
            Cost::of(project.command(&["run", ".", "--set", &format!("http.listen=127.0.0.1:{port}")]));
        is_over.store(true, Relaxed);
        poller.thread().unpark();
        assert!(poller.join().unwrap() >= POLLED.len(), "the job was over before it was seen; raise RECORDS");
        cost
    })
}

fn watching(records: u64, keys: u64, rounds: u64) {
    let project = Project::new(
        "parallelism = 2\n\
         sources.in = { type = 'file', path = 'in.jsonl', time = { field = 't', unit = 'ms' } }\n\
         operators.counts = { type = 'wasm', input = 'in', key = 'k', component = 'counter.wasm' }\n\
         sinks.out = { type = 'stdout', input = 'counts' }",
    );
    std::fs::copy(guest("counter-guest"), project.path("counter.wasm")).unwrap();
    let mut input = BufWriter::new(File::create(project.path("in.jsonl")).unwrap());
    (0..records).for_each(|id| write_record(&mut input, id, keys));
    input.flush().unwrap();
    project.check().succeeds();
    let mut costs = [Vec::new(), Vec::new()];
    // The order alternates, so that neither side always runs on the warmer machine.
    for turn in 0..2 * rounds as usize {
        let side = turn.div_ceil(2) % 2;
        costs[side].push(run(&project, side == 1));
    }
    println!("{records} records, the median of {rounds} runs");
    println!("  {:<16} {:>12} {:>12} {:>8}", "", "no server", "page open", "cost");
    for (name, is_cpu) in [("records/s", false), ("records/CPU-s", true)] {
        let measure = |cost: &Cost| if is_cpu { cost.cpu } else { cost.wall };
        let [alone, watched] = costs.each_mut().map(|costs| {
            costs.sort_by_key(measure);
            records as f64 / measure(&costs[costs.len() / 2]).as_secs_f64()
        });
        println!("  {name:<16} {alone:>12.0} {watched:>12.0} {:>7.1}%", 100.0 * (1.0 - watched / alone));
    }
}

fn main() {
    let keys = size("KEYS", 100_000);
    swaps(keys, size("SWAPS", 10));
    watching(size("RECORDS", 20_000_000), keys, size("ROUNDS", 7));
}
