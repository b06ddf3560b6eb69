//! Works out a table's delimiter, header and decimal mark from its first rows.

use anyhow::{Context, Result, bail};

use super::cell::NULLS;
use super::number::{Marks, Number, Role};
use super::split::{Found, Splitter};
use super::{Dialect, Settings, letters};
use crate::format::read::Format;
use crate::log;

/// When two fit equally well the earlier wins, since commas also turn up in text and numbers.
const DELIMITERS: [u8; 4] = *b"\t;,|";
const SAMPLE_ROWS: usize = 200;
const TITLE_ROWS: usize = 20;
const UNSURE: Marks = Marks { point: Role::Unsure, comma: Role::Unsure };

/// The start of an input.
pub struct Sample<'a> {
    pub text: &'a [u8],
    pub newline: u8,
    /// Whether waiting would not make it longer.
    pub is_whole: bool,
    /// Whether it is all of the input.
    pub is_all: bool,
    /// What messages call the input.
    pub name: &'a str,
}

struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has_data(&self) -> bool {
        self.cells.iter().any(|cell| is_data(cell))
    }

    fn is_comment(&self) -> bool {
        self.cells.first().is_some_and(|cell| cell.starts_with("# "))
    }
}

/// Whether a cell is a number or a date. A year is as likely to be the name of a column.
fn is_data(cell: &str) -> bool {
    let is_figure = cell.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,:/ TZ".contains(&byte));
    let starts_with_digit = cell.trim_start_matches('-').starts_with(|c: char| c.is_ascii_digit());
    is_figure && starts_with_digit && !matches!(cell.parse(), Ok(1900..=2100))
}

/// The dialect of the table, or `None` while too little of it has been written to tell.
pub fn detect(
    sample: &Sample<'_>,
    format: Format,
    settings: &Settings,
    fields: &[String],
) -> Result<Option<Dialect>> {
    let mut start = sample.text.iter().filter(|byte| !byte.is_ascii_whitespace()).copied();
    let is_json = matches!([start.next(), start.next()], [Some(b'{'), Some(b'"')] | [Some(b'['), Some(b'{')]);
    if is_json && settings.header.is_none() && settings.header_line.is_none() {
        bail!("it looks like JSON, not a table; set `format` to \"json\", or `header_line` if it is a table");
    }
    // Excel reads and writes such a first line.
    let announced = match sample.text {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] if delimiter.is_ascii() => Some(*delimiter),
        _ => None,
    };
    let first_line = settings.header_line.unwrap_or(1 + u64::from(announced.is_some()));
    let rows_with = |delimiter| {
        let splitter =
            Splitter { delimiter, newline: sample.newline, quoted: settings.quoted.unwrap_or(true) };
        split_rows(sample, splitter, first_line)
    };
    let fallback = if format == Format::Tsv { b'\t' } else { b',' };
    let expected = (format == Format::Tsv && sample.text.contains(&b'\t')).then_some(b'\t');
    let delimiter = settings.delimiter.or(announced).or(expected).unwrap_or_else(|| {
        let fits = DELIMITERS.iter().rev().map(|&delimiter| (delimiter, usual_width(&rows_with(delimiter))));
        let best = fits.filter(|(_, (width, _))| *width > 1).max_by_key(|(_, (_, rows))| *rows);
        best.map_or(fallback, |(delimiter, _)| delimiter)
    });
    let rows = rows_with(delimiter);
    let (width, rows_of_width) = usual_width(&rows);
    let is_told = settings.header.is_some() || settings.header_line.is_some();
    let is_enough = if is_told { !rows.is_empty() } else { rows_of_width > 1 || rows.len() > 3 };
    if !is_enough && !sample.is_whole {
        return Ok(None);
    }
    let name = log::excerpt(sample.name.as_bytes());
    let header_line = match (settings.header_line, &settings.header) {
        (Some(line), _) => line,
        (None, Some(_)) => first_line - 1,
        (None, None) => {
            let declared = settings.columns.iter().map(|column| &column.name);
            let wanted: Vec<_> = fields.iter().chain(declared).map(|name| letters(name)).collect();
            let header = find_header(&rows, width, &wanted)?;
            let line = rows.get(header).map_or(first_line, |row| row.line);
            if header > 0 {
                log::info(format_args!(
                    "{name}: the header is taken from line {line}, and what is above it is skipped; `header_line` \
                     sets another"
                ));
            }
            if let Some(second) = second_header(rows.get(header + 1..).unwrap_or_default()) {
                settings.warned_of_header.get_or_init(|| {
                    log::warn(format_args!(
                        "{name}: line {second} has words where later rows have figures, and is read as a record; if \
                         it is the header, set `header_line = {second}`"
                    ));
                });
            }
            line
        }
    };
    let data = rows.iter().filter(|row| row.line > header_line).flat_map(|row| &row.cells);
    let marks = settings.decimal.map_or_else(|| find_marks(data.clone(), delimiter), Marks::grouped);
    let is_number = |cell: &str, marks| !matches!(Number::parse(cell, marks, false), Ok(None));
    if marks.comma == Role::Text
        && settings.columns.is_empty()
        && let Some(cell) = data.filter(|cell| !is_number(cell, marks)).find(|cell| is_number(cell, UNSURE))
    {
        settings.warned_of_commas.get_or_init(|| {
            log::warn(format_args!(
                "{name}: cells such as `{}` are read as text; if they are numbers, set `decimal` to \",\" or \".\", \
                 whichever the file uses",
                log::excerpt(cell.as_bytes())
            ));
        });
    }
    Ok(Some(Dialect { delimiter, marks, header_line, header: None }))
}

