//! Evaluates the commonest expressions on typed fields, with no [`Value`] in between.
//!
//! Each function gives up where a value is of another type or too long, and the general evaluation then decides.

use wasmill_core::batch::Row;
use wasmill_core::json::{Fixed, plain_length};
use wasmill_core::key::are_same;

use super::node::Node;
use super::typed_time::{DigitPattern, millis};
use super::value::Value;

/// A function that has a typed form.
#[derive(Clone, Copy)]
pub enum Typed {
    /// The sum of two numbers, or texts joined.
    Plus,
    /// The difference of two numbers.
    Minus,
    /// The product of two numbers.
    Times,
    /// The quotient of two integers, rounded towards zero.
    Quotient,
    /// What that leaves.
    Remainder,
    /// Its first argument, if that is a number.
    SameNumber,
    /// Its first argument, if that is text.
    SameText,
    /// Its first argument as a timestamp, if that is text with no offset and no more than milliseconds.
    SameTime,
    /// The text of a timestamp with this between its date and its time, and no zeros at its end. The flag adds a `Z`.
    TimeText(u8, bool),
    /// Of its second argument, a timestamp: the whole units of so many milliseconds, modulo the second number.
    TimePart(u32, u32),
    /// Its first argument, a timestamp, in a pattern.
    TimePattern(DigitPattern),
    /// Whether its argument is null, if the flag is true, and else whether it is not.
    IsNull(bool),
    /// Its first argument, if that is other text than its second.
    OtherText,
    /// Like `Compare`, for two timestamps.
    CompareTimes([bool; 3]),
    /// The answers for a lesser, an equal and a greater first argument.
    Compare([bool; 3]),
    /// Text with its ASCII letters in upper case.
    Upper,
    /// Text with its ASCII letters in lower case.
    Lower,
    /// Text in upper case if the flag is true, else in lower case. Only ASCII has the typed form.
    Case(bool),
    /// The part of this number, of text that is split at an ASCII character.
    Part(u8, usize),
    /// The same, where the separator and the number are its second and third arguments.
    SplitIndex,
}

impl Typed {
    /// The typed form of the function `name` with these arguments.
    pub(super) fn of(name: &str, args: &[Node]) -> Option<Self> {
        Some(match (name, args) {
            ("+", [_, _]) => Self::Plus,
            ("-", [_, _]) => Self::Minus,
            ("*", [_, _]) => Self::Times,
            ("<", _) => Self::Compare([true, false, false]),
            ("<=", _) => Self::Compare([true, true, false]),
            ("==", _) => Self::Compare([false, true, false]),
            ("!=", _) => Self::Compare([true, false, true]),
            (">=", _) => Self::Compare([false, true, true]),
            (">", _) => Self::Compare([false, false, true]),
            (".upperAscii", _) => Self::Upper,
            (".lowerAscii", _) => Self::Lower,
            ("[]", [Node::Call(split), Node::Constant(Value::Int(number))])
                if let (".split", [_, Node::Constant(Value::Text(separator))]) =
                    (split.name(), &*split.args)
                    && let [separator] = *separator.as_bytes() =>
            {
                Self::Part(separator, usize::try_from(*number).ok()?)
            }
            _ => return None,
        })
    }
}

/// The short numbers that a SQL type holds with no rounding.
#[derive(Clone, Copy)]
pub enum Fit {
    /// Those of at most this scale, whose units at that scale are at most this far from zero.
    Exact(u8, i64),
    /// Those that a `DOUBLE` writes with the same digits and no exponent.
    Double,
}

impl Fit {
    /// `number` with the scale that the type writes it with, if the type holds it.
    #[inline(always)]
    pub fn apply(self, number: Fixed) -> Option<Fixed> {
        let Fixed { mut units, mut scale } = number;
        match self {
            Self::Exact(wanted, most) => {
                if scale != wanted {
                    units =
                        units.checked_mul(Fixed { units, scale: wanted.checked_sub(scale)? }.divisor())?;
                }
                (-most..=most).contains(&units).then_some(Fixed { units, scale: wanted })
            }
            Self::Double => {
                let size = units.unsigned_abs();
                if size >= 10_u64.pow(15) || size != 0 && size * 1000 < number.divisor().unsigned_abs() {
                    return None;
                }
                while scale > 1 && units % 10 == 0 {
                    (units, scale) = (units / 10, scale - 1);
                }
                Some(if scale == 0 { Fixed { units: units * 10, scale: 1 } } else { Fixed { units, scale } })
            }
        }
    }
}

