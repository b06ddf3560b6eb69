//! One validating pass over a record that finds the fields a plan needs.
//!
//! Of two members with the same name it takes the last.

use std::sync::Arc;

use smallvec::SmallVec;

use super::grammar::{ScanError, Scanned, fail, object, skip_space, typed_value, value};
use super::simd::{Instructions, Lanes, Work};
use super::template::{Cursor, Template};
use super::value::unescape;
use crate::batch::{BadRecord, Batch, Checked, Columns, Field, PADDING, Row};
use crate::key::are_same;
use crate::plan::MAIN;

/// Records with optional members follow one of a few templates.
const MOST_TEMPLATES: usize = 4;
/// The least and the most records that follow no template before one of them becomes a template.
const PATIENCE: [u32; 2] = [4, 1024];
/// So many records are read side by side, which keeps them in the nearest cache.
const TILE: usize = 64;
/// So many tiles are read with no template after one in which few records followed any.
const REST: u32 = 15;
/// A longer record makes no template, which bounds a scanner's memory.
const LONGEST_TEMPLATE: usize = 64 << 10;

/// A member that is wanted for itself, for members inside it, or both.
#[derive(Clone, Debug, Default)]
struct Wanted {
    name: Vec<u8>,
    columns: Vec<usize>,
    inner: Vec<Wanted>,
}

impl Wanted {
    fn add<'a>(
        level: &mut Vec<Wanted>,
        name: &'a str,
        mut rest: impl Iterator<Item = &'a str>,
        column: usize,
    ) {
        let index = level.iter().position(|wanted| wanted.name == name.as_bytes()).unwrap_or_else(|| {
            level.push(Wanted { name: name.into(), ..Wanted::default() });
            level.len() - 1
        });
        match rest.next() {
            Some(next) => Self::add(&mut level[index].inner, next, rest, column),
            None => level[index].columns.push(column),
        }
    }

    /// Undoes what an earlier member of the same name gave.
    fn forget_inner(&self, record_spans: &mut [Field], within: Field) {
        for inner in &self.inner {
            for &column in &inner.columns {
                if record_spans[column].start > within.start && record_spans[column].end < within.end {
                    record_spans[column] = Field::default();
                }
            }
            inner.forget_inner(record_spans, within);
        }
    }
}

/// Each list of names that `path` may stand for, since a name may have dots of its own. So that
/// they stay few, only the last name may have them before a path's last eight parts.
pub fn readings(path: &str) -> Vec<Vec<&str>> {
    let is_long = path.matches('.').count() >= 8;
    let mut all = vec![vec![path]];
    for (at, _) in path.match_indices('.').take(if is_long { 1 } else { usize::MAX }) {
        all.extend(readings(&path[at + 1..]).into_iter().map(|rest| [vec![&path[..at]], rest].concat()));
    }
    all
}

/// Finds a fixed list of fields in records.
#[derive(Clone, Debug)]
pub struct Scanner {
    wanted: Vec<Wanted>,
    names: Vec<String>,
    /// The columns of the last table that it was given, and the number of each path among them.
    table: (Columns, Vec<Option<usize>>),
    /// The fields of the record that was scanned alone.
    found: Vec<Field>,
    /// One for each path, then one for each member that has wanted members inside.
    columns: usize,
    paths: usize,
    has_times: bool,
    /// Those that more records follow drift to the front.
    templates: Vec<Template>,
    /// How many records have followed none since the last was made, and at how many the next is.
    misses: u32,
    patience: u32,
    /// For how many more tiles no template is tried, since hardly any record followed one.
    resting: u32,
    instructions: Instructions,
    /// A copy of that record, with padding after it.
    padded: Vec<u8>,
}

