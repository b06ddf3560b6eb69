//! The encoding of map keys that all SDKs share: a tag byte, and a body that sorts as the key does.

use serde::Serialize;
use serde::de::{DeserializeOwned, Error};
use serde_json::Value;

use crate::{plain, writer};

/// Appends a key. Going through its JSON makes newtypes and enums count as what they wrap or name.
pub(crate) fn encode<K: Serialize + ?Sized>(key: &K, out: &mut Vec<u8>) -> serde_json::Result<()> {
    let tag = out.len();
    out.push(b'j');
    writer::write_stored(out, key)?;
    match &out[tag + 1..] {
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => {
            out.pop();
            out.remove(tag);
            out[tag] = b's';
        }
        json @ [b'"', ..] => {
            let text: String = serde_json::from_slice(json)?;
            out.splice(tag.., [b's'].into_iter().chain(text.bytes()));
        }
        json => {
            if let Some(integer) = plain::parse::<i64>(json).or_else(|| whole_number(json)) {
                out.truncate(tag);
                out.push(b'i');
                out.extend_from_slice(&(integer ^ i64::MIN).to_be_bytes());
            }
        }
    }
    Ok(())
}

/// The value of an integer or a whole float, if it is within an `i64`. Not all languages tell the two apart.
fn whole_number(json: &[u8]) -> Option<i64> {
    const LOWEST: f64 = i64::MIN as f64;
    let text = str::from_utf8(json).ok()?;
    if !text.contains(['.', 'e', 'E']) {
        return text.parse().ok();
    }
    let float: f64 = text.parse().ok()?;
    (float.fract() == 0.0 && (LOWEST..-LOWEST).contains(&float)).then_some(float as i64)
}

pub(crate) fn decode<K: DeserializeOwned>(key: &[u8]) -> serde_json::Result<K> {
    match key {
        [b'i', body @ ..] if let Ok(body) = body.try_into() => {
            serde_json::from_value(Value::from(i64::from_be_bytes(body) ^ i64::MIN))
        }
        [b's', body @ ..] if let Ok(text) = std::str::from_utf8(body) => serde_json::from_value(text.into()),
        [b'j', json @ ..] => serde_json::from_slice(json),
        _ => Err(Error::custom("it is not in the SDKs' encoding")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_have_the_bytes_that_the_contract_gives_and_come_back() {
        for (key, bytes) in [
            (json!(-1), &b"i\x7f\xff\xff\xff\xff\xff\xff\xff"[..]),
            (json!(258), b"i\x80\0\0\0\0\0\x01\x02"),
            (json!(""), b"s"),
            (json!("12"), b"s12"),
            (json!("é"), b"s\xc3\xa9"),
            (json!("a\"\n"), b"sa\"\n"),
            (json!(u64::MAX), b"j18446744073709551615"),
            (json!(1.5), b"j1.5"),
            (json!(["a", 1]), br#"j["a",1]"#),
        ] {
            let mut out = b"before".to_vec();
            encode(&key, &mut out).unwrap();
            assert_eq!(out, [b"before", bytes].concat(), "{key}");
            assert_eq!(decode::<Value>(bytes).unwrap(), key);
        }
    }

    fn encoded(key: impl Serialize) -> Vec<u8> {
        let mut out = Vec::new();
        encode(&key, &mut out).unwrap();
        out
    }

    #[test]
    fn a_whole_float_is_the_integer_and_comes_back_as_a_float() {
        for integer in [2, 0, -7, 1 << 62, i64::MIN] {
            assert_eq!(encoded(integer as f64), encoded(integer));
            assert_eq!(decode::<f64>(&encoded(integer)).unwrap(), integer as f64);
        }
        assert_eq!(encoded(-0.0), encoded(0));
        for float in [2.0_f32, 123_456_790.0, 1.1e18] {
            assert_eq!(decode::<f32>(&encoded(float)).unwrap(), float);
        }
        assert_eq!(encoded(-(i64::MIN as f64))[0], b'j');
        assert_eq!(encoded(i128::from(i64::MIN) - 1), b"j-9223372036854775809");
    }

    #[test]
    fn foreign_bytes_are_an_error() {
        for bytes in [&b""[..], b"i1", b"s\xff", b"plain"] {
            assert!(decode::<Value>(bytes).is_err());
        }
    }
}
