//! The forms of a record's time.

use wasmill_tests::{Outcome, Value, json, to_lines};

use crate::printing;

/// Puts each value in a window of one millisecond. `keys` are further keys of `time`.
fn stamp(keys: &str, values: &[Value]) -> Outcome {
    let project = printing(&format!(
        "type = 'file', path = 'in.jsonl', time = {{ field = 't', max_delay = '1000d', {keys} }}"
    ));
    project.write("in.jsonl", to_lines(values.iter().enumerate().map(|(n, t)| json!({"n": n, "t": t}))));
    let instants = "operators.instants={ type = 'window', input = 'in', key = 'n', \
                    window = { type = 'tumbling', size = '1ms' }, aggregate = { count = 'count()' } }";
    project.run(&[instants, "sinks.out.input=instants"])
}

#[track_caller]
fn assert_times(keys: &str, cases: &[(Value, &str)]) {
    let values: Vec<_> = cases.iter().map(|(value, _)| value.clone()).collect();
    let rows = stamp(keys, &values).succeeds().rows();
    assert_eq!(rows.len(), cases.len());
    for row in rows {
        let (value, expected) = &cases[row["n"].as_u64().unwrap() as usize];
        assert_eq!(row["window_start"], *expected, "{value} with {keys}");
    }
}

const MORNING: &str = "2024-03-01T09:30:00Z";
const MIDNIGHT: &str = "2024-03-01T00:00:00Z";
const FRACTION: &str = "2024-03-01T09:30:00.123Z";

#[test]
fn everyday_forms_need_no_setting() {
    let cases = [
        ("2024-03-01T09:30:00Z", MORNING),
        ("2024-03-01t09:30:00z", MORNING),
        ("2024-03-01 09:30:00", MORNING),
        ("2024-03-01 9:30", MORNING),
        ("2024/03/01 09:30:00 UTC", MORNING),
        ("2024-03-01T15:00:00+05:30", MORNING),
        ("2024-03-01 04:30:00-05", MORNING),
        ("2024-03-01 10:30:00 +0100", MORNING),
        ("20240301T093000Z", MORNING),
        ("Fri, 01 Mar 2024 09:30:00 GMT", MORNING),
        ("01/Mar/2024:10:30:00 +0100", MORNING),
        ("2024-03-01T09:30:00.123999999Z", FRACTION),
        ("2024-03-01 09:30:00,123", FRACTION),
        ("2024-03-01", MIDNIGHT),
        ("March 1, 2024", MIDNIGHT),
    ];
    assert_times("", &cases.map(|(text, expected)| (json!(text), expected)));
}

#[test]
fn text_with_no_offset_is_in_the_time_zone() {
    let cases = [
        ("2024-03-01 10:30:00", MORNING),
        ("2024-03-01T09:30:00Z", MORNING),
        ("2024-07-01", "2024-06-30T22:00:00Z"),
        // The clocks skip the first of these, and pass the second twice.
        ("2024-03-31 02:30", "2024-03-31T01:30:00Z"),
        ("2024-10-27 02:30", "2024-10-27T00:30:00Z"),
    ];
    assert_times("timezone = 'Europe/Berlin'", &cases.map(|(text, expected)| (json!(text), expected)));
    stamp("timezone = 'Europe/Berln'", &[]).exits(2).says(&["did you mean `Europe/Berlin`"]);
}

#[test]
fn epoch_numbers_count_in_their_unit() {
    assert_times("unit = 's'", &[(json!(1709285400), MORNING), (json!(1709285400.123), FRACTION)]);
    assert_times("", &[(json!(1709285400123_i64), FRACTION), (json!("1709285400123"), FRACTION)]);
    for unit in ["unit = 'us'", "unit = 'µs'"] {
        assert_times(unit, &[(json!(1709285400123999_i64), FRACTION)]);
    }
    assert_times("unit = 'ns'", &[(json!(1709285400123999999_i64), FRACTION)]);
}

