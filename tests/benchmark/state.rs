//! Large state: memory under a budget, what a checkpoint uploads, its pause, and disk use over time.
//!
//! `STATE_SCALE=0.01` runs it at a hundredth of the size, with the same budget. The arguments
//! `large`, `pause` and `disk` choose among its parts.

#[path = "../state/expiring.rs"]
mod expiring;

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;

use wasmill_tests::{Cost, Job, Project, Value, guest};

const BUDGET: &str = "512MB";
const VALUE_BYTES: usize = 1000;
const ROUNDS: usize = 11;

/// A job that keeps a value for each key, and commits a file for each mark in its input.
fn hoard(backend: &str, padding: usize, interval: &str) -> Project {
    Project::new(&format!(
        r#"
        parallelism = 2
        state = {{ backend = "{backend}", memory = "{BUDGET}", dir = "work" }}
        checkpoint = {{ dir = "checkpoints", interval = "{interval}" }}
        sources.rows = {{ type = "file", path = "rows.jsonl" }}
        operators.marks = {{ type = "filter", input = "rows", where = "k < 0" }}
        sinks.out = {{ type = "file", input = ["marks", "hoard"], path = "out" }}

        [operators.hoard]
        type = "wasm"
        input = "rows"
        key = "k"
        component = {:?}
        config = {{ padding = {padding}, silent = true }}
        "#,
        guest("hoard")
    ))
}

/// A record for each of `keys`, and then a mark.
fn rows(keys: impl Iterator<Item = usize>) -> String {
    let mut text = String::new();
    keys.for_each(|key| writeln!(text, r#"{{"k":{key}}}"#).unwrap());
    text + "{\"k\":-1}\n"
}

/// Follows a job's checkpoints.
struct Uploads<'a> {
    project: &'a Project,
    /// The size of every file that a checkpoint has listed.
    seen: HashMap<String, u64>,
    /// The size of the newest checkpoint.
    newest: u64,
}

impl Uploads<'_> {
    fn look(&mut self) {
        // An older one may be removed at any moment.
        for text in self.project.checkpoints().iter().filter_map(|file| fs::read(file).ok()) {
            let metadata: Value = serde_json::from_slice(&text).unwrap();
            let instances = metadata["content"]["checkpoint"]["nodes"]["hoard"]["keyed"].as_array().unwrap();
            self.newest = 0;
            for file in instances.iter().flat_map(|instance| instance["files"].as_array().unwrap()) {
                let size = file["size"].as_u64().unwrap();
                self.seen.insert(file["name"].as_str().unwrap().to_owned(), size);
                self.newest += size;
            }
        }
    }

    /// Waits until `marks` are committed, and returns the bytes that were stored meanwhile.
    fn until_marks(&mut self, job: &mut Job, marks: usize) -> u64 {
        let before: u64 = self.seen.values().sum();
        let mut committed = false;
        while !committed {
            assert!(!job.has_ended(), "{}", job.stderr());
            std::thread::sleep(std::time::Duration::from_millis(50));
            committed = self.project.rows("out").len() >= marks;
            self.look();
        }
        self.seen.values().sum::<u64>() - before
    }
}

fn longest_pause_ms(summary: &str) -> f64 {
    summary.rsplit_once("longest pause ").unwrap().1.split_once(" ms").unwrap().0.parse().unwrap()
}

/// Prints a figure beside the bound that it should stay below, and returns whether it does.
fn report(what: &str, figure: f64, bound: f64, unit: &str) -> bool {
    let outcome = if figure < bound { "met" } else { "MISSED" };
    println!("{what}: {figure:.2} {unit} (target: under {bound} {unit}, {outcome})");
    figure < bound
}

fn large_state(keys: usize) -> bool {
    let project = hoard("rocksdb", VALUE_BYTES, "5s");
    project.write("rows.jsonl", rows(0..keys));
    let mut job = project.start(&["sources.rows.follow=true"]);
    let mut uploads = Uploads { project: &project, seen: HashMap::new(), newest: 0 };
    uploads.until_marks(&mut job, 1);

    let state_bytes = (keys * VALUE_BYTES) as f64;
    assert!(uploads.newest as f64 > 0.95 * state_bytes, "the values were compressed or lost");
    let mut rng = fastrand::Rng::with_seed(1);
    let mut shares = Vec::new();
    for round in 0..ROUNDS {
        project.append("rows.jsonl", rows(rng.choose_multiple(0..keys, keys / 100).into_iter()));
        shares.push(100.0 * uploads.until_marks(&mut job, round + 2) as f64 / state_bytes);
    }
    let running_peak = job.peak_bytes();
    let pause = longest_pause_ms(&job.terminate().succeeds().stderr);
    let resumed = Cost::of(project.command(&["run", "pipeline.toml"]));

    let gb = state_bytes / 1e9;
    let stored_gb = uploads.newest as f64 / 1e9;
    println!("RocksDB: {gb:.2} GB of values, {stored_gb:.2} GB stored");
    println!("  resumed and finished in {:.1} s; uploads in %: {shares:.1?}", resumed.wall.as_secs_f64());
    shares.sort_by(f64::total_cmp);
    let peak_mb = running_peak.max(resumed.peak_bytes) as f64 / 1e6;
    report("longest pause", pause, 100.0, "ms")
        & report(&format!("peak RSS under a budget of {BUDGET}"), peak_mb, 1000.0, "MB")
        & report("median upload after 1% of the keys changed", shares[ROUNDS / 2], 10.0, "%")
}

fn pause(keys: usize) -> bool {
    let project = hoard("memory", 0, "1s");
    // The second pass changes keys while all of them are there.
    project.write("rows.jsonl", rows((0..keys).chain(0..keys)));
    let cost = Cost::of(project.command(&["run", "pipeline.toml"]));
    println!("memory: {}", cost.stderr.lines().last().unwrap());
    report(&format!("longest pause with {keys} keys in memory"), longest_pause_ms(&cost.stderr), 50.0, "ms")
}

fn disk_use(backend: &str, new_keys: usize) -> bool {
    let expiring::DiskUse { early, late } = expiring::disk_use(backend, new_keys);
    let what = format!("{backend}: disk use over 1,000 checkpoints, from {early} to {late} bytes");
    report(&what, late as f64 / early as f64, 1.5, "times")
}

fn main() {
    let scale: f64 = std::env::var("STATE_SCALE").map_or(1.0, |scale| scale.parse().unwrap());
    let scaled = |count: usize| ((count as f64 * scale) as usize).max(100);
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let skips = |part: &str| !chosen.is_empty() && !chosen.iter().any(|name| name == part);
    assert!(!["large", "pause", "disk"].into_iter().all(skips), "the parts are large, pause and disk");
    let all_met = (skips("large") || large_state(scaled(500_000)) & large_state(scaled(5_000_000)))
        & (skips("pause") || pause(scaled(10_000_000)))
        & (skips("disk") || disk_use("memory", scaled(1000)) & disk_use("rocksdb", scaled(1000)));
    std::process::exit(i32::from(!all_met));
}
