//! The largest record, depth and key, and input that is far past them.

use std::fs::File;
use std::os::unix::fs::FileExt;

use wasmill_tests::{Cost, Project, json};

use crate::{KEEP_ERRORS, gzip, numbered, numbers, printing, read, zstd_frame};

const MIB: usize = 1 << 20;
const TOO_LARGE: &str = "over the limit of 16 MiB";

fn peak_bytes(project: &Project) -> u64 {
    Cost::of_test(project.command(&["run", "pipeline.toml", "--overwrite", "--set", KEEP_ERRORS])).peak_bytes
}

#[test]
fn a_record_may_have_16_mib() {
    let record = |bytes: usize| format!("{{\"a\":\"{}\"}}\n", "x".repeat(bytes - 8));
    assert!(read("in.jsonl", record(16 * MIB), "").succeeds().stdout == record(16 * MIB));
    let refused = read("in.jsonl", record(16 * MIB + 1), "").exits(1).says(&[TOO_LARGE, "line 1"]);
    assert!(refused.stderr.len() < 5000);
}

#[test]
fn a_record_may_be_nested_100_deep() {
    let nested = |depth| format!("{}1{}\n", "{\"a\":".repeat(depth), "}".repeat(depth));
    assert_eq!(read("in.jsonl", nested(100), "").succeeds().stdout, nested(100));
    for text in [nested(101), nested(200_000), format!("[{}]", nested(200_000)), "[".repeat(MIB)] {
        read("in.json", text, "").exits(1).says(&["nested more than 100 deep"]);
    }
}

#[test]
fn a_key_may_have_32_kib() {
    let project = printing("type = 'file', path = 'in.jsonl'");
    let each = "operators.each={ type = 'window', input = 'in', key = 'k', window = { type = 'count', size = 1 }, \
                aggregate = { n = 'count()' } }";
    let run = |bytes: usize| {
        project.write("in.jsonl", json!({"k": "x".repeat(bytes - 2)}).to_string());
        project.run(&[each, "sinks.out.input=each"])
    };
    assert_eq!(numbers(&run(32 << 10).succeeds().rows()), [1]);
    run((32 << 10) + 1).exits(1).says(&["the key is over the limit of 32 KiB"]);
}

#[test]
fn a_line_of_2_gb_is_refused_and_passed_over_in_bounded_memory() {
    let project = printing("type = 'file', path = 'in.jsonl'");
    project.write("in.jsonl", numbered(0..1));
    // The line is a hole in the file, so it takes no room.
    let file = File::options().write(true).open(project.path("in.jsonl")).unwrap();
    file.write_all_at(format!("\n{}", numbered(1..2)).as_bytes(), 2 << 30).unwrap();
    project.run(&[]).exits(1).says(&[TOO_LARGE, "line 2"]);

    project.edit("pipeline.toml", "type = 'stdout'", "type = 'file', path = 'out'");
    // A child starts with the peak of this process, so the benchmark has the close figure.
    assert!(peak_bytes(&project) < 1 << 30);
    assert_eq!((numbers(&project.rows("out")), project.rows("errors").len()), (vec![0, 1], 1));
}

#[test]
fn a_small_file_that_expands_to_100_gb_is_refused() {
    let project = printing("type = 'file', path = 'in.gz'");
    project.write("in.gz", gzip(vec![b'x'; MIB]).repeat(100_000));
    for format in ["jsonl", "csv", "lines"] {
        project.run(&[&format!("sources.in.format={format}")]).exits(1).says(&[TOO_LARGE]);
    }
    // With bad records set aside it would be unpacked to its end, for nothing.
    let project = printing("type = 'file', path = 'in.log.zst'");
    project.write("in.log.zst", zstd_frame(b"x", 128 << 10).repeat(800_000));
    project.run(&[KEEP_ERRORS]).exits(1).says(&["in.log.zst", "4 GiB with no record"]);
}

#[test]
fn a_header_over_the_limit_is_not_replaced_by_a_row() {
    let project = printing("type = 'file', path = 'in.csv'");
    project.write("in.csv", format!("{},b\nx,y\nz,w\n", "a".repeat(16 * MIB)));
    assert_eq!(project.run(&[KEEP_ERRORS]).exits(1).says(&["the header", TOO_LARGE]).stdout, "");
}