impl Scanner {
    /// A path is a member's name, or names joined by dots for a member of a nested object. A
    /// name that itself has dots matches too; see [`readings`].
    pub fn new<S: AsRef<str>>(paths: &[S]) -> Self {
        let mut wanted = Vec::new();
        for (column, path) in paths.iter().map(AsRef::as_ref).enumerate() {
            for names in readings(path) {
                Wanted::add(&mut wanted, names[0], names[1..].iter().copied(), column);
            }
        }
        let mut columns = paths.len();
        track_parents(&mut wanted, &mut columns);
        Self {
            wanted,
            names: paths.iter().map(|path| path.as_ref().to_owned()).collect(),
            table: (Columns::default(), vec![None; paths.len().max(1)]),
            found: vec![Field::default(); paths.len()],
            columns,
            paths: paths.len(),
            has_times: false,
            templates: Vec::new(),
            misses: 0,
            patience: PATIENCE[0],
            resting: 0,
            instructions: Instructions::widest(),
            padded: Vec::new(),
        }
    }

    /// Checks that `record` is one JSON value, and returns a field for each path.
    pub fn scan(&mut self, record: &[u8]) -> Result<&[Field], ScanError> {
        let mut found = std::mem::take(&mut self.found);
        let mut outcome = Ok(());
        found.fill(Field::default());
        if record.len() > LONGEST_TEMPLATE {
            outcome = self.scan_afresh(record, &mut found);
        } else {
            let mut padded = std::mem::take(&mut self.padded);
            record.clone_into(&mut padded);
            padded.extend([0; PADDING]);
            let cursor = Cursor { text: &padded, length: record.len() as u32, ..Cursor::default() };
            self.scan_tile(&mut [cursor], false, &mut found, |_, error| outcome = Err(error));
            self.padded = padded;
        }
        self.found = found;
        outcome.map(|()| &self.found[..])
    }

    /// Says that its first path is the time of the main output's records.
    pub fn expect_times(&mut self) {
        self.has_times = true;
    }

    /// Gives its fields to the rows of `batch` that leave by `port`, and takes them from the others.
    pub fn scan_batch(&mut self, batch: &mut Batch, port: u16) {
        self.find_fields(batch, port);
        if self.has_times {
            batch.type_times();
        }
    }

    fn find_fields(&mut self, batch: &mut Batch, port: u16) {
        // Where no field is wanted, one still tells a valid record from an invalid one.
        let width = self.paths.max(1);
        let are_utf8 = match batch.checked() {
            Some(Checked::Table(columns)) if port == MAIN && !batch.is_scanned() => {
                if !Arc::ptr_eq(columns, &self.table.0) {
                    let number =
                        |path: usize| columns.iter().position(|name| Some(name) == self.names.get(path));
                    self.table = (columns.clone(), (0..width).map(number).collect());
                }
                let is_inside =
                    |(path, number): (&String, &Option<usize>)| number.is_none() && path.contains('.');
                if !self.names.iter().zip(&self.table.1).any(is_inside) {
                    return batch.select_fields(&self.table.1);
                }
                true
            }
            checked => checked.is_some(),
        };
        let (mut records, fields) = batch.start_scan(port, width);
        let mut tile = [Cursor::default(); TILE];
        let mut has_invalid = false;
        for fields in fields.chunks_mut(TILE * width) {
            let tile = &mut tile[..fields.len() / width];
            for ((cursor, (text, length)), first_field) in
                tile.iter_mut().zip(&mut records).zip((0..).step_by(width))
            {
                *cursor = Cursor { text, length, at: 0, first_field };
            }
            self.scan_tile(tile, are_utf8, fields, |own, _| {
                own[..width].fill(Field::INVALID);
                has_invalid = true;
            });
        }
        drop(records);
        batch.may_have_invalid = has_invalid;
    }

    /// Adds `row` to `batch` with these fields in place of its own. If there are none, it need not be JSON.
    pub fn push_row(&mut self, row: Row<'_>, batch: &mut Batch) -> Result<(), BadRecord> {
        let fields = if self.paths == 0 { Ok(&[][..]) } else { self.scan(row.value) };
        batch.push_row(Row { fields: fields.map_err(|error| BadRecord::of(row, error.to_string()))?, ..row });
        Ok(())
    }