/// The field whose number is the value of `node`, and the type that it must have for that.
pub fn number_field(node: &Node) -> Option<(usize, Option<Fit>)> {
    match node {
        Node::Field(field) => Some((field.index, None)),
        Node::Call(call)
            if let (Some(Typed::SameNumber), [Node::Field(field), ..]) = (call.typed, &*call.args) =>
        {
            Some((field.index, call.fit))
        }
        _ => None,
    }
}

/// The field whose text, if it has any, is the value of `node`.
pub fn text_field(node: &Node) -> Option<usize> {
    match node {
        Node::Field(field) => Some(field.index),
        Node::Call(call) if let Some(Typed::SameText) = call.typed => text_field(&call.args[0]),
        _ => None,
    }
}

/// The value of `node`, if that is a short number.
#[inline(always)]
pub fn number(node: &Node, row: &Row<'_>) -> Option<Fixed> {
    match node {
        Node::Field(field) => row.number(field.index),
        Node::Call(call) => {
            let result = match (call.typed?, &*call.args) {
                (Typed::SameNumber, [Node::Field(field), ..]) => row.number(field.index),
                (function, args) => arithmetic(function, args, row),
            }?;
            call.fit.map_or(Some(result), |fit| fit.apply(result))
        }
        _ => constant(node),
    }
}

/// The same for a node that is a constant.
#[inline(always)]
pub fn constant(node: &Node) -> Option<Fixed> {
    match node.constant()? {
        Value::Int(units) => Some(Fixed { units: *units, scale: 0 }),
        Value::Number(number) => number.fixed(),
        _ => None,
    }
}

fn arithmetic(function: Typed, args: &[Node], row: &Row<'_>) -> Option<Fixed> {
    use Typed::{Minus, Plus, Quotient, Remainder, SameNumber, Times};
    let (a, b) = match (function, args) {
        (SameNumber, [a, ..]) => return number(a, row),
        (Typed::TimePart(unit, count), [_, time]) => {
            let of_day = millis(time, row)?.rem_euclid(24 * 60 * 60 * 1000) as u32;
            return Some(Fixed { units: (of_day / unit % count).into(), scale: 0 });
        }
        (Plus | Minus | Times | Quotient | Remainder, [a, b]) => (number(a, row)?, number(b, row)?),
        _ => return None,
    };
    match function {
        Plus => a.checked_add(b),
        Minus => a.checked_add(Fixed { units: b.units.checked_neg()?, ..b }),
        Times => a.checked_mul(b),
        _ if a.scale != 0 || b.scale != 0 => None,
        Quotient => Some(Fixed { units: a.units.checked_div(b.units)?, scale: 0 }),
        _ => Some(Fixed { units: a.units.checked_rem(b.units)?, scale: 0 }),
    }
}

/// Whether `node` holds, if that is quick to tell. It is never so where the node is null or fails.
#[inline(always)]
pub fn truth(node: &Node, row: &Row<'_>) -> Option<bool> {
    match node {
        Node::Call(call) if let (Some(Typed::Compare(answers)), [a, b]) = (&call.typed, &*call.args) => {
            match number(a, row) {
                Some(a) => Some(answers[(a.order(number(b, row)?) as i8 + 1) as usize]),
                None => has_case_of(a, b, row)
                    .filter(|_| answers[0] == answers[2])
                    .map(|same| answers[usize::from(same)]),
            }
        }
        Node::Field(field) => row.fields[field.index].truth().or_else(|| match row.field(field.index)? {
            [first @ (b't' | b'f'), ..] => Some(*first == b't'),
            _ => None,
        }),
        _ => other_truth(node, row),
    }
}

