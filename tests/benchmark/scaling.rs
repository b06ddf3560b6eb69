//! Benchmark: how the cost of a record changes with cores, keys and the length of the input.
//!
//! It needs `taskset` and two idle cores. `RECORDS` and `ROUNDS` in the environment set the size.

mod bids;

use std::path::Path;
use std::process::Command;

use wasmill_tests::{Cost, Project, size};

/// The fastest of some runs on `cores`, at that parallelism.
fn measure(job: &str, input: &Path, cores: usize, rounds: u64) -> Cost {
    let project = bids::project(job, "memory", input);
    project.check().succeeds();
    let run = |_| {
        let mut pinned = Command::new("taskset");
        pinned.args(["--cpu-list", &format!("0-{}", cores - 1)]).arg(project.command(&[]).get_program());
        pinned.args([
            "run",
            "pipeline.toml",
            "--fresh",
            "--overwrite",
            "--set",
            &format!("parallelism={cores}"),
        ]);
        pinned.current_dir(project.path(""));
        Cost::of(pinned)
    };
    (0..rounds).map(run).min_by_key(|cost| cost.wall).unwrap()
}

fn main() {
    let (records, scratch) = (size("RECORDS", 20_000_000), Project::new(""));
    let (rounds, short) = (size("ROUNDS", 3), scratch.path("short.jsonl"));
    bids::write(&short, records / 4, 100_000);
    let (usual, many_keys) = (scratch.path("bids.jsonl"), scratch.path("many-keys.jsonl"));
    bids::write(&usual, records, 100_000);
    bids::write(&many_keys, records, 1_000_000);
    std::fs::create_dir(scratch.path("long")).unwrap();
    for copy in 0..10 {
        std::fs::hard_link(&usual, scratch.path(&format!("long/{copy}.jsonl"))).unwrap();
    }

    println!("| job | one core, s | two cores, s | gain |\n|---|---|---|---|");
    for job in bids::JOBS {
        let [one, two] = [1, 2].map(|cores| measure(job, &short, cores, rounds).wall.as_secs_f64());
        println!("| {job} | {one:.2} | {two:.2} | {:.2}× |", one / two);
    }

    println!("\n| value-state | CPU ns a record | against the first | peak MiB |\n|---|---|---|---|");
    let mut first = None;
    for (input, records, keys, rounds) in [
        (usual, records, 100_000, rounds),
        (many_keys, records, 1_000_000, rounds),
        (scratch.path("long"), 10 * records, 100_000, 1),
    ] {
        let cost = measure("value-state", &input, 2, rounds);
        let nanos = cost.cpu.as_nanos() as f64 / records as f64;
        let ratio = nanos / *first.get_or_insert(nanos);
        println!("| {records} records, {keys} keys | {nanos:.0} | {ratio:.2}× | {} |", cost.peak_bytes >> 20);
    }
}
