//! Benchmark: how long a swap under full load holds the stream up, and what watching a job costs.
//!
//! `KEYS`, `SWAPS` and `PAIRS` in the environment set the sizes. It reads `/proc`, so it needs Linux.

use std::fs::{File, read_to_string};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wasmill_tests::{Client, Job, Project, edition, guest, size, wait_until};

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
    let input = job.stdin.take().unwrap();
    let output = job.stdout.take().unwrap();
    let is_done = &AtomicBool::new(false);
    let is_swapping = &AtomicBool::new(false);
    let rows = &AtomicU64::new(0);
    let feed = move || {
        let mut input = BufWriter::with_capacity(1 << 16, input);
        (0..).take_while(|_| !is_done.load(Relaxed)).map(|id| write_record(&mut input, id, keys)).count()
            as u64
    };
    let check = move || {
        let mut counts = vec![0; keys as usize];
        let mut gaps = [Duration::ZERO; 2];
        let mut last = None;
        for row in BufReader::with_capacity(1 << 16, output).lines().map(Result::unwrap) {
            let id = field(&row, "\"id\":");
            let now = Instant::now();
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
        let feeder = scope.spawn(feed);
        let checker = scope.spawn(check);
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

/// The job is watched in every other slice of about this length. The machine's speed drifts over
/// seconds, so it is nearly the same in both of a pair. The server reuses what its tasks told it for
/// 200 ms, so a pair must be longer than that.
const SLICE: Duration = Duration::from_millis(110);

/// What a job did in one slice.
#[derive(Clone, Copy)]
struct Slice {
    seconds: f64,
    bytes_read: f64,
    /// The CPU time of the thread that serves, which also keeps the charts' history.
    server_seconds: f64,
}

/// A job's running totals, as the kernel has them, so that looking costs the job nothing.
struct Meter {
    start: Instant,
    io: PathBuf,
    server: PathBuf,
}

impl Meter {
    fn of(process: u32) -> Self {
        let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
        let is_server =
            |thread: &PathBuf| read_to_string(thread.join("comm")).is_ok_and(|name| name == "http\n");
        let server = threads.map(|thread| thread.unwrap().path()).find(is_server).unwrap().join("schedstat");
        Self { start: Instant::now(), io: format!("/proc/{process}/io").into(), server }
    }

    fn totals(&self) -> [f64; 3] {
        let first_number = |path| {
            read_to_string(path)
                .unwrap()
                .split_whitespace()
                .find_map(|word| word.parse::<f64>().ok())
                .unwrap()
        };
        [self.start.elapsed().as_secs_f64(), first_number(&self.io), first_number(&self.server) / 1e9]
    }

    /// Measures `work` and the time after it in which the job does what was asked of it.
    fn slice(&self, work: impl FnOnce()) -> Slice {
        let start = Instant::now();
        let before = self.totals();
        work();
        std::thread::sleep(SLICE.saturating_sub(start.elapsed()).max(SLICE / 4));
        let after = self.totals();
        let [seconds, bytes_read, server_seconds] = std::array::from_fn(|at| after[at] - before[at]);
        assert!(bytes_read > 0.0, "the job stood still, or its input has ended");
        Slice { seconds, bytes_read, server_seconds }
    }
}

/// Finds how long one round of requests sets a busy job back. A page makes one a second.
fn watching(keys: u64, pairs: u64) {
    const RECORDS_IN_A_FILE: u64 = 8_000_000;
    const PAIRS_IN_A_RUN: u64 = 12;
    let project = Project::new(
        "parallelism = 2\n\
         sources.in = { type = 'file', path = 'in' }\n\
         operators.counts = { type = 'wasm', input = 'in', key = 'k', component = 'counter.wasm' }\n\
         sinks.out = { type = 'stdout', input = 'counts' }",
    );
    std::fs::copy(guest("counter-guest"), project.path("counter.wasm")).unwrap();
    let file = project.path("records.jsonl");
    let folder = project.path("in");
    let mut input = BufWriter::new(File::create(&file).unwrap());
    (0..RECORDS_IN_A_FILE).for_each(|id| write_record(&mut input, id, keys));
    input.into_inner().unwrap().sync_all().unwrap();
    std::fs::create_dir(&folder).unwrap();
    // These last to the end of a run at up to 9 million records a second.
    (0..PAIRS_IN_A_RUN / 4 + 4)
        .for_each(|copy| _ = std::fs::copy(&file, folder.join(format!("{copy}.jsonl"))).unwrap());

    let mut measured = Vec::new();
    for _ in 0..pairs.div_ceil(PAIRS_IN_A_RUN) {
        let mut job = Job::printing_to(Stdio::null(), project.run_command(&[Client::ANY_PORT]));
        let client = Client::of(&mut job);
        std::thread::sleep(Duration::from_secs(2));
        let meter = Meter::of(job.id());
        let ask = || POLLED.iter().for_each(|path| assert!(client.answers(path), "{path}"));
        measured.extend((0..PAIRS_IN_A_RUN).map(|_| (meter.slice(|| ()), meter.slice(ask))));
    }
    report(&measured, std::fs::metadata(file).unwrap().len() as f64 / RECORDS_IN_A_FILE as f64);
}

/// Each pair has a slice in which the job was left alone, and one in which it was watched.
fn report(pairs: &[(Slice, Slice)], record_bytes: f64) {
    let count = pairs.len() as f64;
    let alone = |figure: fn(&Slice) -> f64| pairs.iter().map(|(alone, _)| figure(alone)).sum::<f64>();
    let seconds = alone(|slice| slice.seconds);
    let server = alone(|slice| slice.server_seconds);
    let speed = alone(|slice| slice.bytes_read) / seconds;
    let seconds_lost = |(alone, watched): &(Slice, Slice)| {
        (alone.bytes_read / alone.seconds * watched.seconds - watched.bytes_read) / speed
    };
    let mean = pairs.iter().map(seconds_lost).sum::<f64>() / count;
    let variance = pairs.iter().map(|pair| (seconds_lost(pair) - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let margin = 1.96 * (variance / count).sqrt();
    let idle = server / seconds;
    println!("{count} pairs of slices at {:.0} records/s, with 95% confidence", speed / record_bytes);
    println!("  a round of requests sets the job back by  {:>6.2} ± {:.2} ms", 1e3 * mean, 1e3 * margin);
    println!("  between requests the server uses          {:>6.2}% of a core", 100.0 * idle);
    println!(
        "  so a page and a scrape each second cost   {:>6.2} ± {:.2}%",
        100.0 * (mean + idle),
        100.0 * margin
    );
}

fn main() {
    let keys = size("KEYS", 100_000);
    swaps(keys, size("SWAPS", 10));
    watching(keys, size("PAIRS", 300));
}
