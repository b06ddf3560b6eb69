//! Times, bytes and text mean the same in a store as in the job.

use wasmill_tests::{Project, Value, json};

use crate::database::{create, sink, sql};
use crate::jobs::{self, KEEP_ERRORS, assert_bad, copying};
use crate::keyspace::{Client, redis_url};
use crate::lookup::looking;

const WRITERS: [&str; 2] = ["sinks.out.key=id", "sinks.out.delivery=checkpoint"];

/// The keys of a node, with its sessions in the zone of New York.
fn in_new_york(keys: &str) -> String {
    keys.replace("sslmode=disable", "sslmode=disable&options=-c%20TimeZone%3DAmerica/New_York")
}

fn time_in(zone: &str) -> String {
    format!("sources.rows.time={{ field = 'at', timezone = '{zone}' }}")
}

#[test]
fn a_time_with_no_offset_is_stored_as_the_job_reads_it_whatever_the_servers_zone() {
    let record =
        json!({ "id": 1, "at": "2024-03-01 09:30:00", "more": ["2024-07-01T12:00:00.000001", null] });
    let sink = in_new_york(&sink("zone_text", "id int PRIMARY KEY, at timestamptz, more timestamptz[]"));
    let project = copying([record], &sink);
    for writer in WRITERS {
        for (zone, expected) in
            [("UTC", "09:30:00|12:00:00.000001\n"), ("Europe/Berlin", "08:30:00|10:00:00.000001\n")]
        {
            project.run(&["--fresh", writer, &time_in(zone)]).succeeds();
            assert_eq!(sql("DELETE FROM zone_text RETURNING at::time, more[1]::time"), expected);
        }
    }
}

#[test]
fn a_lookup_reads_and_gives_times_in_utc_whatever_the_servers_zone() {
    let table = in_new_york(&create("zone_lookup", "at timestamptz"));
    sql("INSERT INTO zone_lookup VALUES ('2024-03-01T09:30:00Z')");
    let project = looking([json!({ "at": "2024-03-01 09:30:00" })], &format!("{table}\nkey = 'at'"));
    assert_eq!(project.run(&[]).succeeds().rows()[0]["out"], json!({ "at": "2024-03-01T09:30:00+00:00" }));
}

/// A job that writes the daily windows of each zone, for one record on the day when Berlin's clocks change.
fn daily(zones: &[&str], sink: &str) -> Project {
    let window = |(number, zone)| {
        format!(
            "operators.w{number} = {{ type = 'window', input = 'rows', aggregate.id = 'count()', \
             window = {{ type = 'tumbling', size = '1d', timezone = '{zone}' }} }}\n"
        )
    };
    let windows: String = zones.iter().enumerate().map(window).collect();
    let inputs: Vec<_> = (0..zones.len()).map(|number| format!("w{number}")).collect();
    let columns =
        "columns = { id = 'id', day = 'window_start', until = 'window_end', start = 'window_start' }";
    jobs::project(
        [json!({ "at": "2024-03-31T10:00:00Z" })],
        &format!("{windows}[sinks.out]\ninput = {inputs:?}\n{sink}\n{columns}"),
    )
}

#[test]
fn a_date_column_gets_the_day_in_the_windows_zone() {
    let sink = sink("zone_day", "id int PRIMARY KEY, day date, until date, start timestamptz");
    for writer in WRITERS {
        for (zone, start) in [("Europe/Berlin", "2024-03-30 23"), ("America/New_York", "2024-03-31 04")] {
            daily(&[zone], &sink).run(&[writer, &time_in("UTC")]).succeeds();
            assert_eq!(
                sql("DELETE FROM zone_day RETURNING *"),
                format!("1|2024-03-31|2024-04-01|{start}:00:00+00\n")
            );
        }
    }
    let mixed = daily(&["Europe/Berlin", "Asia/Tokyo"], &sink);
    mixed.run(&[&time_in("UTC")]).exits(1).says(&["windows of several zones"]);
}

#[test]
fn base64_becomes_bytes_in_a_bytea_column_and_in_a_key() {
    let records = [
        json!({ "id": 1, "one": "AP8Q", "many": ["AQ==", null, ""] }),
        json!({ "id": 2, "one": { "base64": "/w==" } }),
        json!({ "id": 3, "one": "\\x0a0b" }),
        json!({ "id": 4, "one": "no Base64" }),
    ];
    let table = create("bytes", "id int PRIMARY KEY, one bytea, many bytea[]");
    for writer in WRITERS {
        sql("TRUNCATE bytes");
        let project = copying(records.clone(), &format!("type = 'postgres'\n{table}"));
        project.run(&[writer, KEEP_ERRORS]).succeeds();
        assert_bad(&project, &[(4, "expected Base64")]);
        assert_eq!(sql("SELECT one, many[1] FROM bytes ORDER BY id"), "\\x00ff10|\\x01\n\\xff|\n\\x0a0b|\n");
    }
    let project = looking([json!({ "one": "AP8Q" })], &format!("{table}\nkey = 'one'\ncolumns = 'id'"));
    assert_eq!(project.run(&[]).succeeds().rows()[0]["out"], json!({ "id": 1 }));
}

#[test]
fn redis_gives_back_the_value_that_was_stored() {
    let values = json!(["10001", 10001, "true", "null", "[1]", "\"a\"", " 7", "", "02134", "Ann"]);
    let records: Vec<_> =
        values.as_array().unwrap().iter().zip(0..).map(|(v, id)| json!({ "id": id, "v": v })).collect();
    let keyspace = format!("url = '{}'\nkey = 'same:{{id}}'", redis_url());
    let storing = copying(records.clone(), &format!("type = 'redis'\n{keyspace}\nvalue = 'v'"));
    let found = |format: &str| -> Value {
        let project = looking(records.clone(), &format!("{keyspace}\nformat = '{format}'"));
        project.run(&[]).succeeds().rows().iter().map(|row| row["out"].clone()).collect()
    };
    let mut client = Client::new(redis_url());
    storing.run(&[]).succeeds();
    assert_eq!(found("json"), values);
    assert_eq!(client.run(&["MGET", "same:0", "same:1", "same:9"]), json!(["\"10001\"", "10001", "Ann"]));

    storing.run(&["--fresh", "sinks.out.format=text"]).succeeds();
    assert_eq!(client.run(&["GET", "same:0"]), "10001");
    assert_eq!(found("text").as_array().unwrap()[..3], ["10001", "10001", "true"]);
}
