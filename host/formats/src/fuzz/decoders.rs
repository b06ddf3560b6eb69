//! Whatever its bytes, an input gives valid JSON or bad records, and the same ones however its reading is cut.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use prost::Message as _;
use prost_reflect::DynamicMessage;
use wasmill_core::batch::{Batch, Header, Origin};
use wasmill_core::json::Scanner;
use wasmill_core::manifest::{Document, Keys};
use wasmill_core::plan::Shape;
use wasmill_fuzz::{fuzz, mutate};

use crate::FILES;
use crate::read::{Progress, RecordReader, Settings, Step, StreamFormat};
use crate::schema::DeclaredSchema;
use crate::write::FormatSettings;

const SCHEMAS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/schemas");
const PROTOBUF: &str = "format = 'protobuf'\nschema = 'shop/order.proto'";
const AVRO: &str = "format = 'avro'\nschema = 'order.avsc'";
const PROTOBUF_ROWS: [&str; 3] = [
    r#"{"id":-1,"customer_name":"é","status":"PAID","placed":"2024-03-01T09:30:00.5Z","steps":[1,-2],"card":"c"}"#,
    r#"{"lines":[{"item":"a"},{}],"points":{"b":1,"a":0},"voucher":{"cents":3},"parent":{"rating":0,"wait":"1.5s"}}"#,
    r#"{"extra":{"a":[null,true,"x"]},"detail":{"@type":"x/shop.Money","cents":1},"shelves":{"7":{}},"serial":1}"#,
];
const AVRO_ROWS: [&str; 2] = [
    r#"{"id":1,"note":"é","day":"2024-03-01","price":-1.5,"tags":{"a":[1.5],"b":[]},"payment":{"number":"7"}}"#,
    r#"{"id":-1,"placed":"2024-03-01T09:30:00.5Z","parent":{"id":2,"status":"PAID","payment":{"change":1}}}"#,
];

fn manifest(keys: &str) -> Document {
    Document::parse(&Path::new(SCHEMAS).join("pipeline.toml"), keys, &[]).unwrap()
}

fn source(keys: &str) -> Arc<Settings> {
    let manifest = manifest(keys);
    StreamFormat::<FILES>::from_table(&manifest.root()).define(None, &manifest.root(), &mut Shape::default())
}

/// The file that a sink with these `keys` makes of `rows`, with a run for each.
fn file(keys: &str, rows: &[&str]) -> Vec<u8> {
    let manifest = manifest(keys);
    let settings = FormatSettings::<FILES>::from_table(&manifest.root());
    let mut encoder = settings.define(&manifest.root(), &mut Shape::default()).encoder(None);
    let (mut file, mut batch, mut bytes) = (encoder.start_file().unwrap(), Batch::default(), Vec::new());
    rows.iter().for_each(|row| batch.push(Header::new(Origin::NONE), row.as_bytes()));
    for _ in 0..2 {
        let mut staged = Vec::new();
        batch.rows().for_each(|row| encoder.stage(row, &mut staged).unwrap());
        file.encode(&mut staged).unwrap();
        bytes.extend(staged);
    }
    bytes
}

fn decode(schema: &DeclaredSchema, datum: &[u8]) -> Option<String> {
    let mut json = Vec::new();
    schema.decode(None, datum, &mut json).ok()?;
    Scanner::new::<&str>(&[]).scan(&json).unwrap();
    Some(String::from_utf8(json).unwrap())
}

/// Each record and each refusal after its number, or `None` if the input fails as a whole. With a `step`, a new
/// reader takes over after so many records.
fn read(settings: &Arc<Settings>, bytes: &[u8], step: Option<usize>) -> Option<Vec<String>> {
    let (mut seen, mut progress) = (Vec::new(), Progress::default());
    while seen.len() < 1000 {
        let input = Box::new(Cursor::new(bytes.to_vec()));
        let reader = RecordReader::new(input, settings.format_or_json(), settings.clone());
        let (mut reader, mut batch) = (reader.replay(&progress).ok()?.unwrap(), Batch::default());
        let mut left = Step::More;
        while left != Step::End && batch.is_empty() && batch.bad.is_empty() {
            left = reader.read(&mut batch, step.unwrap_or(1000), false).ok()?;
        }
        for row in batch.rows() {
            Scanner::new::<&str>(&[]).scan(row.value).unwrap();
            seen.push(format!("{} {}", row.header.origin.position, row.value.escape_ascii()));
        }
        seen.extend(batch.bad.iter().map(|bad| format!("{}! {}", bad.origin.position, bad.cause)));
        if left == Step::End {
            seen.sort();
            return Some(seen);
        }
        progress = postcard::from_bytes(&postcard::to_stdvec(reader.progress()).unwrap()).unwrap();
    }
    None
}

