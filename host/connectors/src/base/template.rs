//! Text with fields in braces, such as `card:{card}`, from which keys and URLs are made.

use std::borrow::Cow;

use wasmill_core::json::{Json, is_inside_null, missing_field, write_canonical};

/// A field, and the text that follows it.
pub struct Piece {
    pub path: String,
    pub after: String,
}

/// The text before the first field, and the pieces from there on. `{{` and `}}` are plain braces.
pub fn parse(mut rest: &str) -> Result<(String, Vec<Piece>), &'static str> {
    const BRACES: &str = "expected a field's name between each `{` and `}`; write `{{` for a plain brace";
    let mut start = String::new();
    let mut pieces = Vec::<Piece>::new();
    while let Some(next) = rest.chars().next() {
        let text = pieces.last_mut().map_or(&mut start, |piece| &mut piece.after);
        rest = &rest[next.len_utf8()..];
        match next {
            '{' | '}' if rest.starts_with(next) => {
                text.push(next);
                rest = &rest[1..];
            }
            '{' => {
                let field = rest.split_once('}').filter(|(path, _)| !path.is_empty() && !path.contains('{'));
                let (path, after) = field.ok_or(BRACES)?;
                pieces.push(Piece { path: path.to_owned(), after: String::new() });
                rest = after;
            }
            '}' => return Err(BRACES),
            _ => text.push(next),
        }
    }
    Ok((start, pieces))
}

/// The JSON text of the field `path`, given what a scan of `record` has `found` there, or `None` if it is null.
pub fn value<'a>(path: &str, found: Option<&'a [u8]>, record: &[u8]) -> Result<Option<&'a [u8]>, String> {
    match found {
        None if !is_inside_null(path, record) => Err(format!("no key: {}", missing_field(path, record))),
        _ => Ok(found.filter(|&value| value != b"null")),
    }
}

/// What stands in a template for the [`value`] of the field `path`. Text has no quotes, and `1.0` is `1`.
pub fn spell<'a>(path: &str, value: &'a [u8]) -> Result<Cow<'a, [u8]>, String> {
    match Json::parse(value) {
        Json::Nested(_) => Err(format!("no key: `{path}` is an object or array; name the fields inside it")),
        Json::Text(Cow::Borrowed(text)) => Ok(text.as_bytes().into()),
        Json::Text(Cow::Owned(text)) => Ok(text.into_bytes().into()),
        Json::Int(1..) => Ok(value.into()),
        _ => {
            let mut number = Vec::new();
            write_canonical(value, &mut number);
            Ok(number.into())
        }
    }
}