#[test]
fn a_number_in_the_wrong_unit_is_refused_with_a_message_that_names_unit() {
    stamp("", &[json!(1709285400)]).exits(1).says(&["1970", "`unit`", "in.jsonl, line 1"]);
    for value in [json!(1709285400.5), json!("1709285400"), json!(1709285400123999_i64)] {
        stamp("", &[value]).exits(1).says(&["`unit`"]);
    }
    stamp("unit = 's'", &[json!(1709285400123_i64)]).exits(1).says(&["`unit`"]);
    stamp("", &[json!(86_400_000)]).succeeds().says(&["1 January 1970", "`unit` or `format`"]);
    stamp("", &[json!(45352.396)]).exits(1).says(&["spreadsheet", "`unit`"]);
}

#[test]
fn a_date_in_digits_alone_is_refused_with_the_format_that_reads_it() {
    for (digits, format, expected) in [
        (20240301_i64, "%Y%m%d", MIDNIGHT),
        (2024030100, "%Y%m%d%H", MIDNIGHT),
        (202403010930, "%Y%m%d%H%M", MORNING),
        (20240301093000, "%Y%m%d%H%M%S", MORNING),
        (20240301093000123, "%Y%m%d%H%M%S%3f", FRACTION),
    ] {
        for value in [json!(digits), json!(digits.to_string())] {
            stamp("", std::slice::from_ref(&value))
                .exits(1)
                .says(&[&format!("set `format` to \"{format}\"")]);
            assert_times(&format!("format = '{format}'"), &[(value, expected)]);
        }
    }
    assert_times("unit = 'ms'", &[(json!(202403010930_i64), "1976-05-31T15:03:30.930Z")]);
}

#[test]
fn a_zones_abbreviation_is_never_taken_for_utc() {
    for zone in ["CET", "IST", "AEDT", "A"] {
        stamp("", &[json!(format!("Fri, 01 Mar 2024 10:30:00 {zone}"))]).exits(1).says(&[zone, "`timezone`"]);
    }
    let named = "timezone = 'Europe/Berlin', format = '%a, %d %b %Y %T CET'";
    assert_times(named, &[(json!("Fri, 01 Mar 2024 10:30:00 CET"), MORNING)]);
    let known = ["Fri, 01 Mar 2024 04:30:00 EST", "Fri, 01 Mar 2024 10:30:00 +0100 (CET)"];
    assert_times("", &known.map(|text| (json!(text), MORNING)));
}

#[test]
fn an_ordered_log_shows_the_second_pass_of_a_repeated_hour() {
    let cases = [
        ("01:45", "2024-10-26T23:45:00Z"),
        ("02:15", "2024-10-27T00:15:00Z"),
        ("02:45", "2024-10-27T00:45:00Z"),
        ("02:15", "2024-10-27T01:15:00Z"),
        ("02:45", "2024-10-27T01:45:00Z"),
        ("03:15", "2024-10-27T02:15:00Z"),
        ("03:45", "2024-10-27T02:45:00Z"),
    ];
    let mut cases = cases.map(|(clock, expected)| (json!(format!("2024-10-27 {clock}")), expected));
    assert_times("timezone = 'Europe/Berlin'", &cases);
    cases.reverse();
    assert_times("timezone = 'Europe/Berlin'", &cases);
}

#[test]
fn day_and_month_are_never_guessed() {
    for text in ["01/03/2024 09:30", "25/03/2024", "1.3.2024", "03-01-24"] {
        stamp("", &[json!(text)]).exits(1).says(&[text, "never guessed", "`format`"]);
    }
    assert_times("format = '%d/%m/%Y %H:%M'", &[(json!("01/03/2024 09:30"), MORNING)]);
    assert_times("format = '%m/%d/%y %I:%M %p', timezone = '-05:00'", &[(json!("3/1/24 4:30 AM"), MORNING)]);
    assert_times("format = '%Y%m%d'", &[(json!(20240301), MIDNIGHT)]);
    stamp("format = '%m/%d/%Y'", &[json!("25/03/2024")]).exits(1).says(&["does not match the `format`"]);
    stamp("format = '%d/%m/%Y'", &[json!("01/03/24")]).exits(1).says(&["`%y`"]);
    stamp("format = 'dd/MM/yyyy'", &[]).exits(2).says(&["%d/%m/%Y"]);
}
