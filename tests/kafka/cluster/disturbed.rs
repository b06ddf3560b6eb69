//! `examples/cluster` on three hosts that are killed, added and frozen, with its state on S3.

use std::collections::BTreeMap;
use std::time::Duration;

use rustix::process::Signal;
use wasmill_tests::broker::{self, Topic};
use wasmill_tests::hosts::{self, Host, settle};
use wasmill_tests::{Job, Project, Service, Value, assert_same_rows, flights, json, wait_until};

/// Each aircraft's final count, once it is known that its counts rose by one from 1.
fn final_counts(legs: &[Value]) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for leg in legs {
        let count = counts.entry(leg["tailnum"].as_str().unwrap().to_owned()).or_default();
        *count += 1;
        assert_eq!(leg["legs"], *count, "{leg}");
    }
    counts
}

#[test]
fn flight_delays_gives_a_single_hosts_results_while_hosts_are_killed_added_and_frozen() {
    let _broker = broker::steady();
    let s3 = Service::start("s3");
    let flights = flights();
    let single = Project::example("flight-delays");
    let project = Project::example("cluster");
    single.run(&["sources.flights.time.max_delay=1d"]).succeeds();
    assert!(single.rows("out/late").is_empty());

    let input = Topic::create("flights", 6);
    let [legs, parked, hourly, late] =
        ["legs", "parked", "hourly", "late"].map(|name| Topic::create(name, 2));
    let start = |name: &str| {
        let component = format!("operators.aircraft.component={:?}", single.path("operator.wasm"));
        let backend = format!("state.backend={}", if name == "b" { "rocksdb" } else { "memory" });
        let settings = [&*component, &backend, "cluster.session_timeout=6s", "sources.flights.rate=1500"];
        let mut command = hosts::command(&project, name, &settings);
        s3.admit(&mut command);
        command.env("KAFKA_BROKERS", broker::variable("KAFKA_BROKERS"));
        Job::spawn(command)
    };
    // Each disturbance falls while the hosts are in the middle of a fifth of the input.
    let mut fifths = flights.chunks(flights.len().div_ceil(5));
    let mut fed = 0;
    let mut feed = |witness: &mut Host| {
        let before = witness.status()["checkpoints_completed"].as_u64().unwrap();
        let fifth = fifths.next().unwrap();
        input.produce(
            (fed..).zip(fifth).map(|(n, flight)| json!({"partition": n % 6, "value": flight.to_string()})),
        );
        fed += fifth.len();
        wait_until("the witness commits", || {
            witness.status()["checkpoints_completed"].as_u64().unwrap() > before
        });
    };

    let [mut a, mut b, mut c] = ["a", "b", "c"].map(start).map(Host::ready);
    settle([&mut a, &mut b, &mut c]);
    feed(&mut a);
    a.job.kill();
    settle([&mut b, &mut c]);

    feed(&mut b);
    let mut d = Host::ready(start("d"));
    settle([&mut b, &mut c, &mut d]);

    feed(&mut c);
    c.job.signal(Signal::STOP);
    settle([&mut b, &mut d]);
    feed(&mut b);
    c.job.signal(Signal::CONT);
    c.job.wait_for_line("the group lost touch with this host");
    settle([&mut b, &mut c, &mut d]);

    feed(&mut b);
    b.job.kill();
    let mut b = Host::ready(start("b"));
    settle([&mut b, &mut c, &mut d]);
    wait_until("every flight is through", || {
        std::thread::sleep(Duration::from_millis(500));
        legs.messages().len() >= flights.len()
    });
    d.order(&project, &["stop", "--drain"]).wait().succeeds();
    for host in [b, c, d] {
        host.ends_well().says(&["flight-delays finished"]);
    }

    assert_same_rows(&hourly.rows(), &single.rows("out/hourly"));
    assert_eq!(final_counts(&legs.rows()), final_counts(&single.rows("out/legs")));
    assert!(late.rows().is_empty() && parked.rows().len() >= final_counts(&legs.rows()).len());
    start("a").wait().succeeds().says(&["has already finished"]);
}
