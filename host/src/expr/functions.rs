//! The operators and functions that work on JSON values directly, however the call is reached.

use std::borrow::Cow;
use std::cmp::Ordering;

use cel::common::ast::{CallExpr, Expr, IdedExpr, LiteralValue, operators as op};
use regex::Regex;

use super::number::{self, combine, whole};
use super::value::Value::{self, Bool, Float, Int, Nested, Text};
use super::value::{Fault, Outcome, each_element, elements_of, is_list, members_of};

type Plain = for<'a> fn(Value<'a>, Value<'a>) -> Outcome<'a>;

/// A function of one or two values. One of one value ignores its second.
#[derive(Clone)]
pub enum Function {
    Plain(Plain),
    /// `matches` with a literal pattern, which is compiled once.
    Matches(Regex),
}

impl Function {
    /// `a[b]`.
    pub const INDEX: Self = Self::Plain(index);

    /// The function that `call` names, if it is one of these. A method's target is its first value.
    pub fn of(call: &CallExpr) -> Result<Option<Self>, String> {
        let plain: Plain = match call.func_name.as_str() {
            op::EQUALS => |a, b| Ok(Bool(a.equals(&b))),
            op::NOT_EQUALS => |a, b| Ok(Bool(!a.equals(&b))),
            op::LESS => |a, b| ordered("<", &a, &b, Ordering::is_lt),
            op::LESS_EQUALS => |a, b| ordered("<=", &a, &b, Ordering::is_le),
            op::GREATER => |a, b| ordered(">", &a, &b, Ordering::is_gt),
            op::GREATER_EQUALS => |a, b| ordered(">=", &a, &b, Ordering::is_ge),
            op::ADD => add,
            op::SUBSTRACT => |a, b| combine("-", (&a, &b), i128::checked_sub, |a, b| a - b),
            op::MULTIPLY => |a, b| combine("*", (&a, &b), i128::checked_mul, |a, b| a * b),
            op::DIVIDE => |a, b| number::divide(&a, &b),
            op::MODULO => |a, b| number::remainder(&a, &b),
            op::NEGATE => |a, _| negate(&a),
            op::IN => |a, b| contains(&b, &a),
            "size" => |a, _| size(&a),
            "startsWith" => |a, b| texts("startsWith", &a, &b, |a, b| a.starts_with(b)),
            "endsWith" => |a, b| texts("endsWith", &a, &b, |a, b| a.ends_with(b)),
            "contains" => |a, b| texts("contains", &a, &b, |a, b| a.contains(b)),
            "lowerAscii" => |a, _| recase("lowerAscii", a, u8::is_ascii_uppercase, str::make_ascii_lowercase),
            "upperAscii" => |a, _| recase("upperAscii", a, u8::is_ascii_lowercase, str::make_ascii_uppercase),
            "sort" => |list, _| sorted(&list, &list),
            // What the macro `sortBy` expands to.
            "@sortByAssociatedKeys" => |list, keys| sorted(&list, &keys),
            "int" => |a, _| to_int(&a),
            "double" => |a, _| to_double(&a),
            "math.round" => |a, _| whole("math.round", &a, f64::round),
            "math.floor" => |a, _| whole("math.floor", &a, f64::floor),
            "math.ceil" => |a, _| whole("math.ceil", &a, f64::ceil),
            "math.trunc" => |a, _| whole("math.trunc", &a, f64::trunc),
            "matches" => return call.args.last().and_then(literal_text).map(Self::matches).transpose(),
            _ => return Ok(None),
        };
        Ok(Some(Self::Plain(plain)))
    }

    fn matches(pattern: &str) -> Result<Self, String> {
        Regex::new(pattern).map(Self::Matches).map_err(|error| {
            let report = error.to_string();
            let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{pattern:?} is not a regular expression: {cause}")
        })
    }

    /// Calls it.
    #[inline]
    pub fn apply<'a>(&self, a: Value<'a>, b: Value<'a>) -> Outcome<'a> {
        match self {
            Self::Plain(function) => function(a, b),
            Self::Matches(pattern) => texts("matches", &a, &b, |text, _| pattern.is_match(text)),
        }
    }
}

/// The text that `expr` is, if it is a string literal.
pub fn literal_text(expr: &IdedExpr) -> Option<&str> {
    match &expr.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

#[inline]
fn order(a: &Value<'_>, b: &Value<'_>) -> Option<Ordering> {
    match (a, b) {
        (Text(a), Text(b)) => Some(a.cmp(b)),
        (Bool(a), Bool(b)) => Some(a.cmp(b)),
        _ => number::compare(a, b),
    }
}

#[inline]
fn ordered(symbol: &str, a: &Value<'_>, b: &Value<'_>, holds: fn(Ordering) -> bool) -> Outcome<'static> {
    order(a, b).map(|order| Bool(holds(order))).ok_or_else(|| Fault::mismatch(symbol, &[a, b]))
}

