//! Days and months in a time zone, and the ends of the calendar.

use wasmill_tests::{Project, Value, assert_same_rows, json, repository, to_lines};

use crate::{columns, project};

/// The bounds and the count of each window over records at these times.
fn windows(window: &str, times: impl IntoIterator<Item = String>) -> Vec<Value> {
    let operator = format!("window = {{ {window} }}\naggregate = {{ n = 'count()' }}");
    let project =
        project("max_ahead = 'off'", &operator, times.into_iter().map(|time| json!({ "ts": time })));
    project.run(&[]).succeeds();
    columns(&project.rows("out"), &["window_start", "window_end", "n"])
}

fn hourly(from: &str, hours: i64) -> impl Iterator<Item = String> + use<> {
    let start: jiff::Timestamp = from.parse().unwrap();
    (0..hours).map(move |hour| (start + jiff::SignedDuration::from_hours(hour)).to_string())
}

#[test]
fn a_day_in_berlin_has_23_or_25_hours_when_the_clocks_change() {
    let times = hourly("2024-03-29T23:00Z", 47).chain(hourly("2024-10-26T22:00Z", 49));
    assert_same_rows(
        &windows("type = 'tumbling', size = '1d', timezone = 'Europe/Berlin'", times),
        &[
            json!(["2024-03-29T23:00:00Z", "2024-03-30T23:00:00Z", 24]),
            json!(["2024-03-30T23:00:00Z", "2024-03-31T22:00:00Z", 23]),
            json!(["2024-10-26T22:00:00Z", "2024-10-27T23:00:00Z", 25]),
            json!(["2024-10-27T23:00:00Z", "2024-10-28T23:00:00Z", 24]),
        ],
    );
}

#[test]
fn hours_follow_clocks_that_change_by_half_an_hour() {
    let times = hourly("2024-04-06T14:10Z", 3).chain(hourly("2024-10-05T14:40Z", 3));
    assert_same_rows(
        &windows("type = 'tumbling', size = '1h', timezone = 'Australia/Lord_Howe'", times),
        &[
            json!(["2024-04-06T14:00:00Z", "2024-04-06T15:30:00Z", 2]),
            json!(["2024-04-06T15:30:00Z", "2024-04-06T16:30:00Z", 1]),
            json!(["2024-10-05T14:30:00Z", "2024-10-05T15:30:00Z", 1]),
            json!(["2024-10-05T15:30:00Z", "2024-10-05T16:00:00Z", 1]),
            json!(["2024-10-05T16:00:00Z", "2024-10-05T17:00:00Z", 1]),
        ],
    );
}

#[test]
fn short_windows_start_on_the_clocks_of_their_own_day() {
    for (window, zone, time, starts) in [
        (
            "type = 'tumbling', size = '1h'",
            "America/Caracas",
            "2012-06-01T12:00:00Z",
            &["2012-06-01T11:30:00Z"][..],
        ),
        (
            "type = 'tumbling', size = '30m'",
            "Asia/Kathmandu",
            "1980-06-01T12:10:00Z",
            &["1980-06-01T12:00:00Z"],
        ),
        (
            "type = 'tumbling', size = '1m'",
            "Africa/Monrovia",
            "1970-06-01T12:00:00Z",
            &["1970-06-01T11:59:30Z"],
        ),
        (
            "type = 'sliding', size = '40m', slide = '20m', offset = '5m'",
            "Australia/Lord_Howe",
            "9000-07-01T12:00:00Z",
            &["9000-07-01T11:35:00Z", "9000-07-01T11:55:00Z"],
        ),
    ] {
        let found = windows(&format!("{window}, timezone = '{zone}'"), [time.to_owned()]);
        assert_eq!(Vec::from_iter(found.iter().map(|row| row[0].as_str().unwrap())), starts, "{zone}");
    }
}

#[test]
fn hours_that_the_first_release_opened_close_with_their_own_bounds() {
    let project = Project::copy_of(&repository("tests/windows/hourly-0.1.0"));
    project.append("in.jsonl", to_lines([json!({"at": "2024-07-01T11:40:00Z"})]));
    project.run(&["sources.in.on_end=hold"]).succeeds().says(&["resuming"]);
    project.run(&["operators.lord_howe.window.timezone=UTC"]).exits(2).says(&["`window.timezone` changed"]);
    project.run(&[]).succeeds();
    assert_same_rows(
        &columns(&project.rows("out"), &["window_start", "kolkata", "lord_howe"]),
        &[
            json!(["2024-07-01T09:30:00Z", 1, null]),
            json!(["2024-07-01T10:00:00Z", null, 1]),
            json!(["2024-07-01T10:00:00Z", null, null]),
            json!(["2024-07-01T11:30:00Z", 1, null]),
            json!(["2024-07-01T11:30:00Z", null, 1]),
            json!(["2024-07-01T11:30:00Z", null, null]),
        ],
    );
}

#[test]
fn months_slide_over_a_leap_day_and_a_change_of_the_clocks() {
    let window = "type = 'sliding', size = '2mo', slide = '1mo', timezone = 'America/New_York'";
    assert_same_rows(
        &windows(window, hourly("2024-02-01T05:00Z", 60 * 24 - 1)),
        &[
            json!(["2024-01-01T05:00:00Z", "2024-03-01T05:00:00Z", 29 * 24]),
            json!(["2024-02-01T05:00:00Z", "2024-04-01T04:00:00Z", 60 * 24 - 1]),
            json!(["2024-03-01T05:00:00Z", "2024-05-01T04:00:00Z", 31 * 24 - 1]),
        ],
    );
}

#[test]
fn an_offset_starts_weeks_on_monday() {
    let window = "type = 'tumbling', size = '7d', offset = '4d', timezone = 'Europe/Berlin'";
    let found = windows(window, ["2024-03-31T12:00:00Z".to_owned()]);
    assert_eq!(found, [json!(["2024-03-24T23:00:00Z", "2024-03-31T22:00:00Z", 1])]);
}

#[test]
fn the_years_0001_and_9999_have_windows_of_every_kind() {
    for (window, first_start, last_end) in [
        ("type = 'tumbling', size = '1h'", "0001-01-01T00:00:00Z", "+010000-01-01T00:00:00Z"),
        ("type = 'tumbling', size = '12mo'", "0001-01-01T00:00:00Z", "+010000-01-01T00:00:00Z"),
        (
            "type = 'tumbling', size = '1d', timezone = 'Europe/Berlin'",
            "0000-12-31T23:06:32Z",
            "+010000-01-01T23:00:00Z",
        ),
        ("type = 'sliding', size = '2d', slide = '1d'", "0000-12-31T00:00:00Z", "+010000-01-02T00:00:00Z"),
        ("type = 'session', gap = '1s'", "0001-01-01T00:00:00Z", "+010000-01-01T00:00:00.999Z"),
    ] {
        let found = windows(window, ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59.999Z"].map(String::from));
        assert!(found.iter().any(|row| row[0] == first_start), "{window}: {found:?}");
        assert!(found.iter().any(|row| row[1] == last_end), "{window}: {found:?}");
        assert!(found.iter().all(|row| row[2] == 1), "{window}: {found:?}");
    }
}
