//! A guest that misbehaves costs its own record, and nothing else.

use std::io::ErrorKind;
use std::net::TcpListener;

use wasmill_tests::{Cost, Job, Project, Value, json};

use crate::{BATCH_GUEST, INTERFACES, RECORD_GUEST, causes, counting, figure, project, records, seen};

/// Runs each step in a record of its own, between good ones. Each must fail with its message, and
/// leave the count of the good ones as it was.
#[track_caller]
fn assert_contained(interface: &str, limits: &str, cases: &[(Value, &str)]) -> Cost {
    let scripts = cases.iter().flat_map(|(step, _)| [json!([]), json!([step])]).chain([json!([])]);
    let mut config = counting();
    config["states"] =
        json!([config["states"][0], { "name": "l", "kind": "list" }, { "name": "m", "kind": "map" }]);
    let project = project(interface, config, records(scripts.collect()));
    project
        .write("data/file", "")
        .append("pipeline.toml", format!("allow.folders = 'data'\nlimits = {limits}"));
    // Compiling is not to count towards the peak.
    project.check().succeeds();
    let cost = Cost::of_test(project.command(&["run", "pipeline.toml"]));
    assert_eq!(
        seen(&project),
        (1..=cases.len() + 1).map(|count| json!([count])).collect::<Value>(),
        "{interface}"
    );
    let causes = causes(&project);
    assert_eq!(causes.len(), cases.len(), "{interface}: {causes:?}");
    for (cause, (step, message)) in causes.iter().zip(cases) {
        assert!(cause.contains(message), "{step} on {interface}: {cause}");
    }
    cost
}

#[test]
fn a_guest_that_loops_or_dozes_for_ever_times_out() {
    for (interface, step) in INTERFACES.into_iter().zip(["doze", "loop"]) {
        assert_contained(
            interface,
            "{ call_time = '700ms' }",
            &[(json!([step]), "more than 700ms (`limits.call_time`)")],
        );
    }
}

#[test]
fn a_record_that_loops_is_given_its_full_time_once() {
    for (interface, tries) in INTERFACES.into_iter().zip([1, 2]) {
        let mut scripts = vec![json!([]); 100];
        scripts[90] = json!([["loop"]]);
        let project = project(interface, counting(), records(scripts.into()));
        let outcome = project.run(&["operators.g.limits.call_time=2s"]).succeeds();
        assert_eq!((project.rows("out").len(), causes(&project).len()), (99, 1));
        // Each try costs an instance. The batch interface's first, among other records, is cut short.
        assert!((1..=tries).contains(&figure(&outcome, "instances_replaced")), "{}", outcome.stderr);
    }
}

#[test]
fn slow_records_and_slow_timers_get_a_call_each_from_the_first() {
    let slow = json!([["repeat", 2_000_000, ["arm"]]]);
    let outcome = project(BATCH_GUEST, json!({}), records(vec![slow.clone(); 4].into())).run(&[]).succeeds();
    assert_eq!(figure(&outcome, "guest_calls"), 4);

    // Quick records have let the calls grow by the time that the timers fire.
    let timers: Value = (1000..1004).map(|time| json!(["timer", "event", time])).collect();
    let mut scripts = vec![json!([]); 100];
    scripts[0] = timers;
    let project = project(BATCH_GUEST, json!({ "on_timer": slow }), records(scripts.into()));
    let outcome = project.run(&["operators.g.limits.call_time=2s"]).succeeds();
    assert_eq!(project.rows("out").len(), 104);
    // A call with several of them would have been cut short.
    assert_eq!(figure(&outcome, "instances_replaced"), 0, "{}", outcome.stderr);
}

#[test]
fn a_guest_that_recurses_exits_or_hogs_is_stopped() {
    let cases = [
        (json!(["recurse"]), "overflowed its stack"),
        (json!(["exit"]), "exit status"),
        (json!(["leak", 100_000_000]), "more than 32MiB of memory (`limits.memory`)"),
        (json!(["hoard-files", "data/file"]), "more than 256 files"),
    ];
    assert_contained(BATCH_GUEST, "{ memory = '32MiB' }", &cases);
}

