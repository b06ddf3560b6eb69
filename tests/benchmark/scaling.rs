//! Benchmark: how the cost of a record changes with cores, keys and the length of the input.
//!
//! It needs `taskset` and two idle cores. `RECORDS` and `ROUNDS` in the environment set the size.

mod bids;

use std::path::Path;
use std::process::Command;

use wasmill_tests::{Cost, Digest, Project, size};

/// Runs a checked project on `cores`, at that parallelism.
fn run(project: &Project, cores: usize) -> Cost {
    let mut pinned = Command::new("taskset");
    pinned.args(["--cpu-list", &format!("0-{}", cores - 1)]).arg(project.command(&[]).get_program());
    pinned.args(["run", "pipeline.toml", "--fresh", "--overwrite", "--set", &format!("parallelism={cores}")]);
    pinned.current_dir(project.path(""));
    Cost::of(pinned)
}

/// A project whose guest has been compiled, so that no run pays for that.
fn checked(job: &str, input: &Path) -> Project {
    let project = bids::project(job, "memory", input);
    project.check().succeeds();
    project
}

fn compare_cores(records: u64, rounds: u64) {
    let scratch = Project::new("");
    let input = scratch.path("bids.jsonl");
    bids::write(&input, records, 100_000);
    println!("{records} records in one file, the fastest of {rounds} runs\n");
    println!("| job | one core, s | two cores, s | gain |\n|---|---|---|---|");
    for job in bids::JOBS {
        let project = checked(job, &input);
        let mut fastest = [f64::MAX; 2];
        // They take turns, so that a slow spell of the machine does not fall on one alone.
        for cores in (0..rounds).flat_map(|_| [1, 2]) {
            fastest[cores - 1] = fastest[cores - 1].min(run(&project, cores).wall.as_secs_f64());
        }
        let [one, two] = fastest;
        println!("| {job} | {one:.2} | {two:.2} | {:.2}× |", one / two);
    }
}

fn compare_sizes(records: u64) {
    let scratch = Project::new("");
    let [usual, many_keys, long] =
        ["bids.jsonl", "many-keys.jsonl", "long.jsonl"].map(|name| scratch.path(name));
    bids::write(&usual, records, 100_000);
    bids::write(&many_keys, records, 1_000_000);
    bids::write(&long, 10 * records, 100_000);

    println!("\n| value-state | CPU ns a record | against the first | peak MiB |\n|---|---|---|---|");
    let mut first = None;
    for (input, records, keys) in
        [(usual, records, 100_000), (many_keys, records, 1_000_000), (long, 10 * records, 100_000)]
    {
        let project = checked("value-state", &input);
        let cost = run(&project, 2);
        // A key gives a row for each hundred of its records.
        let hundreds = records / 100;
        let rows = Digest::of_folder(&project, "out").rows;
        assert!(
            (hundreds.saturating_sub(keys)..=hundreds).contains(&rows),
            "{rows} rows of {records} records"
        );
        let nanos = cost.cpu.as_nanos() as f64 / records as f64;
        let ratio = nanos / *first.get_or_insert(nanos);
        println!("| {records} records, {keys} keys | {nanos:.0} | {ratio:.2}× | {} |", cost.peak_bytes >> 20);
    }
}

fn main() {
    let records = size("RECORDS", 4_000_000);
    compare_cores(records, size("ROUNDS", 2));
    compare_sizes(records);
}
