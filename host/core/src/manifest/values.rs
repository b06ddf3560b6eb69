//! The types that a manifest's values are read as.

use std::path::{Path, PathBuf};

use super::{Item, Location, Value};
use crate::time::Millis;

/// A type that a manifest's value can be read as.
pub trait FromManifest: Sized {
    /// Reads `item`, or says what was expected. `folder` is where relative paths start.
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String>;
}

fn expected<T>(what: &str, item: &Item) -> Result<T, String> {
    let found = match &item.value {
        Value::Text(_) => "text",
        Value::Int(_) => "an integer",
        Value::Float(_) => "a number with a fraction",
        Value::Bool(_) => "true or false",
        Value::List(_) => "a list",
        Value::Table(_) => "a table",
    };
    Err(format!("expected {what}, found {found}"))
}

impl FromManifest for String {
    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        match (&item.value, &item.spelling) {
            (Value::Text(text), _) | (_, Some(text)) => Ok(text.clone()),
            _ => expected("text in quotes", item),
        }
    }
}

impl FromManifest for bool {
    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        match item.value {
            Value::Bool(flag) => Ok(flag),
            _ => expected("true or false", item),
        }
    }
}

impl FromManifest for i64 {
    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        match item.value {
            Value::Int(number) => Ok(number),
            _ => expected("an integer", item),
        }
    }
}

impl FromManifest for usize {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        i64::from_manifest(item, folder)?.try_into().map_err(|_| "must not be negative".to_owned())
    }
}

impl FromManifest for f64 {
    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        match item.value {
            Value::Float(number) if number.is_finite() => Ok(number),
            Value::Int(number) => Ok(number as f64),
            _ => expected("a finite number", item),
        }
    }
}

impl FromManifest for Millis {
    fn from_manifest(item: &Item, _: &Path) -> Result<Self, String> {
        match &item.value {
            Value::Text(text) => text.parse(),
            _ => expected("a duration in quotes, such as \"10s\"", item),
        }
    }
}

/// A path, made relative to the manifest's folder.
impl FromManifest for PathBuf {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let path = String::from_manifest(item, folder)?;
        if path.is_empty() { Err("the path is empty".to_owned()) } else { Ok(folder.join(path)) }
    }
}

/// One value, or a list of at least one.
impl<T: FromManifest> FromManifest for Vec<T> {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        match &item.value {
            Value::List(items) if items.is_empty() => Err("the list is empty".to_owned()),
            Value::List(items) => items.iter().map(|item| T::from_manifest(item, folder)).collect(),
            _ => Ok(vec![T::from_manifest(item, folder)?]),
        }
    }
}

impl FromManifest for serde_json::Value {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let inner = |item| Self::from_manifest(item, folder);
        Ok(match &item.value {
            Value::Text(text) => text.as_str().into(),
            Value::Int(number) => (*number).into(),
            Value::Float(_) => f64::from_manifest(item, folder)?.into(),
            Value::Bool(flag) => (*flag).into(),
            Value::List(items) => items.iter().map(inner).collect::<Result<_, _>>()?,
            Value::Table(items) => items
                .iter()
                .map(|item| Ok((item.key.clone(), inner(item)?)))
                .collect::<Result<_, String>>()?,
        })
    }
}

/// A value, and where it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Located<T>(pub T, pub Location);

impl<T: FromManifest> FromManifest for Located<T> {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        Ok(Self(T::from_manifest(item, folder)?, item.location.clone()))
    }
}

/// A number, size or duration above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Positive<T>(pub T);

impl<T: FromManifest + Default + PartialOrd> FromManifest for Positive<T> {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let value = T::from_manifest(item, folder)?;
        if value > T::default() { Ok(Self(value)) } else { Err("must be greater than zero".to_owned()) }
    }
}

/// A number or duration of zero or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NonNegative<T>(pub T);

impl<T: FromManifest + Default + PartialOrd> FromManifest for NonNegative<T> {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let value = T::from_manifest(item, folder)?;
        if value >= T::default() { Ok(Self(value)) } else { Err("must not be negative".to_owned()) }
    }
}

/// A size: an integer of bytes, or text such as `"512MB"` or `"64 KiB"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub usize);

impl FromManifest for Bytes {
    fn from_manifest(item: &Item, folder: &Path) -> Result<Self, String> {
        let Value::Text(text) = &item.value else { return usize::from_manifest(item, folder).map(Self) };
        let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let scale: Option<usize> = match unit.trim().to_lowercase().as_str() {
            "" | "b" => Some(1),
            "kb" => Some(1_000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "kib" => Some(1 << 10),
            "mib" => Some(1 << 20),
            "gib" => Some(1 << 30),
            _ => None,
        };
        let size = scale.zip(digits.parse().ok()).and_then(|(scale, count)| scale.checked_mul(count));
        size.map(Self).ok_or_else(|| format!("{text:?} is not a size; write it like 64KiB, 512MB or 2GiB"))
    }
}
