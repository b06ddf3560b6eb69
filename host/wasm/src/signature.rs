//! The functions that a component says it has.

use anyhow::{Result, ensure};
use wasmill_core::function::{self, Parameter};
use wasmill_core::message::excerpt;
use wasmtime::component::{ComponentType, Lift};

/// The most functions, parameters of one, or results.
const MOST_LISTED: usize = 1000;
const MOST_NAME_BYTES: usize = 200;

/// `functions.signature`.
#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Signature {
    name: String,
    kind: FunctionKind,
    parameters: Vec<Field>,
    results: Vec<Field>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Field {
    name: String,
    #[component(name = "value-type")]
    value_type: ValueType,
    nullable: bool,
}

/// Declares an enum of the WIT, and its conversion to the host's own.
macro_rules! mirror {
    ($name:ident: $($case:ident $spelling:literal),+) => {
        #[derive(Clone, Copy, ComponentType, Lift)]
        #[component(enum)]
        #[repr(u8)]
        #[allow(dead_code, reason = "lifting makes the cases from their numbers")]
        pub enum $name {
            $(#[component(name = $spelling)] $case),+
        }

        impl From<$name> for function::$name {
            fn from(case: $name) -> Self {
                match case {
                    $($name::$case => Self::$case),+
                }
            }
        }
    };
}

mirror!(FunctionKind: Scalar "scalar", Table "table", Aggregate "aggregate");
mirror!(ValueType: Boolean "boolean", Integer "integer", Float "float", Text "text", Any "any");

/// The signatures, unless expressions could not use them.
pub fn checked(listed: Vec<Signature>) -> Result<Vec<function::Signature>> {
    let mut all = Vec::<function::Signature>::new();
    for Signature { name, kind, parameters, results } in listed {
        let shown = excerpt(name.as_bytes());
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(
            is_word
                && name.starts_with(|first: char| !first.is_ascii_digit())
                && name.len() <= MOST_NAME_BYTES,
            "the function name `{shown}` must be of up to {MOST_NAME_BYTES} ASCII letters, digits and `_`, with no digit first"
        );
        ensure!(all.iter().all(|known| known.name != name), "it has two functions named `{name}`");
        ensure!(
            all.len().max(parameters.len()).max(results.len()) < MOST_LISTED,
            "it has {MOST_LISTED} or more functions, or parameters or results of one"
        );
        let is_table = matches!(kind, FunctionKind::Table);
        ensure!(
            results.len() == 1 || is_table && !results.is_empty(),
            "`{name}` cannot have {} results",
            results.len()
        );
        let [parameters, results] =
            [parameters, results].map(|fields| fields.into_iter().map(parameter).collect::<Vec<_>>());
        for (index, field) in parameters.iter().chain(&results).enumerate() {
            let is_plain = field.name.len() <= MOST_NAME_BYTES && !field.name.contains(char::is_control);
            ensure!(
                is_plain,
                "a name in `{name}` is over {MOST_NAME_BYTES} bytes, or has a control character"
            );
            let earlier = &results[..index.saturating_sub(parameters.len())];
            ensure!(
                earlier.iter().all(|it| it.name != field.name),
                "`{name}` has two results named `{}`",
                field.name
            );
        }
        all.push(function::Signature { name, kind: kind.into(), parameters, results });
    }
    Ok(all)
}

fn parameter(Field { name, value_type, nullable }: Field) -> Parameter {
    Parameter { name, value_type: value_type.into(), is_nullable: nullable }
}
