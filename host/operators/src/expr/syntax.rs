//! Parses an expression with the `cel` crate, and keeps the digits of its numbers.

use std::sync::LazyLock;

use cel::Env;
use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue};
use regex::{Captures, Regex};
use wasmill_core::message::excerpt;

/// The parser recurses for each part of an expression.
const LONGEST: usize = 10_000;

/// The tokens in which digits may stand: strings, comments, names and numbers. `number` is one that
/// the parser would round or refuse.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?sx) (?:b?r|B?R) (?: """.*?""" | '''.*?''' | "[^"]*" | '[^']*' )
        | """(?:\\.|[^\\])*?""" | '''(?:\\.|[^\\])*?''' | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
        | //[^\n]* | [A-Za-z_][0-9A-Za-z_]* | 0x[0-9A-Fa-f]+ | [0-9]+[uU]
        | (?<number> [0-9]*\.[0-9]+ (?:[eE][-+]?[0-9]+)? | [0-9]+[eE][-+]?[0-9]+ | [0-9]{19,} )"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// The digits of the number that a name stands for, if it stands for one.
pub fn digits_in(name: &str) -> Option<&str> {
    name.strip_prefix('#')
}

/// Parses `text`. Macros stay calls, and a decimal or a long integer is a name that [`digits_in`] reads.
pub fn parse(text: &str) -> Result<IdedExpr, String> {
    if text.len() > LONGEST {
        return Err(format!("an expression may have at most {LONGEST} bytes"));
    }
    // The parser sees a float of the same length in place of each, so its columns stay true.
    let mut numbers = Vec::new();
    let masked = TOKEN.replace_all(text, |token: &Captures<'_>| match token.name("number") {
        Some(number) => {
            numbers.push(&text[number.range()]);
            format!("{:>width$}", ".1", width = number.len())
        }
        None => token[0].to_owned(),
    });
    let parser = Env::default().with_optional_support(false).parser();
    let mut tree = parser.parse(&masked).map_err(|failure| {
        failure.errors.first().map_or_else(String::new, |error| {
            // The parser goes on to list every token that it would have taken.
            let cause = error.msg.split(" expecting ").next().unwrap_or_default();
            let cause = cause.trim_start_matches("Syntax error: ").replace("'.1'", "at a number");
            let cause = excerpt(cause.as_bytes());
            match error.pos {
                (..=1, column) => format!("not valid CEL at column {column}: {cause}"),
                (line, column) => format!("not valid CEL at line {line}, column {column}: {cause}"),
            }
        })
    })?;
    unmask(&mut tree, &mut numbers.into_iter());
    Ok(tree)
}

/// Puts the numbers back, going through `expr` in the order of its text.
fn unmask(expr: &mut IdedExpr, numbers: &mut std::vec::IntoIter<&str>) {
    let children: Vec<&mut IdedExpr> = match &mut expr.expr {
        Expr::Literal(LiteralValue::Double(mask)) => {
            let sign = if *mask.inner() < 0.0 { "-" } else { "" };
            expr.expr = Expr::Ident(format!("#{sign}{}", numbers.next().unwrap_or_default()));
            return;
        }
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        _ => return,
    };
    children.into_iter().for_each(|child| unmask(child, numbers));
}
