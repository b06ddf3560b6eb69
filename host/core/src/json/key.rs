//! The canonical encoding of keys. Stored state depends on it, so it can never change.
//!
//! A key is the compact JSON text of its field, or of an array of its fields. A string escapes only
//! `"`, `\` and control characters. A number is its exact decimal value, so `1`, `1.0` and `10e-1`
//! are one key, while 2^53 and 2^53+1 are two. The string `"1"` is another key than the number.
//! Only a number whose exponent is beyond 32 bits is kept as it was written.

use super::grammar::elements;
use super::plain::append_start;
use super::value::{is_inside_null, missing_field, unescape, write_string};
use crate::limits::MAX_KEY_BYTES;

/// A number that would need more zeros than this is written with an exponent.
const MOST_ZEROS: u16 = 400;

/// What a null in a key does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NullKey {
    /// It makes a bad record, as a missing field does.
    #[default]
    Refused,
    /// It is a value like any other. A missing field makes a bad record.
    Grouped,
    /// It or a missing field gives the record this key, which no other record can have.
    Becomes(&'static str),
}

impl NullKey {
    /// Appends the key made of `fields`: the path of each, and its JSON text in `record`.
    #[inline]
    pub fn write_key<'a>(
        self,
        fields: impl ExactSizeIterator<Item = (&'a str, Option<&'a [u8]>)>,
        record: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let start = out.len();
        let several = fields.len() > 1;
        for (index, (path, text)) in fields.enumerate() {
            if several {
                out.push(if index == 0 { b'[' } else { b',' });
            }
            match (text, self) {
                (None | Some([b'n', ..]), Self::Becomes(key)) => {
                    out.truncate(start);
                    out.extend_from_slice(key.as_bytes());
                    return Ok(());
                }
                (None, Self::Grouped) if is_inside_null(path, record) => out.extend_from_slice(b"null"),
                (None, _) => return Err(format!("no key: {}", missing_field(path, record))),
                (Some([b'n', ..]), Self::Refused) => return Err(format!("no key: `{path}` is null")),
                (Some([b'{' | b'[', ..]), _) => {
                    return Err(format!(
                        "no key: `{path}` is an object or array; name the fields inside it in `key`"
                    ));
                }
                (Some(text), _) => write_canonical(text, out),
            }
        }
        if several {
            out.push(b']');
        }
        if out.len() - start > MAX_KEY_BYTES {
            return Err(format!("the key is over the limit of {} KiB", MAX_KEY_BYTES >> 10));
        }
        Ok(())
    }
}

/// Appends a key in which no field may be null; see [`NullKey::write_key`].
#[inline]
pub fn write_key<'a>(
    fields: impl ExactSizeIterator<Item = (&'a str, Option<&'a [u8]>)>,
    record: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), String> {
    NullKey::Refused.write_key(fields, record, out)
}

/// Makes `out` the key of several fields, with padding after it, and returns its length. Each field is the start of
/// some bytes, or `None` if [`is_key`] does not hold for it.
#[inline]
pub fn write_canonical_key<'a>(
    fields: impl Iterator<Item = Option<(&'a [u8], usize)>>,
    out: &mut Vec<u8>,
) -> Option<usize> {
    out.clear();
    for field in fields {
        let (text, len) = field?;
        out.push(if out.is_empty() { b'[' } else { b',' });
        append_start(text, len, out);
    }
    let len = out.len() + 1;
    out.extend([b']'; 32]);
    (len <= MAX_KEY_BYTES).then_some(len)
}

/// The JSON text of each field of a key that has `count` of them.
pub fn key_parts<'a>(key: &'a [u8], count: usize, mut visit: impl FnMut(&'a [u8])) {
    match count {
        0 => {}
        1 => visit(key),
        // `write_key` wrote it, so it is a valid array.
        _ => drop(elements(key, visit)),
    }
}

/// Whether a field's text is a whole key as it stands, as that of most keys is.
#[inline]
pub fn is_key(text: &[u8]) -> bool {
    text.len() <= MAX_KEY_BYTES
        && match text {
            [b'"', rest @ ..] => !rest.contains(&b'\\'),
            _ => are_plain_digits(text),
        }
}

