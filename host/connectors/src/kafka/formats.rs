//! What version 0.1.0 stores of Kafka's source and sink. Every later version must go on from it, so the
//! samples here never change.

use wasmill_core::sink::split_records;
use wasmill_kafka::produce::Outgoing;

use super::sink::marker::Marker;
use super::source::offsets::Position;

#[test]
fn a_file_of_staged_messages_is_read() {
    let file = b"\x0e\0\0\0\x01\x0a\x01\x01k\x01\x02{}\x01\x01h\x01\x00\x04\0\0\0\0\0\0\0";
    let records = split_records(file).unwrap();
    let read = records.iter().map(|record| Outgoing::decode(record).unwrap());
    let read: Vec<_> = read.map(|it| (it.timestamp, it.key, it.value, it.headers)).collect();
    let whole = (Some(5), Some(&b"k"[..]), Some(&b"{}"[..]), vec![("h", Some(&b""[..]))]);
    assert_eq!(read, [whole, (None, None, None, Vec::new())]);
}

#[test]
fn a_marker_and_a_position_are_read() {
    assert_eq!(serde_json::from_str::<Marker>(r#"{"records":7}"#).unwrap().records, 7);
    let position = |text: &str| Position::decode(text.as_bytes()).map(|it| (it.next, it.end)).unwrap();
    assert_eq!(position(r#"{"offset":3,"end":9}"#), (Some(3), Some(9)));
    assert_eq!(position(r#"{"offset":null}"#), (None, None));
}
