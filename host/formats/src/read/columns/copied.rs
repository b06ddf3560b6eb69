//! Writes the member for a cell whose text is already that of its value, with copies of a fixed length.

use wasmill_core::batch::Field;
use wasmill_core::json::plain_number;

use super::number::{Marks, Role, Spelling};
use super::{Type, Typing};

/// A name and a cell that are shorter than this are copied.
const BLOCK: usize = 64;
/// A copy may write this many bytes.
pub const ROOM: usize = 2 * BLOCK;
/// No word for a missing value is longer.
const LONGEST_NULL: usize = 4;

/// Which cells of a column are copied, and under what name.
pub struct Copied {
    /// A comma, the name as JSON and a colon, and then quotes.
    label: [u8; BLOCK],
    label_len: u8,
    cells: Cells,
}

#[derive(Clone, Copy)]
enum Cells {
    None,
    /// Those of at least this length, as strings.
    Text(u8),
    Numbers {
        with_point: bool,
        with_last_zero: bool,
    },
}

impl Copied {
    pub(super) fn new(label: &[u8], typing: Option<Typing>, marks: Marks) -> Self {
        let cells = match typing.filter(|_| label.len() < BLOCK) {
            Some((Type::Text, _)) => Cells::Text(1),
            Some((Type::Time, _)) => Cells::Text(LONGEST_NULL as u8 + 1),
            Some((kind @ (Type::Number | Type::Integer), loosest)) => Cells::Numbers {
                with_point: kind == Type::Number && marks.point == Role::Decimal,
                with_last_zero: loosest >= Spelling::Plain,
            },
            _ => Cells::None,
        };
        let padded = std::array::from_fn(|at| label.get(at).copied().unwrap_or(b'"'));
        Self { label: padded, label_len: label.len() as u8, cells }
    }

    /// Does what [`Field::write`](super::Field::write) would for a cell that needs no escapes, if it is of those that
    /// are copied. The cell is the first `len` bytes of `text`, and `out` lies at `offset` in its record.
    #[inline(always)]
    pub fn copy(&self, (text, len): (&[u8], usize), out: &mut [u8; ROOM], offset: usize) -> Option<Field> {
        let block = text.first_chunk::<BLOCK>().filter(|_| len < BLOCK)?;
        let label_len = usize::from(self.label_len) % BLOCK;
        let start = (offset + label_len) as u32;
        out[..BLOCK].copy_from_slice(&self.label);
        match self.cells {
            Cells::Text(least) if len >= least.into() => {
                out[label_len + 1..][..BLOCK].copy_from_slice(block);
                out[label_len + 1 + len] = b'"';
                Some(Field::plain_text(start, start + len as u32 + 2))
            }
            Cells::Numbers { with_point, with_last_zero } if len > 0 => {
                let (number, _) = plain_number(block).filter(|&(_, found)| found == len)?;
                let is_kept = number.scale == 0 || with_point && (with_last_zero || block[len - 1] != b'0');
                out[label_len..][..BLOCK].copy_from_slice(block);
                is_kept.then(|| Field::of_number(start, start + len as u32, Some(number)))
            }
            _ => None,
        }
    }
}
