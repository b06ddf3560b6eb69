//! Parses an expression, checks its calls, and finds the parts that read the record.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators as op};
use cel::{Env, extensions};
use regex::{Captures, Regex};

use super::functions::literal_text;
use super::value::Field;
use crate::log::{excerpt, suggestion};
use crate::plan::Input;

/// The name of the whole record.
const THIS: &str = "this";
/// What `has` is parsed as. The crate's macro of that name refuses a top-level field.
const HAS: &str = "_h_";
/// The parser recurses for each part of an expression.
const LONGEST: usize = 10_000;

/// The functions, with how many arguments each takes. A method's name starts with a dot.
pub const FUNCTIONS: &[(&str, RangeInclusive<usize>)] = &[
    ("size", 1..=1),
    ("int", 1..=1),
    ("double", 1..=1),
    ("string", 1..=1),
    ("bool", 1..=1),
    ("type", 1..=1),
    ("matches", 2..=2),
    ("math.abs", 1..=1),
    ("math.sign", 1..=1),
    ("math.sqrt", 1..=1),
    ("math.round", 1..=1),
    ("math.floor", 1..=1),
    ("math.ceil", 1..=1),
    ("math.trunc", 1..=1),
    (".size", 0..=0),
    (".contains", 1..=1),
    (".startsWith", 1..=1),
    (".endsWith", 1..=1),
    (".matches", 1..=1),
    (".lowerAscii", 0..=0),
    (".upperAscii", 0..=0),
    (".trim", 0..=0),
    (".charAt", 1..=1),
    (".indexOf", 1..=2),
    (".lastIndexOf", 1..=2),
    (".substring", 1..=2),
    (".replace", 2..=3),
    (".split", 1..=2),
    (".join", 0..=1),
    (".format", 1..=1),
    (".reverse", 0..=0),
    (".slice", 2..=2),
    (".flatten", 0..=1),
    (".distinct", 0..=0),
    (".sort", 0..=0),
];

/// The crate's macros and functions.
pub static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut library = Env::stdlib().with_optional_support(false);
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        let added = library.add_extension(extension);
        debug_assert!(added.is_ok(), "each extension is added once");
    }
    Arc::new(library)
});

/// A part of an expression that reads the record.
#[derive(Clone)]
pub enum Leaf {
    /// A field's value.
    Field(Arc<Field>),
    /// Whether the record has the field of this number.
    Has(usize),
    /// The whole record.
    This,
}

/// The number of the leaf that a name stands for, if it stands for one.
pub fn leaf_number(name: &str) -> Option<usize> {
    name.strip_prefix('#')?.parse().ok()
}

/// An expression in which each leaf is a name that [`leaf_number`] reads.
pub struct Parsed {
    /// The expression.
    pub tree: IdedExpr,
    /// Its leaves, by number.
    pub leaves: Vec<Leaf>,
}

/// Parses `text`, and asks `input` for the fields that it reads.
pub fn parse(text: &str, input: &mut Input) -> Result<Parsed, String> {
    if text.len() > LONGEST {
        return Err(format!("an expression may have at most {LONGEST} bytes"));
    }
    let mut tree = LIBRARY.parser().parse(&rename_has(text)?).map_err(|failure| {
        failure.errors.first().map_or_else(String::new, |error| {
            // The parser goes on to list every token that it would have taken.
            let cause = error.msg.split(" expecting ").next().unwrap_or_default();
            let cause = excerpt(cause.trim_start_matches("Syntax error: ").replace(HAS, "has").as_bytes());
            match error.pos {
                (..=1, column) => format!("not valid CEL at column {column}: {cause}"),
                (line, column) => format!("not valid CEL at line {line}, column {column}: {cause}"),
            }
        })
    })?;
    let mut resolver = Resolver { input, leaves: Vec::new(), variables: Vec::new() };
    resolver.resolve(&mut tree)?;
    Ok(Parsed { tree, leaves: resolver.leaves })
}

/// Replaces each call of `has` outside strings and comments with one of [`HAS`].
fn rename_has(text: &str) -> Result<String, String> {
    const TOKEN: &str = r#"(?sx) (?:b?r|B?R) (?: """.*?""" | '''.*?''' | "[^"]*" | '[^']*' )
        | """(?:\\.|[^\\])*?""" | '''(?:\\.|[^\\])*?''' | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
        | //[^\n]* | has(?<rest>[\ \t\r\n]*\() | [.0-9A-Za-z_]+"#;
    if !text.contains("has") {
        return Ok(text.to_owned());
    }
    let rename = |token: &Captures<'_>| match token.name("rest") {
        Some(rest) => format!("{HAS}{}", rest.as_str()),
        None => token[0].to_owned(),
    };
    Ok(Regex::new(TOKEN).map_err(|error| error.to_string())?.replace_all(text, rename).into_owned())
}

/// The expressions directly inside `expr`.
pub fn children(expr: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut expr.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Comprehension(each) => vec![
            &mut each.iter_range,
            &mut each.accu_init,
            &mut each.loop_cond,
            &mut each.loop_step,
            &mut each.result,
        ],
        _ => Vec::new(),
    }
}