/// The sample's rows from `first_line` on, but for those that are empty or broken.
fn split_rows(sample: &Sample<'_>, splitter: Splitter, first_line: u64) -> Vec<Row> {
    let (mut text, mut line) = (sample.text, 1);
    let (mut rows, mut cells) = (Vec::new(), Vec::new());
    while !text.is_empty() && rows.len() < SAMPLE_ROWS {
        let length = match (line >= first_line).then(|| splitter.split(text, sample.is_all, &mut cells)) {
            Some(Found::Row(length)) => {
                if cells.iter().any(|cell| !cell.is_empty()) {
                    let cells =
                        cells.iter().map(|cell| String::from_utf8_lossy(cell.bytes(text)).into_owned());
                    rows.push(Row { line, cells: cells.collect() });
                }
                length
            }
            broken => {
                let end = memchr::memchr(sample.newline, text);
                // If it is passed over as a title, the user must hear of that.
                if broken.is_some() && end.is_some() && rows.is_empty() {
                    rows.push(Row { line, cells: Vec::new() });
                }
                end.map_or(text.len(), |end| end + 1)
            }
        };
        line += memchr::memchr_iter(sample.newline, &text[..length]).count() as u64;
        text = &text[length..];
    }
    rows
}

/// The table's number of columns, and how many rows have it. It is 1 only if most rows say so.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let with_count = |width| (width, rows.iter().filter(|row| row.cells.len() == width).count());
    let widths = rows.iter().map(|row| row.cells.len()).filter(|&width| width > 1);
    let commonest = widths.map(with_count).max_by_key(|&(width, count)| (count, width));
    let single = with_count(1);
    // A few lines of title can outnumber the rows of a short table.
    let ends_in_table = |&(width, count): &(usize, usize)| {
        count > 1 && rows.iter().skip_while(|row| row.cells.len() == 1).all(|row| row.cells.len() == width)
    };
    commonest.filter(|usual| single.1 * 2 <= rows.len() || ends_in_table(usual)).unwrap_or(single)
}

/// Which row is the header: the fullest one above the first row of data.
fn find_header(rows: &[Row], width: usize, wanted: &[String]) -> Result<usize> {
    let fullest = rows.iter().filter(|row| row.cells.len() == width).map(Row::filled).max().unwrap_or(0);
    let is_title = |row: &Row| row.filled() < fullest && (row.filled() <= 2 || row.filled() * 2 <= fullest);
    let matches = |row: &Row| {
        row.cells
            .iter()
            .map(|cell| letters(cell))
            .filter(|name| !name.is_empty() && wanted.contains(name))
            .count()
    };
    let Some(first_data) = rows.iter().position(|row| !is_title(row) && row.has_data()) else {
        let untitled = rows.iter().position(|row| !is_title(row)).unwrap_or(0);
        // With nothing but text to go by, a short header is told from a title by its names.
        let named = rows[..untitled]
            .iter()
            .position(|row| row.filled() > 1 && matches(row) > matches(&rows[untitled]));
        return Ok(named.unwrap_or(untitled));
    };
    let above =
        rows[..first_data].iter().enumerate().filter(|(_, row)| row.filled() > 1 || row.cells.len() == width);
    match above.rev().max_by_key(|(_, row)| (matches(row) > 0 && !is_title(row), !row.is_comment(), row.filled())) {
        Some((_, row)) if is_title(row) && matches(&rows[first_data]) > matches(row) => Ok(first_data),
        Some((header, _)) => Ok(header),
        None if matches(&rows[first_data]) > 0 => Ok(first_data),
        // A title may have a date in it.
        None => rows.iter().take(TITLE_ROWS).position(|row| !row.has_data() && matches(row) > 0).with_context(|| {
            format!(
                "line {} has numbers or dates, and no header comes before it; name the columns with `header = \
                 [\"…\"]`, or set `header_line` to the number of the header's line",
                rows[first_data].line
            )
        }),
    }
}

/// The line of the first of `rows`, if it has words in every column where all the others have figures.
fn second_header(rows: &[Row]) -> Option<u64> {
    let (first, others) = rows.split_first().filter(|(_, others)| !others.is_empty())?;
    let has_figures =
        |column| others.iter().all(|row| row.cells.get(column).is_some_and(|cell: &String| is_data(cell)));
    let is_word = |cell: &str| cell.contains(char::is_alphabetic) && !NULLS.contains(&cell);
    let mut above_figures = (0..first.cells.len()).filter(|&column| has_figures(column)).peekable();
    (above_figures.peek().is_some()
        && !first.has_data()
        && above_figures.all(|column| is_word(&first.cells[column])))
    .then_some(first.line)
}

/// The decimal mark is a comma only in a table with semicolons. Cells that can be read in just one
/// way settle how the others are read.
fn find_marks<'a>(cells: impl Iterator<Item = &'a String> + Clone, delimiter: u8) -> Marks {
    let shapes = |marks: Marks, decimal: char| {
        let marked = cells
            .clone()
            .filter(move |cell| cell.rfind(['.', ',']).is_some_and(|at| cell[at..].starts_with(decimal)));
        let numbers = marked.filter_map(move |cell| Number::parse(cell, marks, false).ok().flatten());
        numbers.map(Number::shape).max().unwrap_or_default()
    };
    let (has_points, points_are_grouped) = shapes(UNSURE, '.');
    let (has_commas, commas_are_grouped) = shapes(UNSURE, ',');
    match delimiter {
        b';' if commas_are_grouped && !has_points => Marks::grouped(b','),
        _ if points_are_grouped && !has_commas => Marks::grouped(b'.'),
        b';' if has_points && !has_commas => Marks { point: Role::Decimal, ..UNSURE },
        b';' => Marks { comma: Role::Decimal, ..UNSURE },
        _ => Marks { point: Role::Decimal, comma: Role::Text },
    }
}
