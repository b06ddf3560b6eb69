//! Benchmark: each language's template, a counter for each key that reads a field and emits a record.
//!
//! `RECORDS` in the environment sets the size, and `LANGUAGES`, with commas between them, which ones run.

use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use wait4::Wait4;
use wasmill_tests::{Cost, Project, parse_lines, size};

const LANGUAGES: &[&str] = &["rust", "c", "go", "python", "js"];
/// A key has this many records, so that there are 100,000 keys at the full size.
const VISITS: u64 = 200;
const WARM_STARTS: usize = 5;

/// A filter keeps each key's last record, so that writing the others out is not measured.
const PIPELINE: &str = r#"
parallelism = 1
sources.views = { type = "stdin" }
operators.visits = { type = "wasm", input = "views", key = "user", component = "operator.wasm" }
operators.last = { type = "filter", input = "visits", where = "visits == 200" }
sinks.out = { type = "stdout", input = "last" }
"#;

/// The same work for the host, with no guest. The records have the count in a field that guests ignore.
const BASELINE: &str = r#"
parallelism = 1
sources.views = { type = "stdin" }
operators.last = { type = "filter", input = "views", where = "visits == 200" }
sinks.out = { type = "stdout", input = "last" }
"#;

/// What a long run took.
struct Run {
    cpu: Duration,
    /// Resident memory after a tenth of the records, which is after every key was seen, and after all.
    megabytes: [u64; 2],
    /// How often the host replaced the instance because it neared its memory limit.
    renewals: u64,
}

/// Each project has its own compile cache, which its first run fills.
fn run(project: &Project, manifest: &str) -> Command {
    let mut command = project.command(&["run", manifest]);
    command.env("WASMILL_CACHE", project.path(".cache"));
    command
}

fn resident_megabytes(process: u32) -> u64 {
    let ps = Command::new("ps").args(["-o", "rss=", "-p", &process.to_string()]).output().unwrap();
    String::from_utf8_lossy(&ps.stdout).trim().parse::<u64>().unwrap() * 1024 / 1_000_000
}

/// Feeds the job through a pipe, so that what has been written tells how far it is.
fn long_run(project: &Project, keys: u64) -> Run {
    let [out, log] = ["out.jsonl", "log"].map(|name| std::fs::File::create(project.path(name)).unwrap());
    let mut command = run(project, "long.toml");
    let mut job = command.stdin(Stdio::piped()).stdout(out).stderr(log).spawn().unwrap();
    let mut input = BufWriter::with_capacity(1 << 16, job.stdin.take().unwrap());
    let read = |name| std::fs::read_to_string(project.path(name)).unwrap();
    let mut megabytes = Vec::new();
    for visits in 1..=VISITS {
        for key in 0..keys {
            let line = format_args!(r#"{{"user":"user-{key}","page":"/docs/{visits}","visits":{visits}}}"#);
            writeln!(input, "{line}").unwrap_or_else(|_| panic!("the job ended early:\n{}", read("log")));
        }
        if visits == VISITS / 10 || visits == VISITS {
            input.flush().unwrap();
            megabytes.push(resident_megabytes(job.id()));
        }
    }
    drop(input);
    let ended = job.wait4().unwrap();
    let log = read("log");
    assert!(ended.status.success(), "{log}");
    assert_eq!(parse_lines(&read("out.jsonl")).len() as u64, keys, "every key reaches its full count");
    let renewals = log.split_once("instances_replaced=").map_or(0, |(_, rest)| {
        rest.split(|c: char| !c.is_ascii_digit()).next().and_then(|count| count.parse().ok()).unwrap()
    });
    Run { cpu: ended.rusage.utime + ended.rusage.stime, megabytes: megabytes.try_into().unwrap(), renewals }
}

/// The wall time of the template's own pipeline, with an empty compile cache and then with a full one.
fn start_ups(project: &Project) -> [Duration; 2] {
    let start = || Cost::of(run(project, "pipeline.toml")).wall;
    let cold = start();
    let mut warm = [(); WARM_STARTS].map(|()| start());
    warm.sort();
    [cold, warm[WARM_STARTS / 2]]
}

fn main() {
    let records = size("RECORDS", 20_000_000);
    let chosen = std::env::var("LANGUAGES").unwrap_or_else(|_| LANGUAGES.join(","));
    let keys = u64::max(records / VISITS, 1);
    let columns = |run: Run| {
        let [early, last] = run.megabytes;
        let nanos = run.cpu.as_nanos() / u128::from(keys * VISITS);
        format!("{nanos:>13} {early:>8} {last:>6} {:>8}", run.renewals)
    };
    println!("{} records over {keys} keys; the cost is the whole job's", keys * VISITS);
    println!("language CPU ns/record early MB end MB renewals  cold ms  warm ms  component kB");
    println!("no guest {}", columns(long_run(Project::new("").write("long.toml", BASELINE), keys)));
    for language in chosen.split(',') {
        let project = Project::template(language);
        project.author(&["build"]).succeeds();
        let [cold, warm] = start_ups(&project).map(|time| time.as_millis());
        let run = columns(long_run(project.write("long.toml", PIPELINE), keys));
        let kilobytes = project.path("operator.wasm").metadata().unwrap().len() / 1000;
        println!("{language:<8} {run} {cold:>8} {warm:>8} {kilobytes:>13}");
    }
}
