//! The compiled form of an expression.

use std::sync::Arc;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, MapExpr, operators as op};

use super::functions::{Function, literal_text};
use super::interpret::Interpreted;
use super::syntax::{Leaf, leaf_number};
use super::value::{Fault, Field, Outcome, Value};
use crate::batch::Row;
use crate::json::{parse_int, write_label, write_string};

/// An operation whose fields and functions have been looked up.
pub enum Node {
    Constant(Value<'static>),
    Leaf(Leaf),
    /// Whether a field is the string with this JSON text, which has no escapes.
    IsText(Arc<Field>, Vec<u8>),
    /// A field beside an integer: the answers for a lesser, an equal and a greater integer in the field,
    /// and the comparison that decides for any other value.
    Against(usize, i64, [bool; 3], Box<Node>),
    /// `in` with a list of constants.
    OneOf(Box<Node>, Vec<Value<'static>>),
    Not(Box<Node>),
    /// `||` if the flag is true, else `&&`: a side with that value decides, even if the other fails.
    Logic(bool, Box<[Node; 2]>),
    Conditional(Box<[Node; 3]>),
    Apply(Function, Box<[Node; 2]>),
    /// An object literal whose names are distinct constants.
    Object(Vec<(String, Node)>),
    Interpreted(Box<Interpreted>),
}

impl Node {
    /// Compiles a part of what `syntax::parse` gave.
    pub fn compile(expr: &IdedExpr, leaves: &[Leaf]) -> Result<Self, String> {
        let compiled = match &expr.expr {
            Expr::Literal(_) => constant(expr).map(Self::Constant),
            Expr::Ident(name) => leaf_number(name).map(|number| Self::Leaf(leaves[number].clone())),
            Expr::Select(select) => {
                let name = Self::Constant(Value::Text(select.field.clone().into()));
                Some(Self::Apply(Function::INDEX, Box::new([Self::compile(&select.operand, leaves)?, name])))
            }
            Expr::Call(call) => Self::call(call, leaves)?,
            Expr::Map(map) => Self::object(map, leaves)?,
            _ => None,
        };
        compiled.map_or_else(|| Ok(Self::Interpreted(Box::new(Interpreted::new(expr, leaves)?))), Ok)
    }

    fn call(call: &CallExpr, leaves: &[Leaf]) -> Result<Option<Self>, String> {
        let node = |expr| Self::compile(expr, leaves);
        let values: Vec<&IdedExpr> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let name = call.func_name.as_str();
        if let (op::IN, [wanted, IdedExpr { expr: Expr::List(list), .. }]) = (name, &values[..])
            && let Some(options) = list.elements.iter().map(constant).collect()
        {
            return Ok(Some(Self::OneOf(Box::new(node(wanted)?), options)));
        }
        if let (op::EQUALS | op::NOT_EQUALS, [a, b]) = (name, &values[..])
            && let Some(test) = Self::is_text(a, b, leaves).or_else(|| Self::is_text(b, a, leaves))
        {
            return Ok(Some(if name == op::EQUALS { test } else { Self::Not(Box::new(test)) }));
        }
        Ok(Some(match (name, Function::of(call)?, &values[..]) {
            (op::LOGICAL_NOT, _, [a]) => Self::Not(Box::new(node(a)?)),
            (op::LOGICAL_OR, _, [a, b]) => Self::Logic(true, Box::new([node(a)?, node(b)?])),
            (op::LOGICAL_AND, _, [a, b]) => Self::Logic(false, Box::new([node(a)?, node(b)?])),
            (op::CONDITIONAL, _, [a, b, c]) => Self::Conditional(Box::new([node(a)?, node(b)?, node(c)?])),
            (op::INDEX, _, [a, b]) => Self::Apply(Function::INDEX, Box::new([node(a)?, node(b)?])),
            (_, Some(function), [a]) => {
                Self::Apply(function, Box::new([node(a)?, Self::Constant(Value::Null)]))
            }
            (_, Some(function), [a, b]) => Self::binary(name, function, [node(a)?, node(b)?]),
            _ => return Ok(None),
        }))
    }

    fn binary(name: &str, function: Function, sides: [Self; 2]) -> Self {
        let answers = match name {
            op::LESS => Some([true, false, false]),
            op::LESS_EQUALS => Some([true, true, false]),
            op::EQUALS => Some([false, true, false]),
            op::NOT_EQUALS => Some([true, false, true]),
            op::GREATER_EQUALS => Some([false, true, true]),
            op::GREATER => Some([false, false, true]),
            _ => None,
        };
        let operands = match &sides {
            [Self::Leaf(Leaf::Field(field)), Self::Constant(Value::Int(bound))] => {
                i64::try_from(*bound).ok().map(|bound| (field.index, bound))
            }
            _ => None,
        };
        let general = Self::Apply(function, Box::new(sides));
        match operands.zip(answers) {
            Some(((field, bound), answers)) => Self::Against(field, bound, answers, Box::new(general)),
            None => general,
        }
    }

    fn is_text(field: &IdedExpr, literal: &IdedExpr, leaves: &[Leaf]) -> Option<Self> {
        let Expr::Ident(name) = &field.expr else { return None };
        let Leaf::Field(field) = &leaves[leaf_number(name)?] else { return None };
        let mut text = Vec::new();
        write_string(literal_text(literal)?, &mut text);
        (!text.contains(&b'\\')).then(|| Self::IsText(field.clone(), text))
    }

    fn object(map: &MapExpr, leaves: &[Leaf]) -> Result<Option<Self>, String> {
        let mut members: Vec<(String, Self)> = Vec::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { return Ok(None) };
            let Some(name) = literal_text(&entry.key) else { return Ok(None) };
            if members.iter().any(|(earlier, _)| earlier == name) {
                return Err(format!("an object has the field {name:?} twice"));
            }
            members.push((name.to_owned(), Self::compile(&entry.value, leaves)?));
        }
        Ok(Some(Self::Object(members)))
    }

    /// Its value, which must be true or false.
    #[inline(always)]
    pub fn test(&self, row: &Row<'_>) -> Result<bool, Fault> {
        if let Self::Against(field, bound, answers, _) = self
            && let Some(found) = row.field(*field).and_then(parse_int)
        {
            return Ok(answers[(found.cmp(bound) as i8 + 1) as usize]);
        }
        self.test_in_general(row)
    }

    fn test_in_general(&self, row: &Row<'_>) -> Result<bool, Fault> {
        match self {
            Self::IsText(field, wanted) => {
                let text = field_text(field, row)?;
                // Only an escape can spell the same string differently, and it takes more bytes.
                let may_be_escaped = text.len() > wanted.len() && text.contains(&b'\\');
                Ok(text == wanted || may_be_escaped && Value::parse(text).equals(&Value::parse(wanted)))
            }
            Self::Against(.., general) => general.test(row),
            Self::OneOf(wanted, options) => {
                let wanted = wanted.value(row)?;
                Ok(options.iter().any(|option| option.equals(&wanted)))
            }
            Self::Not(inner) => inner.test(row).map(|holds| !holds),
            Self::Logic(decisive, sides) => match sides[0].test(row) {
                Ok(first) if first == *decisive => Ok(first),
                Ok(_) => sides[1].test(row),
                Err(fault) => sides[1].test(row).ok().filter(|second| second == decisive).ok_or(fault),
            },
            _ => match self.value(row)? {
                Value::Bool(holds) => Ok(holds),
                other => Err(Fault::Other(format!("expected true or false, found {}", other.kind()))),
            },
        }
    }

    /// Its value. Constants and fields, which most operands are, cost no call.
    #[inline]
    fn value<'a>(&'a self, row: &Row<'a>) -> Outcome<'a> {
        match self {
            Self::Constant(value) => Ok(value.borrowed()),
            Self::Leaf(leaf) => read(leaf, row),
            _ => self.compute(row),
        }
    }

    fn compute<'a>(&'a self, row: &Row<'a>) -> Outcome<'a> {
        match self {
            Self::Apply(function, values) => function.apply(values[0].value(row)?, values[1].value(row)?),
            Self::Conditional(parts) => branch(parts, row)?.value(row),
            Self::Object(_) => {
                let mut text = Vec::new();
                self.write(row, &mut text)?;
                Ok(Value::Nested(text.into()))
            }
            Self::Interpreted(interpreted) => interpreted.value(|leaf| read(leaf, row)),
            Self::Constant(_) | Self::Leaf(_) => self.value(row),
            Self::IsText(..) | Self::Against(..) | Self::OneOf(..) | Self::Not(_) | Self::Logic(..) => {
                self.test(row).map(Value::Bool)
            }
        }
    }

    /// Appends its value as JSON. A field that is only moved keeps its text.
    pub fn write(&self, row: &Row<'_>, out: &mut Vec<u8>) -> Result<(), Fault> {
        match self {
            Self::Leaf(Leaf::Field(field)) => out.extend_from_slice(field_text(field, row)?),
            Self::Conditional(parts) => branch(parts, row)?.write(row, out)?,
            Self::Object(members) => {
                out.push(b'{');
                for (index, (name, member)) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    write_label(name, out);
                    member.write(row, out)?;
                }
                out.push(b'}');
            }
            _ => self.value(row)?.write(out)?,
        }
        Ok(())
    }
}

