//! The subfolder that a row goes to, made from its fields and its event time, or its window's start.

use std::fmt::Write;

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use wasmill_core::batch::Row;
use wasmill_core::json::{Json, members, missing_field};
use wasmill_core::manifest::{Setting, Table};
use wasmill_core::operator::WindowStart;
use wasmill_core::plan::{Shape, TimeUse, Upstream};
use wasmill_core::time::{Timestamp, is_usable, rfc3339};
use wasmill_core::timestamp::TimeFormat;

use crate::file_source::metadata::NULL_PARTITIONS;

/// File systems allow no longer name.
const MAX_NAME_BYTES: usize = 255;

enum Piece {
    /// Text with `%` directives for the time.
    Pattern(String),
    /// A field's path, and its number in the sink's input.
    Field(String, usize),
}

/// How rows are put in subfolders.
#[derive(Setting)]
pub struct Layout {
    /// Subfolders, from strftime directives and `{field}`.
    folders: Option<String>,
    /// The zone for `folders`. Default that of the window or the source, or UTC.
    #[setting(name = "timezone")]
    zone: Option<TimeZone>,
    /// Those of `folders`. With none there are no subfolders.
    #[setting(skip)]
    pieces: Vec<Piece>,
}

/// What one writer keeps between rows.
#[derive(Default)]
pub struct Scratch {
    /// The second and the offset for which `texts` holds each pattern's text.
    moment: Option<(i64, Option<i32>)>,
    texts: Vec<String>,
    /// The text of each field of `path`, with a line break after it. Most rows go where the one before went.
    values: Vec<u8>,
    path: String,
}

impl Layout {
    /// Parses `folders`, and asks in `shape` for what that needs.
    pub fn define(self, table: &Table<'_>, shape: &mut Shape) -> Self {
        let pieces =
            self.folders.as_ref().and_then(|template| table.report("folders", parse(template, shape)));
        Self { pieces: pieces.unwrap_or_default(), ..self }
    }

    /// A subfolder as it could be, but for the fields' values.
    pub fn sample(&self) -> String {
        let text = |piece: &Piece| match piece {
            Piece::Pattern(pattern) => {
                render(pattern, 0, self.zone.as_ref().unwrap_or(&TimeZone::UTC)).unwrap_or_default()
            }
            Piece::Field(..) => String::new(),
        };
        self.pieces.iter().map(text).collect()
    }

    /// How many subfolders deep the files lie.
    pub fn depth(&self) -> usize {
        self.sample().matches('/').count() + usize::from(!self.pieces.is_empty())
    }

    /// A bound of the records' range that has times of the same subfolder on both sides.
    pub fn cut(&self, upstream: &Upstream) -> Option<Timestamp> {
        let patterns = |time: Timestamp| {
            let zone = self.zone_at(time, None, upstream);
            let text = |piece: &Piece| match piece {
                Piece::Pattern(pattern) => render(pattern, time, &zone).ok(),
                Piece::Field(..) => None,
            };
            Vec::from_iter(self.pieces.iter().map(text))
        };
        let bounds = [upstream.range.start, upstream.range.end];
        bounds.into_iter().find(|&bound| is_usable(bound) && patterns(bound - 1) == patterns(bound))
    }

    /// The zone in which to read `time`. A window's result has the `offset` of that window's own.
    fn zone_at(&self, time: Timestamp, offset: Option<i32>, upstream: &Upstream) -> TimeZone {
        let usual = self.zone.clone().or_else(|| upstream.zone.clone()).unwrap_or(TimeZone::UTC);
        let own =
            offset.filter(|_| self.zone.is_none()).and_then(|seconds| Offset::from_seconds(seconds).ok());
        // The two differ only where windows of several zones meet.
        let instant = jiff::Timestamp::from_millisecond(time).unwrap_or_default();
        own.filter(|own| *own != usual.to_offset(instant)).map_or(usual, TimeZone::fixed)
    }

