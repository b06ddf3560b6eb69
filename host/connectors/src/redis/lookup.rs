//! Looks keys up in Redis.

use anyhow::anyhow;
use redis::{FromRedisValue, Value, cmd};
use wasmill_core::batch::Row;
use wasmill_core::json::{Scanner, write_string};
use wasmill_core::message::excerpt;
use wasmill_core::retry::Failure;

use super::server::{Connection, Dialect};
use super::{Format, Keyspace};
use crate::base::lookup::{Answer, LookupSource};

fn read<T: FromRedisValue>(answers: Vec<Value>) -> Result<Vec<T>, Failure> {
    let read: Result<_, _> = answers.into_iter().map(redis::from_redis_value).collect();
    read.map_err(|_| Failure::Fatal(anyhow!("its answer has a form that Redis does not give")))
}

/// Runs `command` on each key, in one pipeline.
fn each<T: FromRedisValue>(
    connection: &mut Connection,
    command: &str,
    keys: &[&[u8]],
) -> Result<Vec<T>, Failure> {
    read(connection.run(&Vec::from_iter(keys.iter().map(|key| cmd(command).arg(key).clone())))?)
}

/// The string under each key, if there is one.
fn strings(connection: &mut Connection, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>, Failure> {
    if connection.dialect != Dialect::Ignite {
        // Unlike `MGET`, `GET` does not take a key of another type for a missing one.
        return each(connection, "GET", keys);
    }
    let answer = connection.run(&[cmd("MGET").arg(keys).clone()])?.pop();
    let values = read(answer.and_then(|answer| answer.into_sequence().ok()).unwrap_or_default())?;
    // Ignite leaves missing keys out, so its answer says which they are only if all or none are.
    match values.len() {
        0 => Ok(vec![None; keys.len()]),
        found if found >= keys.len() => Ok(values),
        _ => {
            let (first, second) = keys.split_at(keys.len() / 2);
            Ok([strings(connection, first)?, strings(connection, second)?].concat())
        }
    }
}

fn write_text(bytes: &[u8], key: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    let not_text = |_| format!("the value under the key {} is not UTF-8 text", excerpt(key));
    std::str::from_utf8(bytes).map(|text| write_string(text, out)).map_err(not_text)
}

/// A string is the JSON that it holds, or else text. With no `scanner` it is always text.
fn string_answer(key: &[u8], value: Option<Vec<u8>>, scanner: Option<&mut Scanner>) -> Answer {
    let Some(value) = value else { return Ok(None) };
    if scanner.is_some_and(|scanner| scanner.scan(&value).is_ok()) {
        return Ok(Some(value.trim_ascii().into()));
    }
    let mut text = Vec::new();
    write_text(&value, key, &mut text)?;
    Ok(Some(text.into()))
}

/// A hash, given as names and values in turn, is an object of texts.
fn hash_answer(key: &[u8], parts: &[Vec<u8>]) -> Answer {
    let mut fields: Vec<_> = parts.chunks_exact(2).collect();
    fields.sort_unstable();
    let mut object = Vec::new();
    for field in &fields {
        object.push(if object.is_empty() { b'{' } else { b',' });
        write_text(&field[0], key, &mut object)?;
        object.push(b':');
        write_text(&field[1], key, &mut object)?;
    }
    object.push(b'}');
    Ok((!fields.is_empty()).then(|| object.into()))
}

impl LookupSource for Keyspace {
    fn key(&self, row: Row<'_>) -> Result<Option<Vec<u8>>, String> {
        self.template.key(row).map(Result::ok)
    }

    fn fetch(&self, connection: &mut Connection, keys: &[&[u8]]) -> Result<Vec<Answer>, Failure> {
        if self.format == Format::Hash {
            let hashes: Vec<Vec<Vec<u8>>> = each(connection, "HGETALL", keys)?;
            return Ok(keys.iter().zip(hashes).map(|(key, parts)| hash_answer(key, &parts)).collect());
        }
        let mut scanner = (self.format == Format::Json).then(|| Scanner::new::<&str>(&[]));
        let found = keys.iter().zip(strings(connection, keys)?);
        Ok(found.map(|(key, value)| string_answer(key, value, scanner.as_mut())).collect())
    }
}
