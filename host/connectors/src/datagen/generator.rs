//! Makes up the values of one field.

use std::io::Write;

use base64::Engine;
use fastrand::Rng;
use wasmill_core::json::write_name;
use wasmill_core::manifest::{Json, Named, NonNegative, Setting, Table, schema};
use wasmill_core::time::{Millis, rfc3339, write_rfc3339};

#[derive(Setting)]
pub enum Generator {
    /// Whole numbers that count up, one for each record.
    Sequence(Sequence),
    /// Whole numbers.
    Integer(Integer),
    /// Numbers with a fraction.
    Number(Number),
    /// `true` or `false`.
    Boolean(Plain),
    /// Hexadecimal digits.
    Text(Text),
    /// Bytes, in Base64.
    Bytes(Text),
    /// The present time, or one a little before it.
    Time(Time),
    /// Today's date in UTC.
    Date(Plain),
    /// The time of day in UTC.
    TimeOfDay(Plain),
    /// Arrays of one length.
    Array(Array),
    /// Objects whose names are made up too.
    Map(Map),
    /// Objects with fields of their own.
    Object(Object),
}

#[derive(Setting)]
pub struct Sequence {
    /// The first.
    start: i64,
    /// The last, after which the source ends.
    #[setting(required)]
    end: i64,
}

#[derive(Setting)]
pub struct Plain {
    /// The share of nulls, from 0 to 1.
    null_rate: f64,
}

#[derive(Setting)]
pub struct Integer {
    /// The least.
    min: i64,
    /// The greatest.
    #[setting(required)]
    max: i64,
    #[setting(flatten)]
    plain: Plain,
}

#[derive(Setting)]
pub struct Number {
    /// The least.
    min: f64,
    /// The greatest.
    #[setting(required)]
    max: f64,
    /// The digits after the point. Left out, all that a double has.
    scale: Option<NonNegative<i64>>,
    #[setting(flatten)]
    plain: Plain,
}

#[derive(Setting)]
pub struct Text {
    /// How many digits or bytes.
    #[setting(required)]
    length: usize,
    /// Makes each of any length from 1 to `length`.
    varies: bool,
    #[setting(flatten)]
    plain: Plain,
}

#[derive(Setting)]
pub struct Time {
    /// How long ago it may be.
    max_past: Option<NonNegative<Millis>>,
    #[setting(flatten)]
    plain: Plain,
}

#[derive(Setting)]
pub struct Array {
    /// How many elements.
    #[setting(required)]
    length: usize,
    /// How each is made.
    #[setting(required)]
    of: Option<Inner>,
    #[setting(flatten)]
    plain: Plain,
}

#[derive(Setting)]
pub struct Map {
    /// How each name is made. One that comes again is left out.
    #[setting(required)]
    key: Option<Inner>,
    #[setting(flatten)]
    values: Array,
}

#[derive(Setting)]
pub struct Object {
    /// How each field is made.
    #[setting(required)]
    fields: Named<Inner>,
    #[setting(flatten)]
    plain: Plain,
}

/// A generator inside another. Its schema says less, since it would have no end.
pub struct Inner(Box<Generator>);

impl Setting for Inner {
    fn schema() -> Json {
        schema::with(Json::Null, "type", "object")
    }

    fn read(table: &Table<'_>, key: &str) -> Option<Self> {
        Generator::read(table, key).map(Box::new).map(Self)
    }
}

/// What the values of one record are made from.
pub struct Draw {
    pub number: u64,
    pub rng: Rng,
    pub now: i64,
}

impl Generator {
    /// Objects with these fields.
    pub fn of(Named(fields): Named<Self>) -> Self {
        let fields = fields.into_iter().map(|(name, field)| (name, field.map(Box::new).map(Inner)));
        Self::Object(Object { fields: Named(fields.collect()), plain: Plain { null_rate: 0.0 } })
    }

    fn null_rate(&self) -> f64 {
        match self {
            Self::Sequence(_) => 0.0,
            Self::Boolean(plain)
            | Self::Date(plain)
            | Self::TimeOfDay(plain)
            | Self::Integer(Integer { plain, .. })
            | Self::Number(Number { plain, .. })
            | Self::Text(Text { plain, .. })
            | Self::Bytes(Text { plain, .. })
            | Self::Time(Time { plain, .. })
            | Self::Array(Array { plain, .. })
            | Self::Map(Map { values: Array { plain, .. }, .. })
            | Self::Object(Object { plain, .. }) => plain.null_rate,
        }
    }

    /// The generators inside it, each with its name.
    fn inner(&self) -> impl Iterator<Item = (&str, &Self)> {
        let (fields, key, of): (&[_], _, _) = match self {
            Self::Object(object) => (&object.fields.0, &None, &None),
            Self::Map(map) => (&[], &map.key, &map.values.of),
            Self::Array(array) => (&[], &None, &array.of),
            _ => (&[], &None, &None),
        };
        let all = fields.iter().map(|(name, field)| (name.as_str(), field)).chain([("key", key), ("of", of)]);
        all.filter_map(|(name, inner)| Some((name, &*inner.as_ref()?.0)))
    }

