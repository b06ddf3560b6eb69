//! Numbers as tables write them. A number keeps its digits, so none is ever rounded.

use serde::{Deserialize, Serialize};

/// What a point or a comma between digits means, in a number that has only one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Decimal,
    Thousands,
    /// The cell is not a number.
    Text,
    /// Decimal, unless it could as well set off thousands. Then the cell is refused.
    Unsure,
}

/// How a table writes numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub point: Role,
    pub comma: Role,
}

impl Marks {
    /// A point is the decimal mark, and a lone comma makes no number.
    pub const PLAIN: Self = Self { point: Role::Decimal, comma: Role::Text };
    /// Either may be the decimal mark.
    pub const UNSURE: Self = Self { point: Role::Unsure, comma: Role::Unsure };

    /// Those of a table whose decimal mark is known, and which sets off thousands with the other.
    pub fn grouped(decimal: u8) -> Self {
        match decimal {
            b'.' => Self { point: Role::Decimal, comma: Role::Thousands },
            _ => Self { point: Role::Thousands, comma: Role::Decimal },
        }
    }

    fn role(self, mark: char) -> Role {
        match mark {
            '.' => self.point,
            ',' => self.comma,
            '\u{a0}' | '\u{202f}' | '\'' | '’' => Role::Thousands,
            _ => Role::Text,
        }
    }
}

/// How much a number's text looks like a code, from least to most. Checkpoints store it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Spelling {
    /// As a key writes it: `12`, `-1.5`.
    #[default]
    Shortest,
    /// `1.50`, `.5`, `1.5e3`.
    Plain,
    /// `+49`, `1E3`.
    Signed,
    /// `007`, `555 123 456`, `192.168.100.200`.
    Any,
}

/// The parts of a number as it was written.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    pub spelling: Spelling,
    negative: bool,
    /// It may have marks between the thousands.
    whole: &'a str,
    fraction: &'a str,
    exponent: &'a str,
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The mark between the thousands, if `text` is digits in groups of three.
fn group_mark(text: &str) -> Option<char> {
    let mark = text.chars().find(|c| !c.is_ascii_digit()).filter(|c| ".,' ’\u{a0}\u{202f}".contains(*c))?;
    let mut groups = text.split(mark);
    let first_fits =
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    (first_fits && groups.all(|group| group.len() == 3 && is_digits(group))).then_some(mark)
}

impl<'a> Number<'a> {
    /// Reads `cell`, unless it can only be text. It fails if the number has two readings.
    #[inline]
    pub fn parse(cell: &'a str, marks: Marks) -> Result<Option<Self>, String> {
        if !cell.as_bytes().last().is_some_and(u8::is_ascii_digit) {
            return Ok(None);
        }
        let unsigned = cell.strip_prefix(['-', '−', '+']).unwrap_or(cell);
        let has_plus = cell.starts_with('+');
        let mut number = Self {
            spelling: Spelling::Shortest,
            negative: unsigned.len() < cell.len() && !has_plus,
            whole: unsigned,
            fraction: "",
            exponent: "",
        };
        if !(is_digits(unsigned) || (number.find_exponent() && number.find_fraction(marks)?)) {
            return Ok(None);
        }
        let Self { whole, fraction, exponent, negative, .. } = number;
        number.spelling = number.spelling.max(match whole.as_bytes() {
            [b'0', _, ..] => Spelling::Any,
            _ if fraction.is_empty() && (has_plus || exponent.starts_with(|c: char| c.is_ascii_digit())) => {
                Spelling::Signed
            }
            [] => Spelling::Plain,
            [b'0'] if negative && fraction.is_empty() => Spelling::Plain,
            _ if has_plus || fraction.ends_with('0') || !exponent.is_empty() => Spelling::Plain,
            _ => Spelling::Shortest,
        });
        Ok(Some(number))
    }

    /// Splits off any exponent, and returns whether this may still be a number.
    fn find_exponent(&mut self) -> bool {
        if !matches!(self.whole.as_bytes(), [b'0'..=b'9' | b'.', ..]) {
            return false;
        }
        let Some((mantissa, exponent)) = self.whole.split_once(['e', 'E']) else { return true };
        let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        self.whole = mantissa;
        self.exponent = exponent;
        mantissa.ends_with(|c: char| c.is_ascii_digit()) && digits.len() <= 3 && is_digits(digits)
    }

    /// Splits off any fraction, and returns whether this is a number.
    fn find_fraction(&mut self, marks: Marks) -> Result<bool, String> {
        let text = self.whole;
        let Some((at, last)) = text.char_indices().rfind(|(_, c)| !c.is_ascii_digit()) else {
            return Ok(true);
        };
        let (before, after) = (&text[..at], &text[at + last.len_utf8()..]);
        let role = marks.role(last);
        let is_grouped = group_mark(text).is_some();
        if is_grouped && (last == ' ' || (last == '.' && text.matches('.').count() == 3)) {
            self.spelling = Spelling::Any;
            return Ok(last == ' ' || role == Role::Thousands);
        }
        if is_grouped && role == Role::Unsure && self.exponent.is_empty() {
            return Err(format!(
                "`{text}` could have decimals or thousands; set `decimal` to \",\" or \".\", whichever the file uses"
            ));
        }
        if is_grouped && role == Role::Thousands {
            return Ok(true);
        }
        self.whole = before;
        self.fraction = after;
        Ok(match group_mark(before) {
            Some(mark) => mark != last && matches!(last, '.' | ','),
            None => is_digits(before) && matches!(role, Role::Decimal | Role::Unsure),
        })
    }

    /// Whether it has a minus or a fraction, as codes seldom do.
    pub fn is_quantity(self) -> bool {
        self.negative || !self.fraction.is_empty()
    }

    /// Whether it has a fraction, and whether it also has marks between the thousands.
    pub fn shape(self) -> (bool, bool) {
        (!self.fraction.is_empty(), !is_digits(self.whole))
    }

    /// Itself with no fraction, if that is only zeros and there is no exponent.
    pub fn integer(self) -> Option<Self> {
        let is_whole = self.exponent.is_empty() && self.fraction.bytes().all(|digit| digit == b'0');
        is_whole.then_some(Self { fraction: "", ..self })
    }

    /// Appends it as JSON.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        if self.negative {
            out.push(b'-');
        }
        match self.whole.trim_start_matches('0') {
            "" => out.push(b'0'),
            whole => out.extend(whole.bytes().filter(u8::is_ascii_digit)),
        }
        for (mark, part) in [(b'.', self.fraction), (b'e', self.exponent)] {
            if !part.is_empty() {
                out.push(mark);
                out.extend_from_slice(part.as_bytes());
            }
        }
    }
}
