use std::time::Duration;

use wasmill_tests::{Project, assert_flights_exact, size};

const BACKENDS: [(&str, &[&str]); 3] =
    [("memory", &["memory"]), ("rocksdb", &["rocksdb"]), ("both in turn", &["memory", "rocksdb", "rocksdb"])];

/// `make kills` runs it with many more.
#[test]
fn every_row_comes_once_however_often_the_job_is_killed() {
    let wanted = size("KILLS", 30) as usize;
    let mut landed = [0; 3];
    let mut jobs = 0;
    while jobs < BACKENDS.len() || landed.iter().sum::<usize>() < wanted {
        let project = Project::example("flight-delays");
        let (_, backends) = BACKENDS[jobs % 3];
        // The number also seeds the moments of the kills.
        let kills = (wanted / 3).min(40) + jobs % 13;
        let settings = |start: usize| {
            vec![
                format!("state.backend={}", backends[start % backends.len()]),
                format!("parallelism={}", 1 + (start + jobs) / 2 % 3),
                format!("batch_size={}", [1024, 37][start % 2]),
                format!("checkpoint.retain={}", 1 + jobs % 2),
                format!("checkpoint.max_in_flight={}", 1 + start % 4 / 3),
                format!("sources.flights.rate={}", if start < kills { 12_000 } else { 10_000_000 }),
                format!("state.dir={}", project.path("state").display()),
                "sinks.legs_out.roll.size=100kB".to_owned(),
                "checkpoint.interval=15ms".to_owned(),
            ]
        };
        landed[jobs % 3] += project.run_with_kills(kills, Duration::from_millis(50), settings);
        assert_flights_exact(&project);
        jobs += 1;
    }
    for ((name, _), landed) in BACKENDS.iter().zip(landed) {
        println!("{landed:>6} SIGKILLs with state in {name}");
    }
    println!("{:>6} SIGKILLs of {jobs} jobs, whose output was exact", landed.iter().sum::<usize>());
}
