//! Functions of text. Their indexes count code points.

use super::{Function, check_length, plain, position, range};
use crate::expr::value::Value::{self, Bool, Int, List, Text};
use crate::expr::value::{Fault, Outcome};

pub const FUNCTIONS: &[Function] = &[
    plain(".startsWith", 2..=2, |args| Ok(Bool(args[0].text()?.starts_with(args[1].text()?)))),
    plain(".endsWith", 2..=2, |args| Ok(Bool(args[0].text()?.ends_with(args[1].text()?)))),
    plain(".contains", 2..=2, |args| Ok(Bool(args[0].text()?.contains(args[1].text()?)))),
    plain(".lowerAscii", 1..=1, |args| recase(&args[0], u8::is_ascii_uppercase, str::to_ascii_lowercase)),
    plain(".upperAscii", 1..=1, |args| recase(&args[0], u8::is_ascii_lowercase, str::to_ascii_uppercase)),
    plain(".trim", 1..=1, |args| Ok(args[0].piece(args[0].text()?.trim()))),
    plain(".charAt", 2..=2, char_at),
    plain(".substring", 2..=3, substring),
    plain(".indexOf", 2..=3, index_of),
    plain(".lastIndexOf", 2..=3, last_index_of),
    plain(".replace", 3..=4, replace),
    plain(".split", 2..=3, split),
    plain(".join", 1..=2, join),
];

fn recase<'a>(value: &Value<'a>, changes: fn(&u8) -> bool, change: fn(&str) -> String) -> Outcome<'a> {
    let text = value.text()?;
    Ok(if text.as_bytes().iter().any(changes) { Value::of_text(change(text)) } else { value.clone() })
}

/// The byte at which code point number `index` starts, or the end.
fn offset(text: &str, index: usize) -> usize {
    if text.as_bytes().get(..index).is_some_and(<[u8]>::is_ascii) {
        return index;
    }
    text.char_indices().nth(index).map_or(text.len(), |(at, _)| at)
}

fn offset_of(text: &str, index: &Value<'_>) -> Result<usize, Fault> {
    Ok(offset(text, position(index, text.chars().count())?))
}

fn index_at<'a>(text: &str, offset: Option<usize>) -> Value<'a> {
    Int(offset.map_or(-1, |at| text[..at].chars().count() as i64))
}

/// The limit on how often something is done, of which a negative one is none.
fn limit(value: Option<&Value<'_>>) -> Result<usize, Fault> {
    Ok(value.map_or(Ok(-1), Value::integer)?.try_into().unwrap_or(usize::MAX))
}

fn char_at<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let text = args[0].text()?;
    Ok(Text(text[offset_of(text, &args[1])?..].chars().take(1).collect()))
}

fn substring<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let text = args[0].text()?;
    let part = range(&args[1], args.get(2), text.chars().count())?;
    Ok(args[0].piece(&text[offset(text, part.start)..offset(text, part.end)]))
}

fn index_of<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let text = args[0].text()?;
    let from = args.get(2).map_or(Ok(0), |index| offset_of(text, index))?;
    Ok(index_at(text, text[from..].find(args[1].text()?).map(|at| from + at)))
}

fn last_index_of<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let text = args[0].text()?;
    let wanted = args[1].text()?;
    let last_start = args.get(2).map_or(Ok(text.len()), |index| offset_of(text, index))?;
    Ok(index_at(text, text[..text.floor_char_boundary(last_start + wanted.len())].rfind(wanted)))
}

fn replace<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let text = args[0].text()?;
    let old = args[1].text()?;
    let new = args[2].text()?;
    let count = text.matches(old).take(limit(args.get(3))?).count();
    check_length(text.len() + count * new.len() - count * old.len())?;
    Ok(Value::of_text(text.replacen(old, new, count)))
}

/// An empty separator splits between code points. The last of a limited number of parts has the rest.
fn split<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let text = args[0].text()?;
    let separator = args[1].text()?;
    let most = limit(args.get(2))?;
    Ok(List(match separator {
        "" => {
            let parts = text.splitn(most.saturating_add(1), "").skip(1);
            parts.filter(|part| !part.is_empty()).map(|part| args[0].piece(part)).collect()
        }
        // A search for text first has to prepare it.
        _ if let Ok(character) = separator.parse::<char>() => {
            text.splitn(most, character).map(|part| args[0].piece(part)).collect()
        }
        _ => text.splitn(most, separator).map(|part| args[0].piece(part)).collect(),
    }))
}

fn join<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let elements = args[0].elements()?;
    let separator = args.get(1).map_or(Ok(""), Value::text)?;
    let parts = elements.iter().filter(|element| !element.is_null()).map(|element| {
        element
            .text()
            .map_err(|_| format!("`join` needs text in each element, but one is {}", element.kind()))
    });
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    check_length(parts.len() * separator.len())?;
    Ok(Value::of_text(parts.join(separator)))
}
