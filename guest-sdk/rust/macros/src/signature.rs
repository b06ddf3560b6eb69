//! Reads the little that the attributes need of a function's signature. The compiler infers its types.

use proc_macro::{Delimiter, Spacing, TokenStream, TokenTree};

pub struct Signature {
    pub name: String,
    /// Their names, without `self`.
    pub parameters: Vec<String>,
    pub is_method: bool,
    /// Whether it returns a type whose name ends in `Result`.
    pub can_fail: bool,
}

/// The tokens, without the invisible groups that `macro_rules!` puts around its arguments.
pub fn tokens(stream: TokenStream) -> Vec<TokenTree> {
    let opened = |token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => tokens(group.stream()),
        token => vec![token],
    };
    stream.into_iter().flat_map(opened).collect()
}

pub fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// The tokens that are not in angle brackets.
fn outside_angles(tokens: &[TokenTree]) -> Vec<TokenTree> {
    let mut outside = Vec::new();
    let mut depth = 0_u32;
    let mut is_arrow = false;
    for token in tokens {
        if is(token, "<") {
            depth += 1;
        } else if is(token, ">") && !is_arrow {
            depth = depth.saturating_sub(1);
        } else if depth == 0 {
            outside.push(token.clone());
        }
        is_arrow = matches!(token, TokenTree::Punct(it) if *it == '-' && it.spacing() == Spacing::Joint);
    }
    outside
}

impl Signature {
    /// Those of the functions among `tokens`.
    pub fn all(tokens: &[TokenTree]) -> Vec<Self> {
        let starts = (0..tokens.len()).filter(|&at| is(&tokens[at], "fn"));
        starts.filter_map(|at| Self::read(&tokens[at + 1..])).collect()
    }

    /// `tokens` start after `fn`.
    fn read(tokens: &[TokenTree]) -> Option<Self> {
        let is_body =
            |it: &TokenTree| matches!(it, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace);
        let outside = outside_angles(tokens);
        let [TokenTree::Ident(name), TokenTree::Group(list), rest @ ..] = &outside[..] else { return None };
        let returned = rest.iter().take_while(|token| !is_body(token) && !is(token, "where"));
        let list = outside_angles(&self::tokens(list.stream()));
        let patterns = list.split(|token| is(token, ",")).filter(|parameter| !parameter.is_empty());
        let mut parameters = Vec::from_iter(patterns.enumerate().map(|(number, parameter)| {
            match parameter.iter().take_while(|token| !is(token, ":")).last() {
                Some(TokenTree::Ident(name)) => name.to_string(),
                _ => format!("_{number}"),
            }
        }));
        let is_method = parameters.first().is_some_and(|first| first == "self");
        parameters.drain(..usize::from(is_method));
        let can_fail =
            matches!(returned.last(), Some(TokenTree::Ident(last)) if last.to_string().ends_with("Result"));
        Some(Self { name: name.to_string(), parameters, is_method, can_fail })
    }

    /// The names under which generated code holds the arguments, each with a comma after it.
    pub fn arguments(&self) -> String {
        (0..self.parameters.len()).map(|number| format!("wasmill_{number},")).collect()
    }

    /// An expression of the SDK's `Result` for a `call` of it.
    pub fn as_result(&self, call: &str) -> String {
        if self.can_fail {
            format!("{call}.map_err(::core::convert::Into::<::wasmill_sdk::Error>::into)")
        } else {
            format!("::wasmill_sdk::Result::<_>::Ok({call})")
        }
    }
}
