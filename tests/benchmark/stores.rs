//! Benchmark: upserts and lookups in PostgreSQL and Redis, behind a relay that adds 20 ms to each answer,
//! and a snapshot and a transaction of a followed table, with no relay.
//!
//! `RECORDS` in the environment sets the smaller size. Arguments with a `=` are passed to `--set`.

use std::process::Command;
use std::time::{Duration, Instant};

use wasmill_tests::relay::Relay;
use wasmill_tests::{Cost, Job, Project, Service, size};

const DELAY: Duration = Duration::from_millis(20);

/// Runs `nodes` on records that each have a key of their own.
fn measure(case: &str, records: u64, nodes: &str) {
    let project = Project::new(&format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '1s' }}
         sources.rows = {{ type = 'file', path = 'rows.jsonl' }}
         {nodes}"
    ));
    let row = |id| format!("{{\"id\":{id},\"name\":\"customer {id}\"}}\n");
    project.write("rows.jsonl", (0..records).map(row).collect::<String>());
    let cost = Cost::of(project.run_command(&settings()));
    let wall = cost.wall.as_secs_f64();
    println!(
        "{case:<20} {records:>9} {:>10.0} {:>7.2} {wall:>7.2} {:>8}",
        records as f64 / wall,
        cost.cpu.as_secs_f64(),
        cost.peak_bytes / 1_000_000
    );
}

/// Writes the records, and then looks each up. A record that was not written fails the second job.
fn measure_store(kind: &str, records: u64, keys: &str) {
    measure(
        &format!("{kind} upsert"),
        records,
        &format!("[sinks.out]\ntype = '{kind}'\ninput = 'rows'\n{keys}"),
    );
    let lookup = format!(
        "sinks.out = {{ type = 'stdout', input = 'found' }}
         [operators.found]\ntype = 'lookup'\ninput = 'rows'\non_miss = 'error'\n{keys}"
    );
    measure(&format!("{kind} lookup"), records, &lookup);
}

fn psql(postgres: &Service, statements: &str) {
    let mut psql = Command::new("psql");
    postgres.admit(&mut psql);
    psql.args(["--no-psqlrc", "--command", statements, postgres.variable("POSTGRES_URL")]);
    Job::spawn(psql).wait().succeeds();
}

/// Follows a table of `records` rows through its snapshot, and then through an update of them all. Only the last row
/// of each is printed.
fn measure_changes(postgres: &Service, table: &str, records: u64) {
    let project = Project::new(&format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '1s' }}
        sources.rows = {{ type = 'postgres', url = '{}', table = '{table}', follow = true, slot = '{table}', order = 'id' }}
        operators.last = {{ type = 'filter', input = 'rows', where = 'id >= {records} - 1' }}
        sinks.out = {{ type = 'stdout', input = 'last' }}",
        postgres.variable("POSTGRES_URL")
    ));
    let report = |case: &str, start: Instant, job: &Job| {
        let (wall, peak) = (start.elapsed().as_secs_f64(), job.peak_bytes() / 1_000_000);
        println!("{case:<20} {records:>9} {:>10.0} {:>7} {wall:>7.2} {peak:>8}", records as f64 / wall, "");
    };
    let start = Instant::now();
    let mut job = project.start(&settings());
    job.wait_for_rows(1);
    report("postgres snapshot", start, &job);
    psql(
        postgres,
        &format!("UPDATE {table} SET name = name || '!'; INSERT INTO {table} VALUES ({records}, '')"),
    );
    let start = Instant::now();
    job.wait_for_rows(4);
    report("postgres changes", start, &job);
}

fn settings() -> Vec<String> {
    std::env::args().skip(1).filter(|argument| argument.contains('=')).collect()
}

fn main() {
    let [postgres, redis] = ["postgres", "redis"].map(Service::start);
    let database = postgres.variable("POSTGRES_URL");
    let [far_database, far_keyspace] =
        [database, redis.variable("REDIS_URL")].map(|url| Relay::delayed(url, DELAY).url);
    println!(
        "{:<20} {:>9} {:>10} {:>7} {:>7} {:>8}",
        "case", "records", "records/s", "CPU s", "wall s", "peak MB"
    );
    for records in [1, 10].map(|times| times * size("RECORDS", 50_000)) {
        let table = format!("customers_{records}");
        psql(&postgres, &format!("CREATE TABLE {table} (id int PRIMARY KEY, name text)"));
        measure_store("postgres", records, &format!("url = '{far_database}'\ntable = '{table}'\nkey = 'id'"));
        measure_store("redis", records, &format!("url = '{far_keyspace}'\nkey = '{table}:{{id}}'"));
        measure_changes(&postgres, &table, records);
    }
}
