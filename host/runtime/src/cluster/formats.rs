//! What a cluster of version 0.1.0 leaves in Kafka. Every later version must go on from it, so the
//! samples here never change.

use std::path::Path;

use wasmill_core::batch::{Batch, RowKind};
use wasmill_core::manifest::Document;
use wasmill_core::source::Places;
use wasmill_kafka::group::Committed;

use super::journal::Entry;
use super::pointer::{ChannelStatus, Pointer, SendState};
use super::wire::{ChannelId, Decoder};
use crate::Pipeline;

const MANIFEST: &str = r#"
    sources.orders = { type = "kafka", brokers = "127.0.0.1:1", topic = "orders", time.field = "at" }
    operators.once = { type = "dedupe", input = "orders", key = "id", within = "1m" }
    sinks.out = { type = "stdout", input = "hourly" }
    [operators.hourly]
    type = "window"
    input = "once"
    key = "shop"
    window = { type = "tumbling", size = "1h" }
    aggregate = { cents = "sum(cents)" }"#;

#[test]
fn a_host_with_the_same_manifest_is_let_into_the_run() {
    let document = Document::parse(Path::new("pipeline.toml"), MANIFEST, &[]).unwrap();
    let pipeline = Pipeline::from_document(&document, &crate::test_registry::REGISTRY).unwrap();
    let entries = include_str!("formats.jsonl").lines().map(|line| serde_json::from_str(line).unwrap());
    let entries: Vec<_> = entries.collect();
    let [Entry::Begin { run_spec, .. }, .., Entry::Release { halt: 3, stop: true }] = &entries[..] else {
        panic!("{entries:?}");
    };
    assert_eq!(run_spec.conflicts(&pipeline, 2), [""; 0]);
    assert_eq!(run_spec.cut(&pipeline.plan, "g").topics.len(), 3);
    assert!(run_spec.cut(&pipeline.plan, "g").topics.contains(&"g-0123456789ab-hourly".to_owned()));
}

#[test]
fn a_pointer_and_the_status_of_an_input_channel_are_read() {
    let note = r#"{"format":1,"snapshot":{"name":"state-0123456789ab-4.json","size":2,"checksum":1389868326933519382},"motion":{"halted":3},"released":1}"#;
    let pointer = Pointer::decode(Committed { offset: 12, note: note.to_owned() }).unwrap();
    assert_eq!((pointer.offset, pointer.send_state, pointer.released), (12, SendState::Halted(3), 1));
    assert!(pointer.snapshot.unwrap().name.ends_with("-4.json"));
    let status: ChannelStatus =
        serde_json::from_str(r#"{"watermark":4,"is_idle":false,"motion":"going"}"#).unwrap();
    assert_eq!(status, ChannelStatus { watermark: 4, ..ChannelStatus::default() });
}

#[test]
fn a_message_between_partitions_is_read() {
    let message =
        b"\x01\x00\x02\x08\x01\x02\x01\x08orders/0\x01\x01\x01\n\x06\x12\x01\x01\x08\x06\x077{\"id\":7}";
    let places = Places::default();
    let read = Decoder::new(8).decode(message, &places, |_| Batch::default()).unwrap();
    assert_eq!(read.channel_id, ChannelId { link: 0, sender: 2 });
    assert_eq!(read.after, ChannelStatus { watermark: 4, is_idle: true, send_state: SendState::Finished });
    let row = read.batches[0].row(0);
    let header = row.header;
    assert_eq!((header.time, header.watermark, header.port, header.kind), (5, 3, 1, RowKind::Retract));
    assert_eq!((places.name(header.origin).as_deref(), header.origin.position), (Some("orders/0"), 9));
    assert_eq!((row.key.bytes, row.value, row.fields[0].start), (&b"7"[..], &br#"{"id":7}"#[..], 6));
}