    /// Sets those of `fields` that the records have, which are all missing beforehand. `refuse` gets the fields from
    /// those of an invalid record on.
    fn scan_tile(
        &mut self,
        mut cursors: &mut [Cursor<'_>],
        are_utf8: bool,
        fields: &mut [Field],
        mut refuse: impl FnMut(&mut [Field], ScanError),
    ) {
        let mut most_followed = 0;
        let is_resting = self.resting > 0;
        self.resting -= u32::from(is_resting);
        for number in 0..if is_resting { 0 } else { self.templates.len() } {
            self.instructions.run(Following { template: &self.templates[number], cursors, are_utf8, fields });
            let mut left = 0;
            for index in 0..cursors.len() {
                if cursors[index].at != cursors[index].length {
                    fields[cursors[index].first_field..][..self.paths].fill(Field::default());
                    cursors[left] = Cursor { at: 0, ..cursors[index] };
                    left += 1;
                }
            }
            let followed = cursors.len() - left;
            if number > 0 && followed > most_followed {
                self.templates.swap(number - 1, number);
            }
            most_followed = most_followed.max(followed);
            cursors = &mut cursors[..left];
            if left == 0 {
                return;
            }
        }
        if !is_resting && self.patience == PATIENCE[1] && cursors.len() > TILE * 3 / 4 {
            self.resting = REST;
        }
        // One template at most is made at a time, since the others may be of the same shape.
        self.misses = self.misses.saturating_add(cursors.len() as u32);
        for cursor in cursors {
            let fields = &mut fields[cursor.first_field..];
            self.scan_afresh(cursor.record(), fields).unwrap_or_else(|error| refuse(fields, error));
        }
    }

    #[inline(never)]
    fn scan_afresh(&mut self, record: &[u8], fields: &mut [Field]) -> Result<(), ScanError> {
        let mut found = SmallVec::<[Field; 16]>::from_elem(Field::default(), self.columns);
        let start = skip_space(record, 0);
        let is_object = record.get(start) == Some(&b'{');
        let end = match is_object {
            true => wanted_object(record, start, 1, &self.wanted, &mut found)?,
            false => value(record, start, 0)?,
        };
        let end = skip_space(record, end);
        if end != record.len() {
            return fail("text after the value", end);
        }
        fields[..self.paths].copy_from_slice(&found[..self.paths]);
        if self.misses >= self.patience {
            self.misses = 0;
            let is_fit = is_object && record.len() <= LONGEST_TEMPLATE && !Self::is_ambiguous(record, start);
            self.learn(is_fit.then(|| Template::of(record, start, &found, self.paths)).flatten());
        }
        Ok(())
    }

    /// Whether a name comes twice in an object, so that which member a path stands for may depend on the values.
    fn is_ambiguous(record: &[u8], at: usize) -> bool {
        let mut names = Vec::new();
        let mut has_twins = false;
        let _ = object(record, at, 1, |name, _, start| {
            names.push(unescape(name));
            has_twins |= record[start] == b'{' && Self::is_ambiguous(record, start);
            value(record, start, 1)
        });
        names.sort_unstable();
        has_twins || names.windows(2).any(|pair| pair[0] == pair[1])
    }

    fn learn(&mut self, template: Option<Template>) {
        // Where members come in any order, templates only cost time. So ever fewer are made, and one is tried.
        if template.is_none() || self.templates.len() == MOST_TEMPLATES || self.patience == PATIENCE[1] {
            self.patience = PATIENCE[1].min(4 * self.patience);
            self.templates.truncate(if self.patience == PATIENCE[1] { 1 } else { MOST_TEMPLATES - 1 });
        }
        self.templates.extend(template);
    }
}

struct Following<'a, 'text> {
    template: &'a Template,
    cursors: &'a mut [Cursor<'text>],
    are_utf8: bool,
    fields: &'a mut [Field],
}

impl Work for Following<'_, '_> {
    type Outcome = ();

    #[inline(always)]
    fn run(self, lanes: &impl Lanes) {
        self.template.follow(self.cursors, self.are_utf8, self.fields, lanes);
    }
}

