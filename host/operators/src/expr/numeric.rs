//! Finds the fields whose type bears on an expression's value, so that a CSV source can settle it.

use wasmill_core::plan::{Input, Use};

use super::node::Node;
use super::value::Value;

/// Notes the fields among the arguments of the function `name` that must be numbers, or may be.
pub fn note_operands(name: &str, args: &[Node], input: &mut Input) {
    let mut paths = Vec::new();
    args.iter().filter(|_| !args.iter().any(is_time)).for_each(|arg| note(arg, &mut paths));
    if is_arithmetic(name) || (name == "+" && args.iter().any(is_number)) {
        input.numbers.append(&mut paths);
    } else if matches!(name, "+" | "<" | "<=" | ">" | ">=") && !args.iter().any(is_text) {
        input.uses.extend(paths.into_iter().map(|path| (path, Use::Compares)));
    }
}

/// Whether its value is sure to be text, or null.
fn is_text(node: &Node) -> bool {
    match node {
        Node::Constant(value) => matches!(value, Value::Text(_)),
        Node::Call(call) => call.name() == "string" || (call.name() == "+" && call.args.iter().any(is_text)),
        _ => false,
    }
}

/// Notes the fields that must be numbers if the value of `node` is to be one.
pub fn note(node: &Node, paths: &mut Vec<String>) {
    match node {
        Node::Field(field) => paths.push(field.path.clone()),
        Node::Conditional(parts) => parts[1..].iter().for_each(|branch| note(branch, paths)),
        Node::Call(call) if call.name() == "+" && !is_time(node) => {
            call.args.iter().for_each(|arg| note(arg, paths))
        }
        _ => {}
    }
}

fn is_arithmetic(name: &str) -> bool {
    matches!(name, "-" | "*" | "/" | "%") || name.starts_with("math.")
}

/// Whether its value is sure to be a number, or null.
fn is_number(node: &Node) -> bool {
    match node {
        Node::Constant(value) => value.is_number(),
        Node::Call(call) => match call.name() {
            "int" | "double" | "size" | ".size" | "sum" | ".sum" => true,
            "+" => call.args.iter().any(is_number),
            name => is_arithmetic(name) && !is_time(node),
        },
        _ => false,
    }
}

/// Whether it is made of a timestamp or a duration.
pub fn is_time(node: &Node) -> bool {
    match node {
        Node::Constant(value) => matches!(value, Value::Timestamp(_) | Value::Duration(_)),
        Node::Call(call) => match call.name() {
            "timestamp" | "duration" => true,
            name => (name == "+" || is_arithmetic(name)) && call.args.iter().any(is_time),
        },
        _ => false,
    }
}
