//! Records and their lines must not depend on how the bytes arrive, or on where reading stops.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use wasmill_core::batch::Batch;
use wasmill_core::json::Scanner;
use wasmill_core::limits::MAX_RECORD_BYTES;
use wasmill_core::manifest::{Document, Keys};
use wasmill_core::retraction::may_be_marked;

use super::{Progress, RecordReader, Settings, Step};
use crate::{Format, csv, json, lines};

/// Gives its bytes in pieces of up to `longest`, and with `stalls` has nothing between them.
struct Trickle {
    bytes: io::Cursor<Vec<u8>>,
    rng: Rng,
    longest: usize,
    stalls: bool,
}

impl Read for Trickle {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.stalls && self.rng.bool() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let count = out.len().min(self.rng.usize(1..=self.longest));
        self.bytes.read(&mut out[..count])
    }
}

fn reader(bytes: impl Read + Send + 'static, format: &'static Format) -> RecordReader {
    RecordReader::new(Box::new(bytes), format, Arc::default())
}

/// Reads once, and notes each record as `LINE TEXT` and each refusal as `LINE! CAUSE`.
fn step(reader: &mut RecordReader, max_rows: usize, seen: &mut Vec<String>) -> Step {
    let mut batch = Batch::default();
    let step = reader.read(&mut batch, max_rows, false).unwrap();
    assert!(batch.len() + batch.bad.len() <= max_rows);
    note(&batch, seen);
    step
}

fn note(batch: &Batch, seen: &mut Vec<String>) {
    let rows = batch
        .rows()
        .map(|row| format!("{} {}", row.header.origin.position, String::from_utf8_lossy(row.value)));
    seen.extend(rows.chain(batch.bad.iter().map(|bad| format!("{}! {}", bad.origin.position, bad.cause))));
}

fn sorted(mut seen: Vec<String>) -> Vec<String> {
    seen.sort();
    seen
}

fn read_all(mut reader: RecordReader, max_rows: usize) -> Vec<String> {
    let mut seen = Vec::new();
    while step(&mut reader, max_rows, &mut seen) != Step::End {}
    seen
}

/// Reads with a new reader after each step, from the stored form of the old one's progress.
fn read_with_restarts(bytes: &[u8], format: &'static Format, rng: &mut Rng) -> Vec<String> {
    let mut seen = Vec::new();
    let mut progress = Progress::default();
    let mut types = Vec::new();
    loop {
        let settings = Arc::<Settings>::default();
        settings.restore(&types).unwrap();
        let fresh = RecordReader::new(Box::new(io::Cursor::new(bytes.to_vec())), format, settings.clone());
        let mut reader = if progress.is_plain() && rng.bool() {
            fresh.jump(Box::new(io::Cursor::new(bytes[progress.offset() as usize..].to_vec())), &progress)
        } else {
            fresh.replay(&progress).unwrap().unwrap()
        };
        while reader.progress().offset() == progress.offset() {
            if step(&mut reader, rng.usize(1..4), &mut seen) == Step::End {
                return seen;
            }
        }
        types = settings.stored();
        progress = postcard::from_bytes(&postcard::to_stdvec(reader.progress()).unwrap()).unwrap();
    }
}

fn packings(text: &str) -> [Vec<u8>; 5] {
    let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let gzip = |bytes: &[u8]| {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packer.write_all(bytes).unwrap();
        packer.finish().unwrap()
    };
    let (front, back) = text.as_bytes().split_at(text.len() / 2);
    let two_frames = [front, back].map(|half| zstd::encode_all(half, 1).unwrap()).concat();
    [text.into(), [gzip(front), gzip(back)].concat(), two_frames, gzip(&utf16), utf16]
}