fn other_truth(node: &Node, row: &Row<'_>) -> Option<bool> {
    match node {
        Node::Logic(decisive, sides) => match truth(&sides[0], row) {
            first if first == Some(*decisive) => first,
            first => truth(&sides[1], row).filter(|second| second == decisive || first.is_some()),
        },
        Node::Not(inner) => truth(inner, row).map(|holds| !holds),
        Node::IsText(field, wanted, if_equal, _) => {
            let text = row.field(*field).filter(|_| row.fields[*field].is_plain_text())?;
            Some(are_same(text, wanted) == *if_equal)
        }
        Node::Call(call) => match (call.typed.as_ref()?, &*call.args) {
            (Typed::CompareTimes(answers), [a, b]) => {
                Some(answers[(millis(a, row)?.cmp(&millis(b, row)?) as i8 + 1) as usize])
            }
            (Typed::IsNull(if_null), [value]) => {
                let text = text_field(value).map(|field| row.field(field));
                let is_null = matches!(text, Some(None | Some(b"null")));
                (is_null || piece(value, row).is_some() || number(value, row).is_some())
                    .then_some(is_null == *if_null)
            }
            _ => None,
        },
        _ => None,
    }
}

/// Whether `cased` is equal to the constant `other`, if it puts ASCII text in upper or lower case.
fn has_case_of(cased: &Node, other: &Node, row: &Row<'_>) -> Option<bool> {
    let (Node::Call(call), Node::Constant(Value::Text(wanted))) = (cased, other) else { return None };
    let Some(Typed::Case(is_upper)) = call.typed else { return None };
    let text = piece(&call.args[0], row).filter(|text| text.is_ascii())?;
    let case = |byte: &u8| if is_upper { byte.to_ascii_uppercase() } else { byte.to_ascii_lowercase() };
    Some(text.len() == wanted.len() && text.iter().map(case).eq(wanted.bytes()))
}

/// The value of `node`, if that is a piece of the record's text that needs no escapes.
#[inline]
pub fn piece<'a>(node: &Node, row: &Row<'a>) -> Option<&'a [u8]> {
    match node {
        Node::Field(field) => {
            let [_, text @ .., _] = row.field(field.index)? else { return None };
            row.fields[field.index].is_plain_text().then_some(text)
        }
        Node::Call(call) if let Some(Typed::SameText) = call.typed => piece(&call.args[0], row),
        Node::Call(call) if let Some(Typed::SplitIndex) = call.typed => {
            let [text, Node::Constant(Value::Text(separator)), Node::Constant(Value::Int(number))] =
                &*call.args
            else {
                return None;
            };
            let &[separator] = separator.as_bytes() else { return None };
            let text = piece(text, row).filter(|text| !text.is_empty())?;
            text.split(|&byte| byte == separator).nth(usize::try_from(*number).ok()?)
        }
        Node::Call(call) => {
            let (Typed::Part(separator, number), [Node::Call(split), _]) = (call.typed?, &*call.args) else {
                return None;
            };
            piece(&split.args[0], row)?.split(|&byte| byte == separator).nth(number)
        }
        _ => None,
    }
}

/// Appends the value of `node` without quotes, if that is text that needs no escapes. Otherwise it may leave a part.
pub fn write_text(node: &Node, row: &Row<'_>, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    match node {
        Node::Constant(Value::Text(text)) if plain_length(text.as_bytes(), b'"') == text.len() => {
            out.extend_from_slice(text.as_bytes());
        }
        Node::Call(call)
            if let Some(function @ (Typed::Plus | Typed::Upper | Typed::Lower | Typed::Case(_))) =
                call.typed =>
        {
            call.args.iter().try_for_each(|arg| write_text(arg, row, out))?;
            match function {
                Typed::Case(_) if !out[start..].is_ascii() => return None,
                Typed::Upper | Typed::Case(true) => out[start..].make_ascii_uppercase(),
                Typed::Lower | Typed::Case(false) => out[start..].make_ascii_lowercase(),
                _ => {}
            }
        }
        Node::Call(call) if let Some(Typed::TimePattern(pattern)) = &call.typed => {
            pattern.write(&call.args[0], row, out)?;
        }
        Node::Call(call)
            if let (Some(Typed::OtherText), [text, Node::Constant(Value::Text(other))]) =
                (&call.typed, &*call.args) =>
        {
            write_text(text, row, out).filter(|()| !are_same(&out[start..], other.as_bytes()))?;
        }
        Node::Coalesce(parts) => write_text(parts.first()?, row, out)?,
        _ => out.extend_from_slice(piece(node, row)?),
    }
    Some(())
}
