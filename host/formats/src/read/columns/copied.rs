//! Writes the member for a cell whose text is already that of its value, with copies of a fixed length.

use wasmill_core::batch::Field;
use wasmill_core::json::plain_number;
use wasmill_core::json::simd::{LANES, Lanes};

use super::number::{Marks, Role, Spelling};
use super::{Type, Typing};

/// A name and a cell that are shorter than this are copied.
pub const WINDOW: usize = 2 * LANES;
/// A copy may write this many bytes.
pub const ROOM: usize = 2 * WINDOW;
/// No word for a missing value is longer.
const LONGEST_NULL: u8 = 4;

/// Which cells of a column are copied, and under what name.
pub struct Copied {
    /// A comma, the name as JSON and a colon, and then quotes.
    label: [u8; WINDOW],
    label_len: u8,
    /// Whether an empty cell is copied, as a null.
    has_nulls: bool,
    cells: Cells,
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum Cells {
    None,
    /// Those of at least this length, as strings.
    Text(u8),
    Numbers {
        with_point: bool,
        with_last_zero: bool,
    },
}

/// Copies at least the first `len` bytes of `text`.
#[inline(always)]
fn copy_start(text: &[u8; WINDOW], len: usize, out: &mut [u8]) {
    out[..LANES].copy_from_slice(&text[..LANES]);
    if len > LANES {
        out[LANES..WINDOW].copy_from_slice(&text[LANES..]);
    }
}

impl Copied {
    /// Unless the words for null are the usual ones, nothing is copied.
    pub(super) fn new(label: &[u8], typing: Option<Typing>, marks: Marks, has_usual_nulls: bool) -> Self {
        let has_nulls = has_usual_nulls && label.len() < WINDOW;
        let cells = match typing.filter(|_| has_nulls) {
            Some((Type::Text, _)) => Cells::Text(1),
            Some((Type::Time, _)) => Cells::Text(LONGEST_NULL + 1),
            Some((kind @ (Type::Number | Type::Integer), loosest)) => Cells::Numbers {
                with_point: kind == Type::Number && marks.point == Role::Decimal,
                with_last_zero: loosest >= Spelling::Plain,
            },
            _ => Cells::None,
        };
        let padded = std::array::from_fn(|at| label.get(at).copied().unwrap_or(b'"'));
        Self { label: padded, label_len: label.len() as u8, has_nulls, cells }
    }

    /// The same for a column that is left out where it is empty.
    pub fn without_nulls(self) -> Self {
        Self { has_nulls: false, ..self }
    }

    /// Does what [`Field::write`](super::Field::write) would for a cell that needs no escapes, if it is of those that
    /// are copied. The cell is the first `len` bytes of `text`, and `out` lies at `offset` in its record.
    #[inline(always)]
    pub fn copy(
        &self,
        (text, len): (&[u8; WINDOW], usize),
        (out, offset): (&mut [u8; ROOM], u32),
        lanes: &impl Lanes,
    ) -> Option<Field> {
        let len = Some(len).filter(|&len| len < WINDOW)?;
        let label_len = usize::from(self.label_len) % WINDOW;
        let start = offset + label_len as u32;
        copy_start(&self.label, label_len + 1, out);
        let value = &mut out[label_len..];
        match self.cells {
            Cells::Text(least) if len >= least.into() => {
                copy_start(text, len, &mut value[1..]);
                value[1 + len] = b'"';
                Some(Field::plain_text(start, start + len as u32 + 2))
            }
            Cells::Numbers { with_point, with_last_zero } if len > 0 => {
                let (number, _) = plain_number(text, lanes).filter(|&(_, found)| found == len)?;
                let is_kept = number.scale == 0 || with_point && (with_last_zero || text[len - 1] != b'0');
                copy_start(text, len, value);
                is_kept.then(|| Field::of_number(start, start + len as u32, Some(number)))
            }
            _ if len == 0 && self.has_nulls => {
                value[..4].copy_from_slice(b"null");
                Some(Field::new(start, start + 4))
            }
            _ => None,
        }
    }
}