#[test]
fn a_flood_does_not_swell_the_host() {
    let too_much = "more than 1MiB in one call (`limits.call_bytes`)";
    let flood = |step: Value| (json!(["repeat", 100_000, step]), too_much);
    let cases = [
        flood(json!(["emit", 0, "x".repeat(100)])),
        flood(json!(["append", "l", "x".repeat(100)])),
        flood(json!(["timer", "event", 5])),
        (json!(["set-bytes", "n", 5000]), "5000 bytes, which is over 4KiB (`limits.value_bytes`)"),
        (json!(["set-bytes", "n", 20_000_000]), too_much),
        (json!(["put", "m", "x".repeat(40_000), 1]), "a map key of over 32KiB"),
    ];
    for interface in INTERFACES {
        let cost = assert_contained(interface, "{ call_bytes = '1MiB', value_bytes = '4KiB' }", &cases);
        assert!(cost.peak_bytes < 200 << 20, "{} bytes", cost.peak_bytes);
    }
}

#[test]
fn each_write_counts_its_key_towards_the_limit() {
    let record = |key: String| json!({ "t": 1, "k": key, "do": [["repeat", 100, ["count", "n"]]] });
    let project = project(RECORD_GUEST, counting(), [1, 30_000].map(|length| record("k".repeat(length))));
    project.run(&["operators.g.limits.call_bytes=1MiB"]).succeeds();
    assert_eq!(project.rows("errors").iter().map(|row| &row["line"]).collect::<Vec<_>>(), [2]);
}

#[test]
fn nonsense_handles_trap() {
    let cases = [
        (json!(["get", "unknown"]), "unknown state 999"),
        (json!(["append", "n", 1]), "its value state `n` as one of another kind"),
        (json!(["entries", "l", 1]), "its list state `l` as one of another kind"),
        (json!(["emit", 1, {}]), "unknown output 1"),
        (json!(["tally", 1, 1]), "unknown counter 1"),
        (json!(["declare"]), "a declaration after `open`"),
        (json!(["wild-pointer"]), "out of bounds"),
    ];
    for interface in INTERFACES {
        assert_contained(interface, "{}", &cases);
    }
}

#[test]
fn nonsense_in_the_batch_buffers_traps() {
    let cases = [
        (json!(["words", [99, 0, 0, 0]]), "unknown code 99"),
        (json!(["words", [9, 0, 0, 0]]), "not a packed value"),
        (json!(["words", [0, 0, u32::MAX, u32::MAX]]), "in the middle of a command"),
        (json!(["words", [0, 77, 0, 0]]), "event 77 in a call of 1"),
        (json!(["words", [6, 0, 4, 0, 0]]), "not 8 bytes"),
        (json!(["words", [6 + (2 << 16), 0, 8, 0, 0, 0]]), "unknown time domain 2"),
        (json!(["claim", 0]), "handled 0 events of 1"),
        (json!(["claim", 5000]), "handled 5000 events of 1"),
        (json!(["read-slot", 1]), "key slot 1 in a call of 1"),
        (json!(["read-slot", u32::MAX]), "has no key"),
    ];
    assert_contained(BATCH_GUEST, "{}", &cases);
}

#[test]
fn commands_for_events_that_the_guest_disowns_take_no_effect() {
    let project = project(BATCH_GUEST, counting(), records(json!([[], [["apply"], ["claim", 1]], []])));
    project.run(&[]).succeeds();
    assert_eq!(seen(&project), json!([[1], [2, null, null], [3]]));
}

#[test]
fn a_timer_needs_a_key() {
    let project =
        project(RECORD_GUEST, json!({}), records(json!([[["timer", "event", 1]], [["show", "key"]]])));
    project.edit("pipeline.toml", "key = \"k\"", "");
    project.run(&[]).succeeds();
    assert!(causes(&project)[0].contains("timers need `key`"));
    assert_eq!(seen(&project), json!([[null]]));
}

