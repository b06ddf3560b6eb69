//! Which formats go with which transports. Those of a real topic are in the `kafka` suite.

use wasmill_tests::{Project, json};

use crate::{copying, numbered, printing};

#[test]
fn a_pairing_that_cannot_work_is_refused_with_its_reason() {
    let kafka = "type = 'kafka', brokers = '127.0.0.1:1', topic = 't'";
    let parquet = "Parquet is a format of whole files";
    for (source, reason) in [
        ("type = 'socket', listen = '127.0.0.1:0', format = 'parquet'", parquet),
        ("type = 'stdin', format = 'avro', schema = '\"int\"'", "an Avro file has its own"),
        ("type = 'stdin', format = 'raw', changelog = true", "a raw value has no field to mark it"),
        (&format!("{kafka}, format = 'parquet'"), parquet),
        (&format!("{kafka}, format = 'csv'"), "name its cells with `header"),
        (&format!("{kafka}, format = 'csv', header = ['a'], header_line = 1"), "unknown key"),
        (&format!("{kafka}, header = ['a']"), "it applies only to `format = \"csv\"`"),
    ] {
        printing(source).check().exits(2).says(&[reason]);
    }
    for (sink, reason) in [
        ("type = 'stdout', format = 'parquet'", parquet),
        ("type = 'file', path = 'out', format = 'avro'", "Avro needs `schema"),
        ("type = 'stdout', format = 'avro', schema = '\"int\"'", "retractions"),
        (&format!("{kafka}, format = 'debezium-json', key = 'id', tombstones = true"), "a form of its own"),
        (&format!("{kafka}, format = 'parquet'"), parquet),
        (&format!("{kafka}, format = 'csv'"), "the order of its cells with `columns"),
        ("type = 'file', path = 'out', format = 'lines'", "retractions"),
    ] {
        let manifest = format!(
            "sources.in = {{ type = 'stdin', changelog = true }}\nsinks.out = {{ input = 'in', {sink} }}"
        );
        Project::new(&manifest).check().exits(2).says(&[reason]);
    }
}

#[test]
fn standard_output_has_one_header_for_all_writers_and_another_when_columns_are_added() {
    let project = printing("type = 'file', path = 'in', order = 'any'");
    (0..4).for_each(|file| {
        _ = project.write(&format!("in/{file}.jsonl"), numbered(file * 5000..(file + 1) * 5000))
    });
    let printed = project.run(&["parallelism=4", "sinks.out.format=csv"]).succeeds().stdout;
    let mut rows: Vec<i64> =
        printed.strip_prefix("n\n").unwrap().lines().map(|n| n.parse().unwrap()).collect();
    rows.sort_unstable();
    assert_eq!(rows, Vec::from_iter(0..20_000));

    let project = printing("type = 'stdin'");
    let mut job = project.start(&["sinks.out.format=tsv"]);
    job.send("{\"a\":\"=1\"}\n");
    job.wait_until("it prints a row", |job| job.stdout().ends_with("1\n"));
    job.send("{\"a\":2,\"b\":\"x y\"}\n");
    assert_eq!(job.wait().succeeds().says(&["`columns` fixes them"]).stdout, "a\n'=1\na\tb\n2\tx y\n");
}

#[test]
fn lines_and_raw_bytes_pass_through_a_pipe_unchanged() {
    for format in ["text", "lines", "raw"] {
        let project = printing(&format!("type = 'stdin', format = '{format}'"));
        let mut job = project.start(&[format!("sinks.out.format={format}")]);
        job.send("a \"b\"\n{\"_retract\":true}\n");
        assert_eq!(job.wait().succeeds().stdout, "a \"b\"\n{\"_retract\":true}\n");
    }
    let project = printing("type = 'file', path = 'in.jsonl'");
    project.write("in.jsonl", json!({"line": 1}).to_string());
    project.run(&["sinks.out.format=lines"]).exits(1).says(&["no text in a field `line`"]);
}

#[test]
fn files_are_copied_in_each_format_and_resumed() {
    for (format, ending, first, second) in [
        ("raw", "raw", &b"\xffone\n"[..], &b"two\xfe\n"[..]),
        ("lines", "txt", b"one\n", b"two\n"),
        ("json", "jsonl", b"{\"n\":1}\n", b"{\"n\":2}\n"),
        ("tsv", "tsv", b"a\tb\n1\tx\n", b"2\ty\n"),
    ] {
        let project = copying(&format!("path = 'in', format = '{format}', on_end = 'hold'"));
        let run = |text: &[u8]| {
            project.write("in", text).run(&[&format!("sinks.out.format={format}")]).succeeds();
            let newest = project.files("out", "part-").into_iter().max().unwrap();
            assert_eq!(newest.extension().unwrap(), ending);
            std::fs::read(newest).unwrap()
        };
        assert_eq!(run(first), first);
        let header: &[u8] = if format == "tsv" { b"a\tb\n" } else { b"" };
        assert_eq!(run(&[first, second].concat()), [header, second].concat());
    }
}
