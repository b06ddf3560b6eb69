//! Buffers an input's text, hands it to the right decoder, and keeps count of what was taken.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::cursor::{Cursor, MARK};
use super::unpack::{Bytes, Text};
use super::{Format, Settings, csv, json, lines};
use crate::batch::{Batch, Origin};
use crate::error::Verdict;

/// How much is read at a time.
const CHUNK: usize = 128 << 10;
/// The layout is decided from this much text at most.
const SAMPLE: usize = 256 << 10;
/// The start of the text has a checksum of its own, which tells inputs apart without reading them.
const HEAD: u64 = 4 << 10;
/// A few megabytes can expand to more text than is worth looking through for the next record.
const MAX_BARREN_BYTES: u64 = 4 << 30;

/// How far an input has been read. Checkpoints store it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// Counts bytes of text, after unpacking.
    offset: u64,
    newlines: u64,
    head_crc: u32,
    crc: u32,
    plain: bool,
    /// Whether lines end in a lone carriage return.
    returns: bool,
    skipping: bool,
    /// Whether the last record was taken without its line's end.
    unterminated: bool,
    layout: Option<Layout>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Layout {
    Lines,
    JsonLines,
    JsonValues(json::Values),
    Csv(csv::Dialect),
}

impl Progress {
    /// So much of the start of a text has a checksum of its own.
    pub const HEAD: usize = HEAD as usize;

    /// The length and the checksum of the start of what was taken.
    pub fn head(&self) -> (usize, u32) {
        (self.offset.min(HEAD) as usize, self.head_crc)
    }

    /// Whether as much was taken as that checksum covers.
    pub fn has_whole_head(&self) -> bool {
        self.offset >= HEAD
    }

    /// Whether `text` starts as the text that was taken does.
    pub fn starts(&self, text: &[u8]) -> bool {
        text.get(..self.head().0).is_some_and(|head| crc32fast::hash(head) == self.head_crc)
    }

    /// How many bytes of text were taken.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The line that is read next.
    pub fn line(&self) -> u64 {
        self.newlines + 1
    }

    /// Whether the input needs no unpacking, so that [`Progress::offset`] can be sought in it.
    pub fn is_plain(&self) -> bool {
        self.plain
    }

    fn advance(&mut self, taken: &[u8]) {
        let extend = |crc, bytes| {
            let mut hasher = crc32fast::Hasher::new_with_initial(crc);
            hasher.update(bytes);
            hasher.finalize()
        };
        if self.offset < HEAD {
            self.head_crc = extend(self.head_crc, &taken[..taken.len().min((HEAD - self.offset) as usize)]);
        }
        self.crc = extend(self.crc, taken);
        self.offset += taken.len() as u64;
    }
}

/// What a reader has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// It can be read again at once.
    More,
    /// Its input has nothing for now.
    Dry,
    /// Nothing, ever.
    End,
}

/// Reads the records of one input.
pub struct Reader {
    input: Text,
    format: Format,
    settings: Arc<Settings>,
    fields: Arc<[String]>,
    name: String,
    place: u32,
    progress: Progress,
    rows: Option<csv::Rows>,
    /// `buffer[start..end]` was read and not yet taken.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Whether the buffer may hold another whole record.
    has_records: bool,
    /// Whether the buffer is known to be UTF-8, so that no record of it has to be checked.
    is_utf8: bool,
    /// How much text was taken since the last record.
    barren_bytes: u64,
    ended: bool,
    /// Why the input broke off. It is reported once the whole records before it are out.
    failure: Option<io::Error>,
    record: Vec<u8>,
}

impl Reader {
    /// Reads `bytes` from their start. `fields` are the names that a CSV header is matched to.
    pub fn new(bytes: Bytes, format: Format, settings: Arc<Settings>, fields: Arc<[String]>) -> Self {
        Self {
            input: Text::new(bytes, settings.encoding),
            format,
            settings,
            fields,
            name: String::new(),
            place: 0,
            progress: Progress::default(),
            rows: None,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            has_records: false,
            is_utf8: false,
            barren_bytes: 0,
            ended: false,
            failure: None,
            record: Vec::new(),
        }
    }

