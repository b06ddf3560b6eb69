//! Checks field extraction against serde_json.

use fastrand::Rng;
use serde_json::{Map, Value};
use wasmill_fuzz::{fuzz, mutate};

use super::{Json, Scanner, elements, members, missing_field, write_canonical};

const PATHS: [&str; 8] = ["a", "é", "", "a_rather_long_name", "n", "n.a", "n.n.a", "n.n"];
const NAMES: [&str; 9] =
    ["a", "n", "n", "é", r"\u00e9", r"\u0061", "", "a_rather_long_name", "a_rather_long_nam"];
const TEXTS: [&str; 9] = ["x", "1234567", "é", "😀", r"\ud83d\ude00", r#"\""#, r"\\", r"\n", r"\u0000"];
const LEAVES: [&str; 12] = [
    "null",
    "true",
    "false",
    "0",
    "-0",
    "-12.50",
    "1E+2",
    "25e-3",
    "999999999999999999",
    "9223372036854775807",
    "-9223372036854775808",
    "12345678901234567890",
];
const WORDS: [&str; 20] = [
    "{", "}", "[", "]", "\"", ",", ":", "\\", "\\u", "\\ud800", "0", "9", "-", ".", "e", " ", "\n", "\x1f",
    "\x7f", "é",
];

fn generate(rng: &mut Rng, depth: u8, out: &mut Vec<u8>) {
    let space = |rng: &mut Rng, out: &mut Vec<u8>| out.extend(b" \t\r\n".get(rng.usize(..24)));
    space(rng, out);
    match rng.u8(if depth > 3 { 3..6 } else { 0..2 + 2 * depth.min(2) }) {
        kind @ 0..=2 => {
            let brackets = if kind < 2 { b"{}" } else { b"[]" };
            out.push(brackets[0]);
            for index in 0..rng.u8(..5) {
                out.extend((index > 0).then_some(b','));
                space(rng, out);
                if kind < 2 {
                    out.extend(format!("\"{}\"", rng.choice(NAMES).unwrap()).bytes());
                    space(rng, out);
                    out.push(b':');
                }
                generate(rng, depth + 1, out);
            }
            out.push(brackets[1]);
        }
        3 => {
            let text: String = (0..rng.u8(..7)).map(|_| rng.choice(TEXTS).unwrap()).collect();
            out.extend(format!("\"{text}\"").bytes());
        }
        _ => out.extend(rng.choice(LEAVES).unwrap().bytes()),
    }
    space(rng, out);
}

fn tree(text: &[u8]) -> Value {
    serde_json::from_slice(text).unwrap()
}

/// A number that is too large for a float is refused only by serde_json.
fn is_too_large(text: &[u8]) -> bool {
    serde_json::from_slice::<Value>(text).is_err_and(|error| error.to_string().contains("out of range"))
}

fn check_field(text: &[u8], expected: &Value) {
    assert_eq!(&tree(text), expected);
    match Json::parse(text) {
        Json::Null => assert!(expected.is_null()),
        Json::Bool(found) => assert_eq!(Some(found), expected.as_bool()),
        Json::Int(found) => assert!(Some(found) == expected.as_i64() || (found, text) == (0, b"-0")),
        Json::Float(found) => assert!(Some(found) == expected.as_f64() && !expected.is_i64()),
        Json::Text(found) => assert_eq!(Some(&*found), expected.as_str()),
        Json::Nested([b'[', ..]) => {
            let mut found = Vec::new();
            elements(text, |element| found.push(tree(element))).unwrap();
            assert_eq!(Some(&found), expected.as_array());
        }
        Json::Nested(_) => {
            let mut found = Map::new();
            members(text, |name, value| drop(found.insert(name.into_owned(), tree(value)))).unwrap();
            assert_eq!(Some(&found), expected.as_object());
        }
    }
    let [mut key, mut again] = [Vec::new(), Vec::new()];
    write_canonical(text, &mut key);
    write_canonical(&key, &mut again);
    assert_eq!(key, again);
    assert!(tree(&key) == *expected || (expected.is_number() && tree(&key).as_f64() == expected.as_f64()));
}

#[test]
fn fuzz_field_extraction() {
    let mut scanner = Scanner::new(&PATHS);
    fuzz("field extraction", 30_000, |rng, record| {
        generate(rng, 0, record);
        mutate(record, &WORDS, rng);
        missing_field("n.n.b", record);
        let (whole, spans) = match (serde_json::from_slice::<Value>(record), scanner.scan(record)) {
            (Ok(whole), Ok(spans)) => (whole, spans),
            (Err(_), Err(_)) => return false,
            (Err(_), Ok(_)) if is_too_large(record) => return true,
            (expected, found) => panic!("{expected:?} but {found:?}"),
        };
        // A name with a dot matches a path too, which a tree cannot say.
        let is_dotted = |path: &&str| path.contains('.') && whole.get(path).is_some();
        for (path, span) in PATHS.iter().zip(spans).filter(|(path, _)| !is_dotted(path)) {
            match (span.of(record), path.split('.').try_fold(&whole, |value, name| value.get(name))) {
                (Some(text), Some(expected)) => check_field(text, expected),
                (found, expected) => assert_eq!(found.is_some(), expected.is_some(), "{path}"),
            }
        }
        true
    });
}
