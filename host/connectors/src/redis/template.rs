//! A key made of text and fields, such as `card:{card}`.

use wasmill_core::batch::Row;
use wasmill_core::limits::MAX_KEY_BYTES;
use wasmill_core::plan::Input;

use crate::base::template::{self, Piece};

pub struct Template {
    start: String,
    /// Each with the number of its field.
    pieces: Vec<(usize, Piece)>,
}

impl Template {
    /// Has `input` give its fields.
    pub fn parse(text: &str, input: &mut Input) -> Result<Self, &'static str> {
        if text.is_empty() {
            return Err("the key is empty");
        }
        let (start, pieces) = template::parse(text)?;
        let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '%';
        if !pieces.iter().rev().skip(1).all(|piece| piece.after.starts_with(is_separator)) {
            return Err(
                "put a separator such as `:` after each field but the last, or two keys could be alike",
            );
        }
        Ok(Self {
            start,
            pieces: pieces.into_iter().map(|piece| (input.field(&piece.path), piece)).collect(),
        })
    }

    /// The key of `row`, or the path of a field in it that is null.
    pub fn key(&self, row: Row<'_>) -> Result<Result<Vec<u8>, &str>, String> {
        let mut key = self.start.clone().into_bytes();
        for (index, (field, Piece { path, after })) in self.pieces.iter().enumerate() {
            let Some(value) = template::value(path, row.field(*field), row.value)? else {
                return Ok(Err(path));
            };
            // Without this, the values `a:b` and `c` would have the key of `a` and `b:c`.
            let separator = after.bytes().next().filter(|_| index + 1 < self.pieces.len());
            for &byte in &*template::spell(path, value)? {
                if separator.is_some_and(|separator| byte == separator || byte == b'%') {
                    key.extend(format!("%{byte:02X}").bytes());
                } else {
                    key.push(byte);
                }
            }
            key.extend_from_slice(after.as_bytes());
        }
        if key.len() > MAX_KEY_BYTES {
            return Err(format!("the key is over the limit of {} KiB", MAX_KEY_BYTES >> 10));
        }
        Ok(Ok(key))
    }
}
