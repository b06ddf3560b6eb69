//! The operators and functions, in one table for each subject. An entry has a type rule and a kernel.

mod arithmetic;
mod calendar;
mod cast;
mod collections;
mod compare;
mod encodings;
mod formats;
mod json;
mod json_path;
mod logic;
mod math;
mod patterns;
mod planning;
mod printf;
mod regex_syntax;
mod rules;
mod text;
mod time_pattern;
mod time_text;
mod user_function;

use std::sync::{Arc, Mutex, PoisonError};

use itertools::Itertools;
use jiff::tz::TimeZone;
use wasmill_core::message::suggestion;
use wasmill_operators::expr::{Fault, Kernel, Outcome, Term, Typed, Value};

pub use self::formats::{Decoding, Encoding};
use self::rules::{Args, Refusal, Rule};
use super::compile::{self, Compiler};
use super::values::number::fit_of;
use super::{Expr, Type};

const TABLES: &[&[Function]] = &[
    arithmetic::FUNCTIONS,
    calendar::FUNCTIONS,
    cast::FUNCTIONS,
    collections::FUNCTIONS,
    compare::FUNCTIONS,
    encodings::FUNCTIONS,
    formats::FUNCTIONS,
    json::FUNCTIONS,
    logic::FUNCTIONS,
    math::FUNCTIONS,
    patterns::FUNCTIONS,
    planning::FUNCTIONS,
    user_function::FUNCTIONS,
    text::FUNCTIONS,
    time_text::FUNCTIONS,
];

/// Flink's scalar functions that are not here.
pub const MISSING: &str = "CURRENT_WATERMARK CURRENT_DATABASE PARSE_JSON TRY_PARSE_JSON OBJECT_OF OBJECT_UPDATE BITMAP_AND \
                           BITMAP_ANDNOT BITMAP_BUILD BITMAP_CARDINALITY BITMAP_FROM_BYTES BITMAP_OR BITMAP_TO_ARRAY \
                           BITMAP_TO_BYTES BITMAP_TO_STRING BITMAP_XOR";

/// What a kernel knows of its call.
#[derive(Clone)]
pub struct Site {
    args: Vec<Type>,
    /// The text of each argument that is a literal, such as a keyword.
    keywords: Vec<Option<String>>,
    ty: Type,
    zone: TimeZone,
}

impl Site {
    pub fn new(args: &[Expr], ty: &Type, zone: &TimeZone) -> Self {
        Self {
            args: args.iter().map(|arg| arg.ty.clone()).collect(),
            keywords: args.iter().map(Expr::as_text).collect(),
            ty: ty.clone(),
            zone: zone.clone(),
        }
    }

    /// Whether the argument at `index` is a timestamp whose stored form shows its clock.
    fn is_clock(&self, index: usize) -> bool {
        match self.args[index] {
            Type::TimestampLtz(_) => self.zone == TimeZone::UTC,
            ref ty => ty.is_timestamp(),
        }
    }

    fn keyword(&self, index: usize) -> &str {
        self.keywords.get(index).and_then(Option::as_deref).unwrap_or_default()
    }
}

type Plain = for<'a> fn(&Site, &[Value<'a>]) -> Outcome<'a>;
type Prepare = fn(Site, &str) -> Result<Kernel, String>;
type Build = fn(&[Expr], &Type, &mut Compiler<'_>) -> Result<Term, String>;

#[derive(Clone, Copy)]
enum Body {
    Plain(Plain),
    /// Makes its kernel from the text of the argument at this index, such as a pattern.
    Prepared(usize, Prepare),
    /// Makes its own node.
    Built(Build),
}

pub struct Function {
    /// Its name and its other names, with `, ` between them.
    names: &'static str,
    rule: Rule,
    body: Body,
    /// Whether its kernel is called with nulls. Otherwise a null argument gives null.
    takes_null: bool,
    /// The typed form that it has at a site, if any.
    typed: fn(&Site) -> Option<Typed>,
    /// Whether it gives another value each time, given its number of arguments.
    varies: fn(usize) -> bool,
}

const fn function(names: &'static str, rule: Rule, body: Body) -> Function {
    Function { names, rule, body, takes_null: false, typed: |_| None, varies: |_| false }
}

const fn plain(names: &'static str, rule: Rule, kernel: Plain) -> Function {
    function(names, rule, Body::Plain(kernel))
}

const fn prepared(names: &'static str, rule: Rule, index: usize, prepare: Prepare) -> Function {
    function(names, rule, Body::Prepared(index, prepare))
}

const fn built(names: &'static str, rule: Rule, build: Build) -> Function {
    function(names, rule, Body::Built(build))
}

/// A function whose rule rewrites each call as another expression.
const fn alias(names: &'static str, rule: Rule) -> Function {
    built(names, rule, |_, _, _| Err("a call was not rewritten".to_owned()))
}

/// Boxes a closure, which thereby gets the lifetimes of a kernel.
fn kernel(kernel: impl for<'a> Fn(&[Value<'a>]) -> Outcome<'a> + Send + Sync + 'static) -> Kernel {
    Box::new(kernel)
}