    /// A bound on the length of its values, or what is wrong with it.
    pub fn check(&self) -> Result<usize, String> {
        let inner = self.inner().try_fold(0_usize, |sum, (name, inner)| {
            inner
                .check()
                .map(|it| sum.saturating_add(it).saturating_add(name.len()))
                .map_err(|why| format!("`{name}`: {why}"))
        })?;
        Ok(match self {
            _ if !(0.0..=1.0).contains(&self.null_rate()) => {
                return Err("the null rate is from 0 to 1".to_owned());
            }
            Self::Sequence(it) if it.start > it.end => return Err("`start` is after `end`".to_owned()),
            Self::Integer(it) if it.min > it.max => return Err("`min` is above `max`".to_owned()),
            Self::Number(it) if it.min > it.max => return Err("`min` is above `max`".to_owned()),
            Self::Number(Number { scale: Some(NonNegative(39..)), .. }) => {
                return Err("`scale` is above 38".to_owned());
            }
            Self::Text(text) | Self::Bytes(text) => text.length.saturating_mul(2),
            Self::Array(array) | Self::Map(Map { values: array, .. }) => inner.saturating_mul(array.length),
            _ => inner,
        }
        .saturating_add(48))
    }

    /// How many values it has, if they end.
    pub fn count(&self) -> Option<u64> {
        match self {
            Self::Sequence(it) => Some(it.end.abs_diff(it.start).saturating_add(1)),
            _ => self.inner().filter_map(|(_, inner)| inner.count()).min(),
        }
    }

    /// Appends a value as JSON.
    /// Whether a value depends on when it is made.
    pub fn reads_clock(&self) -> bool {
        matches!(self, Self::Time(_) | Self::Date(_) | Self::TimeOfDay(_))
            || self.inner().any(|(_, inner)| inner.reads_clock())
    }

    pub fn write(&self, draw: &mut Draw, out: &mut Vec<u8>) {
        if self.null_rate() > 0.0 && draw.rng.f64() < self.null_rate() {
            return out.extend_from_slice(b"null");
        }
        let Draw { number, rng, now } = draw;
        let integer = |value: i64, out: &mut Vec<u8>| out.extend(itoa::Buffer::new().format(value).bytes());
        match self {
            Self::Sequence(it) => integer(it.start.wrapping_add_unsigned(*number), out),
            Self::Integer(it) => integer(rng.i64(it.min..=it.max), out),
            Self::Number(Number { min, max, scale, .. }) => {
                let share = rng.f64();
                let value = (min * (1.0 - share) + max * share).clamp(*min, *max);
                // Writing to a vector cannot fail.
                _ = match scale {
                    Some(NonNegative(scale)) => write!(out, "{value:.*}", *scale as usize),
                    None => write!(out, "{value:?}"),
                };
            }
            Self::Boolean(_) => out.extend_from_slice(if rng.bool() { b"true" } else { b"false" }),
            Self::Text(text) => {
                quoted(out, |out| out.extend((0..text.length(rng)).map(|_| rng.digit(16) as u8)))
            }
            Self::Bytes(text) => {
                let bytes = Vec::from_iter((0..text.length(rng)).map(|_| rng.u8(..)));
                quoted(out, |out| out.extend(base64::prelude::BASE64_STANDARD.encode(bytes).bytes()));
            }
            Self::Time(time) => {
                let past =
                    time.max_past.as_ref().map_or(0, |NonNegative(most)| rng.i64(0..=most.0.min(*now)));
                quoted(out, |out| write_rfc3339(*now - past, out));
            }
            Self::Date(_) => quoted(out, |out| out.extend(rfc3339(*now)[..10].bytes())),
            Self::TimeOfDay(_) => quoted(out, |out| out.extend(rfc3339(*now)[11..19].bytes())),
            Self::Array(array) => {
                out.push(b'[');
                for at in 0..array.length {
                    out.extend((at > 0).then_some(b','));
                    self.inner().for_each(|(_, element)| element.write(draw, out));
                }
                out.push(b']');
            }
            Self::Map(map) => map.write(draw, out),
            Self::Object(_) => {
                out.push(b'{');
                for (name, field) in self.inner() {
                    write_name(name, out);
                    field.write(draw, out);
                }
                out.push(b'}');
            }
        }
    }
}

impl Text {
    fn length(&self, rng: &mut Rng) -> usize {
        if self.varies && self.length > 0 { rng.usize(1..=self.length) } else { self.length }
    }
}

impl Map {
    fn write(&self, draw: &mut Draw, out: &mut Vec<u8>) {
        let (Some(Inner(key)), Some(Inner(value))) = (&self.key, &self.values.of) else { return };
        let mut names = std::collections::HashSet::new();
        out.push(b'{');
        for _ in 0..self.values.length {
            let mut name = Vec::new();
            key.write(draw, &mut name);
            if names.insert(name.clone()) {
                write_name(String::from_utf8_lossy(&name).trim_matches('"'), out);
                value.write(draw, out);
            }
        }
        out.push(b'}');
    }
}

fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}
