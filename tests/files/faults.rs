//! Input that gives wrong results in silence unless something looks out for it.

use wasmill_tests::{Project, Value, json, to_lines};

use crate::{KEEP_ERRORS, assert_copied, copying, numbered};

/// Counts and sums `in.jsonl` by the key `k` in windows, and prints the results.
fn hourly(time: &str, records: impl IntoIterator<Item = Value>) -> Project {
    let project = Project::new(&format!(
        r#"
        sources.in = {{ type = "file", path = "in.jsonl", time = {{ field = "t", {time} }} }}
        sinks.out = {{ type = "stdout", input = "hours" }}
        [operators.hours]
        type = "window"
        input = "in"
        key = "k"
        window = {{ type = "tumbling", size = "1h" }}
        aggregate = {{ n = "count()" }}
        "#
    ));
    project.write("in.jsonl", to_lines(records));
    project
}

fn at(time: impl Into<Value>) -> Value {
    json!({"k": "a", "t": time.into()})
}

fn counts(rows: &[Value]) -> Vec<(&str, i64)> {
    rows.iter().map(|row| (row["window_start"].as_str().unwrap(), row["n"].as_i64().unwrap())).collect()
}

#[test]
fn a_record_far_ahead_of_the_wall_clock_is_bad_and_leaves_the_watermark() {
    let project = hourly("", ["2024-03-01 09:00", "2204-03-01 09:10", "2024-03-01 09:20"].map(at));
    project.run(&[]).exits(1).says(&["in.jsonl, line 2", "ahead of the wall clock", "`time.max_ahead`"]);

    assert_eq!(counts(&project.run(&[KEEP_ERRORS]).succeeds().rows()), [("2024-03-01T09:00:00Z", 2)]);
    assert_eq!(project.rows("errors")[0]["line"], 2);

    let trusted = project.run(&["sources.in.time.max_ahead=100000d"]).succeeds().rows();
    assert_eq!(counts(&trusted), [("2024-03-01T09:00:00Z", 2), ("2204-03-01T09:00:00Z", 1)]);
}

#[test]
fn the_ends_of_the_calendar_and_of_64_bits_do_not_overflow() {
    let ends = ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999Z"].map(at);
    let beyond =
        [json!(i64::MAX), json!(i64::MIN), json!(u64::MAX), json!(1e300), json!("9999-12-31T23:59:59-01:00")];
    for unit in ["", "unit = 's'", "unit = 'ms'"] {
        let time = format!("max_ahead = 'off', max_delay = '3650000d', {unit}");
        let project = hourly(&time, beyond.clone().map(at).into_iter().chain(ends.clone()));
        let rows = project.run(&[KEEP_ERRORS]).succeeds().rows();
        assert_eq!(counts(&rows), [("0001-01-01T00:00:00Z", 1), ("9999-12-31T23:00:00Z", 1)]);
        assert_eq!(project.rows("errors").len(), beyond.len());
    }
    let rows =
        hourly("max_ahead = 'off', unit = 'ns'", [i64::MIN, i64::MAX].map(at)).run(&[]).succeeds().rows();
    assert_eq!(counts(&rows), [("1677-09-21T00:00:00Z", 1), ("2262-04-11T23:00:00Z", 1)]);
}

#[test]
fn a_nested_or_missing_key_is_a_bad_record() {
    let time = "2024-03-01";
    let project = hourly("", [at(time), json!({"k": [], "t": time}), json!({"t": time}), at(time)]);
    project.run(&[]).exits(1).says(&["in.jsonl, line 2", "`k` is an object or array", "hours.errors"]);

    let rows =
        project.run(&[KEEP_ERRORS, "sinks.errors.input=hours.errors"]).succeeds().says(&["2 bad"]).rows();
    assert_eq!(counts(&rows), [("2024-03-01T00:00:00Z", 2)]);
    let places: Vec<_> = project.rows("errors").iter().map(|row| json!([row["file"], row["line"]])).collect();
    assert_eq!(places, [json!(["in.jsonl", 2]), json!(["in.jsonl", 3])]);
}

#[test]
fn one_invalid_byte_costs_one_line() {
    let rows = |numbers: std::ops::Range<i64>| numbers.map(|n| format!("{n},é\n")).collect::<String>();
    for (name, before, line, after, number, base64) in [
        (
            "in.jsonl",
            numbered(0..20_000),
            &b"{\"n\":\"\xff\"}"[..],
            numbered(20_000..30_000),
            20_001,
            "eyJuIjoi/yJ9",
        ),
        ("in.csv", format!("n,x\n{}", rows(0..20_000)), b"1,\xff", rows(20_000..30_000), 20_002, "MSz/"),
    ] {
        let project = copying(&format!("path = '{name}'"));
        project.write(name, [before.as_bytes(), line, b"\n", after.as_bytes()].concat());
        project.run(&[KEEP_ERRORS]).succeeds();
        assert_copied(&project, 30_000);
        let [error] = &project.rows("errors")[..] else { panic!("expected one error") };
        assert_eq!(json!([error["file"], error["line"], error["raw_base64"]]), json!([name, number, base64]));
    }
}

