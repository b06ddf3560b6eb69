//! Benchmark: wasmill and DuckDB in turn, on everyday jobs over the same file, with their outputs compared.
//!
//! It needs `taskset`, two idle cores, and pip, which fetches DuckDB. `RECORDS` in the environment sets
//! the size. An argument such as `join` or `window` keeps the jobs that have that word in their name.

#[path = "../clicks.rs"]
mod clicks;
mod jobs;

use std::process::Command;

use jobs::{JOBS, Job, PARQUET, view};
use wasmill_tests::{Cost, Project, binary, duckdb_package, size};

/// A command in the project's folder that may use only the first `cores` cores.
fn pinned(project: &Project, cores: usize) -> Command {
    let mut command = Command::new("taskset");
    command.args(["--cpu-list", &format!("0-{}", cores - 1)]).current_dir(project.path(""));
    command
}

fn wasmill(project: &Project, cores: usize) -> Cost {
    let mut command = pinned(project, cores);
    command.arg(binary()).args(["run", "pipeline.toml", "--set", &format!("parallelism={cores}")]);
    Cost::of(command)
}

fn duckdb(project: &Project, sql: &str) -> Cost {
    let script = "import duckdb, sys; duckdb.connect(config={'threads': 2}).execute(sys.argv[1]).fetchall()";
    let mut command = pinned(project, 2);
    command.args(["python3", "-c", script, sql]).env("PYTHONPATH", duckdb_package());
    Cost::of(command)
}

/// Fails unless `out` and `theirs` hold the same rows, and at least one. Both are read as the types of
/// the job's query, so the spelling of a number or a time does not count.
fn compare(project: &Project, job: &Job, view: &str) {
    let Job { name, format, query, .. } = job;
    let digest = |table: &str, files: &str| {
        format!(
            "CREATE TABLE result AS FROM ({query}) LIMIT 0;
            COPY result FROM '{files}' (FORMAT {format});
            CREATE TABLE {table} AS SELECT count(*) AS n, sum(hash(result)) AS digest FROM result;
            DROP TABLE result;"
        )
    };
    let ours = digest("ours", "out/part-*");
    let theirs = digest("theirs", "theirs");
    let check = format!(
        "SELECT CASE WHEN ours.n > 0 AND ours = theirs THEN true
            ELSE error(concat('the outputs of {name} differ: wasmill ', ours, ', DuckDB ', theirs)) END
        FROM ours, theirs"
    );
    duckdb(project, &format!("SET TimeZone = 'UTC'; {view} {ours} {theirs} {check}"));
}

fn main() {
    let records = size("RECORDS", 5_000_000);
    let scratch = Project::new("");
    let data = scratch.path("");
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let is_chosen = |job: &&Job| {
        chosen.iter().all(|word| word == job.name || job.name.split('-').any(|part| part == word))
    };
    // The first start reads DuckDB from the disk, which later ones do not pay for.
    duckdb(&scratch, "SELECT 1");
    println!("{records} clicks. DuckDB's time is less that of starting Python and connecting.\n");
    println!(
        "| job | wasmill, CPU ns | DuckDB, CPU ns | ratio | wall s | peak MiB | gain from a second core |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut ratios = Vec::new();
    for job in JOBS.iter().filter(is_chosen) {
        if job.input == PARQUET {
            clicks::write(&data, clicks::JSON, records);
            duckdb(&scratch, &format!("{} COPY clicks TO '{PARQUET}'", view(&data, clicks::JSON)));
        } else {
            clicks::write(&data, job.input, records);
        }
        let manifest = job.manifest(&data);
        let view = view(&data, job.input);
        let one_core = wasmill(&Project::new(&manifest), 1);
        let project = Project::new(&manifest);
        let ours = wasmill(&project, 2);
        let start = duckdb(&project, "SELECT 1");
        let theirs =
            duckdb(&project, &format!("{view} COPY ({}) TO 'theirs' (FORMAT {})", job.query, job.format));
        compare(&project, job, &view);

        let [our_nanos, their_nanos] = [ours.cpu, theirs.cpu.saturating_sub(start.cpu)]
            .map(|cpu| cpu.as_nanos() as f64 / records as f64);
        let ratio = their_nanos / our_nanos;
        let wall = ours.wall.as_secs_f64();
        let gain = one_core.wall.as_secs_f64() / wall;
        let peak = ours.peak_bytes >> 20;
        let name = job.name;
        println!(
            "| {name} | {our_nanos:.0} | {their_nanos:.0} | {ratio:.2}× | {wall:.2} | {peak} | {gain:.2}× |"
        );
        ratios.push(ratio);
    }
    if !ratios.is_empty() {
        let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
        println!("\nThe geometric mean of the ratios is {mean:.2}×. The target is 2×, with no job below 1×.");
    }
}
