//! A column of values, in the layout in which it crosses to and from a guest. `columns` in the WIT describes it.

use crate::batch::Field;
use crate::json::{self, Fixed, Json, parse_int};

/// What all the values of a column are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// 64-bit integers.
    #[default]
    Integer,
    /// 64-bit floats.
    Float,
    /// Text with no zero byte.
    Text,
    /// Any values, as JSON text.
    Json,
    /// Bytes.
    Binary,
}

/// One row of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    /// No value at all.
    Missing,
    /// `null`.
    Null,
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// UTF-8 text.
    Text(&'a [u8]),
    /// The JSON text of any value.
    Json(&'a [u8]),
    /// Bytes, which only a binary column holds.
    Bytes(&'a [u8]),
}

const NULL: u8 = 1;
const MISSING: u8 = 2;

/// The buffers of a column.
#[derive(Clone, Debug, Default)]
pub struct Parts {
    /// What its values are.
    pub kind: Kind,
    /// Empty, or for each row whether it is null or missing.
    pub gaps: Vec<u8>,
    /// Numbers of 8 bytes, or the bytes of a binary column.
    pub data: Vec<u8>,
    /// The rows' texts, with a separator between each two.
    pub text: Vec<u8>,
    /// Where each row ends, in 4 bytes.
    pub ends: Vec<u8>,
}

/// A column. It has the kind of its first value for as long as the others agree, and then becomes JSON text.
#[derive(Clone, Debug, Default)]
pub struct Values {
    parts: Parts,
    rows: usize,
}

impl Item<'_> {
    /// Appends it as JSON. What has no JSON form is null.
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Int(int) => out.extend_from_slice(itoa::Buffer::new().format(int).as_bytes()),
            // Writing to a vector cannot fail.
            Self::Float(float) => _ = serde_json::to_writer(out, &float),
            Self::Text(text) if json::write_short_string(text, out) => {}
            Self::Text(text) => json::write_string(str::from_utf8(text).unwrap_or_default(), out),
            Self::Json(text) => out.extend_from_slice(text),
            Self::Missing | Self::Null | Self::Bytes(_) => out.extend_from_slice(b"null"),
        }
    }
}

impl Values {
    /// A column with no rows, which has this `kind` until a value says otherwise.
    pub fn new(kind: Kind) -> Self {
        Self { parts: Parts { kind, ..Parts::default() }, rows: 0 }
    }