#[test]
fn a_source_that_stays_empty_is_named_and_can_be_given_up_on() {
    let time = "time = { field = 't' }";
    for (quiet, named) in [
        ("type = 'file', path = 'empty.jsonl', follow = true", "empty.jsonl has no new records"),
        ("type = 'file', path = 'none/*.jsonl', follow = true", "none/*.jsonl has no new records"),
        ("type = 'file', path = 'none/*.jsonl', follow = true, order = 'any'", "it has nothing to read"),
        ("type = 'stdin'", "input has no new records"),
    ] {
        let project = hourly("", ["2024-03-01 09:00", "2024-03-01 10:30"].map(at));
        project.write("empty.jsonl", "");
        let source = format!("sources.quiet={{ {quiet}, {time} }}");
        let union = [&source, "operators.hours.input=['in', 'quiet']", "sources.in.follow=true"];
        let mut job = project.start(&union);
        job.wait_until("it warns", |job| job.stderr().contains("source `quiet` holds the watermark back"));
        assert_eq!(job.terminate().succeeds().says(&[named, "sources.quiet.time.idle_timeout"]).stdout, "");

        let mut job = project.start(&[&union[..], &["sources.quiet.time.idle_timeout=50ms"]].concat());
        job.wait_until("the window fires", |job| counts(&job.rows()) == [("2024-03-01T09:00:00Z", 1)]);
    }
}

#[test]
fn an_empty_file_among_others_is_named_and_can_be_given_up_on() {
    let project = hourly("", ["2024-03-01 09:00", "2024-03-01 10:30"].map(at));
    project.write("empty.jsonl", "");
    let both = ["sources.in.path=*.jsonl", "sources.in.order=any", "sources.in.follow=true"];
    let mut job = project.start(&both);
    job.wait_until("it warns", |job| job.stderr().contains("holds the watermark back: empty.jsonl"));
    assert_eq!(job.terminate().succeeds().stdout, "");

    let mut job = project.start(&[&both[..], &["sources.in.time.idle_timeout=50ms"]].concat());
    job.wait_until("the window fires", |job| counts(&job.rows()) == [("2024-03-01T09:00:00Z", 1)]);
}

#[test]
fn local_times_in_berlin_make_days_of_23_and_25_hours() {
    let hours =
        |day: &'static str, hours: Vec<u8>| hours.into_iter().map(move |hour| at(format!("{day} {hour}:30")));
    let spring = hours("2024-03-31", (0..24).filter(|&hour| hour != 2).collect());
    let autumn = hours("2024-10-27", (0..3).chain(2..24).collect());
    let project = hourly("timezone = 'Europe/Berlin'", spring.chain(autumn));
    let days = "operators.hours.window={ type = 'tumbling', size = '1d', timezone = 'Europe/Berlin' }";
    let rows = project.run(&[days]).succeeds().rows();
    assert_eq!(counts(&rows), [("2024-03-30T23:00:00Z", 23), ("2024-10-26T22:00:00Z", 25)]);
    assert_eq!(
        [&rows[0]["window_end"], &rows[1]["window_end"]],
        ["2024-03-31T22:00:00Z", "2024-10-27T23:00:00Z"]
    );
}

#[test]
fn a_field_that_no_record_has_is_reported_with_those_that_were_seen() {
    let project = hourly("", [json!({"k": "a", "price": 3, "t": "2024-03-01"})]);
    let seen = ["no field `prize`", "the fields seen are k, price, t", "did you mean `price`?"];
    project.run(&["sources.in.time.field=prize"]).exits(1).says(&seen);
    project.run(&["operators.hours.key=prize"]).exits(1).says(&seen);
    project.run(&["operators.hours.aggregate.n=sum(prize)"]).succeeds().says(&seen);
    for work in ["type = 'filter', where = 'prize > 1'", "type = 'map', fields = { x = 'prize' }"] {
        project.run(&[&format!("operators.hours={{ input = 'in', {work} }}")]).exits(1).says(&seen);
    }
    let table =
        "sinks.out={ type = 'file', input = 'in', path = 'out', format = 'csv', columns = ['k', 'prize'] }";
    project.run(&[table]).succeeds().says(&seen);
}

#[test]
fn a_file_in_reverse_order_gets_the_delay_that_keeps_it() {
    let project = hourly("max_delay = '0s'", (0..20).rev().map(|hour| at(format!("2024-03-01 {hour}:00"))));
    let summary = project.run(&[]).succeeds().says(&["most records (19 of 20) were late"]).stderr;
    let delay = summary.split_once("`max_delay = \"").unwrap().1.split_once('"').unwrap().0;
    let kept = project.run(&[&format!("sources.in.time.max_delay={delay}")]).succeeds();
    assert_eq!((kept.rows().len(), kept.stderr.contains("late")), (20, false));
}
