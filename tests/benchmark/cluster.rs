//! Benchmark: what a shuffle through Kafka costs, and how long a host takes to do another's work.
//!
//! The broker, the S3 server and the hosts all share this machine. `RECORDS` and `ROUNDS` in the
//! environment set the size.

#[allow(dead_code, reason = "the jobs there read files")]
mod bids;

use std::time::{Duration, Instant};

use rustix::process::Signal;
use wasmill_tests::hosts::{self, Host, settle};
use wasmill_tests::{Cost, Job, Project, Service, broker, guest, size, wait_until};

const BIDDERS: u64 = 1_000_000;

fn project() -> Project {
    let single = format!(
        r#"
        parallelism = 4
        checkpoint = {{ dir = "s3://${{S3_BUCKET}}/cluster", interval = "1s" }}
        sources.bids = {{ type = "kafka", brokers = BROKERS, topic = "bids" }}
        sinks.out = {{ type = "kafka", input = "sums", brokers = BROKERS, topic = "sums" }}
        [operators.sums]
        type = "wasm"
        input = "bids"
        key = "bidder"
        component = {:?}
        config = {{ operator = "running-sum", every = 100 }}
        "#,
        guest("bids-guest")
    );
    let project = hosts::project(&single, "group = 'bids'\npartitions = 4");
    project.edit("single.toml", "${S3_BUCKET}/cluster", "${S3_BUCKET}/single");
    project
}

fn load(records: u64) {
    let project = broker::project(
        r#"
        sources.bids = { type = "file", path = "bids.jsonl" }
        sinks.out = { type = "kafka", input = "bids", brokers = BROKERS, topic = "bids", key = "auction" }"#,
    );
    bids::write(&project.path("bids.jsonl"), records, BIDDERS);
    broker::Topic::create("bids", 2);
    project.run(&[]).succeeds();
}

/// The user and system time of the broker's process, which Linux counts in hundredths of a second.
fn broker_cpu() -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", broker::variable("KAFKA_PID"))).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    Duration::from_millis(fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum())
}

fn shuffle(project: &Project, s3: &Service, records: u64, rounds: u64) {
    println!(
        "| shuffle | host, µs a record | broker, µs a record | wall s | peak MiB |\n|---|---|---|---|---|"
    );
    for (name, manifest) in [("in memory", "single.toml"), ("through Kafka", "pipeline.toml")] {
        let run = |_| {
            let mut command = project.command(&["run", manifest, "--fresh", "--overwrite"]);
            command.args(["--set", "sources.bids.stop=latest", "--set", "state.dir=disk"]);
            s3.admit(&mut command);
            let before = broker_cpu();
            let cost = Cost::of(command);
            let handled = cost.stderr.lines().find(|line| line.trim_start().starts_with("sums")).unwrap();
            assert!(handled.replace(',', "").contains(&format!(" {records} in")), "{handled}");
            (cost, broker_cpu() - before)
        };
        let (cost, broker) = (0..rounds).map(run).min_by_key(|(cost, broker)| cost.cpu + *broker).unwrap();
        let [host, broker] = [cost.cpu, broker].map(|cpu| cpu.as_secs_f64() * 1e6 / records as f64);
        let wall = cost.wall.as_secs_f64();
        let peak = cost.peak_bytes >> 20;
        println!("| {name} | {host:.2} | {broker:.2} | {wall:.1} | {peak} |");
    }
}

/// The bytes in the snapshots of a host's partitions.
fn state_bytes(host: &mut Host) -> u64 {
    let status = host.status();
    status["cluster"]["partitions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["state_bytes"].as_u64().unwrap())
        .sum()
}

fn take_over(project: &Project, s3: &Service, records: u64, rounds: u64) {
    let start = |name: &str, args: &[&str]| {
        let mut command = hosts::command(project, name, args);
        s3.admit(&mut command);
        Host::ready(Job::spawn(command))
    };
    let first = start("first", &["--fresh", "--overwrite"]);
    wait_until("the input is read", || {
        std::thread::sleep(Duration::from_millis(200));
        first.page.metric("wasmill_records_in_total{node=\"sums\"}") >= Some(records as f64)
    });
    first.job.terminate().succeeds();

    println!("\n| the other host | its state, MB | until all partitions run, s |\n|---|---|---|");
    for (name, signal) in [("is killed", Signal::KILL), ("is told to stop", Signal::TERM)] {
        for round in 0..rounds {
            // Both start with empty disks, so the heir fetches all that it takes over.
            let [mut heir, mut other] =
                ["heir", "other"].map(|role| start(&format!("{role}-{}-{round}", signal.as_raw()), &[]));
            settle([&mut heir, &mut other]);
            let megabytes = state_bytes(&mut other) as f64 / 1e6;
            let since = Instant::now();
            other.job.signal(signal);
            settle([&mut heir]);
            println!("| {name} | {megabytes:.0} | {:.2} |", since.elapsed().as_secs_f64());
            other.job.wait();
            heir.job.terminate().succeeds();
        }
    }
}

fn main() {
    let records = size("RECORDS", 5_000_000);
    let rounds = size("ROUNDS", 3);
    let s3 = Service::start("s3");
    load(records);
    let project = project();
    shuffle(&project, &s3, records, rounds);
    take_over(&project, &s3, records, rounds);
}
