//! `.format`: text with CEL's `%` clauses filled in, or a timestamp by a pattern.

use super::arithmetic::MOST_PLACES;
use super::convert::to_text;
use super::{Body, Function, Prepared, times};
use crate::expr::fraction::Rounding;
use crate::expr::value::Fault;
use crate::expr::value::Value::{self, Bool, Text, Timestamp};

pub const FUNCTIONS: &[Function] =
    &[Function { name: ".format", arguments: 2..=3, body: Body::Prepare(2, format) }];

fn format(zone: &Value<'_>) -> Result<Prepared, Fault> {
    let zone = times::zone_of(zone)?;
    Ok(Box::new(move |args| match args {
        [Timestamp(time), pattern, ..] => times::format(*time, pattern.text()?, &zone),
        [Text(template), values] => fill(template, &values.elements()?).map(Value::of_text),
        _ => Err(Fault::Mismatch),
    }))
}

fn fill(template: &str, values: &[Value<'_>]) -> Result<String, Fault> {
    let mut rest = template;
    let mut values = values.iter();
    let mut out = String::with_capacity(template.len() + 16 * values.len());
    while let Some((before, clause)) = rest.split_once('%') {
        out += before;
        let invalid = || format!("{template:?} has a clause that is not like %s, %d, %.2f, %e, %x, %o or %b");
        let (precision, tail) =
            clause.split_at(clause.find(|c: char| c != '.' && !c.is_ascii_digit()).ok_or_else(invalid)?);
        let places = match precision {
            "" => Some(6),
            _ => precision.strip_prefix('.').and_then(|digits| digits.parse().ok()),
        };
        let places = places.filter(|&places| places <= MOST_PLACES).ok_or_else(invalid)?;
        let (verb, tail) =
            tail.split_at_checked(1).filter(|(verb, _)| "%sdfexXob".contains(verb)).ok_or_else(invalid)?;
        rest = tail;
        if verb == "%" {
            out += verb;
            continue;
        }
        let value = values.next().ok_or_else(|| format!("{template:?} has more clauses than values"))?;
        out += &convert(verb, places, value).map_err(|fault| match fault {
            Fault::Mismatch => format!("`%{verb}` does not apply to {}", value.kind()).into(),
            other => other,
        })?;
    }
    Ok(out + rest)
}

fn convert(verb: &str, places: u32, value: &Value<'_>) -> Result<String, Fault> {
    Ok(match (verb, value) {
        ("s", _) => shown(value)?,
        ("d", _) => value.number()?.to_string(),
        ("f", _) => value.number()?.rounded(places, Rounding::HalfUp).to_string(),
        ("e", _) => {
            let text = format!("{:.*e}", places as usize, value.number()?.to_f64());
            let parts =
                text.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
            let (digits, power) =
                parts.ok_or_else(|| "overflow: `%e` takes what fits a 64-bit float".to_owned())?;
            format!("{digits}e{power:+03}")
        }
        ("X", _) => convert("x", places, value)?.to_ascii_uppercase(),
        ("x", Text(text)) => text.bytes().map(|byte| format!("{byte:02x}")).collect(),
        ("b", Bool(flag)) => u8::from(*flag).to_string(),
        _ => {
            let int = value.integer()?;
            let sign = if int < 0 { "-" } else { "" };
            let magnitude = int.unsigned_abs();
            match verb {
                "b" => format!("{sign}{magnitude:b}"),
                "o" => format!("{sign}{magnitude:o}"),
                _ => format!("{sign}{magnitude:x}"),
            }
        }
    })
}

/// What `%s` gives. CEL has it list an object's members by name.
fn shown(value: &Value<'_>) -> Result<String, Fault> {
    if value.is_list() {
        let parts: Result<Vec<_>, _> = value.elements()?.iter().map(shown).collect();
        Ok(format!("[{}]", parts?.join(", ")))
    } else if value.is_object() {
        let part = |(name, member)| Ok(format!("{name}: {}", shown(&member)?));
        let parts: Result<Vec<_>, Fault> = value.members()?.into_iter().map(part).collect();
        Ok(format!("{{{}}}", parts?.join(", ")))
    } else {
        Ok(to_text(value)?.into_owned())
    }
}
