//! With no `max_delay`, no record is dropped as late.

use std::time::Duration;

use wasmill_tests::{Project, Value, assert_same_rows, guest, json, to_lines};

use crate::{at, counting, late, windows};

const TIME: &str = "time = { field = 'ts', unit = 'ms' }";

/// The source's `time`, an operator's in the source's task, and an operator's after a key.
fn timed_three_ways(keys: &str) -> [Project; 3] {
    let source = |time| format!("sources.events = {{ type = 'file', path = 'in', {keys} {time} }}\n");
    let stamped = |input| {
        format!("operators.stamped = {{ type = 'filter', input = '{input}', where = 'true', {TIME} }}\n")
    };
    let keyed = "operators.keyed = { type = 'window', input = 'events', key = 'ts', \
                 window = { type = 'count', size = 1 }, aggregate = { n = 'count()' } }\n";
    [
        counting(&source(TIME), "'events'"),
        counting(&(source("") + &stamped("events")), "'stamped'"),
        counting(&(source("") + keyed + &stamped("keyed")), "'stamped'"),
    ]
}

#[test]
fn files_that_end_have_no_late_record_in_any_order() {
    let in_order: Vec<i64> = (0..600).map(|n| 40_000_000_000 + n * 370).collect();
    let newest_first = in_order.iter().rev().copied().collect();
    let with_stray = |stray| [&in_order[..300], &[stray], &in_order[300..]].concat();
    let mut shuffled = in_order.clone();
    fastrand::Rng::with_seed(3).shuffle(&mut shuffled);
    for times in [newest_first, with_stray(70_000_000_000), with_stray(9_000_000_000), shuffled] {
        for project in [timed_three_ways(""), timed_three_ways("order = 'any',")].into_iter().flatten() {
            let (first, second) = times.split_at(400);
            project.write("in/a.jsonl", at(first.to_vec())).write("in/b.jsonl", at(second.to_vec()));
            let rows = project.run(&["parallelism=2", "batch_size=37"]).succeeds().rows();
            let mut found = windows(&rows);
            let mut expected = Vec::from_iter(times.iter().map(|&time| (time, 1)));
            found.sort_unstable();
            expected.sort_unstable();
            assert_eq!((late(&rows), found), (vec![], expected));
        }
    }
}

/// The flights example, whose guest sets and deletes timers, with `time` on the source or on an operator.
fn parked_aircraft(times: &[i64], on_source: bool, delay: &str) -> Project {
    let time = format!("time = {{ field = 'ts', unit = 's', {delay} }}");
    let (source, operator) = if on_source { (&*time, "") } else { ("", &*time) };
    let project = Project::new(&format!(
        "checkpoint = {{ dir = 'checkpoints', interval = '10ms' }}
         sources.events = {{ type = 'file', path = 'in.jsonl', {source} }}
         operators.all = {{ type = 'filter', input = 'events', where = 'true', {operator} }}
         sinks.out = {{ type = 'file', input = ['aircraft', 'aircraft.parked'], path = 'out' }}
         [operators.aircraft]
         type = 'wasm'
         input = 'all'
         key = 'tailnum'
         component = {:?}
         config = {{ parked_after = '10s' }}",
        guest("flight-delays")
    ));
    let flight =
        |ts: &i64| json!({"ts": ts, "tailnum": format!("N{}", ts * ts % 23), "dest": "BOS", "dep_delay": ts});
    project.write("in.jsonl", to_lines(times.iter().map(flight)));
    project
}

fn results(project: &Project) -> Vec<Value> {
    project.run(&[]).succeeds();
    project.rows("out")
}

#[test]
fn input_in_order_meets_the_timers_of_a_watermark_with_no_delay() {
    let times: Vec<_> = (0..800).map(|n| n * 2 / 3).collect();
    let expected = results(&parked_aircraft(&times, true, "max_delay = '0s'"));
    assert!(expected.len() > times.len() + 50, "timers fire along the way");
    for on_source in [true, false] {
        assert_same_rows(&results(&parked_aircraft(&times, on_source, "")), &expected);
    }
}

