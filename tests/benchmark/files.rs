//! Benchmark: the memory that reading and writing files takes, as the input grows and past the limits.
//!
//! `RECORDS` in the environment sets the size of the smaller input. It fails if memory is not bounded.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use flate2::Compression;
use flate2::write::GzEncoder;
use wasmill_tests::{Cost, Project, size};

const MIB: u64 = 1 << 20;
const KEEP_ERRORS: &str = "sinks.errors={ type = 'file', input = 'in.errors', path = 'errors' }";
/// An input's name, and the format that it is written in.
const PAIRS: [(&str, &str); 6] = [
    ("in.jsonl", "jsonl"),
    ("in.json", "jsonl"),
    ("in.log", "jsonl"),
    ("in.csv", "csv"),
    ("in.jsonl.gz", "parquet"),
    ("in.csv.gz", "jsonl"),
];

fn project(input: &str, format: &str) -> Project {
    Project::new(&format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '1s' }}\n\
         sources.in = {{ type = 'file', path = '{input}' }}\n\
         sinks.out = {{ type = 'file', input = 'in', path = 'out', format = '{format}' }}\n"
    ))
}

fn write_input(project: &Project, name: &str, records: u64) {
    let file = File::create(project.path(name)).unwrap();
    let mut out = BufWriter::new(match name.ends_with(".gz") {
        true => Box::new(GzEncoder::new(file, Compression::fast())) as Box<dyn Write>,
        false => Box::new(file),
    });
    let is_table = name.contains(".csv");
    let is_array = name.ends_with(".json");
    out.write_all(if is_table { b"id,at,user,price,note\n" } else { b"" }).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for id in 0..records {
        let at = 1_700_000_000_000 + id;
        let user = rng.u32(..100_000);
        let price = rng.u16(..);
        let note = rng.u128(..);
        let (before, after) = if is_array { (if id == 0 { "[" } else { "," }, "") } else { ("", "\n") };
        match is_table {
            true => writeln!(out, "{id},{at},u{user},{price}.5,n{note:x}"),
            false => write!(
                out,
                r#"{before}{{"id":{id},"at":{at},"user":"u{user}","price":{price}.5,"note":"n{note:x}"}}{after}"#
            ),
        }
        .unwrap();
    }
    out.write_all(if is_array { b"]" } else { b"" }).unwrap();
    out.flush().unwrap();
}

fn copy(input: &str, format: &str, records: u64) -> Cost {
    let project = project(input, format);
    write_input(&project, input, records);
    let cost = Cost::of(project.command(&["run", "pipeline.toml"]));
    assert!(cost.stderr.replace(',', "").contains(&format!(" {records} written")), "{}", cost.stderr);
    cost
}

fn past_the_limits(case: &str, project: &Project, keeps_errors: bool, status: i32) {
    let mut command = project.command(&["run", "pipeline.toml", "--fresh", "--overwrite"]);
    command.args(keeps_errors.then_some(["--set", KEEP_ERRORS]).into_iter().flatten());
    let Cost { wall, peak_bytes, .. } = Cost::of_exit(command, status);
    let errors = if keeps_errors { "set aside" } else { "stop the job" };
    println!("{case:<20} {errors:<13} {status:>6} {:>7.2} {:>8}", wall.as_secs_f64(), peak_bytes / 1_000_000);
    assert!(peak_bytes < 128 * MIB, "memory is not bounded");
}

fn main() {
    let records = size("RECORDS", 1_000_000);
    println!("{records} records, and ten times as many");
    println!(
        "{:<12} {:<8} {:>8} {:>12} {:>14}",
        "input", "output", "peak MB", "peak MB, 10x", "records/CPU-s"
    );
    for (input, format) in PAIRS {
        let [small, large] = [records, 10 * records].map(|records| copy(input, format, records));
        let speed = 10.0 * records as f64 / large.cpu.as_secs_f64();
        let [small, large] = [small.peak_bytes, large.peak_bytes];
        println!("{input:<12} {format:<8} {:>8} {:>12} {speed:>14.0}", small / 1_000_000, large / 1_000_000);
        assert!(large < small + small / 4 + 8 * MIB, "memory grows with the input");
    }

    println!("\n{:<20} {:<13} {:>6} {:>7} {:>8}", "input", "bad records", "status", "wall s", "peak MB");
    let line = project("in.jsonl", "jsonl");
    // The line is a hole in the file, after a first byte, since zeros at the start are passed over.
    let file = File::create(line.path("in.jsonl")).unwrap();
    file.write_all_at(b"x", 0).unwrap();
    file.write_all_at(b"\n{}\n", 2_000_000_000).unwrap();
    past_the_limits("a line of 2 GB", &line, false, 1);
    past_the_limits("a line of 2 GB", &line, true, 0);

    let bomb = project("in.jsonl.gz", "jsonl");
    let mut member = GzEncoder::new(Vec::new(), Compression::best());
    (0..100).for_each(|_| member.write_all(&[b'x'; 100_000]).unwrap());
    let member = member.finish().unwrap();
    let mut file = File::create(bomb.path("in.jsonl.gz")).unwrap();
    (0..10_000).for_each(|_| file.write_all(&member).unwrap());
    past_the_limits("gzip of 100 GB", &bomb, false, 1);
    past_the_limits("gzip of 100 GB", &bomb, true, 1);
}
