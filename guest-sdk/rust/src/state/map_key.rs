//! The encoding of map keys that all SDKs share: a tag byte, and a body that sorts as the key does.

use serde::Serialize;
use serde::de::{DeserializeOwned, Error};
use serde_json::Value;

use crate::{plain, writer};

/// Appends a key. Going through its JSON makes newtypes and enums count as what they wrap or name.
pub(crate) fn encode<K: Serialize + ?Sized>(key: &K, out: &mut Vec<u8>) -> serde_json::Result<()> {
    let tag = out.len();
    out.push(b'j');
    writer::write(out, key)?;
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
            if let Some(integer) =
                plain::parse::<i64>(json).or_else(|| str::from_utf8(json).ok()?.parse().ok())
            {
                out.truncate(tag);
                out.push(b'i');
                out.extend_from_slice(&(integer ^ i64::MIN).to_be_bytes());
            }
        }
    }
    Ok(())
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

    #[test]
    fn foreign_bytes_are_an_error() {
        for bytes in [&b""[..], b"i1", b"s\xff", b"plain"] {
            assert!(decode::<Value>(bytes).is_err());
        }
    }
}