#[test]
fn timers_in_disordered_input_fire_alike_through_kills() {
    let mut rng = fastrand::Rng::with_seed(5);
    let times: Vec<_> = (100..1300).map(|n| n - if rng.u8(..20) == 0 { rng.i64(0..60) } else { 0 }).collect();
    for on_source in [true, false] {
        let project = parked_aircraft(&times, on_source, "");
        let settings =
            |start| vec!["sources.events.rate=1500".to_owned(), format!("batch_size={}", 5 + start)];
        assert!(project.run_with_kills(6, Duration::from_millis(60), settings) > 0);
        assert_same_rows(&project.rows("out"), &results(&parked_aircraft(&times, true, "")));
    }
}

#[test]
fn in_input_that_does_not_end_the_first_late_record_stops_the_job() {
    let [by_source, by_operator, _] = timed_three_ways("follow = true,");
    for (project, timed) in [(by_source, "source `events`"), (by_operator, "operator `stamped`")] {
        project.write("in/a.jsonl", at([1, 25, 23, 3]));
        let says = ["late record at in/a.jsonl, line 4", "22ms behind", "`max_delay`", timed, "counts.late"];
        project.run(&["sinks.out.input=counts"]).exits(1).says(&says);

        let mut job = project.start(&["--fresh"]);
        job.wait_until("it is set aside", |job| late(&job.rows()) == [3]);
        job.terminate().succeeds();
    }
}

#[test]
fn so_does_a_record_that_has_missed_only_some_of_its_windows() {
    let sliding = "window = { type = 'sliding', size = '20ms', slide = '10ms' }";
    for operator in [
        format!("type = 'window', input = 'events', {sliding}, aggregate = {{ n = 'count()' }}"),
        format!("type = 'join', left = 'events', right = 'events', key = 'ts', {sliding}"),
    ] {
        let [project, ..] = timed_three_ways("follow = true,");
        project.write("in/a.jsonl", at([1, 25, 21, 15]));
        let run = project.run(&[&format!("operators.counts={{ {operator} }}"), "sinks.out.input=counts"]);
        run.exits(1).says(&["late record at in/a.jsonl, line 4", "`max_delay`"]);
    }
}

#[test]
fn with_max_delay_late_records_are_dropped_as_in_flink() {
    let [project, ..] = timed_three_ways("");
    project.write("in/a.jsonl", at([1, 25, 3]));
    let run = project.run(&["sinks.out.input=counts", "sources.events.time.max_delay=0s"]).succeeds();
    assert_eq!(windows(&run.says(&["1 of 3 records were late and were dropped"]).rows()), [(1, 1), (25, 1)]);
}

#[test]
fn an_operators_time_keeps_a_watermark_for_each_split() {
    let [_, project, _] = timed_three_ways("order = 'any',");
    project.write("in/a.jsonl", at([0, 20])).write("in/b.jsonl", at([0, 20]));
    for parallelism in ["parallelism=1", "parallelism=2"] {
        let run = project.run(&[parallelism, "operators.stamped.time.max_delay=0s", "--fresh"]);
        assert_eq!(windows(&run.succeeds().rows()), [(0, 2), (20, 2)]);
    }
}

#[test]
fn a_quiet_split_holds_an_operators_watermark_until_it_may_turn_idle() {
    let [_, project, after_key] = timed_three_ways("order = 'any', follow = true,");
    project.write("in/a.jsonl", at([1, 15, 25])).write("in/b.jsonl", "");
    let mut job = project.start(&["parallelism=2"]);
    job.wait_until("it warns", |job| job.stderr().contains("`stamped` holds the watermark back: in/b.jsonl"));
    assert_eq!(job.terminate().succeeds().says(&["operators.stamped.time.idle_timeout"]).stdout, "");

    let timeout = "operators.stamped.time.idle_timeout=50ms";
    let mut job = project.start(&[timeout]);
    job.wait_until("windows close", |job| windows(&job.rows()) == [(1, 1), (15, 1)]);
    after_key.run(&[timeout]).exits(2).says(&["no splits of its own"]);
}