/// `list` in the order of `keys`. The crate's own sort refuses a mix of integers and floats.
fn sorted(list: &Value<'_>, keys: &Value<'_>) -> Outcome<'static> {
    let (elements, keys) = match (list, keys) {
        (Nested(list), Nested(keys)) if is_list(list) => (elements_of(list), elements_of(keys)),
        _ => return Err(Fault::mismatch("sort", &[list])),
    };
    let mut pairs: Vec<_> = keys.into_iter().map(Value::parse).zip(elements).collect();
    if let Some((odd, _)) = pairs.iter().find(|(key, _)| order(&pairs[0].0, key).is_none()) {
        return Err(Fault::mismatch("sort", &[&pairs[0].0, odd]));
    }
    pairs.sort_by(|a, b| order(&a.0, &b.0).unwrap_or(Ordering::Equal));
    Ok(list_of(&pairs.iter().map(|(_, element)| *element).collect::<Vec<_>>()))
}

fn list_of(elements: &[&[u8]]) -> Value<'static> {
    Nested([b"[", &elements.join(&b',')[..], b"]"].concat().into())
}

fn add<'a>(a: Value<'a>, b: Value<'a>) -> Outcome<'a> {
    match (a, b) {
        (Text(a), Text(b)) => Ok(Text(a + b)),
        (Nested(a), Nested(b)) if is_list(&a) && is_list(&b) => {
            Ok(list_of(&[elements_of(&a), elements_of(&b)].concat()))
        }
        (a, b) => combine("+", (&a, &b), i128::checked_add, |a, b| a + b),
    }
}

fn negate(value: &Value<'_>) -> Outcome<'static> {
    match value {
        Int(number) => number::integer(number.checked_neg()),
        Float(number) => Ok(Float(-number)),
        other => Err(Fault::mismatch("-", &[other])),
    }
}

fn contains(container: &Value<'_>, wanted: &Value<'_>) -> Outcome<'static> {
    match (container, wanted) {
        (Nested(list), _) if is_list(list) => {
            let mut found = false;
            each_element(list, |element| found = found || Value::parse(element).equals(wanted));
            Ok(Bool(found))
        }
        (Nested(object), Text(name)) => Ok(Bool(members_of(object).contains_key(name))),
        _ => Err(Fault::mismatch("in", &[wanted, container])),
    }
}

fn index<'a>(container: Value<'a>, place: Value<'a>) -> Outcome<'a> {
    match container {
        Nested(Cow::Borrowed(text)) => part(text, &place).map(Value::parse),
        Nested(Cow::Owned(text)) => part(&text, &place).map(|part| Value::parse(part).into_owned()),
        other => Err(Fault::mismatch("[]", &[&other, &place])),
    }
}

/// The text of a list's element or of an object's member.
fn part<'a>(text: &'a [u8], place: &Value<'_>) -> Result<&'a [u8], Fault> {
    match (is_list(text), place, number::as_float(place)) {
        (true, _, Some(wanted)) => {
            let (mut count, mut found) = (0.0, None);
            each_element(text, |element| {
                found = found.or((count == wanted).then_some(element));
                count += 1.0;
            });
            found.ok_or_else(|| Fault::Other(format!("a list of {count} has no element {wanted}")))
        }
        (false, Text(name), _) => {
            members_of(text).get(name.as_ref()).copied().ok_or_else(|| Fault::no_member(name))
        }
        _ => Err(Fault::mismatch("[]", &[&Value::parse(text), place])),
    }
}

fn size(value: &Value<'_>) -> Outcome<'static> {
    let mut count = 0;
    match value {
        Text(text) => count = text.chars().count(),
        Nested(list) if is_list(list) => each_element(list, |_| count += 1),
        Nested(object) => count = members_of(object).len(),
        other => return Err(Fault::mismatch("size", &[other])),
    }
    Ok(Int(count as i128))
}

#[inline]
fn texts(name: &str, a: &Value<'_>, b: &Value<'_>, holds: impl Fn(&str, &str) -> bool) -> Outcome<'static> {
    match (a, b) {
        (Text(a), Text(b)) => Ok(Bool(holds(a, b))),
        _ => Err(Fault::mismatch(name, &[a, b])),
    }
}

fn recase<'a>(name: &str, value: Value<'a>, changes: fn(&u8) -> bool, change: fn(&mut str)) -> Outcome<'a> {
    let Text(mut text) = value else { return Err(Fault::mismatch(name, &[&value])) };
    if text.as_bytes().iter().any(changes) {
        change(text.to_mut());
    }
    Ok(Text(text))
}

fn to_int(value: &Value<'_>) -> Outcome<'static> {
    match value {
        Text(text) => text.parse().map(Int).map_err(|_| Fault::Other(format!("{text:?} is not an integer"))),
        other => whole("int", other, f64::trunc),
    }
}

fn to_double(value: &Value<'_>) -> Outcome<'static> {
    number::finite(match value {
        Text(text) => text.parse().map_err(|_| Fault::Other(format!("{text:?} is not a number")))?,
        other => number::as_float(other).ok_or_else(|| Fault::mismatch("double", &[other]))?,
    })
}
