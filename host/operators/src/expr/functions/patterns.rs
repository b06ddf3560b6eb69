//! Regular expressions, in RE2's syntax as CEL specifies.

use regex::{Captures, Match, Regex};

use super::{Function, Prepared, check_length, prepared};
use crate::expr::value::Value::{self, Bool, List, Null, Object};
use crate::expr::value::{Fault, Outcome};

pub const FUNCTIONS: &[Function] = &[
    prepared("matches", 2..=2, matches),
    prepared(".matches", 2..=2, matches),
    prepared("regex.extract", 2..=2, extract),
    prepared("regex.extractAll", 2..=2, extract_all),
    prepared("regex.captures", 2..=2, captures),
    prepared("regex.replace", 3..=3, replace),
];

fn compile(pattern: &Value<'_>) -> Result<Regex, Fault> {
    let pattern = pattern.text()?;
    wasmill_core::re2::compile(pattern).map_err(|error| {
        let report = error.to_string();
        let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("{pattern:?} is not a regular expression: {cause}").into()
    })
}

fn matches(pattern: &Value<'_>) -> Result<Prepared, Fault> {
    let regex = compile(pattern)?;
    Ok(Box::new(move |args| Ok(Bool(regex.is_match(args[0].text()?)))))
}

fn text_of<'a>(found: Option<Match<'_>>, whole: &Value<'a>) -> Value<'a> {
    found.map_or(Null, |found| whole.piece(found.as_str()))
}

/// A pattern and the number of its one group, which is 0 for the whole match if it has none.
fn with_one_group(pattern: &Value<'_>) -> Result<(Regex, usize), Fault> {
    let regex = compile(pattern)?;
    match regex.captures_len() - 1 {
        group @ ..=1 => Ok((regex, group)),
        _ => Err("the pattern has several groups; write the others as (?:…), or use `regex.captures`"
            .to_owned()
            .into()),
    }
}

fn extract(pattern: &Value<'_>) -> Result<Prepared, Fault> {
    let (regex, group) = with_one_group(pattern)?;
    Ok(Box::new(move |args| {
        let text = args[0].text()?;
        // A search for groups takes several times as long.
        let found =
            if group == 0 { regex.find(text) } else { regex.captures(text).and_then(|all| all.get(group)) };
        Ok(text_of(found, &args[0]))
    }))
}

fn extract_all(pattern: &Value<'_>) -> Result<Prepared, Fault> {
    let (regex, group) = with_one_group(pattern)?;
    Ok(Box::new(move |args| {
        Ok(List(
            regex.captures_iter(args[0].text()?).map(|found| text_of(found.get(group), &args[0])).collect(),
        ))
    }))
}

/// The groups of the first match, by name or else by number.
fn captures(pattern: &Value<'_>) -> Result<Prepared, Fault> {
    let regex = compile(pattern)?;
    Ok(Box::new(move |args| {
        let Some(found) = regex.captures(args[0].text()?) else { return Ok(Null) };
        let members = regex.capture_names().enumerate().skip(1).map(|(number, name)| {
            (
                name.map_or_else(|| number.to_string(), str::to_owned).into(),
                text_of(found.get(number), &args[0]),
            )
        });
        Ok(Object(members.collect()))
    }))
}

fn replace(pattern: &Value<'_>) -> Result<Prepared, Fault> {
    let regex = compile(pattern)?;
    Ok(Box::new(move |args| replace_all(&regex, args[0].text()?, args[2].text()?)))
}

fn replace_all<'a>(regex: &Regex, text: &str, replacement: &str) -> Outcome<'a> {
    let mut out = String::with_capacity(text.len() + replacement.len());
    let mut copied = 0;
    let mut replace = |found: Match<'_>, groups: Option<&Captures<'_>>| {
        out += &text[copied..found.start()];
        copied = found.end();
        match groups {
            Some(groups) => expand(replacement, groups, &mut out)?,
            None => out += replacement,
        }
        check_length(out.len())
    };
    if replacement.contains('\\') {
        regex.captures_iter(text).try_for_each(|groups| replace(groups.get_match(), Some(&groups)))?;
    } else {
        regex.find_iter(text).try_for_each(|found| replace(found, None))?;
    }
    Ok(Value::of_text(out + &text[copied..]))
}

/// Appends `replacement`, in which `\1` stands for a group and `\\` for a backslash.
fn expand(replacement: &str, found: &Captures<'_>, out: &mut String) -> Result<(), Fault> {
    let mut rest = replacement;
    while let Some((before, escaped)) = rest.split_once('\\') {
        *out += before;
        *out += match escaped.bytes().next() {
            Some(b'\\') => "\\",
            Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < found.len() => {
                found.get((digit - b'0').into()).map_or("", |group| group.as_str())
            }
            _ => {
                return Err(
                    format!("in {replacement:?}, a backslash is not followed by a group's number").into()
                );
            }
        };
        check_length(out.len())?;
        rest = &escaped[1..];
    }
    *out += rest;
    Ok(())
}
