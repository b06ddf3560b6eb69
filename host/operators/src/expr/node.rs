//! The compiled form of an expression, and how it is evaluated.

use std::sync::Arc;

use wasmill_core::batch::Row;
use wasmill_core::function::Returned;
use wasmill_core::json::{Fixed, is_inside_null, write_label, write_string};

use super::ahead::Ahead;
use super::call::Call;
use super::macros::Macro;
use super::number::Number;
use super::time::{MILLISECOND, instant};
use super::typed::{self, Typed};
use super::typed_time;
use super::user_call::UserCall;
use super::value::{Fault, Field, Outcome, Value};

/// An operation whose fields and functions have been looked up.
pub enum Node {
    Constant(Value<'static>),
    Field(Arc<Field>),
    /// Whether the record has the field of this number.
    Has(usize),
    /// The whole record.
    This,
    /// The element of an enclosing macro, counted from the innermost.
    Variable(usize),
    /// A field beside a string: its JSON text, which has no escapes, the answer if the field has the
    /// same, and the comparison that decides for a field that is no plain string.
    IsText(usize, Vec<u8>, bool, Box<Node>),
    Not(Box<Node>),
    /// `||` if the flag is true, else `&&`.
    Logic(bool, Box<[Node; 2]>),
    /// Pairs of a condition and a value, and then the value if none holds.
    Conditional(Box<[Node]>),
    /// The first that is not null.
    Coalesce(Box<[Node]>),
    Call(Call),
    User(UserCall),
    Macro(Macro, Box<[Node]>),
    /// An object literal whose names are distinct constants.
    Object(Vec<(String, Node)>),
}

/// What names stand for.
pub struct Scope<'s, 'a> {
    row: &'s Row<'a>,
    pub ahead: &'a Ahead,
    /// The element of the innermost macro, and the scope around that.
    variable: Option<(&'s Value<'a>, &'s Scope<'s, 'a>)>,
}

impl<'s, 'a> Scope<'s, 'a> {
    #[inline(always)]
    pub fn of(row: &'s Row<'a>, ahead: &'a Ahead) -> Self {
        Self { row, ahead, variable: None }
    }

    /// What a call has returned ahead of time, and the row's place there.
    #[inline]
    pub fn result_of(&self, call: &UserCall) -> Option<(&'a Returned, usize)> {
        self.ahead.result_of(call, self.row.header)
    }

    /// The scope inside a macro.
    pub fn with(&'s self, element: &'s Value<'a>) -> Self {
        Self { variable: Some((element, self)), ..*self }
    }

    fn variable(&self, depth: usize) -> Value<'a> {
        let mut enclosing = std::iter::successors(self.variable, |(_, outer)| outer.variable);
        enclosing.nth(depth).map_or(Value::Null, |(element, _)| element.clone())
    }
}

/// True, false or unknown, as in SQL.
pub type Truth = Result<Option<bool>, Fault>;

/// Joins `tests` by `||` if `decisive` is true, else by `&&`. One with that value decides, even if
/// another is unknown or fails.
#[inline(always)]
pub fn decide(decisive: bool, tests: impl Iterator<Item = Truth>) -> Truth {
    let mut outcome = Ok(Some(!decisive));
    for test in tests {
        match test {
            Ok(Some(holds)) if holds == decisive => return Ok(Some(holds)),
            Ok(Some(_)) => {}
            undecided if outcome.is_ok() => outcome = undecided,
            _ => {}
        }
    }
    outcome
}

impl Node {
    /// The node of `call`. A test for a field's being equal to a string works on the field's text.
    pub fn of_call(call: Call) -> Self {
        if let (Some(Typed::Compare([less, equal, greater])), [a, b]) = (call.typed, &*call.args)
            && let (Self::Constant(Value::Text(text)), other) | (other, Self::Constant(Value::Text(text))) =
                (a, b)
            && let Some(field) = typed::text_field(other)
            && less == greater
            && instant(text.as_bytes()).is_none()
        {
            let mut quoted = Vec::new();
            write_string(text, &mut quoted);
            if !quoted.contains(&b'\\') {
                return Self::IsText(field, quoted, equal, Box::new(Self::Call(call)));
            }
        }
        Self::Call(call)
    }

    /// Its value, if that is the same for every record.
    pub fn constant(&self) -> Option<&Value<'static>> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    /// The nodes that it is made of.
    pub fn operands(&self) -> Vec<&Self> {
        match self {
            Self::Constant(_) | Self::Field(_) | Self::Has(_) | Self::This | Self::Variable(_) => Vec::new(),
            Self::IsText(.., inner) | Self::Not(inner) => vec![inner],
            Self::Logic(_, sides) => sides.iter().collect(),
            Self::Conditional(parts) | Self::Coalesce(parts) => parts.iter().collect(),
            Self::Call(Call { args, .. }) | Self::User(UserCall { args, .. }) | Self::Macro(_, args) => {
                args.iter().collect()
            }
            Self::Object(members) => members.iter().map(|(_, member)| member).collect(),
        }
    }

    /// Whether it has a call of a user's function.
    pub fn calls_user(&self) -> bool {
        matches!(self, Self::User(_)) || self.operands().into_iter().any(Self::calls_user)
    }

    /// Its value, which must be true, false or null.
    #[inline(always)]
    pub fn test<'a>(&'a self, scope: &Scope<'_, 'a>) -> Truth {
        typed::truth(self, scope.row).map_or_else(|| self.test_in_general(scope), |holds| Ok(Some(holds)))
    }

