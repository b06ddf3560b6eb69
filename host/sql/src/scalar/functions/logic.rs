//! Three-valued logic, and the choice of one value among several.

use wasmill_operators::expr::Value::{Bool, Null};
use wasmill_operators::expr::{Term, Typed};

use super::rules::Param::{Any, Boolean, Many};
use super::rules::{Args, Refusal, Ruling, expected, rewritten};
use super::{Function, built, compare, plain};
use crate::scalar::values::{is_true, order};
use crate::scalar::{Expr, Kind, Type};

pub const FUNCTIONS: &[Function] = &[
    built("AND", |a| connective(a, "AND"), |args, _, c| Ok(Term::logic(false, c.terms(args)?))),
    built("OR", |a| connective(a, "OR"), |args, _, c| Ok(Term::logic(true, c.terms(args)?))),
    built("NOT", of_truth, |args, _, c| Ok(Term::negation(c.term(&args[0])?))),
    plain("IS NULL", |a| a.take(&[Any], Type::Boolean), |_, v| Ok(Bool(v[0].is_null())))
        .on_null()
        .typed(|_| Some(Typed::IsNull(true))),
    plain("IS NOT NULL", |a| a.take(&[Any], Type::Boolean), |_, v| Ok(Bool(!v[0].is_null())))
        .on_null()
        .typed(|_| Some(Typed::IsNull(false))),
    plain("IS TRUE", of_truth, |_, v| Ok(Bool(is_true(&v[0])))).on_null(),
    plain("IS NOT TRUE", of_truth, |_, v| Ok(Bool(!is_true(&v[0])))).on_null(),
    plain("IS FALSE", of_truth, |_, v| Ok(Bool(matches!(v[0], Bool(false))))).on_null(),
    plain("IS NOT FALSE", of_truth, |_, v| Ok(Bool(!matches!(v[0], Bool(false))))).on_null(),
    built("CASE", case, |args, _, c| Ok(Term::case(c.terms(args)?))),
    built("IF", |a| a.check(&[Boolean, Any, Any])?.unify(1..3), |args, _, c| Ok(Term::case(c.terms(args)?))),
    built("COALESCE", |a| a.alike(&[Any, Many(&Any)]), |args, _, c| Ok(Term::coalesce(c.terms(args)?))),
    built("IFNULL", |a| a.alike(&[Any, Any]), |args, _, c| Ok(Term::coalesce(c.terms(args)?))),
    plain("NULLIF", null_if, |site, v| {
        Ok(if order(&v[0], &v[1], &site.args[0])?.is_eq() { Null } else { v[0].clone() })
    })
    .on_null()
    .typed(|site| site.ty.is_text().then_some(Typed::OtherText)),
];

fn of_truth(args: &mut Args) -> Ruling {
    args.take(&[Boolean], Type::Boolean)
}

/// Flattens calls of the same connective. It leaves none with fewer than two arguments.
fn connective(args: &mut Args, name: &str) -> Ruling {
    let parts = args.check(&[Many(&Boolean)])?.drain(..).flat_map(|arg| match arg.kind {
        Kind::Call(inner, parts) if inner == name => parts,
        _ => vec![arg],
    });
    args.0 = parts.collect();
    if args.len() < 2 {
        return Err(Refusal::Rewritten(args.pop().unwrap_or(Expr::boolean(name == "AND"))));
    }
    Ok(Type::Boolean)
}

fn case(args: &mut Args) -> Ruling {
    let count = args.len();
    if count.is_multiple_of(2) {
        return expected("pairs of a condition and a value, and then a default");
    }
    for index in (0..count - 1).step_by(2) {
        if !matches!(args[index].ty, Type::Boolean | Type::Null) {
            return Err(format!(
                "WHEN needs a condition, but `{}` is of type {}",
                args[index], args[index].ty
            )
            .into());
        }
    }
    args.unify((1..count).step_by(2).chain([count - 1]))
}

fn null_if(args: &mut Args) -> Ruling {
    let ty = args.keep(&[Any, Any])?;
    compare::comparable(args)?;
    if args[0].ty == ty {
        return Ok(ty);
    }
    let value = Expr::call("NULLIF", std::mem::take(args))?;
    rewritten("COALESCE", vec![value.cast(&ty)?])
}