fn branch<'n>([condition, then, otherwise]: &'n [Node; 3], row: &Row<'_>) -> Result<&'n Node, Fault> {
    Ok(if condition.test(row)? { then } else { otherwise })
}

#[inline]
fn read<'a>(leaf: &Leaf, row: &Row<'a>) -> Outcome<'a> {
    match leaf {
        Leaf::Field(field) => field_text(field, row).map(Value::parse),
        Leaf::Has(index) => Ok(Value::Bool(row.field(*index).is_some())),
        Leaf::This => Ok(Value::parse(row.value.trim_ascii())),
    }
}

#[inline]
fn field_text<'a>(field: &Arc<Field>, row: &Row<'a>) -> Result<&'a [u8], Fault> {
    row.field(field.index).ok_or_else(|| Fault::Missing(field.clone()))
}

fn constant(expr: &IdedExpr) -> Option<Value<'static>> {
    let Expr::Literal(literal) = &expr.expr else { return None };
    Some(match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(flag) => Value::Bool(*flag.inner()),
        LiteralValue::Int(number) => Value::Int((*number.inner()).into()),
        LiteralValue::UInt(number) => Value::Int((*number.inner()).into()),
        LiteralValue::Double(number) => Value::Float(*number.inner()),
        LiteralValue::String(text) => Value::Text(text.inner().to_owned().into()),
        LiteralValue::Bytes(_) => return None,
    })
}
