//! Benchmark: each kind of window, and what each optimisation saves.
//!
//! `RECORDS` in the environment sets the size. Arguments with a `=` are passed to `--set`.

use std::fs::File;
use std::io::{BufWriter, Write};

use wasmill_tests::{Cost, Project, assert_same_rows, size};

const START_MS: u64 = 1_700_000_000_000;
const DAY_MS: u64 = 86_400_000;
const TOTALS: &str = "aggregate = { n = 'count()', total = 'sum(price)' }";

/// Bids with two times. By `ts` ten come in a millisecond, up to a second out of order, and by `slow`
/// they span two days. `shop` has 100 values, and `hot` is the same in nine records of ten.
fn write_input(project: &Project, records: u64) {
    let mut file = BufWriter::new(File::create(project.path("bids.jsonl")).unwrap());
    let mut rng = fastrand::Rng::with_seed(1);
    for id in 0..records {
        let auction = id / 100 + rng.u64(..1000);
        let bidder = (rng.f64().powi(2) * 100_000.0) as u64;
        let ts = START_MS + id / 10 - rng.u64(..1000);
        let slow = START_MS + id * 2 * DAY_MS / records;
        let price = rng.u64(1..=1_000_000);
        let shop = rng.u8(..100);
        let hot = if rng.u8(..10) > 0 { 0 } else { auction };
        let keys = format_args!(r#""auction":{auction},"bidder":{bidder},"shop":{shop},"hot":{hot}"#);
        writeln!(file, r#"{{{keys},"price":{price},"ts":{ts},"slow":{slow}}}"#).unwrap();
    }
    file.flush().unwrap();
}

struct Bench {
    project: Project,
    records: u64,
}

impl Bench {
    /// Runs a window operator into the folder `out`, prints its cost, and returns its CPU seconds.
    fn measure(&self, case: &str, time: &str, operator: &str) -> f64 {
        let manifest = format!(
            "parallelism = 2\n[sources.bids]\ntype = 'file'\npath = 'bids.jsonl'\n\
             time = {{ field = '{time}', unit = 'ms', max_delay = '1s' }}\n\
             [sinks.out]\ntype = 'file'\ninput = 'op'\npath = 'out'\n\
             [operators.op]\ntype = 'window'\ninput = 'bids'\n{operator}\n"
        );
        let mut command =
            self.project.write("pipeline.toml", manifest).command(&["run", "pipeline.toml", "--overwrite"]);
        for setting in std::env::args().skip(1).filter(|argument| argument.contains('=')) {
            command.arg("--set").arg(setting);
        }
        let cost = Cost::of(command);
        let cpu = cost.cpu.as_secs_f64();
        let wall = cost.wall.as_secs_f64();
        let nanos = cpu * 1e9 / self.records as f64;
        println!("{case:<44} {nanos:>13.0} {cpu:>7.2} {wall:>7.2}");
        cpu
    }

    /// Runs an operator with the optimisations and without, and checks that the results agree.
    fn compare(&self, case: &str, time: &str, operator: &str) {
        self.measure(case, time, operator);
        let optimised = self.project.rows("out");
        self.measure("  optimize = false", time, &format!("optimize = false\n{operator}"));
        assert_same_rows(&optimised, &self.project.rows("out"));
    }
}

fn main() {
    let records = size("RECORDS", 5_000_000);
    let bench = Bench { project: Project::new(""), records };
    write_input(&bench.project, records);
    let operator = |key: &str, window: &str, aggregates: &str| {
        format!("key = '{key}'\nwindow = {{ {window} }}\n{aggregates}")
    };
    let tumbling = "type = 'tumbling', size = '10s'";
    println!("{records} records; each figure is for the whole job, from file to file");
    println!("{:<44} {:>13} {:>7} {:>7}", "case", "CPU ns/record", "CPU s", "wall s");

    bench.measure("tumbling 10s by auction", "ts", &operator("auction", tumbling, TOTALS));
    bench.measure(
        "session 10s by bidder",
        "ts",
        &operator("bidder", "type = 'session', gap = '10s'", TOTALS),
    );
    bench.measure("count 100 by bidder", "ts", &operator("bidder", "type = 'count', size = 100", TOTALS));
    let sliding = operator("auction", "type = 'sliding', size = '10s', slide = '2s'", TOTALS);
    bench.compare("panes: sliding 10s every 2s by auction", "ts", &sliding);
    bench.compare(
        "mini-batch: session 10s by shop",
        "ts",
        &operator("shop", "type = 'session', gap = '10s'", TOTALS),
    );
    bench.compare("local-global: 90% of records on one key", "ts", &operator("hot", tumbling, TOTALS));
    let distinct = "aggregate.bidders = 'count_distinct(bidder)'\n\
                    aggregate.dear = 'count_distinct(bidder) where price > 100000'\n\
                    aggregate.cheap = 'count_distinct(bidder) where price < 900000'";
    bench.compare(
        "shared set: three distinct counts by auction",
        "ts",
        &operator("auction", tumbling, distinct),
    );

    // The number of results does not grow with the input, so a longer input shows what a record costs.
    for records in [records, 4 * records] {
        let bench = Bench { project: Project::new(""), records };
        write_input(&bench.project, records);
        let day = operator("shop", "type = 'tumbling', size = '24h'", TOTALS);
        let day = bench.measure("tumbling 24h by shop", "slow", &day);
        let by_minute = operator("shop", "type = 'sliding', size = '24h', slide = '1m'", TOTALS);
        let ratio = bench.measure("sliding 24h every 1m by shop", "slow", &by_minute) / day;
        println!("  {ratio:.2} times, for {records} records and 432,000 results (target: at most 2)");
    }
}