impl Function {
    const fn on_null(self) -> Self {
        Self { takes_null: true, ..self }
    }

    const fn typed(self, typed: fn(&Site) -> Option<Typed>) -> Self {
        Self { typed, ..self }
    }

    const fn varying(self) -> Self {
        Self { varies: |_| true, ..self }
    }

    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(", ")
    }

    fn name(&self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    pub fn compile(&self, args: &[Expr], ty: &Type, compiler: &mut Compiler<'_>) -> Result<Term, String> {
        let site = compiler.site(args, ty);
        let typed = (self.typed)(&site);
        let (kernel, terms) = match self.body {
            Body::Built(build) => return build(args, ty, compiler),
            Body::Plain(body) => (kernel(move |values| body(&site, values)), compiler.terms(args)?),
            Body::Prepared(index, prepare) => {
                let terms = compiler.terms(args)?;
                match terms.get(index).and_then(Term::as_constant) {
                    Some(Value::Text(setting)) => (prepare(site, setting)?, terms),
                    _ => (prepared_for_each_row(site, index, prepare), terms),
                }
            }
        };
        let call = Term::call(self.name(), kernel, self.takes_null, terms);
        let call = if (self.varies)(args.len()) { call } else { call.folded() };
        Ok(with_typed_form(call, typed, ty))
    }
}

/// Gives a call whose value is of type `ty` a typed form, unless that is a number which has none.
fn with_typed_form(call: Term, typed: Option<Typed>, ty: &Type) -> Term {
    match (typed, fit_of(ty)) {
        (Some(typed), fit) if fit.is_some() || !ty.is_numeric() => call.with_typed_form(typed, fit),
        _ => call,
    }
}

/// The kernel for a setting that comes from the row. It keeps the last one that it prepared.
fn prepared_for_each_row(site: Site, index: usize, prepare: Prepare) -> Kernel {
    let last = Mutex::new(None::<(String, Arc<Kernel>)>);
    kernel(move |values| {
        let Some(Value::Text(setting)) = values.get(index) else { return Ok(Value::Null) };
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        let kernel = match &*last {
            Some((known, kernel)) if known == setting => kernel.clone(),
            _ => last
                .insert((
                    setting.to_string(),
                    Arc::new(prepare(site.clone(), setting).map_err(Fault::Other)?),
                ))
                .1
                .clone(),
        };
        drop(last);
        kernel(values)
    })
}

fn all() -> impl Iterator<Item = &'static Function> {
    TABLES.iter().copied().flatten()
}

/// The names that a script may use.
pub fn names() -> impl Iterator<Item = &'static str> {
    all().flat_map(Function::names).filter(|name| !name.starts_with('$'))
}

pub fn named(name: &str) -> Result<&'static Function, String> {
    let found =
        all().find(|function| function.names.contains(name) && function.names().any(|known| known == name));
    found.ok_or_else(|| match MISSING.split(' ').any(|missing| missing == name) {
        true => format!("the function {name} is not supported"),
        false => format!("unknown function `{name}`{}", suggestion(name, names())),
    })
}

/// Whether the function `name` gives another value each time that it has so many arguments.
pub fn varies(name: &str, arguments: usize) -> bool {
    named(name).is_ok_and(|function| (function.varies)(arguments))
}

/// Checks the types of a call's arguments, casts them, and works out its own.
pub fn resolve(name: &str, args: Vec<Expr>) -> Result<Expr, String> {
    let function = named(name)?;
    let types: Vec<Type> = args.iter().map(|arg| arg.ty.clone()).collect();
    let mut args = Args(args);
    let ty = match (function.rule)(&mut args) {
        Ok(ty) => ty,
        Err(Refusal::Rewritten(other)) => return Ok(other),
        Err(Refusal::Because(cause)) => return Err(cause),
        Err(Refusal::Expected(wanted)) => {
            return Err(format!(
                "`{name}` does not apply to ({}); it takes {wanted}",
                types.iter().format(", ")
            ));
        }
    };
    if let Body::Prepared(index, prepare) = function.body
        && let Some(Value::Text(setting)) = args.get(index).and_then(compile::constant)
    {
        drop(prepare(Site::new(&args, &ty, &TimeZone::UTC), &setting)?);
    }
    Ok(Expr::typed_call(function.name(), args.0, ty))
}
