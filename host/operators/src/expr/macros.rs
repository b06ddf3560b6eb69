//! CEL's macros, which go through the elements of a list or the names of an object.

use super::functions::sorted;
use super::node::{Node, Scope, decide};
use super::value::{Fault, Outcome, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Macro {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
    SortBy,
}

pub const MACROS: [(&str, Macro); 7] = [
    (".all", Macro::All),
    (".exists", Macro::Exists),
    (".exists_one", Macro::ExistsOne),
    (".existsOne", Macro::ExistsOne),
    (".filter", Macro::Filter),
    (".map", Macro::Map),
    (".sortBy", Macro::SortBy),
];

impl Macro {
    /// Its value. `parts` are its target, then a condition if `map` has one, and then its expression.
    pub fn value<'a>(self, parts: &'a [Node], scope: &Scope<'_, 'a>) -> Outcome<'a> {
        let target = parts[0].value(scope)?;
        let step = &parts[parts.len() - 1];
        let elements = if target.is_null() {
            return Ok(Value::Null);
        } else if target.is_list() {
            target.elements()?
        } else {
            let mut names = Vec::new();
            let listed = target.each_member(|name, _| names.push(Value::Text(name)));
            listed.map_err(|_| format!("a macro needs a list or an object, not {}", target.kind()))?;
            names.into()
        };
        let value = |element: &Value<'a>| step.value(&scope.with(element));
        let meeting = |condition: &'a Node| -> Result<Vec<&Value<'a>>, Fault> {
            let mut kept = Vec::new();
            for element in &*elements {
                kept.extend((condition.test(&scope.with(element))? == Some(true)).then_some(element));
            }
            Ok(kept)
        };
        Ok(match (self, parts) {
            (Self::All | Self::Exists, _) => {
                let tests = elements.iter().map(|element| step.test(&scope.with(element)));
                decide(self == Self::Exists, tests)?.map_or(Value::Null, Value::Bool)
            }
            (Self::ExistsOne, _) => Value::Bool(meeting(step)?.len() == 1),
            (Self::Filter, _) => Value::List(meeting(step)?.into_iter().cloned().collect()),
            (Self::Map, [_, condition, _]) => {
                Value::List(meeting(condition)?.into_iter().map(value).collect::<Result<_, _>>()?)
            }
            (Self::Map, _) => Value::List(elements.iter().map(value).collect::<Result<_, _>>()?),
            (Self::SortBy, _) => {
                let pairs = elements.iter().map(|element| Ok((value(element)?, element.clone())));
                sorted(pairs.collect::<Result<_, Fault>>()?)?
            }
        })
    }
}
