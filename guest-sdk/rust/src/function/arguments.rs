//! A function's arguments: any serde types, whose `Deserialize` says which of the host's types they are.

use std::cell::Cell;

use serde::de::{Deserialize, Deserializer, Visitor};

use super::{Type, ValueKind};
use crate::column::{Column, Item, Kind, gap};
use crate::error::Result;
use crate::quick::{GivenUp, Read, methods};
use crate::row::parse_item;

/// The arguments of a call.
pub struct Given {
    names: &'static [&'static str],
    columns: Vec<Column>,
    pub(super) rows: usize,
}

impl Given {
    pub(super) fn new(
        names: &'static [&'static str],
        types: &[Type],
        rows: usize,
        mut columns: Vec<Column>,
    ) -> Self {
        for (column, of) in columns.iter_mut().zip(types) {
            if (column.kind, of.kind) == (Kind::Json, ValueKind::Text) {
                *column = unescaped(column);
            }
        }
        Self { names, columns, rows }
    }

    #[inline(always)]
    fn read<'a, T: Deserialize<'a>>(&'a self, number: usize, row: usize) -> Result<T> {
        let what = || format!("the argument `{}`", self.names[number]);
        match self.columns[number].item(row) {
            Some(item) => parse_item(item, what),
            None => Err(format!("{} is not valid text", what()).into()),
        }
    }
}

/// A column of JSON texts as plain ones, which a `&str` can borrow. One that has no UTF-8 form is missing.
fn unescaped(json: &Column) -> Column {
    let mut texts = Column { kind: Kind::Text, ..Column::default() };
    for row in 0..json.len() {
        let text = match json.item(row) {
            Some(Item::Json(json)) => serde_json::from_str::<Option<String>>(json).ok(),
            _ => Some(None),
        };
        texts.push_text(text.as_ref().and_then(Option::as_deref));
        if text == Some(None) {
            texts.gaps[row] = gap::NULL;
        }
    }
    texts
}

/// A tuple of a function's arguments.
#[diagnostic::on_unimplemented(
    message = "a function takes up to 16 arguments, each of a type with `Deserialize`"
)]
pub trait Arguments<'a>: Sized {
    fn types() -> Vec<Type>;
    fn read(given: &'a Given, row: usize) -> Result<Self>;
}

impl Arguments<'_> for () {
    fn types() -> Vec<Type> {
        Vec::new()
    }

    fn read(_: &Given, _: usize) -> Result<Self> {
        Ok(())
    }
}

/// Implements it for each tuple that has the members in brackets and some of those after them.
macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($name:ident $number:tt)*] $next:ident $place:tt $($rest:tt)*) => {
        impl<'a, $($name: Deserialize<'a>,)* $next: Deserialize<'a>> Arguments<'a> for ($($name,)* $next,) {
            fn types() -> Vec<Type> {
                vec![$(type_of::<$name>(),)* type_of::<$next>()]
            }

            #[inline(always)]
            fn read(given: &'a Given, row: usize) -> Result<Self> {
                Ok(($(given.read($number, row)?,)* given.read($place, row)?,))
            }
        }
        tuples!([$($name $number)* $next $place] $($rest)*);
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15);

fn type_of<'a, T: Deserialize<'a>>() -> Type {
    let found = Cell::new(Type { kind: ValueKind::Any, is_nullable: false });
    _ = T::deserialize(Probe(&found));
    found.get()
}

/// Notes what a type asks for.
struct Probe<'f>(&'f Cell<Type>);

impl Probe<'_> {
    fn found<T>(self, kind: ValueKind) -> Read<T> {
        self.0.update(|found| Type { kind, ..found });
        Err(GivenUp)
    }
}

impl<'a> Deserializer<'a> for Probe<'_> {
    type Error = GivenUp;

    methods! {
        deserialize_any() => |probe, _visitor| probe.found(ValueKind::Any);
        deserialize_bool() => |probe, _visitor| probe.found(ValueKind::Boolean);
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
            => |probe, _visitor| probe.found(ValueKind::Integer);
        deserialize_f32() deserialize_f64() => |probe, _visitor| probe.found(ValueKind::Float);
        deserialize_char() deserialize_str() deserialize_string() => |probe, _visitor| probe.found(ValueKind::Text);
        deserialize_newtype_struct(&'static str) => |probe, visitor| visitor.visit_newtype_struct(probe);
        deserialize_option() => |probe, visitor| {
            probe.0.update(|found| Type { is_nullable: true, ..found });
            visitor.visit_some(probe)
        };
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>> i128 u128 bytes byte_buf unit unit_struct seq tuple tuple_struct map struct enum
        identifier ignored_any
    }
}
