//! The attributes that export plain functions. Use them through `wasmill-sdk`.
//!
//! Each leaves its item as it is, so that tests can call it, and adds a description of it for the SDK.

mod signature;

use proc_macro::{TokenStream, TokenTree};

use signature::{Signature, is, tokens};

const SDK: &str = "::wasmill_sdk::__private";

/// Exports a function that gives one value for each row.
///
/// An argument is of any type with `Deserialize`, and takes null if it is an `Option`. The result is a
/// `bool`, an integer, an `f64`, text, a `Value`, a `Vec` or a `Json`, or an `Option` of one. It may be in a
/// `Result`, whose error fails that row alone.
///
/// ```ignore
/// #[wasmill_sdk::scalar]
/// fn domain(address: &str) -> Option<&str> {
///     Some(address.split_once('@')?.1)
/// }
/// ```
#[proc_macro_attribute]
pub fn scalar(settings: TokenStream, item: TokenStream) -> TokenStream {
    with_export(item, |item| {
        if !settings.is_empty() {
            return Err("`#[scalar]` takes no arguments");
        }
        let (function, call) = free_function(item)?;
        let arguments = function.arguments();
        Ok(Export {
            results: vec![function.name.clone()],
            kind: "Scalar".to_owned(),
            rows: format!("|({arguments})| {call}.map(::core::iter::once)"),
            run: format!("scalar(wasmill_given, |({arguments})| {call})"),
            name: function.name,
            parameters: function.parameters,
        })
    })
}

/// Exports a function that gives any number of rows for each row. The attribute names their columns.
///
/// It takes arguments as a [`macro@scalar`] function does, and returns an iterator or a collection of tuples,
/// or of single values for one column. That may be in a `Result`, and so may each row.
///
/// ```ignore
/// #[wasmill_sdk::table(place, word)]
/// fn words(line: &str) -> impl Iterator<Item = (usize, &str)> {
///     line.split_whitespace().enumerate()
/// }
/// ```
#[proc_macro_attribute]
pub fn table(settings: TokenStream, item: TokenStream) -> TokenStream {
    with_export(item, |item| {
        let settings = tokens(settings);
        let name = |column: &[TokenTree]| {
            if let [TokenTree::Ident(name)] = column { Some(name.to_string()) } else { None }
        };
        let columns = settings.split(|token| is(token, ",")).filter(|column| !column.is_empty());
        let results = columns.map(name).collect::<Option<Vec<_>>>().filter(|names| !names.is_empty());
        let results = results.ok_or("name the columns, as in `#[table(place, word)]`")?;
        let (function, call) = free_function(item)?;
        let rows = format!("|({})| {call}", function.arguments());
        let run = format!("table::<{}, _, _>(wasmill_given, {rows})", results.len());
        Ok(Export {
            name: function.name,
            kind: "Table".to_owned(),
            parameters: function.parameters,
            results,
            rows,
            run,
        })
    })
}

