//! The statements of a job as its page shows them, each with its nodes.

use std::ops::Range;

use sqlparser::tokenizer::{Span, Token, Tokenizer, Whitespace};
use wasmill_core::manifest::{Location, Statement};
use wasmill_core::plan::Role;

use crate::graph::Graph;
use crate::items::Text;
use crate::scalar::Dialect;

/// The options whose values are shown. Any other may be secret.
const PLAIN_OPTIONS: [&str; 4] = ["'connector'", "'format'", "'topic'", "'table-name'"];

/// A statement that has been carried out.
pub struct Executed {
    pub span: Span,
    /// The nodes that it added.
    pub added: Vec<String>,
    /// The tables that it writes, whose nodes are added once the script has ended.
    pub targets: Vec<String>,
}

/// Those of `executed` that have nodes in `graph`. A definition has the nodes that were planned from its text.
pub fn statements(text: &Text<'_>, executed: &[Executed], graph: &Graph) -> Vec<Statement> {
    let bytes = |span| if let Location::File(range) = text.locate(span) { range } else { 0..0 };
    let nodes = Vec::from_iter(graph.nodes.iter().map(|(name, node)| (name, node, bytes(node.span))));
    let statement = |Executed { span, added, targets }: &Executed| {
        let range = bytes(*span);
        let is_inside = |place: &Range<usize>| !place.is_empty() && range.contains(&place.start);
        let sinks = Vec::from_iter(targets.iter().filter_map(|name| graph.nodes.get(name)).map(|it| it.span));
        let own = nodes.iter().filter(|(name, node, place)| {
            let is_written = targets.contains(name) || sinks.contains(&node.span);
            is_inside(place) || (node.role != Role::Source && (added.contains(name) || is_written))
        });
        let nodes = Vec::from_iter(own.map(|(name, ..)| (*name).clone()));
        let written = text.text.get(range.clone()).filter(|_| !nodes.is_empty())?;
        Some(Statement { text: without_secrets(written), nodes })
    };
    executed.iter().filter_map(statement).collect()
}

/// SQL without its comments, which hold hints and old passwords, and with dots for the values of options.
pub fn without_secrets(sql: &str) -> String {
    let tokens = Tokenizer::new(&Dialect, sql).with_unescape(false).tokenize().unwrap_or_default();
    let mut shown = String::new();
    // The last two that are not white space.
    let mut before = [String::new(), String::new()];
    for token in tokens {
        let text = token.to_string();
        match token {
            Token::Whitespace(Whitespace::SingleLineComment { .. }) => {}
            Token::Whitespace(Whitespace::MultiLineComment(_)) => shown.push(' '),
            Token::Whitespace(_) => shown.push_str(&text),
            _ => {
                let [key, sign] = &before;
                let is_value = key.ends_with('\'') && sign == "=" && text.ends_with('\'');
                shown.push_str(if is_value && !PLAIN_OPTIONS.contains(&&**key) { "'…'" } else { &text });
                before = [std::mem::take(&mut before[1]), text];
            }
        }
    }
    shown.trim().to_owned()
}
