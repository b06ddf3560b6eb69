//! One validating pass over a record that finds the fields a plan needs.
//!
//! Of two members with the same name it takes the last.

use super::grammar::{ScanError, Scanned, fail, object, skip_space, value};
use super::simd::{Block, Instructions, LANES, Test, Work};
use super::template::{Template, plain_value};
use super::value::unescape;
use crate::batch::{BadRecord, Batch, Row, Span};

/// After this many records in a row that differ from the template, the last becomes the template.
const MOST_MISSES: u32 = 16;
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
    fn forget_inner(&self, record_spans: &mut [Span], within: Span) {
        for inner in &self.inner {
            for &column in &inner.columns {
                if record_spans[column].start > within.start && record_spans[column].end < within.end {
                    record_spans[column] = Span::default();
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
    /// A column for each path, then one for each top-level member that has wanted members inside.
    spans: Vec<Span>,
    paths: usize,
    template: Option<Template<Want>>,
    /// Whether the last record followed the template.
    has_followed: bool,
    misses: u32,
    instructions: Instructions,
    /// A copy of a record that had no block of text after it.
    padded: Vec<u8>,
}

/// What is wanted of one member of the template.
#[derive(Clone, Copy, Debug)]
enum Want {
    Nothing,
    Column(usize),
    /// More than one column: see this entry of [`Scanner::wanted`].
    Several(usize),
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
        let spans = vec![Span::default(); columns];
        let (template, has_followed, padded) = Default::default();
        let paths = paths.len();
        let instructions = Instructions::widest();
        Self { wanted, spans, paths, template, has_followed, misses: MOST_MISSES, instructions, padded }
    }

    /// Checks that `record` is one JSON value, and returns a span for each path.
    #[inline]
    pub fn scan(&mut self, record: &[u8]) -> Result<&[Span], ScanError> {
        self.scan_start(record, record.len())
    }

    /// Scans the record in the first `length` bytes of `text`. Any bytes after it save a copy.
    #[inline(always)]
    pub fn scan_start(&mut self, text: &[u8], length: usize) -> Result<&[Span], ScanError> {
        self.has_followed = self.follow_template(text, length).is_some();
        if self.has_followed {
            self.misses = 0;
        } else {
            self.scan_afresh(&text[..length])?;
        }
        Ok(&self.spans[..self.paths])
    }

    /// Finds the fields of each row of `batch`, unless that has been done; see [`Batch::scanned`].
    pub fn scan_batch(&mut self, batch: &mut Batch) {
        batch.scan_with(|text, length, spans| {
            self.scan_start(text, length).map(|found| spans.extend(found)).is_ok()
        });
    }

    /// Adds `row` to `batch` with these fields in place of its own. If there are none, it need not be JSON.
    pub fn push_row(&mut self, row: Row<'_>, batch: &mut Batch) -> Result<(), BadRecord> {
        let spans = if self.paths == 0 { Ok(&[][..]) } else { self.scan(row.value) };
        batch.push_row(Row { spans: spans.map_err(|error| BadRecord::of(row, error.to_string()))?, ..row });
        Ok(())
    }

    /// Scans a record that is valid and differs from the template only in its values.
    #[inline(always)]
    fn follow_template(&mut self, text: &[u8], length: usize) -> Option<()> {
        let template = self.template.as_ref().filter(|_| length <= LONGEST_TEMPLATE)?;
        // A record that followed it has left the same columns filled, unless some are nested.
        if !self.has_followed || self.spans.len() > self.paths {
            self.spans.fill(Span::default());
        }
        let text = text.get(..length + LANES).unwrap_or_else(|| {
            self.padded.clear();
            self.padded.extend_from_slice(text);
            self.padded.extend_from_slice(&[0; LANES]);
            &self.padded
        });
        self.instructions.run(Following {
            template,
            wanted: &self.wanted,
            spans: &mut self.spans,
            text,
            length,
        })
    }

    #[inline(never)]
    fn scan_afresh(&mut self, record: &[u8]) -> Result<(), ScanError> {
        self.spans.fill(Span::default());
        let start = skip_space(record, 0);
        let is_object = record.get(start) == Some(&b'{');
        let end = match is_object {
            true => wanted_object(record, start, 1, &self.wanted, &mut self.spans)?,
            false => value(record, start, 0)?,
        };
        let end = skip_space(record, end);
        if end != record.len() {
            return fail("text after the value", end);
        }
        self.misses = self.misses.saturating_add(1);
        if self.misses > MOST_MISSES && is_object && record.len() <= LONGEST_TEMPLATE {
            self.template = Some(self.template_of(record, start)?);
            self.misses = 0;
        }
        Ok(())
    }

    fn template_of(&self, record: &[u8], at: usize) -> Result<Template<Want>, ScanError> {
        let mut values = Vec::new();
        object(record, at, 1, |name, _, start| {
            let name = unescape(name);
            let end = value(record, start, 1)?;
            let found = self.wanted.iter().enumerate().find(|(_, wanted)| wanted.name == name.as_bytes());
            let want = found.map_or(Want::Nothing, |(index, wanted)| match wanted.columns[..] {
                [column] if wanted.inner.is_empty() => Want::Column(column),
                _ => Want::Several(index),
            });
            values.push((start..end, want));
            Ok(end)
        })?;
        Ok(Template::of(record, values))
    }
}

/// The record in the first `length` bytes of `text`, to be held against a template.
struct Following<'a> {
    template: &'a Template<Want>,
    wanted: &'a [Wanted],
    spans: &'a mut [Span],
    text: &'a [u8],
    length: usize,
}

impl Work for Following<'_> {
    type Outcome = Option<()>;

    #[inline(always)]
    fn run(
        mut self,
        equal: impl Fn(&Block, &Block) -> u32,
        text_stops: impl Test,
        non_digits: impl Test,
    ) -> Option<()> {
        let text = self.text;
        let mut end = 0;
        for &(ref lead, want) in &self.template.members {
            let start = lead.skip(text, end, &equal)?;
            end = match (plain_value(text, start, &text_stops, &non_digits), want) {
                (None, _) | (_, Want::Several(_)) => self.any_value(start as usize, want)? as u32,
                (Some(end), _) => end,
            };
            if let Want::Column(column) = want {
                self.spans[column] = Span { start, end };
            }
        }
        (self.template.ending.skip(text, end, &equal)? as usize == self.length).then_some(())
    }
}

