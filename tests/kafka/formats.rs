//! The formats of files, as the values of messages.

use wasmill_tests::broker::{self, Topic};
use wasmill_tests::{Value, json};

use crate::{reader, writer};

const KEEP_ERRORS: &str = "sinks.bad={ type = 'file', input = 'in.errors', path = 'bad' }";

fn topic_of(name: &'static str, values: &[&str]) {
    Topic::create(name, 1).produce(values.iter().map(|value| json!({"value": value})));
}

fn values(topic: &Topic) -> Vec<Value> {
    topic.messages().iter().map(|message| message["value"].clone()).collect()
}

#[test]
fn a_message_is_a_row_whose_types_are_declared_or_follow_from_their_use() {
    let _broker = broker::steady();
    topic_of(
        "rows",
        &[
            "10115,2,1.50,\"a,\"\"b\"\"\nc\"",
            "01067, 3 ,NA,\r\n",
            "1,2",
            "1,x,1,",
            "1,2,3,\"d",
            "1,2,3,d\n1,2,3,e",
        ],
    );
    let project = reader(
        "rows",
        "stop = 'latest'\nformat = 'csv'\nheader = ['zip', 'n', 'Unit Price', 'note']\ncolumns = { n = 'integer' }
         metadata = { offset = 'o' }
         [operators.doubled]\ntype = 'map'\ninput = 'in'\nfields = { twice = 'unit_price == null ? 0 : unit_price * 2' }",
    );
    let columns = "  n: integer\n  zip: text\n  unit_price: number\n  note: text\n";
    assert!(project.check().succeeds().stdout.contains(columns), "{:?}", project.check());
    let expected = [
        json!({"zip": "10115", "n": 2, "unit_price": 1.50, "note": "a,\"b\"\nc", "o": 0}),
        json!({"zip": "01067", "n": 3, "unit_price": null, "note": null, "o": 1}),
    ];
    assert_eq!(project.run(&[KEEP_ERRORS]).succeeds().rows(), expected);
    let causes =
        ["the number of cells is 2", "column `n`", "a quoted cell does not end", "more than one row"];
    let bad = project.rows("bad");
    assert_eq!(bad.len(), causes.len());
    for (row, cause) in bad.iter().zip(causes) {
        assert!(row["error"].as_str().unwrap().contains(cause), "{row}");
    }
}

#[test]
fn a_message_may_have_tabs_and_another_encoding() {
    let _broker = broker::steady();
    Topic::create("tabs", 1).produce([json!({"value": b"Caf\xe9, 5\" tall\t1,5"})]);
    let keys = "stop = 'latest'\nformat = 'tsv'\nheader = ['name', 'price']\nencoding = 'latin1'
                decimal = ','\ncolumns = { price = 'number' }";
    assert_eq!(
        reader("tabs", keys).run(&[]).succeeds().rows(),
        [json!({"name": "Café, 5\" tall", "price": 1.5})]
    );
}

#[test]
fn a_pattern_cuts_a_message_into_fields() {
    let _broker = broker::steady();
    topic_of("log-lines", &["<13>Oct  1 13:55:36 web sshd[7]: took=12 msg=\"no way\"\n"]);
    let project = reader("log-lines", "stop = 'latest'\npattern = 'syslog'");
    let rows = project.run(&[]).succeeds().rows();
    assert_eq!([&rows[0]["pid"], &rows[0]["message"]], [&json!(7), &json!("took=12 msg=\"no way\"")]);
    assert!(rows[0]["time"].as_str().unwrap().ends_with("-10-01T13:55:36"), "{rows:?}");
    let own = ["--fresh", "sources.in.pattern=took=(?<ms>\\d+)", "sources.in.columns={ ms = 'integer' }"];
    assert_eq!(project.run(&own).succeeds().rows(), [json!({"ms": 12})]);
    let rows = project.run(&["--fresh", "sources.in.pattern=logfmt"]).succeeds().rows();
    assert_eq!([&rows[0]["took"], &rows[0]["msg"]], ["12", "no way"]);
    project
        .run(&["--fresh", "sources.in.pattern=combined"])
        .exits(1)
        .says(&["log-lines/0, offset 0", "does not match"]);
}

#[test]
fn rows_that_a_sink_writes_are_read_back() {
    let _broker = broker::steady();
    let rows = [json!({"id": 1, "note": "=a,\"b\"\nc"}), json!({"id": 2, "note": null})];
    for (format, name, expected) in [
        ("csv", "written-csv", ["1,\"=a,\"\"b\"\"\nc\"", "2,"]),
        ("tsv", "written-tsv", ["1\t\"=a,\"\"b\"\"\nc\"", "2\t"]),
    ] {
        let topic = Topic::create(name, 1);
        let keys = format!("format = '{format}'\ncolumns = {{ id = 'integer', note = 'text' }}");
        let project = writer(name, &[&rows[..], &[json!({"id": "x"})]].concat(), &keys);
        project
            .run(&["parallelism=1", "sinks.bad={ type = 'file', input = 'out.errors', path = 'bad' }"])
            .succeeds();
        assert_eq!(values(&topic), expected);
        assert!(project.rows("bad")[0]["error"].as_str().unwrap().contains("the column `id`"));
        let back = reader(name, &format!("stop = 'latest'\nheader = ['id', 'note']\n{keys}"));
        assert_eq!(back.run(&[]).succeeds().rows(), rows);
    }
}

#[test]
fn a_sink_writes_the_text_of_a_line() {
    let _broker = broker::steady();
    let topic = Topic::create("written-text", 1);
    writer("written-text", &[json!({"line": "a \"b\"\nc"})], "format = 'text'").run(&[]).succeeds();
    assert_eq!(values(&topic), ["a \"b\"\nc"]);
}