#[test]
fn an_instance_that_leaks_is_renewed_before_it_fails() {
    for interface in INTERFACES {
        let project = project(interface, counting(), records(vec![json!([["leak", 100_000]]); 1000].into()));
        let outcome = project.run(&["operators.g.limits.memory=16MiB", "batch_size=10"]).succeeds();
        assert_eq!(project.rows("out")[999]["seen"], json!([1000]));
        assert!((6..12).contains(&figure(&outcome, "instances_replaced")), "{}", outcome.stderr);
        assert_eq!(figure(&outcome, "events_replanned"), 0);
    }
}

#[test]
fn logs_and_prints_are_shown_as_text_at_a_bounded_rate() {
    let first = json!([["log", "one\nerror: forged"], ["print", "two"], ["debug", "three"]]);
    let scripts =
        json!([first, [["repeat", 20_000, ["log", "again"]], ["repeat", 2000, ["print", "x".repeat(999)]]]]);
    let project = project(RECORD_GUEST, json!({}), records(scripts));
    let outcome = project.run(&["operators.g.limits.log_rate=5"]).succeeds();
    let outcome = outcome.says(&["warning: [g] one\\nerror: forged\n", "\n[g] two\n", "`limits.log_rate`"]);
    assert!(outcome.stdout.is_empty() && !outcome.stderr.contains("three"));
    assert!(figure(&outcome, "log_lines_dropped") > 18_000 && outcome.stderr.lines().count() < 2000);
}

/// What one record with this script sees, in a job that has the variables `SHOWN` and `HIDDEN`.
fn probe(script: &Value, settings: &str) -> (Project, Value) {
    let project = project(BATCH_GUEST, json!({}), records(json!([script])));
    project
        .write("data/table.txt", "granted")
        .write("private.txt", "private")
        .append("pipeline.toml", settings);
    std::os::unix::fs::symlink("../private.txt", project.path("data/link")).unwrap();
    let mut command = project.command(&["run", "pipeline.toml"]);
    command.envs([("SHOWN", "yes"), ("HIDDEN", "no")]);
    Job::spawn(command).wait().succeeds();
    let seen = seen(&project)[0].clone();
    (project, seen)
}

#[test]
fn files_and_variables_are_denied_unless_they_are_granted() {
    let script = json!([
        ["variables"],
        ["read", "data/table.txt"],
        ["read", "private.txt"],
        ["read", "data/../private.txt"],
        ["read", "data/link"],
        ["write", "data/table.txt"],
        ["write", "data/new.txt"],
    ]);
    assert_eq!(probe(&script, "").1, json!([{}, null, null, null, null, false, false]));
    let (project, seen) = probe(&script, "allow = { folders = ['data'], env = ['SHOWN', 'NOT_SET'] }");
    assert_eq!(seen, json!([{ "SHOWN": "yes" }, "granted", null, null, null, false, false]));
    assert_eq!(std::fs::read(project.path("data/table.txt")).unwrap(), b"granted");
}

#[test]
fn the_network_is_denied() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    assert_eq!(
        probe(&json!([["connect", listener.local_addr().unwrap().to_string()]]), "").1,
        json!([false])
    );
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn clocks_and_random_numbers_come_from_the_host() {
    let script =
        json!([["clock"], ["sleep", 86_400], ["now", "processing"], ["random"], ["random"], ["hash"]]);
    let [first, second] = [(); 2].map(|()| probe(&script, "").1.as_array().unwrap().clone());
    assert_eq!((&first[0], &first[1]), (&first[2], &json!(86_400)));
    assert_ne!(first[3], first[4]);
    assert_eq!(first[3..], second[3..]);
    assert_ne!(probe(&json!([["random"]]), "").1[0], first[3]);
}
