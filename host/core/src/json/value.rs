//! The meaning of a field's JSON text, which a scan has already validated.

use std::borrow::Cow;

use super::number::parse_int;
use super::plain::plain_length;
use crate::message::{excerpt, suggestion};

/// A field's value, with containers left as text.
#[derive(Clone, Debug, PartialEq)]
pub enum Json<'a> {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number with no fraction or exponent that fits 64 bits.
    Int(i64),
    /// Any other number, as the nearest float. The field's text has its exact digits.
    Float(f64),
    /// A string, unescaped.
    Text(Cow<'a, str>),
    /// An array or an object.
    Nested(&'a [u8]),
}

impl<'a> Json<'a> {
    /// Reads valid JSON text with no space around it.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Self {
        match text {
            [b'0'..=b'9' | b'-', ..] => {
                parse_int(text).map_or_else(|| Self::Float(parse_float(text)), Self::Int)
            }
            [b'"', inner @ .., b'"'] => Self::Text(unescape(inner)),
            [b'{' | b'[', ..] => Self::Nested(text),
            [b't', ..] => Self::Bool(true),
            [b'f', ..] => Self::Bool(false),
            _ => Self::Null,
        }
    }
}

fn parse_float(text: &[u8]) -> f64 {
    String::from_utf8_lossy(text).parse().unwrap_or(f64::NAN)
}

/// The text between a valid string's quotes, unescaped.
pub(super) fn unescape(inner: &[u8]) -> Cow<'_, str> {
    if inner.contains(&b'\\') {
        return serde_json::from_slice::<String>(&[b"\"", inner, b"\""].concat()).unwrap_or_default().into();
    }
    std::str::from_utf8(inner).unwrap_or_default().into()
}

/// Appends `text` as a JSON string.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    if plain_length(text.as_bytes(), b'"') == text.len() {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        return out.push(b'"');
    }
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

/// Appends the start of an object's member: `name` and the colon.
pub fn write_label(name: &str, out: &mut Vec<u8>) {
    write_string(name, out);
    out.push(b':');
}

/// Starts a member of the object that is open at the end of `out`.
pub fn write_name(name: &str, out: &mut Vec<u8>) {
    out.extend((out.last() != Some(&b'{')).then_some(b','));
    write_label(name, out);
}

/// What [`write_label`] appends, for a name that many rows have.
pub fn label(name: &str) -> Vec<u8> {
    let mut label = Vec::new();
    write_label(name, &mut label);
    label
}

/// Whether `path` leads through a null in `record`, as on the empty side of an outer join. Such a
/// field is null, not missing.
pub fn is_inside_null(path: &str, record: &[u8]) -> bool {
    let mut is_inside = false;
    if path.contains('.') {
        // What is not an object has no members.
        let _ = super::members(record, |name, value| {
            if let Some(rest) = path.strip_prefix(&*name).and_then(|rest| rest.strip_prefix('.')) {
                is_inside = value == b"null" || is_inside_null(rest, value);
            }
        });
    }
    is_inside
}

/// Says that `record` has no field `path`, and which fields it has.
pub fn missing_field(path: &str, record: &[u8]) -> String {
    const MOST_LISTED: usize = 40;
    let mut paths = Vec::new();
    list_paths(record, "", path, &mut paths);
    if paths.is_empty() {
        return format!("no field `{path}`: the record has no fields");
    }
    let listed = excerpt(paths[..paths.len().min(MOST_LISTED)].join(", ").as_bytes());
    format!("no field `{path}`; the fields seen are {listed}{}", excerpt(suggestion(path, &paths).as_bytes()))
}

/// Lists the members of `object`, and goes into those that `wanted` leads through.
fn list_paths(object: &[u8], prefix: &str, wanted: &str, paths: &mut Vec<String>) {
    // What is not an object has no paths.
    let _ = super::members(object, |name, value| {
        let path = format!("{prefix}{name}");
        let inside = format!("{prefix}{name}.");
        if wanted.starts_with(&inside) && value.starts_with(b"{") {
            list_paths(value, &inside, wanted, paths);
        } else {
            paths.push(path);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_exact_to_the_ends_of_their_range() {
        assert_eq!(Json::parse(b"-9223372036854775808"), Json::Int(i64::MIN));
        assert_eq!(Json::parse(b"9007199254740993"), Json::Int((1 << 53) + 1));
        assert_eq!(Json::parse(b"9223372036854775808"), Json::Float(2f64.powi(63)));
        assert_eq!(Json::parse(b"999999999999999999"), Json::Int(999_999_999_999_999_999));
        assert_eq!(Json::parse(b"1234567.125"), Json::Float(1_234_567.125));
        assert_eq!(Json::parse(b"-1.5e1"), Json::Float(-15.0));
    }

    #[test]
    fn an_integer_of_any_length_is_read_and_nothing_else() {
        for length in 1..=19 {
            let text = &"9081726354453627189"[..length];
            assert_eq!(parse_int(text.as_bytes()), text.parse().ok());
            assert_eq!(parse_int(format!("-{text}").as_bytes()), text.parse().ok().map(|n: i64| -n));
            for (at, other) in (0..length).flat_map(|at| [(at, "."), (at, "e"), (at, "\"")]) {
                assert_eq!(parse_int([&text[..at], other, &text[at + 1..]].concat().as_bytes()), None);
            }
        }
    }

    #[test]
    fn a_missing_field_lists_its_neighbours() {
        assert_eq!(
            missing_field("user.nmae", br#"{"id":1,"user":{"name":"x"}}"#),
            "no field `user.nmae`; the fields seen are id, user.name; did you mean `user.name`?"
        );
    }
}
