//! Evaluates the commonest expressions on typed fields, with no [`Value`] in between.
//!
//! Each function gives up where a value is of another type or too long, and the general evaluation then decides.

use wasmill_core::batch::Row;
use wasmill_core::json::{Fixed, plain_length};

use super::node::Node;
use super::number::Number;
use super::value::Value;

/// A function that has a typed form.
#[derive(Clone, Copy)]
pub enum Typed {
    Plus,
    Minus,
    Times,
    /// The answers for a lesser, an equal and a greater first argument.
    Compare([bool; 3]),
    Upper,
    Lower,
    /// The part of this number, of text that is split at an ASCII character.
    Part(u8, usize),
}

impl Typed {
    /// The typed form of the function `name` with these arguments.
    pub fn of(name: &str, args: &[Node]) -> Option<Self> {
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

/// The value of `node`, if that is a short number.
#[inline(always)]
pub fn number(node: &Node, row: &Row<'_>) -> Option<Fixed> {
    match node {
        Node::Field(field) => row.number(field.index),
        Node::Call(call) => arithmetic(call.typed?, &call.args, row),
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
    let (Typed::Plus | Typed::Minus | Typed::Times, [a, b]) = (function, args) else { return None };
    let a = Number::from(number(a, row)?);
    let b = Number::from(number(b, row)?);
    match function {
        Typed::Plus => a.plus(&b).fixed(),
        Typed::Minus => a.plus(&b.negated()).fixed(),
        _ => a.times(&b).fixed(),
    }
}

/// Whether `node` holds, if it compares two short numbers.
#[inline(always)]
pub fn comparison(node: &Node, row: &Row<'_>) -> Option<bool> {
    let Node::Call(call) = node else { return None };
    let (Typed::Compare(answers), [a, b]) = (call.typed?, &*call.args) else { return None };
    Some(answers[(number(a, row)?.order(number(b, row)?) as i8 + 1) as usize])
}

/// The value of `node`, if that is a piece of the record's text that needs no escapes.
#[inline]
fn piece<'a>(node: &Node, row: &Row<'a>) -> Option<&'a [u8]> {
    match node {
        Node::Field(field) => {
            let [_, text @ .., _] = row.field(field.index)? else { return None };
            row.fields[field.index].is_plain_text().then_some(text)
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
        Node::Call(call) if let Some(function @ (Typed::Plus | Typed::Upper | Typed::Lower)) = call.typed => {
            call.args.iter().try_for_each(|arg| write_text(arg, row, out))?;
            match function {
                Typed::Upper => out[start..].make_ascii_uppercase(),
                Typed::Lower => out[start..].make_ascii_lowercase(),
                _ => {}
            }
        }
        _ => out.extend_from_slice(piece(node, row)?),
    }
    Some(())
}