    /// Takes a guest's column of so many `rows`, whose `text` is UTF-8. An error says how it breaks the layout.
    pub fn checked(mut parts: Parts, rows: usize) -> Result<Self, &'static str> {
        if !parts.gaps.is_empty() && (parts.gaps.len() != rows || parts.gaps.iter().any(|&gap| gap > MISSING))
        {
            return Err("its `gaps` are not one of 0, 1 and 2 for each row");
        }
        if matches!(parts.kind, Kind::Integer | Kind::Float) {
            parts.text.clear();
            parts.ends.clear();
            let fits = parts.data.len() == 8 * rows;
            return fits.then_some(Self { parts, rows }).ok_or("its `data` is not 8 bytes for each row");
        }
        if parts.ends.is_empty() && rows > 0 {
            parts.ends = find_ends(&parts)?;
        }
        let values = Self { parts, rows };
        values.has_sound_ends().then_some(values).ok_or("it does not have a value for each row")
    }

    fn has_sound_ends(&self) -> bool {
        let Parts { kind, data, text, ends, .. } = &self.parts;
        let bytes = if *kind == Kind::Binary { data } else { text };
        let separator = self.separator();
        ends.len() == 4 * self.rows
            && (0..self.rows).all(|row| {
                let (start, end) = self.bounds(row);
                let follows = if row + 1 == self.rows { None } else { separator.as_ref() };
                start <= end && end <= bytes.len() && (separator.is_none() || bytes.get(end) == follows)
            })
    }

    /// Makes room for so many more `rows` of short values.
    pub fn reserve(&mut self, rows: usize) {
        self.parts.data.reserve(24 * rows);
        self.parts.ends.reserve(4 * rows);
    }

    /// Its buffers.
    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    /// Its buffers, to keep.
    pub fn into_parts(self) -> Parts {
        self.parts
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// The size of its values.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.parts.data.len() + self.parts.text.len()
    }

    #[inline(always)]
    fn separator(&self) -> Option<u8> {
        match self.parts.kind {
            Kind::Text => Some(0),
            Kind::Binary => None,
            _ => Some(b','),
        }
    }

    #[inline(always)]
    fn bounds(&self, row: usize) -> (usize, usize) {
        let end = |row: usize| u32::from_le_bytes(self.parts.ends.as_chunks().0[row]) as usize;
        (
            row.checked_sub(1).map_or(0, |before| end(before) + usize::from(self.separator().is_some())),
            end(row),
        )
    }

    /// Row number `row`.
    #[inline(always)]
    pub fn get(&self, row: usize) -> Item<'_> {
        let Parts { kind, gaps, data, text, .. } = &self.parts;
        let piece = || {
            let (start, end) = self.bounds(row);
            start..end
        };
        match (gaps.get(row), kind) {
            (Some(&NULL), _) => Item::Null,
            (Some(&MISSING), _) => Item::Missing,
            (_, Kind::Integer) => Item::Int(i64::from_le_bytes(data.as_chunks().0[row])),
            (_, Kind::Float) => Item::Float(f64::from_le_bytes(data.as_chunks().0[row])),
            (_, Kind::Text) => Item::Text(&text[piece()]),
            (_, Kind::Json) => Item::Json(&text[piece()]),
            (_, Kind::Binary) => Item::Bytes(&data[piece()]),
        }
    }

    /// Adds a row.
    #[inline(always)]
    pub fn push(&mut self, item: Item<'_>) {
        match (item, self.parts.kind) {
            (Item::Missing, _) => return self.push_gap(MISSING),
            (Item::Null, _) => return self.push_gap(NULL),
            (Item::Int(int), Kind::Integer) => self.parts.data.extend_from_slice(&int.to_le_bytes()),
            (Item::Float(float), Kind::Float) if self.parts.ends.is_empty() => {
                self.parts.data.extend_from_slice(&float.to_le_bytes());
            }
            (Item::Text(text), Kind::Text) if !text.contains(&0) => {
                self.add_text(|out| out.extend_from_slice(text))
            }
            (Item::Bytes(bytes), Kind::Binary) => self.add_bytes(|out| out.extend_from_slice(bytes)),
            (_, Kind::Json) => self.add_text(|out| item.write(out)),
            _ => return self.push_other(item),
        }
        self.count_value();
    }

    /// Adds a row to a binary column, whose bytes `write` appends.
    #[inline(always)]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        debug_assert_eq!(self.parts.kind, Kind::Binary);
        self.add_bytes(write);
        self.count_value();
    }

    /// Adds a field, such that its JSON `text` can be made again.
    #[inline(always)]
    pub fn push_field<'a>(&mut self, field: Field, text: impl FnOnce() -> &'a [u8]) {
        if let Some(int) = field.int() {
            return self.push(Item::Int(int));
        }
        match text() {
            [] => self.push_gap(MISSING),
            [_, text @ .., _] if field.is_plain_text() && self.parts.kind == Kind::Text => {
                self.add_text(|out| out.extend_from_slice(text));
                self.count_value();
            }
            text => self.push_json(text, field.number()),
        }
    }

    /// The same for valid JSON `text`. `number` may save reading it.
    pub fn push_json(&mut self, text: &[u8], number: Option<Fixed>) {
        match text {
            b"null" => self.push_gap(NULL),
            _ if self.parts.kind == Kind::Json => self.push(Item::Json(text)),
            [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => self.push(Item::Text(inner)),
            [b'0'..=b'9' | b'-', ..] if text.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E')) => {
                self.push_fraction(text, number);
            }
            [b'0'..=b'9' | b'-', ..] if let Some(int) = parse_int(text).filter(|_| text != b"-0") => {
                self.push(Item::Int(int));
            }
            _ => self.push(Item::Json(text)),
        }
    }

    fn push_fraction(&mut self, text: &[u8], number: Option<Fixed>) {
        let float = match number.and_then(Fixed::quick_f64).map_or_else(|| Json::parse(text), Json::Float) {
            Json::Float(float) if float.is_finite() => float,
            _ => return self.push(Item::Json(text)),
        };
        if !self.has_value() {
            self.convert_to(Kind::Float);
            (0..std::mem::take(&mut self.rows)).for_each(|_| {
                self.add_text(|out| out.extend_from_slice(b"null"));
                self.rows += 1;
            });
        } else if self.parts.kind != Kind::Float || self.parts.ends.is_empty() {
            return self.push(Item::Json(text));
        }
        self.parts.data.extend_from_slice(&float.to_le_bytes());
        self.add_text(|out| out.extend_from_slice(text));
        self.count_value();
    }

    #[inline(always)]
    fn count_value(&mut self) {
        if !self.parts.gaps.is_empty() {
            self.parts.gaps.push(0);
        }
        self.rows += 1;
    }

    #[inline(always)]
    fn add_text(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.rows > 0 {
            self.parts.text.push(if self.parts.kind == Kind::Text { 0 } else { b',' });
        }
        write(&mut self.parts.text);
        self.parts.ends.extend_from_slice(&(self.parts.text.len() as u32).to_le_bytes());
    }

    #[inline(always)]
    fn add_bytes(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.parts.data);
        self.parts.ends.extend_from_slice(&(self.parts.data.len() as u32).to_le_bytes());
    }

    #[inline]
    fn push_gap(&mut self, gap: u8) {
        let kind = self.parts.kind;
        if matches!(kind, Kind::Integer | Kind::Float) {
            self.parts.data.extend_from_slice(&[0; 8]);
        }
        match kind {
            Kind::Binary => self.add_bytes(|_| {}),
            Kind::Text => self.add_text(|_| {}),
            Kind::Integer | Kind::Float if self.parts.ends.is_empty() => {}
            _ => self.add_text(|out| out.extend_from_slice(b"null")),
        }
        self.parts.gaps.resize(self.rows, 0);
        self.parts.gaps.push(gap);
        self.rows += 1;
    }

    fn has_value(&self) -> bool {
        self.parts.gaps.len() < self.rows || self.parts.gaps.contains(&0)
    }

    #[inline(never)]
    fn push_other(&mut self, item: Item<'_>) {
        self.convert_to(match item {
            _ if self.has_value() => Kind::Json,
            Item::Int(_) => Kind::Integer,
            Item::Float(_) => Kind::Float,
            Item::Text(text) if !text.contains(&0) => Kind::Text,
            _ => Kind::Json,
        });
        self.push(item);
    }

    /// Changes its kind, to JSON unless it has no value yet.
    fn convert_to(&mut self, kind: Kind) {
        let old = std::mem::replace(self, Self::new(kind));
        for row in 0..old.rows {
            self.push(match old.get(row) {
                Item::Float(_) if !old.parts.ends.is_empty() => {
                    let (start, end) = old.bounds(row);
                    Item::Json(&old.parts.text[start..end])
                }
                item => item,
            });
        }
    }

    /// A copy of some rows, which is of the same kind.
    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        let mut part = Self::new(self.parts.kind);
        rows.for_each(|row| part.push(self.get(row)));
        part
    }

    /// Drops the rows from number `rows` on.
    pub fn truncate(&mut self, rows: usize) {
        self.rows = self.rows.min(rows);
        let end = self.rows.checked_sub(1).filter(|_| !self.parts.ends.is_empty());
        let end = end.map_or(0, |last| self.bounds(last).1);
        let Parts { kind, gaps, data, text, ends } = &mut self.parts;
        gaps.truncate(rows);
        data.truncate(if *kind == Kind::Binary { end } else { 8 * rows });
        text.truncate(end);
        ends.truncate(4 * rows);
    }

    /// Drops all rows, and starts again with this `kind`.
    pub fn reset(&mut self, kind: Kind) {
        self.truncate(0);
        self.parts.kind = kind;
        self.parts.text.shrink_to(2 * crate::limits::BATCH_BYTES);
    }
}