/// Appends the one spelling that all equal strings or numbers share. Other values are copied.
#[inline]
pub fn write_canonical(text: &[u8], out: &mut Vec<u8>) {
    match text {
        [b'"', inner @ .., b'"'] if inner.contains(&b'\\') => write_string(&unescape(inner), out),
        [b'0'..=b'9' | b'-', rest @ ..] if text == b"-0" || !are_plain_digits(rest) => {
            write_number(&String::from_utf8_lossy(text), out);
        }
        _ => out.extend_from_slice(text),
    }
}

/// Whether they are digits, and too few to need an exponent.
#[inline]
fn are_plain_digits(text: &[u8]) -> bool {
    text.len() <= MOST_ZEROS.into() && text.iter().all(u8::is_ascii_digit)
}

/// Writes a number in plain decimal, or as digits and an exponent if that would take many zeros.
fn write_number(text: &str, out: &mut Vec<u8>) {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else { return out.extend(text.bytes()) };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = [whole.trim_start_matches('-'), fraction].concat();
    let significant = all_digits.trim_start_matches('0');
    let digits = significant.trim_end_matches('0');
    if digits.is_empty() {
        return out.push(b'0');
    }
    let exponent = i64::from(exponent) - fraction.len() as i64 + (significant.len() - digits.len()) as i64;
    let point = digits.len() as i64 + exponent;
    let zeros = |count: i64| "0".repeat(count as usize);
    let magnitude = match (exponent, point) {
        _ if exponent.max(-point) > MOST_ZEROS.into() => format!("{digits}e{exponent}"),
        (0.., _) => format!("{digits}{}", zeros(exponent)),
        (_, 1..) => format!("{}.{}", &digits[..point as usize], &digits[point as usize..]),
        _ => format!("0.{}{digits}", zeros(-point)),
    };
    if whole.starts_with('-') {
        out.push(b'-');
    }
    out.extend(magnitude.bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(fields: &[&str]) -> Result<String, String> {
        let mut out = Vec::new();
        write_key(fields.iter().map(|text| ("k", Some(text.as_bytes()))), b"{}", &mut out)?;
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn equal_values_have_one_spelling() {
        for (text, canonical) in [
            (r#""\u00e9\/\u000a""#, "\"é/\\n\""),
            ("1.0", "1"),
            ("10e-1", "1"),
            ("-0", "0"),
            ("-0.0", "0"),
            ("-1.2E+3", "-1200"),
            ("0.0250", "0.025"),
            ("12.5", "12.5"),
            ("9007199254740993.0", "9007199254740993"),
            ("10e999", "1e1000"),
        ] {
            assert_eq!(key(&[text]).unwrap(), canonical);
        }
    }

    #[test]
    fn a_long_integer_is_the_same_key_with_and_without_an_exponent() {
        for (first, zeros) in ["1", "-1"].into_iter().flat_map(|first| (398..403).map(move |n| (first, n))) {
            let plain = [first, &"0".repeat(zeros)].concat();
            let canonical = key(&[&format!("{first}e{zeros}")]).unwrap();
            assert_eq!(key(&[&plain]).unwrap(), canonical);
            assert!(!is_key(plain.as_bytes()) || plain == canonical);
        }
    }

    #[test]
    fn several_fields_make_an_array_that_splits_again() {
        let joined = key(&[r#""a,b""#, "2.0", "true"]).unwrap();
        assert_eq!(joined, r#"["a,b",2,true]"#);
        let mut parts = Vec::new();
        key_parts(joined.as_bytes(), 3, |part| parts.push(part));
        assert_eq!(parts, [&br#""a,b""#[..], b"2", b"true"]);
    }

    #[test]
    fn null_nested_and_huge_values_are_no_keys() {
        for text in ["null", "[1]", "{}", &"1".repeat(MAX_KEY_BYTES + 1)] {
            assert!(key(&[text]).is_err());
        }
    }
}
