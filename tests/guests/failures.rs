//! One bad record costs one record.

use wasmill_tests::{Value, json};

use crate::{BATCH_GUEST, INTERFACES, causes, counting, figure, project, records, seen, without_error_sink};

#[test]
fn a_panic_shows_its_message_and_its_stack() {
    for interface in INTERFACES {
        let project = project(interface, json!({}), records(json!([[], [["panic", "no luck\n\u{1b}[2J"]]])));
        without_error_sink(&project);
        let outcome = project.run(&[]).exits(1).says(&[
            "operator `g`",
            "in.jsonl, line 2",
            "panicked at tests/components/",
            "no luck",
            "mischief::give_up\n",
            "input = \"g.errors\"",
        ]);
        assert!(!outcome.stderr.contains('\u{1b}') && !outcome.stderr.contains("core::panicking"));
    }
}

#[test]
fn a_failing_timer_is_undone_and_reported() {
    let mut config = counting();
    config["on_timer"] = json!([["count", "n"], ["emit", 0, {}], ["timer", "event", 1], ["panic", "tick"]]);
    for interface in INTERFACES {
        let project =
            project(interface, config.clone(), records(json!([[["timer", "event", 0]], [], [], []])));
        project.run(&[]).succeeds();
        assert_eq!(seen(&project), json!([[1], [2], [3], [4]]));
        let [error] = &project.rows("errors")[..] else { panic!("there is not one error") };
        assert_eq!(error["raw"], r#"{"timer":"event","key":"a","time":"1970-01-01T00:00:00Z"}"#);
    }
}

#[test]
fn with_a_tenth_trapping_results_are_exact_and_the_work_is_linear() {
    for (interface, count) in [(INTERFACES[0], 1000), (BATCH_GUEST, 1000), (BATCH_GUEST, 4000)] {
        let mut rng = fastrand::Rng::with_seed(count);
        let traps: Vec<_> = (0..count).map(|_| rng.u8(..10) == 0).collect();
        let script = |traps: bool| if traps { json!([["panic", "trap"]]) } else { json!([]) };
        let project = project(interface, counting(), records(traps.iter().copied().map(script).collect()));
        let outcome = project.run(&[]).succeeds();
        let bad_lines: Vec<_> =
            (1..).zip(&traps).filter(|(_, traps)| **traps).map(|(line, _)| json!(line)).collect();
        let counts: Value = (1..=traps.len() - bad_lines.len()).map(|count| json!([count])).collect();
        assert_eq!(seen(&project), counts);
        assert_eq!(
            project.rows("errors").iter().map(|row| row["line"].clone()).collect::<Vec<_>>(),
            bad_lines
        );
        let [calls, repeated] = ["guest_calls", "events_replanned"].map(|name| figure(&outcome, name));
        assert!((1..2 * count).contains(&calls) && repeated < 2 * count + 1024, "{}", outcome.stderr);
    }
}

#[test]
fn a_record_is_bad_only_if_it_fails_alone_in_a_fresh_instance() {
    let mut scripts = vec![json!([["arm"]]), json!([["panic-if-armed"]])];
    scripts.resize(200, json!([["emit", 0, { "padding": "x".repeat(1000) }]]));
    for interface in INTERFACES {
        let project = project(interface, counting(), records(scripts.clone().into()));
        project.run(&["operators.g.limits.call_bytes=5000"]).succeeds();
        assert_eq!(causes(&project), [""; 0]);
        assert_eq!(project.rows("out").len(), 398);
        assert_eq!(project.rows("out")[397]["seen"], json!([200]));
    }
}

#[test]
fn a_job_in_which_everything_fails_stops_after_a_thousand_records() {
    let failing =
        |count| project(BATCH_GUEST, json!({}), records(vec![json!([["fail", "wrong"]]); count].into()));
    failing(1000).run(&[]).succeeds();
    failing(1001).run(&[]).exits(1).says(&[
        "failed on 1,001 of the last 1,001",
        "`limits.error_rate`",
        "wrong",
    ]);
    let allowed = failing(1200);
    allowed.run(&["operators.g.limits.error_rate=1"]).succeeds();
    assert_eq!(causes(&allowed).len(), 1200);
}
