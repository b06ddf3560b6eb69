//! Runs the real `wasmill` binary in scratch folders. `make test` builds it and the guests first.

mod authoring;
mod cost;
mod digest;
mod flights;
mod http;
mod job;
mod project;
mod service;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use authoring::built;
pub use cost::Cost;
pub use digest::Digest;
pub use flights::{assert_flights_exact, flights};
pub use http::{Client, Response, port_after};
pub use job::{Job, Outcome};
pub use project::Project;
pub use serde_json::{Value, json};
pub use service::Service;

/// How long a test waits for anything. It only keeps a hang from lasting for ever.
const PATIENCE: Duration = Duration::from_secs(300);

/// A file or folder of the repository, which must exist.
pub fn repository(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    path.canonicalize().unwrap_or_else(|_| panic!("{} is missing; `make test` builds it", path.display()))
}

/// The component built from the workspace's guest crate of this name.
pub fn guest(package: &str) -> PathBuf {
    repository(&format!("target/wasm32-wasip2/release/{}.wasm", package.replace('-', "_")))
}

/// Where the tests keep what they install.
pub fn build_cache() -> PathBuf {
    let home = || std::env::home_dir().expect("there is a home folder").join(".cache");
    std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("wasmill-build")
}

/// The size of a benchmark, which an environment variable may set.
pub fn size(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect("a size is a whole number"))
}

/// The bytes of one edition of `editions-guest`.
pub fn edition(mark: char) -> Vec<u8> {
    let mut wasm = std::fs::read(guest("editions-guest")).unwrap();
    let at = wasm.windows(9).position(|bytes| bytes == b"edition=1").unwrap();
    wasm[at + 8] = mark as u8;
    wasm
}

/// Returns once `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The rows of JSON Lines text.
#[track_caller]
pub fn parse_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
        .collect()
}

/// Rows as JSON Lines text.
pub fn to_lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// Asserts that two lists hold the same rows the same number of times, in any order.
#[track_caller]
pub fn assert_same_rows(found: &[Value], expected: &[Value]) {
    let mut surplus = std::collections::BTreeMap::<String, i64>::new();
    for (rows, weight) in [(found, 1), (expected, -1)] {
        for mut row in rows.iter().cloned() {
            row.sort_all_objects();
            *surplus.entry(row.to_string()).or_default() += weight;
        }
    }
    let some = |sign| surplus.iter().filter(|(_, n)| n.signum() == sign).take(5).collect::<Vec<_>>();
    let (unexpected, missing) = (some(1), some(-1));
    assert!(
        unexpected.is_empty() && missing.is_empty(),
        "found {} rows for {}\nunexpected: {unexpected:#?}\nmissing: {missing:#?}",
        found.len(),
        expected.len()
    );
}