/// The `ends` of a column that came without them.
fn find_ends(Parts { kind, text, .. }: &Parts) -> Result<Vec<u8>, &'static str> {
    let mut ends = Vec::new();
    let mut add = |end: usize| ends.extend_from_slice(&(end as u32).to_le_bytes());
    if *kind == Kind::Text {
        memchr::memchr_iter(0, text).chain([text.len()]).for_each(add);
    } else {
        let mut values = text.as_slice();
        while !values.is_empty() {
            let length = json::value_length(values).ok_or("its text is not JSON")?;
            add(text.len() - values.len() + length);
            values = values.get(length + 1..).unwrap_or_default();
        }
    }
    Ok(ends)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXTS: [&str; 14] = [
        "",
        "null",
        "7",
        "-0",
        "1.50",
        "-2e3",
        "1e999",
        "99999999999999999999",
        "\"\"",
        "\"é\"",
        "\"a\\u0000\"",
        "true",
        "[1,\",\"]",
        "{}",
    ];

    fn column_of(texts: &[&str]) -> Values {
        let mut values = Values::default();
        texts.iter().for_each(|text| values.push_field(Field::new(0, text.len() as u32), || text.as_bytes()));
        values
    }

    fn text_at(values: &Values, row: usize) -> String {
        let mut out = Vec::new();
        match values.get(row) {
            Item::Missing => {}
            Item::Float(_) => out.extend(&values.parts.text[values.bounds(row).0..values.bounds(row).1]),
            item => item.write(&mut out),
        }
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_column_is_typed_while_its_values_agree() {
        let kind = |texts: &[&str]| column_of(texts).parts.kind;
        assert_eq!(kind(&["null", "1", ""]), Kind::Integer);
        assert_eq!(kind(&["", "1.5", "null", "2e1"]), Kind::Float);
        assert_eq!(kind(&["null", "\"a\""]), Kind::Text);
        assert_eq!([kind(&["1", "1.5"]), kind(&["\"a\"", "\"\\n\""])], [Kind::Json; 2]);
        assert_eq!(column_of(&["null", "0.1"]).get(1), Item::Float(0.1));
    }

    #[test]
    fn every_field_keeps_its_text_and_the_layout_holds() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let few = [(); 3].map(|()| rng.choice(TEXTS).unwrap());
            let texts: Vec<_> = (0..rng.usize(..6)).map(|_| rng.choice(few).unwrap()).collect();
            let mut values = column_of(&[&texts[..], &few[..rng.usize(..2)]].concat());
            values.truncate(texts.len());
            assert_eq!((0..values.len()).map(|row| text_at(&values, row)).collect::<Vec<_>>(), texts);
            for ends in [values.parts.ends.clone(), Vec::new()] {
                let again = Values::checked(Parts { ends, ..values.parts.clone() }, texts.len()).unwrap();
                assert!((0..texts.len()).all(|row| again.get(row) == values.get(row)), "{texts:?}");
            }
        }
    }

    #[test]
    fn fuzz_columns() {
        wasmill_fuzz::fuzz("columns", 20_000, |rng, bytes| {
            let mut parts = column_of(&[(); 3].map(|()| rng.choice(TEXTS).unwrap())).parts;
            parts.kind = rng.choice([parts.kind, parts.kind, Kind::Binary, Kind::Text]).unwrap();
            let buffer =
                rng.choice([&mut parts.gaps, &mut parts.data, &mut parts.text, &mut parts.ends]).unwrap();
            wasmill_fuzz::mutate(buffer, &[], rng);
            bytes.clone_from(buffer);
            let values = Values::checked(parts, 3);
            values.iter().for_each(|values| (0..3).for_each(|row| values.get(row).write(&mut Vec::new())));
            values.is_ok()
        });
    }
}
