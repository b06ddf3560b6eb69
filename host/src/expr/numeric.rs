//! Finds the fields that an expression can only take as numbers, for `Input::numbers`.

use super::node::Node;
use super::value::Value;

/// Notes the fields among the arguments of the function `name` that must be numbers.
pub fn note_operands(name: &str, args: &[Node], paths: &mut Vec<String>) {
    let takes_numbers = match name {
        "+" | "<" | "<=" | ">" | ">=" => args.iter().any(is_number),
        _ => is_arithmetic(name),
    };
    if takes_numbers && !args.iter().any(is_time) {
        args.iter().for_each(|arg| note(arg, paths));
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
fn is_time(node: &Node) -> bool {
    match node {
        Node::Constant(value) => matches!(value, Value::Timestamp(_) | Value::Duration(_)),
        Node::Call(call) => match call.name() {
            "timestamp" | "duration" => true,
            name => (name == "+" || is_arithmetic(name)) && call.args.iter().any(is_time),
        },
        _ => false,
    }
}
