//! Turns the text of a value into the JSON that the server's `to_json` gives, which the stream cannot be asked for.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio_postgres::types::{Oid, Type};
use wasmill_core::json::{write_name, write_string};
use wasmill_core::retry::Failure;

use crate::postgres::server::Session;

const TYPE: &str = "\
    SELECT t.typbasetype, t.typrelid, e.oid, e.typdelim FROM pg_type t \
    LEFT JOIN pg_type e ON e.oid = t.typelem AND t.typoutput = 'array_out'::regproc WHERE t.oid = $1::oid";
const FIELDS: &str = "\
    SELECT attname::text, atttypid FROM pg_attribute \
    WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// How the values of a type are written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Text,
    Number,
    Bool,
    Json,
    Timestamp,
    /// A `bytea` in Base64.
    Base64,
    /// The form of the elements, and the character between them.
    Array(Box<Form>, char),
    Composite(Vec<(String, Form)>),
}

impl Form {
    /// That of a type. One that no longer exists is text.
    pub fn of(session: &Session, oid: Oid) -> Result<Self, Failure> {
        match Type::from_oid(oid).as_ref().map_or("", Type::name) {
            "int2" | "int4" | "int8" | "float4" | "float8" | "numeric" => return Ok(Self::Number),
            "bool" => return Ok(Self::Bool),
            "json" | "jsonb" => return Ok(Self::Json),
            "timestamp" | "timestamptz" => return Ok(Self::Timestamp),
            "text" | "varchar" | "bpchar" | "date" | "uuid" | "bytea" => return Ok(Self::Text),
            _ => {}
        }
        let Some(row) = session.query(TYPE, &[&oid.to_string()])?.pop() else { return Ok(Self::Text) };
        match (row.get::<_, Oid>(0), row.get::<_, Oid>(1), row.get(2)) {
            (base @ 1.., ..) => Self::of(session, base),
            (_, relation @ 1.., _) => {
                let fields = session.query(FIELDS, &[&relation.to_string()])?;
                let fields = fields.iter().map(|field| Ok((field.get(0), Self::of(session, field.get(1))?)));
                fields.collect::<Result<_, _>>().map(Self::Composite)
            }
            (.., Some(element)) => {
                Ok(Self::Array(Box::new(Self::of(session, element)?), char::from(row.get::<_, i8>(3) as u8)))
            }
            _ => Ok(Self::Text),
        }
    }

    /// Whether its JSON may nest, and so may be deeper than a record's limit.
    pub fn nests(&self) -> bool {
        matches!(self, Self::Json | Self::Array(..) | Self::Composite(_))
    }

    /// Appends the JSON of a value that is not null.
    pub fn write(&self, text: &str, out: &mut Vec<u8>) {
        match self {
            // Not `NaN` or `Infinity`.
            Self::Number if text.ends_with(|last: char| last.is_ascii_digit()) => out.extend(text.as_bytes()),
            Self::Text | Self::Number => write_string(text, out),
            Self::Bool => out.extend(if text == "t" { &b"true"[..] } else { b"false" }),
            // A record is one line, and JSON has line breaks only between its tokens.
            Self::Json => out.extend(
                text.trim().bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }),
            ),
            Self::Timestamp => write_timestamp(text, out),
            Self::Base64 => match hex::decode(text.trim_start_matches("\\x")) {
                Ok(bytes) => write_string(&BASE64_STANDARD.encode(bytes), out),
                Err(_) => write_string(text, out),
            },
            Self::Array(element, delimiter) => write_array(element, *delimiter, text, out),
            Self::Composite(fields) => write_composite(fields, text, out),
        }
    }
}

/// From `2024-03-01 10:00:00+00`, which may lack the offset or end in ` BC`, or from `infinity`.
fn write_timestamp(text: &str, out: &mut Vec<u8>) {
    let Some((date, time)) = text.split_once(' ') else { return write_string(text, out) };
    let (time, offset, era) =
        time.split_once("+00").map_or((time, "", ""), |(time, era)| (time, "+00:00", era));
    ["\"", date, "T", time, offset, era, "\""].iter().for_each(|part| out.extend(part.as_bytes()));
}

/// From `{{1,NULL},{"a b",2}}`, before which bounds such as `[0:1][0:1]=` may stand.
fn write_array(element: &Form, delimiter: char, text: &str, out: &mut Vec<u8>) {
    let mut rest = text.trim_start_matches(|next| next != '{');
    while let Some(next) = rest.chars().next() {
        let mark = match next {
            '{' => b'[',
            '}' => b']',
            _ if next == delimiter => b',',
            _ => {
                write_item(element, take_item(&mut rest, [delimiter, '}'], "NULL"), out);
                continue;
            }
        };
        out.push(mark);
        rest = &rest[next.len_utf8()..];
    }
}

/// From `(1,,"a b")`.
fn write_composite(fields: &[(String, Form)], mut rest: &str, out: &mut Vec<u8>) {
    out.push(b'{');
    for (name, form) in fields {
        rest = rest.strip_prefix(['(', ',']).unwrap_or_default();
        write_name(name, out);
        write_item(form, take_item(&mut rest, [',', ')'], ""), out);
    }
    out.push(b'}');
}

fn write_item(form: &Form, item: Option<Cow<'_, str>>, out: &mut Vec<u8>) {
    match item {
        Some(text) => form.write(&text, out),
        None => out.extend(b"null"),
    }
}

/// Takes an item that is in quotes, or else reaches to one of the `ends`. With no quotes, the text `null` is none.
fn take_item<'a>(rest: &mut &'a str, ends: [char; 2], null: &str) -> Option<Cow<'a, str>> {
    let Some(quoted) = rest.strip_prefix('"') else {
        let bare;
        (bare, *rest) = rest.split_at(rest.find(ends).unwrap_or(rest.len()));
        return (bare != null).then_some(bare.into());
    };
    let (mut text, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next() {
        match character {
            '"' if !characters.as_str().starts_with('"') => break,
            '"' | '\\' => text.extend(characters.next()),
            _ => text.push(character),
        }
    }
    *rest = characters.as_str();
    Some(text.into())
}