    /// Sets what messages call the input, and the place in its records' origins.
    pub fn set_name(&mut self, name: &str, place: u32) {
        name.clone_into(&mut self.name);
        self.place = place;
    }

    /// Whether its input has turned out to be compressed.
    pub fn is_compressed(&self) -> bool {
        self.input.is_compressed()
    }

    /// How far it has come.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Whether it holds text that is not yet a whole record.
    pub fn is_in_record(&self) -> bool {
        !self.unread().strip_prefix(MARK).unwrap_or(self.unread()).trim_ascii_start().is_empty()
    }

    /// The text that it has buffered and not yet made into records.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The start of a new reader's text, or as much of it as there is so far.
    pub fn head(&mut self) -> Result<&[u8]> {
        self.fill()?;
        if self.unread().len() < Progress::HEAD && self.failure.is_some() {
            self.fill()?;
        }
        Ok(&self.unread()[..self.unread().len().min(Progress::HEAD)])
    }

    /// The length and the checksum of all of a new reader's text.
    pub fn checksum(mut self) -> Result<(u64, u32)> {
        self.skip_to(u64::MAX).map(|_| (self.progress.offset, self.progress.crc))
    }

    /// Brings a new reader to `earlier` by going through the text before it, unless that differs.
    pub fn replay(mut self, earlier: &Progress) -> Result<Option<Self>> {
        let is_same = self.skip_to(earlier.offset)? && self.progress.crc == earlier.crc;
        (self.progress, self.has_records) = (earlier.clone(), true);
        Ok(is_same.then_some(self))
    }

    /// Puts a new reader at `earlier`, given plain bytes that start at its offset.
    pub fn jump(self, rest: Bytes, earlier: &Progress) -> Self {
        Self { input: Text::plain(rest), progress: earlier.clone(), start: 0, end: 0, ended: false, ..self }
    }

    fn skip_to(&mut self, offset: u64) -> Result<bool> {
        while self.progress.offset < offset {
            self.fill()?;
            let count = (offset - self.progress.offset).min((self.end - self.start) as u64) as usize;
            if count == 0 && self.failure.is_none() {
                return Ok(false);
            }
            self.progress.advance(&self.buffer[self.start..][..count]);
            self.start += count;
        }
        Ok(true)
    }

    /// Adds records to `batch`, after a bounded amount of work. With `settled`, a last line that has
    /// no end is taken as whole, though the input may yet grow.
    pub fn read(&mut self, batch: &mut Batch, max_rows: usize, settled: bool) -> Result<Step> {
        let is_dry = !self.has_records && self.fill()?;
        let ended = self.ended || (is_dry && settled && self.failure.is_none());
        let (offset, rows) = (self.progress.offset, batch.len());
        if self.progress.layout.is_none() {
            self.detect(is_dry, ended)?;
        }
        self.decode(batch, max_rows, is_dry, ended)?;
        self.has_records = batch.is_full(max_rows);
        self.barren_bytes =
            if batch.len() > rows { 0 } else { self.barren_bytes + self.progress.offset - offset };
        ensure!(
            self.barren_bytes <= MAX_BARREN_BYTES || !self.is_compressed(),
            "it expands to more than {} GiB with no record, at line {}; to read it all the same, unpack it first",
            MAX_BARREN_BYTES >> 30,
            self.progress.line()
        );
        if self.has_records || self.failure.is_some() || !(is_dry || self.ended) {
            return Ok(Step::More);
        }
        // Thousands of inputs may be waiting at once.
        self.buffer.truncate(self.end);
        self.buffer.drain(..self.start);
        self.buffer.shrink_to(2 * self.buffer.len());
        (self.start, self.end, self.record) = (0, self.buffer.len(), Vec::new());
        Ok(if self.ended { Step::End } else { Step::Dry })
    }

    /// Reads on, and returns whether the input ran dry.
    fn fill(&mut self) -> Result<bool> {
        match self.failure.take() {
            Some(error) if error.raw_os_error().is_some() => return Err(Verdict::Passing.mark(error)),
            Some(error) => return Err(error.into()),
            None => {}
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        // A long record is looked through again after each fill, so the fills grow with it.
        let goal = self.end + CHUNK.max(self.end / 4);
        let mut is_dry = false;
        while !self.ended && !is_dry && self.end < goal {
            if self.end == self.buffer.len() {
                self.buffer.resize(goal.min(self.end + self.end.max(CHUNK / 32)), 0);
            }
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => self.ended = true,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => is_dry = true,
                Err(error) => (is_dry, self.failure) = (true, Some(error)),
            }
        }
        self.is_utf8 = simdutf8::basic::from_utf8(self.unread()).is_ok();
        Ok(is_dry)
    }

