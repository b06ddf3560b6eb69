//! Text logs that a `pattern` cuts into fields.

use jiff::{Timestamp, ToSpan, tz::TimeZone};
use wasmill_tests::{Value, json};

use crate::{KEEP_ERRORS, copying, printing, read, wait_for_rows};

/// The fields of each line that are not null.
fn fields(pattern: &str, lines: &[&str]) -> Vec<Value> {
    let mut rows = read("access", lines.join("\n"), &format!("pattern = '{pattern}'")).succeeds().rows();
    rows.iter_mut().for_each(|row| row.as_object_mut().unwrap().retain(|_, value| !value.is_null()));
    rows
}

/// The start of each hour that has a line. `keys` are further keys of `time`.
fn hours(pattern: &str, keys: &str, lines: &[&str]) -> Vec<String> {
    let source =
        format!("type = 'file', path = 'in.csv', pattern = '{pattern}', time = {{ field = 'time', {keys} }}");
    let window = "operators.hours={ type = 'window', input = 'in', window = { type = 'tumbling', size = '1h' }, \
                  aggregate = { n = 'count()' } }";
    let outcome = printing(&source).write("in.csv", lines.join("\n")).run(&[window, "sinks.out.input=hours"]);
    outcome.succeeds().rows().iter().map(|row| row["window_start"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_groups_of_a_regular_expression_are_typed_as_columns() {
    let pattern = r"^(?<code>\w+) took (?P<ms>[\d.]+)(?: for (?<who>.+))?$";
    let lines = ["12 took 3", "012 took 4.50 for Zoë", "7 took ٣", "é took 1"];
    let project = printing(&format!("type = 'file', path = 'in.jsonl', pattern = '{pattern}'"));
    project.write("in.jsonl", lines.join("\n")).run(&[]).exits(1).says(&["line 3", "`pattern`"]);
    let expected =
        [json!({"code": "12", "ms": 3, "who": null}), json!({"code": "012", "ms": 4.5, "who": "Zoë"})];
    assert_eq!(project.run(&[KEEP_ERRORS]).succeeds().rows(), expected);
    assert_eq!(project.rows("errors").iter().map(|row| &row["raw"]).collect::<Vec<_>>(), lines[2..]);
    let declared = [KEEP_ERRORS, "--overwrite", "sources.in.columns={ code = 'integer', ms = 'text' }"];
    assert_eq!(project.run(&declared).succeeds().rows()[1], json!({"code": 12, "ms": "4.50", "who": "Zoë"}));
}

#[test]
fn a_wrong_pattern_is_refused_at_the_start() {
    for (keys, words) in [
        ("pattern = 'apache'", "\"combined\""),
        (r"pattern = '(?<n>\d'", "unclosed group"),
        ("pattern = 'syslog', format = 'csv'", "leave `format` out"),
        ("pattern = 'syslog', columns = { hots = 'text' }", "did you mean `host`"),
    ] {
        printing(&format!("type = 'stdin', {keys}")).check().exits(2).says(&[words]);
    }
}

#[test]
fn access_logs_are_read_in_the_combined_and_the_common_layout() {
    let lines = [
        r#"192.0.2.7 - ann [05/Mar/2024:00:10:02 +0530] "GET /a?b=1 HTTP/2.0" 200 512 "/" "Bot \"9\"" "10.0.0.1""#,
        r#"::1 - - [05/Mar/2024:09:00:00 -0100] "\x16\x03" 400 -"#,
    ];
    let expected = [
        json!({
            "client": "192.0.2.7", "user": "ann", "time": "2024-03-05T00:10:02+05:30", "request": "GET /a?b=1 HTTP/2.0",
            "method": "GET", "path": "/a?b=1", "protocol": "HTTP/2.0", "status": 200, "bytes": 512, "referer": "/",
            "user_agent": "Bot \"9\"", "extra": "\"10.0.0.1\"",
        }),
        json!({"client": "::1", "time": "2024-03-05T09:00:00-01:00", "request": r"\x16\x03", "status": 400}),
    ];
    assert_eq!(fields("combined", &lines), expected);
    assert_eq!(hours("combined", "", &lines), ["2024-03-04T18:00:00Z", "2024-03-05T10:00:00Z"]);
}

#[test]
fn syslog_is_read_with_any_header_that_has_a_year() {
    let lines = [
        r#"<165>1 2024-03-05T01:00:00.5Z db7 pay 41 M9 [a@1 k="\]\""][b] paid: 5"#,
        "<14>1 2024-03-05T02:00:00Z - - web.1 - -",
        "2024-03-05T04:00:00.123456+01:00 db7 postfix/qmgr[88]: removed",
        "2024-03-05T04:00:00+0000 db7 last message repeated 2 times",
    ];
    let expected = [
        json!({
            "time": "2024-03-05T01:00:00.5Z", "host": "db7", "app": "pay", "pid": 41, "message": "paid: 5",
            "facility": 20, "severity": 5, "msgid": "M9", "data": r#"[a@1 k="\]\""][b]"#,
        }),
        json!({"time": "2024-03-05T02:00:00Z", "procid": "web.1", "facility": 1, "severity": 6}),
        json!({"time": &lines[2][..32], "host": "db7", "app": "postfix/qmgr", "pid": 88, "message": "removed"}),
        json!({"time": &lines[3][..24], "host": "db7", "message": "last message repeated 2 times"}),
    ];
    assert_eq!(fields("syslog", &lines), expected);
    assert_eq!(hours("syslog", "", &lines), [1, 2, 3, 4].map(|hour| format!("2024-03-05T0{hour}:00:00Z")));
}

#[test]
fn classic_syslog_lines_are_in_the_past_and_in_the_zone_of_the_source() {
    let yesterday = (Timestamp::now() - 30.hours()).to_zoned_datetime(TimeZone::UTC);
    let line = yesterday.strftime("<38>%b %e 12:30:00 sshd[7]: bye").to_string();
    let time = yesterday.strftime("%FT12:30:00").to_string();
    let expected =
        json!({"time": time, "app": "sshd", "pid": 7, "message": "bye", "facility": 4, "severity": 6});
    assert_eq!(fields("syslog", &[&line]), [expected]);
    let in_tokyo = yesterday.strftime("%FT03:00:00Z").to_string();
    assert_eq!(hours("syslog", "timezone = 'Asia/Tokyo'", &[&line]), [in_tokyo]);
}

#[test]
fn classic_syslog_runs_on_over_new_year_and_a_kill() {
    let project = copying("path = 'messages', pattern = 'syslog', time = { field = 'time' }");
    let days = ["Dec 31", "Jan  1", "Jan  9"];
    project.write("messages", days.map(|day| format!("{day} 10:00:00 db7 cron: ran\n").repeat(100)).concat());
    let mut job = project.start(&["sources.in.rate=20"]);
    wait_for_rows(&mut job, &project, 1);
    job.kill();
    project.run(&[]).succeeds();
    let mut times: Vec<_> =
        project.rows("out").iter().map(|row| row["time"].as_str().unwrap().to_owned()).collect();
    times.sort();
    let year: i32 = times[0][..4].parse().unwrap();
    let dates = [format!("{year}-12-31"), format!("{}-01-01", year + 1), format!("{}-01-09", year + 1)];
    assert_eq!(times, dates.map(|date| vec![format!("{date}T10:00:00"); 100]).concat());
}

#[test]
fn logfmt_keys_are_typed_as_columns() {
    let lines = [
        r#"ts=2024-03-05T01:00:00Z msg="say \"a=b\"" id=7 took=1.5 cached err="#,
        "time=2024-03-06 msg=5 id=0a",
    ];
    let expected = [
        json!({
            "ts": "2024-03-05T01:00:00Z", "time": "2024-03-05T01:00:00Z", "msg": "say \"a=b\"", "id": "7",
            "took": 1.5, "cached": true,
        }),
        json!({"time": "2024-03-06", "msg": "5", "id": "0a"}),
    ];
    assert_eq!(fields("logfmt", &lines), expected);
    assert_eq!(hours("logfmt", "", &lines), ["2024-03-05T01:00:00Z", "2024-03-06T00:00:00Z"]);
    for line in ["panic: out of memory", "msg=\"open", "=1"] {
        read("in.log", line, "pattern = 'logfmt'").exits(1).says(&["does not match", "logfmt"]);
    }
}
