//! Buffers an input's text, passes it to its format's decoder, and tracks how much has been consumed.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use anyhow::{Result, ensure};
use wasmill_core::batch::{Batch, Origin, PADDING};
use wasmill_core::error::ErrorClass;
use wasmill_core::source::Undecoded;

use super::columns::TypeInference;
use super::cursor::{Cursor, MARK, zeros};
use super::progress::{Layout, Progress};
use super::unpack::{Bytes, Text};
use super::{Decoder, Sample, Settings};
use crate::json_lines::{Lines, first_lines};
use crate::{Content, Format};

/// How much is read at a time.
const CHUNK: usize = 128 << 10;
/// The layout is decided from this much text at most.
const SAMPLE: usize = 256 << 10;
/// A column that a reader finds without a type gets it from this much text at most.
pub const LOOK_AHEAD: usize = 4 << 20;
/// Fewer rows than this are decoded at once. They are asked for by a task that must not be given more.
pub const LEAST_UNDECODED: usize = 256;
/// A few megabytes can expand to more text than is worth looking through for the next record.
const MAX_BARREN_BYTES: u64 = 4 << 30;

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
pub struct RecordReader {
    input: Text,
    format: &'static Format,
    decoder: Box<dyn Decoder>,
    settings: Arc<Settings>,
    name: String,
    place: u32,
    progress: Progress,
    /// Where cells are counted, while it reads a sample.
    inference: Option<TypeInference>,
    /// `buffer[start..end]` was read and not yet taken.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Whether the buffer may hold another whole record.
    has_records: bool,
    /// Whether the buffer is known to be UTF-8 up to its last ASCII byte, so that no record which ends in it has to be
    /// checked. What follows may be part of a character.
    is_utf8: bool,
    /// Whether the buffer has been filled since the decoder saw it.
    has_grown: bool,
    /// How much text was taken since the last record.
    barren_bytes: u64,
    ended: bool,
    /// Why the input broke off. It is reported once the whole records before it are out.
    failure: Option<io::Error>,
}