    /// The subfolder of `row`, or why it has none.
    #[inline]
    pub fn subfolder<'a>(
        &self,
        row: Row<'_>,
        upstream: &Upstream,
        scratch: &'a mut Scratch,
    ) -> Result<&'a str, String> {
        if self.pieces.is_empty() {
            return Ok("");
        }
        let start = upstream.has_windows.then(|| window_start(row)).flatten();
        let (time, offset) = start.map_or((row.header.time, None), |start| (start.time, start.offset));
        let moment = Some((time.div_euclid(1000), offset));
        if scratch.moment != moment {
            let zone = self.zone_at(time, offset, upstream);
            let text = |piece: &Piece| match piece {
                Piece::Pattern(pattern) => render(pattern, time, &zone),
                Piece::Field(..) => Ok(String::new()),
            };
            scratch.texts = self.pieces.iter().map(text).collect::<Result<_, _>>()?;
            scratch.moment = moment;
        } else if self
            .values(row)
            .try_fold(&scratch.values[..], |rest, value| rest.strip_prefix(value?)?.strip_prefix(b"\n"))
            .is_some_and(<[u8]>::is_empty)
            && !scratch.path.is_empty()
        {
            return Ok(&scratch.path);
        }
        let mut path = std::mem::take(&mut scratch.path);
        self.write(row, &scratch.texts, &mut path)?;
        scratch.path = path;
        scratch.values.clear();
        scratch.values.extend(self.values(row).flatten().flat_map(|value| value.iter().chain(b"\n")));
        Ok(&scratch.path)
    }

    fn values<'a>(&self, row: Row<'a>) -> impl Iterator<Item = Option<&'a [u8]>> {
        self.pieces.iter().filter_map(move |piece| {
            if let Piece::Field(_, number) = piece { Some(row.field(*number)) } else { None }
        })
    }

    /// Makes `subfolder` that of `row`, given the `texts` of the patterns.
    fn write(&self, row: Row<'_>, texts: &[String], subfolder: &mut String) -> Result<(), String> {
        subfolder.clear();
        for (piece, text) in self.pieces.iter().zip(texts) {
            subfolder.push_str(text);
            if let Piece::Field(path, number) = piece {
                let value = row
                    .field(*number)
                    .ok_or_else(|| format!("`folders`: {}", missing_field(path, row.value)))?;
                match Json::parse(value) {
                    Json::Text(text) => escape(&text, subfolder),
                    _ => escape(&String::from_utf8_lossy(value), subfolder),
                }
            }
        }
        if subfolder.len() > MAX_NAME_BYTES && subfolder.split('/').any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(format!(
                "`folders` gives it a folder whose name is over {MAX_NAME_BYTES} bytes long"
            ));
        }
        Ok(())
    }
}

/// The start of the window whose result `row` is. One that has waited in state, as in a `sort`, has
/// only its field to tell.
fn window_start(row: Row<'_>) -> Option<WindowStart> {
    WindowStart::of(row.header.origin).or_else(|| {
        let mut field = None;
        members(row.value, |name, value| field = field.or((name == "window_start").then_some(value))).ok()?;
        Some(WindowStart { time: TimeFormat::default().parse(field?).ok()?, offset: None })
    })
}

fn parse(template: &str, shape: &mut Shape) -> Result<Vec<Piece>, String> {
    let template = template.trim_end_matches('/');
    if template.split('/').any(|name| name.is_empty() || name.starts_with('.')) {
        return Err(
            "expected subfolders of `path` whose names do not start with a dot, such as \"%Y-%m-%d/%H\""
                .into(),
        );
    }
    let mut pieces = Vec::new();
    for (index, text) in template.split('{').enumerate() {
        let pattern = match text.split_once('}').filter(|(path, _)| !path.is_empty()) {
            Some((path, pattern)) if index > 0 => {
                let number = shape.inputs.first_mut().map_or(0, |input| input.field(path));
                pieces.push(Piece::Field(path.to_owned(), number));
                pattern
            }
            _ if index > 0 => return Err("expected a field's name and a `}` after each `{`".to_owned()),
            _ => text,
        };
        if render(pattern, 0, &TimeZone::UTC)?.contains(char::is_control) {
            return Err("a folder's name cannot have a control character".to_owned());
        }
        if pattern.contains('%') {
            shape.time = TimeUse::Dates;
        }
        pieces.push(Piece::Pattern(pattern.to_owned()));
    }
    Ok(pieces)
}

fn render(pattern: &str, time: Timestamp, zone: &TimeZone) -> Result<String, String> {
    if !pattern.contains('%') {
        return Ok(pattern.to_owned());
    }
    let instant = jiff::Timestamp::from_second(time.div_euclid(1000))
        .map_err(|_| format!("its time, {}, is too far off for `folders`", rfc3339(time)))?;
    BrokenDownTime::from(&instant.to_zoned_datetime(zone.clone()))
        .to_string(pattern)
        .map_err(|error| error.to_string())
}

/// Appends a value so that it is one plain name: it can neither lead out of the folder nor hide.
fn escape(value: &str, path: &mut String) {
    if value.is_empty() {
        path.push_str("empty");
    }
    if NULL_PARTITIONS.contains(&value) && path.ends_with('=') {
        return path.push_str(value);
    }
    for (at, c) in value.char_indices() {
        if c.is_alphanumeric() || c == '-' || (at > 0 && matches!(c, '.' | '_')) {
            path.push(c);
        } else {
            // Writing to a string cannot fail.
            c.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(path, "%{byte:02X}"));
        }
    }
}
