//! The form of a map's keys that all SDKs share, which `map-state` in the WIT describes.

use wasmill_core::json::{Json, is_json};
use wasmill_core::values::Item;

/// Appends the key that `item` stands for.
#[inline]
pub fn encode(item: Item<'_>, out: &mut Vec<u8>) {
    match item {
        Item::Int(int) => {
            out.push(b'i');
            out.extend_from_slice(&(int ^ i64::MIN).to_be_bytes());
        }
        Item::Text(text) => {
            out.push(b's');
            out.extend_from_slice(text);
        }
        _ => encode_other(item, out),
    }
}

fn encode_other(item: Item<'_>, out: &mut Vec<u8>) {
    const LIMIT: f64 = -(i64::MIN as f64);
    let item = if let Item::Json(json) = item { Item::Json(json.trim_ascii()) } else { item };
    let plainer = match item {
        Item::Float(float) if float.fract() == 0.0 && (-LIMIT..LIMIT).contains(&float) => {
            Item::Int(float as i64)
        }
        Item::Json(json @ [b'"', ..]) if let Ok(text) = serde_json::from_slice::<String>(json) => {
            return encode(Item::Text(text.as_bytes()), out);
        }
        Item::Json(json @ [b'-' | b'0'..=b'9', ..]) if is_json(json) => match Json::parse(json) {
            Json::Int(int) => Item::Int(int),
            // An integer just out of range may round to a float within it.
            Json::Float(float) if float.fract() == 0.0 && float.abs() < LIMIT => Item::Int(float as i64),
            _ => item,
        },
        _ => item,
    };
    if let Item::Int(_) = plainer {
        return encode(plainer, out);
    }
    out.push(b'j');
    item.write(out);
}

/// What a key stands for, if it has the shared form.
pub fn decode(key: &[u8]) -> Option<Item<'_>> {
    match key {
        [b'i', body @ ..] => Some(Item::Int(i64::from_be_bytes(body.try_into().ok()?) ^ i64::MIN)),
        [b's', body @ ..] => str::from_utf8(body).is_ok().then_some(Item::Text(body)),
        [b'j', body @ ..] => is_json(body).then_some(Item::Json(body)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_has_one_key_in_whatever_column_it_comes() {
        let key = |item| {
            let mut key = Vec::new();
            encode(item, &mut key);
            key
        };
        for two in [Item::Int(2), Item::Float(2.0), Item::Json(b"2"), Item::Json(b" 2.0\n")] {
            assert_eq!(decode(&key(two)), Some(Item::Int(2)));
        }
        assert_eq!([key(Item::Text(b"a\n")), key(Item::Json(br#""a\n""#))], [b"sa\n"; 2]);
        assert_eq!([key(Item::Float(0.5)), key(Item::Json(b"0.5"))], [b"j0.5"; 2]);
        assert_eq!(key(Item::Json(b"-9223372036854775809")), b"j-9223372036854775809");
        assert_eq!(key(Item::Null), b"jnull");
    }
}
