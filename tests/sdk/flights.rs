//! `examples/flight-delays` is exact however it is run.

use std::time::Duration;

use wasmill_tests::{Project, assert_flights_exact};

const KILLS: usize = 20;

fn run_at(parallelism: usize) {
    for batch_size in [1, 37, 1024] {
        let project = Project::example("flight-delays");
        project.run(&[&format!("parallelism={parallelism}"), &format!("batch_size={batch_size}")]).succeeds();
        assert_flights_exact(&project);
    }
}

#[test]
fn exact_at_parallelism_1_and_4_and_every_batch_size() {
    [1, 4].into_iter().for_each(run_at);
}

#[test]
fn exact_at_parallelism_2_and_3_and_every_batch_size() {
    [2, 3].into_iter().for_each(run_at);
}

/// `settings` gives more of them for each start.
fn run_through_kills(settings: impl Fn(usize) -> Vec<String>) {
    let project = Project::example("flight-delays");
    // At this rate the input outlasts the runs that are killed. The last one need not be slow.
    let paced = ["sources.flights.rate=2000", "checkpoint.interval=100ms"].map(String::from);
    let args = |start| [&settings(start)[..], if start < KILLS { &paced[..] } else { &[] }].concat();
    assert_eq!(project.run_with_kills(KILLS, Duration::from_millis(250), args), KILLS);
    assert_flights_exact(&project);
}

#[test]
fn exact_through_20_kills() {
    run_through_kills(|_| vec!["parallelism=2".to_owned()]);
}

#[test]
fn exact_when_every_restart_changes_parallelism_and_backend() {
    run_through_kills(|start| {
        let parallelism = [3, 1, 4, 2, 5][start % 5];
        let backend = ["memory", "rocksdb"][start % 2];
        vec![format!("parallelism={parallelism}"), format!("state.backend={backend}")]
    });
}