impl RecordReader {
    /// Reads `bytes` from their start.
    pub fn new(bytes: Bytes, format: &'static Format, settings: Arc<Settings>) -> Self {
        Self {
            input: if format.content.language().is_some() {
                Text::binary(bytes)
            } else {
                Text::new(bytes, settings.encoding)
            },
            format,
            decoder: format.decoder(&settings),
            settings,
            name: String::new(),
            place: 0,
            progress: Progress::default(),
            inference: None,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            has_records: false,
            is_utf8: false,
            has_grown: false,
            barren_bytes: 0,
            ended: false,
            failure: None,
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

    /// Goes through all of a new reader's text, only to know its length and its checksums.
    pub fn skim(mut self) -> Result<Progress> {
        self.skip_to(u64::MAX).map(|_| self.progress)
    }

    /// Brings a new reader to `earlier` by going through the text before it, unless that differs.
    pub fn replay(mut self, earlier: &Progress) -> Result<Option<Self>> {
        let is_same = self.skip_to(earlier.offset)? && self.progress.crc == earlier.crc;
        Ok(is_same.then(|| Self { has_records: true, ..self.resumed(earlier) }))
    }

    /// Puts a new reader at `earlier`, given plain bytes that start at its offset.
    pub fn jump(self, rest: Bytes, earlier: &Progress) -> Self {
        Self { input: Text::plain(rest), start: 0, end: 0, ended: false, ..self.resumed(earlier) }
    }

    fn resumed(self, earlier: &Progress) -> Self {
        let format = earlier.layout.as_ref().map_or(self.format, Layout::format);
        Self { format, decoder: format.decoder(&self.settings), progress: earlier.clone(), ..self }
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
        self.read_buffered(batch, max_rows, is_dry, settled)
    }

    /// Like [`RecordReader::read`] of an input that has not settled. In the midst of JSON Lines it takes whole lines, and
    /// leaves it to the caller to fill the empty `batch` from them.
    pub fn read_undecoded(
        &mut self,
        batch: &mut Batch,
        max_rows: usize,
    ) -> Result<(Step, Option<Undecoded>)> {
        let is_dry = !self.has_records && self.fill()?;
        let Progress { layout, skipping, unterminated, returns, .. } = &self.progress;
        let is_usual = matches!(layout, Some(Layout::JsonLines))
            && !(is_dry || self.ended || *skipping || *unterminated || self.failure.is_some())
            && self.unread().starts_with(b"{");
        let newline = if *returns { b'\r' } else { b'\n' };
        let may_defer = is_usual && max_rows >= LEAST_UNDECODED && batch.is_empty() && batch.bad.is_empty();
        let (length @ 1.., count) =
            first_lines(if may_defer { self.unread() } else { &[] }, newline, max_rows)
        else {
            return Ok((self.read_buffered(batch, max_rows, is_dry, false)?, None));
        };
        let origin = Origin { place: self.place, position: self.progress.line() };
        let lines = Lines { settings: self.settings.clone(), origin, newline, count };
        let taken = &self.buffer[self.start..][..length];
        let mut text = batch.take_memory();
        text.reserve(length + PADDING);
        text.extend_from_slice(taken);
        self.progress.advance(taken);
        self.progress.newlines += count as u64;
        self.progress.plain = self.input.is_plain();
        self.start += length;
        self.barren_bytes = 0;
        // A short rest waits for the next fill.
        self.has_records = self.unread().len() >= length;
        let decode =
            move |text, batch: &mut Batch, scanner: Option<&mut _>| lines.decode(text, batch, scanner);
        Ok((Step::More, Some(Undecoded { text, decode: Box::new(decode) })))
    }

    fn read_buffered(
        &mut self,
        batch: &mut Batch,
        max_rows: usize,
        is_dry: bool,
        settled: bool,
    ) -> Result<Step> {
        let ended = self.ended || (is_dry && settled && self.failure.is_none());
        let offset = self.progress.offset;
        let rows = batch.len();
        if self.progress.layout.is_none() {
            self.detect(is_dry, ended)?;
        }
        while self.decode(batch, max_rows, is_dry, ended)? {
            self.settle_ahead(is_dry, ended)?;
        }
        // A look ahead may have come to the end, which makes a last line whole.
        self.has_records = batch.is_full(max_rows) || (self.ended && !ended);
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
        self.start = 0;
        self.end = self.buffer.len();
        Ok(if self.ended { Step::End } else { Step::Dry })
    }

    /// Counts the cells in about `length` bytes of text, or in as much as there is for now, and returns
    /// how much it read. It stops at a fault, which the reader that makes the records will report.
    pub(super) fn sample(mut self, inference: &mut TypeInference, length: u64) -> u64 {
        let start = self.progress.offset;
        let mut batch = Batch::default();
        self.inference = Some(std::mem::take(inference));
        while matches!(self.read(&mut batch, usize::MAX, false), Ok(Step::More))
            && self.progress.offset - start < length
        {
            batch.clear();
        }
        *inference = self.inference.unwrap_or_default();
        self.progress.offset - start
    }

    /// Settles the types of columns from the text that comes next. With `ended`, all of it is buffered.
    fn settle_ahead(&mut self, is_dry: bool, ended: bool) -> Result<()> {
        let mut has_more = !(is_dry || ended || self.ended) && self.failure.is_none();
        while has_more && self.unread().len() < LOOK_AHEAD {
            has_more = !self.fill()? && !self.ended;
        }
        let text = io::Cursor::new(self.unread().to_vec());
        let rest: Bytes = if ended || self.ended { Box::new(text) } else { Box::new(text.chain(Stalled)) };
        let ahead = Self::new(Box::new(io::empty()), self.format, self.settings.clone());
        let mut inference = TypeInference::default();
        ahead.jump(rest, &self.progress).sample(&mut inference, u64::MAX);
        self.settings.columns.settle(&inference);
        Ok(())
    }

    /// Reads on, and returns whether the input ran dry.
    fn fill(&mut self) -> Result<bool> {
        match self.failure.take() {
            Some(error) if error.raw_os_error().is_some() => return Err(ErrorClass::Retryable.mark(error)),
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
        self.has_grown = true;
        Ok(is_dry)
    }

    /// Decides the layout if the text allows. That waits for a whole sample unless the input is dry,
    /// so for a given file the answer does not depend on how it was read.
    fn detect(&mut self, is_dry: bool, ended: bool) -> Result<()> {
        let is_text = self.format.content.language().is_none();
        // There may be gigabytes of these.
        let padding = if is_text { zeros(self.unread()) } else { 0 };
        let (padding, text) = self.buffer[self.start..self.end].split_at(padding);
        self.progress.advance(padding);
        self.progress.plain = self.input.is_plain();
        self.start += padding.len();
        let is_whole = ended || text.len() > SAMPLE;
        let is_blank =
            text.len() <= SAMPLE && text.strip_prefix(MARK).unwrap_or(text).trim_ascii().is_empty();
        if is_text && (is_blank || !(is_whole || is_dry)) {
            return Ok(());
        }
        let sample = &text[..text.len().min(SAMPLE)];
        let is_all = ended && sample.len() == text.len();
        let sample = sample.strip_prefix(MARK).unwrap_or(sample);
        // A return at the very end may be half of a CRLF.
        let returns = !sample.contains(&b'\n')
            && sample[..sample.len().saturating_sub(usize::from(!is_all))].contains(&b'\r');
        let newline = if returns { b'\r' } else { b'\n' };
        let sample =
            Sample { settings: &self.settings, text: sample, newline, is_whole, is_all, name: &self.name };
        self.progress.layout = self.decoder.detect(&sample)?;
        self.progress.returns = returns;
        Ok(())
    }

    /// Returns whether it stopped at a row that needs a sample.
    fn decode(&mut self, batch: &mut Batch, max_rows: usize, is_dry: bool, ended: bool) -> Result<bool> {
        let progress = &mut self.progress;
        let text = &self.buffer[self.start..self.end];
        let newline = if progress.returns { b'\r' } else { b'\n' };
        let origin = Origin { place: self.place, position: progress.line() };
        let Some(layout) = &mut progress.layout else { return Ok(false) };
        if self.has_grown {
            let whole = text.iter().rposition(u8::is_ascii).map_or(0, |last| last + 1);
            self.is_utf8 = simdutf8::basic::from_utf8(&text[..whole]).is_ok();
        }
        let mut cursor = Cursor {
            settings: &self.settings,
            text,
            ended,
            is_dry,
            has_grown: std::mem::take(&mut self.has_grown),
            is_utf8: self.is_utf8 && (!ended || text.last().is_none_or(u8::is_ascii)),
            origin,
            newline,
            skipping: progress.skipping,
            batch,
            max_rows,
            inference: self.inference.as_mut(),
            needs_sample: false,
        };
        if progress.unterminated && !text.starts_with(b"\n") && !text.starts_with(b"\r") {
            if let Some(rest) = cursor.next_line() {
                let cause = "this goes on from a last line that was read before it was complete; follow files that \
                             are still being written with `follow = true` and `order = \"any\"`";
                cursor.refuse(rest.text, rest.origin, cause);
            }
            cursor.max_rows = if cursor.text.len() == text.len() { 0 } else { max_rows };
        }
        self.decoder.decode_stream(layout, &mut cursor)?;
        let taken = &text[..text.len() - cursor.text.len()];
        if let Some(&last) = taken.last() {
            let by_line = !matches!(self.format.content, Content::Json | Content::Binary(_));
            progress.unterminated = by_line && last != newline && !cursor.skipping && cursor.text.is_empty();
        }
        progress.newlines = cursor.origin.position - 1;
        progress.skipping = cursor.skipping;
        progress.plain = self.input.is_plain();
        progress.advance(taken);
        self.start += taken.len();
        Ok(cursor.needs_sample)
    }
}

/// An input that never has anything.
struct Stalled;

impl Read for Stalled {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::WouldBlock.into())
    }
}
