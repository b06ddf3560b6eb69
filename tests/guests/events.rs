//! What reaches a guest and what it sends out: inputs, fields, timers, watermarks and metrics.

use wasmill_tests::{Value, assert_same_rows, json, to_lines};

use crate::{BATCH_GUEST, INTERFACES, causes, counting, figure, project, records, seen};

#[test]
fn a_guest_gets_only_the_fields_that_it_selects() {
    let config = json!({ "fields": ["a", "b\"", "id"], "each": [["show", "record"], ["show", "key"]] });
    let input = [json!({ "t": 1, "k": 1.0, "b\"": [1, { "c": 2 }], "a": null }), json!({ "t": 2, "k": "x" })];
    for interface in INTERFACES {
        let project = project(interface, config.clone(), input.clone());
        project.run(&[]).succeeds();
        assert_eq!(seen(&project), json!([[{ "a": null, "b\"": [1, { "c": 2 }] }, 1], [{}, "x"]]));
    }
}

#[test]
fn two_inputs_share_the_state_of_a_key() {
    let mut config = counting();
    config["each"] = json!([["show", "input"], ["count", "n"]]);
    for interface in INTERFACES {
        let project =
            project(interface, config.clone(), (0..50).map(|id| json!({ "id": id, "t": id, "k": id })));
        project.write("right.jsonl", to_lines((0..50).map(|id| json!({ "id": id, "t": id, "other": id }))));
        project.edit("pipeline.toml", "input = \"in\"", "left = 'in'\nright = 'r'\nright_key = 'other'");
        project.append("pipeline.toml", "[sources.r]\ntype = 'file'\npath = 'right.jsonl'");
        project.run(&["parallelism=3"]).succeeds();
        // Either side of a key may come first.
        let column = |index: usize| -> Vec<_> {
            project.rows("out").iter().map(|row| json!([row["id"], row["seen"][index]])).collect()
        };
        let pairs = |first: i64| -> Vec<_> { (0..100).map(|n| json!([n / 2, first + n % 2])).collect() };
        assert_same_rows(&column(0), &pairs(0));
        assert_same_rows(&column(1), &pairs(1));
        let unequal = project.run(&["operators.g.left_key=['k', 't']"]);
        unequal.exits(2).says(&["it has 1 fields and the left key has 2"]);
    }
}

#[test]
fn side_outputs_and_metrics_count_only_calls_that_succeed() {
    let work = |id: i64, last: Value| json!([["emit", 2, { "id": id }], ["tally", 5], ["level", id], last]);
    let scripts = json!([work(1, json!(["now"])), work(2, json!(["now"])), work(3, json!(["fail", "no"]))]);
    for interface in INTERFACES {
        let project = project(interface, json!({ "outputs": ["first", "second"] }), records(scripts.clone()));
        project.append("pipeline.toml", "[sinks.side]\ntype = 'stdout'\ninput = 'g.second'");
        let outcome = project.run(&[]).succeeds();
        assert_eq!(outcome.rows(), [json!({ "id": 1 }), json!({ "id": 2 })]);
        assert_eq!((figure(&outcome, "tally"), figure(&outcome, "level")), (10, 2));
    }
}

#[test]
fn a_processing_time_timer_fires_while_no_record_comes() {
    let scripts = json!([[["now", "processing"], ["timer-in", "processing", 50]]]);
    for interface in INTERFACES {
        let project =
            project(interface, json!({ "on_timer": [["now", "processing"]] }), records(scripts.clone()));
        project.append("pipeline.toml", "[sinks.shown]\ntype = 'stdout'\ninput = 'g'");
        let mut job = project.start(&["sources.in.follow=true"]);
        job.wait_until("the timer fires", |job| job.stdout().contains("processing"));
        let rows = job.terminate().succeeds().rows();
        let due = rows[0]["seen"][0].as_i64().unwrap() + 50;
        assert_eq!(rows[1]["time"], due);
        assert!(rows[1]["seen"][0].as_i64().unwrap() >= due);
    }
}

#[test]
fn processing_time_timers_fire_before_the_next_record_or_at_the_end() {
    let far = 9_000_000_000_000i64;
    let again =
        json!([["cancel", "processing", far + 1], ["timer", "processing", far + 1], ["timer", "event", 9]]);
    let scripts = json!([
        [["timer", "processing", 5], ["timer", "processing", far], ["timer", "processing", far + 1]],
        [["set", "then", again], ["timer", "processing", far + 2]],
    ]);
    for interface in INTERFACES {
        let project = project(
            interface,
            json!({ "states": [{ "name": "then", "kind": "value" }] }),
            records(scripts.clone()),
        );
        project.run(&[]).succeeds();
        let order: Value =
            project.rows("out").iter().map(|row| row.get("id").unwrap_or(&row["time"]).clone()).collect();
        assert_eq!(order, json!([0, 5, 1, far, far + 2]), "{interface}");
    }
}

