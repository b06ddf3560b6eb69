//! Lines of `key=value` pairs.

use std::borrow::Cow;

use crate::read::columns::{MAX_COLUMNS, Type, is_time};

/// The keys under which loggers write the time, from the best to the worst.
const TIMES: [&str; 4] = ["time", "ts", "timestamp", "t"];

/// The type of a key that is prose whatever its first values look like.
pub fn type_of(key: &str) -> Option<Type> {
    matches!(key, "msg" | "message").then_some(Type::Text)
}

/// The keys and values of `line`, unless it has no `=` or leaves a quote open. A key alone is `true`. A
/// time under another key comes again as `time`.
pub fn pairs(line: &str) -> Option<Vec<(&str, Cow<'_, str>)>> {
    let mut pairs = Vec::new();
    let mut rest = line.trim_ascii_start();
    let mut has_value = false;
    while !rest.is_empty() {
        let (key, after) = rest.split_at(rest.find(['=', ' ', '\t', '"']).unwrap_or(rest.len()));
        let (value, after) = match after.strip_prefix('=') {
            Some(value) => {
                has_value = true;
                split_value(value)?
            }
            None => ("true".into(), after),
        };
        if key.is_empty()
            || pairs.len() + 1 == MAX_COLUMNS
            || !(after.is_empty() || after.starts_with([' ', '\t']))
        {
            return None;
        }
        pairs.push((key, value));
        rest = after.trim_ascii_start();
    }
    let under =
        |name: &&str| pairs.iter().find(|(key, value)| key == name && (*key != "t" || is_time(value)));
    let time = TIMES.iter().find_map(under).filter(|(key, _)| *key != "time").map(|(_, value)| value.clone());
    pairs.extend(time.map(|time| ("time", time)));
    has_value.then_some(pairs)
}

/// The value at the start of `text`, and what follows it.
fn split_value(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([' ', '\t']).unwrap_or(text.len()));
        return Some((value.into(), rest));
    };
    let mut is_escaped = false;
    let end = quoted.bytes().position(|byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    })?;
    // Loggers escape as JSON does. An escape of another kind is left as it stands.
    let unescaped =
        quoted[..end].contains('\\').then(|| serde_json::from_str::<String>(&text[..end + 2]).ok());
    Some((unescaped.flatten().map_or(quoted[..end].into(), Cow::from), &quoted[end + 1..]))
}