/// Gives every member with wanted members inside a column, which shows when it comes twice.
fn track_parents(level: &mut [Wanted], columns: &mut usize) {
    for wanted in level.iter_mut().filter(|wanted| !wanted.inner.is_empty()) {
        wanted.columns.push(*columns);
        *columns += 1;
        track_parents(&mut wanted.inner, columns);
    }
}

fn wanted_object(text: &[u8], at: usize, depth: usize, wanted: &[Wanted], spans: &mut [Field]) -> Scanned {
    object(
        text,
        at,
        depth,
        #[inline(always)]
        |name, escaped, start| {
            let found = if escaped {
                find_escaped(wanted, name)
            } else {
                wanted.iter().find(|wanted| are_same(&wanted.name, name))
            };
            match found {
                Some(found) => wanted_value(text, start, depth, found, spans),
                None => value(text, start, depth),
            }
        },
    )
}

#[inline]
fn wanted_value(text: &[u8], start: usize, depth: usize, wanted: &Wanted, spans: &mut [Field]) -> Scanned {
    let field = match wanted.inner.is_empty() {
        true => typed_value(text, start, depth)?,
        false => Field::new(start as u32, nested(text, start, depth, wanted, spans)? as u32),
    };
    for &column in &wanted.columns {
        spans[column] = field;
    }
    Ok(field.end as usize)
}

#[cold]
fn find_escaped<'a>(wanted: &'a [Wanted], name: &[u8]) -> Option<&'a Wanted> {
    let name = unescape(name);
    wanted.iter().find(|wanted| wanted.name == name.as_bytes())
}