    fn test_in_general<'a>(&'a self, scope: &Scope<'_, 'a>) -> Truth {
        match self {
            Self::IsText(field, wanted, if_equal, general) => match scope.row.field(*field) {
                // Only an escape can spell the same string differently, and it takes more bytes.
                Some(text @ [b'"', ..]) if text.len() <= wanted.len() || !text.contains(&b'\\') => {
                    Ok(Some((text == wanted) == *if_equal))
                }
                _ => general.test(scope),
            },
            Self::Not(inner) => Ok(inner.test(scope)?.map(|holds| !holds)),
            Self::Logic(decisive, sides) => decide(*decisive, sides.iter().map(|side| side.test(scope))),
            _ => match self.value(scope)? {
                Value::Bool(holds) => Ok(Some(holds)),
                Value::Null => Ok(None),
                other => Err(format!("expected true or false, found {}", other.kind()).into()),
            },
        }
    }

    /// Its value. Constants and fields, which most operands are, cost no call.
    #[inline]
    pub fn value<'a>(&'a self, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        match self {
            Self::Constant(value) => Ok(value.borrowed()),
            Self::Field(field) => field_value(field, scope.row),
            _ => self.compute(scope),
        }
    }

    fn compute<'a>(&'a self, scope: &Scope<'_, 'a>) -> Outcome<'a> {
        match self {
            Self::Call(call) => match call.typed {
                Some(Typed::SameTime) if let Some(millis) = typed_time::millis(self, scope.row) => {
                    Ok(Value::Timestamp(i128::from(millis) * MILLISECOND))
                }
                Some(Typed::SameNumber | Typed::TimePart(..))
                    if let Some(Fixed { units, scale: 0 }) = typed::number(self, scope.row) =>
                {
                    Ok(Value::Int(units))
                }
                Some(Typed::Compare(_) | Typed::CompareTimes(_) | Typed::IsNull(_))
                    if let Some(holds) = typed::truth(self, scope.row) =>
                {
                    Ok(Value::Bool(holds))
                }
                Some(Typed::SameText | Typed::SplitIndex)
                    if let Some(text) = typed::piece(self, scope.row) =>
                {
                    Ok(Value::Text(str::from_utf8(text).unwrap_or_default().into()))
                }
                _ => call.value(scope),
            },
            Self::User(call) => call.value(scope),
            Self::Conditional(parts) => branch(parts, scope)?.value(scope),
            Self::Coalesce(parts) => {
                let mut values = parts.iter().map(|part| part.value(scope));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            Self::Macro(kind, parts) => kind.value(parts, scope),
            Self::Variable(depth) => Ok(scope.variable(*depth)),
            Self::Has(field) => Ok(Value::Bool(scope.row.field(*field).is_some())),
            Self::This => Ok(Value::parse(scope.row.value.trim_ascii())),
            Self::Object(members) => {
                let members = members.iter().map(|(name, member)| Ok((name.into(), member.value(scope)?)));
                members.collect::<Result<_, _>>().map(Value::Object)
            }
            Self::Constant(_) | Self::Field(_) => self.value(scope),
            Self::IsText(..) | Self::Not(_) | Self::Logic(..) => {
                Ok(self.test(scope)?.map_or(Value::Null, Value::Bool))
            }
        }
    }

    /// Appends its value as JSON. A field that is only moved keeps its text.
    pub fn write<'a>(&'a self, scope: &Scope<'_, 'a>, out: &mut Vec<u8>) -> Result<(), Fault> {
        match self {
            Self::Field(field) => out.extend_from_slice(field_text(field, scope.row)?),
            Self::Conditional(parts) => branch(parts, scope)?.write(scope, out)?,
            Self::User(call) => call.write(scope, out)?,
            Self::Object(members) => {
                out.push(b'{');
                for (index, (name, member)) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    write_label(name, out);
                    member.write(scope, out)?;
                }
                out.push(b'}');
            }
            Self::IsText(..) | Self::Not(_) | Self::Logic(..) => {
                self.test(scope)?.map_or(Value::Null, Value::Bool).write(out)
            }
            Self::Call(_) if let Some(number) = typed::number(self, scope.row) => {
                Number::from(number).write(out)
            }
            _ => {
                let start = out.len();
                out.push(b'"');
                if typed::write_text(self, scope.row, out).is_some() {
                    out.push(b'"');
                } else {
                    out.truncate(start);
                    self.value(scope)?.write(out);
                }
            }
        }
        Ok(())
    }
}

fn branch<'a>(parts: &'a [Node], scope: &Scope<'_, 'a>) -> Result<&'a Node, Fault> {
    for [condition, then] in parts.as_chunks().0 {
        if condition.test(scope)? == Some(true) {
            return Ok(then);
        }
    }
    Ok(&parts[parts.len() - 1])
}

#[inline(always)]
fn field_value<'a>(field: &Arc<Field>, row: &Row<'a>) -> Outcome<'a> {
    let found = row.fields[field.index];
    if let Some(int) = found.int() {
        return Ok(Value::Int(int));
    }
    Ok(match field_text(field, row)? {
        text if found.number().is_some() => Value::Digits(text),
        [_, inner @ .., _] if found.is_plain_text() => {
            Value::Text(str::from_utf8(inner).unwrap_or_default().into())
        }
        text => Value::parse(text),
    })
}

#[inline]
fn field_text<'a>(field: &Arc<Field>, row: &Row<'a>) -> Result<&'a [u8], Fault> {
    row.field(field.index).map_or_else(|| absent(field, row.value), Ok)
}

#[cold]
fn absent(field: &Arc<Field>, record: &[u8]) -> Result<&'static [u8], Fault> {
    if field.is_optional || is_inside_null(&field.path, record) {
        Ok(b"null")
    } else {
        Err(Fault::Missing(field.clone()))
    }
}