#[test]
fn a_timer_set_for_now_fires_before_the_next_record_even_after_a_pause() {
    // Each record fills the output, so the operator pauses and the clock moves on within a batch.
    let script = json!([["repeat", 100, ["emit", 1, 0]], ["timer-in", "processing", 0]]);
    let project = project(BATCH_GUEST, json!({ "outputs": ["unread"] }), records(vec![script; 500].into()));
    project.run(&["batch_size=100"]).succeeds();
    let is_timer: Vec<_> = project.rows("out").iter().map(|row| row.get("timer").is_some()).collect();
    assert_eq!(is_timer, [false, true].repeat(500));
}

#[test]
fn a_timer_that_sets_itself_for_ever_is_a_bad_one() {
    for (interface, domain) in INTERFACES.into_iter().zip(["processing", "event"]) {
        let config = json!({ "on_timer": [["timer", domain, -5]] });
        let project = project(interface, config, records(json!([[], [["timer", domain, -5]], []])));
        project.run(&[]).succeeds();
        assert!(matches!(&causes(&project)[..], [cause] if cause.contains("already due 1000 times")));
        assert_eq!(project.rows("out").last().unwrap()["id"], 2);
    }
}

#[test]
fn a_guest_that_stops_early_is_not_offered_the_whole_batch_again() {
    let input =
        (0..3000).map(|id| json!({ "id": id, "t": id, "k": id % 7, "do": [["timer", "event", id - 1]] }));
    let project = project(BATCH_GUEST, json!({}), input);
    let outcome = project.run(&[]).succeeds();
    assert_eq!(project.rows("out").len(), 6000);
    assert!((1..12_000).contains(&figure(&outcome, "events_replanned")), "{}", outcome.stderr);
}

#[test]
fn a_guest_sets_the_watermark_of_its_output() {
    let at = |time: i64| json!(["emit", 0, { "id": time, "k": "a", "at": time, "do": [["now", "event"]] }]);
    let config = json!({ "each": [] });
    for interface in INTERFACES {
        let scripts = json!([[at(10), ["watermark", 70], at(80), ["watermark", 60], at(90)]]);
        let project = project(interface, config.clone(), records(scripts));
        project.edit("pipeline.toml", "input = \"g\"", "input = 'next'");
        project.append(
            "pipeline.toml",
            "time = { field = 'at', unit = 'ms', watermark = 'guest' }\n\
             [operators.next]\ntype = 'wasm'\ninput = 'g'\nkey = 'k'\ncomponent = 'guest.wasm'",
        );
        project.run(&[]).succeeds();
        assert_eq!(seen(&project), json!([[i64::MIN], [70], [70]]));
    }
}

#[test]
fn two_timers_that_set_each_other_for_ever_are_bad_ones() {
    for interface in INTERFACES {
        let config = json!({ "on_timer": [["timer", "event", -6], ["timer", "event", -5]] });
        let project = project(interface, config, records(json!([[], [["timer", "event", -5]], []])));
        project.run(&[]).succeeds();
        assert!(matches!(&causes(&project)[..], [_, cause] if cause.contains("already due 1000 times")));
        assert_eq!(project.rows("out").last().unwrap()["id"], 2);
    }
}

#[test]
fn the_output_of_a_timer_at_the_end_of_time_is_bad_for_operators_that_reckon_with_times() {
    let timers = "operators.timers={ type = 'filter', input = 'g', where = 'has(timer)' }";
    for operator in [
        "type = 'dedupe', input = 'timers', key = 'key', within = '1s'",
        "type = 'rolling', input = 'timers', key = 'key', bucket = '1s', aggregate.n = { of = 'count()', over = '2s' }",
        "type = 'join', left = 'timers', right = 'timers', key = 'key', window = { type = 'tumbling', size = '1s' }",
        "type = 'join', left = 'timers', right = 'timers', key = 'key', interval = { lower = '0s', upper = '1s' }",
    ] {
        let project = project(BATCH_GUEST, json!({}), records(json!([[["timer", "event", i64::MAX]]])));
        project
            .run(&[timers, &format!("operators.next={{ {operator} }}"), "sinks.out.input=next"])
            .exits(1)
            .says(&["operator `next`", "too far from the present"]);
    }
}

#[test]
fn the_output_for_a_broadcast_record_with_no_time_is_not_late() {
    for interface in INTERFACES {
        let project = project(interface, json!({}), records(json!([[]])));
        project.write("rules.jsonl", to_lines(records(json!([[]]))));
        project.append(
            "pipeline.toml",
            "broadcast = 'rules'\nbroadcast_first = true\n[sources.rules]\ntype = 'file'\npath = 'rules.jsonl'\n\
             [operators.sorted]\ntype = 'sort'\ninput = 'g'",
        );
        project.run(&["sinks.out.input=sorted"]).succeeds();
        assert_eq!(project.rows("out").len(), 2);
    }
}

#[test]
fn only_an_operator_with_a_guest_can_leave_the_watermark_to_it() {
    let project = project(BATCH_GUEST, json!({}), []);
    let filter = "operators.f={ type = 'filter', input = 'in', where = 'true', time = { field = 't', watermark = 'guest' } }";
    project.run(&[filter, "sinks.out.input=f"]).exits(2).says(&["`operators.f.time.watermark`"]);
}
