//! Functions that make lists and objects, and take them apart.

use std::collections::HashSet;

use wasmill_core::json::{write_canonical, write_label, write_string};

use super::{ANY, Function, on_null, plain, range};
use crate::expr::time::sort_key;
use crate::expr::value::Value::{self, Bool, Int, List, Object, Text};
use crate::expr::value::{Fault, Outcome};

pub const FUNCTIONS: &[Function] = &[
    on_null("[,]", 0..=ANY, |args| Ok(List(args.into()))),
    on_null("{:}", 0..=ANY, object),
    plain("[]", 2..=2, |args| index(&args[0], &args[1])),
    on_null("has", 2..=2, |args| Ok(Bool(args[0].is_object() && args[0].member(args[1].text()?)?.is_some()))),
    plain("size", 1..=1, size),
    plain(".size", 1..=1, size),
    plain(".reverse", 1..=1, reverse),
    plain(".slice", 3..=3, slice),
    plain(".flatten", 1..=2, flatten),
    plain(".distinct", 1..=1, distinct),
];

/// The object of names and values in turn.
fn object<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let mut names = HashSet::new();
    let members = args.as_chunks().0.iter().map(|[name, value]| match name {
        Text(name) if names.insert(name) => Ok((name.clone(), value.clone())),
        Text(name) => Err(format!("an object has the field {name:?} twice")),
        _ => Err("the names in an object must be text".to_owned()),
    });
    Ok(Object(members.collect::<Result<_, String>>()?))
}

fn index<'a>(container: &Value<'a>, place: &Value<'a>) -> Outcome<'a> {
    if let Text(name) = place {
        let missing = || format!("an object has no field `{name}` (test for it with `has`)").into();
        return container.member(name)?.ok_or_else(missing);
    }
    let elements = container.elements()?;
    let wanted = place.integer()?;
    let found = usize::try_from(wanted).ok().and_then(|index| elements.get(index)).cloned();
    found.ok_or_else(|| format!("a list of {} has no element {wanted}", elements.len()).into())
}

fn size<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let count = match &args[0] {
        Text(text) => text.chars().count(),
        list if list.is_list() => list.elements()?.len(),
        other => other.members()?.len(),
    };
    Ok(Int(count as i64))
}

fn reverse<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    Ok(match &args[0] {
        Text(text) => Text(text.chars().rev().collect()),
        other => List(other.elements()?.iter().rev().cloned().collect()),
    })
}

fn slice<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let elements = args[0].elements()?;
    Ok(List(elements[range(&args[1], args.get(2), elements.len())?].into()))
}

fn flatten<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    fn splice<'a>(list: &Value<'a>, depth: i128, flat: &mut Vec<Value<'a>>) -> Result<(), Fault> {
        for element in &*list.elements()? {
            if depth > 0 && element.is_list() {
                splice(element, depth - 1, flat)?;
            } else {
                flat.push(element.clone());
            }
        }
        Ok(())
    }
    let depth = args.get(1).map_or(Ok(1), Value::integer)?;
    let mut flat = Vec::new();
    if depth < 0 {
        return Err("`flatten` needs a depth of 0 or more".to_owned().into());
    }
    splice(&args[0], depth, &mut flat)?;
    Ok(List(flat.into()))
}

fn distinct<'a>(args: &[Value<'a>]) -> Outcome<'a> {
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for element in &*args[0].elements()? {
        let mut identity = Vec::new();
        write_identity(element, &mut identity)?;
        kept.extend(seen.insert(identity).then(|| element.clone()));
    }
    Ok(List(kept.into()))
}

/// Appends bytes that equal values share.
fn write_identity(value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
    if let Text(text) = value {
        write_string(&String::from_utf8_lossy(&sort_key(text.as_bytes())), out);
    } else if value.is_list() {
        out.push(b'[');
        value.elements()?.iter().try_for_each(|element| write_identity(element, out))?;
    } else if value.is_object() {
        out.push(b'{');
        for (name, member) in value.members()? {
            write_label(&name, out);
            write_identity(&member, out)?;
        }
    } else {
        let mut text = Vec::new();
        value.write(&mut text);
        write_canonical(&text, out);
    }
    out.push(b';');
    Ok(())
}
