use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use wasmill_tests::{Project, guest, json, size, to_lines};

const RECORDS_A_SECOND: u64 = 1000;
const SAMPLE_EVERY_SECONDS: u64 = 5;
/// Each figure's name and unit, and how much it may grow beyond a quarter of itself.
const FIGURES: [(&str, u64, u64); 3] =
    [("memory (kB)", 1000, 4000), ("disk (kB)", 1000, 4000), ("open files", 1, 8)];

/// Keys come and go, so every kind of state has to be cleaned up for its size to stay level.
const MANIFEST: &str = r#"
parallelism = 2
state = { dir = "state", memory = "32MB" }
checkpoint = { dir = "checkpoints", interval = "1s" }
sources.events = { type = "stdin", time = { field = "t", unit = "ms", max_delay = "1s" } }
operators.hoard = { type = "wasm", input = "events", key = "k", component = "hoard.wasm", config = { padding = 100, ttl = "20s" } }
operators.sessions = { type = "window", input = "events", key = "k", window = { type = "session", gap = "5s" }, aggregate = { n = "count()" } }
operators.pairs = { type = "join", left = "events", right = "events", key = "t", interval = { lower = "0s", upper = "5s" } }
sinks.counts = { type = "file", input = "hoard", path = "counts" }
sinks.closed = { type = "file", input = "sessions", path = "closed" }
sinks.paired = { type = "file", input = "pairs", path = "paired" }
"#;

/// Files that go while they are being counted count as nothing.
fn bytes_under(path: &Path) -> u64 {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let size = |entry: fs::DirEntry| {
        entry
            .metadata()
            .map_or(0, |found| if found.is_dir() { bytes_under(&entry.path()) } else { found.len() })
    };
    entries.map(size).sum()
}

/// Takes the committed output away, as a consumer would. Adds how many records each sink's rows stand for.
fn consume(project: &Project, totals: &mut [u64; 3]) {
    for (folder, total) in ["counts", "closed", "paired"].into_iter().zip(totals) {
        for part in project.files(folder, "part-") {
            let text = fs::read_to_string(&part).unwrap();
            *total += match folder {
                "closed" => {
                    wasmill_tests::parse_lines(&text).iter().map(|row| row["n"].as_u64().unwrap()).sum()
                }
                _ => text.lines().count() as u64,
            };
            fs::remove_file(part).unwrap();
        }
    }
}

/// Returns a line for each figure, with whether it stayed level.
fn soak(backend: &str, seconds: u64) -> Vec<(String, bool)> {
    let project = Project::new(MANIFEST);
    project.write("hoard.wasm", fs::read(guest("hoard")).unwrap());
    let mut job = project.start(&[format!("state.backend={backend}")]);
    let start = Instant::now();
    let mut samples = Vec::new();
    let mut totals = [0; 3];
    for second in 0..seconds {
        let numbers = second * RECORDS_A_SECOND..(second + 1) * RECORDS_A_SECOND;
        job.send(to_lines(numbers.map(|n| json!({"k": n / 3000 * 1000 + n % 1000, "t": n}))));
        std::thread::sleep(Duration::from_secs(second + 1).saturating_sub(start.elapsed()));
        if second % SAMPLE_EVERY_SECONDS == 0 {
            consume(&project, &mut totals);
            let disk = ["checkpoints", "state", "counts", "closed", "paired"]
                .map(|name| bytes_under(&project.path(name)));
            let files = fs::read_dir(format!("/proc/{}/fd", job.id())).unwrap().count() as u64;
            samples.push([job.resident_bytes(), disk.iter().sum(), files]);
        }
    }
    let summary = job.wait().succeeds().stderr;
    consume(&project, &mut totals);
    assert_eq!(totals, [seconds * RECORDS_A_SECOND; 3]);
    println!("{backend}: {}", summary.lines().last().unwrap());
    let line = |(figure, (name, unit, slack)): (usize, (&str, u64, u64))| {
        let peak = |third: &[[u64; 3]]| third.iter().map(|sample| sample[figure] / unit).max().unwrap();
        let peaks: Vec<_> = samples.chunks(samples.len().div_ceil(3)).map(peak).collect();
        (format!("{backend:8} {name:12} {peaks:>8?}"), peaks[2] <= peaks[1] + peaks[1] / 4 + slack)
    };
    FIGURES.into_iter().enumerate().map(line).collect()
}

#[test]
#[ignore = "it takes 30 minutes; `make soak` runs it"]
fn memory_disk_and_open_files_stay_level() {
    let minutes = size("MINUTES", 30);
    let runs = ["memory", "rocksdb"].map(|backend| std::thread::spawn(move || soak(backend, 60 * minutes)));
    let lines = runs.map(|run| run.join().unwrap()).concat();
    println!(
        "{} records each; the peak in each third of {minutes} minutes:",
        60 * minutes * RECORDS_A_SECOND
    );
    lines.iter().for_each(|(line, is_level)| println!("{line}{}", if *is_level { "" } else { "  grows" }));
    assert!(lines.iter().all(|(_, is_level)| *is_level));
}
