//! Regular expressions as RE2 reads them, for expressions and for a source's `pattern`.

use regex::Regex;

/// The classes that RE2 keeps to ASCII, where the library would take in all of Unicode.
const ASCII_CLASSES: [(char, &str); 8] = [
    ('d', "[0-9]"),
    ('D', "[^0-9]"),
    ('w', "[0-9A-Za-z_]"),
    ('W', "[^0-9A-Za-z_]"),
    ('s', r"[\t\n\f\r\x20]"),
    ('S', r"[^\t\n\f\r\x20]"),
    ('b', r"(?-u:\b)"),
    ('B', r"(?-u:\B)"),
];

/// Compiles `pattern` so that `\d` takes no digits of other scripts. An error shows the pattern as it was written.
pub fn compile(pattern: &str) -> Result<Regex, regex::Error> {
    let mut chars = pattern.chars();
    let mut ascii = String::new();
    while let Some(c) = chars.next() {
        let escaped = if c == '\\' { chars.next() } else { None };
        match ASCII_CLASSES.iter().find(|(letter, _)| Some(*letter) == escaped) {
            Some((_, class)) => ascii += class,
            None => ascii.extend([c].into_iter().chain(escaped)),
        }
    }
    Regex::new(&ascii).map_err(|error| Regex::new(pattern).err().unwrap_or(error))
}
