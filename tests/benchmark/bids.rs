//! The input and the jobs that the `flink` and `scaling` benchmarks share.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use wasmill_tests::{Project, guest};

/// The names of the jobs.
pub const JOBS: [&str; 6] = ["filter", "tumbling", "sliding", "session", "value-state", "map-state"];

/// Writes bids of about 130 bytes. Ten come in a millisecond, up to a second out of order. A thousand
/// auctions are open at a time, the busiest 1% of bidders place 10% of the bids, and 1% of the prices
/// pass the filter.
pub fn write(path: &Path, records: u64, bidders: u64) {
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path).unwrap());
    let mut rng = fastrand::Rng::with_seed(1);
    let letters: String = (0..65_536 + 40).map(|_| rng.lowercase()).collect();
    for id in 0..records {
        let auction = id / 100 + rng.u64(..1000);
        let bidder = (rng.f64().powi(2) * bidders as f64) as u64;
        let price = rng.u64(1..=1_000_000);
        let channel = ["web", "ios", "android", "partner"][rng.usize(..4)];
        let ts = 1_700_000_000_000 + id / 10 - rng.u64(..1000);
        let extra = &letters[rng.usize(..65_536)..][..40];
        let numbers = format_args!(r#""auction":{auction},"bidder":{bidder},"price":{price}"#);
        writeln!(file, r#"{{{numbers},"channel":"{channel}","ts":{ts},"extra":"{extra}"}}"#).unwrap();
    }
    // Otherwise the first run would compete with the writing of these pages.
    file.into_inner().unwrap().sync_all().unwrap();
}

/// One of [`JOBS`] from `input` to the folder `out`, at parallelism 2 with a checkpoint every second.
pub fn project(job: &str, backend: &str, input: &Path) -> Project {
    let window = |key, window, more| {
        format!(
            "type = 'window'\ninput = 'bids'\nkey = '{key}'\nwindow = {{ {window} }}\naggregate.n = 'count()'\n{more}"
        )
    };
    let wasm = |config| {
        format!(
            "type = 'wasm'\ninput = 'bids'\nkey = 'bidder'\ncomponent = {:?}\nconfig = {{ {config} }}",
            guest("bids-guest")
        )
    };
    let operator = match job {
        "filter" => "type = 'map'\ninput = 'dear'\nkeep = ['auction', 'bidder', 'price']\n\
                     [operators.dear]\ntype = 'filter'\ninput = 'bids'\nwhere = 'price > 990000'"
            .to_owned(),
        "tumbling" => window("auction", "type = 'tumbling', size = '10s'", "aggregate.total = 'sum(price)'"),
        "sliding" => window("auction", "type = 'sliding', size = '10s', slide = '2s'", ""),
        "session" => window("bidder", "type = 'session', gap = '10s'", ""),
        "value-state" => wasm("operator = 'running-sum', every = 100"),
        "map-state" => wasm("operator = 'repeat-bids'"),
        _ => panic!("the jobs are {JOBS:?}"),
    };
    Project::new(&format!(
        r#"
        parallelism = 2
        state = {{ backend = "{backend}", memory = "512MiB", dir = "work" }}
        checkpoint = {{ dir = "checkpoints", interval = "1s" }}
        sources.bids = {{ type = "file", path = {input:?}, time = {{ field = "ts", unit = "ms", max_delay = "1s" }} }}
        sinks.out = {{ type = "file", input = "job", path = "out" }}
        [operators.job]
        {operator}
        "#
    ))
}
