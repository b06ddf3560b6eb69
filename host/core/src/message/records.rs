//! Keeps records out of logs, which more people read than may see the data.

use std::io::IsTerminal;

use serde_json::Value;

use super::excerpt;

/// A shorter record cannot be told from the field at fault, or from a word of the cause.
const SHORTEST_HIDDEN: usize = 20;

#[derive(serde::Deserialize)]
struct TextRecord {
    line: String,
}

/// The lines that say why a record is bad. They show the record only if standard error is a terminal.
///
/// A cause may hold a guest's stack. Its later lines are indented, so that none passes for the log's own.
pub fn cause_and_record(cause: &str, record: &[u8]) -> String {
    let indented =
        |cause: &str| cause.lines().map(|line| excerpt(line.as_bytes())).collect::<Vec<_>>().join("\n    ");
    if std::io::stderr().is_terminal() {
        return format!("{}\n  record: {}", indented(cause), excerpt(record));
    }
    let record = String::from_utf8_lossy(record.trim_ascii());
    let mut forms = vec![record.to_string()];
    // A record of a text file has only one field, so to quote the field at fault is to quote it all.
    if let Ok(TextRecord { line }) = serde_json::from_str(&record) {
        forms.extend([Value::from(&*line).to_string(), line]);
    }
    indented(&forms.iter().fold(cause.to_owned(), |cause, form| without(&cause, form)))
}

/// `cause` without its quotations of `record`, which may be cut short.
fn without(mut cause: &str, record: &str) -> String {
    let Some(start) = (SHORTEST_HIDDEN..).take(4).find_map(|end| record.get(..end)) else {
        return cause.to_owned();
    };
    let mut text = String::new();
    while let Some(found) = cause.find(start) {
        let (before, quoted) = cause.split_at(found);
        let same = quoted.chars().zip(record.chars()).take_while(|(a, b)| a == b);
        cause = &quoted[same.map(|(c, _)| c.len_utf8()).sum()..];
        text.extend([before, "(the record)"]);
    }
    text + cause
}