#[inline(never)]
fn nested(text: &[u8], at: usize, depth: usize, parent: &Wanted, spans: &mut [Field]) -> Scanned {
    if let Some(&own) = parent.columns.last()
        && spans[own] != Field::default()
    {
        parent.forget_inner(spans, spans[own]);
    }
    match text.get(at) {
        Some(b'{') => wanted_object(text, at, depth + 1, &parent.inner, spans),
        _ => value(text, at, depth),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{Header, Origin};
    use crate::json::Fixed;
    use crate::limits::MAX_DEPTH;
    use serde_json::Value;

    const PATHS: [&str; 5] = ["a", "é", "n.x", "n.y.z", "n"];
    const SAMPLES: [&str; 9] = [
        r#"{"é":12345678.00000001,"n":{"x":0.5,"y":{"z":1234567890123456}},"a":123456789}"#,
        r#"{"n":{"y":null,"x":"é€😀"},"a":0,"z":{}}"#,
        r#"{"n":{"y":{"z":19.90},"x":{"a":1}},"a":"\"","é":-3}"#,
        r#"{"a":1234567890123456789012345678901234,"a name that is longer than one block":"and a text that is longer than one, too","é":7}"#,
        r#"{"a":-12.50,"\u00e9":"\ud83d\ude00 é\n","n":{"x":[1,{"a":2}],"y":{"z":null}},"pad":"0123456789abcdef"}"#,
        r#" { "n" : { "x" : 1 , "y" : { "z" : 2 } } , "a" : true , "n" : { "y" : 7 } , "a" : 1e2 } "#,
        r#"{"a":12345678901234567890,"é":"","n":0}"#,
        r#"[false,{"a":0},"x"]"#,
        "{}",
    ];

    #[test]
    fn mutated_records_get_the_answers_of_serde_json() {
        for instructions in [Instructions::BASELINE, Instructions::widest()] {
            hold_to_serde_json(&PATHS, instructions);
            hold_to_serde_json(&PATHS[..2], instructions);
        }
    }

    fn hold_to_serde_json(paths: &[&str], instructions: Instructions) {
        let mut scanner = Scanner { instructions, ..Scanner::new(paths) };
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabet = b"{}[]\",:\\u019a-+. \tn\x00\x1f\x7f\xc3\xa9\xff";
        let mut typed = 0;
        for round in 0..50_000 {
            if round % 500 == 0 {
                scanner = Scanner { instructions, ..Scanner::new(paths) };
            }
            // Runs of one sample let the scanner take it, or a mutant of it, as its template.
            let mut record = SAMPLES[round / 100 % SAMPLES.len()].as_bytes().to_vec();
            for _ in 0..rng.usize(..3) {
                let at = rng.usize(..record.len());
                let byte = alphabet[rng.usize(..alphabet.len())];
                match rng.u8(..3) {
                    0 => record[at] = byte,
                    1 => record.insert(at, byte),
                    _ => drop(record.remove(at)),
                }
            }
            // What follows a record may be just what it lacks.
            let after = [&b"\"}"[..], b"}", b"1}", b""][rng.usize(..4)].repeat(rng.usize(..40));
            let mut batch = Batch::default();
            let text = [&record[..], &after].concat();
            record.truncate(if rng.u8(..8) == 0 { rng.usize(..=record.len()) } else { usize::MAX });
            let shown = String::from_utf8_lossy(&record);
            let header = Header::new(Origin::NONE);
            batch.push_parts(
                &text,
                [(header, 0..record.len()), (header, record.len()..text.len())].into_iter(),
            );
            if str::from_utf8(&record).is_ok() && rng.bool() {
                batch.note_checked(2, &Checked::Utf8);
            }
            batch.headers_mut()[1].port = 1;
            scanner.scan_batch(&mut batch, 0);
            match (
                serde_json::from_slice::<Value>(&record),
                batch.is_valid(0).then(|| batch.fields(0)).ok_or(()),
            ) {
                (Ok(tree), Ok(spans)) => {
                    for (path, span) in paths.iter().zip(spans) {
                        let expected = path.split('.').try_fold(&tree, |value, name| value.get(name));
                        let found =
                            span.of(&record).map(|text| serde_json::from_slice::<Value>(text).unwrap());
                        assert_eq!(found.as_ref(), expected, "{path} in {shown}");
                        let text = span.of(&record).unwrap_or_default();
                        assert!(
                            span.number().is_none_or(|number| Fixed::parse(text) == Some(number)),
                            "{shown}"
                        );
                        assert!(
                            !span.is_plain_text() || text[0] == b'"' && !text.contains(&b'\\'),
                            "{shown}"
                        );
                        typed += usize::from(span.number().is_some());
                    }
                }
                (Err(_), Err(_)) => {}
                (Err(error), Ok(_)) if error.to_string().contains("out of range") => {}
                (expected, found) => panic!("{shown}: {expected:?} but {found:?}"),
            }
        }
        assert!(typed > 3000, "only {typed} numbers followed a template");
    }

    #[test]
    fn a_name_with_a_dot_matches_its_path() {
        for record in [r#"{"a.b.c":7}"#, r#"{"a":{"b.c":7}}"#, r#"{"a.b":{"c":7}}"#, r#"{"a":{"b":{"c":7}}}"#]
        {
            let record = record.as_bytes();
            assert_eq!(Scanner::new(&["a.b.c"]).scan(record).unwrap()[0].of(record), Some(&b"7"[..]));
        }
        assert!(readings(&["a"; 60].join(".")).len() < 200);
    }

    #[test]
    fn a_field_is_found_inside_a_member_that_was_null_in_the_template() {
        let mut scanner = Scanner::new(&["n.x"]);
        (0..50).for_each(|_| assert!(scanner.scan(br#"{"n":null}"#).unwrap()[0].is_missing()));
        assert_eq!(
            scanner.scan(br#"{"n":{"x":1}}"#).unwrap()[0],
            Field::of_number(10, 11, Fixed::parse(b"1"))
        );
    }

    #[test]
    fn depth_is_bounded() {
        let nest = |depth| ["[".repeat(depth), "]".repeat(depth)].concat();
        let mut scanner = Scanner::new(&["a"]);
        assert!(scanner.scan(nest(MAX_DEPTH).as_bytes()).is_ok());
        let error = scanner.scan(nest(1_000_000).as_bytes()).unwrap_err();
        assert!(error.to_string().contains(&format!("more than {MAX_DEPTH} deep")));
    }
}
