//! Decodes whole lines of JSON apart from their reader, so that several threads can.
//!
//! Nearly all text is one valid object on each line. So the lines are taken as they are and scanned at once, and the
//! search for [`Quirks`] is left to those that fail. If one of those has any, or a line is of another form
//! or may be a retraction, the text goes through the format's decoder after all.

use std::ops::Range;
use std::sync::Arc;

use wasmill_core::batch::{Batch, Checked, Header, Origin};
use wasmill_core::json::{Quirks, Scanner, line_ends};
use wasmill_core::limits::BATCH_BYTES;
use wasmill_core::plan::MAIN;
use wasmill_core::retraction::may_hold_mark;

use crate::json::decode_lines;
use crate::read::Settings;
use crate::read::cursor::Cursor;

/// The records of so much text cannot fill a batch by their size.
const MOST_BYTES: usize = BATCH_BYTES / 2;
/// The format's decoder takes so many records at a time.
const ROUND: usize = 256;
/// Lines are counted in pieces of this size.
const PIECE: usize = 4 << 10;

/// The length and the number of the first whole lines of `text`, up to `most` of them.
pub fn first_lines(text: &[u8], newline: u8, most: usize) -> (usize, usize) {
    let mut text = &text[..text.len().min(MOST_BYTES)];
    let mut lines = 0;
    for (start, piece) in (0..).step_by(PIECE).zip(text.chunks(PIECE)) {
        let count = memchr::memchr_iter(newline, piece).count();
        if lines + count > most {
            let excess = memchr::memchr_iter(newline, piece).nth(most - lines);
            (text, lines) = (&text[..start + excess.unwrap_or_default()], most);
            break;
        }
        lines += count;
    }
    (memchr::memrchr(newline, text).map_or(0, |last| last + 1), lines)
}

/// Where each of the first `most` lines of `text` has its object, for as long as there is nothing else on it. Also
/// returns the length of those lines.
pub fn object_lines(text: &[u8], newline: u8, most: usize) -> (Vec<Range<u32>>, usize) {
    let mut ends = Vec::new();
    line_ends(&text[..text.len().min(BATCH_BYTES)], newline, most, &mut ends);
    let mut start = 0;
    let mut objects = Vec::with_capacity(ends.len());
    for &end in ends.iter().take(most) {
        objects.push(match text[start as usize..end as usize] {
            [b'{', .., b'}'] => start..end,
            [b'{', .., b'}', b'\r'] => start..end - 1,
            _ => break,
        });
        start = end + 1;
    }
    (objects, start as usize)
}

/// The rows of `objects`, which lie on one line each from `origin` on.
#[inline]
pub fn rows_of(
    objects: &[Range<u32>],
    origin: Origin,
) -> impl Iterator<Item = (Header, Range<usize>)> + Clone {
    objects.iter().enumerate().map(move |(line, object)| {
        let header = Header::new(Origin { position: origin.position + line as u64, ..origin });
        (header, object.start as usize..object.end as usize)
    })
}

/// What is known of some [first lines](first_lines).
pub struct Lines {
    pub settings: Arc<Settings>,
    pub origin: Origin,
    pub newline: u8,
    pub count: usize,
}

impl Lines {
    /// Fills the empty `batch` from their `text`.
    pub fn decode(&self, text: Vec<u8>, batch: &mut Batch, scanner: Option<&mut Scanner>) {
        let is_utf8 = simdutf8::basic::from_utf8(&text).is_ok();
        let (objects, length) = object_lines(&text, self.newline, self.count);
        let Some(scanner) = scanner.filter(|_| is_utf8 && length == text.len() && !may_hold_mark(&text))
        else {
            return self.decode_in_general(&text, is_utf8, batch);
        };
        batch.adopt(text, rows_of(&objects, self.origin));
        batch.note_checked(batch.len(), &Checked::Utf8);
        scanner.scan_batch(batch, MAIN);
        let has_quirks =
            |index| !batch.is_valid(index) && Quirks::of(batch.row(index).value) != Quirks::default();
        if batch.may_have_invalid() && (0..batch.len()).any(has_quirks) {
            let mut text = Vec::with_capacity(length);
            for row in batch.rows() {
                text.extend_from_slice(row.value);
                text.push(self.newline);
            }
            batch.clear();
            self.decode_in_general(&text, true, batch);
        }
    }

    fn decode_in_general(&self, text: &[u8], is_utf8: bool, batch: &mut Batch) {
        let mut cursor = Cursor {
            settings: &self.settings,
            text,
            ended: false,
            is_dry: false,
            has_grown: true,
            is_utf8,
            origin: self.origin,
            newline: self.newline,
            skipping: false,
            batch,
            max_rows: 0,
            inference: None,
            needs_sample: false,
        };
        let quirks = Quirks::of(text);
        let mut bad = Vec::new();
        // The test for a full batch goes through its bad records, of which one line may hold thousands.
        while !cursor.text.is_empty() {
            let left = cursor.text.len();
            cursor.max_rows = cursor.batch.len() + ROUND;
            decode_lines(&mut cursor, quirks, &mut Vec::new());
            bad.append(&mut cursor.batch.bad);
            assert!(cursor.text.len() < left, "whole lines are all decoded");
        }
        cursor.batch.bad = bad;
    }
}