struct Resolver<'a> {
    input: &'a mut Input,
    leaves: Vec<Leaf>,
    /// The names that the enclosing macros bind.
    variables: Vec<String>,
}

impl Resolver<'_> {
    fn resolve(&mut self, expr: &mut IdedExpr) -> Result<(), String> {
        if let Some(leaf) = self.leaf(expr) {
            expr.expr = Expr::Ident(format!("#{}", self.leaves.len()));
            self.leaves.push(leaf);
            return Ok(());
        }
        match &mut expr.expr {
            Expr::Call(call) if call.func_name == HAS => *call = membership(call)?,
            Expr::Call(call) => check_call(call)?,
            Expr::Comprehension(each) => {
                self.resolve(&mut each.iter_range)?;
                self.resolve(&mut each.accu_init)?;
                let outer = self.variables.len();
                self.variables.extend([each.iter_var.clone(), each.accu_var.clone()]);
                for inner in [&mut each.loop_cond, &mut each.loop_step, &mut each.result] {
                    self.resolve(inner)?;
                }
                self.variables.truncate(outer);
                return Ok(());
            }
            Expr::Literal(LiteralValue::Bytes(_)) | Expr::Struct(_) | Expr::Unspecified => {
                return Err("bytes and messages are not JSON values".to_owned());
            }
            _ => {}
        }
        children(expr).into_iter().try_for_each(|child| self.resolve(child))
    }

    fn leaf(&mut self, expr: &IdedExpr) -> Option<Leaf> {
        if let Expr::Call(call) = &expr.expr
            && let (HAS, [tested]) = (call.func_name.as_str(), call.args.as_slice())
        {
            let names = self.path(tested).filter(|names| !names.is_empty())?;
            return Some(Leaf::Has(self.input.field(&names.join("."))));
        }
        let names = self.path(expr)?;
        if names.is_empty() {
            self.input.require_json();
            return Some(Leaf::This);
        }
        let path = names.join(".");
        Some(Leaf::Field(Arc::new(Field {
            index: self.input.field(&path),
            path,
            spelling: spelling(&names),
        })))
    }

    /// The names that lead from the record to `expr`, if a scan can follow them.
    fn path<'e>(&self, expr: &'e IdedExpr) -> Option<Vec<&'e str>> {
        let (outer, name) = match &expr.expr {
            Expr::Ident(name) if self.variables.contains(name) => return None,
            Expr::Ident(name) if name == THIS => return Some(Vec::new()),
            Expr::Ident(name) => return Some(vec![name]),
            Expr::Select(select) if !select.test => (&*select.operand, select.field.as_str()),
            Expr::Call(call) if call.func_name == op::INDEX => {
                (call.args.first()?, literal_text(call.args.last()?)?)
            }
            _ => return None,
        };
        let mut names = self.path(outer)?;
        names.push(name);
        (names.len() == 1 || !names.iter().any(|name| name.contains('.'))).then_some(names)
    }
}

/// How an expression names the field that `names` lead to.
fn spelling(names: &[&str]) -> String {
    let step = |name: &&str| {
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match name.bytes().next() {
            Some(first) if is_word && !first.is_ascii_digit() => format!(".{name}"),
            _ => format!("[{name:?}]"),
        }
    };
    let steps: String = names.iter().map(step).collect();
    steps.strip_prefix('.').map_or_else(|| format!("{THIS}{steps}"), str::to_owned)
}

/// `has(x.name)` as `"name" in x`, for an `x` that is not a field.
fn membership(has: &CallExpr) -> Result<CallExpr, String> {
    let (name, object) = match has.args.as_slice() {
        [IdedExpr { expr: Expr::Select(select), .. }] => {
            let name = Expr::Literal(LiteralValue::String(select.field.clone().into()));
            (IdedExpr { id: 0, expr: name }, (*select.operand).clone())
        }
        [IdedExpr { expr: Expr::Call(call), .. }] if call.func_name == op::INDEX => {
            (call.args[1].clone(), call.args[0].clone())
        }
        _ => return Err("`has` takes one field, as in `has(user.name)`".to_owned()),
    };
    Ok(CallExpr { func_name: op::IN.to_owned(), target: None, args: vec![name, object] })
}

/// Checks the function's name and its number of arguments, and makes `math.f(x)` a plain call.
fn check_call(call: &mut CallExpr) -> Result<(), String> {
    if call.target.as_ref().is_some_and(|target| matches!(&target.expr, Expr::Ident(name) if name == "math"))
    {
        (call.target, call.func_name) = (None, format!("math.{}", call.func_name));
    }
    // Operators and what macros expand to have names that cannot be written.
    if call.func_name.contains(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c)) {
        return Ok(());
    }
    let name = if call.target.is_some() { format!(".{}", call.func_name) } else { call.func_name.clone() };
    match FUNCTIONS.iter().find(|(known, _)| *known == name) {
        Some((_, counts)) if counts.contains(&call.args.len()) => Ok(()),
        Some(_) => Err(format!("`{name}` does not take {} arguments", call.args.len())),
        None => {
            let nearest = suggestion(&name, FUNCTIONS.iter().map(|(known, _)| known));
            Err(format!("unknown function `{name}`{nearest}"))
        }
    }
}