static SAMPLES: [(&Format, &str, &[&str]); 10] = [
    (&lines::LINES, "one\n\0\0two\n\0", &[r#"1 {"line":"one"}"#, r#"2 {"line":"two"}"#]),
    (
        &json::JSON,
        "{\"a\":NaN}{\"a\":\"}{\"} {}\n\n{}{\"a\":[-Infinity]}",
        &[r#"1 {"a":"}{"}"#, r#"1 {"a":null}"#, "1 {}", r#"3 {"a":[null]}"#, "3 {}"],
    ),
    (
        &csv::TSV,
        "a\tb\n1\t\"x\n2\ty\"\nb\ta\n\"z\" z\t3\n",
        &[r#"2 {"a":1,"b":"\"x"}"#, r#"3 {"a":2,"b":"y\""}"#, r#"5 {"b":"\"z\" z","a":3}"#],
    ),
    (
        &lines::LINES,
        "a \"b\"\r\n\r\n é😀\nlast",
        &[r#"1 {"line":"a \"b\""}"#, r#"3 {"line":" é😀"}"#, r#"4 {"line":"last"}"#],
    ),
    (&lines::LINES, "one\rtwo\r", &[r#"1 {"line":"one"}"#, r#"2 {"line":"two"}"#]),
    (
        &json::JSON,
        "{\"a\":1}\n \n{\"a\":{\"b\":\"}\"}} \r\n[1]\n{}",
        &[r#"1 {"a":1}"#, r#"3 {"a":{"b":"}"}}"#, "4 [1]", "5 {}"],
    ),
    (
        &json::JSON,
        "[\n  {\n    \"a\": \"] \\\" ,\\\\\"\n  }, {\"a\": [1, {}]},\n  7,\"x\"\n]\n",
        &[r#"2 {"a":"] \" ,\\"}"#, r#"4 {"a":[1,{}]}"#, r#"5 "x""#, "5 7"],
    ),
    (&json::JSON, "{\n  \"a\": 1 2\n}\n{\n  \"a\": 3\n}", &[r#"1 {"a":1 2}"#, r#"4 {"a":3}"#]),
    (
        &csv::CSV,
        "Sales\n\nid;note;price\r\n007;\"a;\"\"b\"\"\nc\";1,5\r\n;;\r\n8; é ;NA\r\nid;note;price\r\n9;x;2",
        &[
            r#"4 {"id":"007","note":"a;\"b\"\nc","price":1.5}"#,
            r#"7 {"id":"8","note":"é","price":null}"#,
            r#"9 {"id":"9","note":"x","price":2}"#,
        ],
    ),
    (
        &csv::CSV,
        "a,b\n1,2\n3,\"open\n5,6\n7,\"8\"\n",
        &[
            r#"2 {"a":1,"b":2}"#,
            "3! a quoted cell does not end where it should; if quotes are plain text in this input, set `quoted = false`",
            r#"4 {"a":5,"b":6}"#,
            r#"5 {"a":7,"b":8}"#,
        ],
    ),
];

#[test]
fn records_do_not_depend_on_packing_arrival_or_restarts() {
    let mut rng = Rng::with_seed(1);
    for (format, text, expected) in SAMPLES {
        for bytes in packings(text) {
            for round in 0..20 {
                let input = Trickle {
                    bytes: io::Cursor::new(bytes.clone()),
                    rng: rng.fork(),
                    longest: 1 + round,
                    stalls: true,
                };
                assert_eq!(sorted(read_all(reader(input, format), rng.usize(1..4))), expected);
                assert_eq!(sorted(read_with_restarts(&bytes, format, &mut rng)), expected);
            }
        }
    }
}

#[test]
fn damaged_text_reads_the_same_however_it_is_cut() {
    let mut rng = Rng::with_seed(2);
    let alphabet = b"{}[]\",;\\\n\n\r 1.a\xff";
    for round in 0..3000 {
        let (format, text, _) = SAMPLES[round % SAMPLES.len()];
        let mut bytes = text.repeat(2).into_bytes();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(4..bytes.len());
            bytes[at] = alphabet[rng.usize(..alphabet.len())];
        }
        // A table may be refused as a whole, for its header.
        if reader(io::Cursor::new(bytes.clone()), format).read(&mut Batch::default(), 1000, false).is_err() {
            continue;
        }
        let whole = sorted(read_all(reader(io::Cursor::new(bytes.clone()), format), 1000));
        let shown = bytes.escape_ascii().to_string();
        assert_eq!(sorted(read_with_restarts(&bytes, format, &mut rng)), whole, "{shown}");
        let input = Trickle { bytes: io::Cursor::new(bytes), rng: rng.fork(), longest: 5, stalls: false };
        assert_eq!(sorted(read_all(reader(input, format), 1)), whole, "{shown}");
    }
}

#[test]
fn a_record_over_the_limit_costs_only_itself() {
    let long = "x".repeat(MAX_RECORD_BYTES + 100_000);
    for (format, text, after) in [
        (&lines::LINES, format!("a\n{long}\nb\n"), r#"3 {"line":"b"}"#),
        (&csv::CSV, format!("a,b\n1,{long}\n2,3\n"), r#"3 {"a":2,"b":3}"#),
        (&json::JSON, format!("[{{}},\n{{\"a\":[\"{long}\"]}},\n{{\"a\":2}}]"), r#"3 {"a":2}"#),
    ] {
        let seen = sorted(read_with_restarts(text.as_bytes(), format, &mut Rng::with_seed(3)));
        assert_eq!(seen[seen.len() - 2..], ["2! the record is over the limit of 16 MiB", after]);
    }
}

#[test]
fn an_input_that_breaks_off_gives_its_whole_records_and_no_half_one() {
    struct Reset;
    impl Read for Reset {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }
    let mut reader = reader(b"a,b\n1,2\n3,4".chain(Reset), &csv::CSV);
    let mut seen = Vec::new();
    assert_eq!(step(&mut reader, 10, &mut seen), Step::More);
    assert_eq!(seen, [r#"2 {"a":1,"b":2}"#]);
    assert!(reader.read(&mut Batch::default(), 10, true).is_err());
    assert_eq!(reader.unread(), b"3,4");
}

#[test]
fn other_text_is_not_taken_for_what_was_read() {
    let text = "line\n".repeat(2000);
    let open = |text: &str| reader(io::Cursor::new(text.as_bytes().to_vec()), &lines::LINES);
    let mut first = open(&text);
    step(&mut first, 1500, &mut Vec::new());
    let edited = format!("{}L{}", &text[..5000], &text[5001..]);
    assert!(first.progress().starts(open(&edited).head().unwrap()));
    assert!(open(&edited).replay(first.progress()).unwrap().is_none());
    assert!(open(&text[..7000]).replay(first.progress()).unwrap().is_none());
    assert!(!first.progress().starts(open(&text[1..]).head().unwrap()));
}

#[test]
fn bytes_that_an_encoding_does_not_allow_cost_only_their_line() {
    let units = "\u{feff}a\n".encode_utf16().chain([0xd800]).chain("\nb\n".encode_utf16());
    let bytes: Vec<_> = units.flat_map(u16::to_le_bytes).chain([b'c']).collect();
    let seen = sorted(read_with_restarts(&bytes, &lines::LINES, &mut Rng::with_seed(4)));
    let seen: Vec<_> = seen.iter().map(|line| line.split(" at ").next().unwrap()).collect();
    assert_eq!(seen, [r#"1 {"line":"a"}"#, "2! invalid UTF-8", r#"3 {"line":"b"}"#, "4! invalid UTF-8"]);
}

/// Each record and refusal, and the progress at the end. With `defers`, text is decoded apart from the reader.
fn read_for(mut scanner: Option<Scanner>, text: &[u8], defers: bool) -> (Vec<String>, String, usize) {
    let mut reader = reader(io::Cursor::new(text.to_vec()), &json::JSON);
    let mut seen = Vec::new();
    let mut deferred = 0;
    loop {
        let mut batch = Batch::default();
        let (step, undecoded) = match defers {
            true => reader.read_undecoded(&mut batch, 300).unwrap(),
            false => (reader.read(&mut batch, 300, false).unwrap(), None),
        };
        if let Some(undecoded) = undecoded {
            assert!(memchr::memchr_iter(b'\n', &undecoded.text).count() <= 300);
            undecoded.decode(&mut batch, scanner.as_mut());
            deferred += 1;
        }
        let is_marked = batch.rows().any(|row| row.value.starts_with(b"{\"_retract"));
        assert!(!is_marked || may_be_marked(&batch));
        note(&batch, &mut seen);
        if step == Step::End {
            return (sorted(seen), format!("{:?}", reader.progress()), deferred);
        }
    }
}

#[test]
fn lines_that_are_decoded_apart_give_the_same_records() {
    let odd: [&[u8]; 12] = [
        b"{\"a\":1}\t {\"a\":2}",
        &b"{\xe9}".repeat(700),
        b"{\"a\":NaN}",
        b"{\"a\":1}{\"a\":2} {}",
        b"{\"a\":\"}{ NaN\"}",
        b"{\"a\":}",
        b"{\"a\":\"\xff\"}",
        b"{\"_retract\":true,\"a\":1}",
        b"",
        b" {\"a\":1}",
        b"no JSON",
        b"{\"a\":1}\r",
    ];
    let mut rng = Rng::with_seed(4);
    for end in ["\n", "\r\n"] {
        let mut text = Vec::new();
        for number in 0..40_000 {
            match number > 0 && rng.u32(..500) == 0 {
                true => text.extend(odd[rng.usize(..odd.len())]),
                false => write!(text, "{{\"a\":{number},\"b\":\"日本語\"}}").unwrap(),
            }
            text.extend(end.bytes());
        }
        let (expected, progress, _) = read_for(None, &text, false);
        for scanner in [None, Some(Scanner::new(&["a"]))] {
            let (records, reached, deferred) = read_for(scanner, &text, true);
            assert!(records == expected && deferred > 100, "{deferred} reads were deferred");
            assert_eq!(reached, progress);
        }
    }
}

#[test]
fn a_character_that_the_input_cuts_short_is_refused() {
    let seen = read_all(reader(&b"{\"a\":1}\n{\"a\":\"\xe6\x97"[..], &json::JSON), 10);
    assert!(seen[1].starts_with("2! invalid UTF-8"), "{seen:?}");
}

#[test]
fn a_row_of_empty_cells_is_no_record_even_where_empty_text_is_kept() {
    let table = "null = ['-']\ncolumns = { a = 'text' }";
    let settings =
        Settings::from_table(&Document::parse(Path::new("pipeline.toml"), table, &[]).unwrap().root());
    let text = &b"a,b\n,\nx,1\ny,2\n,\n,3\n\"\",\"\"\nw,4\n"[..];
    let seen = read_all(RecordReader::new(Box::new(text), &csv::CSV, Arc::new(settings)), 100);
    assert_eq!(
        seen,
        [r#"3 {"a":"x","b":1}"#, r#"4 {"a":"y","b":2}"#, r#"6 {"a":"","b":3}"#, r#"8 {"a":"w","b":4}"#]
    );
}

#[test]
fn rows_that_are_copied_in_one_pass_give_the_records_of_any_others() {
    let long = "x".repeat(3000);
    let odd = [
        "",
        " 7 ",
        "\"q\"",
        "\"a,\"\"b\"",
        "\"x\ny\"",
        "NA",
        "007",
        "1.50",
        "-3",
        "a\\b",
        "é",
        "\"",
        "Word",
        &long,
    ];
    let mut rng = Rng::with_seed(5);
    for (round, end) in (0..40).zip(["\n", "\r\n"].iter().cycle()) {
        let mut text = format!("word,n,,time,late{end}");
        for number in 0..400 {
            let late = if number > 200 { "true" } else { "" };
            let usual = ["text", &number.to_string(), "", "2024-03-01T09:00:00Z", late].map(str::to_owned);
            let mut cells = usual.to_vec();
            match if number < 30 { 9 } else { rng.u8(..20) } {
                0..6 => cells[rng.usize(..5)] = odd[rng.usize(..odd.len())].to_owned(),
                6 => cells.resize(rng.usize(..8), String::new()),
                7 if round % 4 == 0 => cells = ["N", "word", "", "time", "late"].map(str::to_owned).to_vec(),
                _ => {}
            }
            text += &(cells.join(",") + end);
        }
        // Rows are copied only from text that is all UTF-8.
        let [copied, split] = [&b"x\n"[..], b"\xff\n"].map(|last| {
            let mut reader = reader(io::Cursor::new([text.as_bytes(), last].concat()), &csv::CSV);
            let mut seen = Vec::new();
            let mut batch = Batch::default();
            let outcome = reader.read(&mut batch, 1000, false).map_err(|error| error.to_string());
            batch.bad.pop();
            note(&batch, &mut seen);
            let fields = batch.rows().flat_map(|row| row.fields.iter().map(move |field| field.of(row.value)));
            (seen, outcome, fields.map(|text| text.map(<[u8]>::to_vec)).collect::<Vec<_>>())
        });
        assert!(copied.0.len() > 25, "{:?}", copied.1);
        assert_eq!(copied, split);
    }
}
