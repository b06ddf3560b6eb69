//! A key made of text and fields, such as `card:{card}`.

use wasmill_core::batch::Row;
use wasmill_core::json::{Json, missing_field, write_canonical};
use wasmill_core::limits::MAX_KEY_BYTES;
use wasmill_core::plan::Input;

/// A field, and the text that follows it.
struct Piece {
    path: String,
    number: usize,
    after: String,
}

pub struct Template {
    start: String,
    pieces: Vec<Piece>,
}

impl Template {
    /// `{{` and `}}` are plain braces.
    pub fn parse(mut rest: &str, input: &mut Input) -> Result<Self, &'static str> {
        const BRACES: &str = "expected a field's name between each `{` and `}`; write `{{` for a plain brace";
        if rest.is_empty() {
            return Err("the key is empty");
        }
        let mut template = Self { start: String::new(), pieces: Vec::new() };
        while let Some(next) = rest.chars().next() {
            let text = template.pieces.last_mut().map_or(&mut template.start, |piece| &mut piece.after);
            rest = &rest[next.len_utf8()..];
            match next {
                '{' | '}' if rest.starts_with(next) => {
                    text.push(next);
                    rest = &rest[1..];
                }
                '{' => {
                    let field =
                        rest.split_once('}').filter(|(path, _)| !path.is_empty() && !path.contains('{'));
                    let (path, after) = field.ok_or(BRACES)?;
                    let number = input.field(path);
                    template.pieces.push(Piece { path: path.to_owned(), number, after: String::new() });
                    rest = after;
                }
                '}' => return Err(BRACES),
                _ => text.push(next),
            }
        }
        let is_separator = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '%';
        if !template.pieces.iter().rev().skip(1).all(|piece| piece.after.starts_with(is_separator)) {
            return Err(
                "put a separator such as `:` after each field but the last, or two keys could be alike",
            );
        }
        Ok(template)
    }

    /// The key of `row`, or the path of a field in it that is null.
    pub fn key(&self, row: Row<'_>) -> Result<Result<Vec<u8>, &str>, String> {
        let mut key = self.start.clone().into_bytes();
        let mut number = Vec::new();
        for (index, Piece { path, number: field, after }) in self.pieces.iter().enumerate() {
            let text =
                row.field(*field).ok_or_else(|| format!("no key: {}", missing_field(path, row.value)))?;
            let value = Json::parse(text);
            let value = match &value {
                Json::Null => return Ok(Err(path)),
                Json::Nested(_) => {
                    return Err(format!(
                        "no key: `{path}` is an object or array; name the fields inside it in `key`"
                    ));
                }
                Json::Text(text) => text.as_bytes(),
                _ => {
                    number.clear();
                    write_canonical(text, &mut number);
                    &number
                }
            };
            // Without this, the values `a:b` and `c` would have the key of `a` and `b:c`.
            let separator = after.bytes().next().filter(|_| index + 1 < self.pieces.len());
            for &byte in value {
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
