//! A decoder's position in the input text, and the batch that it writes records to.

use wasmill_core::batch::{BadRecord, Batch, Header, Origin};
use wasmill_core::limits::MAX_RECORD_BYTES;

use super::Settings;
use super::columns::{Fault, TypeInference};

/// The byte-order mark. Files that were joined with `cat` have it in the middle too.
pub const MARK: &[u8] = "\u{feff}".as_bytes();
/// How much of a record over the size limit is kept.
pub const KEPT_BYTES: usize = 1 << 10;

/// Text that starts between two records, and may stop in the middle of one.
pub struct Cursor<'a> {
    pub settings: &'a Settings,
    /// What has not been taken.
    pub text: &'a [u8],
    /// Whether nothing follows `text`.
    pub ended: bool,
    /// Whether the input has nothing more for now.
    pub is_dry: bool,
    /// Whether `text` has any bytes that the decoder's last cursor lacked.
    pub has_grown: bool,
    /// Whether all whole records in `text` are known to be UTF-8.
    pub is_utf8: bool,
    /// Where `text` starts.
    pub origin: Origin,
    /// The byte that ends a line.
    pub newline: u8,
    /// Whether `text` starts inside a line that was refused.
    pub skipping: bool,
    pub batch: &'a mut Batch,
    pub max_rows: usize,
    /// Where cells are counted, if they are read as a sample and make no records.
    pub inference: Option<&'a mut TypeInference>,
    /// Whether the next row must wait for a sample that settles the type of a column.
    pub needs_sample: bool,
}

/// One line, without its end.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a [u8],
    /// The cursor's text before the line was taken.
    pub start: &'a [u8],
    pub origin: Origin,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn has_room(&self) -> bool {
        !self.batch.is_full(self.max_rows)
    }

    /// Takes `count` bytes, whatever lines they span.
    pub fn take(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.text.split_at(count);
        self.origin.position += memchr::memchr_iter(self.newline, taken).count() as u64;
        self.text = rest;
        taken
    }

    /// Takes what there is of a refused line, and returns whether that was all of it.
    pub fn finish_skipping(&mut self) -> bool {
        if self.skipping {
            let end = memchr::memchr(self.newline, self.text);
            self.take(end.unwrap_or(self.text.len()));
            self.skipping = end.is_none();
        }
        !self.skipping
    }

    /// Takes the next whole line that is not blank, while the batch has room. One that is over the
    /// size limit is refused on the way, as soon as that is known.
    #[inline]
    pub fn next_line(&mut self) -> Option<Line<'a>> {
        while self.has_room() && self.finish_skipping() {
            let start = self.text;
            let origin = self.origin;
            let line = match memchr::memchr(self.newline, self.text) {
                Some(end) if end <= MAX_RECORD_BYTES => {
                    let line = &self.text[..end];
                    self.text = &self.text[end + 1..];
                    self.origin.position += 1;
                    line
                }
                _ if self.text.len() > MAX_RECORD_BYTES => {
                    self.refuse_oversized(self.text, origin);
                    self.skipping = true;
                    continue;
                }
                _ if self.ended && !self.text.is_empty() => std::mem::take(&mut self.text),
                _ => return None,
            };
            let line = unpadded(line);
            if !line.trim_ascii_start().is_empty() {
                return Some(Line { text: line.strip_suffix(b"\r").unwrap_or(line), start, origin });
            }
        }
        None
    }

    /// Adds the record that was made of `raw`.
    #[inline]
    pub fn emit(&mut self, record: &[u8], raw: &[u8], origin: Origin) {
        if record.len() > MAX_RECORD_BYTES {
            self.refuse_oversized(raw, origin);
        } else {
            self.batch.push(Header::new(origin), record);
        }
    }

    /// Deals with the row `raw` as its cells turned out. `start` is the text and the origin that the
    /// cursor had before it took the row.
    #[inline]
    pub fn conclude(
        &mut self,
        written: Result<(), Fault>,
        record: &[u8],
        raw: &[u8],
        start: (&'a [u8], Origin),
    ) {
        match written {
            _ if self.inference.is_some() => {}
            Ok(()) => self.emit(record, raw, start.1),
            Err(Fault::Bad(cause)) => self.refuse(raw, start.1, cause),
            Err(Fault::Unsettled) => {
                (self.text, self.origin) = start;
                self.needs_sample = true;
                self.max_rows = 0;
            }
        }
    }

    /// Adds JSON that was copied from `raw`. The scan of it comes later, and cannot name `encoding`.
    #[inline]
    pub fn emit_json(&mut self, record: &[u8], raw: &[u8], origin: Origin) {
        match if self.is_utf8 { Ok("") } else { utf8(raw) } {
            Ok(_) => self.emit(record, raw, origin),
            Err(cause) => self.refuse(raw, origin, cause),
        }
    }

    #[cold]
    pub fn refuse(&mut self, raw: &[u8], origin: Origin, cause: impl Into<String>) {
        self.batch.bad.push(BadRecord { raw: raw.to_vec(), origin, cause: cause.into() });
    }

    #[cold]
    pub fn refuse_oversized(&mut self, raw: &[u8], origin: Origin) {
        self.refuse(&raw[..raw.len().min(KEPT_BYTES)], origin, oversized());
    }
}

/// How many zero bytes `text` starts with. A log has them where it was truncated under its writer, or
/// where a crash lost a block.
#[inline]
pub fn zeros(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte == 0).count()
}

/// `text` without the zero bytes and the byte-order mark at its start.
#[inline]
pub fn unpadded(text: &[u8]) -> &[u8] {
    let text = &text[zeros(text)..];
    text.strip_prefix(MARK).unwrap_or(text)
}

/// Why a record is refused for its size.
pub fn oversized() -> String {
    format!("the record is over the limit of {} MiB", MAX_RECORD_BYTES >> 20)
}

/// `raw` as text, or why it is none.
#[inline]
pub fn utf8(raw: &[u8]) -> Result<&str, String> {
    simdutf8::compat::from_utf8(raw).map_err(|error| {
        format!(
            "invalid UTF-8 at byte {}; if the input is in another encoding, name it with `encoding`, such as \
             \"windows-1252\"",
            error.valid_up_to() + 1
        )
    })
}
