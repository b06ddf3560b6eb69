//! Encodings, line ends and the forms of JSON.

use wasmill_tests::json;

use crate::{KEEP_ERRORS, gzip, numbered, numbers, printing, read, zstd};

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}

#[test]
fn however_a_file_was_saved_its_records_are_the_same() {
    let people = [json!({"name": "Zoë", "n": 1}), json!({"name": "Åsa", "n": 2})];
    let lines = [json!({"line": "Zoë 1"}), json!({"line": "Åsa 2"})];
    for (name, text, expected) in [
        ("in.csv", "name,n\nZoë,1\nÅsa,2\n", &people),
        ("in.jsonl", "{\"name\":\"Zoë\",\"n\":1}\n{\"name\":\"Åsa\",\"n\":2}\n", &people),
        ("in.json", "[\n{\"name\":\"Zoë\",\n\"n\":1},\n{\"name\":\"Åsa\",\"n\":2}\n]\n", &people),
        ("in.log", "Zoë 1\nÅsa 2\n", &lines),
    ] {
        let windows = text.replace('\n', "\r\n");
        for (form, bytes, keys) in [
            ("clean", text.into(), ""),
            ("byte-order mark", format!("\u{feff}{text}").into_bytes(), ""),
            ("CRLF", windows.clone().into(), ""),
            ("CR", text.replace('\n', "\r").into(), ""),
            ("blank lines", format!("\n{}", text.replace('\n', "\n\n \n")).into(), ""),
            ("no last newline", text.trim_end().into(), ""),
            ("UTF-16LE", utf16(&windows, u16::to_le_bytes), ""),
            ("UTF-16BE", utf16(text, u16::to_be_bytes), ""),
            ("Latin-1", text.chars().map(|c| c as u8).collect(), "encoding = 'latin1'"),
            ("gzip", gzip(text), ""),
            ("padded gzip", [gzip(&text[..4]), vec![0; 3], gzip(&text[4..]), vec![0; 70_000]].concat(), ""),
            ("truncated under its writer", ["\0".repeat(300_000), text.into()].concat().into(), ""),
            ("zstd of UTF-16", zstd(utf16(text, u16::to_le_bytes)), ""),
        ] {
            assert_eq!(&read(name, bytes, keys).succeeds().rows(), expected, "{name}, {form}");
        }
    }
}

#[test]
fn a_legacy_encoding_is_read_by_name_and_never_guessed() {
    let tokyo = b"\x93\x8c\x8b\x9e\n";
    assert_eq!(read("in.txt", tokyo, "encoding = 'shift_jis'").succeeds().rows(), [json!({"line": "東京"})]);
    for (name, bytes) in [
        ("in.txt", &b"Zo\xeb\n"[..]),
        ("in.csv", b"name,n\nZo\xeb,1\n"),
        ("in.csv", b"caf\xe9,n\nx,1\n"),
        ("in.jsonl", b"{\"name\":\"Zo\xeb\"}\n"),
        ("in.json", b"[{\"name\":\"Zo\xeb\"}]"),
    ] {
        read(name, bytes, "").exits(1).says(&[name, "invalid UTF-8", "`encoding`"]);
    }
    read("in.txt", b"\x93\x8c\x8b\n", "encoding = 'shift_jis'").exits(1).says(&["line 1", "`encoding`"]);
    let unmarked = &utf16("ab\n", u16::to_le_bytes)[2..];
    read("in.txt", unmarked, "").exits(1).says(&["UTF-16", "`encoding`"]);
    assert_eq!(read("in.txt", unmarked, "encoding = 'utf-16le'").succeeds().rows(), [json!({"line": "ab"})]);
    read("in.txt", "", "encoding = 'klingon'").exits(2).says(&["unknown encoding"]);
}

#[test]
fn a_replacement_character_is_text_in_any_encoding() {
    let rows = read("in.txt", utf16("a\u{fffd}\n", u16::to_le_bytes), "").succeeds().rows();
    assert_eq!(rows, [json!({"line": "a\u{fffd}"})]);
}

#[test]
fn json_records_may_be_in_an_array_or_indented() {
    let expected = [json!({"a": "], {"}), json!({"a": [1, {"b": null}]})];
    let indented = |value| serde_json::to_string_pretty(value).unwrap();
    let array = json!(expected);
    for text in [array.to_string(), indented(&array), expected.iter().map(indented).collect()] {
        assert_eq!(read("in.json", &text, "").succeeds().rows(), expected, "{text}");
    }
    assert_eq!(read("in.json", "[]", "").succeeds().stdout, "");
    read("in.json", "[{\"a\":1},\n{\"a\":2}", "").exits(1).says(&["no closing `]`"]);
}

