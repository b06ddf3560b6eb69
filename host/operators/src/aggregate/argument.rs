//! What an aggregate is of: a field or an expression.
//!
//! Text such as `end-start` may be either. It is the field if a record has one of that name.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use wasmill_core::batch::Row;
use wasmill_core::function::Function;
use wasmill_core::json::Fixed;
use wasmill_core::plan::{Input, StandIn};

use crate::expr::{Ahead, Expression};

/// Text with one of these is no field's name, so it has to be a valid expression.
static NO_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" [*+] |,|\.[a-z][A-Za-z_]*\(").expect("the pattern is valid"));

/// One argument of an aggregate.
#[derive(Clone)]
pub struct Argument {
    /// As it was written.
    pub text: String,
    /// The number for `Row::field` of the field that it may name.
    pub field: Option<usize>,
    pub expression: Option<Expression>,
    /// The user's aggregate, if the expression is its whole call.
    pub aggregate: Option<Arc<dyn Function>>,
}

impl PartialEq for Argument {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Argument {
    /// Reads `text`, and asks `input` for the fields.
    pub fn parse(text: &str, input: &mut Input) -> Result<Self, String> {
        let mut read = Input { functions: input.functions.clone(), ..Input::default() };
        // The parser is slow to start, and most arguments are plain paths.
        let is_path = text.chars().all(|c| c.is_alphanumeric() || "_.".contains(c))
            && !matches!(text.split('.').next(), Some("this" | "true"))
            && text != "1";
        let is_expression = !is_path
            && match Expression::compile(text, &mut read) {
                Err(problem) if NO_NAME.is_match(text) => return Err(problem),
                Err(_) => false,
                // A column may be called `2024-03`.
                Ok(_) => {
                    text == "1" || !read.fields.is_empty() || !text.starts_with(|c: char| c.is_ascii_digit())
                }
            };
        if !is_expression {
            return Ok(Self {
                text: text.to_owned(),
                field: Some(input.field(text)),
                expression: None,
                aggregate: None,
            });
        } else if NO_NAME.is_match(text) {
            return Self::expression(text, input);
        }
        // A warning that no record had the fields names those of the likelier reading.
        let is_likely_name =
            !read.fields.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
        let field = if is_likely_name { input.field(text) } else { input.probe(text) };
        let ask = |path: &String| if is_likely_name { input.probe(path) } else { input.field(path) };
        let parts: Vec<_> = read.fields.iter().filter(|path| !path.is_empty()).map(ask).collect();
        input.stand_ins.push(match is_likely_name {
            true => StandIn { expected: vec![field], instead: parts },
            false => StandIn { expected: parts, instead: vec![field] },
        });
        Ok(Self { field: Some(field), ..Self::expression(text, input)? })
    }

    /// Reads text that is not taken for a field's name.
    pub fn expression(text: &str, input: &mut Input) -> Result<Self, String> {
        Ok(Self {
            text: text.to_owned(),
            field: None,
            expression: Some(Expression::compile(text, input)?),
            aggregate: None,
        })
    }

    /// The `call` of a user's aggregate, which gives a row's accumulator in a list.
    pub fn of_aggregate(
        call: &str,
        function: Arc<dyn Function>,
        arguments: &[&str],
        input: &mut Input,
    ) -> Result<Self, String> {
        let expression = Some(Expression::of_aggregate(call, function.clone(), arguments, input)?);
        Ok(Self { text: call.to_owned(), field: None, expression, aggregate: Some(function) })
    }

    /// Adds the paths of the fields whose type is that of its value.
    pub fn note_sources(&self, paths: &mut Vec<String>) {
        paths.extend(self.field.map(|_| self.text.clone()));
        self.expression.iter().for_each(|expression| expression.note_sources(paths));
    }

    /// Its value for `row`, if that is a short number.
    #[inline(always)]
    pub fn number(&self, row: Row<'_>) -> Option<Fixed> {
        match self.field.filter(|&field| !row.fields[field].is_missing()) {
            Some(field) => row.number(field),
            None => self.expression.as_ref()?.number(row),
        }
    }

    /// Its JSON text for `row`, unless that is null or missing, or why the record is bad.
    #[inline(always)]
    pub fn read<'a>(
        &self,
        row: Row<'a>,
        ahead: &Ahead,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, String> {
        let text = match (self.field.and_then(|field| row.field(field)), &self.expression) {
            (None, Some(expression)) => expression.value_if_any(row, ahead, buffer)?,
            (text, _) => text,
        };
        Ok(text.filter(|text| !matches!(text, [b'n', ..])))
    }
}
