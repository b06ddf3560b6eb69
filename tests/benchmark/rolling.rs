//! Benchmark: 30 rolling figures, over a million keys and over a few keys with full histories.
//!
//! `KEYS` and `RECORDS` in the environment set the sizes. Arguments with a `=` are passed to `--set`.

use std::fs::File;
use std::io::{BufWriter, Write};

use wasmill_tests::{Cost, Project, size};

const HOUR_MS: u64 = 3_600_000;
/// The input lasts twice as long as the longest figure, so that buckets expire.
const INPUT_MS: u64 = 14 * 24 * HOUR_MS;
const SPANS: [&str; 5] = ["1h", "6h", "1d", "3d", "7d"];
const AGGREGATES: [(&str, &str); 6] = [
    ("n", "of = 'count()'"),
    ("total", "of = 'sum(cents)'"),
    ("mean", "of = 'avg(cents)'"),
    ("most", "of = 'max(cents)'"),
    ("declined", "of = 'count()', where = 'status == \"declined\"'"),
    ("merchants", "of = 'count_distinct(merchant)'"),
];

/// The figures go to a filter that keeps the last record, so that writing them out is not measured.
fn manifest(records: u64) -> String {
    let figure = |span| AGGREGATES.map(|(name, of)| format!("{name}_{span} = {{ {of}, over = '{span}' }}\n"));
    format!(
        "[sources.payments]\ntype = 'file'\npath = 'payments.jsonl'\ntime = {{ field = 'ts', unit = 'ms' }}\n\
         [operators.figures]\ntype = 'rolling'\ninput = 'payments'\nkey = 'card'\nbucket = '1h'\n\
         [operators.figures.aggregate]\n{}\
         [operators.last]\ntype = 'filter'\ninput = 'figures'\nwhere = 'id == {records}'\n\
         [sinks.out]\ntype = 'file'\ninput = 'last'\npath = 'out'\n",
        SPANS.map(figure).as_flattened().concat()
    )
}

/// Writes the input, in which every key appears, and returns the last record's total over 7 days.
fn write_input(project: &Project, keys: u64, records: u64) -> u64 {
    let mut file = BufWriter::new(File::create(project.path("payments.jsonl")).unwrap());
    let mut rng = fastrand::Rng::with_seed(1);
    let mut total = 0;
    let time_of = |id: u64| (id - 1) * INPUT_MS / records;
    for id in 1..=records {
        let card = match id {
            _ if id == records => 0,
            _ if id <= keys => id - 1,
            _ => rng.u64(..keys),
        };
        let ts = time_of(id);
        let cents = rng.u64(100..50_000);
        let merchant = card % 1000 + rng.u64(..20);
        let status = if rng.u8(..20) == 0 { "declined" } else { "approved" };
        let rest = format_args!(r#""cents":{cents},"merchant":"m{merchant}","status":"{status}""#);
        writeln!(file, r#"{{"id":{id},"ts":{ts},"card":{card},{rest}}}"#).unwrap();
        if card == 0 && time_of(records) / HOUR_MS - ts / HOUR_MS < 7 * 24 {
            total += cents;
        }
    }
    file.flush().unwrap();
    total
}

fn measure(case: &str, keys: u64, records: u64) {
    let project = Project::new(&manifest(records));
    let total = write_input(&project, keys, records);
    let mut command = project.command(&["run", "pipeline.toml", "--set", "parallelism=2"]);
    for setting in std::env::args().skip(1).filter(|argument| argument.contains('=')) {
        command.arg("--set").arg(setting);
    }
    let cost = Cost::of(command);
    assert_eq!(project.rows("out")[0]["total_7d"], total);
    let cpu = cost.cpu.as_secs_f64();
    println!(
        "{case:<28} {keys:>9} {records:>9} {:>13.0} {:>7.1} {:>7.1} {:>8}",
        records as f64 / cpu,
        cpu,
        cost.wall.as_secs_f64(),
        cost.peak_bytes / 1_000_000
    );
}

fn main() {
    let keys = size("KEYS", 1_000_000);
    let records = size("RECORDS", 4 * keys);
    let buckets = INPUT_MS / HOUR_MS;
    println!("30 figures over up to 168 buckets");
    println!(
        "{:<28} {:>9} {:>9} {:>13} {:>7} {:>7} {:>8}",
        "case", "keys", "records", "records/CPU-s", "CPU s", "wall s", "peak MB"
    );
    measure("many keys", keys, records);
    measure("100 records a key and bucket", (records / buckets / 100).max(1), records);
    measure("1 record a key and bucket", (records / 4 / buckets).max(1), records / 4);
}
