//! Hands what is not compiled to the `cel` crate's interpreter.

use std::collections::{BTreeMap, HashMap};

use cel::common::ast::{CallExpr, Expr, IdedExpr};
use cel::extractors::Arguments;
use cel::objects::Key;
use cel::{Context, ExecutionError, ResolveResult};

use super::functions::Function;
use super::syntax::{LIBRARY, Leaf, children, leaf_number};
use super::value::{Fault, Outcome, Value, elements_of, is_list, members_of};
use crate::json::write_label;

/// What a macro has gathered so far. The interpreter appends to it faster by itself.
const ACCUMULATOR: &str = "@result";

/// A part of an expression that is interpreted for each record.
pub struct Interpreted {
    tree: IdedExpr,
    /// Holds a function for each call that [`Function`] takes over.
    context: Context<'static, 'static>,
    /// The leaves that it reads, by their names in the tree.
    leaves: Vec<(String, Leaf)>,
    functions: usize,
}

impl Interpreted {
    /// Prepares a part of what `syntax::parse` gave.
    pub fn new(expr: &IdedExpr, leaves: &[Leaf]) -> Result<Self, String> {
        let context = Context::with_env(LIBRARY.clone());
        let mut interpreted = Self { tree: IdedExpr::default(), context, leaves: Vec::new(), functions: 0 };
        let mut tree = expr.clone();
        interpreted.prepare(&mut tree, leaves)?;
        Ok(Self { tree, ..interpreted })
    }

    fn prepare(&mut self, expr: &mut IdedExpr, leaves: &[Leaf]) -> Result<(), String> {
        children(expr).into_iter().try_for_each(|child| self.prepare(child, leaves))?;
        match &mut expr.expr {
            Expr::Ident(name) => {
                self.leaves.extend(leaf_number(name).map(|number| (name.clone(), leaves[number].clone())));
            }
            Expr::Call(call) if !call.args.first().is_some_and(is_accumulator) => {
                if let Some(function) = Function::of(call)? {
                    let values =
                        call.target.take().map(|target| *target).into_iter().chain(call.args.drain(..));
                    *call = self.call(values.collect(), move |values| apply(&function, values))?;
                }
            }
            Expr::Comprehension(each) => {
                let range = std::mem::take(&mut each.iter_range);
                each.iter_range.expr = Expr::Call(self.call(vec![range], in_order)?);
            }
            _ => {}
        }
        Ok(())
    }

    /// A call of `function`, under a new name.
    fn call(
        &mut self,
        args: Vec<IdedExpr>,
        function: impl Fn(&[cel::Value]) -> ResolveResult + Send + Sync + 'static,
    ) -> Result<CallExpr, String> {
        self.functions += 1;
        let func_name = format!("@{}", self.functions);
        let function = move |Arguments(values): Arguments| function(&values);
        self.context.add_function(&func_name, function).map_err(|error| error.to_string())?;
        Ok(CallExpr { func_name, target: None, args })
    }

    /// Its value. A leaf that has none is a fault only if the interpreter comes to need it.
    pub fn value<'a>(&self, read: impl Fn(&Leaf) -> Outcome<'a>) -> Outcome<'static> {
        let mut scope = self.context.new_inner_scope();
        let mut faults = HashMap::new();
        for (name, leaf) in &self.leaves {
            match read(leaf).and_then(|value| to_cel(&value)) {
                Ok(value) => scope.add_variable_from_value(name, value),
                Err(fault) => drop(faults.insert(name, fault)),
            }
        }
        match scope.resolve(&self.tree) {
            Ok(value) => from_cel(&value).map(Value::into_owned),
            Err(error) => Err(match &error {
                ExecutionError::UndeclaredReference(name) => faults.remove(&**name),
                ExecutionError::NoSuchKey(name) => Some(Fault::no_member(name)),
                ExecutionError::FunctionError { function, message } if function.is_empty() => {
                    Some(Fault::Other(message.clone()))
                }
                _ => None,
            }
            .unwrap_or_else(|| Fault::Other(error.to_string()))),
        }
    }
}

fn is_accumulator(expr: &IdedExpr) -> bool {
    matches!(&expr.expr, Expr::Ident(name) if name == ACCUMULATOR)
}

fn apply(function: &Function, values: &[cel::Value]) -> ResolveResult {
    let value = |index| values.get(index).map_or(Ok(Value::Null), from_cel);
    let outcome = (|| to_cel(&function.apply(value(0)?, value(1)?)?))();
    outcome.map_err(|fault| match fault {
        Fault::Other(cause) => ExecutionError::function_error("", cause),
        Fault::Missing(field) => ExecutionError::no_such_key(&field.path),
    })
}

/// What a macro goes through. The crate would take an object's names in an order left to chance.
fn in_order(values: &[cel::Value]) -> ResolveResult {
    match values {
        [cel::Value::Map(map)] => {
            let mut names: Vec<&Key> = map.map.keys().collect();
            names.sort();
            Ok(names.into_iter().map(cel::Value::from).collect::<Vec<_>>().into())
        }
        _ => Ok(values.first().cloned().unwrap_or(cel::Value::Null)),
    }
}

fn to_cel(value: &Value<'_>) -> Result<cel::Value, Fault> {
    Ok(match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (i64::try_from(*number).map(cel::Value::Int))
            .or_else(|_| u64::try_from(*number).map(cel::Value::UInt))
            .map_err(|_| Fault::Other(format!("overflow: {number} does not fit a 64-bit integer")))?,
        Value::Float(number) => (*number).into(),
        Value::Text(text) => text.as_ref().into(),
        Value::Nested(list) if is_list(list) => {
            let elements = elements_of(list).into_iter().map(|element| to_cel(&Value::parse(element)));
            elements.collect::<Result<Vec<_>, _>>()?.into()
        }
        Value::Nested(object) => (members_of(object).into_iter())
            .map(|(name, text)| Ok((name.into_owned(), to_cel(&Value::parse(text))?)))
            .collect::<Result<HashMap<_, _>, Fault>>()?
            .into(),
    })
}

fn from_cel(value: &cel::Value) -> Outcome<'_> {
    let mut text = Vec::new();
    match value {
        cel::Value::Null => return Ok(Value::Null),
        cel::Value::Bool(flag) => return Ok(Value::Bool(*flag)),
        cel::Value::Int(number) => return Ok(Value::Int((*number).into())),
        cel::Value::UInt(number) => return Ok(Value::Int((*number).into())),
        cel::Value::Float(number) => return Ok(Value::Float(*number)),
        cel::Value::String(string) => return Ok(Value::Text(string.as_str().into())),
        cel::Value::List(elements) => {
            text.push(b'[');
            for (index, element) in elements.iter().enumerate() {
                text.extend((index > 0).then_some(b','));
                from_cel(element)?.write(&mut text)?;
            }
            text.push(b']');
        }
        cel::Value::Map(map) => {
            let members: BTreeMap<_, _> = map.map.iter().collect();
            text.push(b'{');
            for (index, (name, member)) in members.into_iter().enumerate() {
                let Key::String(name) = name else {
                    return Err(Fault::Other("the names in an object must be text".to_owned()));
                };
                text.extend((index > 0).then_some(b','));
                write_label(name, &mut text);
                from_cel(member)?.write(&mut text)?;
            }
            text.push(b'}');
        }
        other => return Err(Fault::Other(format!("{} is not a JSON value", other.type_of()))),
    }
    Ok(Value::Nested(text.into()))
}
