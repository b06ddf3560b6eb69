//! What a function may return, and the columns that are made of it.

use std::borrow::Cow;
use std::fmt::Display;

use serde::Serialize;
use serde_json::Value;

use super::{Type, ValueKind};
use crate::bytes::{append, zero_bytes};
use crate::column::{Column, Item, Kind, gap};
use crate::error::{Error, Result};
use crate::finite;

/// A function's result of the type `any`, which is the JSON of what it wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Json<T>(pub T);

/// A column of results.
pub struct Builder {
    kind: Kind,
    /// Numbers, or texts with a separator after each.
    bytes: Vec<u8>,
    ends: Vec<u8>,
    /// Up to the last null.
    gaps: Vec<u8>,
}

impl Builder {
    pub(super) fn new(of: Type, rows: usize) -> Self {
        let (kind, ends) = match of.kind {
            ValueKind::Integer => (Kind::Integer, 0),
            ValueKind::Float => (Kind::Float, 0),
            ValueKind::Text => (Kind::Text, 4 * rows),
            ValueKind::Boolean | ValueKind::Any => (Kind::Json, 4 * rows),
        };
        Self { kind, bytes: Vec::with_capacity(8 * rows), ends: Vec::with_capacity(ends), gaps: Vec::new() }
    }

    #[inline]
    fn has_numbers(&self) -> bool {
        matches!(self.kind, Kind::Integer | Kind::Float)
    }

    #[inline]
    pub(super) fn rows(&self) -> usize {
        if self.has_numbers() { self.bytes.len() / 8 } else { self.ends.len() / 4 }
    }

    #[inline(always)]
    fn push_number(&mut self, bytes: [u8; 8]) -> Result {
        self.bytes.extend_from_slice(&bytes);
        Ok(())
    }

    #[inline(always)]
    fn push_integer(&mut self, value: impl TryInto<i64> + Copy + Display) -> Result {
        let number =
            value.try_into().map_err(|_| format!("it gave {value}, which is beyond a 64-bit integer"))?;
        self.push_number(number.to_le_bytes())
    }

    #[inline(always)]
    fn push_text(&mut self, text: &str) -> Result {
        append(&mut self.bytes, text.as_bytes());
        self.end_text();
        Ok(())
    }

    #[inline]
    fn push_json(&mut self, value: &impl Serialize) -> Result {
        let start = self.bytes.len();
        finite::check(value)?;
        serde_json::to_writer(&mut self.bytes, value).inspect_err(|_| self.bytes.truncate(start))?;
        self.end_text();
        Ok(())
    }

    #[inline(always)]
    fn end_text(&mut self) {
        self.ends.extend_from_slice(&(self.bytes.len() as u32).to_le_bytes());
        self.bytes.push(if self.kind == Kind::Text { 0 } else { b',' });
    }

    /// Adds what stands in the place of a null or a failure.
    pub(super) fn push_stand_in(&mut self) {
        _ = match self.kind {
            Kind::Integer | Kind::Float => self.push_number([0; 8]),
            Kind::Text => self.push_text(""),
            _ => self.push_text("null"),
        };
    }

    fn push_null(&mut self) -> Result {
        self.gaps.resize(self.rows(), 0);
        self.gaps.push(gap::NULL);
        self.push_stand_in();
        Ok(())
    }

    pub(super) fn truncate(&mut self, rows: usize) {
        self.gaps.truncate(rows);
        self.ends.truncate(4 * rows);
        let text_bytes = self.ends.last_chunk().map_or(0, |&end| u32::from_le_bytes(end) as usize + 1);
        self.bytes.truncate(if self.has_numbers() { 8 * rows } else { text_bytes });
    }

    pub(super) fn finish(mut self) -> Column {
        let rows = self.rows();
        if !self.gaps.is_empty() {
            self.gaps.resize(rows, 0);
        }
        let has_numbers = self.has_numbers();
        let Self { kind, mut bytes, ends, gaps } = self;
        if has_numbers {
            return Column { kind, gaps, data: bytes, ..Column::default() };
        }
        let has_zero_within = kind == Kind::Text && count_zeros(&bytes) > rows;
        bytes.pop();
        let text = String::from_utf8(bytes).expect("only text was added");
        let column = Column { kind, gaps, data: Vec::new(), text, ends };
        if has_zero_within { escaped(&column) } else { column }
    }
}