/// Exports a type as an aggregate, under its name in snake case. It goes on the type's `impl`.
///
/// The type is the accumulator: it has `Serialize` and `Deserialize`, and its `Default` stands for no rows. `add`
/// takes arguments, and `result` gives a value, as a [`macro@scalar`] function does. All three may return a `Result`.
///
/// ```ignore
/// #[derive(Default, Serialize, Deserialize)]
/// struct SumOfSquares(f64);
///
/// #[wasmill_sdk::aggregate]
/// impl SumOfSquares {
///     fn add(&mut self, x: f64) {
///         self.0 += x * x;
///     }
///     fn merge(&mut self, later: Self) {
///         self.0 += later.0;
///     }
///     fn result(self) -> f64 {
///         self.0
///     }
/// }
/// ```
#[proc_macro_attribute]
pub fn aggregate(settings: TokenStream, item: TokenStream) -> TokenStream {
    with_export(item, |item| {
        let (true, [.., keyword, TokenTree::Ident(owner), TokenTree::Group(body)]) =
            (settings.is_empty(), item)
        else {
            return Err(MISPLACED);
        };
        if !is(keyword, "impl") {
            return Err(MISPLACED);
        }
        let methods = Signature::all(&tokens(body.stream()));
        let method = |name| methods.iter().find(|method| method.name == name && method.is_method);
        let [Some(add), Some(merge), Some(result)] = ["add", "merge", "result"].map(method) else {
            return Err("an aggregate needs the methods `add`, `merge` and `result`");
        };
        let arguments = add.arguments();
        let added = add.as_result(&format!("{owner}::add(&mut wasmill_one, {arguments})"));
        let start = format!(
            "{{ let mut wasmill_one = <{owner} as ::core::default::Default>::default(); {added}.map(|()| wasmill_one) }}"
        );
        let merged = merge.as_result(&format!("{owner}::merge(wasmill_whole, wasmill_later)"));
        let finish = format!("|wasmill_whole: {owner}| {}", result.as_result("wasmill_whole.result()"));
        let name = snake_case(&owner.to_string());
        Ok(Export {
            results: vec![name.clone()],
            name,
            kind: format!(
                "Aggregate(|wasmill_parts, wasmill_finish| {SDK}::merge(wasmill_parts, wasmill_finish, \
                 |wasmill_whole, wasmill_later| {merged}, {finish}))"
            ),
            parameters: add.parameters.clone(),
            rows: format!("|({arguments})| ({start}).and_then({finish}).map(::core::iter::once)"),
            run: format!("aggregate(wasmill_given, |({arguments})| {start})"),
        })
    })
}

const MISPLACED: &str =
    "write `#[aggregate]`, with no arguments, on the `impl` of a type that is not generic";

/// The parts of the SDK's `Function`, as source text.
struct Export {
    name: String,
    kind: String,
    parameters: Vec<String>,
    results: Vec<String>,
    /// A closure from the arguments to rows of results, from which their types are inferred.
    rows: String,
    run: String,
}

/// The item, followed by its export or by an error.
fn with_export(
    mut item: TokenStream,
    describe: impl FnOnce(&[TokenTree]) -> Result<Export, &'static str>,
) -> TokenStream {
    let plain = |name: &String| format!("{:?}", name.trim_start_matches("r#"));
    let list = |names: &[String]| Vec::from_iter(names.iter().map(plain)).join(",");
    let added = match describe(&tokens(item.clone())) {
        Ok(Export { name, kind, parameters, results, rows, run }) => format!(
            "::wasmill_sdk::__export!(Function, {SDK}::Function, {SDK}::Function {{
                name: {}, kind: {SDK}::Kind::{kind}, place: (::core::file!(), ::core::line!()),
                parameters: &[{}], results: &[{}],
                types: || {SDK}::types::<{}, _, _>({rows}), run: |wasmill_given| {SDK}::{run},
            }});",
            plain(&name),
            list(&parameters),
            list(&results),
            results.len(),
        ),
        Err(problem) => format!("::core::compile_error!({problem:?});"),
    };
    item.extend(added.parse::<TokenStream>().expect("it is made of the item's own names"));
    item
}

/// The item's signature, and an expression that calls it.
fn free_function(item: &[TokenTree]) -> Result<(Signature, String), &'static str> {
    let function = Signature::all(item).into_iter().next().filter(|function| !function.is_method);
    let function = function.ok_or("this attribute goes on a function outside any `impl`")?;
    let call = function.as_result(&format!("{}({})", function.name, function.arguments()));
    Ok((function, call))
}

/// `TopK` becomes `top_k`, and `HLLCount` becomes `hll_count`.
fn snake_case(name: &str) -> String {
    let letters = Vec::from_iter(name.chars());
    let mut snake = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let starts_word = at > 0
            && letter.is_uppercase()
            && (!letters[at - 1].is_uppercase()
                || letters.get(at + 1).is_some_and(|next| next.is_lowercase()));
        snake.extend(starts_word.then_some('_').into_iter().chain(letter.to_lowercase()));
    }
    snake
}
