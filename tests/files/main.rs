//! Files, pipes and sockets as people really have them, and the files that sinks write.

mod arrow;
mod avro;
mod changelogs;
mod columns;
mod debezium;
mod faults;
mod folders;
mod following;
mod http;
mod identity;
mod limits;
mod live;
mod logs;
mod merging;
mod overwrite;
mod pairings;
mod parquet;
mod parquet_source;
mod protobuf;
mod sinks;
mod sources;
mod sql;
mod tables;
mod text;
mod times;

use std::io::Write;
use std::ops::Range;

use wasmill_tests::{Job, Outcome, Project, Value, json, to_lines};

/// A setting that puts the source's bad records in the folder `errors`.
const KEEP_ERRORS: &str = "sinks.errors={ type = 'file', input = 'in.errors', path = 'errors' }";

/// Prints the records of the source `in`, which has these keys.
fn printing(source: &str) -> Project {
    Project::new(&format!(
        "parallelism = 1\nsources.in = {{ {source} }}\nsinks.out = {{ type = 'stdout', input = 'in' }}\n"
    ))
}

/// Copies the records of a file source with these keys to the folder `out`, and takes checkpoints.
fn copying(source: &str) -> Project {
    Project::new(&format!(
        "parallelism = 1\ncheckpoint = {{ dir = 'checkpoints', interval = '20ms' }}\n\
         sources.in = {{ type = 'file', {source} }}\nsinks.out = {{ type = 'file', input = 'in', path = 'out' }}\n"
    ))
}

/// Prints the records of one file. `keys` are further keys of its source.
#[track_caller]
fn read(name: &str, content: impl AsRef<[u8]>, keys: &str) -> Outcome {
    printing(&format!("type = 'file', path = '{name}', {keys}")).write(name, content).run(&[])
}

/// The `rate` for each start of a job that is killed again and again. The first cannot finish in time.
fn paced(start: usize) -> String {
    format!("sources.in.rate={}", if start == 0 { 5 } else { 1000 })
}

fn numbered(numbers: Range<i64>) -> String {
    to_lines(numbers.map(|n| json!({"n": n})))
}

fn numbers(rows: &[Value]) -> Vec<i64> {
    rows.iter().map(|row| row["n"].as_i64().unwrap()).collect()
}

/// Asserts that the folder `out` holds each number below `count` once.
#[track_caller]
fn assert_copied(project: &Project, count: i64) {
    let mut found = numbers(&project.rows("out"));
    found.sort_unstable();
    assert_eq!(found, (0..count).collect::<Vec<_>>());
}

#[track_caller]
fn wait_for_rows(job: &mut Job, project: &Project, count: usize) {
    job.wait_until(&format!("{count} rows are committed"), |_| project.rows("out").len() >= count);
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

/// A zstd frame of one block, which stands for `length` bytes: `content` as it is, or its one byte repeated.
fn zstd_frame(content: &[u8], length: usize) -> Vec<u8> {
    assert!(length <= 128 << 10);
    let block = length << 3 | usize::from(content.len() != length) << 1 | 1;
    [&b"\x28\xb5\x2f\xfd\x00\x58"[..], &block.to_le_bytes()[..3], content].concat()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd_frame(bytes.as_ref(), bytes.as_ref().len())
}
