//! Benchmark: the host's CPU for a record that is written to a file in each format of records, and read back.
//!
//! `RECORDS` in the environment sets the size.

#[allow(dead_code, reason = "the jobs there read JSON")]
mod bids;

use wasmill_tests::{Cost, Project, json, size};

const PROTO: &str = "syntax = 'proto3'; message Bid {
    int64 auction = 1; int64 bidder = 2; int64 price = 3; string channel = 4; int64 ts = 5; string extra = 6;
}";

fn main() {
    let records = size("RECORDS", 5_000_000);
    let project = Project::new("");
    bids::write(&project.path("bids.jsonl"), records, 100_000);
    let field = |name| json!({"name": name, "type": if ["channel", "extra"].contains(&name) { "string" } else { "long" }});
    let fields = ["auction", "bidder", "price", "channel", "ts", "extra"].map(field);
    project.write("bid.proto", PROTO);
    project.write("bid.avsc", json!({"type": "record", "name": "Bid", "fields": fields}).to_string());
    // The microseconds for each record of a job that has this source and this sink.
    let micros = |source: &str, sink: &str| {
        let manifest = format!(
            "parallelism = 1
             sources.bids = {{ type = 'file', {source} }}
             operators.paid = {{ type = 'filter', input = 'bids', where = 'price > 0' }}
             sinks.out = {{ input = 'paid', {sink} }}"
        );
        let cost = Cost::of(project.write("pipeline.toml", manifest).command(&["run", "pipeline.toml"]));
        assert!(cost.stderr.replace(',', "").contains(&format!(" {records} written")), "{}", cost.stderr);
        cost.cpu.as_secs_f64() * 1e6 / records as f64
    };
    println!("| format | from JSON to it, µs a record | reading it, µs a record |\n|---|---|---|");
    let proto = ", schema = 'bid.proto'";
    for (format, to_write, to_read) in [
        ("json", "", ""),
        ("protobuf", proto, proto),
        ("avro", ", schema = 'bid.avsc'", ""),
        ("debezium-json", "", ""),
    ] {
        let files = format!("path = '{format}', format = '{format}'");
        let writing = micros("path = 'bids.jsonl'", &format!("type = 'file', {files}{to_write}"));
        let reading = micros(&format!("{files}{to_read}"), "type = 'blackhole'");
        println!("| {format} | {writing:.2} | {reading:.2} |");
    }
}