impl Following<'_> {
    /// The end of a top-level member's value. It is not inlined, to keep the template's loop small.
    #[inline(never)]
    fn any_value(&mut self, at: usize, want: Want) -> Option<usize> {
        let record = self.text.get(..self.length).filter(|record| at < record.len())?;
        match want {
            Want::Several(index) => wanted_value(record, at, 1, &self.wanted[index], self.spans).ok(),
            _ => value(record, at, 1).ok(),
        }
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

fn wanted_object(text: &[u8], at: usize, depth: usize, wanted: &[Wanted], spans: &mut [Span]) -> Scanned {
    object(
        text,
        at,
        depth,
        #[inline(always)]
        |name, escaped, start| {
            let found = if escaped {
                find_escaped(wanted, name)
            } else {
                wanted
                    .iter()
                    .find(|w| w.name.len() == name.len() && w.name.iter().zip(name).all(|(a, b)| a == b))
            };
            match found {
                Some(found) => wanted_value(text, start, depth, found, spans),
                None => value(text, start, depth),
            }
        },
    )
}

#[inline]
fn wanted_value(text: &[u8], start: usize, depth: usize, wanted: &Wanted, spans: &mut [Span]) -> Scanned {
    let end = match wanted.inner.is_empty() {
        true => value(text, start, depth)?,
        false => nested(text, start, depth, wanted, spans)?,
    };
    for &column in &wanted.columns {
        spans[column] = Span { start: start as u32, end: end as u32 };
    }
    Ok(end)
}

#[cold]
fn find_escaped<'a>(wanted: &'a [Wanted], name: &[u8]) -> Option<&'a Wanted> {
    let name = unescape(name);
    wanted.iter().find(|wanted| wanted.name == name.as_bytes())
}

#[inline(never)]
fn nested(text: &[u8], at: usize, depth: usize, parent: &Wanted, spans: &mut [Span]) -> Scanned {
    if let Some(&own) = parent.columns.last()
        && spans[own] != Span::default()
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
    use crate::limits::MAX_DEPTH;
    use serde_json::Value;

    const PATHS: [&str; 5] = ["a", "é", "n.x", "n.y.z", "n"];
    const SAMPLES: [&str; 6] = [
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
        for round in 0..50_000 {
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
            let text = [&record[..], &after].concat();
            record.truncate(if rng.u8(..8) == 0 { rng.usize(..=record.len()) } else { usize::MAX });
            let shown = String::from_utf8_lossy(&record);
            match (serde_json::from_slice::<Value>(&record), scanner.scan_start(&text, record.len())) {
                (Ok(tree), Ok(spans)) => {
                    for (path, span) in paths.iter().zip(spans) {
                        let expected = path.split('.').try_fold(&tree, |value, name| value.get(name));
                        let found =
                            span.of(&record).map(|text| serde_json::from_slice::<Value>(text).unwrap());
                        assert_eq!(found.as_ref(), expected, "{path} in {shown}");
                    }
                }
                (Err(_), Err(_)) => {}
                (Err(error), Ok(_)) if error.to_string().contains("out of range") => {}
                (expected, found) => panic!("{shown}: {expected:?} but {found:?}"),
            }
        }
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
    fn depth_is_bounded() {
        let nest = |depth| ["[".repeat(depth), "]".repeat(depth)].concat();
        let mut scanner = Scanner::new(&["a"]);
        assert!(scanner.scan(nest(MAX_DEPTH).as_bytes()).is_ok());
        let error = scanner.scan(nest(1_000_000).as_bytes()).unwrap_err();
        assert!(error.to_string().contains(&format!("more than {MAX_DEPTH} deep")));
    }
}