fn count_zeros(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    let in_word = |&word| zero_bytes(u64::from_le_bytes(word)).count_ones() as usize;
    words.iter().map(in_word).sum::<usize>() + rest.iter().filter(|&&byte| byte == 0).count()
}

/// A column of texts as JSON, which can hold a zero byte.
fn escaped(texts: &Column) -> Column {
    let mut json = Builder::new(Value::TYPE, texts.len());
    for row in 0..texts.len() {
        texts.item(row).unwrap_or(Item::Null).write_json(&mut json.bytes);
        json.end_text();
    }
    json.finish()
}

/// A value that a function can return.
#[diagnostic::on_unimplemented(
    message = "a function cannot return `{Self}`",
    note = "return a `bool`, an integer, an `f64`, text, a `Value`, a `Vec`, or an `Option` of one; wrap any other type in `Json`"
)]
pub trait Outcome: Serialize {
    const TYPE: Type;

    /// Adds nothing if it fails.
    fn push_to(self, column: &mut Builder) -> Result;
}

/// Implements it for each `type` of a `kind`, given how a `value` is added to a `column`.
macro_rules! outcomes {
    ($($kind:ident for $($name:ty),+ => |$value:ident, $column:ident| $body:expr;)+) => {$($(
        impl Outcome for $name {
            const TYPE: Type = Type { kind: ValueKind::$kind, is_nullable: false };

            #[inline(always)]
            fn push_to(self, $column: &mut Builder) -> Result {
                let $value = self;
                $body
            }
        }
    )+)+};
}

outcomes! {
    Boolean for bool => |value, column| column.push_text(if value { "true" } else { "false" });
    Integer for i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |value, column| column.push_integer(value);
    Float for f64 => |value, column| column.push_number(value.to_le_bytes());
    Text for String, Cow<'_, str> => |value, column| column.push_text(&value);
    Text for &str => |value, column| column.push_text(value);
    Any for Value => |value, column| column.push_json(&value);
}

impl<T: Serialize> Outcome for Vec<T> {
    const TYPE: Type = Value::TYPE;

    fn push_to(self, column: &mut Builder) -> Result {
        column.push_json(&self)
    }
}

impl<T: Serialize> Outcome for Json<T> {
    const TYPE: Type = Value::TYPE;

    #[inline]
    fn push_to(self, column: &mut Builder) -> Result {
        column.push_json(&self)
    }
}

impl<T: Outcome> Outcome for Option<T> {
    const TYPE: Type = Type { is_nullable: true, ..T::TYPE };

    #[inline(always)]
    fn push_to(self, column: &mut Builder) -> Result {
        match self {
            Some(value) => value.push_to(column),
            None => column.push_null(),
        }
    }
}

/// A row of `N` results: a tuple, a single value, or a `Result` of either.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a row of {N} values that a function can return",
    note = "a row is a value or a tuple of up to 16, with one for each name in `#[table(…)]`"
)]
pub trait Record<const N: usize> {
    const TYPES: [Type; N];

    fn push_all(self, columns: &mut [Builder; N]) -> Result;
}

impl<T: Outcome> Record<1> for T {
    const TYPES: [Type; 1] = [T::TYPE];

    #[inline(always)]
    fn push_all(self, [column]: &mut [Builder; 1]) -> Result {
        self.push_to(column)
    }
}

impl<const N: usize, T: Record<N>, E: Into<Error>> Record<N> for Result<T, E> {
    const TYPES: [Type; N] = T::TYPES;

    #[inline(always)]
    fn push_all(self, columns: &mut [Builder; N]) -> Result {
        self.map_err(Into::into)?.push_all(columns)
    }
}

/// Implements it for each tuple that has the members in brackets and some of those after them.
macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($name:ident $number:tt)*] $next:ident $place:tt $($rest:tt)*) => {
        impl<$($name: Outcome,)* $next: Outcome> Record<{ $place + 1 }> for ($($name,)* $next) {
            const TYPES: [Type; $place + 1] = [$($name::TYPE,)* $next::TYPE];

            #[inline(always)]
            fn push_all(self, columns: &mut [Builder; $place + 1]) -> Result {
                $(self.$number.push_to(&mut columns[$number])?;)*
                self.$place.push_to(&mut columns[$place])
            }
        }
        tuples!([$($name $number)* $next $place] $($rest)*);
    };
}

tuples!([A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15);
