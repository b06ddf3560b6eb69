//! Shows an expression as SQL, for plans and messages.

use std::fmt;

use itertools::Itertools;
use wasmill_core::json::Json;

use super::{Expr, Kind, Type};

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::Column(id) => write!(f, "${}", id.0),
            Kind::Field(path) => f.write_str(path),
            Kind::UserFunction(function) => f.write_str(&function.signature.name),
            Kind::Literal(stored) => literal(stored, &self.ty, f),
            Kind::Call(name, args) => call(name, args, &self.ty, f),
        }
    }
}

fn literal(stored: &str, ty: &Type, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match (Json::parse(stored.as_bytes()), ty) {
        (Json::Null | Json::Bool(_), _) => f.write_str(&stored.to_uppercase()),
        (Json::Int(months), Type::Months) => write!(f, "INTERVAL '{months}' MONTH"),
        (Json::Int(millis), Type::Millis) => write!(f, "INTERVAL '{}' SECOND", millis as f64 / 1000.0),
        (Json::Text(text), Type::Date) => write!(f, "DATE '{text}'"),
        (Json::Text(text), Type::Time(_)) => write!(f, "TIME '{text}'"),
        (Json::Text(text), Type::Timestamp(_)) => {
            write!(f, "TIMESTAMP '{}'", text.replace('T', " ").trim_end_matches('Z'))
        }
        (Json::Text(text), _) if ty.is_bytes() => write!(f, "FROM_BASE64('{text}')"),
        (Json::Text(text), _) => write!(f, "'{}'", text.replace('\'', "''")),
        _ => f.write_str(stored),
    }
}

fn is_infix(name: &str) -> bool {
    matches!(name, "AND" | "OR" | "IS DISTINCT FROM" | "IS NOT DISTINCT FROM" | "LIKE" | "SIMILAR TO")
        || name.chars().all(|c| "+-*/%<=>|".contains(c))
}

/// An operator's operand, in brackets if it has an operator of its own.
struct Operand<'a>(&'a Expr);

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.kind {
            Kind::Call(name, _)
                if is_infix(name) || name.starts_with("IS ") || matches!(name, "NOT" | "IN") =>
            {
                write!(f, "({})", self.0)
            }
            _ => self.0.fmt(f),
        }
    }
}

fn call(name: &str, args: &[Expr], ty: &Type, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match (name, args) {
        ("$DECODE" | "$TRY_DECODE" | "$ENCODE" | "$ENCODE_SQL" | "$COERCE", [value]) => write!(f, "{value}"),
        ("$NOT_NULL", [value, _]) => write!(f, "{value}"),
        ("$USER", [function, args @ ..]) => write!(f, "{function}({})", args.iter().format(", ")),
        ("CAST" | "TRY_CAST", [value]) => write!(f, "{name}({value} AS {ty})"),
        (".", [row, member]) => write!(f, "{}.{}", Operand(row), member.as_text().unwrap_or_default()),
        ("[]", [collection, key]) => write!(f, "{}[{key}]", Operand(collection)),
        ("ARRAY" | "MAP", _) => write!(f, "{name}[{}]", args.iter().format(", ")),
        ("-", [value]) => write!(f, "-{}", Operand(value)),
        ("NOT", [value]) => write!(f, "NOT {}", Operand(value)),
        ("IN", [value, list @ ..]) => write!(f, "{} IN ({})", Operand(value), list.iter().format(", ")),
        ("LIKE" | "SIMILAR TO", [text, pattern, escape]) => {
            write!(f, "{} {name} {} ESCAPE {escape}", Operand(text), Operand(pattern))
        }
        ("CASE", [branches @ .., otherwise]) => {
            let branches = branches.iter().tuples().map(|(when, then)| format!("WHEN {when} THEN {then}"));
            write!(f, "CASE {} ELSE {otherwise} END", branches.format(" "))
        }
        _ if is_infix(name) => write!(f, "{}", args.iter().map(Operand).format(&format!(" {name} "))),
        (_, [value]) if name.starts_with("IS ") => write!(f, "{} {name}", Operand(value)),
        _ => write!(f, "{name}({})", args.iter().format(", ")),
    }
}