#[test]
fn nested_fields_give_keys_times_and_values() {
    let project = printing("type = 'file', path = 'in.jsonl', time = { field = 'meta.at' }");
    let record =
        |cents| json!({"meta": {"at": "2024-03-01"}, "order": {"by": {"id": "ann"}, "cents": cents}});
    project.write("in.jsonl", format!("{}\n{}\n", record(5), record(7)));
    let totals = "operators.totals={ type = 'window', input = 'in', key = 'order.by.id', \
                  window = { type = 'tumbling', size = '1d' }, aggregate = { cents = 'sum(order.cents)' } }";
    let rows = project.run(&[totals, "sinks.out.input=totals"]).succeeds().rows();
    let (start, end) = ("2024-03-01T00:00:00Z", "2024-03-02T00:00:00Z");
    assert_eq!(rows, [json!({"order.by.id": "ann", "window_start": start, "window_end": end, "cents": 12})]);
}

#[test]
fn large_integers_keep_every_digit() {
    let record = "{\"a\":9007199254740993,\"b\":-123456789012345678901234567890,\"c\":0.10}\n";
    assert_eq!(read("in.jsonl", record, "").succeeds().stdout, record);
    let table = "a,b,c\n9007199254740993,-123456789012345678901234567890,0.10\n";
    assert_eq!(read("in.csv", table, "").succeeds().stdout, record);

    let project = printing("type = 'file', path = 'in.jsonl'");
    let same = "operators.same={ type = 'map', input = 'in', fields = { a = 'a + 0' } }";
    assert_eq!(
        project.write("in.jsonl", record).run(&[same, "sinks.out.input=same"]).succeeds().stdout,
        record
    );
}

#[test]
fn a_broken_line_costs_only_itself() {
    let project = printing("type = 'file', path = 'in.jsonl'");
    project.write("in.jsonl", "{\"n\":1,\n{\"n\":2}\nwarning: disk full\n{\"n\":4}\n{\"n\":");
    assert_eq!(project.run(&[KEEP_ERRORS]).succeeds().rows(), [json!({"n": 2}), json!({"n": 4})]);
    let lines: Vec<_> = project.rows("errors").iter().map(|error| error["line"].clone()).collect();
    assert_eq!(lines, [1, 3, 5]);
}

#[test]
fn a_file_in_another_format_is_named_for_what_it_is() {
    read("in.jsonl", "id,name\n1,x\n", "").exits(1).says(&["line 1", "`format`"]);
    read("in.dat", "id,name\n", "").exits(2).says(&["in.dat", "`format`"]);
    read("in.csv", b"PK\x03\x04rest", "").exits(1).says(&["workbook", "save it as CSV"]);
    read("in.log", b"BZh91AY&SYrest", "").exits(1).says(&["bzip2"]);
    read("in.csv", b"PAR1\x15\x04rest", "").exits(1).says(&["Parquet"]);
    for text in ["{\"id\":1,\"name\":\"x\"}\n{\"id\":2,\"name\":\"y\"}\n", "[\n  {\n    \"id\": 1\n  }\n]\n"]
    {
        read("in.csv", text, "").exits(1).says(&["JSON", "`format`"]);
    }
}

#[test]
fn a_manifest_that_was_pasted_from_a_page_says_what_crept_in() {
    printing("type =\u{a0}'stdin'").check().exits(2).says(&["no-break space"]);
    printing("type = “stdin”").check().exits(2).says(&["curly quotes"]);
}

#[test]
fn nan_and_infinity_are_null() {
    let record = r#"{"a": NaN, "b": [Infinity, -Infinity], "c": "NaN"}"#;
    let expected = json!({"a": null, "b": [null, null], "c": "NaN"});
    for text in [format!("{}{record}\n", numbered(0..20_000)), format!("[\n{record}\n]")] {
        assert_eq!(read("in.json", text, "").succeeds().rows().last(), Some(&expected));
    }
    read("in.jsonl", "{\"a\": NaNa}\n", "").exits(1).says(&["not valid JSON"]);
}

#[test]
fn objects_need_no_newline_between_them() {
    for gap in ["", " ", "\t"] {
        let text = [numbered(0..3), numbered(3..6).replace('\n', gap), numbered(6..8)].concat();
        assert_eq!(numbers(&read("in.jsonl", text, "").succeeds().rows()), Vec::from_iter(0..8));
    }
    // The line is longer than a record may be.
    let long: String = (0..20).map(|n| json!({"n": n, "pad": "x".repeat(1 << 20)}).to_string()).collect();
    assert_eq!(numbers(&read("in.jsonl", long, "").succeeds().rows()), Vec::from_iter(0..20));
}

#[test]
fn text_after_a_gzip_file_is_damage() {
    read("in.log.gz", [gzip("a\n"), b"\0\0more text here".into()].concat(), "").exits(1).says(&["damaged"]);
}