/// Changes what follows the first `kept` bytes of `sample`, and compares two ways to read that.
fn fuzz_stream(name: &str, keys: &str, (sample, kept): (&[u8], usize), words: &[&str]) {
    let settings = source(keys);
    fuzz(name, 1000, |rng, bytes| {
        bytes.extend(&sample[kept..]);
        mutate(bytes, words, rng);
        bytes.splice(..0, sample[..kept].iter().copied());
        let whole = read(&settings, bytes, None);
        assert_eq!(read(&settings, bytes, Some(rng.usize(1..4))), whole);
        whole.is_some_and(|seen| seen.iter().all(|line| !line.contains("! ")))
    });
}

#[test]
fn fuzz_protobuf_against_the_library() {
    let settings = source(PROTOBUF);
    let schema = settings.schema.as_ref().unwrap();
    let mut compiler = protox::Compiler::new([SCHEMAS]).unwrap();
    let pool = compiler.open_file("shop/order.proto").unwrap().descriptor_pool();
    let order = pool.get_message_by_name("shop.Order").unwrap();
    let samples = PROTOBUF_ROWS.map(|row| schema.encode_json(row.as_bytes()).unwrap());
    fuzz("protobuf", 5000, |rng, datum| {
        // Messages that follow each other are merged.
        (0..rng.usize(1..4)).for_each(|_| datum.extend(&samples[rng.usize(..samples.len())]));
        mutate(datum, &[], rng);
        let Some(json) = decode(schema, datum) else { return false };
        // The library also checks the values that later ones replace.
        if let Ok(message) = DynamicMessage::decode(order.clone(), &datum[..]) {
            assert_eq!(decode(schema, &message.encode_to_vec()).unwrap(), json);
        }
        let again = decode(schema, &schema.encode_json(json.as_bytes()).unwrap()).unwrap();
        // A float that is not finite was read as null, and so comes back as zero.
        assert!(
            again == json || json.contains(r#""weight":null"#) || json.contains(r#""share":null"#),
            "{again}"
        );
        true
    });
}

#[test]
fn fuzz_avro_datums() {
    let settings = source(AVRO);
    let schema = settings.schema.as_ref().unwrap();
    let samples = AVRO_ROWS.map(|row| schema.encode_json(row.as_bytes()).unwrap());
    fuzz("avro", 5000, |rng, datum| {
        datum.extend(&samples[rng.usize(..samples.len())]);
        mutate(datum, &[], rng);
        let Some(json) = decode(schema, datum) else { return false };
        // A reader takes more than a writer: a decimal past its precision, a NaN, or a year before 1.
        if let Ok(again) = schema.encode_json(json.as_bytes()) {
            assert_eq!(decode(schema, &again).unwrap(), json);
        }
        true
    });
}

#[test]
fn fuzz_protobuf_streams() {
    fuzz_stream("protobuf streams", PROTOBUF, (&file(PROTOBUF, &PROTOBUF_ROWS), 0), &[]);
}

#[test]
fn fuzz_avro_containers() {
    let container = file(AVRO, &AVRO_ROWS);
    let codec = memchr::memmem::find(&container, b"avro.codec").unwrap();
    fuzz_stream("avro containers", "format = 'avro'", (&container, codec), &[]);
}

#[test]
fn fuzz_debezium_events() {
    let events = concat!(
        r#"{"op":"u","before":{"d":"AQ==","t":[1]},"after":{"d":{"scale":1,"value":"/w=="},"j":"[1]","t":86400}}"#,
        "\n",
        r#"{"schema":{"fields":[{"field":"after","fields":[{"field":"t","name":"io.debezium.time.NanoTime"}]}]},"#,
        r#""payload":{"op":"r","after":{"t":-5,"d":"1.5","day":7},"source":{}}}"#,
        "\n",
    );
    let keys = "format = 'debezium-json'\ndebezium.event = 'e'
                debezium.types = { d = 'decimal(5, 2)', t = 'timestamp(3)', day = 'date', j = 'json' }";
    let words =
        ["null", "-", "9223372036854775807", "1e9", "\"", "\\\"", "[", "]", "{}", "d", "=", " ", "\n"];
    fuzz_stream("debezium", keys, (events.as_bytes(), 0), &words);
}
