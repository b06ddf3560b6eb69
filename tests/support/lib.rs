//! Runs the real `wasmill` binary in scratch folders. `make test` builds it and the guests first.

mod authoring;
pub mod broker;
mod browser;
mod cost;
mod digest;
mod flights;
pub mod hosts;
mod http;
mod job;
pub mod peer;
mod project;
pub mod receiver;
pub mod registry;
pub mod relay;
mod rows;
mod service;
pub mod strain;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use authoring::{built, fraud_component};
pub use browser::Browser;
pub use cost::Cost;
pub use digest::Digest;
pub use flights::{assert_flights_exact, flights};
pub use http::{Client, Response, port_after};
pub use job::{Job, Outcome};
pub use project::{Project, copy_folder};
pub use rows::{assert_same_rows, final_rows, parse_lines, to_lines};
pub use serde_json::{Value, json};
pub use service::Service;

/// How long a test waits for anything. It only keeps a hang from lasting for ever.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// A file or folder of the repository, which must exist.
pub fn repository(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    path.canonicalize().unwrap_or_else(|_| panic!("{} is missing; `make test` builds it", path.display()))
}

/// The `wasmill` to run: for tests the one that is built with `tests/checks.toml`, and for benchmarks the fast one.
pub fn binary() -> PathBuf {
    repository(if cfg!(debug_assertions) {
        "target/checked/release/wasmill"
    } else {
        "target/release/wasmill"
    })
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

/// The folder that holds this version of a Python package, without its dependencies. It is installed once.
pub fn python_package(name: &str, version: &str) -> PathBuf {
    let folder = build_cache().join(format!("{name}-{version}"));
    if !folder.exists() {
        std::fs::create_dir_all(build_cache()).unwrap();
        let draft = tempfile::tempdir_in(build_cache()).unwrap();
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--quiet", "--no-user", "--no-compile", "--no-deps", "--target"]);
        pip.arg(draft.path()).arg(format!("{name}=={version}"));
        Outcome::of_slow(pip).succeeds();
        // Another process may have been quicker.
        assert!(std::fs::rename(draft.path(), &folder).is_ok() || folder.exists());
    }
    folder
}

/// The folder that holds DuckDB, for `PYTHONPATH`.
pub fn duckdb_package() -> PathBuf {
    python_package("duckdb", "2.0.1")
}

/// The size of a benchmark or a trial, which an environment variable may set.
pub fn size(variable: &str, default: u64) -> u64 {
    let given = std::env::var(variable).ok().filter(|text| !text.is_empty());
    given.map_or(default, |text| text.parse().expect("a size is a whole number"))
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
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    wait_at_most(PATIENCE, what, condition);
}

#[track_caller]
fn wait_at_most(patience: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < patience, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