    /// Decides the layout if the text allows. That waits for a whole sample unless the input is dry,
    /// so for a given file the answer does not depend on how it was read.
    fn detect(&mut self, is_dry: bool, ended: bool) -> Result<()> {
        let text = &self.buffer[self.start..self.end];
        let is_whole = ended || text.len() > SAMPLE;
        let is_blank =
            text.len() <= SAMPLE && text.strip_prefix(MARK).unwrap_or(text).trim_ascii().is_empty();
        if is_blank || !(is_whole || is_dry) {
            return Ok(());
        }
        let sample = &text[..text.len().min(SAMPLE)];
        let is_all = ended && sample.len() == text.len();
        let sample = sample.strip_prefix(MARK).unwrap_or(sample);
        let has_newline = sample.contains(&b'\n');
        // A return at the very end may be half of a CRLF.
        let returns =
            !has_newline && sample[..sample.len().saturating_sub(usize::from(!is_all))].contains(&b'\r');
        let newline = if returns { b'\r' } else { b'\n' };
        self.progress.layout = match self.format {
            Format::Lines => (has_newline || is_whole).then_some(Layout::Lines),
            Format::Json => json::spans_lines(sample, is_whole).map(|spans| {
                if spans { Layout::JsonValues(json::Values::default()) } else { Layout::JsonLines }
            }),
            Format::Csv | Format::Tsv => {
                let sample = csv::Sample { text: sample, newline, is_whole, is_all, name: &self.name };
                csv::detect(&sample, self.format, &self.settings.csv, &self.fields)?.map(Layout::Csv)
            }
        };
        self.progress.returns = returns;
        Ok(())
    }

    fn decode(&mut self, batch: &mut Batch, max_rows: usize, is_dry: bool, ended: bool) -> Result<()> {
        let progress = &mut self.progress;
        let text = &self.buffer[self.start..self.end];
        let newline = if progress.returns { b'\r' } else { b'\n' };
        let origin = Origin { place: self.place, position: progress.line() };
        let (skipping, is_utf8) = (progress.skipping, self.is_utf8);
        let mut cursor = Cursor { text, ended, is_utf8, origin, newline, skipping, batch, max_rows };
        if progress.unterminated && !text.starts_with(b"\n") && !text.starts_with(b"\r") {
            if let Some(rest) = cursor.next_line() {
                let cause = "this goes on from a last line that was read before it was complete; follow files that \
                             are still being written with `follow = true` and `order = \"any\"`";
                cursor.refuse(rest.text, rest.origin, cause);
            }
            cursor.max_rows = if cursor.text.len() == text.len() { 0 } else { max_rows };
        }
        match &mut progress.layout {
            None => return Ok(()),
            Some(Layout::Lines) => lines::decode(&mut cursor, &mut self.record),
            Some(Layout::JsonLines) => json::decode_lines(&mut cursor, is_dry),
            Some(Layout::JsonValues(values)) => values.decode(&mut cursor, &mut self.record),
            Some(Layout::Csv(dialect)) => {
                let rows = self
                    .rows
                    .get_or_insert_with(|| csv::Rows::new(self.settings.clone(), self.fields.clone()));
                rows.decode(dialect, &mut cursor, &mut self.record)?;
            }
        }
        let taken = &text[..text.len() - cursor.text.len()];
        if let Some(&last) = taken.last() {
            let by_line = matches!(progress.layout, Some(Layout::Lines | Layout::Csv(_)));
            progress.unterminated = by_line && last != newline && !cursor.skipping && cursor.text.is_empty();
        }
        (progress.newlines, progress.skipping) = (cursor.origin.position - 1, cursor.skipping);
        progress.plain = self.input.is_plain();
        progress.advance(taken);
        self.start += taken.len();
        Ok(())
    }
}
