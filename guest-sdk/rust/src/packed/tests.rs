//! Holds packed values to what serde_json writes and reads.

use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::*;

fn stored(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut out = Vec::new();
    write_stored(&mut out, value).map(|()| out)
}

fn is_written_alike(value: &impl Serialize) {
    let mut out = Vec::new();
    let ours = write_emitted(&mut out, value).map(|()| String::from_utf8(to_json(&out).unwrap()).unwrap());
    assert_eq!(ours.map_err(|it| it.to_string()), serde_json::to_string(value).map_err(|it| it.to_string()));
}

fn is_read_alike<T: DeserializeOwned + Debug>(packed: &[u8]) {
    let expected = to_json(packed).and_then(|json| serde_json::from_slice::<T>(&json).ok());
    assert_eq!(format!("{:?}", parse::<T>(packed, "it").ok()), format!("{expected:?}"));
}

fn comes_back<T: Serialize + DeserializeOwned + Debug>(value: T) {
    is_written_alike(&value);
    let mut wrapped = Vec::new();
    wrap(&mut wrapped, &serde_json::to_vec(&value).unwrap());
    for packed in [stored(&value).unwrap(), wrapped] {
        assert_eq!(format!("{:?}", parse::<T>(&packed, "it").unwrap()), format!("{value:?}"));
    }
}

#[derive(Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Id(i16);

#[derive(Debug, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Plain,
    Wrapped(Id),
    Pair(u8, char),
    Named { id: Option<Id> },
}

#[derive(Debug, Deserialize, Serialize)]
struct Sample {
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<u8>,
    #[serde(rename = "a \"name\"\n é")]
    kinds: Vec<Kind>,
    floats: (f32, Option<f32>, f64),
    more: BTreeMap<Id, (bool, String, ())>,
}

fn sample() -> Sample {
    Sample {
        skipped: None,
        kinds: vec![Kind::Plain, Kind::Wrapped(Id(-7)), Kind::Pair(200, 'é'), Kind::Named { id: None }],
        floats: (0.1, Some(1e20), -0.0),
        more: [(Id(-300), (true, "\\\0".to_owned(), ()))].into(),
    }
}

#[test]
fn every_part_of_serdes_model_comes_back() {
    comes_back(sample());
    comes_back((i128::MIN, u128::MAX, 5_i128));
    comes_back(vec![RawValue::from_string("[1, 2.50]".to_owned()).unwrap()]);
    comes_back(BTreeMap::from([(true, BTreeMap::from([(Kind::Plain, BTreeMap::from([(u128::MAX, 'a')]))]))]));
    for power in (0..64).map(|exponent| 1_u64 << exponent) {
        comes_back([power - 1, power]);
        comes_back([0, -1].map(|less| power.cast_signed().wrapping_neg().saturating_add(less)));
    }
    for length in [0, 15, 16, 31, 32, 255, 256, 70_000] {
        comes_back(("x".repeat(length), vec![1; length], BTreeMap::from_iter((0..length).map(|n| (n, ())))));
    }
}

#[test]
fn what_is_deep_or_has_no_json_form_is_emitted_or_refused_as_serde_json_does() {
    is_written_alike(&(0..200).fold(json!(1), |inner, _| json!([inner])));
    is_written_alike(&(f64::NAN, f32::INFINITY));
    is_written_alike(&BTreeMap::from([((1, 2), 3)]));
    is_written_alike(&BTreeMap::from([(None::<u8>, 3)]));
    assert_eq!(stored(&[f64::NAN]).unwrap_err().to_string(), "NaN is not a JSON number");
}

#[test]
fn the_bytes_are_message_pack() {
    assert_eq!(stored(&json!({"n": [1, 300, -1]})).unwrap(), b"\x81\xa1n\x93\x01\xcd\x01\x2c\xff");
    let others = b"\xdc\0\x05\xcc\xc8\xd0\x80\xd1\0\x01\xd4\x007\xda\0\x01a";
    assert_eq!(parse::<Value>(others, "it").unwrap(), json!([200, -128, 1, 7, "a"]));
}

#[test]
fn a_value_of_another_shape_is_read_or_refused_as_its_json_is() {
    let whole = stored(&sample()).unwrap();
    for at in 0..whole.len() {
        for byte in [0x00, 0x7f, 0x80, 0x81, 0x90, 0x92, 0xa0, 0xa1, 0xc0, 0xc3, 0xcc, 0xff] {
            let packed = [&whole[..at], &[byte], &whole[at + 1..]].concat();
            if to_json(&packed).is_some() {
                is_read_alike::<Sample>(&packed);
                is_read_alike::<Value>(&packed);
            }
        }
    }
    let error = parse::<BTreeMap<String, u8>>(&stored(&json!({"a": -1})).unwrap(), "the state `s`");
    assert_eq!(
        error.unwrap_err().to_string(),
        "`a` in the state `s`: invalid value: integer `-1`, expected u8"
    );
}
